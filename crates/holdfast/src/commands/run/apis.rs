//! Which controllers to run.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use holdfast_runtime::{Deadline, crd};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};

use crate::api_kind::ApiKind;

const RETRY: Duration = Duration::from_secs(3);
const FAST_POLL_PERIOD: Duration = Duration::from_secs(300);
const INSTALL: &str = "install the chart, or run `holdfast crds | kubectl create -f -`";

#[derive(Clone, Copy, PartialEq)]
enum Crd {
    Ours,
    Foreign,
    Missing,
}

/// The named APIs, or else those whose CRDs are ours. It waits while there are none, or no API server.
pub async fn choose(
    client: &Client,
    named: &[ApiKind],
    whole_cluster: bool,
    on_contact: impl Fn(),
) -> Result<Vec<ApiKind>> {
    if !whole_cluster && named.contains(&ApiKind::Sharding) {
        bail!("--apis sharding: it spans the whole cluster; leave out --namespaces");
    }
    let mut logged = Vec::new();
    loop {
        match read_crds(client, named, whole_cluster).await {
            Ok(crds) => {
                let chosen = select(&crds, named)?;
                on_contact();
                if crds != logged {
                    crds.iter().for_each(|(kind, crd)| log_choice(*kind, *crd, chosen.contains(kind)));
                    logged = crds;
                }
                if !chosen.is_empty() {
                    return Ok(chosen);
                }
            }
            // With the APIs named, permission to read CRDs is not needed.
            Err(error) if error.is_lasting() && !named.is_empty() => {
                on_contact();
                return Ok(ApiKind::all().filter(|kind| named.contains(kind)).collect());
            }
            Err(error) if error.is_lasting() => {
                return Err(error).context("cannot read the CRDs; allow it, or pass --apis");
            }
            Err(error) => tracing::warn!(%error, "cannot reach the API server; retrying"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

pub async fn is_ours(client: &Client, kind: ApiKind) -> Result<bool> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    Ok(crd::is_ours(&api.get_metadata(&kind.crd_name()).deadline().await.context("cannot read the CRDs")?.metadata))
}

/// Returns once the API's CRD has become ours, and never if `named` APIs leave it out.
pub async fn await_crd(client: &Client, kind: ApiKind, named: &[ApiKind]) {
    if !named.is_empty() {
        return std::future::pending().await;
    }
    let start = Instant::now();
    while !is_ours(client, kind).await.unwrap_or(false) {
        // A CRD that an installation brings comes soon after the operator. Most others never do.
        tokio::time::sleep(if start.elapsed() < FAST_POLL_PERIOD { RETRY } else { 10 * RETRY }).await;
    }
    log_choice(kind, Crd::Ours, true);
}

async fn read_crds(
    client: &Client,
    named: &[ApiKind],
    whole_cluster: bool,
) -> holdfast_runtime::Result<Vec<(ApiKind, Crd)>> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let mut crds = Vec::new();
    let mut forbidden = None;
    for kind in ApiKind::all() {
        // An installation may lack both the CRD and the RBAC of an API that is not a database's, which needs no warning.
        let is_optional = kind.engine().is_none() && !named.contains(&kind);
        let found = match api.get_metadata_opt(&kind.crd_name()).deadline().await {
            Ok(found) if is_optional && (found.is_none() || kind == ApiKind::Sharding && !whole_cluster) => continue,
            // Its RBAC may be that of an older release, or leave this API out.
            Err(error) if error.is_lasting() && !named.contains(&kind) => {
                forbidden.get_or_insert(error);
                continue;
            }
            found => found?,
        };
        let owner = |found: &kube::core::ObjectMeta| if crd::is_ours(found) { Crd::Ours } else { Crd::Foreign };
        crds.push((kind, found.map_or(Crd::Missing, |found| owner(&found.metadata))));
    }
    forbidden.filter(|_| crds.is_empty()).map_or(Ok(crds), Err)
}

fn select(crds: &[(ApiKind, Crd)], named: &[ApiKind]) -> Result<Vec<ApiKind>> {
    let mut chosen = Vec::new();
    for (kind, crd) in crds {
        let is_named = named.contains(kind);
        if is_named && *crd == Crd::Missing {
            bail!("--apis {}: the CRD {} is missing; {INSTALL}", kind.name(), kind.crd_name());
        }
        if is_named || (named.is_empty() && *crd == Crd::Ours) {
            chosen.push(*kind);
        }
    }
    Ok(chosen)
}

fn log_choice(kind: ApiKind, crd: Crd, is_chosen: bool) {
    let api = kind.name();
    let name = kind.crd_name();
    match (crd, is_chosen) {
        (Crd::Ours, true) => tracing::info!(api, "serving"),
        (Crd::Ours, false) => tracing::info!(api, "not serving: --apis leaves it out"),
        (Crd::Foreign, true) => {
            tracing::warn!(api, "serving under another installer's CRD {name}, whose schema applies")
        }
        (Crd::Foreign, false) => tracing::warn!(api, "not serving: Holdfast did not install the CRD {name}"),
        (Crd::Missing, _) => tracing::warn!(api, "not serving: the CRD {name} is missing; {INSTALL}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_operators_api_is_served_only_when_named() {
        let kind = ApiKind::Database(crate::engine::named("pg").unwrap());
        let postgres = [kind];
        for (crd, named, want) in [
            (Crd::Ours, &[][..], Some(1)),
            (Crd::Foreign, &[], Some(0)),
            (Crd::Missing, &[], Some(0)),
            (Crd::Foreign, &postgres, Some(1)),
            (Crd::Missing, &postgres, None),
        ] {
            assert_eq!(select(&[(kind, crd)], named).ok().map(|chosen| chosen.len()), want);
        }
    }
}

//! Which controllers to run.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use holdfast_runtime::{Deadline, crd};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};

use crate::engine::Engine;
use crate::served::Served;

const RETRY: Duration = Duration::from_secs(3);
const EAGERNESS: Duration = Duration::from_secs(300);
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
    named: &[Served],
    whole_cluster: bool,
    on_contact: impl Fn(),
) -> Result<Vec<Served>> {
    if !whole_cluster && named.contains(&Served::Sharding) {
        bail!("--apis sharding: it spans the whole cluster; leave out --namespaces");
    }
    let mut explained = Vec::new();
    loop {
        match survey(client, named, whole_cluster).await {
            Ok(crds) => {
                let chosen = select(&crds, named)?;
                on_contact();
                if crds != explained {
                    crds.iter().for_each(|(served, crd)| explain(*served, *crd, chosen.contains(served)));
                    explained = crds;
                }
                if !chosen.is_empty() {
                    return Ok(chosen);
                }
            }
            // With the APIs named, the right to read CRDs is not needed.
            Err(error) if error.is_lasting() && !named.is_empty() => {
                on_contact();
                return Ok(Served::all().filter(|served| named.contains(served)).collect());
            }
            Err(error) if error.is_lasting() => {
                return Err(error).context("cannot read the CRDs; allow it, or pass --apis");
            }
            Err(error) => tracing::warn!(%error, "cannot reach the API server; retrying"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

pub async fn is_ours(client: &Client, served: Served) -> Result<bool> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    Ok(crd::is_ours(&api.get_metadata(&served.crd_name()).deadline().await.context("cannot read the CRDs")?.metadata))
}

/// Returns once the engine's CRD has become ours, and never if `named` APIs leave it out.
pub async fn await_crd(client: &Client, engine: Engine, named: &[Served]) {
    if !named.is_empty() {
        return std::future::pending().await;
    }
    let (served, start) = (Served::Database(engine), Instant::now());
    while !is_ours(client, served).await.unwrap_or(false) {
        // A CRD that an installation brings comes soon after the operator. Most others never do.
        tokio::time::sleep(if start.elapsed() < EAGERNESS { RETRY } else { 10 * RETRY }).await;
    }
    explain(served, Crd::Ours, true);
}

async fn survey(
    client: &Client,
    named: &[Served],
    whole_cluster: bool,
) -> holdfast_runtime::Result<Vec<(Served, Crd)>> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let mut crds = Vec::new();
    for served in Served::all() {
        // An installation may lack both the CRD and the rights of an API that is no database's, which is not worth a word.
        let is_optional = served.engine().is_none() && !named.contains(&served);
        let found = match api.get_metadata_opt(&served.crd_name()).deadline().await {
            Ok(found) if is_optional && (found.is_none() || served == Served::Sharding && !whole_cluster) => continue,
            Err(error) if is_optional && error.is_lasting() => continue,
            // Its rights may be those of a release that had only Postgres, or that leaves this engine out.
            Err(error)
                if error.is_lasting() && !named.contains(&served) && served != Served::Database(Engine::Postgres) =>
            {
                continue;
            }
            found => found?,
        };
        let owner = |found: &kube::core::ObjectMeta| if crd::is_ours(found) { Crd::Ours } else { Crd::Foreign };
        crds.push((served, found.map_or(Crd::Missing, |found| owner(&found.metadata))));
    }
    Ok(crds)
}

fn select(crds: &[(Served, Crd)], named: &[Served]) -> Result<Vec<Served>> {
    let mut chosen = Vec::new();
    for (served, crd) in crds {
        let is_named = named.contains(served);
        if is_named && *crd == Crd::Missing {
            bail!("--apis {}: the CRD {} is missing; {INSTALL}", served.name(), served.crd_name());
        }
        if is_named || (named.is_empty() && *crd == Crd::Ours) {
            chosen.push(*served);
        }
    }
    Ok(chosen)
}

fn explain(served: Served, crd: Crd, is_chosen: bool) {
    let (api, name) = (served.name(), served.crd_name());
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

    const POSTGRES: Served = Served::Database(Engine::Postgres);

    #[test]
    fn another_operators_api_is_served_only_when_named() {
        let postgres = [POSTGRES];
        for (crd, named, want) in [
            (Crd::Ours, &[][..], Some(1)),
            (Crd::Foreign, &[], Some(0)),
            (Crd::Missing, &[], Some(0)),
            (Crd::Foreign, &postgres, Some(1)),
            (Crd::Missing, &postgres, None),
        ] {
            assert_eq!(select(&[(POSTGRES, crd)], named).ok().map(|chosen| chosen.len()), want);
        }
    }
}

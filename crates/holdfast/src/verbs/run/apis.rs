//! Which controllers to run.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use holdfast_runtime::{Deadline, crd};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};

use crate::engine::Engine;

const RETRY: Duration = Duration::from_secs(3);
const INSTALL: &str = "install the chart, or run `holdfast crds | kubectl create -f -`";

#[derive(Clone, Copy, PartialEq)]
enum Crd {
    Ours,
    Foreign,
    Missing,
}

/// The named APIs, or else those whose CRDs are ours. It waits while there are none, or no API server.
pub async fn choose(client: &Client, named: &[Engine], on_contact: impl Fn()) -> Result<Vec<Engine>> {
    let mut explained = Vec::new();
    loop {
        match survey(client).await {
            Ok(crds) => {
                let chosen = select(&crds, named)?;
                on_contact();
                if crds != explained {
                    crds.iter().for_each(|(engine, crd)| explain(*engine, *crd, chosen.contains(engine)));
                    explained = crds;
                }
                if !chosen.is_empty() {
                    return Ok(chosen);
                }
            }
            // With the APIs named, the right to read CRDs is not needed.
            Err(error) if error.is_lasting() && !named.is_empty() => {
                on_contact();
                return Ok(Engine::ALL.into_iter().filter(|engine| named.contains(engine)).collect());
            }
            Err(error) if error.is_lasting() => {
                return Err(error).context("cannot read the CRDs; allow it, or pass --apis");
            }
            Err(error) => tracing::warn!(%error, "cannot reach the API server; retrying"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn survey(client: &Client) -> holdfast_runtime::Result<Vec<(Engine, Crd)>> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let mut crds = Vec::new();
    for engine in Engine::ALL {
        let found = api.get_metadata_opt(&engine.crd_name()).deadline().await?;
        let owner = |found: &kube::core::ObjectMeta| if crd::is_ours(found) { Crd::Ours } else { Crd::Foreign };
        crds.push((engine, found.map_or(Crd::Missing, |found| owner(&found.metadata))));
    }
    Ok(crds)
}

fn select(crds: &[(Engine, Crd)], named: &[Engine]) -> Result<Vec<Engine>> {
    let mut chosen = Vec::new();
    for (engine, crd) in crds {
        let is_named = named.contains(engine);
        if is_named && *crd == Crd::Missing {
            bail!("--apis {}: the CRD {} is missing; {INSTALL}", engine.name(), engine.crd_name());
        }
        if is_named || (named.is_empty() && *crd == Crd::Ours) {
            chosen.push(*engine);
        }
    }
    Ok(chosen)
}

fn explain(engine: Engine, crd: Crd, is_chosen: bool) {
    let (api, name) = (engine.name(), engine.crd_name());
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
        let postgres = [Engine::Postgres];
        for (crd, named, want) in [
            (Crd::Ours, &[][..], Some(1)),
            (Crd::Foreign, &[], Some(0)),
            (Crd::Missing, &[], Some(0)),
            (Crd::Foreign, &postgres, Some(1)),
            (Crd::Missing, &postgres, None),
        ] {
            assert_eq!(select(&[(Engine::Postgres, crd)], named).ok().map(|chosen| chosen.len()), want);
        }
    }
}

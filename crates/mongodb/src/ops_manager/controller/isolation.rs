//! Keeps everybody away from a new Ops Manager until it has its first user.
//!
//! Meanwhile it has no Service, and a NetworkPolicy that admits nobody. Such a policy opens nothing that another closes.

use holdfast_members::sites::Site;
use holdfast_members::{Identity, Refusal};
use holdfast_runtime::{Deadline, Error, Result, delete_exactly, posting};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::application::Place;
use super::crew::Crew;
use super::{Attempt, Pass};
use crate::ops_manager::history::Access;

impl Pass<'_> {
    /// Before a pod is made.
    pub(super) async fn ensure_isolation(&mut self, places: &[Place<'_>], crews: &[Crew<'_>]) -> Attempt<()> {
        match self.history.value.access {
            Access::Open => {}
            Access::Closed => {
                for crew in crews {
                    isolate(crew).await?;
                }
            }
            Access::Opening => {
                for crew in crews {
                    end_isolation(&crew.site, &self.identity).await?;
                }
                if places.iter().all(|place| place.site.is_ok()) {
                    self.history.value.access = Access::Open;
                    self.save_history().await?;
                }
            }
        }
        Ok(())
    }
}

fn policy_name(resource: &str) -> String {
    format!("{resource}-first-user")
}

async fn isolate(crew: &Crew<'_>) -> Attempt<()> {
    let identity = &crew.group.identity;
    let policies = Api::<NetworkPolicy>::namespaced(crew.site.runtime.client(), identity.key.namespace());
    let name = policy_name(identity.key.name());
    let ensured = match policies.get_metadata_opt(&name).deadline().await {
        Ok(Some(found)) if is_ours(identity, &found) => Ok(()),
        Ok(Some(_)) => Err(Error::NotOurs { kind: "NetworkPolicy".into(), name }),
        Ok(None) => {
            let spec =
                json!({"podSelector": {"matchLabels": crew.group.service_selector()}, "policyTypes": ["Ingress"]});
            let policy = serde_json::from_value(json!({"metadata": identity.owned(&name), "spec": spec}));
            policies.create(&posting(), &policy.map_err(Error::from)?).deadline().await.map(drop)
        }
        Err(error) => Err(error),
    };
    match (ensured, &crew.placement.cluster) {
        (Err(error), Some(cluster)) if error.code() == Some(403) => {
            let remedy = format!("renew the operator's rights there with: kubectl holdfast clusters add {cluster}");
            Err(Refusal::new("RequestRefused", format!("in the cluster {cluster}, {error}; {remedy}")).into())
        }
        (ensured, _) => Ok(ensured?),
    }
}

/// `identity` is the resource's, or one of its parts'.
pub async fn end_isolation(site: &Site, identity: &Identity) -> Result<()> {
    let policies = Api::<NetworkPolicy>::namespaced(site.runtime.client(), identity.key.namespace());
    match policies.get_metadata_opt(&policy_name(identity.key.name())).deadline().await {
        Ok(Some(found)) if is_ours(identity, &found) => {
            delete_exactly(&policies, &found.name_any(), &found.uid().unwrap_or_default()).await
        }
        // Without the right, none was made.
        Err(error) if error.code() != Some(403) => Err(error),
        _ => Ok(()),
    }
}

fn is_ours(identity: &Identity, policy: &impl kube::Resource) -> bool {
    holdfast_runtime::owner_of(policy.meta()).as_ref() == Some(&identity.key)
}

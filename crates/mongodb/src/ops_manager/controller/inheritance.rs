//! Whether the database starts on volumes that were there before the resource.

use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Api;
use kube::api::{ListParams, ObjectMeta};

use super::Pass;
use crate::model::ReplicaSet;

impl Pass<'_> {
    /// False unless every cluster answers. It reads live, as the watches lack a claim that was restored with no labels.
    pub(super) async fn inherits_nothing(&self, database: &ReplicaSet) -> Result<bool> {
        for placement in &database.placements {
            let Ok(site) = self.controller.keeper.sites.get(&self.turn.key, placement.cluster.as_deref()) else {
                return Ok(false);
            };
            let claims = Api::<PersistentVolumeClaim>::namespaced(site.runtime.client(), self.turn.key.namespace());
            let claims = claims.list_metadata(&ListParams::default()).deadline().await?;
            if claims.iter().any(|claim| is_inherited(&claim.metadata, &database.name, &self.turn.object.metadata)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn is_inherited(claim: &ObjectMeta, database: &str, resource: &ObjectMeta) -> bool {
    let numbers = claim.name.as_ref().and_then(|name| name.strip_prefix(&format!("data-{database}-")));
    numbers.is_some_and(|numbers| numbers.split('-').all(|number| number.parse::<u32>().is_ok()))
        && claim.deletion_timestamp.is_none()
        && claim.creation_timestamp < resource.creation_timestamp
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_data_claim_that_is_older_than_the_resource_is_inherited() {
        let made = |name: &str, year: u32| -> ObjectMeta {
            let time = format!("{year}-01-01T00:00:00Z");
            serde_json::from_value(serde_json::json!({"name": name, "creationTimestamp": time})).unwrap()
        };
        for (name, year, want) in [
            ("data-om-db-0", 2020, true),
            ("data-om-db-2-0", 2020, true),
            ("data-om-db-0", 2021, false),
            ("logs-om-db-0", 2020, false),
            ("data-om-db-other-0", 2020, false),
        ] {
            assert_eq!(is_inherited(&made(name, year), "om-db", &made("om", 2021)), want, "{name} of {year}");
        }
    }
}

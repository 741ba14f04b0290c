//! Proves that the Application Database holds no data, which alone allows a new gen.key and a new first user.

use holdfast_mongodb::model::ReplicaSet;
use holdfast_mongodb::replica_set;
use holdfast_reconciler::takeover::TAKEN_OVER_FROM;
use holdfast_reconciler::{Attempt, Inputs, ObjectRef, catch};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::ObjectMeta;

/// False unless every cluster answers. It lists claims live, as the caches lack one that was restored with no labels.
pub fn is_blank(
    inputs: &Inputs,
    resource: &ObjectMeta,
    model: &ReplicaSet,
    facts: &replica_set::Facts,
) -> Attempt<bool> {
    if !facts.all_clusters_reached || facts.bootstrapped || facts.serving {
        return Ok(false);
    }
    for cluster in model.placements.iter().map(|placement| placement.cluster.as_deref()) {
        if inputs.cluster(cluster)?.is_err() {
            return Ok(false);
        }
        let all = ObjectRef::new::<PersistentVolumeClaim>(inputs.identity.key.sibling("")).in_cluster(cluster);
        let Ok(claims) = catch(inputs.list_metadata(all))? else { return Ok(false) };
        if claims.iter().any(|claim| may_hold_data(claim, &model.name, resource)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A resource that is taken over in place is older than its claims.
fn may_hold_data(claim: &ObjectMeta, database: &str, resource: &ObjectMeta) -> bool {
    let numbers = claim.name.as_ref().and_then(|name| name.strip_prefix(&format!("data-{database}-")));
    numbers.is_some_and(|numbers| numbers.split('-').all(|number| number.parse::<u32>().is_ok()))
        && claim.deletion_timestamp.is_none()
        && (claim.creation_timestamp < resource.creation_timestamp
            || claim.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(TAKEN_OVER_FROM)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_data_claim_that_is_older_than_the_resource_may_hold_data() {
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
            assert_eq!(may_hold_data(&made(name, year), "om-db", &made("om", 2021)), want, "{name} of {year}");
        }
        let annotations = Some([(TAKEN_OVER_FROM.into(), "another operator".into())].into());
        assert!(may_hold_data(&ObjectMeta { annotations, ..made("data-om-db-0", 2022) }, "om-db", &made("om", 2021)));
    }
}

//! Reading a database's StatefulSets, with their pods and claims, in whichever clusters they are.

use anyhow::{Context, Result, anyhow};
use holdfast_reconciler::Children;
use holdfast_reconciler::commands::{SetInfo, SetInputs, SetSource};
use holdfast_runtime::Deadline;
use kube::Api;
use kube::api::{DynamicObject, ListParams};

use crate::database::Database;
use crate::pagination::list_all;

/// It needs no valid spec.
pub async fn list(database: &Database) -> Result<Vec<SetInfo>> {
    let client = database.clusters.own.clone();
    let mut inputs = SetInputs::default();
    match database.engine.set_source(&database.name()) {
        SetSource::Spec => {}
        SetSource::ConfigMap(name) => {
            let found = Api::namespaced(client, &database.namespace()).get_opt(&name).deadline().await;
            inputs.config_map = found.with_context(|| format!("cannot read the ConfigMap {name}"))?;
        }
        SetSource::StatefulSets => {
            let ours = ListParams::default().labels(&database.selector());
            inputs.stateful_sets = list_all(&Api::namespaced(client, &database.namespace()), ours).await?;
        }
    }
    let mut sets = database.engine.sets(&database.object, &inputs).map_err(|issue| anyhow!(issue))?;
    sets.retain(|set| is_in_use(set, &database.object));
    Ok(sets)
}

/// A member cluster that has no members any more may be gone for good.
fn is_in_use(set: &SetInfo, database: &DynamicObject) -> bool {
    set.cluster.is_none() || known_size(set, database) > 0
}

/// How many members the spec asks for or the status lists, whichever is more.
pub fn known_size(set: &SetInfo, database: &DynamicObject) -> u32 {
    let listed = database.data["status"]["members"].as_array().into_iter().flatten();
    let ordinals =
        listed.filter_map(|it| it["name"].as_str()?.strip_prefix(&set.name)?.strip_prefix('-')?.parse().ok());
    ordinals.map(|ordinal: u8| u32::from(ordinal) + 1).fold(set.replicas, u32::max)
}

/// The pods and claims of all its StatefulSets, and the first of those that exists.
pub async fn all_children(database: &Database) -> Result<Children> {
    let mut all = Children::default();
    for set in list(database).await? {
        let children = children(database, &set).await?;
        all.set = all.set.or(children.set);
        all.pods.extend(children.pods);
        all.claims.extend(children.claims);
    }
    Ok(all)
}

pub async fn children(database: &Database, set: &SetInfo) -> Result<Children> {
    let read = async |client| Children::read(&client, &database.namespace(), &set.name, &set.selector).await;
    let place = set.cluster.as_ref().map(|cluster| format!(" in the cluster {cluster}")).unwrap_or_default();
    let children = database.clusters.read(set.cluster.as_deref(), read).await;
    children.with_context(|| format!("cannot read the members of {database}{place}"))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;
    use crate::engine;

    #[test]
    fn a_cluster_counts_while_the_spec_or_the_status_has_members_there() {
        let state = json!({"clusterMapping": {"gone": 0, "lost": 1, "live": 2}});
        let config_map = ConfigMap { data: Some([("state".into(), state.to_string())].into()), ..ConfigMap::default() };
        let list = json!([{"clusterName": "live", "members": 2}, {"clusterName": "lost", "members": 0}]);
        let object = json!({
            "metadata": {"name": "om"},
            "spec": {"applicationDatabase": {"clusterSpecList": list}},
            "status": {"members": [{"name": "om-db-1-2"}, {"name": "om-db-2-0"}]},
        });
        let object = serde_json::from_value(object).unwrap();
        let inputs = SetInputs { config_map: Some(config_map), ..SetInputs::default() };
        let sets = engine::named("om").unwrap().sets(&object, &inputs).unwrap();
        let sets = sets.iter().filter(|set| is_in_use(set, &object));
        let sets: Vec<_> =
            sets.map(|set| (&*set.name, set.first_number, set.replicas, known_size(set, &object))).collect();
        assert_eq!(sets, [("om-db-1", 1000, 0, 3), ("om-db-2", 2000, 2, 2)]);
    }
}

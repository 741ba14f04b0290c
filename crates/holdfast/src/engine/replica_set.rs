//! What the two kinds with a MongoDB replica set have in common.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;
use holdfast_members::Refusal;
use holdfast_mongodb::community::api::MongoDbCommunity;
use holdfast_mongodb::indexes::Indexes;
use holdfast_mongodb::model::{Flavour, ReplicaSet};
use holdfast_mongodb::ops_manager::{self, MongoDbOpsManager};
use holdfast_mongodb::replica_set;
use holdfast_runtime::Deadline;
use holdfast_runtime::findings::{Findings, Invalid};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client};
use serde_json::Value;

use super::{Preview, count};
use crate::cluster::promptly;
use crate::database::{Database, Set};
use crate::output::describe;

pub fn community(metadata: ObjectMeta, spec: Value, findings: &mut Findings) -> Option<ReplicaSet> {
    holdfast_mongodb::community::validate(&MongoDbCommunity { metadata, spec: spec.into(), status: None }, findings)
}

pub async fn sets(flavour: Flavour, database: &Database) -> Result<Vec<Set>> {
    let indexes = match flavour {
        Flavour::Community => Indexes::default(),
        Flavour::ApplicationDatabase => {
            let name = Indexes::config_map(&flavour.stem(&database.name()));
            let config_maps = Api::<ConfigMap>::namespaced(database.clusters.own.clone(), &database.namespace());
            let found = config_maps.get_opt(&name).deadline().await;
            let found = found.with_context(|| format!("cannot read the ConfigMap {name}"))?;
            Indexes::read(found.as_ref()).map_err(anyhow::Error::msg)?
        }
    };
    Ok(sized(flavour, &database.name(), &indexes, &database.object.data))
}

/// Leaves out the clusters that have no members any more, which may be gone for good.
fn sized(flavour: Flavour, resource: &str, indexes: &Indexes, object: &Value) -> Vec<Set> {
    let spec = if flavour == Flavour::Community { &object["spec"] } else { &object["spec"]["applicationDatabase"] };
    let entries = || spec["clusterSpecList"].as_array().into_iter().flatten();
    let listed = object["status"]["members"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    let sets = flavour.sets(resource, indexes).into_iter().map(|set| {
        let wanted = match &set.cluster {
            Some(cluster) => {
                entries().find(|entry| entry["clusterName"] == **cluster).and_then(|it| count(&it["members"]))
            }
            None => count(&spec[if set.arbiters { "arbiters" } else { "members" }]),
        };
        let ordinals =
            listed.clone().filter_map(|pod| pod.strip_prefix(&set.name)?.strip_prefix('-')?.parse::<u8>().ok());
        Set {
            replicas: wanted.unwrap_or_default(),
            last_seen: ordinals.max().map_or(0, |last| u32::from(last) + 1),
            selector: flavour.selector(resource, &set.name),
            first_number: set.first_number,
            cluster: set.cluster,
            name: set.name,
        }
    });
    sets.filter(|set| set.cluster.is_none() || set.replicas > 0 || set.last_seen > 0).collect()
}

pub async fn preview(flavour: Flavour, database: &Database, secrets: &[Secret]) -> Result<Result<Preview, Refusal>> {
    let (client, metadata, spec) = (&database.clusters.own, &database.object.metadata, &database.object.data["spec"]);
    let (clusters, silences) = reach(flavour, database).await?;
    let preview = match flavour {
        Flavour::ApplicationDatabase => {
            let proposed = MongoDbOpsManager { metadata: metadata.clone(), spec: spec.clone().into(), status: None };
            ops_manager::preview(client, &proposed, secrets, &clusters).await?
        }
        Flavour::Community => {
            let mut findings = Findings::default();
            match community(metadata.clone(), spec.clone(), &mut findings) {
                Some(wanted) => replica_set::preview(client, metadata, &wanted, secrets, &clusters).await?,
                None => Err(Invalid(findings.errors).into()),
            }
        }
    };
    Ok(preview.map(|it| Preview { parts: it.parts, notes: [silences, it.notes].concat(), halted: false }))
}

/// The clients of the member clusters that answer, and a note on each of the others.
async fn reach(flavour: Flavour, database: &Database) -> Result<(BTreeMap<String, Client>, Vec<String>)> {
    let spec = &database.object.data["spec"];
    let entries =
        [spec, &spec["applicationDatabase"]].into_iter().filter_map(|part| part["clusterSpecList"].as_array());
    let named = entries.flatten().filter_map(|entry| entry["clusterName"].as_str()).map(String::from);
    let mut names: Vec<String> =
        named.chain(sets(flavour, database).await?.into_iter().filter_map(|set| set.cluster)).collect();
    names.sort();
    names.dedup();
    let ask = async |name: &str| {
        let client = database.clusters.client(Some(name)).await?;
        let pods = Api::<Pod>::namespaced(client.clone(), &database.namespace());
        pods.list_metadata(&ListParams::default().limit(1)).deadline().await?;
        Ok(client)
    };
    let answers = join_all(names.iter().map(|name| promptly(ask(name)))).await;
    let (mut clusters, mut silences) = (BTreeMap::new(), Vec::new());
    for (name, answer) in names.into_iter().zip(answers) {
        match answer {
            Ok(client) => drop(clusters.insert(name, client)),
            Err(error) => silences
                .push(format!("the cluster {name} cannot be read, so its steps are missing: {}", describe(&error))),
        }
    }
    Ok((clusters, silences))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_counts_while_the_spec_or_the_status_has_members_there() {
        let indexes = Indexes([("gone", 0), ("lost", 1), ("live", 2)].map(|(name, index)| (name.into(), index)).into());
        let list = json!([{"clusterName": "live", "members": 2}, {"clusterName": "lost", "members": 0}]);
        let object = json!({
            "spec": {"applicationDatabase": {"clusterSpecList": list}},
            "status": {"members": [{"name": "om-db-1-2"}, {"name": "om-db-2-0"}]},
        });
        let sets = sized(Flavour::ApplicationDatabase, "om", &indexes, &object);
        let sets: Vec<_> = sets.iter().map(|set| (&*set.name, set.first_number, set.replicas, set.last_seen)).collect();
        assert_eq!(sets, [("om-db-1", 1000, 0, 3), ("om-db-2", 2000, 2, 1)]);
    }
}

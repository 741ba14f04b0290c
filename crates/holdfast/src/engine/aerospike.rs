//! What the verbs know about an Aerospike cluster.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use holdfast_aerospike::api::AerospikeCluster;
use holdfast_aerospike::validate::{Cluster, validate};
use holdfast_members::Refusal;
use holdfast_members::status::condition::STALLED;
use holdfast_protocol::reason::CONFIG_REFUSED;
use holdfast_runtime::findings::Invalid;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde_json::Value;

use super::Preview;
use crate::database::{Database, Roster, Set};
use crate::member::Member;

pub fn validated(metadata: ObjectMeta, spec: Value) -> Result<Cluster, Invalid> {
    validate(&AerospikeCluster { metadata, spec: spec.into(), status: None })
}

fn object(database: &Database) -> AerospikeCluster {
    let (metadata, spec) = (database.object.metadata.clone(), database.object.data["spec"].clone());
    AerospikeCluster { metadata, spec: spec.into(), status: None }
}

pub async fn sets(database: &Database) -> Result<Vec<Set>> {
    let object = object(database);
    let sizes: BTreeMap<_, _> = validate(&object).iter().flat_map(Cluster::set_sizes).collect();
    let parts = holdfast_aerospike::parts(&database.clusters.own, &object).await?;
    let set = |holdfast_members::Part { desired, children, .. }| {
        let present = children.set.map_or(0, |set| set.replicas);
        Set {
            replicas: sizes.get(&desired.name).copied().unwrap_or(present),
            name: desired.name,
            first_number: desired.first_number,
            selector: desired.selector,
            ..Set::default()
        }
    };
    Ok(parts.into_iter().map(set).collect())
}

pub async fn preview(database: &Database, secrets: &[Secret]) -> Result<Result<Preview, Refusal>> {
    let preview = holdfast_aerospike::preview(&database.clusters.own, &object(database), secrets).await?;
    Ok(preview.map(|it| Preview { parts: it.parts, notes: it.notes, halted: false }))
}

/// A namespace whose records do not all survive a node's restart.
pub fn fragile_namespace(database: &Database) -> Option<String> {
    Some(validate(&object(database)).ok()?.fragile()?.into())
}

/// Only the nodes' own, current word shows that the rest have every record without this one's volumes.
pub fn ensure_spare(database: &Database, roster: &Roster, member: &Member) -> Result<()> {
    // The manifest's replication factor is the servers' only once the operator has accepted it.
    let refused = database.conditions().iter().any(|it| {
        it.type_ == STALLED && it.status == "True" && it.reason.ends_with("Refused") && it.reason != CONFIG_REFUSED
    });
    let observed = database.object.data["status"]["observedGeneration"].as_i64() == database.object.metadata.generation;
    ensure!(observed && !refused, "the operator has not accepted the manifest of {database}, so nothing was deleted");
    let copies = validate(&object(database)).is_ok_and(|cluster| cluster.unreplicated().is_none());
    ensure!(copies, "{database} has an invalid manifest or a replication-factor of 1, so nothing was deleted");
    ensure!(
        is_spare(roster, member),
        "the other nodes are not one settled cluster, so {} may hold the only copy of some records and nothing was \
         deleted; see `kubectl holdfast status {}`",
        member.name,
        database.argument(),
    );
    Ok(())
}

fn is_spare(roster: &Roster, member: &Member) -> bool {
    let others = roster.members.iter().filter(|other| other.name != member.name);
    let nodes: Option<Vec<_>> = others.map(|other| other.live.as_ref()?.report.node.as_ref()).collect();
    let Some(nodes) = nodes.filter(|nodes| !nodes.is_empty() && roster.absent().is_empty()) else { return false };
    let settled = nodes.iter().all(|node| node.key == nodes[0].key && node.migrating == 0);
    settled && (nodes.iter().all(|node| node.stable) || nodes.iter().all(|node| node.size as usize == nodes.len()))
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Role;
    use holdfast_protocol::aerospike::Node;

    use super::*;

    #[test]
    fn a_volume_is_given_up_only_when_the_others_have_every_record() {
        let node = |key: &str, size, migrating, stable| {
            Some(Node { key: key.into(), size, migrating, stable, ..Node::default() })
        };
        for (case, others, want) in [
            ("at rest", [node("A", 3, 0, true), node("A", 3, 0, true)], true),
            ("they have done without it", [node("B", 2, 0, false), node("B", 2, 0, false)], true),
            ("they are still migrating", [node("B", 2, 0, false), node("B", 2, 500, false)], false),
            ("they stand apart", [node("B", 1, 0, false), node("C", 1, 0, false)], false),
            ("another is down too", [node("A", 3, 0, true), None], false),
        ] {
            let mut members: Vec<_> = (0..3).map(|number| Member::example(number, Role::Standby, None)).collect();
            members[1..].iter_mut().zip(others).for_each(|(it, node)| it.live.as_mut().unwrap().report.node = node);
            assert_eq!(is_spare(&Roster::example(&members, 3), &members[0]), want, "{case}");
        }
    }
}

//! Whether the cluster can spare a node, judged from what every expected node says.
//!
//! No single node can tell: survivors keep the old key and size for a while after a stop, and a node that has yet to
//! join has no migrations.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::{Member, Node};

use super::wire::Pairs;

/// Each change of a report is a write to the API server.
const MIGRATION_STEP: u64 = 500;
const MAX_NAMED: usize = 5;

/// One node's own view.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeState {
    /// Empty unless it is in a cluster.
    pub key: String,
    pub size: u32,
    /// It has taken part in the last change of members, and worked out what to migrate.
    pub balanced: bool,
    pub migrating: u64,
    pub objects: u64,
    /// In seconds.
    pub uptime: u64,
}

impl NodeState {
    pub fn read(member: &Member, node: &str, statistics: &str) -> Result<Self> {
        ensure!(is_same_node(node, &member.node_id), "node {node} answers in place of {}", member.node_id);
        let pairs = Pairs::new(statistics);
        let number = |key| pairs.number(key).with_context(|| format!("the server's statistics lack {key}"));
        Ok(Self {
            key: pairs.get("cluster_key").filter(|key| *key != "0").unwrap_or_default().into(),
            size: number("cluster_size")?.try_into()?,
            balanced: pairs.is("cluster_integrity") && pairs.is("migrate_allowed"),
            migrating: number("migrate_partitions_remaining")?,
            objects: number("objects")?,
            uptime: pairs.number("uptime").unwrap_or(0),
        })
    }
}

/// The server prints ids in upper case, without leading zeros.
pub fn is_same_node(one: &str, other: &str) -> bool {
    u64::from_str_radix(one, 16).is_ok_and(|one| u64::from_str_radix(other, 16) == Ok(one))
}

/// The members that the cluster must consist of.
pub fn expected(members: &[Member], seen: &BTreeMap<String, NodeState>) -> Vec<Member> {
    members.iter().filter(|member| !member.ignored || seen.contains_key(&member.pod)).cloned().collect()
}

/// For a cluster that does without some members: the rest can spare a node only if they have made up for those.
pub fn lone_copy(figures: &BTreeMap<String, String>) -> Option<Problem> {
    let is_alone = |reply: &str| {
        let pairs = Pairs::new(reply);
        pairs.number(super::replication_factor::FACTOR) > Some(1)
            && pairs.number("effective_replication_factor") < Some(2)
    };
    let (namespace, _) = figures.iter().find(|(_, reply)| is_alone(reply))?;
    Some(Problem::new("WaitingForNodes", format!("no other running node has namespace {namespace}")))
}

/// This node's part of the report, and what keeps the cluster from being stable. `seen` is by pod.
pub fn evaluate(pod: &str, members: &[Member], seen: &BTreeMap<String, NodeState>) -> (Node, Option<Problem>) {
    let own = seen.get(pod).cloned().unwrap_or_default();
    let pods = || members.iter().map(|member| &member.pod);
    let named = |is: &dyn Fn(Option<&NodeState>) -> bool| -> Vec<String> {
        pods().filter(|pod| is(seen.get(*pod))).take(MAX_NAMED).cloned().collect()
    };
    let is_with_us = |other: &NodeState| !own.key.is_empty() && other.key == own.key && other.size == own.size;
    let silent = named(&|other| other.is_none());
    let apart = named(&|other| other.is_some_and(|other| !is_with_us(other)));
    let obstacle = if !silent.is_empty() {
        Some(("WaitingForNodes", format!("no answer from {}", silent.join(", "))))
    } else if own.key.is_empty() || pods().all(|listed| listed != pod) {
        Some(("Joining", "this node is not in the cluster".into()))
    } else if !apart.is_empty() {
        Some(("Joining", format!("not in this node's cluster: {}", apart.join(", "))))
    } else if own.size as usize != members.len() {
        Some(("WaitingForNodes", format!("the cluster has {} nodes, and should have {}", own.size, members.len())))
    } else if seen.values().any(|other| !other.balanced || other.migrating > 0) {
        Some(("Migrating", "partitions are migrating".into()))
    } else {
        None
    };
    let first = pods().find(|pod| seen.get(*pod).is_some_and(is_with_us));
    let node = Node {
        key: own.key.clone(),
        size: own.size,
        migrating: own.migrating.min(u32::MAX.into()).next_multiple_of(MIGRATION_STEP).try_into().unwrap_or(u32::MAX),
        holds_data: own.objects > 0,
        stable: obstacle.is_none(),
        silent,
        coordinator: first.is_some_and(|first| first == pod) && own.size as usize * 2 > members.len(),
        ..Node::default()
    };
    (node, obstacle.map(|(reason, message)| Problem::new(reason, message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node_state(key: &str, size: u32, migrating: u64) -> Option<NodeState> {
        Some(NodeState { key: key.into(), size, balanced: !key.is_empty(), migrating, objects: 1, uptime: 9 })
    }

    fn evaluated(pod: &str, node_states: [Option<NodeState>; 3]) -> (Node, Option<Problem>) {
        let members = ["a", "b", "c"].map(|pod| Member { pod: pod.into(), ..Member::default() });
        let seen = members.iter().zip(node_states).filter_map(|(member, it)| Some((member.pod.clone(), it?)));
        evaluate(pod, &members, &seen.collect())
    }

    #[test]
    fn a_cluster_is_stable_only_if_every_node_says_so() {
        let (fine, large) = (|| node_state("K", 3, 0), || node_state("K", 4, 0));
        let unbalanced = fine().map(|it| NodeState { balanced: false, ..it });
        for (case, node_states, obstacle) in [
            ("at rest", [fine(), fine(), fine()], None),
            ("survivors have yet to notice a stop", [fine(), None, fine()], Some("no answer from b")),
            (
                "the port is open, no more",
                [fine(), node_state("", 0, 0), fine()],
                Some("not in this node's cluster: b"),
            ),
            ("a cluster of one", [fine(), fine(), node_state("L", 1, 0)], Some("not in this node's cluster: c")),
            ("we have yet to join", [node_state("", 0, 0), fine(), fine()], Some("this node is not in the cluster")),
            ("a removed node lingers", [large(), large(), large()], Some("the cluster has 4 nodes, and should have 3")),
            ("another finishes later", [fine(), fine(), node_state("K", 3, 1)], Some("partitions are migrating")),
            ("another is rebalancing", [fine(), unbalanced, fine()], Some("partitions are migrating")),
        ] {
            let (node, found) = evaluated("a", node_states);
            assert_eq!(found.as_ref().map(|it| &*it.message), obstacle, "{case}");
            assert_eq!(node.stable, obstacle.is_none(), "{case}");
        }
    }

    #[test]
    fn the_first_member_of_a_majority_coordinates() {
        let split = || [node_state("L", 1, 0), node_state("K", 2, 9), node_state("K", 2, 0)];
        assert_eq!(["a", "b", "c"].map(|pod| evaluated(pod, split()).0.coordinator), [false, true, false]);
    }

    #[test]
    fn a_stranger_at_a_members_address_is_not_that_member() {
        let member = Member { node_id: "0a1".into(), ..Member::default() };
        let statistics = "cluster_size=0;cluster_key=0;objects=0;migrate_partitions_remaining=0";
        assert_eq!(NodeState::read(&member, "A1", statistics).unwrap(), NodeState::default());
        assert!(NodeState::read(&member, "A10", statistics).is_err());
        assert!(NodeState::read(&member, "A1", "ERROR:4:no").is_err());
    }

    #[test]
    fn fuzzed_statistics_are_never_stable_while_partitions_migrate() {
        let members = [Member { pod: "a".into(), node_id: "0a1".into(), ..Member::default() }];
        let sample = "cluster_size=1;cluster_key=AB;objects=5;migrate_partitions_remaining=0;cluster_integrity=true;\
                  migrate_allowed=true";
        holdfast_test_support::fuzz_text(&[sample], |statistics| {
            let Ok(node_state) = NodeState::read(&members[0], "A1", statistics) else { return false };
            let (node, _) = evaluate("a", &members, &[("a".into(), node_state.clone())].into());
            assert!(node_state.migrating == 0 || !node.stable && node.migrating > 0);
            node.stable
        });
    }
}

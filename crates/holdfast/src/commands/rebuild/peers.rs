//! Whether a database with no primary can do without one member's volumes.

use anyhow::{Result, ensure};
use holdfast_reconciler::commands::is_refusal;
use holdfast_reconciler::status::condition::STALLED;

use crate::database::Database;
use crate::member::Member;
use crate::membership::Membership;

/// Only the other nodes' live status shows that they have every record.
pub fn ensure_redundant(database: &Database, membership: &Membership, member: &Member) -> Result<()> {
    // The manifest's replication factor is the servers' only once the operator has accepted it.
    let is_refused = database.true_condition(STALLED).is_some_and(|stall| is_refusal(&stall.reason));
    ensure!(
        database.is_observed() && !is_refused,
        "the operator has not accepted the manifest of {database}, so nothing was deleted"
    );
    let has_copies = database.engine.redundancy(&database.object).is_some_and(|it| !it.has_single_copies);
    // A higher factor in the manifest waits until every node is up.
    let mut nodes = membership.members.iter().filter_map(|member| member.live.as_ref()?.report.node.as_ref());
    let has_copies = has_copies && !nodes.any(|node| node.is_unreplicated());
    ensure!(has_copies, "{database} has an invalid manifest or a replication-factor of 1, so nothing was deleted");
    ensure!(
        is_redundant(membership, member),
        "the other nodes are not one stable cluster, so {} may hold the only copy of some records and nothing was \
         deleted; see `kubectl holdfast status {}`",
        member.name,
        database.argument(),
    );
    Ok(())
}

fn is_redundant(membership: &Membership, member: &Member) -> bool {
    let others = membership.members.iter().filter(|other| other.name != member.name);
    let nodes: Option<Vec<_>> = others.map(|other| other.live.as_ref()?.report.node.as_ref()).collect();
    let Some(nodes) = nodes.filter(|nodes| !nodes.is_empty() && membership.absent().is_empty()) else { return false };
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
            assert_eq!(is_redundant(&Membership::example(&members, 3), &members[0]), want, "{case}");
        }
    }
}

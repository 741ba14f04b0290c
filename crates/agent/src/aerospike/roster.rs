//! What the roster of a strong-consistency namespace should be.

use std::collections::BTreeSet;

use holdfast_protocol::aerospike::Member;

use super::stability::is_same_node;
use super::wire::Pairs;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Right,
    /// Set this list, and recluster.
    Set(String),
    Dead(u64),
    /// Nothing may be done, for this reason.
    Blocked(String),
}

/// `[M<rack>|]ID[@RACK],...`
#[derive(Clone, Default, PartialEq)]
struct List<'a> {
    active_rack: Option<&'a str>,
    nodes: BTreeSet<&'a str>,
}

impl<'a> List<'a> {
    fn parse(text: &'a str) -> Self {
        let (active_rack, nodes) = text.split_once('|').map_or((None, text), |(rack, nodes)| (Some(rack), nodes));
        Self { active_rack, nodes: nodes.split(',').filter(|node| !matches!(*node, "" | "null")).collect() }
    }

    fn has(&self, node: &str) -> bool {
        self.nodes.iter().any(|listed| is_same_node(id(listed), id(node)))
    }

    fn text(&self) -> String {
        let prefix = self.active_rack.map(|rack| format!("{rack}|")).unwrap_or_default();
        prefix + &Vec::from_iter(self.nodes.iter().copied()).join(",")
    }
}

fn id(node: &str) -> &str {
    node.split('@').next().unwrap_or_default()
}

/// From the replies to `roster:` and `namespace/`. It holds only while all members agree and nothing migrates.
pub fn evaluate(members: &[Member], roster: &str, statistics: &str) -> Verdict {
    let (lists, statistics) = (Pairs::split(roster, ':'), Pairs::new(statistics));
    let figures = ["dead_partitions", "unavailable_partitions", "replication-factor"].map(|it| statistics.number(it));
    let ([Some(current), Some(observed)], [Some(dead), Some(unavailable), Some(copies)]) =
        (["roster", "observed_nodes"].map(|key| lists.get(key).map(List::parse)), figures)
    else {
        return Verdict::Blocked(format!("the server does not give its roster: {roster:.200}"));
    };
    let mut wanted = observed.clone();
    wanted.nodes.retain(|node| members.iter().any(|it| !it.off_roster && is_same_node(&it.node_id, id(node))));
    let too_few = (wanted.nodes.len() as u64) < copies;
    if current.nodes.is_empty() && (observed.nodes.len() as u64) < copies {
        // A rollout is adding the namespace, and must go on before it can have a roster.
        return Verdict::Right;
    }
    if dead > 0 {
        return Verdict::Dead(dead);
    }
    // Dropping a node that holds the only copy of a partition would give that partition up.
    if unavailable > 0 && !current.nodes.is_empty() {
        return Verdict::Blocked(format!("{unavailable} partitions are unavailable; bring back the roster's nodes"));
    }
    if too_few {
        return Verdict::Blocked(format!("a roster of {} cannot hold {copies} copies", wanted.nodes.len()));
    }
    // Running nodes leave one at a time, each after the copies of the last have been made again.
    let leaving: Vec<&str> = observed.nodes.iter().copied().filter(|it| current.has(it) && !wanted.has(it)).collect();
    wanted.nodes.extend(leaving.iter().skip(1));
    if wanted == current { Verdict::Right } else { Verdict::Set(wanted.text()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_roster_follows_the_members_while_no_partition_is_at_risk() {
        let set = |list: &str| Verdict::Set(list.into());
        let blocked = |why: &str| Verdict::Blocked(why.into());
        let missing = "7 partitions are unavailable; bring back the roster's nodes";
        for (case, off, roster, observed, [dead, unavailable], verdict) in [
            ("new", 0, "null", "A1,A0", [0, 4096], set("A0,A1")),
            ("in another order", 0, "A0,A1", "A1,A0", [0, 0], Verdict::Right),
            ("grown, with racks", 0, "M1|A0@1,A1@2", "M1|A2@1,A1@2,A0@1", [0, 0], set("M1|A0@1,A1@2,A2@1")),
            ("shrunk", 0, "A0,A1,A2", "A0,A1", [0, 0], set("A0,A1")),
            ("shrunk too fast", 0, "A0,A1,A2,A3", "A0,A1", [0, 7], blocked(missing)),
            ("dead", 0, "A0,A1,A2", "A0,A1", [3, 0], Verdict::Dead(3)),
            ("two are blocked", 2, "A0,A1,A2,A3", "A0,A1,A2,A3", [0, 0], set("A1,A2,A3")),
            ("too many are blocked", 1, "A0,A1", "A0,A1", [0, 0], blocked("a roster of 1 cannot hold 2 copies")),
            ("only the first node has the namespace", 0, "null", "A0", [0, 4096], Verdict::Right),
        ] {
            let member = |n| Member { node_id: format!("0a{n}"), off_roster: n < off, ..Member::default() };
            let lists = format!("roster={roster}:pending_roster={roster}:observed_nodes={observed}");
            let figures = format!("dead_partitions={dead};unavailable_partitions={unavailable};replication-factor=2");
            assert_eq!(evaluate(&[0, 1, 2, 3].map(member), &lists, &figures), verdict, "{case}");
        }
        assert!(matches!(evaluate(&[], "ERROR:25:enterprise only", ""), Verdict::Blocked(_)));
    }

    #[test]
    fn a_fuzzed_roster_is_set_only_to_nodes_that_were_observed() {
        let members = [0, 1, 2].map(|n| Member { node_id: format!("0a{n}"), ..Member::default() });
        let figures = "dead_partitions=0;unavailable_partitions=0;replication-factor=2";
        holdfast_test_support::fuzz_text(&["roster=M1|A0@1,A1@2:observed_nodes=M1|A2@1,A1@2,A0@1"], |roster| {
            let Verdict::Set(list) = evaluate(&members, roster, figures) else { return false };
            let observed = List::parse(Pairs::split(roster, ':').get("observed_nodes").unwrap());
            assert!(List::parse(&list).nodes.is_subset(&observed.nodes));
            true
        });
    }
}

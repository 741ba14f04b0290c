use std::sync::Arc;

use super::*;
use crate::{Children, PodView, SetSpec, SetView};

const START: Timestamp = Timestamp::constant(1_000_000, 0);

/// A member whose moves all fail, and the record of them.
struct Stuck {
    member_set: MemberSet,
    lives: u32,
}

impl Stuck {
    fn new() -> Self {
        let spec = SetSpec {
            namespace: "ns".into(),
            part: None,
            upkeep: Default::default(),
            database: "db".into(),
            group: Default::default(),
            first_number: 0,
            name: "db".into(),
            selector: Default::default(),
            agent_image: String::new(),
            annotations: Default::default(),
            target: None,
            topology: crate::Topology::Primary,
        };
        Self { member_set: MemberSet::new(spec, Children::default()), lives: 0 }
    }

    fn judge(&self, names: &[String], pairs: usize, minute: i64) -> Verdict {
        let node = |name: &String| {
            let mut node = NodeView::default();
            (node.name, node.ready_since) = (name.clone(), START);
            node
        };
        let nodes: Vec<_> = names.iter().map(node).collect();
        let pod = PodView { uid: self.lives.to_string(), ..PodView::default() };
        let member = Member { pod: Some(Arc::new(pod)), ..Member::default() };
        judge(&self.member_set, &member, &Vec::from_iter(&nodes), pairs, START + SignedDuration::from_mins(minute))
    }

    /// The minutes of a week in which it is evicted.
    fn evictions(&mut self, nodes: impl Fn(i64) -> String) -> Vec<i64> {
        let evicts = |minute: &i64| {
            let names = [nodes(*minute)];
            let Verdict::Go(attempt) = self.judge(&names, 1, *minute) else { return false };
            self.member_set.children.set =
                Some(Arc::new(SetView { last_move: Some(attempt.clone()), ..SetView::default() }));
            assert_eq!(self.judge(&names, 1, *minute), Verdict::Go(attempt), "an eviction that must wait is resumed");
            self.lives += 1;
            true
        };
        (0..7 * 24 * 60).filter(evicts).collect()
    }
}

#[test]
fn a_node_without_room_is_tried_once_and_new_ones_ever_more_rarely() {
    assert_eq!(Stuck::new().evictions(|_| "full".into()), [1]);
    assert_eq!(Stuck::new().evictions(|minute| minute.to_string()), [1, 11, 31, 71, 151, 311, 631, 1271, 2551, 5111]);
}

#[test]
fn a_move_that_helped_is_followed_by_the_next_at_once() {
    let (mut stuck, nodes) = (Stuck::new(), ["free".to_owned()]);
    let Verdict::Go(attempt) = stuck.judge(&nodes, 3, 5) else { panic!("the first attempt is made") };
    stuck.member_set.children.set = Some(Arc::new(SetView { last_move: Some(attempt), ..SetView::default() }));
    stuck.lives += 1;
    assert_eq!(stuck.judge(&nodes, 3, 5), Verdict::Stay);
    assert!(matches!(stuck.judge(&nodes, 1, 5), Verdict::Go(MoveAttempt { pairs: 1, earlier_failures: 0, .. })));
}

use std::sync::Arc;

use holdfast_protocol::aerospike::{Fill, Node, Usage};
use holdfast_protocol::{Capability, Report};
use holdfast_reconciler::{Observed, PodView, observe};

use super::changes::running;
use super::*;
use crate::render::bundle::{Decisions, assemble};
use crate::render::scale_in::{self, ScaleIn};
use crate::status::writes_stopped;

pub type Edits<'a> = [(&'a str, Value)];

pub fn community() -> (&'static str, Value) {
    ("image", json!("aerospike/aerospike-server:8.1.2.0"))
}

pub fn size(size: u32) -> (&'static str, Value) {
    ("size", json!(size))
}

/// A stable cluster, and the operator's part in it.
pub struct Fixture {
    pub bundle: Bundle,
    pub racks: Racks,
}

impl Fixture {
    /// Each node has used this many of the 100 MiB at which it stops writes.
    pub fn new(edits: &Edits, used: u64) -> Self {
        let ((bundle, racks), cluster) = (running(edits), cluster(edits));
        let mut fixture = Self { bundle, racks };
        let fills = [("data".into(), Fill { used: used << 20, limit: 100 << 20 })].into();
        let factor = cluster.racks[0].namespaces().next().map(|namespace| namespace.copies());
        let usage = Usage { fills, writes_stopped: used >= 100, replication_factor: factor, copies: factor };
        let namespaces = [("test".into(), usage)].into();
        let node = Node { key: "K".into(), size: cluster.size, stable: true, namespaces, ..Node::default() };
        for (rack, set) in fixture.racks.values_mut().zip(sets(edits, None, Racks::new())) {
            for pod in rack.children.pods.iter_mut().map(Arc::make_mut) {
                (pod.running, pod.started, pod.ready, pod.agent_ready) = (true, true, true, true);
                pod.revision = set.spec.target.as_ref().unwrap().revision.clone();
                let report = pod.report.as_mut().unwrap();
                (report.node, report.capabilities) =
                    (Some(node.clone()), vec![Capability::SafeScaleIn, Capability::ReplicationFactor]);
            }
        }
        fixture.reconcile(edits);
        fixture
    }

    pub fn pod(&mut self, ordinal: usize) -> &mut PodView {
        Arc::make_mut(&mut self.racks.values_mut().next().unwrap().children.pods[ordinal])
    }

    pub fn report(&mut self, ordinal: usize) -> &mut Report {
        self.pod(ordinal).report.as_mut().unwrap()
    }

    pub fn reconcile(&mut self, edits: &Edits) -> (ScaleIn, Observed) {
        let (cluster, sets) = (cluster(edits), sets(edits, Some(&self.bundle), self.racks.clone()));
        let observed = observe(&sets, Timestamp::UNIX_EPOCH);
        let plan = scale_in::plan(Some(&cluster), Some(&self.bundle), &sets, &observed);
        let identity = identity(&object(edits), self.racks.keys().cloned());
        let previous = Some(&self.bundle).filter(|bundle| !bundle.members.is_empty());
        let accepted = Some((&cluster, Default::default()));
        let decisions = Decisions {
            leaving: plan.leaving.clone(),
            replication_factors: sets[0].spec.peers().unwrap().replication_factors.clone(),
            node_letters: crate::node_id::letters(&object(edits), previous, &self.racks),
        };
        self.bundle = assemble(&identity, previous, accepted, &self.racks, &observed, decisions);
        (plan, observed)
    }

    fn refusal(&mut self, edits: &Edits) -> String {
        self.reconcile(edits).0.refusal.map(|refusal| refusal.message).unwrap_or_default()
    }
}

#[test]
fn a_node_leaves_only_if_the_rest_have_room() {
    for (case, from, used, to, want) in [
        ("room to spare", 3, 60, 2, ""),
        (
            "too full",
            3,
            70,
            2,
            "c-0-0 would need about 111 MiB for the data of namespace test, and stops writes at 100",
        ),
        ("the first step would fit, and the last not", 6, 40, 2, "c-0-0 would need about 126 MiB"),
        ("full already", 3, 100, 2, "c-0-0 already refuses writes to namespace test"),
        ("the last node has every record already", 2, 100, 1, ""),
    ] {
        let (plan, _) = Fixture::new(&[community(), size(from)], used).reconcile(&[community(), size(to)]);
        let got = plan.refusal.map(|refusal| refusal.message).unwrap_or_default();
        assert!(got.contains(want) && got.is_empty() == want.is_empty(), "{case}: {got}");
        assert_eq!((plan.replicas, plan.leaving.len()), (vec![if want.is_empty() { to } else { from }], 0), "{case}");
    }
}

#[test]
fn a_rack_needs_room_for_a_whole_copy() {
    let refusal = Fixture::new(&[two_racks(), size(4)], 50).refusal(&[two_racks(), size(3)]);
    assert!(refusal.contains("c-2-0 would need about 105 MiB"), "{refusal}");
}

#[test]
fn an_edit_that_also_makes_room_is_rolled_out_first() {
    let larger = ("aerospikeConfig/namespaces/0/storage-engine/stop-writes-used-pct", json!(90));
    assert_eq!(Fixture::new(&[], 100).refusal(&[larger, size(2)]), "");
}

#[test]
fn stopped_writes_are_named() {
    let said = |used| writes_stopped(&Fixture::new(&[], used).reconcile(&[]).1).map(|refusal| refusal.message);
    assert!(said(100).unwrap().starts_with("namespace test refuses writes on c-0-0, c-0-1, c-0-2;"));
    assert_eq!(said(99), None);
}

#[test]
fn a_scale_in_waits_for_agents_that_can_vouch_for_it() {
    let mut fixture = Fixture::new(&[], 1);
    fixture.report(1).capabilities.clear();
    assert!(fixture.refusal(&[size(2)]).contains("the agent of c-0-1 is too old"));
}

#[test]
fn an_enterprise_node_is_removed_only_once_it_is_drained() {
    let mut fixture = Fixture::new(&[size(4)], 1);
    let draining = |replicas| ScaleIn { replicas: vec![replicas], leaving: ["c-0-3".into()].into(), refusal: None };
    assert_eq!(fixture.reconcile(&[size(2)]).0, draining(4));
    fixture.report(0).node.as_mut().unwrap().stable = false;
    assert_eq!(fixture.reconcile(&[size(2)]).0, draining(4), "while it migrates");
    fixture.report(0).node.as_mut().unwrap().stable = true;
    assert_eq!(fixture.reconcile(&[size(2)]).0, draining(4), "until it says so itself");
    fixture.report(3).node.as_mut().unwrap().drained = true;
    assert_eq!(fixture.reconcile(&[size(2)]).0, draining(2));

    fixture.reconcile(&[size(4)]);
    assert!(fixture.bundle.members.iter().all(|member| !member.leaving), "a revert ends the drain");
}

#[test]
fn a_scale_in_leaves_a_roster_enough_nodes() {
    let strong = ("aerospikeConfig/namespaces/0/strong-consistency", json!(true));
    let blocked = [strong.clone(), ("rosterNodeBlockList", json!(["0a0"]))];
    // The edit that would unblock the first node has yet to reach the agents.
    let refusal = Fixture::new(&blocked, 1).refusal(&[strong, size(2)]);
    assert!(refusal.contains("namespace test needs 2 nodes, and 1 would hold it"), "{refusal}");
}

#[test]
fn nodes_that_cannot_be_scheduled_leave_the_rest_ready_and_give_way_to_the_cure() {
    let inside = ("aerospikeNetworkPolicy", json!({"access": "pod", "alternateAccess": "pod"}));
    let five = [inside.clone(), size(5)];
    let mut fixture = Fixture::new(std::slice::from_ref(&inside), 1);
    let mut grown = Fixture::new(&five, 1).racks.remove(&0.into()).unwrap();
    grown.children.pods[..3].clone_from_slice(&fixture.racks[&0.into()].children.pods);
    fixture.racks.insert(0.into(), grown);
    for ordinal in 3..5 {
        let pod = fixture.pod(ordinal);
        (pod.running, pod.started, pod.ready, pod.agent_ready, pod.report) = (false, false, false, false, None);
    }
    let healthy: Vec<_> = fixture.reconcile(&five).1.members.iter().map(|member| member.is_healthy()).collect();
    assert_eq!((healthy, fixture.bundle.members.len()), (vec![true, true, true, false, false], 3));

    // The running pods keep others off their nodes, so one of them must be replaced first.
    let cure = [inside, size(5), ("podSpec/multiPodPerHost", json!(true))];
    render::changes::check_change(&cluster(&cure), Some(&fixture.bundle), &fixture.racks).unwrap();
    assert_eq!(fixture.reconcile(&cure).0.replicas, [3]);

    // One that has joined stays on the list while it waits for a node.
    (fixture.pod(0).started, fixture.pod(3).started) = (false, true);
    fixture.reconcile(&five);
    assert_eq!(fixture.bundle.members.len(), 4);
}

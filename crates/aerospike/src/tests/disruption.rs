use holdfast_protocol::{Problem, reason};

use super::scaling::{Edits, Fixture, size};
use super::*;
use crate::render::budget::{self, Budget};

fn budget(fixture: &mut Fixture, edits: &Edits) -> Budget {
    let (plan, observed) = fixture.reconcile(edits);
    budget::plan(&object(edits), Some(&cluster(edits)), &fixture.racks, &observed, &plan.replicas, false)
}

#[test]
fn drains_take_as_many_nodes_as_asked_for_and_never_every_copy() {
    let batches = [two_racks(), ("rackConfig/rollingUpdateBatchSize", json!(2))];
    for (case, given, factor, others, want, is_reported) in [
        ("the default", json!(null), 3, &[][..], 1, false),
        ("two of three copies", json!(2), 3, &[], 2, false),
        ("a percentage rounds up", json!("30%"), 3, &[], 2, false),
        ("too many", json!(3), 3, &[], 2, true),
        ("two copies", json!(2), 2, &[], 1, true),
        ("fewer nodes than copies", json!(2), 3, &[size(2)], 1, true),
        ("beside batches", json!(2), 3, &batches, 1, true),
        ("none", json!(0), 2, &[], 0, false),
        ("none of one node", json!("0%"), 1, &[size(1)], 0, false),
    ] {
        let own =
            [size(4), ("maxUnavailable", given), ("aerospikeConfig/namespaces/0/replication-factor", json!(factor))];
        let edits = [&own[..], others].concat();
        let got = budget(&mut Fixture::new(&edits, 1), &edits);
        assert_eq!(got, Budget { max_unavailable: Some(want), drains_wait: want == 0 }, "{case}");
        assert_eq!(validate::<ClusterKind>(&object(&edits)).1.ignored.len(), usize::from(is_reported), "{case}");
    }
}

#[test]
fn a_second_eviction_needs_the_word_of_every_server() {
    let edits = [("maxUnavailable", json!(2)), ("aerospikeConfig/namespaces/0/replication-factor", json!(3))];
    let mut migrating = Fixture::new(&edits, 1);
    migrating.report(1).node.as_mut().unwrap().stable = false;
    let mut with_older_agent = Fixture::new(&edits, 1);
    with_older_agent.report(1).node.as_mut().unwrap().namespaces.get_mut("test").unwrap().copies = None;
    for mut fixture in [migrating, with_older_agent, Fixture::new(&[], 1)] {
        assert_eq!(budget(&mut fixture, &edits).max_unavailable, Some(1));
    }
}

/// Four nodes, of which the last `down` have failed and the rest have become stable without them.
fn with_failures(down: usize) -> Fixture {
    let mut fixture = Fixture::new(&[size(4)], 1);
    for ordinal in 0..4 {
        let report = fixture.report(ordinal);
        report.node.as_mut().unwrap().size = (4 - down) as u32;
        if ordinal >= 4 - down {
            (report.node, report.problem) = (None, Some(Problem::new(reason::SERVER_FAILED, "a bad disk")));
        }
    }
    fixture
}

#[test]
fn the_rest_are_healthy_without_as_many_failed_nodes_as_may_be_ignored() {
    for (given, down, ignored, is_healthy) in [
        (json!(0), 1, 0, false),
        (json!(1), 1, 1, true),
        (json!(1), 2, 1, false),
        (json!("50%"), 2, 2, true),
        (json!("20%"), 1, 0, false),
    ] {
        let (edits, mut fixture) = ([size(4), ("rackConfig/maxIgnorablePods", given)], with_failures(down));
        assert_eq!(fixture.reconcile(&edits).1.members[0].is_healthy(), is_healthy, "{edits:?}");
        assert_eq!(fixture.bundle.members.iter().filter(|member| member.ignored).count(), ignored, "{edits:?}");
        assert_eq!(budget(&mut fixture, &edits).drains_wait, ignored > 0, "{edits:?}");
    }
}

#[test]
fn a_node_that_fails_on_an_unproved_revision_is_not_ignored() {
    let mut fixture = with_failures(1);
    fixture.pod(3).revision.pod = "unproved".into();
    let (_, observed) = fixture.reconcile(&[size(4), ("rackConfig/maxIgnorablePods", json!(1))]);
    assert!(observed.members.iter().all(|member| !member.ignored && !member.is_healthy()));
}

//! Pods with no primary and no data that the others need.

use super::*;

/// Each set is its wanted size and its members, in a cluster of its own.
fn workload(target: &str, sets: &[(u32, &str)]) -> World {
    let mut world = sets::sets(target, sets);
    world.sets.iter_mut().for_each(|set| set.topology = Topology::Stateless);
    world
}

/// Every step with its cluster, and what is awaited after them.
fn steps(world: World) -> String {
    let Forecast { steps, blocked } = forecast(world, &|_, _| Claim::Fine);
    let words = steps.iter().map(|step| format!("{}:{}", step.group.cluster, brief(step)));
    words.chain(blocked.map(|_| "blocked".into())).collect::<Vec<_>>().join(" ")
}

#[test]
fn one_pod_restarts_at_a_time_across_the_sets() {
    for (case, target, sets, want) in [
        ("nothing", "A1", &[(2, "A1 A1"), (0, "")][..], ""),
        ("a lone pod", "B1", &[(1, "A1")], "0:Publish 0:Restart0 0:Accept"),
        (
            "each set has a canary",
            "B1",
            &[(2, "A1 A1"), (1, "A1")],
            "0:Publish 1:Publish 0:Restart0 0:Accept 0:Restart1 1:Restart0 1:Accept",
        ),
        ("a broken one first", "A1", &[(1, "B1"), (2, "B1 B1!")], "1:Restart1 0:Restart0 1:Restart0"),
        ("a bad revision stops at the first", "B1", &[(2, "B1! A1"), (1, "A1")], "0:Publish 1:Publish blocked"),
        ("its revert", "A1", &[(2, "B1! A1"), (1, "A1")], "0:Restart0"),
    ] {
        assert_eq!(steps(workload(target, sets)), want, "{case}");
    }
    for (case, target, sets, want) in [
        ("a pod in another set is starting", "A1", &[(1, "B1"), (1, "A1?")][..], "Member0"),
        ("or stopping", "A1", &[(1, "B1"), (1, "B1x")], "Member0"),
        ("an unready pod is not waited for", "A1", &[(2, "B1? B1?")], "Restart0 RevisionChanged"),
        ("a moment's unreadiness does not spread a bad revision", "A1", &[(2, "A1! B1?")], "Broken0"),
        ("nor to another set", "A1", &[(1, "A1!"), (1, "B1?")], "Broken0"),
        ("but a pod that fails may try it", "A1", &[(1, "A1!"), (1, "B1!")], "Restart0 RevisionChanged"),
        ("a cordon moves nobody", "A1", &[(2, "A1c A1")], "Settled"),
    ] {
        assert_eq!(now(&workload(target, sets)), want, "{case}");
    }
}

#[test]
fn scaling_waits_for_no_health() {
    for (case, target, sets, want) in [
        ("in, with unready pods", "A1", &[(1, "A1! A1 A1?")][..], "Remove12 ReplicasChanged"),
        ("to zero, before any restart", "B1", &[(0, "A1 A1!")], "Remove01 ReplicasChanged"),
        ("out, with unready pods", "A1", &[(3, "A1!")], "Add12 ReplicasChanged"),
        ("while another set's canary fails", "B1", &[(1, "B1!"), (1, "A1 A1")], "Remove1 ReplicasChanged"),
    ] {
        assert_eq!(now(&workload(target, sets)), want, "{case}");
    }
}

#[test]
fn no_pod_starts_on_an_earlier_revision() {
    assert_eq!(steps(workload("B1", &[(0, "A1 A1")])), "0:Remove01 0:Publish");
    assert_eq!(steps(workload("B1", &[(2, "")])), "0:Publish 0:Add01 0:Accept");
    assert_eq!(steps(workload("B1", &[(3, "B1! B1!")])), "0:Publish 0:Add2 0:Accept blocked");
}

#[test]
fn a_set_is_made_for_the_wanted_pods_whatever_claims_were_kept() {
    for (replicas, want) in [(0, "0:Create"), (1, "0:Create0 0:Accept")] {
        let mut world = workload("A1", &[(replicas, "A1 A1")]);
        world.sets[0].stateful_set = None;
        world.sets[0].members.iter_mut().for_each(|member| member.pod = None);
        assert_eq!(steps(world), want);
    }
}

#[test]
fn a_set_with_no_target_stays_as_it_is_and_holds_up_no_other() {
    for (case, frozen, want) in [
        ("outdated", "B1 B1", "Restart0 RevisionChanged"),
        ("too large", "A1 A1 A1", "Restart0 RevisionChanged"),
        ("broken", "B1!", "Restart0 RevisionChanged"),
        ("but for a restart that is under way", "A1 B1x", "Member1"),
    ] {
        let mut world = workload("A1", &[(2, frozen), (1, "B1")]);
        world.sets[0].frozen = true;
        assert_eq!(now(&world), want, "{case}");
    }
    let mut world = workload("B1", &[(1, "A1?")]);
    world.sets[0].frozen = true;
    assert_eq!(now(&world), "Settled");
}

#[test]
fn a_set_that_records_no_good_revision_is_taken_over_as_it_runs() {
    for (case, target, members, want) in [
        ("at rest", "A1", "A1 A1", "0:Accept"),
        ("with an edit", "B1", "A1 A1", "0:Accept 0:Publish 0:Restart0 0:Accept 0:Restart1"),
        ("halfway through an update", "A1", "B1 A1", "0:Accept 0:Restart0"),
        ("with the canary down and the other pod unready", "A1", "B1! A1!", "0:Publish blocked"),
        ("in an update that failed", "A1", "B1 A1!", "0:Publish blocked"),
    ] {
        let mut world = workload(target, &[(2, members)]);
        let stateful_set = world.sets[0].stateful_set.as_mut().unwrap();
        (stateful_set.good, stateful_set.fresh) = (None, false);
        assert_eq!(steps(world), want, "{case}");
    }
}

#[test]
fn a_set_is_replaced_before_it_is_given_a_template_that_needs_other_claims() {
    let mut world = workload("B1", &[(2, "A1 A1")]);
    world.sets[0].stateful_set.as_mut().unwrap().claim_templates_fresh = false;
    world.sets[0].members[1].claim = Claim::Small;
    assert_eq!(steps(world), "0:Grow1 0:ReplaceSet 0:Create01 0:Restart0 0:Accept 0:Restart1");
}

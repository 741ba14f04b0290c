//! Databases of several StatefulSets.

use super::*;

/// Each set is its replicas and its members.
pub(super) fn sets(target: &str, sets: &[(u32, &str)]) -> World {
    let sets = sets.iter().zip(0..).map(|(&(replicas, members), cluster)| {
        let mut set = MemberSet { id: GroupId { cluster, group: 0 }, ..set(target, replicas, members) };
        set.members.iter_mut().for_each(|member| member.id.group = set.id);
        set
    });
    World { sets: sets.collect(), budget: 1, hold: None, switching_over: false, outside_window: false }
}

/// The steps that disturb members, each member as its cluster and its ordinal.
fn moves(world: World) -> String {
    let name = |id: &MemberId| format!("{}.{}", id.group.cluster, id.ordinal);
    let outlook = forecast(world, &|_, _| Claim::Fine);
    let steps = outlook.steps.iter().filter_map(|step| {
        let members = step.members.iter().map(name).collect::<Vec<_>>().join(",");
        match &step.action {
            Action::Switchover { to } => Some(format!("{members}>{}", name(to))),
            Action::Restart | Action::Add | Action::Remove => Some(format!("{:?} {members}", step.action)),
            _ => None,
        }
    });
    steps.chain(outlook.blocked.map(|wait| format!("{wait:?}"))).collect::<Vec<_>>().join("; ")
}

#[test]
fn changes_span_the_sets() {
    for (case, target, layout, want) in [
        ("the primary goes last", "B1", [(1, "A1*"), (2, "A1 A1")], "Restart 1.1; Restart 1.0; 0.0>1.0; Restart 0.0"),
        ("members arrive before others leave", "A1", [(0, "A1* A1"), (2, "")], "Add 1.0,1.1; 0.0>1.0; Remove 0.0,0.1"),
        (
            "an arbiter never takes over",
            "B1",
            [(1, "A1a"), (2, "A1* A1")],
            "Restart 0.0; Restart 1.1; 1.0>1.1; Restart 1.0",
        ),
        ("nobody can take over", "B1", [(1, "A1a"), (2, "A1* A1a")], "Restart 0.0; Restart 1.1; Restart 1.0"),
    ] {
        assert_eq!(moves(sets(target, &layout)), want, "{case}");
    }
}

#[test]
fn members_that_move_stay_counted_until_their_successors_are_healthy() {
    for (arrivals, want) in [("", 2), ("A1 A1~", 2), ("A1 A1", 0)] {
        let world = sets("A1", &[(0, "A1 A1"), (2, arrivals), (1, "A1*")]);
        assert_eq!(wanted_count(&world, &world.sets[0]), want, "{arrivals}");
    }
}

#[test]
fn a_canary_that_fails_holds_up_every_set_and_is_named_first() {
    assert_eq!(now(&sets("B1", &[(2, "A1* A1~"), (1, "B1!")])), "Broken0");
}

#[test]
fn an_unreachable_cluster_holds_up_only_the_restarts_that_would_be_unsafe() {
    let silent = "Cluster(GroupId { cluster: 1, group: 0 })";
    for (case, target, replicas, health, want) in [
        ("its members serve", "B1", 2, Health::Healthy, "Restart 0.1; 0.0>0.1; Restart 0.0; "),
        ("its members are down", "B1", 2, Health::Lost, ""),
        ("growth goes on", "A1", 3, Health::Lost, "Add 0.2; "),
    ] {
        let mut world = sets(target, &[(replicas, "A1* A1"), (1, target)]);
        let far = &mut world.sets[1];
        (far.unreachable, far.stateful_set) = (true, None);
        far.members[0].pod.as_mut().unwrap().health = health;
        assert_eq!(moves(world), format!("{want}{silent}"), "{case}");
    }
}

#[test]
fn a_set_that_waits_for_its_stateful_set_leaves_no_other_on_trial() {
    let mut world = sets("B1", &[(1, ""), (2, "A1* A1")]);
    (world.hold, world.sets[0].stateful_set) = (Some(Hold::Paused), None);
    world.sets[1].stateful_set.as_mut().unwrap().trial = Some(1);
    assert_eq!(now(&world), "Withdraw TrialOver");
}

#[test]
fn a_broken_leaver_does_not_wait_for_an_arbiter_that_it_keeps_out() {
    for (leaver, want) in [("A1!", 2), ("A1", 3)] {
        let world = sets("A1", &[(2, &format!("A1* A1 {leaver}")), (1, "A1~au")]);
        assert_eq!(wanted_count(&world, &world.sets[0]), want);
    }
}

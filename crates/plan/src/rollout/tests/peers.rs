//! Members with no primary.

use super::*;

const SINGLY: Batches = Batches { restarts: 1, removals: 1 };

/// Each rack is its wanted size and its members. `s` marks a member that cannot reload the target, and `w` one that
/// can restart inside its pod.
fn racks(target: &str, batches: Batches, racks: &[(u32, &str)]) -> World {
    let rack = |(&(replicas, members), index): (&(u32, &str), u16)| {
        let id = GroupId { cluster: 0, group: index };
        let mut rack =
            MemberSet { id, topology: Topology::Peers(batches), released: true, ..set(target, replicas, members) };
        for (member, word) in rack.members.iter_mut().zip(members.split_whitespace()) {
            member.id.group = id;
            let pod = member.pod.as_mut().unwrap();
            (pod.cannot_reload, pod.reusable) = (word.contains('s'), word.contains('w'));
        }
        rack
    };
    World { sets: racks.iter().zip(0..).map(rack).collect(), ..world(set(target, 0, "")) }
}

/// The steps that members notice, each with its rack.
fn outlook(world: World) -> String {
    let Forecast { steps, blocked } = forecast(world, &|_, _| Claim::Fine);
    let seen = steps.iter().filter(|it| {
        matches!(
            it.action,
            Action::Add | Action::Remove | Action::Restart | Action::RestartServer(_) | Action::Reload(_)
        )
    });
    let words = seen.map(|step| format!("{}:{}", step.group.group, brief(step)));
    words.chain(blocked.map(|_| "blocked".into())).collect::<Vec<_>>().join(" ")
}

#[test]
fn peers_change_one_at_a_time_and_arrive_before_others_leave() {
    for (case, target, given, want) in [
        ("a roll", "B1", &[(2, "A1 A1"), (1, "A1")][..], "0:Restart1 0:Restart0 1:Restart0"),
        ("a live change", "A2", &[(3, "A1 A1 A1")], "0:Reload2 0:Reload10"),
        ("a change that is not live", "A2", &[(2, "A1s A1s")], "0:Restart1 0:Restart0"),
        ("one that needs no new pod", "A2", &[(2, "A1sw A1sw")], "0:RestartServer1 0:RestartServer0"),
        ("scaling in", "A1", &[(2, "A1 A1 A1 A1")], "0:Remove3 0:Remove2"),
        ("larger and fewer", "B1", &[(1, "A1 A1")], "0:Restart0 0:Remove1"),
        ("a rack replaces another", "A1", &[(0, "A1 A1"), (2, "")], "1:Add01 0:Remove1 0:Remove0"),
        ("a revert after 3 of 10", "A1", &[(10, "A1 A1 A1 A1 A1 A1 A1 B1 B1 B1")], "0:Restart9 0:Restart8 0:Restart7"),
    ] {
        assert_eq!(outlook(racks(target, SINGLY, given)), want, "{case}");
    }
}

#[test]
fn an_ignored_member_is_no_canary_and_holds_up_only_removals() {
    for (case, target, given, want) in [
        ("not ignored", "B1", &[(3, "A1 A1 A1!")][..], "0:Restart2 0:Restart1 0:Restart0"),
        ("it follows the canary", "B1", &[(3, "A1 A1 A1!i")], "0:Restart1 0:Restart2 0:Restart0"),
        ("it stays down", "B1", &[(1, "A1!i"), (2, "A1 A1")], "1:Restart1 1:Restart0 blocked"),
        ("scaling in", "A1", &[(2, "A1!i A1 A1")], "blocked"),
    ] {
        assert_eq!(outlook(racks(target, SINGLY, given)), want, "{case}");
    }
    let member = |ordinal| GroupId::default().member(ordinal);
    assert_eq!(next(&racks("A1", SINGLY, &[(3, "A1!i A1~ A1~")])), Next::Wait(Wait::Member(member(1))));
    assert_eq!(next(&racks("A1", SINGLY, &[(3, "A1!i A1 A1")])), Next::Wait(Wait::Broken(member(0))));
}

#[test]
fn a_batch_follows_the_canary_and_stays_in_its_rack() {
    let batches = Batches { restarts: 3, removals: 2 };
    let rolled = outlook(racks("B1", batches, &[(3, "A1 A1 A1"), (2, "A1 A1")]));
    assert_eq!(rolled, "0:Restart2 0:Restart10 1:Restart1 1:Restart0");
    let mixed = outlook(racks("A2", batches, &[(4, "A1sw A1s A1sw A1sw")]));
    assert_eq!(mixed, "0:RestartServer3 0:RestartServer20 0:Restart1");
    assert_eq!(outlook(racks("A1", batches, &[(1, "A1 A1 A1 A1"), (1, "A1 A1")])), "0:Remove23 0:Remove1 1:Remove1");
}

#[test]
fn nothing_that_runs_is_stopped_while_the_cluster_is_unstable() {
    for (case, target, given, want) in [
        ("migrating, with a roll to do", "B1", &[(2, "A1~ A1~"), (1, "A1~")][..], "Member"),
        ("migrating, with a server to restart", "A2", &[(2, "A1sw~ A1sw~")], "Member"),
        ("a server that is down gets a new pod", "A2", &[(2, "A1sw~ A1sw!")], "Stage1"),
        ("migrating, with a node to remove", "A1", &[(1, "A1~ A1~")], "Member"),
        ("another rack is down", "A1", &[(1, "A1~ A1~"), (1, "A1!")], "Broken0"),
        ("a refused canary", "B1", &[(2, "A1~ B1!"), (1, "A1~")], "Broken1"),
        ("its revert", "A1", &[(2, "A1~ B1!"), (1, "A1~")], "Restart1"),
        ("new members that never started", "A1", &[(1, "A1~ A1!u A1?u")], "Remove12"),
        ("a leaver that died while taking over from the last", "A1", &[(2, "A1~ A1~ A1!")], "Broken2"),
        ("two dead leavers, who may share the only copies", "A1", &[(1, "A1~ A1! A1!")], "Broken1"),
        ("a leaver that is only being moved", "A1", &[(1, "A1~ A1?")], "Member"),
    ] {
        let got = now(&racks(target, SINGLY, given));
        assert!(got.starts_with(want), "{case}: {got}");
    }
}

#[test]
fn a_member_leaves_only_once_drains_are_held_off() {
    let mut world = racks("A1", SINGLY, &[(2, "A1 A1 A1")]);
    world.sets[0].released = false;
    assert_eq!(wanted_count(&world, &world.sets[0]), 2);
    assert!(matches!(next(&world), Next::Wait(Wait::Release(_))));
}

#[test]
fn a_cordon_does_not_hold_up_a_restart_that_keeps_the_pod() {
    let mut world = racks("A2", SINGLY, &[(2, "A1sw A1sw")]);
    world.sets[0].members[0].volume = Volume::Cordoned;
    assert_eq!(outlook(world), "0:RestartServer1 0:RestartServer0");
}

#[test]
fn a_new_rack_keeps_the_revision_that_it_joined_on_while_it_migrates() {
    for (has_joined, want) in [(true, "Accept Proved"), (false, "Publish TemplateChanged")] {
        let mut world = racks("B1", SINGLY, &[(1, "A1~"), (1, "A1~")]);
        world.sets[1].stateful_set.as_mut().unwrap().good = None;
        world.sets[1].members[0].pod.as_mut().unwrap().initialized = has_joined;
        assert_eq!(now(&world), want);
    }
}

#[test]
fn so_does_a_cluster_that_migrates_as_a_whole() {
    for (have_joined, want) in [(2, "Accept Proved"), (1, "Publish TemplateChanged")] {
        let mut world = racks("B1", SINGLY, &[(2, "A1~ A1~")]);
        world.sets[0].stateful_set.as_mut().unwrap().good = None;
        for (index, member) in world.sets[0].members.iter_mut().enumerate() {
            member.pod.as_mut().unwrap().initialized = index < have_joined;
        }
        assert_eq!(now(&world), want);
    }
}

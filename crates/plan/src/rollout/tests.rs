//! Situations, and the steps that follow from them. The simulation covers their interleavings.

mod peers;
mod sets;
mod stateless;

use super::*;

fn revision(name: &str) -> Revision {
    let (pod, config) = name.split_at(1);
    Revision { pod: pod.into(), config: config.into() }
}

/// A set whose good revision is `A1`. Each word is a member: its revision, then any of `*` primary, `!` failing,
/// `~` recovering, `?` pending, `x` stopping, `c` cordoned, `r` configuration refused, `n` needs a restart,
/// `a` passive, `u` not counted, `>` should move, `i` ignored.
/// Its volume: `#` full, `p` on a cordoned node, `d` doomed, `m` missing for a short while, `l` lost.
fn set(target: &str, replicas: u32, members: &str) -> MemberSet {
    let id = GroupId::default();
    let member = |(word, ordinal): (&str, u32)| {
        let (name, flags) = word.split_at(2);
        let healths =
            [('!', Health::Failing), ('~', Health::Recovering), ('?', Health::Pending), ('x', Health::Stopping)];
        let configs = [('r', Config::Refused), ('n', Config::NeedsRestart), ('!', Config::Loading)];
        let pod = Pod {
            revision: revision(name),
            health: healths.iter().find(|(flag, _)| flags.contains(*flag)).map_or(Health::Healthy, |found| found.1),
            config: configs.iter().find(|(flag, _)| flags.contains(*flag)).map_or(Config::Loaded, |found| found.1),
            primary: flags.contains('*'),
            passive: flags.contains('a'),
            initialized: false,
            cordoned: flags.contains('c'),
            restart_requested: false,
            cannot_reload: false,
            reusable: false,
            should_move: flags.contains('>'),
            out_of_space: flags.contains('#'),
            ignored: flags.contains('i'),
        };
        let missing = Volume::Missing(RebuildBlocker::Grace);
        let volumes = [('p', Volume::Cordoned), ('d', Volume::Doomed), ('m', missing), ('l', Volume::Lost)];
        let volume = volumes.iter().find(|(flag, _)| flags.contains(*flag)).map_or(Volume::Reachable, |found| found.1);
        Member { id: id.member(ordinal), pod: Some(pod), claim: Claim::Fine, volume, counted: !flags.contains('u') }
    };
    let stateful_set = StatefulSet {
        template: revision("A1"),
        good: Some(revision("A1")),
        fresh: target == "A1",
        claim_templates_fresh: true,
        synced: true,
        ..StatefulSet::default()
    };
    let members = members.split_whitespace().zip(0..).map(member).collect();
    MemberSet {
        id,
        replicas,
        target: revision(target),
        stateful_set: Some(stateful_set),
        members,
        ..MemberSet::default()
    }
}

fn world(set: MemberSet) -> World {
    World { sets: vec![set], budget: 1, hold: None, switching_over: false, outside_window: false }
}

fn brief(step: &Step) -> String {
    let ordinals: String = step.members.iter().map(|member| member.ordinal.to_string()).collect();
    match &step.action {
        Action::Switchover { to } => format!("Switchover{ordinals}>{}", to.ordinal),
        Action::Reload(_) => format!("Reload{ordinals}"),
        Action::RestartServer(_) => format!("RestartServer{ordinals}"),
        Action::Accept(_) => "Accept".into(),
        action => format!("{action:?}{ordinals}"),
    }
}

fn now(world: &World) -> String {
    match next(world) {
        Next::Take(step) => format!("{} {:?}", brief(&step), step.cause),
        Next::Wait(Wait::Broken(member)) => format!("Broken{}", member.ordinal),
        Next::Wait(Wait::Member(member)) => format!("Member{}", member.ordinal),
        Next::Wait(Wait::Uncordon(member)) => format!("Uncordon{}", member.ordinal),
        Next::Wait(Wait::Node(member)) => format!("Node{}", member.ordinal),
        Next::Wait(Wait::Drain { down, next }) => format!("Drain{}<{}", next.ordinal, down.ordinal),
        Next::Wait(Wait::Rebuild(member, blocker)) => format!("Keep{} {blocker:?}", member.ordinal),
        Next::Wait(wait) => format!("{wait:?}"),
        Next::Settled => "Settled".into(),
    }
}

fn ahead(world: World) -> String {
    let outlook = forecast(world, &|_, _| Claim::Fine);
    assert_eq!(outlook.blocked, None, "{:?}", outlook.steps);
    outlook.steps.iter().map(brief).collect::<Vec<_>>().join(" ")
}

#[test]
fn whole_changes_go_standbys_first() {
    for (case, target, replicas, members, want) in [
        ("nothing", "A1", 3, "A1* A1 A1", ""),
        ("new pods", "B1", 3, "A1* A1 A1", "Stage2 Restart2 Accept Restart1 Switchover0>1 Restart0"),
        ("a reload", "A2", 4, "A1 A1* A1 A1", "Reload3 Accept Reload20 Reload1"),
        ("a lone member", "B1", 1, "A1*", "Stage0 Restart0 Accept"),
        ("a new member is the canary", "B1", 3, "A1*", "Stage1 Add1 Accept Add2 Switchover0>1 Restart0"),
        ("leavers are not restarted", "B1", 2, "A1* A1 A1", "Stage1 Restart1 Accept Switchover0>1 Restart0 Remove2"),
        ("the primary leaves", "A1", 2, "A1 A1 A1*", "Switchover2>0 Remove2"),
        ("a broken leaver goes first", "B1", 2, "A1* A1 A1!", "Remove2 Stage1 Restart1 Accept Switchover0>1 Restart0"),
        ("a revert, broken one first", "A1", 5, "A1* A1 B1! B1 A1", "Restart2 Restart3"),
        ("a dead standby does not block a reload", "A2", 3, "A1* A1 A1!", "Reload1 Accept Reload2 Reload0"),
    ] {
        assert_eq!(ahead(world(set(target, replicas, members))), want, "{case}");
    }
}

#[test]
fn trouble_stops_a_rollout_or_is_repaired_first() {
    for (case, target, members, want) in [
        ("a bad revision costs one standby", "B1", "A1* A1 B1!", "Broken2"),
        ("a refused setting goes no further", "A2", "A1* A1 A2r", "Broken2"),
        ("a second victim goes back", "B1", "A1* B1! B1!", "Restart1 BackToLastGood"),
        ("the next try is on the broken one", "C1", "A1* B1! A1", "Stage1 Trial"),
        ("a drain is under way", "B1", "A1* A1x A1", "Member1"),
        ("two standbys are catching up", "A1", "A1* B1~ B1~", "Member1"),
        ("a failover is under way", "B1", "A1~ A1~ A1~", "Primary"),
        ("all crash, and the edit may be the cure", "B1", "A1! A1! B1~", "Stage1 Trial"),
        ("a setting turns out to need a restart", "A2", "A1* A1 A2n", "Stage2 Trial"),
        ("the primary's node is cordoned", "A1", "A1*c A1c A1", "Switchover0>2 NodeCordoned"),
        ("every node is cordoned", "A1", "A1*c A1c A1c", "Settled"),
        ("a switchover would be undone", "A1", "B1* A1c A1c", "Successor"),
    ] {
        assert_eq!(now(&world(set(target, 3, members))), want, "{case}");
    }
}

#[test]
fn no_member_is_restarted_onto_a_cordoned_node_and_a_drain_says_what_it_waits_for() {
    for (case, target, members, want) in [
        ("nothing has to restart", "A1", "A1* A1 A1cp", "Settled"),
        ("a reload needs no new pod", "A2", "A1* A1 A1cp", "Reload2 ConfigurationChanged"),
        ("another standby goes first", "B1", "A1* A1 A1cp", "Stage1 Trial"),
        ("the primary still goes last", "A1", "B1* A1 B1cp", "Uncordon2"),
        ("a volume that can follow holds nothing up", "A1", "A1* A1 B1c", "Restart2 RevisionChanged"),
        ("a lone member", "B1", "A1*cp", "Uncordon0"),
        ("the only standby", "B1", "A1* A1cp", "Uncordon1"),
        ("both of two", "B1", "A1*cp A1cp", "Uncordon0"),
        ("one that is failing anyway", "A1", "A1* A1 B1!cp", "Restart2 RevisionChanged"),
        ("the primary of two hands over", "A1", "A1*cp A1", "Switchover0>1 NodeCordoned"),
        ("but not to one that is catching up", "A1", "A1*cp A1~", "Member1"),
        ("evicted", "A1", "A1* A1 A1!p", "Node2"),
        ("evicted in a rollout", "A1", "B1* B1 A1?p", "Node2"),
        ("a lone member, evicted", "A1", "A1?p", "Node0"),
        ("failing on its node", "A1", "A1* A1 A1!cp", "Broken2"),
        ("a fault is not hidden by a drain", "A1", "A1* A1! A1!p", "Broken1"),
        ("a second drain", "A1", "A1* A1cp A1!p", "Drain1<2"),
    ] {
        let replicas = members.split_whitespace().count() as u32;
        assert_eq!(now(&world(set(target, replicas, members))), want, "{case}");
    }
}

#[test]
fn a_volume_is_given_up_only_after_the_grace_period_and_while_a_primary_serves() {
    for (case, replicas, members, want) in [
        ("lost", 3, "A1* A1 A1!l", "Rebuild2 NodeGone"),
        ("the other of two", 2, "A1?l A1*", "Rebuild0 NodeGone"),
        ("each in its own time", 3, "A1* A1!m A1!l", "Rebuild2 NodeGone"),
        ("the node may return", 3, "A1* A1 A1!m", "Keep2 Grace"),
        ("the only copy", 1, "A1!l", "Keep0 NoSource"),
        ("perhaps the furthest copy", 3, "A1!l A1~ A1~", "Keep0 NoSource"),
        ("the primary is unwell", 2, "A1*~ A1!l", "Keep1 NoSource"),
        ("the primary's volume is going too", 2, "A1*d A1!l", "Keep1 NoSource"),
        ("perhaps another database", 3, "A1* A1 A1!lu", "Keep2 UnknownData"),
        ("a member that is leaving", 2, "A1* A1 A1!l", "Broken2"),
    ] {
        assert_eq!(now(&world(set("A1", replicas, members))), want, "{case}");
    }
    let lost = |target| world(set(target, 3, "A1* A1 A1!l"));
    assert_eq!(ahead(lost("B1")), "Rebuild2 Stage2 Restart2 Accept Restart1 Switchover0>1 Restart0");
    for hold in [Hold::Paused, Hold::Refused] {
        assert_eq!(next(&World { hold: Some(hold), ..lost("A1") }), Next::Wait(Wait::Held(hold)));
    }
}

#[test]
fn the_template_holds_an_unproved_revision_only_while_its_pod_is_awaited() {
    for (case, members, want) in [
        ("not yet evicted", "A1* A1 A1", "Restart2 RevisionChanged"),
        ("stopping", "A1* A1 A1x", "Member2"),
        ("made", "A1* A1 B1?", "Withdraw TrialOver"),
        ("another pod is stopping too", "A1x A1* A1x", "Withdraw TrialOver"),
        ("another member went down first", "A1* A1~ A1", "Withdraw TrialOver"),
    ] {
        let mut set = set("B1", 3, members);
        let stateful_set = set.stateful_set.as_mut().unwrap();
        (stateful_set.template, stateful_set.trial, stateful_set.fresh) = (revision("B1"), Some(2), true);
        assert_eq!(now(&world(set)), want, "{case}");
    }
}

#[test]
fn a_first_create_that_never_worked_is_corrected_in_every_member() {
    let mut set = set("B1", 3, "A1! A1! A1!");
    set.stateful_set.as_mut().unwrap().good = None;
    assert_eq!(ahead(world(set)), "Publish Restart2 Accept Restart1 Restart0");
}

#[test]
fn a_failover_just_after_the_set_was_replaced_is_not_taken_for_a_create_that_never_worked() {
    let mut set = set("A1", 3, "B1~ B1~ B1x");
    set.stateful_set.as_mut().unwrap().good = None;
    set.members.iter_mut().flat_map(|member| &mut member.pod).for_each(|pod| pod.initialized = true);
    assert_eq!(now(&world(set)), "Member2");
}

#[test]
fn an_earlier_revision_is_tried_like_any_other_unless_no_standby_could_prove_it() {
    for (members, want) in [("A1* A1 A1", "Reload2 ConfigurationChanged"), ("A1* A1~ A1!", "Accept Proved")] {
        let mut set = set("A0", 3, members);
        set.stateful_set.as_mut().unwrap().earlier = Some(revision("A0"));
        assert_eq!(now(&world(set)), want, "{members}");
    }
}

#[test]
fn the_only_copy_of_the_data_is_not_restarted_away_on_the_servers_word() {
    for (target, members, waits) in
        [("A1", "A1*n", true), ("A2", "A2*n", true), ("A1", "A1~n", true), ("B1", "A1*", false)]
    {
        let answer = now(&world(MemberSet { ephemeral: true, ..set(target, 1, members) }));
        assert_eq!(answer.starts_with("Consent"), waits, "{members}: {answer}");
    }
}

#[test]
fn volumes_grow_whatever_the_members_health_and_the_set_follows_the_proof() {
    let mut set = set("A2", 2, "A1* A1");
    set.members.iter_mut().for_each(|member| member.claim = Claim::Small);
    set.stateful_set.as_mut().unwrap().claim_templates_fresh = false;
    assert_eq!(ahead(world(set.clone())), "Grow01 Reload1 Accept ReplaceSet Create01 Accept Reload0");

    set.members.iter_mut().for_each(|member| member.pod = Some(Pod { health: Health::Failing, ..Pod::default() }));
    assert_eq!(now(&world(set)), "Grow01 VolumeTooSmall");
}

#[test]
fn growth_is_foreseen_to_cure_a_full_volume_and_nothing_else() {
    for (members, is_stuck) in [("A1!# A1!# A1!#", false), ("A1!# A1~ A1~", false), ("A1* A1 A1!", true)] {
        let mut set = set("A1", 3, members);
        set.members.iter_mut().for_each(|member| member.claim = Claim::Small);
        assert_eq!(forecast(world(set), &|_, _| Claim::Fine).blocked.is_some(), is_stuck, "{members}");
    }
    let ungrown = forecast(world(set("A1", 1, "A1!#")), &|_, _| Claim::Fine);
    assert!(matches!(ungrown.blocked, Some(Wait::Broken(_))));
}

#[test]
fn a_member_leaves_a_shared_node_only_while_nothing_else_is_going_on() {
    for (case, target, members, want) in [
        ("at rest", "A1", "A1* A1 A1>", "Restart2 SharedNode"),
        ("never the primary", "A1", "A1*> A1 A1", "Settled"),
        ("another is catching up", "A1", "A1* A1~ A1>", "Member1"),
        ("another is being drained", "A1", "A1* A1c A1>", "Settled"),
        ("a rollout restarts it anyway", "B1", "A1* A1 A1>", "Stage2 Trial"),
    ] {
        assert_eq!(now(&world(set(target, 3, members))), want, "{case}");
    }
    assert_eq!(now(&World { hold: Some(Hold::Paused), ..world(set("A1", 3, "A1* A1 A1>")) }), "Held(Paused)");
}

#[test]
fn a_pause_stops_everything_and_a_refusal_all_but_leaving_a_cordoned_node() {
    let held = |hold, members| now(&World { hold: Some(hold), ..world(set("B1", 2, members)) });
    assert_eq!(held(Hold::Paused, "A1*c A1 A1"), "Held(Paused)");
    assert_eq!(held(Hold::Refused, "A1*c A1 A1"), "Switchover0>1 NodeCordoned");
    assert_eq!(held(Hold::Refused, "A1* A1 A1"), "Held(Refused)");
}

#[test]
fn the_agents_are_told_to_shrink_only_when_members_can_be_spared() {
    for (members, want) in [("A1* A1 A1", 2), ("A1 A1 A1*", 3), ("A1* A1! A1", 3), ("A1~ A1~ A1~", 3)] {
        let world = world(set("A1", 2, members));
        assert_eq!(wanted_count(&world, &world.sets[0]), want, "{members}");
    }
}

#[test]
fn after_a_halt_members_beyond_the_wanted_number_come_back_before_they_leave() {
    let mut set = set("A1", 1, "A1 A1 A1");
    set.stateful_set = None;
    set.members.iter_mut().for_each(|member| member.pod = None);
    assert_eq!(ahead(world(set)), "Create012 Accept Remove12");
}

#[test]
fn a_batch_stays_within_one_set_and_the_primary_waits_for_all_sets() {
    let (first, mut second) = (set("A1", 3, "B1* B1 B1"), set("A1", 3, "B1 B1 B1"));
    second.id.group = 1;
    second.members.iter_mut().for_each(|member| member.id.group.group = 1);
    let world =
        World { sets: vec![first, second], budget: 2, hold: None, switching_over: false, outside_window: false };
    assert_eq!(ahead(world), "Restart21 Restart21 Restart0 Switchover0>1 Restart0");
}

#[test]
fn only_what_disturbs_a_sound_member_waits_for_a_window() {
    let closed = |target, members, edit: fn(&mut MemberSet)| {
        let mut set = set(target, 3, members);
        edit(&mut set);
        let Forecast { steps, blocked } = forecast(World { outside_window: true, ..world(set) }, &|_, _| Claim::Fine);
        let is_felt = |step: &&Step| {
            !matches!(step.action, Action::Stage | Action::Withdraw | Action::Accept(_) | Action::Publish)
        };
        (steps.iter().filter(is_felt).count(), matches!(blocked, Some(Wait::Window(_))))
    };
    let was_b1 = |set: &mut MemberSet| set.stateful_set.as_mut().unwrap().earlier = Some(revision("B1"));
    assert_eq!(closed("B1", "A1* A1 A1", |_| ()), (0, true), "an edit");
    assert_eq!(closed("A1", "A1* A1n A1", |_| ()), (0, true), "a setting that needs a restart");
    assert_eq!(closed("A1", "A1* A1 A1>", |_| ()), (0, true), "a shared node");
    assert_eq!(closed("A2", "A1* A1 A1", |_| ()), (3, false), "a reload");
    assert_eq!(closed("B1", "A1*c A1 A1", |_| ()), (1, true), "a drain");
    assert_eq!(closed("B1", "A1* A1 A1?", |_| ()).0, 0, "a member that is on its way back from a drain");
    assert_eq!(closed("B1", "A1* A1 A1!", |_| ()), (1, true), "a repair");
    assert_eq!(closed("B1", "A1* A1 A1", |set| set.members[0].claim = Claim::Small), (1, true), "growth");
    assert_eq!(closed("A1", "A1* A1 B1~", |_| ()), (1, false), "a canary goes back");
    assert_eq!(closed("B1", "A1* A1 A1", was_b1), (4, false), "a revert");
    let reverted_b1 = |set: &mut MemberSet| {
        let found = set.stateful_set.as_mut().unwrap();
        (found.earlier, found.reverted) = (Some(revision("B1")), true);
    };
    assert_eq!(closed("B1", "A1* A1 A1", reverted_b1), (0, true), "an edit that was reverted, made again");
}

//! What must happen in named situations, in simulated time.

use std::time::Duration;

use super::member::Member;
use super::world::{API, STEP, Violation, World};
use crate::election::*;

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A database at rest, led by member 0.
fn database(replicas: u32, acks: u32) -> World {
    database_without(None, replicas, acks)
}

fn database_without(safeguard: Option<Safeguard>, replicas: u32, acks: u32) -> World {
    at_rest(Intent { replicas, acks, ..Intent::default() }, safeguard)
}

pub fn at_rest(intent: Intent, safeguard: Option<Safeguard>) -> World {
    let (replicas, mut world) = (intent.replicas, World::new(1, intent, safeguard));
    world.members.iter_mut().for_each(|member| member.rate = 100);
    (0..replicas).for_each(|id| world.start(id));
    world.run(seconds(15)).unwrap();
    assert_eq!(world.primary(), Some(0));
    world
}

pub fn cut_off(world: &mut World, id: Id, from: impl IntoIterator<Item = Id>) {
    world.cut.extend(from.into_iter().flat_map(|other| [(id, other), (other, id)]));
}

pub fn time_until_led_by(world: &mut World, id: Id) -> Duration {
    let start = world.time;
    while world.primary() != Some(id) {
        assert!(world.time < start + seconds(60), "member {id} never took over: {:?}", world.lease);
        world.run(STEP).unwrap();
    }
    world.time - start
}

pub fn stays_led_by(world: &mut World, id: Option<Id>, duration: Duration) {
    let end = world.time + duration;
    while world.time < end {
        world.run(STEP).unwrap();
        assert_eq!(world.primary(), id, "{:?} before the end", end - world.time);
    }
}

pub fn process(world: &mut World, id: Id) -> &mut super::member::Process {
    world.members[id as usize].process.as_mut().unwrap()
}

fn last_cause(world: &World) -> Option<Cause> {
    world.lease.as_ref()?.history.last().map(|change| change.cause)
}

#[test]
fn a_lost_primary_is_replaced_soon_after_the_promise_ends() {
    for (replicas, acks) in [(2, 0), (2, 1), (3, 0), (3, 1), (5, 2)] {
        let mut world = database(replicas, acks);
        world.members[0].process = None;
        assert!(
            time_until_led_by(&mut world, 1) < Timing::default().timeout() + seconds(1),
            "{replicas} members, {acks} acks"
        );
        assert_eq!(last_cause(&world), Some(Cause::Failover));
    }
}

#[test]
fn the_furthest_standby_wins() {
    let mut world = database(3, 0);
    cut_off(&mut world, 1, [0]);
    world.run(seconds(2)).unwrap();
    world.members[0].process = None;
    time_until_led_by(&mut world, 2);
}

#[test]
fn a_switchover_waits_for_no_timer() {
    let mut world = database(3, 1);
    process(&mut world, 0).hand_over = Some(HandOver::To(Some(2)));
    assert!(time_until_led_by(&mut world, 2) < seconds(1));
    assert_eq!(last_cause(&world), Some(Cause::Switchover));
}

#[test]
fn a_successor_whose_stream_has_stalled_is_passed_over() {
    let mut world = database(3, 1);
    process(&mut world, 2).stalled = true;
    world.run(seconds(1)).unwrap();
    process(&mut world, 0).hand_over = Some(HandOver::To(Some(2)));
    time_until_led_by(&mut world, 1);
}

#[test]
fn a_database_serves_on_without_the_api_server() {
    for replicas in [1, 2, 3] {
        let mut world = database(replicas, replicas / 2);
        cut_off(&mut world, API, 0..API);
        stays_led_by(&mut world, Some(0), seconds(120));
        world.start(0);
        time_until_led_by(&mut world, 0);
    }
}

#[test]
fn a_primary_without_standbys_serves_on_through_the_lease() {
    let mut world = database(3, 0);
    cut_off(&mut world, 0, [1, 2]);
    stays_led_by(&mut world, Some(0), seconds(60));
}

#[test]
fn a_primary_that_cannot_commit_yields_to_standbys_that_can() {
    let mut world = database(3, 1);
    cut_off(&mut world, 0, [1, 2]);
    assert!(time_until_led_by(&mut world, 1) < seconds(15));
}

#[test]
fn failover_is_refused_while_commits_may_be_out_of_reach_until_it_is_forced() {
    let mut world = database(5, 1);
    (world.members[0].process, world.members[4].process) = (None, None);
    stays_led_by(&mut world, None, seconds(60));
    assert_eq!(process(&mut world, 1).elector.waits_for(), Some(&Wait::Commits([0, 4].into())));
    process(&mut world, 1).force = true;
    time_until_led_by(&mut world, 1);
    assert_eq!(last_cause(&world), Some(Cause::Forced));
}

#[test]
fn a_member_that_force_left_behind_is_remembered_until_it_catches_up() {
    let bypassed = |world: &World| Vec::from_iter(world.lease.clone().unwrap().bypassed);
    let mut world = database(5, 1);
    assert_eq!(bypassed(&world), [0; 0]);
    (world.members[0].process, world.members[4].process) = (None, None);
    process(&mut world, 1).force = true;
    time_until_led_by(&mut world, 1);
    process(&mut world, 1).force = false;
    for (from, to) in [(1, 2), (2, 1)].repeat(3) {
        world.run(seconds(15)).unwrap();
        process(&mut world, from).hand_over = Some(HandOver::To(Some(to)));
        time_until_led_by(&mut world, to);
        process(&mut world, from).hand_over = None;
    }
    assert!(world.lease.as_ref().unwrap().history.iter().all(|change| change.cause == Cause::Switchover));
    assert_eq!(bypassed(&world), [0, 4]);
    world.start(4);
    world.run(seconds(30)).unwrap();
    assert_eq!(bypassed(&world), [0]);
}

#[test]
fn a_lone_survivor_takes_over_after_the_time_that_the_user_set() {
    let mut world = database(3, 1);
    world.intent.force_after = Some(seconds(30));
    (world.members[0].process, world.members[1].process) = (None, None);
    assert!(time_until_led_by(&mut world, 2) > seconds(30));
}

#[test]
fn force_does_not_depose_a_primary_that_is_only_out_of_reach() {
    let mut world = database(3, 0);
    cut_off(&mut world, 2, [0, 1]);
    process(&mut world, 2).force = true;
    stays_led_by(&mut world, Some(0), seconds(60));
}

#[test]
fn standbys_that_were_long_away_do_not_replace_an_asynchronous_primary() {
    let mut world = database(3, 0);
    (world.members[1].process, world.members[2].process) = (None, None);
    world.run(seconds(30)).unwrap();
    world.members[0].process = None;
    [1, 2].into_iter().for_each(|id| world.start(id));
    stays_led_by(&mut world, None, seconds(60));
}

#[test]
fn lost_volumes_start_a_new_database_only_if_they_were_ephemeral() {
    for (replicas, ephemeral) in [(1, false), (1, true), (3, false), (3, true)] {
        let mut world = database(replicas, 0);
        world.intent.ephemeral = ephemeral;
        for id in 0..replicas {
            world.members[id as usize] = Member::blank(id.into(), 100);
            world.start(id);
        }
        world.run(seconds(30)).unwrap();
        assert_eq!(last_cause(&world), ephemeral.then_some(Cause::Reinitialized), "{replicas} members");
        assert_eq!(
            world.members.iter().filter(|it| it.data.is_some()).count(),
            if ephemeral { replicas as usize } else { 0 }
        );
    }
}

#[test]
fn kept_volumes_are_resumed_although_the_lease_and_the_first_volume_are_gone() {
    let mut world = database(3, 1);
    let identity = world.lease.take().unwrap().identity;
    world.members.iter_mut().for_each(|member| member.process = None);
    world.members[0] = Member::blank(7, 100);
    world.start(0);
    stays_led_by(&mut world, None, seconds(30));
    [1, 2].into_iter().for_each(|id| world.start(id));
    time_until_led_by(&mut world, 1);
    assert_eq!(world.lease.unwrap().identity, identity);
}

#[test]
fn a_member_on_a_new_volume_cannot_revive_the_primary_that_it_helped_to_depose() {
    for (disabled, outcome) in [(None, Ok(())), (Some(Safeguard::VolumeIdentity), Err(Violation::TwoPrimaries))] {
        let mut world = database_without(disabled, 3, 1);
        cut_off(&mut world, 0, [1, 2, API]);
        time_until_led_by(&mut world, 1);
        cut_off(&mut world, 2, [1, API]);
        world.run(seconds(1)).unwrap();
        world.cut.retain(|link| ![(0, 2), (2, 0)].contains(link));
        world.members[2] = Member::blank(7, 100);
        world.start(2);
        assert_eq!(world.run(seconds(30)), outcome);
    }
}

#[test]
fn a_stricter_rule_does_not_vouch_for_commits_made_before_it() {
    for (disabled, outcome) in [(None, Ok(())), (Some(Safeguard::FormerRosters), Err(Violation::LostCommit))] {
        let mut world = database_without(disabled, 5, 1);
        (1..4).for_each(|id| process(&mut world, id).stalled = true);
        world.run(seconds(2)).unwrap();
        world.intent.acks = 4;
        world.run(seconds(2)).unwrap();
        (world.members[0].process, world.members[4].process) = (None, None);
        assert_eq!(world.run(seconds(30)), outcome);
    }
}

#[test]
fn standbys_that_stopped_first_wait_for_an_asynchronous_primary_that_stopped_cleanly() {
    let mut world = database(3, 0);
    (world.members[1].process, world.members[2].process) = (None, None);
    world.run(seconds(3)).unwrap();
    (process(&mut world, 0).hand_over, process(&mut world, 0).fit) = (Some(HandOver::Leaving), false);
    world.run(seconds(1)).unwrap();
    world.members[0].process = None;
    [1, 2].into_iter().for_each(|id| world.start(id));
    stays_led_by(&mut world, None, seconds(60));
    world.start(0);
    assert!(time_until_led_by(&mut world, 0) < seconds(1));
}

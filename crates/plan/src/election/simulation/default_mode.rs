//! Named situations of the default mode, in which a primary commits alone once the record says so.

use std::time::Duration;

use super::member::Server;
use super::scenarios::{at_rest, cut_off, process, seconds, stays_led_by, time_until_led_by};
use super::world::{API, STEP, Violation, World};
use crate::election::*;

fn database(replicas: u32, without: Option<Safeguard>) -> World {
    let world = at_rest(Intent { replicas, acks: 1, adaptive: true, ..Intent::default() }, without);
    assert!(!is_alone(&world));
    world
}

fn is_alone(world: &World) -> bool {
    world.lease.as_ref().unwrap().is_alone()
}

fn last_commit(world: &World) -> usize {
    *world.acknowledged.keys().last().unwrap()
}

/// The longest time without an acknowledged commit.
fn longest_stall(world: &mut World, duration: Duration) -> Duration {
    let (end, mut last, mut longest) = (world.time + duration, (last_commit(world), world.time), Duration::ZERO);
    while world.time < end {
        world.run(STEP).unwrap();
        if last_commit(world) != last.0 {
            last = (last_commit(world), world.time);
        }
        longest = longest.max(world.time - last.1);
    }
    longest
}

#[test]
fn commits_go_on_when_the_standbys_stop_and_wait_again_when_one_is_back() {
    for replicas in 2..=5 {
        let mut world = database(replicas, None);
        (1..replicas).for_each(|id| world.members[id as usize].process = None);
        assert!(longest_stall(&mut world, seconds(20)) < seconds(2) && is_alone(&world), "{replicas} members");
        world.start(1);
        world.run(seconds(5)).unwrap();
        assert!(!is_alone(&world), "{replicas} members");
    }
}

#[test]
fn commits_go_on_when_the_only_standby_hangs() {
    let mut world = database(2, None);
    process(&mut world, 1).stalled = true;
    assert!(longest_stall(&mut world, seconds(30)) < seconds(7) && is_alone(&world));
    let calls = world.lease_calls;
    world.run(seconds(30)).unwrap();
    assert_eq!(world.lease_calls, calls, "it keeps trying the standby");
}

#[test]
fn commits_go_on_when_the_only_standbys_node_falls_silent() {
    let mut world = database(2, None);
    cut_off(&mut world, 1, [0, API]);
    assert!(longest_stall(&mut world, seconds(30)) < seconds(12) && is_alone(&world));
}

#[test]
fn without_the_api_server_commits_wait_for_a_standby() {
    let mut world = database(3, None);
    cut_off(&mut world, API, 0..API);
    (1..3).for_each(|id| process(&mut world, id).stalled = true);
    assert!(longest_stall(&mut world, seconds(30)) > seconds(29));
}

#[test]
fn a_primary_that_is_cut_off_yields_rather_than_go_on_alone() {
    for replicas in 2..=5 {
        let mut world = database(replicas, None);
        cut_off(&mut world, 0, 1..replicas);
        time_until_led_by(&mut world, 1);
        stays_led_by(&mut world, Some(1), seconds(60));
        assert!(longest_stall(&mut world, seconds(5)) < seconds(2));
        assert_eq!(is_alone(&world), replicas == 2);
    }
}

#[test]
fn the_survivor_of_two_commits_soon_after_it_takes_over() {
    let mut world = database(2, None);
    world.members[0].process = None;
    assert!(longest_stall(&mut world, seconds(20)) < Timing::default().timeout() + seconds(2));
}

#[test]
fn failover_waits_for_a_primary_that_was_alone() {
    for (disabled, outcome) in [(None, Ok(())), (Some(Safeguard::AloneOnRecord), Err(Violation::LostCommit))] {
        let mut world = database(3, disabled);
        (world.members[1].process, world.members[2].process) = (None, None);
        world.run(seconds(4)).unwrap();
        world.members[0].process = None;
        (1..3).for_each(|id| world.start(id));
        assert_eq!(world.run(seconds(60)), outcome);
    }
}

#[test]
fn a_server_that_is_slow_to_go_alone_is_not_taken_for_one_that_waits_again() {
    for (disabled, outcome) in [(None, Ok(())), (Some(Safeguard::RuleGeneration), Err(Violation::LostCommit))] {
        let mut world = database(2, disabled);
        process(&mut world, 1).stalled = true;
        while process(&mut world, 0).task.as_ref().is_none_or(|(.., rule)| rule.acks > 0) {
            world.run(STEP).unwrap();
        }
        let due = world.time + seconds(3);
        process(&mut world, 0).task.as_mut().unwrap().0 = due;
        process(&mut world, 1).stalled = false;
        while matches!(&process(&mut world, 0).server, Server::Primary { rule, .. } if rule.acks > 0) {
            world.run(STEP).unwrap();
        }
        process(&mut world, 0).task.as_mut().unwrap().0 = due + seconds(3);
        process(&mut world, 1).stalled = true;
        world.run(seconds(1)).unwrap();
        world.members[0].process = None;
        assert_eq!(world.run(seconds(30)), outcome);
    }
}

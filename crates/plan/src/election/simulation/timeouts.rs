//! Timeouts other than the default, and members whose agents know only the base timeout.

use std::time::Duration;

use super::scenarios::{at_rest, cut_off, seconds, time_until_led_by};
use super::world::{API, Violation, World};
use crate::election::*;

fn database(timeout: u64, safeguard: Option<Safeguard>) -> World {
    let timing = Timing::new(seconds(timeout), Duration::MAX);
    at_rest(Intent { replicas: 3, acks: 1, timing, ..Intent::default() }, safeguard)
}

#[test]
fn a_lost_primary_is_replaced_just_after_the_timeout() {
    for timeout in [3, 6, 15] {
        let mut world = database(timeout, None);
        world.members[0].process = None;
        let taken = time_until_led_by(&mut world, 1);
        assert!((seconds(timeout - 1)..seconds(timeout + 1)).contains(&taken), "{taken:?} for {timeout} s");
    }
}

#[test]
fn the_base_timeout_holds_while_any_agent_knows_no_other() {
    let mut world = database(3, None);
    for (is_fixed, want) in [(true, None), (false, Some(3000))] {
        world.members[2].has_fixed_timeout = is_fixed;
        world.start(2);
        world.run(seconds(5)).unwrap();
        assert_eq!(world.lease.as_ref().unwrap().timeout, want);
    }
}

#[test]
fn a_long_promise_outlasts_a_restart() {
    for (safeguard, want) in [(None, Ok(())), (Some(Safeguard::StoredPromise), Err(Violation::TwoPrimaries))] {
        let mut world = database(30, safeguard);
        cut_off(&mut world, 0, [1, 2, API]);
        world.start(1);
        world.start(2);
        assert_eq!(world.run(seconds(40)), want);
    }
}

#[test]
fn force_waits_out_a_long_promise_to_a_primary_that_is_out_of_reach() {
    let mut world = database(60, None);
    cut_off(&mut world, 0, [2]);
    world.run(seconds(70)).unwrap();
    cut_off(&mut world, 0, [1, API]);
    world.members[2].process.as_mut().unwrap().force = true;
    assert_eq!(world.run(seconds(80)), Ok(()));
    assert!(world.members[2].leads().is_some() || world.members[1].leads().is_some());
}

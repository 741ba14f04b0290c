//! The real elector under seeded partitions, pauses, crashes, lost volumes and edits, with 1 to 5 members.

mod default_mode;
mod faults;
mod member;
mod scenarios;
mod timeouts;
mod upgrade;
mod world;

use super::Safeguard;
use faults::Modes;
use world::Violation;

fn simulate(modes: Modes) {
    let mut elections = 0;
    let runs = holdfast_test_support::simulate(400, |seed| {
        faults::run(seed, modes, None).map(|count| elections += count).map_err(|fault| format!("{fault:?}"))
    });
    assert!(elections > runs, "only {elections} elections: the faults are too gentle to prove anything");
}

#[test]
fn no_schedule_gives_two_primaries_or_loses_a_synchronous_commit() {
    simulate(Modes::Explicit);
}

#[test]
fn no_schedule_loses_a_commit_in_the_default_mode() {
    simulate(Modes::Default);
}

/// The others need rare coincidences, and have their controls among the scenarios.
#[test]
fn each_safeguard_is_missed_when_it_is_taken_out() {
    use {Safeguard::*, Violation::*};
    for (safeguard, modes, harm) in [
        (Fence, Modes::Explicit, TwoPrimaries),
        (Promise, Modes::Explicit, TwoPrimaries),
        (DenialQuorum, Modes::Explicit, TwoPrimaries),
        (LeaseAge, Modes::Explicit, TwoPrimaries),
        (CommitOverlap, Modes::Explicit, LostCommit),
        (AloneOnRecord, Modes::Default, LostCommit),
    ] {
        let found = (0..2000).find(|seed| faults::run(*seed, modes, Some(safeguard)).as_ref() == Err(&harm));
        println!("{safeguard:?}: {harm:?} at seed {found:?}");
        assert!(found.is_some(), "without {safeguard:?}, no schedule showed {harm:?}");
    }
}

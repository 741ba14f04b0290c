//! Warnings about replication slots.

use std::ops::Range;

use holdfast_protocol::{Problem, reason};

use super::list::Slot;

/// `end` is the end of the server's WAL.
pub fn of_slots(slots: &[Slot], end: u64) -> Vec<Problem> {
    let users = || slots.iter().filter(|slot| !slot.is_ours());
    let is_near_cap = |slot: &&Slot| {
        let kept = slot.restart.map(|restart| end.saturating_sub(restart));
        !slot.is_lost && slot.headroom.zip(kept).is_some_and(|(headroom, kept)| i128::from(headroom) < kept.into())
    };
    let invalidated = about(users().filter(|slot| slot.is_lost).map(|slot| &slot.name), |names| {
        let message =
            format!("the server has invalidated {names}; drop it, and have its consumer start from a snapshot");
        Problem::new(reason::SLOT_INVALIDATED, message)
    });
    let near_cap = about(users().filter(is_near_cap).map(|slot| &slot.name), |names| {
        let message = format!(
            "{names} keeps over half of the WAL that max_slot_wal_keep_size allows, and is invalidated at that limit; \
             let its consumer catch up, drop it, or raise the limit or the volume's size"
        );
        Problem::new(reason::SLOT_NEAR_LIMIT, message)
    });
    invalidated.into_iter().chain(near_cap).collect()
}

pub fn not_replicated<'a>(names: impl Iterator<Item = &'a String>) -> Option<Problem> {
    about(names, |names| {
        let message = format!(
            "a standby has no copy of {names}, which a failover to it would lose; see that standby's log, or restart it \
             if its agent is outdated"
        );
        Problem::new(reason::SLOT_NOT_REPLICATED, message)
    })
}

pub fn lost<'a>(names: impl Iterator<Item = &'a String>) -> Option<Problem> {
    about(names, |names| {
        let message = format!("it took over without a copy of {names}; have its consumer start from a snapshot");
        Problem::new(reason::SLOT_LOST, message)
    })
}

pub fn orphaned<'a>(names: impl Iterator<Item = &'a String>) -> Option<Problem> {
    about(names, |names| {
        let message = format!(
            "its successor lacks {names}, which it had as the primary; unless you dropped that, its consumer has a gap"
        );
        Problem::new(reason::SLOT_LOST, message)
    })
}

/// No event of this timeline lies in `skipped`, so a consumer that resumes there has come from the old one.
pub fn ahead<'a>(slots: impl Iterator<Item = &'a Slot>, skipped: &Range<u64>) -> Option<Problem> {
    let is_ahead = |slot: &&Slot| slot.resumed_at.is_some_and(|at| skipped.contains(&at));
    about(slots.filter(is_ahead).map(|slot| &slot.name), |names| undone(names, "had"))
}

pub fn maybe_ahead<'a>(names: impl Iterator<Item = &'a String>) -> Option<Problem> {
    about(names, |names| undone(names, "may have"))
}

fn undone(names: String, had: &str) -> Problem {
    let message = format!(
        "the consumer of {names} {had} read WAL that the last failover undid; compare its latest events with the database"
    );
    Problem::new(reason::CONSUMER_AHEAD, message)
}

fn about<'a>(names: impl Iterator<Item = &'a String>, say: impl Fn(String) -> Problem) -> Option<Problem> {
    let names: Vec<String> = names.map(|name| format!("the slot {name}")).collect();
    (!names.is_empty()).then(|| say(names.join(" and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_reported_from_half_of_its_cap() {
        for (name, restart, headroom, is_lost, want) in [
            ("cdc", 60, Some(60), false, None),
            ("cdc", 40, Some(40), false, Some(reason::SLOT_NEAR_LIMIT)),
            ("cdc", 0, Some(-5), false, Some(reason::SLOT_NEAR_LIMIT)),
            ("cdc", 0, None, false, None),
            ("cdc", 0, None, true, Some(reason::SLOT_INVALIDATED)),
            ("holdfast_1", 0, Some(0), false, None),
        ] {
            let slot = Slot { name: name.into(), restart: Some(restart), headroom, is_lost, ..Slot::default() };
            assert_eq!(of_slots(&[slot], 100).first().map(|it| it.reason.as_str()), want, "{name} at {restart}");
        }
    }
}

use holdfast_protocol::Problem;

use super::*;
use crate::backups::status::{BackupsStatus, trouble};
use crate::{Issue, Reason};

type Change = fn(&mut [Member]);

fn reported(members: &mut [Member]) -> &mut Archive {
    report(&mut members[0]).archive.as_mut().unwrap()
}

fn seen(before: &BackupsStatus, members: &[Member], now: i64) -> BackupsStatus {
    before.clone().seen_in(&BackupContext { now: at(now), ..context(members) }, Some("db-0"), None)
}

#[test]
fn the_condition_is_true_only_while_the_window_follows_the_present() {
    let cases: [(Change, Option<&str>); 7] = [
        (|_| {}, None),
        (|it| reported(it).problem = Some(Problem::new("PathShared", "")), Some("PathShared")),
        (|it| reported(it).end = Some(stamp(at(-99))), Some("ArchiveBehind")),
        (|it| (reported(it).start, reported(it).needs_copy) = (None, true), Some("WaitingForBaseCopy")),
        (|it| reported(it).start = None, Some("WaitingForAgent")),
        (|it| report(&mut it[0]).archive = None, Some("WaitingForAgent")),
        (|it| it[0].health = Some(Health::Failing), Some("WaitingForPrimary")),
    ];
    let healthy = seen(&BackupsStatus::default(), &members(), -100);
    for (change, want) in cases {
        let mut members = members();
        change(&mut members);
        let got = trouble(&context(&members), None, &seen(&healthy, &members, 0), None);
        assert_eq!(got.as_ref().map(|problem| problem.reason.as_str()), want, "{got:?}");
    }
    let (members, failure) = (members(), record(Phase::Failed, -1));
    assert_eq!(trouble(&context(&members), None, &healthy, Some(&failure)).unwrap().reason, "BackupFailed");
    let refused = trouble(&context(&members), Some(&Issue::new(Reason::InvalidPolicy, "bad")), &healthy, None);
    assert_eq!(refused.unwrap().message, "bad. The last good settings stay in use");
}

#[test]
fn the_window_gets_a_fixed_end_when_nobody_vouches_for_it() {
    let mut broken = members();
    (broken[0].health, pod(&mut broken[0]).ready, pod(&mut broken[0]).since) = (Some(Health::Failing), false, at(-300));
    let healthy = seen(&BackupsStatus::default(), &members(), -900);
    assert_eq!((seen(&healthy, &members(), 0), &healthy.restorable_until), (healthy.clone(), &None));
    let stopped = seen(&healthy, &broken, 0);
    assert_eq!(stopped, BackupsStatus { restorable_until: Some(stamp(at(-360))), ..healthy.clone() });
    assert_eq!(seen(&stopped, &[], 500), stopped);
    assert_eq!(seen(&stopped, &members(), 600), healthy);
}

#[test]
fn the_start_that_is_shown_can_be_restored() {
    let mut members = members();
    reported(&mut members).start = Some("2026-03-01T10:00:00.2Z".into());
    assert_eq!(seen(&BackupsStatus::default(), &members, 0).restorable_from.unwrap(), "2026-03-01T10:00:01Z");
}

use holdfast_protocol::Problem;
use holdfast_protocol::backup::reason::{ARCHIVING_FAILED, UPKEEP_FAILED};

use super::*;
use crate::backups::due::{Calendar, Due, NEEDED, RETRY, SCHEDULED, surplus};
use crate::backups::schedule::Schedule;

/// `NOW` is 46 minutes and 40 seconds past an hour.
const NEXT_HOUR: i64 = 800;

fn due(promised: Option<i64>, records: &[Arc<BackupView>], archive: Option<&Archive>) -> Due {
    let schedule = Schedule::read("@hourly", "UTC").unwrap();
    Calendar { life: "life", schedule: Some(&schedule), promised: promised.map(at), now: at(0) }.due(records, archive)
}

#[test]
fn each_time_comes_once_whatever_the_clocks_do() {
    // All times are UTC. Berlin skips 02:00 to 03:00 on 29 March, and repeats it on 25 October.
    for (case, cron, zone, now, want) in [
        ("daily", "0 2 * * *", "UTC", "03-01T02:00", ["03-02T02:00", "03-03T02:00"]),
        ("the zone's day", "0 2 * * mon", "Asia/Kolkata", "03-01T00:00", ["03-01T20:30", "03-08T20:30"]),
        ("skipped", "30 2 * * *", "Europe/Berlin", "03-29T00:00", ["03-29T01:00", "03-30T00:30"]),
        ("all skipped", "*/20 2 * * *", "Europe/Berlin", "03-29T00:00", ["03-29T01:00", "03-30T00:00"]),
        ("repeated", "30 2 * * *", "Europe/Berlin", "10-25T00:00", ["10-25T00:30", "10-26T01:30"]),
        ("while it repeats", "30 2 * * *", "Europe/Berlin", "10-25T01:10", ["10-26T01:30", "10-27T01:30"]),
    ] {
        let schedule = Schedule::read(cron, zone).unwrap();
        let first = schedule.after(format!("2026-{now}Z").parse().unwrap()).unwrap();
        let got = [first, schedule.after(first).unwrap()].map(|time| time.strftime("%m-%dT%H:%M").to_string());
        assert_eq!(got, want, "{case}");
    }
}

#[test]
fn missed_times_give_one_backup_as_soon_as_one_can_be_taken() {
    let (fine, missed) = (archive(), NEXT_HOUR - 50 * 3600);
    let locked = Archive { problem: Some(Problem::new(UPKEEP_FAILED, "")), ..archive() };
    let down = Archive { problem: Some(Problem::new(ARCHIVING_FAILED, "")), ..archive() };
    let (running, old) = ([record(Phase::Running, -1)], [record(Phase::Succeeded, -9000)]);
    for (case, promised, records, archive, want) in [
        ("new", None, &[][..], Some(&fine), (None, NEXT_HOUR)),
        ("early", Some(NEXT_HOUR), &[], Some(&fine), (None, NEXT_HOUR)),
        ("missed", Some(missed), &[], Some(&fine), (Some(SCHEDULED), NEXT_HOUR)),
        ("no status", None, &old, Some(&fine), (Some(SCHEDULED), NEXT_HOUR)),
        ("another schedule's", Some(-100), &[], Some(&fine), (None, NEXT_HOUR)),
        ("no primary", Some(missed), &[], None, (None, missed)),
        ("no bucket", Some(missed), &[], Some(&down), (None, missed)),
        ("nothing expires", Some(missed), &[], Some(&locked), (Some(SCHEDULED), NEXT_HOUR)),
        ("one runs", Some(missed), &running, Some(&fine), (None, NEXT_HOUR)),
    ] {
        let Due { order, next, .. } = due(promised, records, archive);
        assert_eq!((order.map(|order| order.trigger), next), (want.0, Some(at(want.1))), "{case}");
    }
    // A process that died before it wrote the status names the same object again.
    let again = due(Some(missed), &[record(Phase::Succeeded, -1)], Some(&fine));
    assert_eq!(again.order, due(Some(missed), &[], Some(&fine)).order);
}

#[test]
fn retries_and_needed_copies_wait_ever_longer() {
    let (fine, needy) = (archive(), Archive { needs_copy: true, ..archive() });
    let fresh = Archive { history: "new".into(), ..needy.clone() };
    let failures = |count: usize, ago: i64| vec![record(Phase::Failed, -ago); count];
    let needed = Arc::new(BackupView { trigger: Some(NEEDED.into()), ..(*record(Phase::Succeeded, -100)).clone() });
    for (case, records, archive, want) in [
        ("first", vec![], &needy, Ok(NEEDED)),
        ("at rest", vec![record(Phase::Succeeded, -9)], &fine, Err(NEXT_HOUR)),
        ("not noticed yet", vec![record(Phase::Succeeded, -9)], &needy, Err(51)),
        ("a gap", vec![needed.clone()], &needy, Ok(NEEDED)),
        ("never enough", vec![needed; 3], &needy, Err(60)),
        ("a new history", vec![record(Phase::Succeeded, -9)], &fresh, Ok(NEEDED)),
        ("one failure", failures(1, 4), &needy, Err(6)),
        ("its retry", failures(1, 10), &fine, Ok(RETRY)),
        ("three failures", failures(3, 10), &fine, Err(150)),
        ("many failures", failures(9, 2000), &fine, Err(560)),
        ("mended", [failures(3, 99), vec![record(Phase::Succeeded, -9)]].concat(), &fine, Err(NEXT_HOUR)),
    ] {
        let Due { order, wake, .. } = due(Some(NEXT_HOUR), &records, Some(archive));
        assert_eq!(order.map(|order| order.trigger).ok_or(wake.unwrap()), want.map_err(at), "{case}");
    }
}

#[test]
fn objects_go_with_their_data_and_failures_are_bounded() {
    let names = |records: &[Arc<BackupView>], archive: &Archive| {
        surplus(records, Some(archive)).iter().map(|record| record.name.clone()).collect::<Vec<_>>()
    };
    let since = |time: Timestamp| Archive { oldest_copy: Some(time.to_string()), ..archive() };
    let successes = [-30, -20, -10].map(|seconds| record(Phase::Succeeded, seconds));
    assert_eq!(names(&successes, &since(at(-20) + jiff::SignedDuration::from_millis(700))), ["b-30"]);
    assert_eq!(names(&successes, &since(at(0))), ["b-20", "b-30"]);
    assert_eq!(names(&successes, &Archive { history: "other".into(), ..since(at(0)) }), [""; 0]);
    for (phase, count) in [(Phase::Failed, 6), (Phase::Succeeded, 201)] {
        assert_eq!(names(&(0..count).map(|second| record(phase, second)).collect::<Vec<_>>(), &archive()), ["b0"]);
    }
}

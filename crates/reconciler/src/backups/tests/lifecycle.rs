use holdfast_protocol::Outcome;
use holdfast_protocol::backup::BaseBackupState;

use super::*;

type Change = fn(&mut [Member]);

fn told(status: &BackupStatus) -> String {
    format!("{:?} {} {}", status.phase, status.member, status.message)
}

fn says(members: &mut [Member], id: &str, outcome: Outcome) {
    let (started, finished) = (Some(at(-100).to_string()), (outcome != Outcome::Running).then(|| at(-5).to_string()));
    let (id, message) = (id.into(), "words".into());
    report(&mut members[1]).copy =
        Some(BaseBackupState { id, outcome, message, started, finished, bytes: 2048, stored_bytes: 9 }.into());
}

#[test]
fn a_standby_takes_the_copy_if_one_can() {
    let cases: [(&str, Change, &str); 7] = [
        ("healthy", |_| {}, "Running db-1"),
        ("behind", |it| it[1].health = Some(Health::Recovering), "Running db-2"),
        ("arbiter", |it| report(&mut it[1]).role = Role::Arbiter, "Running db-2"),
        ("other settings", |it| report(&mut it[1]).bundle = "old".into(), "Running db-2"),
        ("passive", |it| it[1..].iter_mut().for_each(|it| report(it).passive = true), "Running db-0"),
        ("no primary", |it| it[0].health = Some(Health::Failing), "Pending  waiting for a ready primary"),
        ("no log yet", |it| report(&mut it[0]).archive = None, "Pending  waiting for db-0 to start shipping"),
    ];
    for (case, change, want) in cases {
        let mut members = members();
        change(&mut members);
        let got = told(&context(&members).advance(&[Arc::default()])[0]);
        assert!(got.starts_with(want), "{case}: {got}");
    }
    let members = members();
    assert_eq!(context_of(&members, BackupSource::Primary).advance(&[Arc::default()])[0].member, "db-0");
}

#[test]
fn a_primary_that_a_copy_would_stop_is_never_asked() {
    let mut members = members();
    let asked = |members: &[Member]| told(&context_of(members, BackupSource::Standby).advance(&[Arc::default()])[0]);
    members[1..].iter_mut().for_each(|member| report(member).passive = true);
    assert_eq!(asked(&members), "Running db-1 ");
    assert!(asked(&members[..1]).starts_with("Pending  waiting for a ready secondary"));
}

#[test]
fn each_retry_asks_the_member_that_failed_longest_ago() {
    let (members, mut records) = (members(), Vec::new());
    let asked = std::iter::repeat_with(|| {
        let status = context(&members).advance(&[records.clone(), vec![Arc::default()]].concat()).pop().unwrap();
        let member = status.member.clone();
        records.push(Arc::new(BackupView {
            status: BackupStatus { phase: Phase::Failed, ..status },
            ..BackupView::default()
        }));
        member
    });
    assert_eq!(asked.take(5).collect::<Vec<_>>(), ["db-1", "db-2", "db-0", "db-1", "db-2"]);
}

#[test]
fn one_copy_runs_at_a_time_and_the_queue_is_bounded() {
    let members = members();
    let phases =
        |records: &[Arc<BackupView>]| context(&members).advance(records).iter().map(|it| it.phase).collect::<Vec<_>>();
    let want = [&[Phase::Running][..], &[Phase::Pending; 9], &[Phase::Failed; 2]].concat();
    assert_eq!(phases(&vec![Arc::default(); 12]), want);
    assert_eq!(phases(&[Arc::default(), record(Phase::Running, -1)]), [Phase::Pending, Phase::Running]);
}

#[test]
fn a_running_backup_ends_with_its_copy_or_fails_by_name() {
    let cases: [(&str, i64, Change, &str); 9] = [
        ("just ordered", -10, |_| {}, "Running db-1 waiting for the agent"),
        ("never answered", -400, |_| {}, "Failed db-1 db-1 has not been ready and copying for 5m"),
        ("an earlier copy's answer", -10, |it| says(it, "other", Outcome::Done), "Running db-1 waiting"),
        ("long", -99_999, |it| says(it, "copy", Outcome::Running), "Running db-1 words"),
        ("done", -400, |it| says(it, "copy", Outcome::Done), "Succeeded db-1"),
        ("failed", -10, |it| says(it, "copy", Outcome::Failed), "Failed db-1 db-1: words"),
        ("another pod", -10, |it| pod(&mut it[1]).uid = "new".into(), "Failed db-1 the pod db-1 was deleted"),
        (
            "lost cluster",
            -10,
            |it| (it[1].pod, it[1].unseen) = (None, true),
            "Failed db-1 the pod db-1 went out of reach",
        ),
        (
            "lost node",
            -400,
            |it| (_, pod(&mut it[1]).ready) = (says(it, "copy", Outcome::Running), false),
            "Failed db-1",
        ),
    ];
    for (case, began, change, want) in cases {
        let mut members = members();
        change(&mut members);
        let got = told(&context(&members).advance(&[record(Phase::Running, began)])[0]);
        assert!(got.starts_with(want), "{case}: {got}");
    }
}

#[test]
fn an_outcome_has_its_figures_and_never_changes() {
    let mut members = members();
    says(&mut members, "copy", Outcome::Done);
    let status = context(&members).advance(&[record(Phase::Running, -200)]).remove(0);
    assert_eq!([&status.duration, &status.size, &status.stored_size], ["1m35s", "2.0 KiB", "9 B"]);
    let done = Arc::new(BackupView { status: status.clone(), ..BackupView::default() });
    assert_eq!(BackupContext { objection: Some("no".into()), ..context(&[]) }.advance(&[done]), [status]);
}

#[test]
fn with_no_policy_all_that_is_open_fails() {
    let members = members();
    let context = BackupContext { objection: Some("no policy".into()), ..context(&members) };
    let got: Vec<_> = context.advance(&[record(Phase::Running, -1), Arc::default()]).iter().map(told).collect();
    assert_eq!(got, ["Failed db-1 no policy", "Failed  no policy"]);
}

//! The decisions, with no API server.

mod due;
mod input;
mod lifecycle;
mod nonsense;
mod status;

use std::sync::Arc;

use holdfast_protocol::backup::Archive;
use holdfast_protocol::{Report, Role};
use jiff::Timestamp;

use super::api::{BackupStatus, Phase};
use super::lifecycle::BackupContext;
use super::view::BackupView;
use super::{BackupSource, stamp};
use crate::{Health, Member, PodView};

const NOW: i64 = 1_000_000;

/// So many seconds from now.
fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(NOW + seconds).unwrap()
}

fn archive() -> Archive {
    Archive { history: "h".into(), start: Some(stamp(at(-5000))), ..Archive::default() }
}

/// Three healthy members, of which `db-0` is the primary.
fn members() -> Vec<Member> {
    let member = |number: u32| {
        let (name, primary) = (format!("db-{number}"), number == 0);
        let role = if primary { Role::Primary } else { Role::Standby };
        let report = Some(Report { role, archive: primary.then(|| archive().into()), ..Report::default() });
        let uid = format!("uid-{number}");
        let pod = PodView { name: name.clone(), uid, ready: true, running: true, report, ..PodView::default() };
        Member { name, number, primary, pod: Some(pod.into()), health: Some(Health::Healthy), ..Member::default() }
    };
    (0..3).map(member).collect()
}

fn pod(member: &mut Member) -> &mut PodView {
    Arc::make_mut(member.pod.as_mut().unwrap())
}

fn report(member: &mut Member) -> &mut Report {
    pod(member).report.as_mut().unwrap()
}

fn context(members: &[Member]) -> BackupContext<'_> {
    context_of(members, BackupSource::Any)
}

fn context_of(members: &[Member], source: BackupSource) -> BackupContext<'_> {
    BackupContext::new(vec![super::BackupGroup { members, source }], None, at(0))
}

/// A Backup on `db-1` that began and, if its phase says so, ended so many seconds from now.
fn record(phase: Phase, seconds: i64) -> Arc<BackupView> {
    let status = BackupStatus {
        phase,
        member: "db-1".into(),
        member_uid: "uid-1".into(),
        history: "h".into(),
        start_time: Some(stamp(at(seconds))),
        finish_time: phase.has_ended().then(|| stamp(at(seconds))),
        ..BackupStatus::default()
    };
    Arc::new(BackupView {
        name: format!("b{seconds}"),
        uid: "copy".into(),
        created: at(seconds),
        status,
        ..BackupView::default()
    })
}

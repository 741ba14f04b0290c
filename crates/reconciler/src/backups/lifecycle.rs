//! The life of one Backup: who takes its copy, and what became of it. Nothing here does I/O.

use std::sync::Arc;

use holdfast_protocol::backup::{Archive, BaseBackupState};
use holdfast_protocol::{Outcome, Role};
use holdfast_runtime::quantity::size;
use holdfast_runtime::shorten;
use jiff::{SignedDuration, Timestamp};

use super::api::{BackupStatus, EarlierGroups, Phase};
use super::view::BackupView;
use super::{parse_time, stamp};
use crate::Member;

/// The kubelet may take over a minute to show an annotation to the agent.
pub(super) const PATIENCE: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_QUEUE: usize = 10;
const LONGEST_MESSAGE: usize = 1024;

/// Which members can take a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackupSource {
    #[default]
    Any,
    Primary,
    /// A copy stops the member's writes, so a Backup waits for a standby.
    Standby,
}

/// One replication group, which has an archive of its own.
#[derive(Clone, Copy)]
pub struct BackupGroup<'a> {
    pub members: &'a [Member],
    pub source: BackupSource,
}

impl<'a> BackupGroup<'a> {
    fn primary(self) -> Option<&'a Member> {
        self.members.iter().find(|member| member.primary && member.is_healthy())
    }

    fn archive(self) -> Option<&'a Archive> {
        self.primary()?.report()?.archive.as_deref()
    }
}

/// One database, as its backups see it.
pub struct BackupContext<'a> {
    pub(super) groups: Vec<BackupGroup<'a>>,
    pub(super) archive: Option<Archive>,
    /// Why it has no backups at all.
    pub objection: Option<String>,
    pub now: Timestamp,
}

/// What two archives can both restore. The history is the first one's.
fn common(first: Archive, other: Archive) -> Archive {
    let by_time = |time: &String| time.parse::<Timestamp>().ok();
    Archive {
        history: first.history,
        start: first.start.zip(other.start).map(|(one, other)| std::cmp::max_by_key(one, other, by_time)),
        end: first.end.into_iter().chain(other.end).min_by_key(by_time),
        needs_copy: first.needs_copy || other.needs_copy,
        oldest_copy: first.oldest_copy.into_iter().chain(other.oldest_copy).min_by_key(by_time),
        problem: first.problem.or(other.problem),
    }
}

impl<'a> BackupContext<'a> {
    pub fn new(groups: Vec<BackupGroup<'a>>, objection: Option<String>, now: Timestamp) -> Self {
        let archives: Option<Vec<_>> = groups.iter().map(|group| group.archive().cloned()).collect();
        Self { archive: archives.and_then(|archives| archives.into_iter().reduce(common)), groups, objection, now }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| group.members)
    }

    /// That of the group whose archive is furthest behind.
    pub fn primary(&self) -> Option<&Member> {
        let progress = |group: &&BackupGroup| (group.primary().is_some(), group.archive().map(|it| it.start.is_some()));
        self.groups.iter().min_by_key(progress)?.primary()
    }

    pub fn archive(&self) -> Option<&Archive> {
        self.archive.as_ref()
    }

    /// The next status of each of these Backups, which are oldest first. At most one runs.
    pub fn advance(&self, records: &[Arc<BackupView>]) -> Vec<BackupStatus> {
        let running = |status: &BackupStatus| status.phase == Phase::Running;
        let mut next: Vec<_> =
            records.iter().map(|it| if running(&it.status) { self.follow(it) } else { it.status.clone() }).collect();
        // One that ends now still counts, so that its end is written before another's start.
        let mut is_busy = records.iter().any(|record| running(&record.status));
        let ended = records.iter().rev().map(|record| &record.status).filter(|status| status.phase.has_ended());
        let unlucky: Vec<_> = ended.take_while(|it| it.phase == Phase::Failed).map(|it| it.member.as_str()).collect();
        for (place, status) in next.iter_mut().filter(|status| status.phase == Phase::Pending).enumerate() {
            *status = match (&self.objection, is_busy) {
                (Some(objection), _) => failed(status, objection, self.now),
                _ if place >= LONGEST_QUEUE => {
                    let message =
                        format!("{LONGEST_QUEUE} backups of this database wait already; try again after them");
                    failed(status, &message, self.now)
                }
                (_, true) => waiting("waiting for another backup of this database"),
                _ => self.start(0, &unlucky),
            };
            is_busy |= running(status);
        }
        next
    }

    /// `unlucky` are the members whose copies have failed since the last good one, latest first.
    fn start(&self, group: usize, unlucky: &[&str]) -> BackupStatus {
        let Some(primary) = self.primary() else { return waiting("waiting for a ready primary") };
        let Some(archive) = self.archive() else {
            return waiting(&format!("waiting for {} to start shipping the log", primary.name));
        };
        let group = self.groups[group];
        let primary = group.primary().unwrap_or(primary);
        let standbys =
            group.members.iter().filter(|member| group.source != BackupSource::Primary && member.is_healthy());
        // One with another bundle may have another path or key.
        let standbys = standbys.filter(|member| {
            let reports = member.report().zip(primary.report());
            reports.is_some_and(|(own, its)| own.role == Role::Standby && own.bundle == its.bundle)
        });
        let recency = |member: &&Member| unlucky.iter().rev().rposition(|name| *name == member.name);
        // A passive one may be delayed, or far away.
        let (passive, active): (Vec<_>, Vec<_>) = standbys.partition(|it| it.report().is_some_and(|it| it.passive));
        let last_resort = if group.source == BackupSource::Standby { passive } else { vec![primary] };
        let Some(member) = active.into_iter().chain(last_resort).min_by_key(recency) else {
            return waiting("waiting for a ready secondary, as a copy on the primary would stop its writes");
        };
        BackupStatus {
            phase: Phase::Running,
            member: member.name.clone(),
            member_uid: member.pod.as_ref().map(|pod| pod.uid.clone()).unwrap_or_default(),
            history: shorten(&archive.history, 100),
            start_time: Some(stamp(self.now)),
            ..BackupStatus::default()
        }
    }

    fn follow(&self, BackupView { uid, status, .. }: &BackupView) -> BackupStatus {
        let fail = |message: &str| failed(status, message, self.now);
        let (name, member) = (&status.member, self.members().find(|member| member.name == status.member));
        let Some(pod) = member.and_then(|member| member.pod.as_deref()).filter(|pod| pod.uid == status.member_uid)
        else {
            let fate =
                if member.is_some_and(|it| it.unseen) { "went out of reach with its cluster" } else { "was deleted" };
            return fail(&format!("the pod {name} {fate} before the copy ended"));
        };
        let copy = pod.report.as_ref().and_then(|report| report.copy.as_deref()).filter(|copy| copy.id == *uid);
        // An outcome stands whatever became of the agent, but progress does not.
        let copy = copy.filter(|copy| copy.outcome != Outcome::Running || pod.running && pod.ready);
        let ordered = status.earlier_groups.as_ref().map(|it| it.finish_time.clone()).or(status.start_time.clone());
        match (copy, &self.objection) {
            (Some(copy), objection) if copy.outcome != Outcome::Running || objection.is_none() => {
                self.mirror(status, copy)
            }
            (_, Some(objection)) => fail(objection),
            _ if self.now.duration_since(parse_time(&ordered).unwrap_or_default().max(pod.since)) > PATIENCE => {
                fail(&format!("{name} has not been ready and copying for {PATIENCE:#}; see kubectl logs {name}"))
            }
            _ => BackupStatus { message: format!("waiting for the agent in {name}"), ..status.clone() },
        }
    }

    fn mirror(&self, status: &BackupStatus, copy: &BaseBackupState) -> BackupStatus {
        let earlier = status.earlier_groups.clone().unwrap_or_default();
        let sum = |earlier: u64, own: u64| earlier.saturating_add(own).min(i64::MAX as u64);
        let (size_bytes, stored_bytes) =
            (sum(earlier.size_bytes, copy.bytes), sum(earlier.stored_bytes, copy.stored_bytes));
        let started = parse_time(&copy.started).filter(|_| status.earlier_groups.is_none());
        let status = BackupStatus {
            message: shorten(&copy.message, LONGEST_MESSAGE),
            start_time: started.map(stamp).or(status.start_time.clone()),
            size_bytes,
            size: size(size_bytes),
            stored_bytes,
            stored_size: size(stored_bytes),
            ..status.clone()
        };
        let finished = parse_time(&copy.finished).unwrap_or(self.now);
        match copy.outcome {
            Outcome::Running => status,
            Outcome::Done => self.go_on(status, finished),
            Outcome::Failed => failed(&status, &format!("{}: {}", status.member, status.message), finished),
        }
    }

    /// From the group whose copy is done to the next, if there is one.
    fn go_on(&self, status: BackupStatus, finished: Timestamp) -> BackupStatus {
        let done = self.groups.iter().position(|group| group.members.iter().any(|it| it.name == status.member));
        let Some(next) = done.map(|done| done + 1).filter(|next| *next < self.groups.len()) else {
            return ended(status, Phase::Succeeded, finished);
        };
        let BackupStatus { phase, member, member_uid, message, .. } = self.start(next, &[]);
        if phase != Phase::Running {
            return BackupStatus { message, ..status };
        }
        let BackupStatus { size_bytes, stored_bytes, .. } = status;
        let earlier_groups = Some(EarlierGroups { size_bytes, stored_bytes, finish_time: stamp(self.now) });
        BackupStatus { member, member_uid, message, earlier_groups, ..status }
    }
}

fn waiting(message: &str) -> BackupStatus {
    BackupStatus { message: message.into(), ..BackupStatus::default() }
}

pub(super) fn failed(status: &BackupStatus, message: &str, time: Timestamp) -> BackupStatus {
    ended(BackupStatus { message: shorten(message, LONGEST_MESSAGE), ..status.clone() }, Phase::Failed, time)
}

fn ended(status: BackupStatus, phase: Phase, time: Timestamp) -> BackupStatus {
    let seconds = parse_time(&status.start_time).map(|start| (time.as_second() - start.as_second()).max(0));
    let duration = seconds.map(|seconds| format!("{:#}", SignedDuration::from_secs(seconds)).replace(' ', ""));
    BackupStatus { phase, finish_time: Some(stamp(time)), duration: duration.unwrap_or_default(), ..status }
}

//! Which Backup the operator makes next, and which objects it deletes. Nothing here does I/O.
//!
//! Each list of records is one database's, oldest first.

use std::sync::Arc;

use holdfast_protocol::backup::{Archive, reason::ARCHIVING_FAILED};
use holdfast_runtime::digest;
use jiff::{SignedDuration, Timestamp};

use super::api::Phase;
use super::parse_time;
use super::schedule::Schedule;
use super::view::BackupView;

pub const SCHEDULED: &str = "Schedule";
pub const NEEDED: &str = "NoBaseCopy";
pub const RETRY: &str = "Retry";

/// The wait after one failure in a row, after two, and so on. As many failed objects are kept.
const BACKOFF_SECONDS: [i64; 5] = [10, 40, 160, 640, 2560];
/// How long the primary may take to notice a copy that another member took.
const NOTICE: SignedDuration = SignedDuration::from_secs(60);
const KEPT_SUCCESSES: usize = 200;

#[derive(Debug, Default, PartialEq)]
pub struct Due {
    pub order: Option<Order>,
    /// The schedule's next time, once `order` is placed. The status keeps it, so that no restart misses it.
    pub next: Option<Timestamp>,
    /// When a wait ends that no watch tells of.
    pub wake: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub struct Order {
    pub trigger: &'static str,
    /// Ends the Backup's name. It follows from what is due, so that a second attempt makes no second object.
    pub suffix: String,
}

pub struct Calendar<'a> {
    /// The database's uid.
    pub life: &'a str,
    pub schedule: Option<&'a Schedule>,
    /// The last due's `next`.
    pub promised: Option<Timestamp>,
    pub now: Timestamp,
}

impl Calendar<'_> {
    /// `archive` is a ready primary's.
    pub fn due(&self, records: &[Arc<BackupView>], archive: Option<&Archive>) -> Due {
        let upcoming = self.schedule.and_then(|schedule| schedule.after(self.now));
        let is_on_schedule = |time: &Timestamp| {
            let before = time.checked_sub(SignedDuration::from_secs(1)).ok();
            self.schedule.zip(before).and_then(|(schedule, before)| schedule.after(before)) == Some(*time)
        };
        // Another installer's CRD drops the field from the status.
        let promised = self.promised.or_else(|| self.schedule?.after(records.last()?.created));
        let due = promised.filter(|time| *time <= self.now).filter(is_on_schedule);
        let rest = Due { order: None, next: upcoming, wake: upcoming };
        // A Backup that is under way serves for a time that comes meanwhile.
        if records.iter().any(|record| !record.status.phase.has_ended()) {
            return rest;
        }
        let Some(archive) = archive.filter(|archive| is_shipping(archive)) else {
            return Due { next: due.or(upcoming), ..rest };
        };
        if let Some(due) = due {
            let suffix = format!("{}-{}", due.strftime("%Y%m%d-%H%M"), &digest(&self.life)[..4]);
            return Due { order: Some(Order { trigger: SCHEDULED, suffix }), ..rest };
        }
        match unscheduled(records, archive) {
            Some((trigger, time)) if time <= self.now => {
                let last = records.last().map(|record| &record.uid);
                let suffix = digest(&(self.life, last, &archive.history))[..10].to_owned();
                Due { order: Some(Order { trigger, suffix }), ..rest }
            }
            Some((_, time)) => Due { wake: Some(upcoming.map_or(time, |upcoming| upcoming.min(time))), ..rest },
            None => rest,
        }
    }
}

/// A copy fails without its log.
fn is_shipping(archive: &Archive) -> bool {
    archive.problem.as_ref().is_none_or(|problem| problem.reason != ARCHIVING_FAILED)
}

/// Why a copy is wanted outside the schedule, and from when.
fn unscheduled(records: &[Arc<BackupView>], archive: &Archive) -> Option<(&'static str, Timestamp)> {
    let backoff = |counts: fn(&BackupView) -> bool| {
        let streak = records.iter().rev().take_while(|record| counts(record)).count();
        SignedDuration::from_secs(BACKOFF_SECONDS[streak.clamp(1, BACKOFF_SECONDS.len()) - 1])
    };
    let last = records.last().map(|record| &record.status);
    let (trigger, wait) = match last {
        Some(last) if last.phase == Phase::Failed => (RETRY, backoff(|record| record.status.phase == Phase::Failed)),
        _ if !archive.needs_copy => return None,
        // Copies that never satisfy the primary must not follow each other without a pause.
        Some(last) if last.history == archive.history => {
            (NEEDED, NOTICE.max(backoff(|record| record.trigger.as_deref() == Some(NEEDED))))
        }
        _ => return Some((NEEDED, Timestamp::UNIX_EPOCH)),
    };
    Some((trigger, parse_time(&last?.finish_time).unwrap_or_default().checked_add(wait).ok()?))
}

/// The objects whose data has expired, and those beyond the numbers that are kept.
pub fn surplus<'a>(records: &'a [Arc<BackupView>], archive: Option<&Archive>) -> Vec<&'a BackupView> {
    let newest_first = |phase| records.iter().rev().map(Arc::as_ref).filter(move |it| it.status.phase == phase);
    let has_expired = |record: &BackupView| {
        let oldest =
            archive.filter(|it| it.history == record.status.history).and_then(|it| parse_time(&it.oldest_copy));
        let times = parse_time(&record.status.finish_time).zip(oldest);
        times.is_some_and(|(finished, oldest)| finished.as_second() < oldest.as_second())
    };
    // The newest stays, as failures before it would otherwise look like the latest news.
    let successes = newest_first(Phase::Succeeded).enumerate().skip(1);
    let successes = successes.filter(|(newer, record)| *newer >= KEPT_SUCCESSES || has_expired(record));
    successes.map(|(_, record)| record).chain(newest_first(Phase::Failed).skip(BACKOFF_SECONDS.len())).collect()
}

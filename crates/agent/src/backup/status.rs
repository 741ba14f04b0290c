//! The state of the backups, for the report and the metrics. No I/O.

use holdfast_archive::{History, Origin, RecoveryWindow};
use holdfast_protocol::backup::{Archive, BaseBackupState, MAX_LAG_SECONDS, reason};
use holdfast_protocol::{LiveStatus, Problem};
use jiff::{SignedDuration, Timestamp};

use crate::metrics::{family, gauge};

/// The report takes a few seconds to reach the status.
const BEHIND: SignedDuration = SignedDuration::from_secs(MAX_LAG_SECONDS as i64 - 10);

#[derive(Clone, Default)]
pub struct BackupStatus {
    /// Present on the primary.
    pub archiving: Option<Archiving>,
    pub gaps: u64,
    pub copy: Option<BaseBackupState>,
}

#[derive(Clone, Default)]
pub struct Archiving {
    pub began: Timestamp,
    /// Present once the bucket has answered.
    pub target: Option<ArchiveTarget>,
    /// The time and the position in the bucket's head.
    pub until: Timestamp,
    pub end: u64,
    pub inventory: Option<Inventory>,
    pub failure: Option<String>,
    pub upkeep_failure: Option<String>,
}

#[derive(Clone)]
pub struct ArchiveTarget {
    pub history: History,
    pub origin: Origin,
    pub since: u64,
    pub keep_seconds: u64,
    pub secrets: Option<String>,
    pub is_shard: bool,
}

impl PartialEq for ArchiveTarget {
    fn eq(&self, other: &Self) -> bool {
        self.history.is_same(&other.history) && self.since == other.since
    }
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The newest.
    pub window: Option<RecoveryWindow>,
    pub oldest_copy: Option<Timestamp>,
    pub newest_copy: Option<Timestamp>,
    /// The newest base backup lacks the secrets as they are now.
    pub lacks_secrets: bool,
    pub damage: Option<String>,
    /// Other databases' histories in the same path.
    pub other_databases: Vec<String>,
}

impl BackupStatus {
    pub fn add_to(&self, live: &mut LiveStatus, now: Timestamp) {
        live.report.copy = self.copy.clone().map(Box::new);
        live.report.archive = self.archiving.as_ref().and_then(|archiving| archiving.archive(now)).map(Box::new);
        live.restorable_until = self.archiving.as_ref().and_then(Archiving::window).map(|window| floor(window.end));
    }

    pub fn metrics(&self, text: &mut String, now: Timestamp) {
        let Some(archiving) = &self.archiving else { return };
        let seconds = |time: Option<Timestamp>| time.map_or(0, |time| time.as_second().max(0) as u64);
        let (window, inventory) = (archiving.window(), archiving.inventory.as_ref());
        gauge(text, "holdfast_backup_problem", archiving.problem(now).is_some().into());
        gauge(text, "holdfast_backup_window_start_seconds", seconds(window.map(|it| it.start)));
        gauge(text, "holdfast_backup_window_end_seconds", seconds(window.map(|it| it.end)));
        gauge(text, "holdfast_backup_last_copy_seconds", seconds(inventory.and_then(|it| it.newest_copy)));
        family(text, "holdfast_backup_log_gaps_total", "counter", [(String::new(), self.gaps)]);
    }
}

impl Archiving {
    /// Its start is a whole second, so that the time which people are shown can be restored.
    fn window(&self) -> Option<RecoveryWindow> {
        let window = self.inventory.as_ref()?.window?;
        let start = Timestamp::from_second(window.start.as_second() + 1).ok()?;
        let end = if window.is_open { window.end.max(self.until) } else { window.end };
        Some(RecoveryWindow { start, end, ..window }).filter(|_| start <= end)
    }

    /// Nothing until there is something to say, so that a new primary does not first say that it has no backups.
    fn archive(&self, now: Timestamp) -> Option<Archive> {
        let (problem, inventory, window) = (self.problem(now), self.inventory.as_ref(), self.window());
        if problem.is_none() && (inventory.is_none() || now.duration_since(self.until) > BEHIND) {
            return None;
        }
        let is_open = inventory.and_then(|inventory| inventory.window).is_some_and(|window| window.is_open);
        let stands_still = !is_open || self.failure.is_some() || now.duration_since(self.until) > BEHIND;
        Some(Archive {
            history: self.target.as_ref().map(|target| target.history.id.clone()).unwrap_or_default(),
            start: window.map(|window| floor(window.start)),
            end: window.filter(|_| stands_still).map(|window| floor(window.end)),
            needs_copy: inventory.is_some_and(|inventory| !is_open || inventory.lacks_secrets)
                && self.failure.is_none(),
            oldest_copy: inventory.and_then(|inventory| inventory.oldest_copy).map(floor),
            problem,
        })
    }

    /// Why the archive does not keep up.
    pub fn trouble(&self, now: Timestamp) -> Option<String> {
        match &self.failure {
            Some(cause) => {
                Some(format!("the WAL or oplog cannot be archived, and is kept only while there is room: {cause}"))
            }
            None => (now.duration_since(self.until.max(self.began)) > BEHIND).then(|| {
                "the WAL or oplog is written faster than it is archived, or the bucket does not answer".into()
            }),
        }
    }

    fn problem(&self, now: Timestamp) -> Option<Problem> {
        if let Some(message) = self.trouble(now) {
            return Some(Problem::new(reason::ARCHIVING_FAILED, message));
        } else if let Some(cause) = &self.upkeep_failure {
            return Some(Problem::new(
                reason::UPKEEP_FAILED,
                format!("old backups cannot be checked or deleted: {cause}"),
            ));
        }
        let inventory = self.inventory.as_ref()?;
        if let Some(damage) = &inventory.damage {
            Some(Problem::new(
                reason::BASE_BACKUP_DAMAGED,
                format!("{damage}; put it back, or delete the base backup or history that it belongs to"),
            ))
        } else if inventory.oldest_copy.is_some() && inventory.window.is_none_or(|window| !window.is_open) {
            let message =
                "part of the WAL or oplog is lost, and no moment after it can be restored until the next base backup";
            Some(Problem::new(reason::LOG_GAP, message))
        } else if !inventory.other_databases.is_empty() {
            let message = format!(
                "another database has backups in the same path (history {}), so a restore must name one; give each \
                 its own holdfast.dev/backup-path, or delete the other's folder",
                inventory.other_databases.join(", ")
            );
            Some(Problem::new(reason::PATH_SHARED, message))
        } else {
            None
        }
    }
}

pub fn floor(time: Timestamp) -> String {
    format!("{time:.0}")
}

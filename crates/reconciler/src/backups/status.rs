//! What a database's status says of its backups. It holds nothing that changes at rest.

use holdfast_protocol::Problem;
use holdfast_protocol::backup::MAX_LAG_SECONDS;
use holdfast_runtime::crd::sections;
use holdfast_runtime::shorten;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::api::Phase;
use super::config::BackupConfig;
use super::lifecycle::BackupContext;
use super::view::BackupView;
use super::{parse_time, stamp};
use crate::Issue;

const NO_PRIMARY: &str = "WaitingForPrimary";
const NO_ARCHIVE: &str = "WaitingForAgent";
pub const NO_COPY: &str = "WaitingForBaseCopy";

sections! {
    pub struct BackupsStatus {
        /// The BackupPolicy that the database names.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub policy: String,
        /// Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub path: String,
        /// The same folder in full, as `s3://BUCKET/FOLDER`.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub location: String,
        /// This life of the database, among the histories in that folder.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub history: String,
        /// The start of the recovery window. Absent until there is a base backup.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub restorable_from: Option<String>,
        /// The end of the recovery window. Absent while archiving is less than 60 seconds behind.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub restorable_until: Option<String>,
        /// The latest Backup that has ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_backup: Option<LastBackup>,
        /// The schedule in use.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub schedule: String,
        /// Its time zone.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub time_zone: String,
        /// Its next time. One that has passed is made up for as soon as a copy can be taken.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_backup_time: Option<String>,
    }

    pub struct LastBackup {
        /// The Backup's name.
        pub name: String,
        /// `Succeeded` or `Failed`.
        pub phase: Phase,
        /// When it ended.
        pub finish_time: String,
    }
}

/// The status, and what the condition is to say.
#[derive(Clone, Debug, PartialEq)]
pub struct BackupsOutcome {
    pub status: BackupsStatus,
    /// Absent if all is well.
    pub trouble: Option<Problem>,
    /// Why a database that has no data gets none.
    pub blocker: Option<Issue>,
}

/// Whether the condition is false for a reason that does not pass by itself.
pub fn is_failing(condition: &Condition) -> bool {
    condition.status != "True" && ![NO_PRIMARY, NO_ARCHIVE, NO_COPY].contains(&condition.reason.as_str())
}

/// How the metrics count a database with this condition.
pub fn state(condition: &Condition) -> &'static str {
    match (condition.status.as_str(), is_failing(condition)) {
        ("True", _) => "healthy",
        (_, true) => "failing",
        (_, false) => "waiting",
    }
}

impl BackupsStatus {
    /// This status with the settings that are now in use.
    pub(super) fn under(&self, config: &BackupConfig) -> Self {
        let policy = shorten(&config.policy, 253);
        let Ok(usable) = &config.verdict else { return Self { policy, ..self.clone() } };
        let bucket = usable.settings.storage.as_ref().map_or("", |storage| &storage.bucket);
        let location = format!("s3://{bucket}/{}", usable.settings.path);
        // What was known of another folder says nothing of this one.
        let known = if location == self.location {
            self.clone()
        } else {
            Self { next_backup_time: self.next_backup_time.clone(), ..Self::default() }
        };
        let (schedule, time_zone) = (usable.schedule.text.clone(), usable.schedule.zone_name.clone());
        Self { policy, path: usable.path.clone(), location, schedule, time_zone, ..known }
    }

    /// This status with the window that the primary reports. `former_primary` is the one in the last status.
    pub(super) fn seen_in(
        self,
        context: &BackupContext,
        former_primary: Option<&str>,
        last: Option<&BackupView>,
    ) -> Self {
        let last_backup = last.map(|BackupView { name, status, .. }| LastBackup {
            name: name.clone(),
            phase: status.phase,
            finish_time: status.finish_time.clone().unwrap_or_default(),
        });
        let this = Self { last_backup: last_backup.or(self.last_backup), ..self };
        // A primary that has yet to read the bucket knows less than we do.
        let informed = context.archive().filter(|archive| {
            archive.start.is_some() || archive.needs_copy || ![&*this.history, ""].contains(&archive.history.as_str())
        });
        if let Some(archive) = informed {
            // Rounded inwards, so that both ends can be restored as they are shown.
            let start =
                parse_time(&archive.start).map(|start| start.as_second() + i64::from(start.subsec_nanosecond() > 0));
            let restorable_from = start.and_then(|second| Timestamp::from_second(second).ok()).map(stamp);
            let restorable_until = parse_time(&archive.end).filter(|_| start.is_some()).map(stamp);
            return Self { history: shorten(&archive.history, 100), restorable_from, restorable_until, ..this };
        }
        let Some(start) = parse_time(&this.restorable_from).filter(|_| this.restorable_until.is_none()) else {
            return this;
        };
        // Nobody vouches for the window any more, so it ends where it is known to have reached.
        let former = context.members().find(|member| Some(member.name.as_str()) == former_primary);
        let stopped = former.and_then(|member| member.pod.as_deref()).filter(|pod| !pod.ready).map(|pod| pod.since);
        let end = stopped
            .unwrap_or(context.now)
            .min(context.now)
            .checked_sub(SignedDuration::from_secs(MAX_LAG_SECONDS as i64));
        Self { restorable_until: Some(stamp(end.unwrap_or(start).max(start))), ..this }
    }
}

/// The gravest thing that is wrong, or else what is awaited.
pub(super) fn trouble(
    context: &BackupContext,
    refusal: Option<&Issue>,
    status: &BackupsStatus,
    last: Option<&BackupView>,
) -> Option<Problem> {
    let failure = last.filter(|last| last.status.phase == Phase::Failed).map(|BackupView { name, status, .. }| {
        Problem::new("BackupFailed", format!("Backup {name} failed, and will be tried again: {}", status.message))
    });
    let reported = context.archive().and_then(|archive| archive.problem.clone());
    let refused = refusal.map(|refusal| {
        let also = reported.as_ref().map(|problem| format!(". Also: {}", problem.message)).unwrap_or_default();
        let kept = if context.archive().is_some() { ". The last good settings stay in use" } else { "" };
        Problem::new(refusal.reason.as_str(), format!("{refusal}{kept}{also}"))
    });
    let wait = match (context.primary(), context.archive(), &status.restorable_from) {
        (None, ..) => Some(Problem::new(NO_PRIMARY, "no primary is ready, so no log is shipped")),
        (Some(primary), None, _) if primary.unseen => {
            Some(Problem::new("PrimaryUnseen", format!("the cluster of {} cannot be reached", primary.name)))
        }
        (Some(_), Some(archive), None) if archive.needs_copy => {
            Some(Problem::new(NO_COPY, "nothing can be restored until the primary finds a base backup in the bucket"))
        }
        (_, Some(archive), Some(_)) if archive.start.is_some() => status.restorable_until.as_ref().map(|end| {
            Problem::new("ArchiveBehind", format!("the log in the bucket ends at {end}, over {MAX_LAG_SECONDS} s ago"))
        }),
        (Some(primary), ..) => {
            Some(Problem::new(NO_ARCHIVE, format!("{} has yet to say what the bucket holds", primary.name)))
        }
    };
    refused.or(reported).or(failure).or(wait)
}

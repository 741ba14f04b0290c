//! What an agent knows of its backups, and what it says of them. No I/O.

use holdfast_archive::{History, Origin, Window};
use holdfast_protocol::backup::{Archive, CopyState, MAX_LAG_SECONDS, reason};
use holdfast_protocol::{LiveStatus, Problem};
use jiff::{SignedDuration, Timestamp};

use crate::metrics::{family, gauge};

/// The report takes a few seconds to reach the status.
const BEHIND: SignedDuration = SignedDuration::from_secs(MAX_LAG_SECONDS as i64 - 10);

#[derive(Clone, Default)]
pub struct Account {
    /// Present on the primary.
    pub shipping: Option<Shipping>,
    pub gaps: u64,
    pub copy: Option<CopyState>,
}

#[derive(Clone, Default)]
pub struct Shipping {
    pub began: Timestamp,
    /// Present once the bucket has answered.
    pub tenure: Option<Tenure>,
    /// The time in the bucket's head.
    pub until: Timestamp,
    pub survey: Option<Survey>,
    pub failure: Option<String>,
    pub upkeep_failure: Option<String>,
}

#[derive(Clone)]
pub struct Tenure {
    pub history: History,
    pub origin: Origin,
    pub since: u64,
    pub keep_seconds: u64,
    pub secrets: Option<String>,
}

impl PartialEq for Tenure {
    fn eq(&self, other: &Self) -> bool {
        self.history.is_same(&other.history) && self.since == other.since
    }
}

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The newest.
    pub window: Option<Window>,
    pub oldest_copy: Option<Timestamp>,
    pub newest_copy: Option<Timestamp>,
    /// The newest copy lacks the secrets as they are now.
    pub lacks_secrets: bool,
    pub damage: Option<String>,
    /// Other databases' histories in the same path.
    pub strangers: Vec<String>,
}

impl Account {
    pub fn add_to(&self, live: &mut LiveStatus, now: Timestamp) {
        live.report.copy = self.copy.clone().map(Box::new);
        live.report.archive = self.shipping.as_ref().and_then(|shipping| shipping.archive(now)).map(Box::new);
        live.restorable_until = self.shipping.as_ref().and_then(Shipping::window).map(|window| floor(window.end));
    }

    pub fn metrics(&self, text: &mut String, now: Timestamp) {
        let Some(shipping) = &self.shipping else { return };
        let seconds = |time: Option<Timestamp>| time.map_or(0, |time| time.as_second().max(0) as u64);
        let (window, survey) = (shipping.window(), shipping.survey.as_ref());
        gauge(text, "holdfast_backup_problem", shipping.problem(now).is_some().into());
        gauge(text, "holdfast_backup_window_start_seconds", seconds(window.map(|it| it.start)));
        gauge(text, "holdfast_backup_window_end_seconds", seconds(window.map(|it| it.end)));
        gauge(text, "holdfast_backup_last_copy_seconds", seconds(survey.and_then(|it| it.newest_copy)));
        family(text, "holdfast_backup_log_gaps_total", "counter", [(String::new(), self.gaps)]);
    }
}

impl Shipping {
    /// Its start is a whole second, so that the time which people are shown can be restored.
    fn window(&self) -> Option<Window> {
        let window = self.survey.as_ref()?.window?;
        let start = Timestamp::from_second(window.start.as_second() + 1).ok()?;
        let end = if window.is_open { window.end.max(self.until) } else { window.end };
        Some(Window { start, end, ..window }).filter(|_| start <= end)
    }

    /// Nothing until there is something to say, so that a new primary does not first say that it has no backups.
    fn archive(&self, now: Timestamp) -> Option<Archive> {
        let (problem, survey, window) = (self.problem(now), self.survey.as_ref(), self.window());
        if problem.is_none() && (survey.is_none() || now.duration_since(self.until) > BEHIND) {
            return None;
        }
        let is_open = survey.and_then(|survey| survey.window).is_some_and(|window| window.is_open);
        let stands_still = !is_open || self.failure.is_some() || now.duration_since(self.until) > BEHIND;
        Some(Archive {
            history: self.tenure.as_ref().map(|tenure| tenure.history.id.clone()).unwrap_or_default(),
            start: window.map(|window| floor(window.start)),
            end: window.filter(|_| stands_still).map(|window| floor(window.end)),
            needs_copy: survey.is_some_and(|survey| !is_open || survey.lacks_secrets) && self.failure.is_none(),
            oldest_copy: survey.and_then(|survey| survey.oldest_copy).map(floor),
            problem,
        })
    }

    fn problem(&self, now: Timestamp) -> Option<Problem> {
        let failed = |message: String| Some(Problem::new(reason::ARCHIVING_FAILED, message));
        if let Some(cause) = &self.failure {
            return failed(format!("the log cannot be shipped, and is kept only while there is room: {cause}"));
        } else if now.duration_since(self.until.max(self.began)) > BEHIND {
            return failed("the log is written faster than it is shipped, or the bucket does not answer".into());
        } else if let Some(cause) = &self.upkeep_failure {
            return Some(Problem::new(
                reason::UPKEEP_FAILED,
                format!("old backups cannot be checked or deleted: {cause}"),
            ));
        }
        let survey = self.survey.as_ref()?;
        if let Some(damage) = &survey.damage {
            Some(Problem::new(
                reason::COPY_DAMAGED,
                format!("{damage}; put it back, or delete the copy or history that it belongs to"),
            ))
        } else if survey.oldest_copy.is_some() && survey.window.is_none_or(|window| !window.is_open) {
            let message =
                "a stretch of the log is lost, and no moment after it can be restored until the next base copy";
            Some(Problem::new(reason::LOG_GAP, message))
        } else if !survey.strangers.is_empty() {
            let message = format!(
                "another database has backups in the same path (history {}), so a restore must name one; give each \
                 its own holdfast.dev/backup-path, or delete the other's folder",
                survey.strangers.join(", ")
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

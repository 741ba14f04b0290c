//! Warnings about something that has happened, and that no later look would show.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_protocol::Problem;

use crate::clock;

/// Long enough for an alert to reach a person.
const SHOWN: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Notices {
    shown: Vec<(Problem, Duration)>,
    seen: BTreeSet<String>,
}

impl Notices {
    pub fn add(&mut self, notice: Option<Problem>) {
        let Some(notice) = notice else { return };
        tracing::warn!("{}: {}", notice.reason, notice.message);
        self.shown.retain(|(shown, _)| shown.reason != notice.reason);
        self.shown.push((notice, clock::now()));
    }

    /// For one whose evidence lasts.
    pub fn add_once(&mut self, notice: Problem) {
        let is_new = self.seen.insert(notice.message.clone());
        self.add(is_new.then_some(notice));
    }

    pub fn current(&self) -> impl Iterator<Item = &Problem> {
        self.shown.iter().filter(|(_, at)| clock::since(*at) < SHOWN).map(|(notice, _)| notice)
    }
}

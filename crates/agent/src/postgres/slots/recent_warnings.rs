//! Warnings about something that has happened, and that no later look would show.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_protocol::Problem;

use crate::clock;

/// Long enough for an alert to reach a person.
const SHOWN: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct RecentWarnings {
    shown: Vec<(Problem, Duration)>,
    seen: BTreeSet<String>,
}

impl RecentWarnings {
    pub fn add(&mut self, warning: Option<Problem>) {
        let Some(warning) = warning else { return };
        tracing::warn!("{}: {}", warning.reason, warning.message);
        self.shown.retain(|(shown, _)| shown.reason != warning.reason);
        self.shown.push((warning, clock::now()));
    }

    /// For one whose evidence lasts.
    pub fn add_once(&mut self, warning: Problem) {
        let is_new = self.seen.insert(warning.message.clone());
        self.add(is_new.then_some(warning));
    }

    pub fn current(&self) -> impl Iterator<Item = &Problem> {
        self.shown.iter().filter(|(_, at)| clock::since(*at) < SHOWN).map(|(warning, _)| warning)
    }
}

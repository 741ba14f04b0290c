//! What the supervisor remembers while its server is the primary of one term.

use std::time::Duration;

use holdfast_plan::election::CommitRule;

use super::checkpoints::Checkpoints;
use super::roles::Roles;
use crate::postgres::history::Timeline;
use crate::postgres::upgrade::statistics::Statistics;

#[derive(Default)]
pub struct Leadership {
    pub term: u64,
    pub lineage: Vec<Timeline>,
    /// The start of the WAL, and when that was looked up.
    pub oldest: Option<(u64, Duration)>,
    pub rule_since: Option<(CommitRule, Duration)>,
    pub roles: Roles,
    pub checkpoints: Checkpoints,
    pub statistics: Statistics,
    /// Commits skip their wait until the checkpointer has seen that there is one, which it may not for minutes.
    pub commits_wait: bool,
    pub stop_requested_at: Option<Duration>,
    pub observed_at: Duration,
}

impl Leadership {
    pub fn new(term: u64) -> Self {
        Self { term, ..Self::default() }
    }

    /// Call it with each rule that the server is given, however briefly.
    pub fn note_rule(&mut self, rule: &CommitRule) {
        self.commits_wait &= rule.acks > 0;
    }
}

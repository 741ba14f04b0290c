//! What the primary remembers during one term.

use std::collections::BTreeMap;

use super::ack_tracker::AckTracker;
use super::{CommitRule, Id, Moment};

#[derive(Clone, Debug, Default)]
pub(super) struct Leadership {
    pub backers: BTreeMap<Id, Backing>,
    /// Until when its last successful write to the Lease lets it serve.
    pub renewed_until: Option<Moment>,
    pub ack_tracker: AckTracker,
    pub leaving: Option<Leaving>,
    pub behind_since: BTreeMap<Id, Moment>,
    /// The end of the log when this rule took effect. Later commits obey it.
    pub rule_start: Option<(CommitRule, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Leaving {
    pub successor: Option<Id>,
    pub planned: bool,
    pub is_upgrade: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Backing {
    /// Until when it lets the primary serve.
    pub until: Moment,
    pub volume: u64,
    /// The backer promises whichever timeout it is asked for.
    pub is_adjustable: bool,
}

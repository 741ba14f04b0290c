//! What the primary remembers during one term.

use std::collections::BTreeMap;

use super::ack_tracker::AckTracker;
use super::{CommitRule, Id, Moment};

#[derive(Clone, Debug, Default)]
pub(super) struct Leadership {
    /// When each backer was last asked, and its volume.
    pub backers: BTreeMap<Id, (Moment, u64)>,
    /// When the last successful write to the Lease was sent.
    pub renewed: Option<Moment>,
    pub ack_tracker: AckTracker,
    pub leaving: Option<Leaving>,
    pub behind_since: BTreeMap<Id, Moment>,
    /// The end of the log when this rule took effect. Later commits obey it.
    pub rule_start: Option<(CommitRule, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Leaving {
    pub successor: Option<Id>,
    pub planned: bool,
}

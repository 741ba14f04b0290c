//! Where a rollout stands after a reconcile.

use std::fmt::Display;
use std::time::Duration;

use crate::issue::Issue;

/// Watches wake a reconcile for every change. These cover what changes with time alone.
const SOON: Duration = Duration::from_secs(1);
pub(super) const WHILE_WORKING: Duration = Duration::from_secs(5);
pub(super) const WHILE_STALLED: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub state: State,
    /// CamelCase: the step that was taken, or what is awaited.
    pub reason: String,
    pub message: String,
    /// The reason and note of the event for a step that was just taken.
    pub event: Option<(String, String)>,
    /// A step that the API server rejected, or else why Kubernetes cannot make or start a pod, from its events.
    pub failure: Option<Issue>,
    pub requeue: Option<Duration>,
}

/// Nearest to the manifest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Settled,
    Paused,
    /// It waits for another group, whose progress says more.
    Queued,
    /// It waits for a maintenance window.
    Deferred,
    Working,
    /// Waiting will not help.
    Stalled,
}

impl Progress {
    pub fn new(state: State, reason: impl Display, message: impl Into<String>) -> Self {
        let requeue = match state {
            State::Settled | State::Paused | State::Deferred => None,
            State::Queued | State::Working => Some(WHILE_WORKING),
            State::Stalled => Some(WHILE_STALLED),
        };
        Self { state, reason: reason.to_string(), message: message.into(), event: None, failure: None, requeue }
    }

    pub(super) fn rejected(issue: Issue) -> Self {
        Self { failure: Some(issue.clone()), ..Self::new(State::Stalled, issue.reason, issue.message) }
    }

    pub(super) fn soon(self) -> Self {
        Self { requeue: Some(SOON), ..self }
    }
}

//! What stands between a database and its manifest, for the status.

use std::fmt;

use holdfast_protocol::Capability;
use holdfast_runtime::Error;
use holdfast_runtime::findings::{Finding, Invalid};

use crate::reason::Reason;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub reason: Reason,
    pub message: String,
    /// It may pass with no edit, as when a Secret is applied a moment after its database.
    pub temporary: bool,
}

impl Issue {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, message: message.to_string(), temporary: false }
    }

    pub fn waiting(reason: Reason, message: impl fmt::Display) -> Self {
        Self { temporary: true, ..Self::new(reason, message) }
    }

    /// Puts this in `slot`, unless an earlier issue is there that is as grave.
    pub fn record_in(self, slot: &mut Option<Self>) {
        if slot.as_ref().is_none_or(|first| first.temporary && !self.temporary) {
            *slot = Some(self);
        }
    }
}

impl From<Invalid> for Issue {
    fn from(invalid: Invalid) -> Self {
        Self::new(Reason::InvalidSpec, invalid)
    }
}

impl From<&Error> for Issue {
    fn from(error: &Error) -> Self {
        match error {
            Error::NotOurs { .. } => Self::new(Reason::NameTaken, error),
            _ if error.is_lasting() => Self::new(Reason::RequestRefused, error),
            _ => Self::waiting(Reason::RequestFailed, format!("a request failed and will be tried again: {error}")),
        }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// A database's issues, gravest first.
#[derive(Clone, Debug, Default)]
pub struct Issues {
    /// An outage that only a person can end.
    pub emergency: Option<Issue>,
    /// Why the manifest cannot be acted on now. The database keeps serving as it is.
    pub refusal: Option<Issue>,
    /// What keeps the database from being ready even once its members are.
    pub unfinished: Option<Issue>,
    /// What is amiss without holding anything up.
    pub warnings: Vec<Issue>,
    pub ignored: Vec<Finding>,
    /// What the manifest calls for, and only an agent that has this capability gives.
    pub features: Vec<(Capability, &'static str)>,
}

impl Issues {
    /// The first refusal stands, unless it is a mere wait.
    pub fn refuse(&mut self, issue: Issue) {
        issue.record_in(&mut self.refusal);
    }
}

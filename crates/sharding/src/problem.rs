//! A problem that the status reports.

use crate::reason;

/// The reason and message of a condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<holdfast_runtime::Error> for Problem {
    fn from(error: holdfast_runtime::Error) -> Self {
        match error.code() {
            Some(403) => Self::new(reason::FORBIDDEN, format!("{error}; see the chart's value sharding.apiGroups")),
            Some(400 | 422) => Self::new(reason::REJECTED, error.message()),
            _ => Self::new(reason::UNAVAILABLE, error.message()),
        }
    }
}

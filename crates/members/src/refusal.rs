use std::fmt;

use holdfast_runtime::Error;
use holdfast_runtime::findings::Invalid;

/// Why a manifest cannot be acted on now. The database keeps serving as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
    /// It may pass with no edit, as when a Secret is applied a moment after its database.
    pub temporary: bool,
}

impl Refusal {
    pub fn new(reason: &'static str, message: impl fmt::Display) -> Self {
        Self { reason, message: message.to_string(), temporary: false }
    }

    pub fn waiting(reason: &'static str, message: impl fmt::Display) -> Self {
        Self { temporary: true, ..Self::new(reason, message) }
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::new("InvalidSpec", invalid)
    }
}

impl From<&Error> for Refusal {
    fn from(error: &Error) -> Self {
        match error {
            Error::NotOurs { .. } => Self::new("NameTaken", error),
            _ if error.is_lasting() => Self::new("RequestRefused", error),
            _ => Self::waiting("RequestFailed", format!("a request failed and will be tried again: {error}")),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

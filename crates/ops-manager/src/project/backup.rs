//! A database's backup job in Ops Manager.

use holdfast_protocol::Sensitive;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enabled,
    #[default]
    Disabled,
    Terminated,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Backup {
    pub mode: Mode,
    /// By the API's names. What it lacks stays as Ops Manager has it.
    pub schedule: Map<String, Value>,
    pub labels: Vec<String>,
    pub kmip: Option<Kmip>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Kmip {
    /// The Secret with the client's certificate, which Ops Manager's pods mount.
    pub secret: String,
    pub password: Option<Sensitive>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BackupState {
    /// Ops Manager's word, such as `STARTED`.
    pub status: String,
    pub has_snapshot: bool,
}

pub const STARTED: &str = "STARTED";

pub fn kmip_secret(prefix: &str, database: &str) -> String {
    if prefix.is_empty() { format!("{database}-kmip-client") } else { format!("{prefix}-{database}-kmip-client") }
}

impl Mode {
    /// The status to ask for. A job is stopped before it is terminated, and Ops Manager passes through others by itself.
    pub(crate) fn next(self, status: &str) -> Option<&'static str> {
        match (self, status) {
            (Self::Enabled, "INACTIVE" | "STOPPED") => Some(STARTED),
            (Self::Disabled | Self::Terminated, STARTED) => Some("STOPPED"),
            (Self::Terminated, "STOPPED") => Some("TERMINATING"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_terminated_deletes_snapshots_and_only_those_of_a_stopped_job() {
        let statuses = ["INACTIVE", "PROVISIONING", "STARTED", "STOPPED", "TERMINATING"];
        for (mode, want) in [
            (Mode::Enabled, [Some("STARTED"), None, None, Some("STARTED"), None]),
            (Mode::Disabled, [None, None, Some("STOPPED"), None, None]),
            (Mode::Terminated, [None, None, Some("STOPPED"), Some("TERMINATING"), None]),
        ] {
            assert_eq!(statuses.map(|status| mode.next(status)), want, "{mode:?}");
        }
    }
}

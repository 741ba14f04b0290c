//! The `ShardConfiguration` API and its controller, the manager, which labels each object with its shard.
//!
//! `placement` decides where a key belongs, `roster` which pod has which index, and `handoff` which write brings an
//! object nearer to its place. All three are pure. A `worker` for each configuration feeds them from its watches.

pub mod api;
mod census;
mod handoff;
mod ledger;
mod manager;
mod metrics;
mod placement;
mod roster;
mod status;
mod watch;
mod worker;

pub use manager::{keep_configuration, run};
pub use metrics::Metrics;

/// A shard's position in `status.controllers[].pods`.
type Index = u16;

/// Something that a person should know of, as a condition words it.
#[derive(Clone, Debug, PartialEq)]
struct Problem {
    reason: &'static str,
    message: String,
}

impl Problem {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<holdfast_runtime::Error> for Problem {
    fn from(error: holdfast_runtime::Error) -> Self {
        match error.code() {
            Some(403) => Self::new("Forbidden", format!("{error}; see the chart's value sharding.apiGroups")),
            Some(400 | 422) => Self::new("Rejected", error.message()),
            _ => Self::new("Unavailable", error.message()),
        }
    }
}

//! The `ShardConfiguration` API and its controller, the manager, which labels each object with its shard.
//!
//! `placement` decides which shard a key belongs to, `pod_index` which pod is which shard, and `handoff` which write
//! moves an object towards its shard. All three are pure. A `worker` for each configuration feeds them from its watches.

pub mod api;
mod counts;
mod handoff;
mod manager;
mod metrics;
mod object;
mod placement;
mod pod_index;
mod problem;
mod reason;
mod status;
mod tracker;
mod watch;
mod worker;

pub use manager::{keep_configuration, run};
pub use metrics::Metrics;

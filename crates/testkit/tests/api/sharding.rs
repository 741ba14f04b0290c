//! The shard manager. A cluster has only one, so these tests run alone.

mod fleet;
mod handoff;
mod troubles;
mod workloads;

//! Benchmarks. Each prints its figures, then fails if one misses its target.

mod budgets;
mod failover;
mod patroni;
mod sharding;
mod targets;

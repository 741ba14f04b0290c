//! Benchmarks. Each prints its figures, then fails if one misses its target.

mod audit;
mod budgets;
mod failover;
mod mongodb;
mod patroni;
mod process;
mod sharding;
mod targets;

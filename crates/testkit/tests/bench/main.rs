//! Benchmarks. Each prints its figures, then fails if one misses its target.

mod audit;
mod backup;
mod budgets;
mod failover;
mod mongodb;
mod patroni;
mod pgbackrest;
mod process;
mod sharding;
mod targets;

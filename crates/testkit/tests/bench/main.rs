//! Benchmarks. Each prints its figures, then fails if one misses its target.

mod access;
mod backup;
mod budgets;
mod failover;
mod mongodb;
mod patroni;
mod pgbackrest;
mod sharding;
mod upgrade;

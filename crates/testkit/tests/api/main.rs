//! The operator against a real control plane with no nodes. Each test runs an operator of its own, under the chart's
//! RBAC, and plays the part of the kubelets and agents.

mod backups;
mod budgets;
mod deletion;
mod disturbances;
mod engines;
mod fleet;
mod harness;
mod nonsense;
mod obstacles;
mod others;
mod ownership;
mod plans;
mod proxies;
mod rebuilds;
mod refusals;
mod replica_sets;
mod secrets;
mod sharding;
mod tenants;
mod versions;
mod workloads;

//! What Holdfast does for its users, on real nodes and under the chart's RBAC.

mod checks;
mod cli;
mod configuration;
mod lifecycle;
mod mirror;
mod monitoring;
mod pitfalls;
mod serving;
mod sharding;
mod tls;

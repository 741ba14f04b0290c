//! Standby clusters in one Kubernetes cluster. The suites `backups` and `clusters` have one test more each.

mod cutover;
mod mistakes;
#[allow(dead_code, reason = "the benchmarks use the rest")]
#[path = "../bench/patroni.rs"]
mod patroni;
mod patroni_cutover;

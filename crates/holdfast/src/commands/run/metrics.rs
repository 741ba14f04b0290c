//! The metrics that every replica of the operator has.

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// With the gauge that says whether this replica leads.
pub fn registry(leading: bool) -> (Registry, Gauge) {
    let mut registry = Registry::default();
    let leader = Gauge::default();
    leader.set(leading.into());
    registry.register("holdfast_build", "The operator's version", Info::new([("version", VERSION)]));
    registry.register("holdfast_leader", "Whether this replica is the leader", leader.clone());
    (registry, leader)
}

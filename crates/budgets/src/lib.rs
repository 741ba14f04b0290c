//! The `PDBPolicy` API and its controller, which keeps one disruption budget for each workload.
//!
//! `resolve` decides a workload's class and limit. `plan` does so for a whole namespace, because budgets must not
//! overlap, and lists the writes. Both are pure, and serve the controller and `explain` alike.

pub mod api;
mod breaker;
pub mod budget;
mod change;
mod controller;
pub mod drain;
pub mod limit;
mod metrics;
pub mod plan;
pub mod policy;
mod reason;
pub mod resolve;
pub mod selector;
mod settings;
mod status;
pub mod traces;
pub mod workload;

pub use controller::run;
pub use metrics::Metrics;
pub use settings::Settings;

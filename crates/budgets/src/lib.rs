//! The `PDBPolicy` API and its controller, which keeps one disruption budget for each workload.
//!
//! `resolve` decides a workload's class and figure. `plan` does so for a whole namespace, because budgets must not
//! overlap, and lists the writes. Both are pure, and serve the controller and `explain` alike.

pub mod api;
mod breaker;
pub mod budget;
mod controller;
pub mod drain;
pub mod limit;
mod metrics;
pub mod plan;
pub mod policy;
pub mod resolve;
pub mod selector;
mod status;
pub mod traces;
pub mod window;
pub mod workload;

use std::hash::{DefaultHasher, Hash, Hasher};

use holdfast_runtime::lock;

pub use controller::run;
pub use metrics::Metrics;

/// The administrator's choices.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// The namespaces whose policies reach other namespaces. `*` stands for all.
    pub trusted: Vec<String>,
    /// Keeps a figure even where it allows no eviction.
    pub literal: bool,
    /// The CRDs of further kinds of workload.
    pub workloads: Vec<String>,
}

impl Settings {
    fn trusts(&self, namespace: &str) -> bool {
        self.trusted.iter().any(|trusted| trusted == namespace || trusted == "*")
    }
}

/// An object's resource version. It takes no part in comparisons, so that a new version alone wakes nothing.
#[derive(Clone, Debug, Default)]
struct Version(Option<String>);

impl PartialEq for Version {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// For comparisons within one process.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

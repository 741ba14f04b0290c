//! The controller's flags.

/// The administrator's choices.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// The namespaces whose policies reach other namespaces. `*` stands for all.
    pub trusted: Vec<String>,
    /// Keeps a limit even where it allows no eviction.
    pub literal: bool,
    /// The CRDs of further kinds of workload.
    pub workloads: Vec<String>,
}

impl Settings {
    pub(crate) fn trusts(&self, namespace: &str) -> bool {
        self.trusted.iter().any(|trusted| trusted == namespace || trusted == "*")
    }
}

//! How the administrator set the operator up.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Empty means all.
    pub namespaces: Vec<String>,
    pub images: Images,
    pub rebuilds: Rebuilds,
}

/// How members are rebuilt whose volume went with its node. The default rebuilds none.
#[derive(Clone, Debug, Default)]
pub struct Rebuilds {
    /// How many at once, in all databases.
    pub limit: usize,
    /// For how long the node must have been gone.
    pub grace: Duration,
    /// The Lease that holds the slots, in the operator's own namespace.
    pub lease: String,
}

/// None of these is set of a revision: a change reaches each pod at its next restart.
#[derive(Clone, Debug, Default)]
pub struct Images {
    pub agent: String,
    /// Replaces `docker.io`.
    pub registry: Option<String>,
    /// For Postgres, by `spec.version`: a `sha256:` digest of the official image, or another image altogether.
    pub overrides: BTreeMap<String, String>,
    /// The same for mongod.
    pub mongodb: BTreeMap<String, String>,
    /// The repository of Ops Manager's image.
    pub ops_manager: Option<String>,
    /// Names of Secrets in each database's namespace.
    pub pull_secrets: Vec<String>,
}

impl Images {
    /// The image `repository:tag` of Docker Hub or its mirror, unless `pin` is a digest or another image.
    pub fn official(&self, repository: &str, tag: &str, pin: Option<&String>) -> String {
        let registry = self.registry.as_deref().filter(|registry| !registry.is_empty()).unwrap_or("docker.io");
        let official = format!("{}/{repository}:{tag}", registry.trim_end_matches('/'));
        match pin {
            Some(digest) if digest.starts_with("sha256:") => format!("{official}@{digest}"),
            Some(image) => image.clone(),
            None => official,
        }
    }
}

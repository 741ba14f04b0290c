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

/// What differs between Kubernetes clusters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    pub cluster_domain: String,
    /// Admission gives each pod its user and groups, and refuses others, as OpenShift does.
    pub assigns_user_ids: bool,
}

impl Platform {
    pub const USUAL_DOMAIN: &str = "cluster.local";

    /// The user for pods of an image that is made to run as `uid`. Absent where the platform chooses.
    pub fn default_user(&self, uid: i64) -> Option<i64> {
        (!self.assigns_user_ids).then_some(uid)
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self { cluster_domain: Self::USUAL_DOMAIN.into(), assigns_user_ids: false }
    }
}

/// The images, and what they run on. None of this is part of a member's revision: a change reaches each pod at its next
/// restart.
#[derive(Clone, Debug, Default)]
pub struct Images {
    pub platform: Platform,
    pub agent: String,
    /// Replaces each image's own registry.
    pub registry: Option<String>,
    /// For Postgres, by `spec.version`: a `sha256:` digest of the official image, or another image altogether.
    pub overrides: BTreeMap<String, String>,
    /// The same for mongod.
    pub mongodb: BTreeMap<String, String>,
    /// The same for PgBouncer.
    pub pgbouncer: BTreeMap<String, String>,
    /// The repository of Ops Manager's image.
    pub ops_manager: Option<String>,
    /// That of MongoDB's own agent, with or without its tag.
    pub mongodb_agent: Option<String>,
    /// Names of Secrets in each database's namespace.
    pub pull_secrets: Vec<String>,
}

impl Images {
    /// The image `repository:tag` of Docker Hub or its mirror, unless `pin` is a digest or another image.
    pub fn official(&self, repository: &str, tag: &str, pin: Option<&String>) -> String {
        self.published("docker.io", repository, tag, pin)
    }

    /// The same for an image whose home is another registry.
    pub fn published(&self, home: &str, repository: &str, tag: &str, pin: Option<&String>) -> String {
        let registry = self.registry.as_deref().filter(|registry| !registry.is_empty()).unwrap_or(home);
        let official = format!("{}/{repository}:{tag}", registry.trim_end_matches('/'));
        match pin {
            Some(digest) if digest.starts_with("sha256:") => format!("{official}@{digest}"),
            Some(image) => image.clone(),
            None => official,
        }
    }
}

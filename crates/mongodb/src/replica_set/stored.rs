//! The content of the bundle's Secret.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::Bundled;
use holdfast_protocol::mongodb::{Bundle, Config};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::feature_version;
use super::set::SetState;

/// The agents' bundle, with what the operator must remember beside it.
///
/// A cluster or a Secret is listed before anything is made for it, and until that is seen to be gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StoredBundle {
    #[serde(flatten)]
    pub bundle: Bundle,
    /// Of the resource that last wrote this.
    #[serde(rename = "life")]
    pub resource_uid: String,
    pub spans_clusters: bool,
    /// A copy of the clusters' indexes, in case their ConfigMap is lost.
    pub indexes: BTreeMap<String, u16>,
    /// The member clusters that may hold objects of ours.
    pub occupied: BTreeSet<String>,
    /// The connection Secrets that may exist, by namespace and name.
    pub exported: BTreeSet<(String, String)>,
    /// On config servers: the versions that the cluster's servers may run. Empty until all of it has been healthy.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub versions: BTreeSet<String>,
}

impl Bundled for StoredBundle {
    type Config = Config;

    fn version(&self) -> u32 {
        self.bundle.version
    }

    fn digest_mut(&mut self) -> &mut String {
        &mut self.bundle.digest
    }

    fn config(&self, revision: &str) -> Option<&Config> {
        self.bundle.config(revision)
    }

    fn urgent_part(&self) -> impl Serialize {
        self.as_founded()
    }
}

impl StoredBundle {
    /// An agent that runs has seen the set founded, so only later ones need to be told.
    fn as_founded(&self) -> Self {
        let mut stored = self.clone();
        stored.bundle.founded = true;
        stored
    }

    /// Raises the serial number if this differs from `previous`. The clock keeps it rising if that was lost.
    pub fn advance_serial(&mut self, previous: &Self, now: Timestamp) {
        if self.as_founded() != previous.as_founded() {
            self.bundle.serial = (previous.bundle.serial + 1).max(now.as_second());
        }
    }

    /// Whether the replica set has existed. A resource that is applied anew, with no data left anywhere, starts afresh.
    pub fn is_bootstrapped(&self, resource_uid: &str, sets: &[SetState]) -> bool {
        let mut claims = sets.iter().flat_map(|set| &set.children.claims);
        claims.any(|claim| feature_version::format_of(claim).is_some())
            || self.bundle.founded && self.resource_uid == resource_uid
    }
}

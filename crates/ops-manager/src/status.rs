//! The status of a `MongoDBOpsManager`. It holds nothing that changes at rest.

use holdfast_reconciler::Issue;
use holdfast_reconciler::status::Summary;
use holdfast_runtime::crd::sections;
use holdfast_runtime::shorten;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LONGEST_MESSAGE: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Failed,
    Disabled,
    Unsupported,
}

sections! {
    /// What the operator last saw.
    pub struct OpsManagerStatus {
        /// The application.
        pub ops_manager: ApplicationStatus,
        /// The Application Database. `primary`, `members` and `failovers` beside this part are also about it.
        pub application_database: DatabaseStatus,
        /// The Backup Daemons and the stores.
        pub backup: BackupStatus,
        /// The generation of the spec that this status describes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        #[serde(flatten)]
        pub summary: Summary,
    }

    pub struct ApplicationStatus {
        #[serde(flatten)]
        pub part: PartStatus,
        /// The pods that are ready.
        pub replicas: u32,
        /// The application's address inside the cluster, or `spec.opsManagerURL`.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub url: String,
        /// The same count for each member cluster.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub cluster_status_list: Vec<ClusterReplicas>,
    }

    pub struct DatabaseStatus {
        #[serde(flatten)]
        pub part: PartStatus,
        /// The members of the replica set.
        pub members: u32,
        /// The featureCompatibilityVersion of the data.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub feature_compatibility_version: String,
        /// The members in each member cluster.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub cluster_status_list: Vec<ClusterMembers>,
        /// The member clusters that could each be lost, and leave a majority.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub survives_loss_of: Vec<String>,
    }

    pub struct BackupStatus {
        #[serde(flatten)]
        pub part: PartStatus,
        /// The daemons that are ready in each member cluster.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub cluster_status_list: Vec<ClusterReplicas>,
    }

    pub struct PartStatus {
        /// `Running` once this part is as the spec asks, and `Failed` when that takes a person.
        pub phase: Phase,
        /// What is awaited, or what is wrong.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// When the phase last changed.
        pub last_transition: String,
        /// The generation of the spec that this part describes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        /// The version that ran when the phase was last `Running`.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub version: String,
        /// The objects that this part waits for.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub resources_not_ready: Vec<NotReady>,
        /// The StatefulSets whose claims are growing.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub pvc: Vec<ClaimStatus>,
        /// What is amiss without holding anything up.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub warnings: Vec<String>,
    }

    pub struct NotReady {
        /// The object's kind.
        pub kind: String,
        /// The object's name.
        pub name: String,
        /// What it lacks.
        pub message: String,
        /// Why its pods cannot run.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub errors: Vec<ResourceError>,
    }

    pub struct ResourceError {
        /// The cause in one word.
        pub reason: String,
        /// The cause in full.
        pub message: String,
    }

    pub struct ClaimStatus {
        /// `PVC Resize - PVC Is Resizing`.
        pub phase: String,
        /// The StatefulSet that the claims belong to.
        pub statefulset_name: String,
    }

    pub struct ClusterReplicas {
        /// The member cluster.
        pub cluster_name: String,
        /// Its pods that are ready.
        pub replicas: u32,
    }

    pub struct ClusterMembers {
        /// The member cluster.
        pub cluster_name: String,
        /// Its members.
        pub members: u32,
    }
}

impl Phase {
    /// The phase of a part that this issue holds up.
    pub fn of(issue: Option<&Issue>) -> Self {
        match issue {
            None => Self::Running,
            Some(issue) if issue.temporary => Self::Pending,
            Some(_) => Self::Failed,
        }
    }
}

impl PartStatus {
    /// This observation as the successor of `previous`: the time moves with the phase, and the version when `Running`.
    pub fn after(self, previous: &Self, generation: Option<i64>, now: Timestamp) -> Self {
        let is_same = self.phase == previous.phase && !previous.last_transition.is_empty();
        let now = now.strftime("%FT%TZ").to_string();
        Self {
            message: shorten(&self.message, LONGEST_MESSAGE),
            last_transition: if is_same { previous.last_transition.clone() } else { now },
            observed_generation: generation,
            version: if self.phase == Phase::Running { self.version } else { previous.version.clone() },
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_moves_with_the_phase_and_the_version_only_when_running() {
        let seen = |previous: &PartStatus, phase, version: &str, second| {
            let part = PartStatus { phase, version: version.into(), ..PartStatus::default() };
            part.after(previous, Some(1), Timestamp::from_second(second).unwrap())
        };
        let running = seen(&PartStatus::default(), Phase::Running, "7.0.1", 1);
        assert_eq!(seen(&running, Phase::Running, "7.0.1", 2), running);
        let upgrading = seen(&running, Phase::Pending, "8.0.1", 3);
        assert_eq!((&*upgrading.version, &*upgrading.last_transition), ("7.0.1", "1970-01-01T00:00:03Z"));
    }
}

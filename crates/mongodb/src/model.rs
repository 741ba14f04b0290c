//! A replica set as a valid manifest describes it. Every kind comes to this, and so does each part of a sharded
//! cluster.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::mongodb::sharding::ClusterRole;
use holdfast_protocol::mongodb::{Config, CustomRole, Name};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec, ServiceSpec};

use crate::validate::workload::{DATABASE, MONGOD};

pub const MAX_MEMBERS: u32 = 50;
pub const MAX_VOTERS: u32 = 7;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplicaSet {
    pub kind: ResourceKind,
    /// The replica set's name, and the stem of its objects' names.
    pub name: String,
    pub version: Version,
    pub feature_version: FeatureVersion,
    /// The headless Service, if the manifest names it.
    pub service: Option<String>,
    pub cluster_domain: String,
    /// One with no cluster's name, or one for each entry of `clusterSpecList`.
    pub placements: Vec<Placement>,
    pub arbiters: u32,
    /// By ordinal. Empty unless the members have horizons.
    pub arbiter_horizons: Vec<BTreeMap<String, String>>,
    pub config: Config,
    pub tls: Option<Tls>,
    pub users: Vec<User>,
    pub roles: Vec<CustomRole>,
    pub exclusive_users: bool,
    /// Users whose own objects are invalid. They stay as they are.
    pub kept_users: Vec<Name>,
    pub prometheus: Option<Prometheus>,
    pub monitor: Option<Monitor>,
    /// The pods whose servers stay stopped.
    pub disabled: BTreeSet<String>,
}

impl ReplicaSet {
    /// The member clusters that the manifest names.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.placements.iter().filter_map(|placement| placement.cluster.as_deref())
    }

    pub fn spans_clusters(&self) -> bool {
        self.clusters().next().is_some()
    }

    /// The data is on claims, and not on volumes that die with their pods.
    pub fn is_durable(&self) -> bool {
        let mut claims = self.placements.iter().flat_map(|placement| &placement.workload.claims);
        claims.any(|claim| matches!(claim.metadata.name.as_deref(), Some("data" | "data-volume")))
    }
}

/// MongoDB's own agent beside each server, for Ops Manager's monitoring and backup.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Monitor {
    pub image: String,
    /// It need not exist yet.
    pub secret: String,
    /// The manifest asks for it, so it comes with a rollout, and not at each pod's next restart.
    pub is_asked: bool,
}

/// The user that it logs in as, in `admin`. Each shard has it too.
pub const MONITOR_USER: &str = "mms-automation";

/// The resource that describes a replica set. It decides names, labels and volumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResourceKind {
    #[default]
    Community,
    ApplicationDatabase,
    /// A `MongoDB`.
    Deployment(Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It is not sharded.
    Whole,
    ConfigServers,
    Shard(u32),
    /// They are no replica set, but have the same kind of pods, certificates and keys.
    Routers,
}

impl ResourceKind {
    pub fn cluster_role(self) -> Option<ClusterRole> {
        match self {
            Self::Deployment(Part::ConfigServers) => Some(ClusterRole::ConfigServer),
            Self::Deployment(Part::Shard(_)) => Some(ClusterRole::Shard),
            Self::Deployment(Part::Routers) => Some(ClusterRole::Router),
            _ => None,
        }
    }

    pub fn is_routers(self) -> bool {
        self == Self::Deployment(Part::Routers)
    }

    /// Each user is an object with a status of its own.
    pub fn has_separate_users(self) -> bool {
        matches!(self, Self::Deployment(_))
    }

    /// The container that holds the agent and the server.
    pub const fn container(self) -> &'static str {
        if let Self::Deployment(_) = self { DATABASE } else { MONGOD }
    }

    /// Where the replica set's fields are in the manifest.
    pub fn field(self) -> &'static str {
        match self {
            Self::Community | Self::Deployment(_) => "spec",
            Self::ApplicationDatabase => "spec.applicationDatabase",
        }
    }

    /// Where the manifest gives the size of a member's volume.
    pub const fn size_field(self) -> &'static str {
        match self {
            Self::Community => "the size in spec.statefulSet.spec.volumeClaimTemplates",
            Self::ApplicationDatabase => "the size in spec.applicationDatabase.podSpec.persistence",
            Self::Deployment(Part::ConfigServers) => "the size in spec.configSrvPodSpec.persistence",
            Self::Deployment(Part::Shard(_)) => "the size in the persistence of spec.shardPodSpec, or of its override",
            Self::Deployment(_) => "the size in the persistence of its podSpec",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub series: Series,
    pub patch: u32,
    /// As written after the dash, such as `ent` or `ubi8`.
    pub suffix: Option<String>,
}

/// A release series or a featureCompatibilityVersion, such as 8.0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series(pub u32, pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FeatureVersion {
    /// The first server's, until the manifest says otherwise.
    #[default]
    Unchanged,
    AlwaysMatchVersion,
    Pinned(Series),
}

/// The members in one Kubernetes cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Absent for the operator's own cluster.
    pub cluster: Option<String>,
    pub members: u32,
    /// By ordinal. It may be shorter than the members.
    pub options: Vec<MemberOptions>,
    pub workload: Workload,
    pub external: Option<ExternalAccess>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberOptions {
    pub votes: Option<bool>,
    pub priority: Option<f64>,
    pub tags: BTreeMap<String, String>,
    pub horizons: BTreeMap<String, String>,
}

/// What the user asks of a StatefulSet. It holds none of Holdfast's defaults, because revisions hash it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The original operator's other containers have been absorbed or dropped.
    pub template: PodTemplateSpec,
    /// Every claim template, with its default size where the user gave none.
    pub claims: Vec<PersistentVolumeClaim>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExternalAccess {
    pub domain: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    /// Holds `tls.crt` and `tls.key`.
    pub secret: String,
    pub ca: KeyRef,
    pub ca_in_secret: bool,
    /// Clients may do without.
    pub optional: bool,
}

/// One key of a Secret or a ConfigMap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyRef {
    /// The manifest's field, for messages.
    pub field: String,
    pub name: String,
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub name: Name,
    pub roles: Vec<Name>,
    /// Absent in `$external`.
    pub login: Option<Login>,
    pub connection: Option<Connection>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Login {
    pub password: KeyRef,
    /// The password's Secret is ours to make.
    pub generated: bool,
    /// The whole name of the Secret that keeps the user's SCRAM keys.
    pub scram_secret: String,
}

/// A user's connection-string Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Connection {
    pub secret: String,
    /// Absent for the database's own.
    pub namespace: Option<String>,
    pub annotations: BTreeMap<String, String>,
    /// The user's over the resource's, not yet escaped.
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prometheus {
    pub username: String,
    pub password: KeyRef,
    pub path: String,
    /// Holds `tls.crt` and `tls.key`.
    pub tls_secret: Option<String>,
}

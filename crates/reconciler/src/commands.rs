//! What the binary's commands ask of an engine, beyond what the reconciler does. All of it is pure.

mod unserved;

use std::collections::BTreeMap;

use holdfast_runtime::object::Object;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, PodTemplateSpec};
use serde_json::Value;

pub use self::unserved::{Advice, Remedy, Unserved, group_and_kind};
use crate::engine::Engine;
use crate::issue::Issue;
use crate::reason::Reason;
use crate::settings::Images;

pub trait Commands: Engine {
    const PROFILE: Profile;
    /// Absent unless `takeover-check` knows what the kind's original operator leaves.
    const TAKEOVER: Option<crate::takeover::Takeover<Self>> = None;

    /// Its CRD and admission policies.
    fn definitions() -> Vec<Value>;

    /// Templates that have every image that the manifest's pods would run.
    fn pod_templates(object: &Object<Self>, model: &Self::Model, images: &Images) -> Vec<PodTemplateSpec>;

    /// The members' StatefulSets. Unlike [`Engine::member_sets`] it must serve in an emergency: with an invalid spec,
    /// a member cluster that does not answer, and a user who may only read the database and its pods.
    fn sets(object: &Object<Self>, inputs: &SetInputs) -> Result<Vec<SetInfo>, Issue>;

    /// What [`sets`](Self::sets) needs to have read.
    fn set_source(_database: &str) -> SetSource {
        SetSource::Spec
    }

    /// The names that a database may have, given that of one of its StatefulSets.
    fn databases_of_set(set: &str) -> Vec<&str> {
        vec![set]
    }

    /// The member clusters that a spec names, whether or not it is valid.
    fn member_clusters(_spec: &Value) -> Vec<String> {
        Vec::new()
    }

    fn redundancy(_model: &Self::Model) -> Redundancy {
        Redundancy::default()
    }

    /// The content of [`Profile::config_file`], by rack.
    fn config_files(_model: &Self::Model) -> Vec<(u32, String)> {
        Vec::new()
    }
}

/// What is fixed about an engine's kind. Fields of the manifest are given by their paths under `spec`.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// For `KIND/NAME`. It is the CRD's short name, where that has one.
    pub short_name: &'static str,
    pub replication: Replication,
    /// The sections of its status that each have a phase, the database's first.
    pub status_sections: &'static [&'static str],
    /// What `status` shows as the version.
    pub version_field: &'static str,
    pub replicas_field: &'static str,
    /// It pauses rollouts, as the annotation does.
    pub pause_field: Option<&'static str>,
    /// They name what only one database can have, so a restore under another name leaves them out.
    pub exclusive_fields: &'static [&'static str],
    /// They name scripts that fill a new database, so every restore leaves them out.
    pub init_script_fields: &'static [&'static str],
    pub image_flag: Option<ImageFlag>,
    /// The name of the server's configuration file, if `render` can print it.
    pub config_file: Option<&'static str>,
    pub psql: Option<Psql>,
    /// The container in which `mongosh` runs.
    pub mongosh_container: Option<&'static str>,
    /// Fields that older manifests have, each with what to write in its place.
    pub renamed_fields: &'static [(&'static str, &'static str)],
    /// Fields of the spec that still work, each with its name in the newest API version.
    pub older_names: &'static [(&'static str, &'static str)],
    /// Recognizes the original operator's other kinds, and those of the tools around it.
    pub unserved: fn(&Value) -> Option<Unserved>,
}

impl Profile {
    pub const fn new(short_name: &'static str, replication: Replication) -> Self {
        Self {
            short_name,
            replication,
            status_sections: &[],
            version_field: "version",
            replicas_field: "replicas",
            pause_field: None,
            exclusive_fields: &[],
            init_script_fields: &[],
            image_flag: None,
            config_file: None,
            psql: None,
            mongosh_container: None,
            renamed_fields: &[],
            older_names: &[],
            unserved: |_| None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replication {
    /// The agents elect a primary, and the standbys stream its WAL.
    Streaming,
    /// The servers elect a primary by majority.
    ReplicaSet,
    /// There is no primary: every member takes writes.
    Peers,
    /// It holds no data.
    None,
}

/// The flag of `run` and `images` that chooses the engine's image.
#[derive(Clone, Copy, Debug)]
pub struct ImageFlag {
    pub name: &'static str,
    pub help: &'static str,
    pub value: ImageValue,
}

#[derive(Clone, Copy, Debug)]
pub enum ImageValue {
    /// `VERSION=IMAGE`, which may be repeated.
    Pin { parse_version: fn(&str) -> Result<String, String>, pins: fn(&mut Images) -> &mut BTreeMap<String, String> },
    /// An image without its tag.
    Repository { env: &'static str, repository: fn(&mut Images) -> &mut Option<String> },
}

/// How to open psql as the superuser in a member's pod.
#[derive(Clone, Copy, Debug)]
pub struct Psql {
    pub container: &'static str,
    pub socket_directory: &'static str,
    pub username: &'static str,
}

/// The data of which a manifest keeps only one copy, however many members it has.
#[derive(Clone, Debug, Default)]
pub struct Redundancy {
    /// Some of it would go with a member's volume.
    pub has_single_copies: bool,
    /// What exists only in one member's memory, such as "the namespace cache".
    pub lost_on_restart: Option<String>,
}

/// One of a database's StatefulSets, whether or not it exists.
#[derive(Clone, Debug, Default)]
pub struct SetInfo {
    pub name: String,
    /// Absent for the cluster that holds the database object.
    pub cluster: Option<String>,
    /// Reports and requests name a member by this plus its ordinal.
    pub first_number: u32,
    pub replicas: u32,
    /// Selects its pods and claims.
    pub selector: BTreeMap<String, String>,
    /// In a database of several replication groups: the one that it belongs to.
    pub part: Option<String>,
}

/// Where the list of a database's StatefulSets comes from, besides its spec.
pub enum SetSource {
    Spec,
    ConfigMap(String),
    /// Those that have the database's labels.
    StatefulSets,
}

/// What a [`SetSource`] asked for.
#[derive(Default)]
pub struct SetInputs {
    pub config_map: Option<ConfigMap>,
    pub stateful_sets: Vec<StatefulSet>,
}

/// A number of members in a spec that has not been validated.
pub fn member_count(value: &Value) -> Option<u32> {
    value.as_u64().map(|count| count.try_into().unwrap_or(u32::MAX))
}

/// Whether the reason of a `Stalled` condition says that the operator has not accepted the manifest.
pub fn is_refusal(reason: &str) -> bool {
    use Reason::*;
    const REFUSALS: &[Reason] = &[
        AdministratorRefused,
        ApiKeyRefused,
        ChangeRefused,
        DeletionRefused,
        HostChangeRefused,
        InvalidAnnotation,
        InvalidBundle,
        InvalidCertificate,
        InvalidConfigMap,
        InvalidPolicy,
        InvalidSecret,
        InvalidSpec,
        InvalidState,
        NodeBlockRefused,
        OpsManagerRefused,
        ReferenceRefused,
        Refused,
        RequestRefused,
        ScaleInRefused,
        StorageTypeRefused,
        TlsChangeRefused,
        TopologyChangeRefused,
        UsernameChangeRefused,
        VersionChangeRefused,
        VolumeShrinkRefused,
    ];
    REFUSALS.iter().any(|refusal| refusal.as_str() == reason)
}

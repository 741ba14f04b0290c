//! A spec that has passed validation, with the API's defaults filled in.
//!
//! Templates hold the user's input alone, without Holdfast's defaults, so that a revision can hash them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use holdfast_protocol::postgres::{ClientAuth, ElectionTiming, Synchronous};
use holdfast_protocol::tuning::Tuning;
use holdfast_reconciler::Images;
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Finding;
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaimSpec, PodSpec, ServiceSpec, Volume};
use serde::Serialize;

use super::Version;
use crate::api::spec::{
    DeletionPolicy, IssuerRef, KeyEncoding, Metadata, MonitorAgent, ServiceAlias, SslMode, Subject,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    pub name: String,
    /// Empty for a manifest that names none.
    pub namespace: String,
    pub version: Version,
    pub catalog_entry: Option<CatalogEntry>,
    pub replicas: u32,
    pub storage: Storage,
    pub warm_standby: bool,
    pub synchronous: Option<Synchronous>,
    /// The manifest says that commits wait for nobody.
    pub asynchronous: bool,
    pub force_failover_after_seconds: Option<u64>,
    pub election: Option<ElectionTiming>,
    /// The other namespaces whose poolers may reach it.
    pub pooler_namespaces: BTreeSet<String>,
    pub allowed_extensions: BTreeSet<String>,
    pub standby: StandbyCluster,
    pub auth_secret: AuthSecret,
    pub client_auth: ClientAuth,
    /// As the manifest gives it.
    pub ssl_mode: Option<SslMode>,
    pub tls: Option<Tls>,
    pub configuration: Configuration,
    pub init_script: Option<InitScript>,
    pub import: Option<super::import::ImportRequest>,
    /// It names a backup policy, so its first data may come from a backup.
    pub may_restore: bool,
    pub monitor: Option<Monitor>,
    pub pod: PodTemplate,
    /// The manifest gives the server's resources on the pod, as `v1alpha2` does.
    pub has_moved_resources: bool,
    pub services: BTreeMap<ServiceAlias, ServiceTemplate>,
    pub halted: bool,
    pub deletion_policy: DeletionPolicy,
    /// Fields that are set but not acted on.
    pub ignored: Vec<Finding>,
}

impl Database {
    pub fn requires_tls(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.required)
    }

    /// The server's image, unless the pod template names one.
    pub fn image(&self, images: &Images) -> String {
        let tag = self.version.image_tag();
        let pin = images.overrides.get(&self.version.to_string()).or_else(|| images.overrides.get(&tag));
        match &self.catalog_entry {
            // A pin is for the official image of its release, and not for those with extensions.
            Some(entry) if pin.is_none() || entry.own_name.is_some() => {
                let on_hub = entry.image.strip_prefix("docker.io/").and_then(|rest| rest.rsplit_once(':'));
                on_hub.map_or_else(|| entry.image.clone(), |(repository, tag)| images.official(repository, tag, None))
            }
            _ => images.official("library/postgres", &tag, pin),
        }
    }

    /// Of the PostgresVersion that it names, unless that stands for an official image.
    pub fn entry_name(&self) -> Option<&str> {
        self.catalog_entry.as_ref()?.own_name.as_deref()
    }

    /// What a revision hashes of the version. It leaves out an entry's image, so that an update of the whole catalog
    /// does not restart every database.
    pub fn version_key(&self) -> String {
        match self.catalog_entry.as_ref().and_then(|entry| entry.own_name.as_ref()) {
            Some(name) => format!("{} {name}", self.version.image_tag()),
            None => self.version.image_tag(),
        }
    }

    /// What a revision hashes of the pod. Release 0.1.0 hashed `resources` where the manifest has them.
    pub fn pod_as_written(&self) -> PodTemplate {
        let mut pod = self.pod.clone();
        if self.has_moved_resources {
            pod.spec.resources = pod.server.resources.take();
        }
        pod
    }
}

/// What a PostgresVersion, or one of the built-in names, adds to a [`Version`].
#[derive(Clone, Debug, PartialEq)]
pub struct CatalogEntry {
    /// Absent if the entry has the name of an official release.
    pub own_name: Option<String>,
    pub image: String,
    pub stash: Option<Embedded>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// The claim has access modes, and requests `bytes`.
    Durable { claim: Box<PersistentVolumeClaimSpec>, bytes: u64 },
    /// An `emptyDir`, limited to the requested size if there is one.
    Ephemeral { bytes: Option<u64> },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StandbyCluster {
    /// The AppBinding of the source to follow.
    pub source: Option<String>,
    /// It names backups that it could follow.
    pub names_backups: bool,
    /// Where the user says that the source has stopped.
    pub final_position: Option<u64>,
    /// Names the decision for which the user accepts a loss.
    pub consent: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AuthSecret {
    pub name: String,
    /// Wait for the Secret rather than generate it.
    pub externally_managed: bool,
    pub rotate_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    /// The manifest has `tls`. Otherwise members use it, and clients may.
    pub required: bool,
    pub server: Certificate,
    pub client: Certificate,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Certificate {
    pub secret_name: String,
    /// With its group and kind filled in. `None`, for both certificates or neither, means Holdfast's own CA.
    pub issuer: Option<IssuerRef>,
    pub subject: Subject,
    pub duration: Option<Duration>,
    pub renew_before: Option<Duration>,
    pub dns_names: Vec<String>,
    pub ip_addresses: Vec<IpAddr>,
    pub uris: Vec<String>,
    pub email_addresses: Vec<String>,
    pub key_encoding: Option<KeyEncoding>,
}

/// Where the server's settings come from. [`Configuration::user_conf`] joins them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configuration {
    pub secret_name: Option<String>,
    pub tuning: Option<Tuning>,
    /// The line for `tuning.maxConnections`.
    pub(super) max_connections: String,
    pub(super) inline: String,
    pub(super) inline_hba: Vec<String>,
    pub(super) synchronous: bool,
    pub(super) requires_tls: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InitScript {
    /// Named `holdfast-init`.
    pub volume: Volume,
    /// The scripts' directory inside the volume, fit for `subPath`.
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Monitor {
    pub agent: MonitorAgent,
    /// The port of the stats Service.
    pub port: u16,
    /// For the ServiceMonitor.
    pub labels: BTreeMap<String, String>,
    pub interval: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PodTemplate {
    pub metadata: Metadata,
    pub controller: Metadata,
    /// Its `containers` and `init_containers` are the user's additional ones. `service_account_name` is set only for
    /// an account of the user's own, which needs the database's Role.
    pub spec: PodSpec,
    /// What the user set on the server's container. An `image` replaces the official one.
    pub server: Container,
    /// What the user set on the container that installs the agent: resources and security context.
    pub init: Container,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceTemplate {
    pub metadata: Metadata,
    /// Has no selector. Its ports have no `target_port`: all lead to the Service's one target.
    pub spec: ServiceSpec,
}

//! An Ops Manager as a valid manifest describes it.

use std::collections::BTreeMap;

use holdfast_reconciler::Issue;
use holdfast_runtime::Key;
use semver::Version;

use super::api::backup::{BackupSpec, DatabaseStoreSpec, KmipServerSpec, ResourceRef, S3StoreSpec};
use super::api::spec::{ConnectivitySpec, LoggingSpec};
use super::stores::Collection;
use holdfast_mongodb::model::{ReplicaSet, Workload};

pub const HEAD_VOLUME: &str = "head";
pub const HEAD_DIRECTORY: &str = "/head/";
pub const INSTALLER: &str = "mongodb-kubernetes-init-ops-manager";

#[derive(Clone, Debug)]
pub struct Installation {
    pub version: Version,
    pub database: ReplicaSet,
    pub cluster_domain: String,
    pub admin_secret: Option<String>,
    /// The networks from which the API key works.
    pub access_list: Vec<String>,
    /// With no slash at the end.
    pub url: Option<String>,
    pub tls: Option<Tls>,
    pub internal: Option<ConnectivitySpec>,
    /// One with no cluster's name, or one for each entry of `clusterSpecList`.
    pub placements: Vec<Placement>,
    /// Absent while backup is off.
    pub backup: Option<BackupSpec>,
    pub warnings: Vec<Issue>,
}

#[derive(Clone, Debug)]
pub struct Tls {
    /// The field that names the Secret.
    pub field: &'static str,
    pub secret: String,
    /// The ConfigMap with `mms-ca.crt`.
    pub ca: Option<String>,
}

/// The application and the daemons in one Kubernetes cluster.
#[derive(Clone, Debug)]
pub struct Placement {
    pub cluster: Option<String>,
    pub domain: String,
    pub configuration: BTreeMap<String, String>,
    pub external: Option<ConnectivitySpec>,
    /// The port of queryable backups.
    pub backup_port: u16,
    pub application: Pods,
    pub daemons: Pods,
    pub assignment_labels: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Pods {
    pub replicas: u32,
    pub jvm_parameters: Vec<String>,
    pub logging: LoggingSpec,
    pub workload: Workload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Application,
    Daemon,
}

pub enum StoreSpec<'a> {
    Database(&'a DatabaseStoreSpec),
    S3(&'a S3StoreSpec),
}

impl Role {
    pub fn container(self) -> &'static str {
        match self {
            Self::Application => "mongodb-ops-manager",
            Self::Daemon => "mongodb-backup-daemon",
        }
    }
}

impl Installation {
    pub fn spans_clusters(&self) -> bool {
        self.placements.iter().any(|placement| placement.cluster.is_some())
    }

    pub fn has_cluster(&self, name: &str) -> bool {
        self.placements.iter().any(|placement| placement.cluster.as_deref() == Some(name))
    }

    pub fn port(&self) -> u16 {
        if self.tls.is_some() { 8443 } else { 8080 }
    }

    /// Where the operator calls the application.
    pub fn api_url(&self, resource: &Key) -> String {
        self.url.clone().unwrap_or_else(|| self.service_url(resource, &self.cluster_domain))
    }

    pub fn service_url(&self, resource: &Key, domain: &str) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}-svc.{}.svc.{domain}:{}", resource.name(), resource.namespace(), self.port())
    }
}

impl Placement {
    pub fn pods(&self, role: Role) -> &Pods {
        match role {
            Role::Application => &self.application,
            Role::Daemon => &self.daemons,
        }
    }
}

impl BackupSpec {
    /// Each store with its collection and its field.
    pub(crate) fn stores(&self) -> Vec<(Collection, String, StoreSpec<'_>)> {
        let of = |collection| -> Vec<StoreSpec<'_>> {
            match collection {
                Collection::Oplog => self.op_log_stores.iter().map(StoreSpec::Database).collect(),
                Collection::Blocks => self.block_stores.iter().map(StoreSpec::Database).collect(),
                Collection::S3Oplog => self.s3_op_log_stores.iter().map(StoreSpec::S3).collect(),
                Collection::S3Snapshots => self.s3_stores.iter().map(StoreSpec::S3).collect(),
            }
        };
        let numbered = |collection: Collection| {
            let stores = of(collection).into_iter().enumerate();
            stores.map(move |(index, store)| (collection, format!("{}[{index}]", collection.field()), store))
        };
        Collection::ALL.into_iter().flat_map(numbered).collect()
    }

    pub(crate) fn kmip(&self) -> Option<&KmipServerSpec> {
        Some(&self.encryption.as_ref()?.kmip.as_ref()?.server)
    }
}

impl StoreSpec<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Database(store) => &store.name,
            Self::S3(store) => &store.name,
        }
    }

    /// The database that the store refers to, and the user's name.
    pub fn reference(&self) -> (Option<&ResourceRef>, Option<&str>) {
        let (resource, user) = match self {
            Self::Database(store) => (&store.mongodb_resource_ref, &store.mongodb_user_ref),
            Self::S3(store) => (&store.mongodb_resource_ref, &store.mongodb_user_ref),
        };
        (resource.as_ref(), user.as_ref().map(|user| user.name.as_str()))
    }
}

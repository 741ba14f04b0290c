use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backup::Backups;
use crate::source::Source;
use crate::standby::Standby;
use crate::tuning::Tuning;
use crate::{Sensitive, TlsFiles};

/// What the bundles of all engines have in common.
pub trait Bundled: Serialize + DeserializeOwned {
    type Config;

    fn version(&self) -> u32;
    fn digest_mut(&mut self) -> &mut String;
    fn config(&self, revision: &str) -> Option<&Self::Config>;

    /// What the digest covers. Agents are hurried to pick up a change to this, and get any other in the kubelet's time.
    fn urgent_part(&self) -> impl Serialize {
        self
    }
}

/// The items of [`Bundled`], for a struct with the fields `version`, `digest` and `configs`.
macro_rules! from_fields {
    ($config:ty) => {
        type Config = $config;

        fn version(&self) -> u32 {
            self.version
        }

        fn digest_mut(&mut self) -> &mut String {
            &mut self.digest
        }

        fn config(&self, revision: &str) -> Option<&$config> {
            self.configs.get(revision)
        }
    };
}
pub(crate) use from_fields;

impl<C> Bundle<C> {
    /// What a standby cluster follows.
    pub fn source(&self) -> Option<&Source> {
        self.standby.as_ref()?.source.as_ref()
    }
}

impl<C: Serialize + DeserializeOwned> Bundled for Bundle<C> {
    from_fields!(C);
}

/// Everything that the agents of one database need, if they hold its election themselves. `C` is the engine's configuration.
///
/// Fields outside `configs` reach every member at once, with no restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle<C> {
    pub version: u32,
    /// Changes whenever another field does. Agents echo it in their reports.
    pub digest: String,
    /// Members are the pods `{database}-{ordinal}`.
    pub database: String,
    /// The headless Service that gives members their DNS names. It must publish addresses that are not ready.
    pub peer_service: String,
    /// The wanted members are `0..replicas`. Others keep running until [`Report::members`](crate::Report) drops them.
    pub replicas: u32,
    pub lease: String,
    /// Tells the agents when the Lease was made anew, as they do not read it at rest.
    pub lease_uid: String,
    /// Signs messages between agents, and seeds their replication password. Random, and fixed for the database's life.
    pub peer_key: Sensitive,
    pub username: String,
    pub password: Sensitive,
    /// The server's certificate. With it members use TLS, and offer it to clients. Keep it for as long as any
    /// configuration in use requires TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsFiles>,
    /// The size of each member's volume. Zero means the size of its file system.
    #[serde(default)]
    pub volume_bytes: u64,
    /// Volumes die with their pods, so a database that has lost them all starts again empty.
    #[serde(default)]
    pub ephemeral: bool,
    /// Unless a configuration is synchronous, commits wait for one standby while there is one to wait for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adaptive_sync: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backups: Option<Backups>,
    /// It is in no revision, as the first release accepted and ignored it. A member that needs a restart says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<Standby>,
    /// In Unix seconds. The primary then records its final position and stops, and no member takes over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub halting_since: Option<i64>,
    /// What a database with no data and no backup begins with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<crate::import::Import>,
    /// It is in no revision, as the first release accepted and ignored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub election: Option<crate::postgres::ElectionTiming>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poolers: Option<crate::pooler::Admission>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<crate::access::Settings>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<crate::upgrade::Upgrade>,
    /// Immutable configurations by revision: each one that a pod or the pod template names.
    pub configs: BTreeMap<String, C>,
}

//! What to do about the stores, given the manifest, Ops Manager's list and our record. Pure.

pub mod databases;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::Sensitive;
use holdfast_runtime::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::backup::S3StoreSpec;

/// Ops Manager may leave these out of its answers, mask them or encrypt them, so they cannot be compared.
const OPAQUE: [&str; 4] = ["uri", "awsAccessKey", "awsSecretKey", "customCertificates"];
const PATH_STYLE: &str = "pathStyleAccessEnabled";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Collection {
    Oplog,
    Blocks,
    S3Oplog,
    S3Snapshots,
}

impl Collection {
    pub const ALL: [Self; 4] = [Self::Oplog, Self::Blocks, Self::S3Oplog, Self::S3Snapshots];

    pub fn field(self) -> &'static str {
        match self {
            Self::Oplog => "spec.backup.opLogStores",
            Self::Blocks => "spec.backup.blockStores",
            Self::S3Oplog => "spec.backup.s3OpLogStores",
            Self::S3Snapshots => "spec.backup.s3Stores",
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Oplog => "/admin/backup/oplog/mongoConfigs",
            Self::Blocks => "/admin/backup/snapshot/mongoConfigs",
            Self::S3Oplog => "/admin/backup/oplog/s3Configs",
            Self::S3Snapshots => "/admin/backup/snapshot/s3Configs",
        }
    }

    pub fn holds_oplog(self) -> bool {
        matches!(self, Self::Oplog | Self::S3Oplog)
    }
}

/// How Ops Manager reaches a database.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub uri: Sensitive,
    pub tls: bool,
}

/// The fields of a store that the manifest decides. It holds passwords, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize)]
pub struct Store(Value);

/// What we know of a store that the manifest has named. The digests are salted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreRecord {
    /// We created it, so it is ours to delete.
    pub made: bool,
    /// Where it pointed after our last write, or is to point. That alone tells ours from somebody else's.
    #[serde(rename = "place")]
    pub location: String,
    /// The opaque fields as we last sent them, and as Ops Manager showed them afterwards.
    pub written: Option<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Unchanged,
    Create,
    Update,
    /// Somebody else made a store of this name, which points elsewhere.
    Taken,
}

impl Store {
    pub fn database(id: &str, labels: &[String], connection: &Connection) -> Self {
        Self(json!({"id": id, "labels": labels, "uri": connection.uri, "ssl": connection.tls}))
    }

    /// Without `keys`, it logs in by IAM role. The `certificates` are by file name.
    pub fn s3(
        spec: &S3StoreSpec,
        metadata: &Connection,
        keys: Option<(Sensitive, Sensitive)>,
        certificates: &BTreeMap<String, String>,
    ) -> Self {
        let certificates: Vec<_> =
            certificates.iter().map(|(name, pem)| json!({"filename": name, "certString": pem})).collect();
        let method = if keys.is_some() { "KEYS" } else { "IAM_ROLE" };
        let (access, secret) = keys.unzip();
        Self(json!({
            "id": spec.name, "labels": spec.assignment_labels, "uri": metadata.uri, "ssl": metadata.tls,
            "s3BucketName": spec.s3_bucket_name, "s3BucketEndpoint": spec.s3_bucket_endpoint,
            PATH_STYLE: spec.path_style_access_enabled, "s3RegionOverride": spec.s3_region_override,
            "s3AuthMethod": method, "awsAccessKey": access, "awsSecretKey": secret,
            "customCertificates": certificates, "objectLockEnabled": spec.object_lock_enabled,
        }))
    }

    /// The store as it is to be, given how Ops Manager has it. MongoDB's operator turned path-style access on whatever
    /// the manifest said, and a bucket that has worked that way may not work the other.
    pub fn inheriting(&self, found: Option<&Value>, record: Option<&StoreRecord>) -> Self {
        let mut store = self.clone();
        let is_adopted = record.is_none_or(|record| !record.made);
        if is_adopted && found.is_some_and(|found| found[PATH_STYLE] == true) {
            store.0[PATH_STYLE] = true.into();
        }
        store
    }

    pub fn step(&self, found: Option<&Value>, record: Option<&StoreRecord>, salt: &str) -> Step {
        let Some(found) = found else { return Step::Create };
        let Some(written) = record.and_then(|record| record.written.as_ref()) else {
            let is_ours = record.is_some_and(|record| record.is_of(found)) || location(found) == location(&self.0);
            return if is_ours { Step::Update } else { Step::Taken };
        };
        let mut plain = self.fields().filter(|(name, _)| !OPAQUE.contains(&name.as_str()));
        let is_equal = plain.all(|(name, value)| same(value, &found[name])) && *written == self.written(found, salt);
        if is_equal { Step::Unchanged } else { Step::Update }
    }

    /// The record that must be saved before the store is created.
    pub fn claim(&self) -> StoreRecord {
        StoreRecord { made: true, location: location(&self.0), written: None }
    }

    /// The record after a write, from what Ops Manager then lists.
    pub fn record(&self, made: bool, found: &Value, salt: &str) -> StoreRecord {
        StoreRecord { made, location: location(found), written: Some(self.written(found, salt)) }
    }

    /// Our fields over the store as it is, so that settings which the manifest lacks survive.
    pub fn body(&self, found: Option<&Value>) -> Value {
        let mut body = found.and_then(Value::as_object).cloned().unwrap_or_default();
        body.remove("links");
        let mut defaults = vec![("assignmentEnabled", json!(true))];
        if self.0.get("s3BucketName").is_some() {
            body.insert("acceptedTos".into(), true.into());
            defaults.push(("s3MaxConnections", json!(50)));
            defaults.extend(["sseEnabled", "disableProxyS3", "encryptedCredentials"].map(|name| (name, json!(false))));
        }
        for (name, value) in defaults {
            body.entry(name).or_insert(value);
        }
        for (name, value) in self.fields() {
            match (value, body.remove(name)) {
                // Leaving it out might keep the old value.
                (Value::Null, Some(Value::Bool(true))) => body.insert(name.clone(), false.into()),
                (Value::Null, Some(Value::String(_))) if name == "s3RegionOverride" => {
                    body.insert(name.clone(), "".into())
                }
                (Value::Null, _) => None,
                _ => body.insert(name.clone(), value.clone()),
            };
        }
        Value::Object(body)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.as_object().into_iter().flatten()
    }

    fn written(&self, found: &Value, salt: &str) -> (String, String) {
        let opaque = |store: &Value| digest(&(salt, OPAQUE.map(|name| &store[name])));
        (opaque(&self.0), opaque(found))
    }
}

impl StoreRecord {
    /// Whether this is the store that the record speaks of.
    pub fn is_of(&self, found: &Value) -> bool {
        self.location == location(found)
    }
}

/// The bucket, or else the database's hosts.
fn location(store: &Value) -> String {
    if store.get("s3BucketName").is_some() {
        return digest(&(&store["s3BucketEndpoint"], &store["s3BucketName"]));
    }
    digest(&databases::hosts_of(store["uri"].as_str().unwrap_or_default()).collect::<BTreeSet<_>>())
}

/// Ops Manager leaves out what is empty or false, and lists are sets.
pub fn same(one: &Value, other: &Value) -> bool {
    let items = |value: &Value| -> BTreeSet<String> {
        match value {
            Value::Null | Value::Bool(false) => BTreeSet::new(),
            Value::String(text) if text.is_empty() => BTreeSet::new(),
            Value::Array(items) => items.iter().map(Value::to_string).collect(),
            other => [other.to_string()].into(),
        }
    };
    items(one) == items(other)
}

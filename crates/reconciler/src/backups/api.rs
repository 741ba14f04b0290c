//! `BackupPolicy` and `Backup` of `holdfast.dev/v1alpha1`.

use holdfast_runtime::crd::{Definition, object_schema, schema_of, schema_without_status, sections};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// In the label of both CRDs.
pub const API: &str = "backups";
/// On a Backup that the operator made: why it did.
pub const TRIGGER_LABEL: &str = "holdfast.dev/trigger";
/// The kinds of database that have backups.
pub const DATABASE_KINDS: [&str; 4] = ["Postgres", "MongoDBCommunity", "MongoDBOpsManager", "MongoDB"];
pub(super) const ONE_LOGIN: &str = "set either credentialsSecret or workloadIdentity: true, and not both";

pub type BackupPolicy = Object<PolicyKind>;
pub type Backup = Object<BackupKind>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyKind;

impl Kind for PolicyKind {
    const GROUP: &str = "holdfast.dev";
    const VERSION: &str = "v1alpha1";
    const KIND: &str = "BackupPolicy";
    const PLURAL: &str = "backuppolicies";
    type Status = ();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackupKind;

impl Kind for BackupKind {
    const GROUP: &str = PolicyKind::GROUP;
    const VERSION: &str = PolicyKind::VERSION;
    const KIND: &str = "Backup";
    const PLURAL: &str = "backups";
    type Status = BackupStatus;
}

sections! {
    pub struct PolicySpec {
        /// Where the backups go.
        pub storage: StorageSpec,
        /// When to take a base backup, as five cron fields or `@hourly`, `@daily`, `@weekly` or `@monthly`. The default
        /// is `0 2 * * *`. The WAL or oplog is archived continuously.
        #[schemars(length(max = 200))]
        pub schedule: Option<String>,
        /// The schedule's zone, such as `Europe/Berlin`. The default is UTC.
        #[schemars(length(max = 64))]
        pub time_zone: Option<String>,
        /// How far back a restore can go: a number and `w`, `d`, `h` or `s`, up to ten years. The default is `14d`.
        #[schemars(regex(pattern = "^[1-9][0-9]{0,8}[wdhs]$"))]
        pub retention: Option<String>,
        /// Encrypts everything before it leaves the pod. Nothing can be restored without the key.
        pub encryption: Option<EncryptionSpec>,
    }

    pub struct StorageSpec {
        /// Amazon S3, or a server with the same API.
        pub s3: S3Spec,
    }

    pub struct S3Spec {
        /// A bucket that exists.
        #[schemars(length(min = 3, max = 63))]
        pub bucket: String,
        /// The folder that holds every database's path.
        #[schemars(length(max = 400))]
        pub prefix: Option<String>,
        /// The server's URL, such as `https://s3.example.com`. The default is Amazon's.
        #[schemars(length(max = 400), regex(pattern = "^https?://"))]
        pub endpoint: Option<String>,
        /// The bucket's region. The default is `us-east-1`.
        #[schemars(length(max = 63))]
        pub region: Option<String>,
        /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and perhaps `AWS_SESSION_TOKEN`.
        #[schemars(length(min = 1, max = 253))]
        pub credentials_secret: Option<String>,
        /// Use the credentials that the platform gives the database's pods, in place of a Secret.
        pub workload_identity: bool,
        /// A Secret whose key `ca.crt` holds the CA certificates of a private endpoint.
        #[schemars(length(min = 1, max = 253))]
        pub ca_secret: Option<String>,
    }

    pub struct EncryptionSpec {
        /// A Secret whose key `key` holds at least 32 random characters.
        #[schemars(length(min = 1, max = 253))]
        pub secret_name: String,
    }

    pub struct BackupSpec {
        /// The database to copy, in this namespace. It cannot be changed.
        pub database: DatabaseName,
    }

    pub struct DatabaseName {
        /// `MongoDBOpsManager` stands for its Application Database.
        pub kind: String,
        /// The database's name.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
    }

    pub struct BackupStatus {
        /// `Succeeded` once the bucket holds the base backup and the WAL or oplog that it needs.
        pub phase: Phase,
        /// What it waits for, or why it failed.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// The pod that takes the copy.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub member: String,
        /// That pod's uid.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub member_uid: String,
        /// The history that holds the copy, in its folder `copies/UID`, where `UID` is this object's.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub history: String,
        /// When the copy began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub start_time: Option<String>,
        /// When it succeeded or failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub finish_time: Option<String>,
        /// The time between the two.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub duration: String,
        /// The bytes that have been read from the database.
        pub size_bytes: u64,
        /// The same, for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub size: String,
        /// The bytes that they take in the bucket.
        pub stored_bytes: u64,
        /// The same, for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub stored_size: String,
        /// A sharded cluster's replica sets are copied one after the other. These are the ones before `member`'s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub earlier_groups: Option<EarlierGroups>,
    }

    pub struct EarlierGroups {
        /// Their share of `sizeBytes`.
        pub size_bytes: u64,
        /// Their share of `storedBytes`.
        pub stored_bytes: u64,
        /// When the last of them was done.
        pub finish_time: String,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Absent if the spec makes no sense, which the CRD's schema prevents.
pub fn database_of(backup: &Backup) -> Option<DatabaseName> {
    serde_json::from_value::<BackupSpec>(backup.spec.to_value()).ok().map(|spec| spec.database)
}

/// A Backup with no name yet.
pub fn backup_of(namespace: &str, kind: &str, name: &str) -> Backup {
    let mut backup = Backup::new(namespace, "", json!({"database": {"kind": kind, "name": name}}));
    backup.metadata.name = None;
    backup
}

pub fn definitions() -> Vec<Value> {
    vec![policy_definition(), backup_definition()]
}

fn policy_definition() -> Value {
    let mut spec = schema_of::<PolicySpec>();
    spec["required"] = json!(["storage"]);
    spec["properties"]["encryption"]["required"] = json!(["secretName"]);
    spec["properties"]["storage"]["required"] = json!(["s3"]);
    let s3 = &mut spec["properties"]["storage"]["properties"]["s3"];
    s3["required"] = json!(["bucket"]);
    let rule = "has(self.credentialsSecret) != (has(self.workloadIdentity) && self.workloadIdentity)";
    s3["x-kubernetes-validations"] = json!([{"rule": rule, "message": ONE_LOGIN}]);
    let description = "Where, when and for how long databases are backed up. A database in the same namespace names it \
                       in the annotation `holdfast.dev/backup-policy`, and shows in its own status how that goes.";
    let schema = schema_without_status(description, spec);
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<BackupPolicy>(&()),
        namespaced: true,
        short_names: &["hfbp"],
        categories: &[],
        columns: &[
            ["Bucket", "string", ".spec.storage.s3.bucket"],
            ["Schedule", "string", ".spec.schedule"],
            ["Retention", "string", ".spec.retention"],
        ],
        schema,
    };
    definition.to_value()
}

fn backup_definition() -> Value {
    let mut spec = schema_of::<BackupSpec>();
    spec["required"] = json!(["database"]);
    let database = &mut spec["properties"]["database"];
    database["required"] = json!(["kind", "name"]);
    database["properties"]["kind"]["enum"] = json!(DATABASE_KINDS);
    database["x-kubernetes-validations"] =
        json!([{"rule": "self == oldSelf", "message": "it cannot be changed; make another Backup"}]);
    let description = "One base backup of a database. Deleting the object deletes no data.";
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<Backup>(&()),
        namespaced: true,
        short_names: &["hfb"],
        categories: &[],
        columns: &[
            ["Database", "string", ".spec.database.name"],
            ["Phase", "string", ".status.phase"],
            ["Member", "string", ".status.member"],
            ["Size", "string", ".status.size"],
            ["Stored", "string", ".status.storedSize"],
            ["Duration", "string", ".status.duration"],
        ],
        schema: object_schema::<BackupStatus>(description, spec),
    };
    definition.to_value()
}

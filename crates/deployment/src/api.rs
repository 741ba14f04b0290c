//! The resources `MongoDB` and `MongoDBUser`.

mod spec;

use holdfast_mongodb::model::{Part, ResourceKind};
use holdfast_mongodb::replica_set::Phase;
use holdfast_mongodb::spec::RoleRef;
use holdfast_reconciler::status::Summary;
use holdfast_runtime::crd::{Definition, object_schema, schema_of, sections};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ApiResource;
use serde_json::{Value, json};

pub use self::spec::*;

/// The API's name in `run --apis`, and in the engine label of its objects.
pub const API: &str = ResourceKind::Deployment(Part::Whole).engine();
pub(crate) const NO_DATABASE: &str = "waiting for the MongoDB that spec.mongodbResourceRef names, in this namespace";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MongoDbKind;

impl Kind for MongoDbKind {
    const GROUP: &str = "mongodb.com";
    const VERSION: &str = "v1";
    const KIND: &str = "MongoDB";
    const PLURAL: &str = "mongodb";
    type Status = MongoDbStatus;
}

pub type MongoDb = Object<MongoDbKind>;

sections! {
    /// What the operator last saw.
    pub struct MongoDbStatus {
        /// `Running` once the database is as the spec asks, and `Failed` when that takes a person.
        pub phase: Phase,
        /// What is awaited, or what is wrong.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// The version that all servers ran when the phase was last `Running`.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub version: String,
        /// That of the data.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub feature_compatibility_version: String,
        /// A connection string, without credentials.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub mongo_uri: String,
        /// The shards that run, those that are being drained included.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub shard_count: Option<u32>,
        /// The members of the first shard.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mongods_per_shard_count: Option<u32>,
        /// The routers.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mongos_count: Option<u32>,
        /// The config servers.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub config_server_count: Option<u32>,
        /// For a sharded cluster that was restored: the one time that all its shards came back to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub restored_to: Option<RestoredTo>,
        /// Its project in Ops Manager.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub project_id: String,
        /// That project's page.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub link: String,
        /// Its backup job in Ops Manager.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub backup: Option<BackupJob>,
        /// The generation of the spec that this status describes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        #[serde(flatten)]
        pub summary: Summary,
    }

    pub struct BackupJob {
        /// As Ops Manager gives it, such as `STARTED`.
        pub status_name: String,
    }

    pub struct RestoredTo {
        /// Every write that was acknowledged before this second is there.
        pub time: String,
        /// The same exactly, as the cluster time `SECONDS.INCREMENT`.
        pub cluster_time: String,
    }

    /// What the database last said of the user.
    pub struct UserStatus {
        /// `Updated` once the server has the user as the spec asks, `Failed` when that takes a person, and else `Pending`.
        pub phase: String,
        /// What is awaited, or what is wrong.
        pub message: String,
        /// As in the spec.
        pub username: String,
        /// The database that it logs in to.
        pub db: String,
        /// As in the spec.
        pub roles: Vec<RoleRef>,
        /// The generation of the spec that this status describes.
        pub observed_generation: i64,
    }
}

pub fn user_resource() -> ApiResource {
    crate::users::USERS.resource()
}

/// The CRDs.
pub fn definitions() -> Vec<Value> {
    let mut spec = schema_of::<MongoDbSpec>();
    spec["required"] = json!(["type", "version"]);
    let database = Definition {
        api: API,
        resource: ApiResource::erase::<MongoDb>(&()),
        namespaced: true,
        short_names: &["mdb"],
        categories: &[],
        columns: &[
            ["Phase", "string", ".status.phase"],
            ["Version", "string", ".status.version"],
            ["Type", "string", ".spec.type"],
        ],
        schema: object_schema::<MongoDbStatus>("A MongoDB standalone, replica set or sharded cluster.", spec),
    };
    let mut spec = schema_of::<UserSpec>();
    spec["required"] = json!(["username"]);
    let mut schema = object_schema::<UserStatus>("A user of a MongoDB.", spec);
    // Only its database writes the status, so one that names none would show nothing.
    schema["properties"]["status"]["default"] = json!({"phase": "Pending", "message": NO_DATABASE});
    let columns = &[["Phase", "string", ".status.phase"]];
    let user = Definition { resource: user_resource(), short_names: &["mdbu"], columns, schema, ..database };
    vec![database.to_value(), user.to_value()]
}

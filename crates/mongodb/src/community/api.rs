//! The `MongoDBCommunity` resource of `mongodbcommunity.mongodb.com/v1`.

mod spec;

use holdfast_reconciler::status::Summary;
use holdfast_runtime::crd::{Definition, object_schema, schema_of};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::spec::*;
use crate::model::ResourceKind;
use crate::replica_set::Phase;

/// The API's name in `run --apis`, and in the engine label of its objects.
pub const API: &str = ResourceKind::Community.engine();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Community;

impl Kind for Community {
    const GROUP: &str = "mongodbcommunity.mongodb.com";
    const VERSION: &str = "v1";
    const KIND: &str = "MongoDBCommunity";
    const PLURAL: &str = "mongodbcommunity";
    type Status = CommunityStatus;
}

pub type MongoDbCommunity = Object<Community>;

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CommunityStatus {
    /// `Running` once the replica set is as the spec asks, and `Failed` when that takes a person.
    pub phase: Phase,
    /// What is awaited, or what is wrong.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The version that all members ran when the phase was last `Running`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// A connection string, without credentials.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mongo_uri: String,
    /// The members that hold data and are in the replica set.
    #[serde(rename = "currentMongoDBMembers")]
    pub current_members: u32,
    /// The replicas of the members' StatefulSet.
    pub current_stateful_set_replicas: u32,
    /// The arbiters that are in the replica set.
    #[serde(rename = "currentMongoDBArbiters")]
    pub current_arbiters: u32,
    /// The replicas of the arbiters' StatefulSet.
    pub current_stateful_set_arbiters_replicas: u32,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// The CRD.
pub fn definitions() -> Vec<Value> {
    let mut spec = schema_of::<CommunitySpec>();
    spec["required"] = json!(["members", "version"]);
    spec["properties"]["users"]["items"]["required"] = json!(["name"]);
    let description = "A MongoDB replica set, with its users and roles.";
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<MongoDbCommunity>(&()),
        namespaced: true,
        short_names: &["mdbc"],
        categories: &[],
        columns: &[["Phase", "string", ".status.phase"], ["Version", "string", ".status.version"]],
        schema: object_schema::<CommunityStatus>(description, spec),
    };
    vec![definition.to_value()]
}

//! The `MongoDBOpsManager` resource of `mongodb.com/v1`.

pub mod backup;
pub mod spec;

use holdfast_runtime::crd::{Definition, object_schema, schema_of};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::status::OpsManagerStatus;

/// The API's name in `run --apis`, and in the engine label of its objects.
pub const API: &str = "opsmanager";
/// On the resource: the networks from which its API key works. It counts when the key is made.
pub const ACCESS_LIST: &str = "holdfast.dev/api-key-access-list";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpsManager;

impl Kind for OpsManager {
    const GROUP: &str = "mongodb.com";
    const VERSION: &str = "v1";
    const KIND: &str = "MongoDBOpsManager";
    const PLURAL: &str = "opsmanagers";
    type Status = OpsManagerStatus;
}

pub type MongoDbOpsManager = Object<OpsManager>;

/// The CRD.
pub fn definitions() -> Vec<Value> {
    let mut spec = schema_of::<spec::OpsManagerSpec>();
    spec["required"] = json!(["applicationDatabase", "version"]);
    spec["properties"]["clusterSpecList"]["items"]["required"] = json!(["clusterName", "members"]);
    let description = "MongoDB Ops Manager, with its Application Database and its Backup Daemons.";
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<MongoDbOpsManager>(&()),
        namespaced: true,
        short_names: &["om"],
        categories: &[],
        columns: &[
            ["Replicas", "integer", ".spec.replicas"],
            ["Version", "string", ".spec.version"],
            ["State (OpsManager)", "string", ".status.opsManager.phase"],
            ["State (AppDB)", "string", ".status.applicationDatabase.phase"],
            ["State (Backup)", "string", ".status.backup.phase"],
        ],
        schema: object_schema::<OpsManagerStatus>(description, spec),
    };
    let mut crd = definition.to_value();
    // This kind's singular is not its name in lower case, and one column follows the age.
    crd["spec"]["names"]["singular"] = "opsmanager".into();
    if let Some(columns) = crd["spec"]["versions"][0]["additionalPrinterColumns"].as_array_mut() {
        let path = r#".status.conditions[?(@.type=="Degraded")].reason"#;
        columns.push(json!({"name": "Warnings", "type": "string", "jsonPath": path}));
    }
    vec![crd]
}

mod accepted;
mod refused;

use holdfast_runtime::findings::Findings;
use serde_json::{Value, json};

use super::validate;
use crate::community::api::MongoDbCommunity;
use crate::model::ReplicaSet;
use crate::validate::testing::with;

/// The field `name` names the resource.
fn check(mut fields: Value, findings: &mut Findings) -> Option<ReplicaSet> {
    let name = fields.as_object_mut().unwrap().remove("name").unwrap_or("rs".into());
    let spec = with(json!({"type": "ReplicaSet", "version": "8.0.23", "members": 3}), fields);
    validate(&MongoDbCommunity::new("shop", name.as_str().unwrap(), spec), findings)
}

fn stateful_set(spec: Value) -> Value {
    json!({"statefulSet": {"spec": spec}})
}

fn pod(spec: Value) -> Value {
    stateful_set(json!({"template": {"spec": spec}}))
}

fn user(fields: Value) -> Value {
    with(json!({"name": "app", "passwordSecretRef": {"name": "app-password"}}), fields)
}

fn tls() -> Value {
    json!({"enabled": true, "certificateKeySecretRef": {"name": "cert"}, "caConfigMapRef": {"name": "ca"}})
}

fn horizons(count: usize) -> Value {
    (0..count).map(|index| json!({"outside": format!("db-{index}.example.com:27017")})).collect()
}

mod accepted;
mod refused;
mod v1alpha2;

use serde_json::{Value, json};

use super::{Database, Invalid, validate};
use crate::api::Postgres;

/// Validates a minimal spec for the database `pg`, with `fields` replacing its own.
fn check(fields: Value) -> Result<Database, Invalid> {
    let mut spec = json!({"version": "17.4", "storage": {"resources": {"requests": {"storage": "1Gi"}}}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    validate(&Postgres::new("shop", "pg", spec))
}

fn pod(spec: Value) -> Value {
    json!({"podTemplate": {"spec": spec}})
}

/// A template whose container `postgres` has these fields.
fn container(mut fields: Value) -> Value {
    fields["name"] = "postgres".into();
    pod(json!({"containers": [fields]}))
}

fn synchronous(config: Value) -> Value {
    json!({"replicas": 3, "streamingMode": "Synchronous", "synchronousReplicationConfig": config})
}

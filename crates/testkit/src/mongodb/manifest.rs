//! Manifests for small replica sets, since all tests share one machine.

use serde_json::{Value, json};

use crate::Lab;

pub const VERSION: &str = "8.0.23";
/// The user `root`'s. It has characters that a connection string must escape.
pub const PASSWORD: &str = "p@ss:w/rd 100%";

pub(super) fn small_server() -> Value {
    json!({
        "storage.wiredTiger.engineConfig.cacheSizeGB": 0.25,
        "replication.oplogSizeMB": 128,
        "setParameter.diagnosticDataCollectionEnabled": false,
    })
}

fn small_container() -> Value {
    json!({"name": "mongod", "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}}})
}

/// An entry of `users` in the database `admin`. Its password is in the Secret `NAME-password`.
pub fn user(name: &str, roles: &[(&str, &str)]) -> Value {
    let roles: Vec<_> = roles.iter().map(|(role, db)| json!({"name": role, "db": db})).collect();
    json!({
        "name": name, "db": "admin", "roles": roles,
        "passwordSecretRef": {"name": format!("{name}-password")}, "scramCredentialsSecretName": name,
    })
}

/// A patch for a `MongoDBCommunity`'s spec that lays these fields over its pods' spec.
pub fn pods_with(fields: Value) -> Value {
    json!({"statefulSet": {"spec": {"template": {"spec": fields}}}})
}

/// A patch for a `MongoDBCommunity`'s spec that puts one member on each node, whatever else the nodes hold.
pub fn spread(name: &str) -> Value {
    pods_with(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"holdfast.dev/database": name}},
    }]}}}))
}

/// A patch for a `MongoDBCommunity`'s spec that sets the size of its data volumes.
pub fn volume_of(size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    json!({"statefulSet": {"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data-volume"}, "spec": spec}]}}})
}

/// A `MongoDBCommunity` of three members with the user `root`, with `spec` laid over it as a JSON merge patch.
pub fn community(name: &str, spec: Value) -> Value {
    let mut root = user("root", &[("root", "admin")]);
    root["scramCredentialsSecretName"] = format!("{name}-root").into();
    let mut base = json!({
        "type": "ReplicaSet", "members": 3, "version": VERSION, "users": [root],
        "security": {"authentication": {"modes": ["SCRAM"]}},
        "additionalMongodConfig": small_server(),
    });
    for patch in [pods_with(json!({"containers": [small_container()]})), volume_of("1Gi"), spec] {
        json_patch::merge(&mut base, &patch);
    }
    let api_version = "mongodbcommunity.mongodb.com/v1";
    json!({"apiVersion": api_version, "kind": "MongoDBCommunity", "metadata": {"name": name}, "spec": base})
}

/// A `MongoDBOpsManager` without backup, with `database` laid over its Application Database of three members.
pub fn application_database(name: &str, database: Value) -> Value {
    let mut base = json!({
        "members": 3, "version": VERSION, "additionalMongodConfig": small_server(),
        "podSpec": {"podTemplate": {"spec": {"containers": [small_container()]}}},
    });
    json_patch::merge(&mut base, &database);
    let never_pulled = json!({"name": "mongodb-ops-manager", "imagePullPolicy": "Never"});
    let spec = json!({
        "version": "8.0.26", "adminCredentials": "ops-manager-admin", "backup": {"enabled": false},
        "applicationDatabase": base, "statefulSet": {"spec": {"template": {"spec": {"containers": [never_pulled]}}}},
    });
    json!({"apiVersion": "mongodb.com/v1", "kind": "MongoDBOpsManager", "metadata": {"name": name}, "spec": spec})
}

/// Makes the Secret that [`application_database`] names in `adminCredentials`.
pub async fn put_administrator(lab: &Lab) {
    let admin = json!({"Username": "ada@example.com", "Password": "Passw0rd.1", "FirstName": "Ada", "LastName": "L"});
    lab.put_secret("ops-manager-admin", admin).await;
}

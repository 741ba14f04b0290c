//! The limits of `docs/reference/limits.md` that a manifest can reach. Aerospike's crate tests its larger ones.

use serde_json::{Value, json};

use super::*;

const KIB: usize = 1024;

/// A limit: where it is in a manifest, a value of a given size, a size that is accepted and the next that is not.
type Limit = (&'static str, fn(usize) -> Value, usize, usize);

fn number(count: usize) -> Value {
    count.into()
}

fn text(length: usize) -> Value {
    "a".repeat(length).into()
}

/// It takes this many bytes as JSON.
fn map(bytes: usize) -> Value {
    json!({"a": text(bytes - 8)})
}

fn list(count: usize, item: impl Fn(String) -> Value) -> Value {
    (0..count).map(|index| item(format!("n{index}"))).collect()
}

fn assert_limits(api_version: &str, kind: &str, spec: Value, limits: &[Limit]) {
    for &(field, value, within, past) in limits {
        let errors = |size| {
            let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
            *field.split('.').fold(&mut object, |place, key| &mut place[key]) = value(size);
            let manifest = Manifest { path: "-".into(), object };
            validate(&manifest, &Default::default()).unwrap().errors
        };
        assert_eq!(errors(within), [], "{kind}: {field} at {within}");
        let refusal = errors(past);
        let names_it = |error: &str| error.starts_with(field) || field.starts_with(error) && error != "spec";
        assert!(refusal.iter().any(|error| names_it(&error.field)), "{kind}: {field} at {past} gave {refusal:?}");
    }
}

#[test]
fn the_limits_of_postgres() {
    let limits: &[Limit] = &[
        ("metadata.name", text, 52, 53),
        ("spec.replicas", number, 9, 10),
        ("spec.storage.resources.requests.storage", number, KIB * KIB, KIB * KIB - 1),
        ("spec.configuration.inline", |bytes| json!({"user.conf": text(bytes)}), 64 * KIB, 64 * KIB + 1),
    ];
    assert_limits("kubedb.com/v1", "Postgres", json!({"version": "17.4", "storageType": "Ephemeral"}), limits);
}

#[test]
fn the_limits_of_a_replica_set() {
    fn user(name: String, note: usize) -> Value {
        json!({"name": name, "passwordSecretRef": {"name": "p"}, "connectionStringSecretAnnotations": {"a": text(note)}})
    }
    fn claim(name: String) -> Value {
        json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}})
    }
    fn role(name: String, action: usize) -> Value {
        json!({"role": name, "db": "admin", "privileges": [{"actions": [text(action)], "resource": {"cluster": true}}]})
    }
    let limits: &[Limit] = &[
        ("metadata.name", text, 52, 53),
        ("spec.members", number, 50, 51),
        ("spec.arbiters", number, 6, 7),
        ("spec.memberConfig", |voters| list(voters, |_| json!({"votes": 1})), 7, 8),
        ("spec.memberConfig", |bytes| json!([{"tags": map(bytes)}]), 2 * KIB, 2 * KIB + 1),
        ("spec.users", |count| list(count, |name| user(name, 1)), 200, 201),
        ("spec.users", |kib| list(1, |name| user(name, kib * KIB)), 191, 192),
        ("spec.security.roles", |count| list(count, |name| role(name, 1)), 200, 201),
        ("spec.security.roles", |kib| list(1, |name| role(name, kib * KIB)), 127, 128),
        ("spec.additionalMongodConfig", map, 32 * KIB, 32 * KIB + 1),
        ("spec.additionalConnectionStringConfig", map, 4 * KIB, 4 * KIB + 1),
        ("spec.clusterDomain", text, 128, 129),
        ("spec.statefulSet.spec.volumeClaimTemplates", |count| list(count, claim), 256, 257),
    ];
    let spec = json!({"type": "ReplicaSet", "version": "8.0.23", "members": 9});
    assert_limits("mongodbcommunity.mongodb.com/v1", "MongoDBCommunity", spec, limits);
}

#[test]
fn the_limits_of_ops_manager() {
    let mut spec = json!({"version": "8.0.26", "applicationDatabase": {"version": "8.0.23", "members": 3}});
    let limits: &[Limit] = &[
        ("metadata.name", text, 38, 39),
        ("spec.replicas", number, 50, 51),
        ("spec.backup.members", number, 50, 51),
        ("spec.applicationDatabase.members", number, 50, 51),
        ("spec.backup.fileSystemStores", |count| list(count, |name| json!({"name": name})), 100, 101),
        ("spec.configuration", map, 128 * KIB, 128 * KIB + 1),
        ("spec.jvmParameters", |bytes| json!([text(bytes - 4)]), 32 * KIB, 32 * KIB + 1),
    ];
    assert_limits("mongodb.com/v1", "MongoDBOpsManager", spec.clone(), limits);

    let clusters = |count| list(count, |name| json!({"clusterName": name, "members": 1, "backup": {"members": 1}}));
    (spec["topology"], spec["clusterSpecList"]) = ("MultiCluster".into(), clusters(1));
    let limits: &[Limit] = &[("metadata.name", text, 35, 36), ("spec.clusterSpecList", clusters, 50, 51)];
    assert_limits("mongodb.com/v1", "MongoDBOpsManager", spec, limits);
}

#[test]
fn the_limits_of_aerospike_community() {
    let namespaces = |count| list(count, |name| json!({"name": name, "storage-engine": {"type": "memory"}}));
    let network = json!({"service": {"port": 3000}, "fabric": {"port": 3001}, "heartbeat": {"port": 3002}});
    let spec = json!({
        "size": 1, "image": "aerospike:ce-8.1.2.0", "validationPolicy": {"skipWorkDirValidate": true},
        "aerospikeConfig": {"network": network, "namespaces": namespaces(1)},
    });
    let limits: &[Limit] = &[
        ("metadata.name", text, 50, 51),
        ("spec.size", number, 8, 9),
        ("spec.aerospikeConfig.namespaces", namespaces, 2, 3),
    ];
    assert_limits("asdb.aerospike.com/v1", "AerospikeCluster", spec, limits);
}

#[test]
fn the_limits_of_the_other_kinds() {
    assert_limits(
        "operator.k8s.appscode.com/v1alpha1",
        "ShardConfiguration",
        json!({}),
        &[("metadata.name", text, 63, 64)],
    );
    let limits: &[Limit] =
        &[("spec.storage.s3.prefix", text, 400, 401), ("spec.retention", |days| format!("{days}d").into(), 3660, 3661)];
    let spec = json!({"storage": {"s3": {"bucket": "vault", "workloadIdentity": true}}});
    assert_limits("holdfast.dev/v1alpha1", "BackupPolicy", spec, limits);
}

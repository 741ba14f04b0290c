use serde_json::json;

use super::*;
use crate::validate::testing::assert_refused;

#[test]
fn names_versions_and_members() {
    let config = |entry: Value, count: usize| json!({"members": count, "memberConfig": vec![entry; count]});
    assert_refused(
        check,
        [
            (json!({"name": "a".repeat(53)}), "metadata.name", "up to 52"),
            (json!({"name": "a".repeat(49), "arbiters": 1}), "metadata.name", "up to 48"),
            (json!({"name": "1st"}), "metadata.name", "a letter first"),
            (json!({"member": 3}), "spec.member", "unknown field"),
            (json!({"type": "Standalone"}), "spec.type", "ReplicaSet"),
            (json!({"version": null}), "spec.version", "is required"),
            (json!({"version": "4.2.24"}), "spec.version", "not supported"),
            (json!({"featureCompatibilityVersion": "6.0"}), "Version", "use 8.0 or 7.0"),
            (json!({"featureCompatibilityVersion": "8"}), "Version", "AlwaysMatchVersion"),
            (json!({"featureCompatibilityVersion": 8.0}), "Version", "in quotes"),
            (json!({"clusterDomain": "Cluster.local"}), "spec.clusterDomain", "lower-case"),
            (json!({"members": 0}), "spec.members", "1 to 50"),
            (json!({"members": 51}), "spec.members", "1 to 50"),
            (json!({"arbiters": 3}), "spec.arbiters", "fewer than spec.members"),
            (json!({"arbiters": -1}), "spec.arbiters", "0 to 2"),
            (json!({"members": 20, "arbiters": 7}), "spec.arbiters", "0 to 6"),
            (json!({"members": 49, "arbiters": 2}), "spec.arbiters", "0 to 1"),
            (config(json!({"votes": 1}), 8), "spec.memberConfig", "8 members"),
            (with(config(json!({"priority": "1"}), 7), json!({"arbiters": 1})), "spec.memberConfig", "8 members"),
            (config(json!({"priority": "0"}), 3), "spec.memberConfig", "no member can become"),
            (with(config(json!({"votes": 1, "priority": "0"}), 7), json!({"members": 8})), "Config", "no member can"),
            (json!({"memberConfig": [{"votes": 0, "priority": "1"}]}), "[0].priority", "without a vote"),
            (json!({"memberConfig": [{"votes": 2}]}), "[0].votes", "1 or 0"),
            (json!({"memberConfig": [{"priority": "NaN"}]}), "[0].priority", "0 to 1000"),
            (json!({"additionalMongodConfig": {"auditLog.destination": "file"}}), "auditLog", "Enterprise"),
        ],
    );
}

#[test]
fn tls_horizons_and_metrics() {
    let secured = |horizons: Value| json!({"members": 2, "security": {"tls": tls()}, "replicaSetHorizons": horizons});
    let second = |entry: Value| secured(json!([{"a": "one.example.com:1"}, entry]));
    let metrics =
        |fields| json!({"prometheus": with(json!({"username": "u", "passwordSecretRef": {"name": "p"}}), fields)});
    assert_refused(
        check,
        [
            (with(secured(horizons(3)), json!({"members": 4})), "Horizons", "3 entries for 4 members"),
            (json!({"replicaSetHorizons": horizons(3)}), "Horizons", "turn TLS on"),
            (second(json!({"b": "two.example.com:1"})), "Horizons[1]", "give all the same"),
            (second(json!({"a": "one.example.com:1"})), "Horizons[1].a", "another member's"),
            (second(json!({"a": "192.0.2.1:1"})), "Horizons[1].a", "no DNS name"),
            (json!({"security": {"tls": with(tls(), json!({"caConfigMapRef": {}}))}}), "Ref.name", "is required"),
            (json!({"security": {"authentication": {"modes": ["X509"]}}}), "modes", "needs TLS"),
            (metrics(json!({"port": 27017})), "prometheus.port", "listens on"),
            (metrics(json!({"username": "a:b"})), "prometheus.username", "colon"),
            (metrics(json!({"metricsPath": "metrics"})), "metricsPath", "/metrics"),
        ],
    );
}

#[test]
fn users_and_roles() {
    let one = |fields| json!({"users": [user(fields)]});
    let two = |first, second| json!({"users": [user(first), user(second)]});
    let role = |fields| json!({"security": {"roles": [with(json!({"role": "r", "db": "shop"}), fields)]}});
    let reaching = |resource| role(json!({"privileges": [{"resource": resource, "actions": ["find"]}]}));
    let many: Value = (0..201).map(|index| user(json!({"name": format!("u{index}")}))).collect();
    assert_refused(
        check,
        [
            (json!({"users": many}), "spec.users", "limit is 200"),
            (one(json!({"name": "a\0b"})), "[0].name", "printable"),
            (one(json!({"db": "a.b"})), "[0].db", "no database's name"),
            (one(json!({"db": "local"})), "[0].db", "not replicated"),
            (one(json!({"db": "$external"})), "[0].db", "add X509"),
            (one(json!({"passwordSecretRef": null})), "passwordSecretRef.name", "is required"),
            (one(json!({"roles": [{"name": "read"}]})), "roles[0].db", "no database's name"),
            (one(json!({"connectionStringSecretName": "app-password"})), "SecretName", "users[0].passwordSecretRef"),
            (one(json!({"connectionStringSecretName": "rs-keyfile"})), "SecretName", "the replica set"),
            (one(json!({"connectionStringSecretNamespace": "A"})), "Namespace", "no namespace"),
            (one(json!({"additionalConnectionStringConfig": {"a&b": 1}})), "a&b", "no name"),
            (two(json!({}), json!({})), "[1].name", "twice"),
            (two(json!({}), json!({"name": "App", "scramCredentialsSecretName": "s"})), "StringSecretName", "users[0]"),
            (role(json!({"role": "read"})), "role", "built-in"),
            (role(json!({"roles": [{"name": "r", "db": "shop"}]})), "roles", "circle"),
            (role(json!({"roles": [{"name": "root", "db": "admin"}]})), "roles[0].db", "define it in admin"),
            (role(json!({"authenticationRestrictions": [{"clientSource": ["10.0.0.0/33"]}]})), "Source", "no IP"),
            (reaching(json!({"db": "shop"})), "resource", "both db and collection"),
            (reaching(json!({"cluster": true})), "resource", "define it in admin"),
        ],
    );
}

#[test]
fn the_stateful_set() {
    let claim =
        |name: &str, spec| stateful_set(json!({"volumeClaimTemplates": [{"metadata": {"name": name}, "spec": spec}]}));
    let mount = |mount| pod(json!({"containers": [{"name": "mongod", "volumeMounts": [mount]}]}));
    assert_refused(
        check,
        [
            (stateful_set(json!({"replicas": 5})), "spec.replicas", "differs from spec.members"),
            (stateful_set(json!({"serviceName": "a.b"})), "serviceName", "cannot name a Service"),
            (stateful_set(json!({"templat": {}})), "spec.statefulSet.spec.templat", "unknown field"),
            (claim("data", json!({})), "requests.storage", "check the template's name"),
            (claim("data-volume", json!({"resources": {"requests": {"storage": "1GB"}}})), "storage", "no size"),
            (claim("data-volume", json!({"volumeMode": "Block"})), "volumeMode", "file system"),
            (pod(json!({"containers": [{"name": "mongodb-agent"}, {"name": "mongodb"}]})), "[1].image", "name the"),
            (mount(json!({"name": "nothing", "mountPath": "/x"})), "volumeMounts[0].name", "no volume"),
            (mount(json!({"name": "data-volume", "mountPath": "/data", "subPath": "a"})), "mountPath", "overlaps"),
        ],
    );
}

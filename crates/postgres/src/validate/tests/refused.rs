use serde_json::{Value, json};

use super::{check, container, pod, synchronous};
use crate::api::Postgres;
use crate::validate::{MAX_CONFIG_BYTES, Version, validate};

/// Each case must give exactly one error: on a field that ends as given, with a message that holds the words.
fn assert_refused<const N: usize>(cases: [(Value, &str, &str); N]) {
    for (fields, field, words) in cases {
        let errors = check(fields.clone()).err().unwrap_or_else(|| panic!("{fields} was accepted")).0;
        let is_expected = errors.len() == 1 && errors[0].field.ends_with(field) && errors[0].message.contains(words);
        assert!(is_expected, "{fields} gave {errors:?}, not {field}: {words}");
    }
}

#[test]
fn mistyped_fields() {
    assert_refused([
        (json!({"replica": 3}), "spec.replica", "unknown field"),
        (json!({"replicas": "3"}), "spec.replicas", "without quotes"),
        (json!({"version": 17.1}), "spec.version", "in quotes"),
        (json!({"storageType": "durable"}), "spec.storageType", "`Durable` or `Ephemeral`"),
        (synchronous(json!({"commitLevel": true})), "commitLevel", "put it in quotes"),
        (json!({"authSecret": "mine"}), "spec.authSecret", "where fields belong"),
        (json!({"authSecret": ["mine"]}), "spec.authSecret", "remove the dashes"),
        (container(json!({"resorces": {}})), "spec.podTemplate.spec.containers[0].resorces", "unknown field"),
    ]);
}

#[test]
fn versions_members_and_lifecycle() {
    assert_refused([
        (json!({"version": null}), "spec.version", "is required"),
        (json!({"version": "17"}), "spec.version", "MAJOR.MINOR"),
        (json!({"version": "17.04"}), "spec.version", "MAJOR.MINOR"),
        (json!({"version": "16.4-bookworm-postgis"}), "spec.version", "For extensions"),
        (json!({"version": "12.9"}), "spec.version", "13 or later"),
        (json!({"replicas": 0}), "spec.replicas", "1 to 9"),
        (json!({"replicas": 10}), "spec.replicas", "1 to 9"),
        (json!({"storageType": "Ephemeral", "deletionPolicy": "Halt"}), "spec.deletionPolicy", "use Delete"),
        (json!({"storageType": "Ephemeral", "halted": true}), "spec.halted", "would destroy"),
        (json!({"deletionPolicy": "DoNotTerminate", "halted": true}), "spec.halted", "Halt first"),
    ]);
}

#[test]
fn missing_features_that_would_serve_the_wrong_data() {
    assert_refused([
        (json!({"remoteReplica": {}}), "spec.remoteReplica.sourceRef.name", "is required"),
        (
            json!({"remoteReplica": {"sourceRef": {"name": "pg"}}}),
            "spec.remoteReplica.sourceRef.name",
            "own AppBinding",
        ),
        (
            json!({"remoteReplica": {"sourceRef": {"name": "a", "kind": "Postgres"}}}),
            "spec.remoteReplica.sourceRef.kind",
            "an AppBinding",
        ),
        (json!({"mode": "RemoteReplica"}), "spec.mode", "needs spec.remoteReplica"),
        (json!({"distributed": true}), "spec.distributed", "cannot span"),
        (json!({"init": {"archiver": {}}}), "spec.init.archiver", "would start empty"),
        (json!({"init": {"script": {"git": {}}}}), "spec.init.script.git", "ConfigMap"),
        (json!({"authSecret": {"secretStoreName": "vault"}}), "secretStoreName", "plain Kubernetes Secret"),
    ]);
}

#[test]
fn commits_that_could_never_finish() {
    let after = |wait: &str| json!({"replication": {"forceFailoverAcceptingDataLossAfter": wait}});
    assert_refused([
        (json!({"streamingMode": "Synchronous"}), "spec.streamingMode", "wait for ever"),
        (json!({"synchronousReplicationConfig": {}}), "Config", "applies only where"),
        (synchronous(json!({"numSyncReplicas": 3})), "numSyncReplicas", "use 1 to 2"),
        (synchronous(json!({"numSyncReplicas": 0})), "numSyncReplicas", "use 1 to 2"),
        (synchronous(json!({"standbyNames": ["pg-3"]})), "standbyNames[0]", "pg-0 to pg-2"),
        (synchronous(json!({"standbyNames": ["pg-1", "pg-1"]})), "standbyNames[1]", "twice"),
        (synchronous(json!({"standbyNames": ["pg-1"], "numSyncReplicas": 2})), "standbyNames", "at least as many"),
        (synchronous(json!({"standbyNames": ["pg-1"], "useWildcard": true})), "standbyNames", "useWildcard"),
        (after("5 minutes"), "DataLossAfter", "no duration"),
        (after("-5m"), "DataLossAfter", "no duration"),
        (after("0s"), "DataLossAfter", "at once or never"),
    ]);
}

#[test]
fn volumes() {
    let size = |size: &str| json!({"storage": {"resources": {"requests": {"storage": size}}}});
    let claim = |key: &str, value: Value| json!({"replicas": 2, "storage": {key: value, "resources": {"requests": {"storage": "1Gi"}}}});
    let script = |source: Value| json!({"init": {"script": source}});
    assert_refused([
        (json!({"storage": null}), "requests.storage", "is required"),
        (size("10GB"), "requests.storage", "such as 10Gi"),
        (size("0"), "requests.storage", "positive"),
        (size("100m"), "requests.storage", "100m is thousandths"),
        (claim("volumeMode", json!("Block")), "volumeMode", "use Filesystem"),
        (claim("accessModes", json!(["ReadOnlyMany"])), "accessModes", "use ReadWriteOnce"),
        (claim("volumeName", json!("one")), "volumeName", "cannot share"),
        (script(json!({})), "spec.init.script", "exactly one"),
        (script(json!({"configmap": {}})), "script.configmap", "unknown field"),
        (script(json!({"emptyDir": {}, "scriptPath": "../x"})), "scriptPath", "leaves the volume"),
    ]);
}

#[test]
fn credentials_and_tls() {
    let server = |mut fields: Value| {
        fields["alias"] = "server".into();
        json!({"tls": {"certificates": [fields]}})
    };
    assert_refused([
        (json!({"authSecret": {"externallyManaged": true}}), "authSecret.name", "is required"),
        (json!({"authSecret": {"name": "../x"}}), "authSecret.name", "no object's name"),
        (json!({"sslMode": "require"}), "spec.sslMode", "`tls: {}`"),
        (json!({"sslMode": "disable", "tls": {}}), "spec.sslMode", "contradicts"),
        (json!({"clientAuthMode": "cert"}), "spec.clientAuthMode", "needs TLS"),
        (json!({"tls": {"certificates": [{"alias": "sever"}]}}), "[0].alias", "server or client"),
        (json!({"tls": {"certificates": [{"alias": "client"}, {"alias": "client"}]}}), "[1].alias", "twice"),
        (server(json!({"ipAddresses": ["localhost"]})), "ipAddresses", "go in dnsNames"),
        (server(json!({"dnsNames": ["a b"]})), "dnsNames", "no DNS name"),
        (server(json!({"duration": "90d"})), "duration", "h, m and s"),
        (server(json!({"duration": "2h", "renewBefore": "2h"})), "renewBefore", "shorter"),
        (server(json!({"issuerRef": {"name": "ca"}})), "spec.tls.issuerRef", "only one certificate"),
        (server(json!({"secretName": "pg-client-cert"})), "certificates", "share a secretName"),
        (server(json!({"secretName": "pg-auth"})), "certificates", "would overwrite"),
    ]);
}

#[test]
fn templates() {
    let service = |spec: Value| json!({"serviceTemplates": [{"alias": "primary", "spec": spec}]});
    let mount = |name: &str, path: &str| container(json!({"volumeMounts": [{"name": name, "mountPath": path}]}));
    let resources = |resources: Value| container(json!({"resources": resources}));
    assert_refused([
        (container(json!({"env": [{"name": "POSTGRES_PASSWORD"}]})), "env[0]", "spec.authSecret"),
        (container(json!({"env": [{"name": "PGDATA"}]})), "env[0]", "remove it"),
        (container(json!({"securityContext": {"runAsUser": 0}})), "runAsUser", "not run as root"),
        (mount("data", "/var/pv/"), "mountPath", "/var/pv/data"),
        (mount("nowhere", "/mnt"), "volumeMounts[0].name", "no volume"),
        (resources(json!({"requests": {"memory": "256m"}})), "requests.memory", "write Mi"),
        (resources(json!({"limits": {"memory": "1GB"}})), "limits.memory", "no quantity"),
        (resources(json!({"requests": {"cpu": "600m"}, "limits": {"cpu": 0.5}})), "requests.cpu", "above the limit"),
        (pod(json!({"containers": [{"name": "postgress"}]})), "containers[0].image", "name the container postgres"),
        (pod(json!({"containers": [{"name": "postgres"}, {"name": "postgres"}]})), "[1].name", "already in use"),
        (pod(json!({"volumes": [{"name": "data"}]})), "volumes[0].name", "are taken"),
        (pod(json!({"restartPolicy": "Never"})), "restartPolicy", "use Always"),
        (json!({"podTemplate": {"metadata": {"labels": {"a": "b c"}}}}), "labels.a", "no label value"),
        (json!({"podTemplate": {"controller": {"annotations": {"a b": ""}}}}), "annotations", "no annotation key"),
        (json!({"serviceTemplates": [{"alias": "primary"}, {"alias": "primary"}]}), "[1].alias", "twice"),
        (service(json!({"type": "ExternalName"})), "spec.type", "cannot lead"),
        (service(json!({"ports": [{"port": 70000}]})), "ports[0].port", "1 to 65535"),
        (service(json!({"ports": [{"port": 1, "nodePort": 30000}]})), "nodePort", "set type to NodePort"),
    ]);
}

#[test]
fn settings() {
    let inline = |key: &str, text: &str| json!({"configuration": {"inline": {key: text}}});
    assert_refused([
        (inline("work_mem", "4MB"), "inline", "under user.conf"),
        (inline("user.conf", &"#".repeat(MAX_CONFIG_BYTES + 1)), "inline", "the limit is 65536"),
        (inline("user.conf", "a\0"), "inline", "not UTF-8 text"),
        (json!({"configuration": {"tuning": {"maxConnections": 0}}}), "maxConnections", "positive"),
    ]);
}

#[test]
fn names_that_children_cannot_carry() {
    let named =
        |name: &str| validate(&Postgres::new("shop", name, json!({"version": "17.4", "storageType": "Ephemeral"})));
    assert!(named(&"a".repeat(52)).is_ok());
    for name in [&"a".repeat(53), "", "1st", "a.b", "Big", "end-"] {
        assert_eq!(named(name).unwrap_err().0[0].field, "metadata.name", "{name}");
    }
}

#[test]
fn every_error_is_listed_at_once() {
    let errors = check(json!({"version": "x", "replicas": 0, "sslMode": "require", "typo": 1})).unwrap_err().0;
    let fields: Vec<&str> = errors.iter().map(|error| error.field.as_str()).collect();
    assert_eq!(fields, ["spec.typo", "spec.version", "spec.replicas", "spec.sslMode"]);
}

#[test]
fn the_major_version_can_only_rise() {
    let change = |to: &str| to.parse::<Version>().unwrap().check_change(&"17.4".parse().unwrap());
    assert_eq!([change("17.5"), change("17.2-alpine"), change("18.3")], [Ok(()), Ok(()), Ok(())]);
    assert!(change("16.8").unwrap_err().message.contains("has started; set it back to 17.4"));
    assert!(change("17.4-bookworm").unwrap_err().message.contains("sorts text differently"));
}

use std::time::Duration;

use holdfast_protocol::postgres::{ClientAuth, CommitLevel, Synchronous};
use serde_json::{Value, json};

use super::{check, container, pod, synchronous};
use crate::api::DeletionPolicy;
use crate::validate::Storage;

fn ignored(fields: Value) -> Vec<String> {
    check(fields).unwrap().ignored.into_iter().map(|finding| finding.field).collect()
}

#[test]
fn a_minimal_spec_takes_the_defaults() {
    let database = check(json!({})).unwrap();
    assert_eq!((database.replicas, database.warm_standby, database.synchronous), (1, false, None));
    assert_eq!((database.deletion_policy, database.ignored), (DeletionPolicy::Halt, vec![]));
    assert!(!database.asynchronous && database.tls.is_some_and(|tls| !tls.required));
    assert_eq!(check(json!({"sslMode": "disable"})).unwrap().tls, None);
    assert_eq!(database.auth_secret.name, "pg-auth");
    let Storage::Durable { claim, bytes } = database.storage else { panic!("not durable") };
    assert_eq!((claim.access_modes.unwrap(), bytes), (vec!["ReadWriteOnce".to_owned()], 1 << 30));
}

#[test]
fn the_version_decides_image_user_and_authentication() {
    for (version, tag, uid, auth) in [
        ("17.4", "17.4-alpine", 70, ClientAuth::Md5),
        ("17.10-bookworm", "17.10-bookworm", 999, ClientAuth::Md5),
        ("18.0", "18.0-alpine", 70, ClientAuth::Scram),
        ("25.1-trixie", "25.1-trixie", 999, ClientAuth::Scram),
    ] {
        let database = check(json!({"version": version})).unwrap();
        assert_eq!((&*database.version.image_tag(), database.version.uid(), database.client_auth), (tag, uid, auth));
        assert_eq!(database.version.to_string(), version);
    }
}

#[test]
fn commits_wait_for_a_flush_unless_told_otherwise() {
    let default = Synchronous { acks: 1, by_priority: false, standbys: vec![], commit_level: CommitLevel::On };
    assert_eq!(check(synchronous(Value::Null)).unwrap().synchronous, Some(default));
    let config =
        json!({"mode": "First", "numSyncReplicas": 2, "commitLevel": "RemoteApply", "standbyNames": ["pg-2", "pg-0"]});
    let want = Synchronous { acks: 2, by_priority: true, standbys: vec![2, 0], commit_level: CommitLevel::RemoteApply };
    assert_eq!(check(synchronous(config)).unwrap().synchronous, Some(want));
    let forced = check(json!({"replication": {"forceFailoverAcceptingDataLossAfter": "1m0.5s"}})).unwrap();
    assert_eq!(forced.force_failover_after_seconds, Some(61));
}

#[test]
fn certificates_share_the_issuer_and_get_their_own_secrets() {
    let certificates = json!([{"alias": "client", "secretName": "mine", "duration": "2160h0m0s"}]);
    let tls = check(json!({"tls": {"issuerRef": {"name": "ca"}, "certificates": certificates}})).unwrap().tls.unwrap();
    assert_eq!((tls.required, &*tls.server.secret_name, &*tls.client.secret_name), (true, "pg-server-cert", "mine"));
    assert_eq!((&tls.server.issuer, tls.client.duration), (&tls.client.issuer, Some(Duration::from_hours(2160))));
    assert_eq!(tls.server.issuer.unwrap().api_group, "cert-manager.io");
    assert_eq!(check(json!({"tls": {}})).unwrap().tls.unwrap().server.issuer, None);
}

#[test]
fn later_sources_of_settings_win_however_they_were_saved() {
    let configuration = json!({"tuning": {"maxConnections": 50}, "inline": {"user.conf": "work_mem = 2MB"}});
    let configuration =
        check(json!({"configuration": configuration, "configSecret": {"name": "old"}})).unwrap().configuration;
    assert_eq!(configuration.secret_name.as_deref(), Some("old"));
    let joined = configuration.user_conf(Some("\u{feff}work_mem = 1MB\r\n Port=1".as_bytes()), None).unwrap();
    assert_eq!(joined.text, "max_connections = 50\nwork_mem = 1MB\n Port=1\nwork_mem = 2MB\n");
    assert_eq!(joined.ignored[0].field, "spec.configuration.secretName[port]");
    let error = configuration.user_conf(Some(b"password = 'hunter2\xff'"), None).err().unwrap().to_string();
    assert!(error.contains("UTF-8") && !error.contains("hunter2"), "{error}");
}

#[test]
fn containers_are_matched_by_name() {
    let template = check(pod(json!({
        "containers": [
            {"name": "pg-coordinator"},
            {"name": "postgres", "image": "postgis", "command": ["sh"]},
            {"name": "proxy", "image": "proxy", "command": ["serve"]},
        ],
        "initContainers": [{"name": "postgres-init-container", "resources": {"limits": {"cpu": 1}}}],
    })))
    .unwrap()
    .pod;
    let json = serde_json::to_value(template).unwrap();
    assert_eq!(json["server"], json!({"name": "postgres", "image": "postgis"}));
    assert_eq!(json["init"]["resources"]["limits"]["cpu"], "1");
    assert_eq!(json["spec"], json!({"containers": [{"name": "proxy", "image": "proxy", "command": ["serve"]}]}));
}

#[test]
fn a_field_that_is_not_acted_on_is_listed() {
    let service = |alias: &str, spec: Value| json!({"serviceTemplates": [{"alias": alias, "spec": spec}]});
    for (fields, want) in [
        (json!({"archiver": {"ref": {"name": "a"}}}), "spec.archiver"),
        (json!({"readReplicas": [{"name": "a"}]}), "spec.readReplicas"),
        (json!({"enforceFsGroup": true}), "spec.enforceFsGroup"),
        (json!({"tls": null}), "spec.tls"),
        (json!({"authSecret": {"rotateAfter": "1s"}}), "spec.authSecret.rotateAfter"),
        (json!({"init": {"waitForInitialRestore": true}}), "spec.init.waitForInitialRestore"),
        (json!({"init": {"initialized": true, "script": {"configMap": {"name": "a"}}}}), "spec.init.script"),
        (json!({"configuration": {"tuning": {"profile": "fast"}}}), "spec.configuration.tuning.profile"),
        (json!({"configuration": {"inline": {"user.conf": "ssl on"}}}), "spec.configuration.inline[ssl]"),
        (json!({"configuration": {"secretName": "a"}, "configSecret": {"name": "b"}}), "spec.configSecret"),
        (container(json!({"args": ["-c"]})), "spec.podTemplate.spec.containers[0].args"),
        (
            container(json!({"livenessProbe": {"periodSeconds": 1}})),
            "spec.podTemplate.spec.containers[0].livenessProbe",
        ),
        (pod(json!({"automountServiceAccountToken": false})), "spec.podTemplate.spec.automountServiceAccountToken"),
        (
            json!({"podTemplate": {"metadata": {"labels": {"kubedb.com/role": "primary"}}}}),
            "spec.podTemplate.metadata.labels.kubedb.com/role",
        ),
        (service("primary", json!({"selector": {"a": "b"}})), "spec.serviceTemplates[0].spec.selector"),
        (service("standby", json!({})), "spec.serviceTemplates[0]"),
        (
            json!({"monitor": {"prometheus": {"serviceMonitor": {"interval": "5s"}}}}),
            "spec.monitor.prometheus.serviceMonitor",
        ),
    ] {
        assert_eq!(ignored(fields.clone()), [want], "{fields}");
    }
}

/// KubeDB's webhook stores its defaults in the spec, so `kubectl get -o yaml` carries them.
#[test]
fn an_export_from_kubedb_passes() {
    let stored = |name: &str| {
        json!({
            "name": name,
            "resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "1Gi"}},
            "resizePolicy": [{"resourceName": "cpu", "restartPolicy": "NotRequired"}],
            "securityContext": {"runAsUser": 70, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let export = json!({
        "replicas": 2, "standbyMode": "Hot", "sslMode": "disable", "clientAuthMode": "md5", "autoOps": {},
        "allowedSchemas": {"namespaces": {"from": "Same"}},
        "arbiter": {"resources": {"limits": {"memory": "256Mi"}}},
        "authSecret": {"apiGroup": "", "kind": "Secret", "name": "pg-auth", "activeFrom": "2026-01-01T00:00:00Z"},
        "healthChecker": {"failureThreshold": 1, "periodSeconds": 10, "timeoutSeconds": 10},
        "leaderElection": {"electionTick": 10, "period": "300ms", "maximumLagBeforeFailover": 67108864},
        "replication": {"walKeepSize": 1536, "walLimitPolicy": "WALKeepSize"},
        "monitor": {"agent": "prometheus.io/builtin", "prometheus": {"exporter": {"port": 56790, "resources": {}}}},
        "podTemplate": {"controller": {}, "metadata": {}, "spec": {
            "containers": [stored("postgres"), stored("pg-coordinator")],
            "initContainers": [stored("postgres-init-container")],
            "podPlacementPolicy": {"name": "default"},
            "securityContext": {"fsGroup": 70, "runAsGroup": 70, "runAsUser": 70},
            "serviceAccountName": "pg",
        }},
    });
    assert_eq!(check(export.clone()).unwrap().pod.spec.service_account_name, None);
    assert_eq!(
        ignored(export),
        [
            "spec.healthChecker",
            "spec.arbiter",
            "spec.allowedSchemas",
            "spec.replication.walLimitPolicy",
            "spec.replication.walKeepSize",
            "spec.authSecret.activeFrom",
            "spec.podTemplate.spec.podPlacementPolicy",
            "spec.podTemplate.spec.containers[1]",
            "spec.podTemplate.spec.initContainers[0].resizePolicy",
            "spec.leaderElection.maximumLagBeforeFailover",
        ]
    );
}

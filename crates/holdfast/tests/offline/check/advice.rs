//! The advice must work when it is followed, and must cost no protection and no storage.

use serde_json::{Value, json};

use super::{check, check_json, run};

fn database() -> Value {
    let spec = json!({
        "version": "17.4", "replicas": 3, "tls": {}, "sslMode": "require", "deletionPolicy": "DoNotTerminate",
        "storage": {"resources": {"requests": {"storage": "1Gi"}}}, "configuration": {"secretName": "old"},
    });
    json!({"apiVersion": "kubedb.com/v1", "kind": "Postgres", "metadata": {"name": "pg"}, "spec": spec})
}

fn request(kind: &str, mut spec: Value) -> String {
    (spec["type"], spec["databaseRef"]) = (kind.into(), json!({"name": "pg"}));
    let metadata = json!({"name": "change", "namespace": "shop"});
    json!({"apiVersion": "ops.kubedb.com/v1alpha1", "kind": "PostgresOpsRequest", "metadata": metadata, "spec": spec})
        .to_string()
}

/// `list[key=value]` is that entry of the list.
fn place<'a>(object: &'a mut Value, field: &str) -> &'a mut Value {
    field.split('.').fold(object, |outer, step| match step.strip_suffix(']').and_then(|step| step.split_once('[')) {
        None => &mut outer[step],
        Some((list, selector)) => {
            let (key, value) = selector.split_once('=').unwrap();
            if outer[list].is_null() {
                outer[list] = json!([{key: value}]);
            }
            &mut outer[list][0]
        }
    })
}

#[test]
fn an_ops_requests_edits_give_a_valid_manifest_with_the_change() {
    let limits = json!({"limits": {"memory": "2Gi"}});
    let certificates = json!([{"alias": "client", "subject": {"organizations": ["shop"]}}]);
    let issuer = json!({"kind": "Issuer", "name": "ca"});
    for (kind, spec, want) in [
        ("UpdateVersion", json!({"updateVersion": {"targetVersion": "17.5"}}), json!({"version": "17.5"})),
        (
            "HorizontalScaling",
            json!({"horizontalScaling": {"replicas": 5, "streamingMode": "Asynchronous"}}),
            json!({"replicas": 5}),
        ),
        (
            "VerticalScaling",
            json!({"verticalScaling": {"postgres": {"resources": limits}, "exporter": {"resources": limits}}}),
            json!({"podTemplate": {"spec": {"containers": [{"name": "postgres", "resources": limits}]}}}),
        ),
        (
            "VolumeExpansion",
            json!({"volumeExpansion": {"mode": "Online", "postgres": "12Gi"}}),
            json!({"storage": {"resources": {"requests": {"storage": "12Gi"}}}}),
        ),
        (
            "StorageMigration",
            json!({"migration": {"storageClassName": "fast"}}),
            json!({"storage": {"resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "fast"}}),
        ),
        (
            "Reconfigure",
            json!({"configuration": {"configSecret": {"name": "new"}}}),
            json!({"configuration": {"secretName": "new"}}),
        ),
        ("Reconfigure", json!({"configuration": {"removeCustomConfig": true}}), json!({"configuration": {}})),
        (
            "ReconfigureTLS",
            json!({"tls": {"sslMode": "verify-full", "issuerRef": issuer, "certificates": certificates}}),
            json!({"sslMode": "verify-full", "tls": {"issuerRef": issuer, "certificates": certificates}}),
        ),
        ("ReconfigureTLS", json!({"tls": {"remove": true}}), json!({"tls": null, "sslMode": null})),
        (
            "RotateAuth",
            json!({"authentication": {"secretRef": {"kind": "Secret", "name": "mine"}}}),
            json!({"authSecret": {"name": "mine", "externallyManaged": true}}),
        ),
    ] {
        let mut edited = database();
        for remedy in check_json(&[("ops.json", &request(kind, spec))])["items"][0]["instead"].as_array().unwrap() {
            let Some(field) = remedy["field"].as_str() else { continue };
            if remedy["action"] == "set" {
                *place(&mut edited, field) = remedy["value"].clone();
            } else {
                let (outer, key) = field.rsplit_once('.').unwrap();
                place(&mut edited, outer).as_object_mut().unwrap().remove(key);
            }
        }
        let mut wanted = database();
        let fields = wanted["spec"].as_object_mut().unwrap();
        fields.extend(want.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        assert_eq!(edited, wanted, "{kind}");
        let (succeeded, output) = check(&[("pg.json", &edited.to_string())]);
        assert!(succeeded, "{kind}: {output}");
    }
}

#[test]
fn an_ops_requests_commands_are_real_and_lose_nothing() {
    let candidates = |pod: &str| json!({"forceFailOver": {"candidates": [pod]}});
    for (kind, spec, want) in [
        ("Restart", json!({}), &["restart pg -n shop"][..]),
        ("ForceFailOver", candidates("pg-1"), &["switchover pg --to pg-1 -n shop", "promote pg --to pg-1 -n shop"]),
        ("ForceFailOver", candidates("it's pg-1"), &["switchover pg -n shop", "promote pg -n shop"]),
        ("ReconnectStandby", json!({}), &["rebuild POD -n shop"]),
        (
            "StorageMigration",
            json!({"migration": {"storageClassName": "fast"}}),
            &["rebuild POD --new-volume -n shop", "switchover pg -n shop"],
        ),
    ] {
        let output = check(&[("ops.json", &request(kind, spec))]).1;
        let commands: Vec<_> = output.split('`').filter_map(|text| text.strip_prefix("kubectl holdfast ")).collect();
        assert_eq!(commands, want, "{output}");
        for command in commands {
            let output = run(&[], &command.split(' ').collect::<Vec<_>>()).1;
            assert!(output.contains("cannot find a cluster"), "{command}: {output}");
        }
    }
}

#[test]
fn every_ops_request_gets_advice() {
    let settings = |file: &str| json!({"configuration": {"applyConfig": {file: "ldapbindpasswd=hunter2"}}});
    let lone = json!({"horizontalScaling": {"replicas": 1, "streamingMode": "Synchronous"}});
    let resources = json!({"verticalScaling": {"postgres": {"resources": {"requests": {"cpu": 4}}}}});
    for (kind, spec, want) in [
        ("Reconfigure", settings("user.conf"), "applyConfig[user.conf] to the end of user.conf"),
        ("Reconfigure", settings("user_hba.conf"), "to the end of user_hba.conf"),
        ("Reconfigure", settings("pg_ident.conf"), "cannot be carried over"),
        ("HorizontalScaling", lone, "cannot be Synchronous"),
        ("VerticalScaling", resources, "spec.podTemplate.spec.resources, change that block"),
        ("UpdateVersion", json!({"updateVersion": {"targetVersion": 17.1}}), "targetVersion, in quotes"),
        ("ReconfigureTLS", json!({"tls": {"sslMode": "disable"}}), "replication in clear"),
        ("ReconfigureTLS", json!({"tls": {"rotateCertificates": true}}), "to renew one now"),
        ("RotateAuth", json!({}), "pg-auth"),
        ("SetRaftKeyPair", json!({}), "nothing is needed"),
        ("VolumeExpansion", json!({"volumeExpansion": [1]}), "check their spelling"),
        ("Newer", json!({}), "check their spelling"),
    ] {
        let output = check(&[("ops.json", &request(kind, spec))]).1;
        let start = "./ops.json: PostgresOpsRequest shop/change: not acted on: it does not change the Postgres pg";
        assert!(output.starts_with(start) && output.contains(want) && !output.contains("hunter2"), "{output}");
    }
}

#[test]
fn a_misspelt_safeguard_is_never_to_be_removed() {
    for (right, wrong) in [
        ("deletionPolicy", "deletionPolcy"),
        ("deletionPolicy", "whenDeleted"),
        ("deletionPolicy", "doNotPause"),
        ("\"storage\":{", "\"storge\":{"),
        ("\"storage\":{", "\"disk\":{"),
        ("\"tls\"", "\"TLS\""),
        ("DoNotTerminate", "DoNotDelete"),
    ] {
        let (succeeded, output) = check(&[("pg.json", &database().to_string().replace(right, wrong))]);
        assert!(!succeeded && !["remove", "Ephemeral"].iter().any(|word| output.contains(word)), "{output}");
    }
}

#[test]
fn what_would_surprise_at_an_upgrade_is_named() {
    let image = "spec.podTemplate.spec.containers[name=postgres].image";
    for (field, edit, want, is_said) in [
        ("metadata.labels", json!({"holdfast.dev/maintenance-policy": "a"}), "move it to metadata.annotations", true),
        (image, json!("postgres:16.8-alpine"), "change both", true),
        (image, json!("postgres:17.4-alpine"), "change both", false),
        (image, json!("example.com/postgres:2026-03"), "change both", false),
    ] {
        let mut database = database();
        *place(&mut database, field) = edit.clone();
        let (succeeded, output) = check(&[("pg.json", &database.to_string())]);
        assert_eq!((succeeded, output.contains(want)), (true, is_said), "{edit}: {output}");
    }
}

#[test]
fn a_mongodb_user_that_cannot_work_is_refused_without_its_database() {
    for (username, secret, want) in [("holdfast-agent", "c", "is an agent's user"), ("app", "p", "holds the password")]
    {
        let user = json!({"apiVersion": "mongodb.com/v1", "kind": "MongoDBUser", "metadata": {"name": "u"}, "spec": {
            "username": username, "mongodbResourceRef": {"name": "db"}, "passwordSecretKeyRef": {"name": "p"},
            "connectionStringSecretName": secret,
        }});
        let (succeeded, output) = check(&[("user.json", &user.to_string())]);
        assert!(!succeeded && output.contains(want), "{output}");
    }
}

#[test]
fn a_misspelt_annotation_that_guards_data_is_refused() {
    for (key, value, is_valid, want) in [
        ("holdfast.dev/bakup-policy", "nightly", false, "did you mean holdfast.dev/backup-policy?"),
        ("holdfast.io/backup-policy", "nightly", false, "did you mean holdfast.dev/backup-policy?"),
        ("holdfast.dev/restor-from", "a/b", false, "did you mean holdfast.dev/restore-from?"),
        ("holdfast.dev/import-form", "old", false, "did you mean holdfast.dev/import-from?"),
        ("holdfast.dev/import-from", "postgresql://app:hunter2@old/shop", false, "is a URL"),
        ("holdfast.dev/pause", "true", true, "did you mean holdfast.dev/paused?"),
        ("holdfast.dev/colour", "red", true, "no such annotation"),
    ] {
        let mut database = database();
        database["metadata"]["annotations"] = json!({key: value});
        let (succeeded, output) = check(&[("pg.json", &database.to_string())]);
        assert!(succeeded == is_valid && output.contains(want) && !output.contains("hunter2"), "{key}: {output}");
    }
}

//! The older version's spellings, alone and beside the newer.

use serde_json::{Value, json};

use super::{check, container, pod};
use crate::api::DeletionPolicy;
use crate::validate::Finding;

fn fields(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.field.trim_start_matches("spec.podTemplate.spec.")).collect()
}

fn memory(amount: &str) -> Value {
    json!({"requests": {"memory": amount}})
}

#[test]
fn the_pods_fields_for_the_server_mean_what_the_containers_do() {
    let (env, context) = (json!([{"name": "POSTGRES_DB", "value": "shop"}]), json!({"runAsUser": 1000}));
    let mounts = json!([{"name": "data", "mountPath": "/again"}]);
    let older =
        json!({"resources": memory("2Gi"), "env": env, "containerSecurityContext": context, "volumeMounts": mounts});
    let newer = json!({"resources": memory("2Gi"), "env": env, "securityContext": context, "volumeMounts": mounts});
    let (older, newer) = (check(pod(older)).unwrap(), check(container(newer)).unwrap());
    assert_eq!((older.pod, older.ignored), (newer.pod, vec![]));
}

#[test]
fn findings_name_the_fields_where_the_manifest_has_them() {
    let sidecar = json!({"name": "sidecar", "image": "busybox"});
    let wrong = json!({"containers": [sidecar], "env": [{"name": "PGDATA"}], "resources": memory("lots")});
    assert_eq!(fields(&check(pod(wrong)).unwrap_err().0), ["resources.requests.memory", "env[0]"]);

    let mut unused = pod(json!({"args": ["-c", "fsync=off"], "livenessProbe": {"periodSeconds": 5}}));
    unused["coordinator"] = json!({"resources": memory("1Gi")});
    assert_eq!(fields(&check(unused).unwrap().ignored), ["spec.coordinator", "args", "livenessProbe"]);
}

#[test]
fn beside_the_containers_own_fields_lists_are_merged_and_the_container_wins() {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let own = json!({
        "name": "postgres", "env": [variable("A", "own")], "securityContext": {"runAsUser": 1}, "resources": memory("1Gi"),
    });
    let database = check(pod(json!({
        "containers": [own], "resources": memory("2Gi"), "containerSecurityContext": {"runAsUser": 2},
        "env": [variable("A", "older"), variable("POSTGRES_INITDB_WALDIR", "/wal")],
    })))
    .unwrap();
    let mut want = own;
    want["env"] = json!([variable("A", "own"), variable("POSTGRES_INITDB_WALDIR", "/wal")]);
    assert_eq!((json!(database.pod.server), json!(database.pod.spec.resources)), (want, memory("2Gi")));
    assert_eq!(fields(&database.ignored), ["containerSecurityContext", "env[0]", "env[1]"]);
}

#[test]
fn resources_on_the_pod_are_hashed_there_as_the_first_release_did() {
    let written = check(pod(json!({"resources": memory("2Gi")}))).unwrap().pod_as_written();
    let mut want = check(json!({})).unwrap().pod;
    want.spec.resources = serde_json::from_value(memory("2Gi")).unwrap();
    assert_eq!(written, want);
}

#[test]
fn the_safer_policy_wins_and_the_other_is_reported() {
    for (safe, other) in [("terminationPolicy", "deletionPolicy"), ("deletionPolicy", "terminationPolicy")] {
        let database = check(json!({safe: "DoNotTerminate", other: "WipeOut"})).unwrap();
        assert_eq!(database.deletion_policy, DeletionPolicy::DoNotTerminate);
        assert_eq!(fields(&database.ignored), [format!("spec.{other}")]);
        let halting = check(json!({safe: "DoNotTerminate", other: "Halt", "halted": true})).unwrap_err().to_string();
        assert!(halting.contains(&format!("set spec.{safe} to Halt first")), "{halting}");
        let ephemeral = check(json!({safe: "Halt", "storageType": "Ephemeral"})).unwrap_err().0;
        assert_eq!(fields(&ephemeral), [format!("spec.{safe}")]);
    }
}

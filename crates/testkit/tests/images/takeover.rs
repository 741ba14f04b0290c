//! A running database goes from KubeDB to Holdfast, back, and to Holdfast again. KubeDB itself is not run: its CRD, its
//! objects and its pods are stand-ins, with the names, owners and files that its source and its scripts give them.

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::trixie;

const CRD: &str = "postgreses.kubedb.com";
const GUIDE: &str = "migrate-from-kubedb.md";
const NOTES: &str = "select string_agg(note, ' ' order by note) from notes";
const KEPT: [&str; 7] = [
    "pg/db",
    "service/db",
    "service/db-pods",
    "service/db-standby",
    "secret/db-auth",
    "pvc/data-db-0",
    "pvc/data-db-1",
];

fn labels(role: Option<&str>) -> Value {
    let mut labels = json!({
        "app.kubernetes.io/name": CRD, "app.kubernetes.io/instance": "db", "app.kubernetes.io/managed-by": "kubedb.com",
    });
    json_patch::merge(&mut labels, &json!({"kubedb.com/role": role}));
    labels
}

async fn put(lab: &Lab, api_version: &str, kind: &str, name: &str, owners: &Value, rest: Value) {
    let metadata = json!({"name": name, "labels": labels(None), "ownerReferences": owners});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    lab.apply(&object.to_string()).await;
}

/// It has once stored its objects in a version that Holdfast lacks.
async fn install_kubedbs_crd(lab: &Lab) {
    wait_for("the other tests' databases to go", async || {
        ensure!(lab.kubectl(&["get", CRD, "-A", "-oname"]).await.result()?.is_empty());
        Ok(())
    })
    .await;
    let ours = lab.shell(&format!("kubectl get crd {CRD} -ojson")).await;
    let mut crd: Value = serde_json::from_str(&ours).unwrap();
    crd["metadata"].as_object_mut().unwrap().retain(|key, _| ["name", "labels", "annotations"].contains(&&**key));
    let path = Lab::dir().join("crd.json").display().to_string();
    std::fs::write(&path, crd.to_string()).unwrap();
    lab.repair_with(&["run", "kubectl", "replace", "-f", &path]);

    crd["metadata"] = json!({"name": CRD});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    for storage in ["v1alpha1", "v1"] {
        crd["spec"]["versions"] = json!(["v1", "v1alpha2", "v1alpha1"].map(|name| {
            json!({"name": name, "served": true, "storage": name == storage, "schema": schema, "subresources": {"status": {}}})
        }));
        holdfast_testkit::run(&["kubectl", "replace", "-f", "-"], &crd.to_string()).await.success();
    }
}

/// With the defaults that KubeDB stores.
async fn create_under_kubedb(lab: &Lab, version: &str) {
    let resources = json!({"requests": {"cpu": "50m", "memory": "128Mi"}});
    let pod = json!({
        "serviceAccountName": "db", "securityContext": {"fsGroup": 999, "runAsUser": 999, "runAsGroup": 999},
        "containers": [{"name": "postgres", "resources": resources}, {"name": "pg-coordinator", "resources": resources}],
        "initContainers": [{"name": "postgres-init-container", "resources": resources}],
    });
    let mut database = manifest(
        "db",
        json!({
            "version": version, "replicas": 2, "storageType": "Durable", "deletionPolicy": "Delete", "standbyMode": "Hot",
            "sslMode": "disable", "clientAuthMode": "md5", "authSecret": {"kind": "Secret", "name": "db-auth"},
            "leaderElection": {"period": "300ms", "electionTick": 10}, "podTemplate": {"spec": pod},
            "replication": {"walLimitPolicy": "ReplicationSlot", "maxSlotWALKeepSize": -1},
        }),
    );
    database["metadata"]["finalizers"] = json!(["kubedb.com"]);
    wait_for("the CRD to take it", async || lab.try_apply(&database.to_string()).await.result()).await;
    let condition = json!({"type": "Provisioned", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"status": {"phase": "Ready", "observedGeneration": 1, "conditions": [condition]}}).to_string();
    lab.kubectl(&["patch", "pg", "db", "--subresource=status", "--type=merge", "-p", &status]).await.success();

    let credentials = json!({"username": "postgres", "password": "hunter2"});
    let secret = json!({"type": "kubernetes.io/basic-auth", "stringData": credentials});
    put(lab, "v1", "Secret", "db-auth", &lab.owned_by("pg", "db").await, secret).await;
    for name in ["data-db-0", "data-db-1"] {
        put(lab, "v1", "PersistentVolumeClaim", name, &Value::Null, json!({"spec": database["spec"]["storage"]})).await;
    }
}

/// Returns once the standby streams.
async fn run_under_kubedb(lab: &Lab, version: &str) {
    let owners = lab.owned_by("pg", "db").await;
    let port = |name: &str, port: u16| json!({"name": name, "port": port});
    for (name, role, mut spec) in [
        ("db", Some("primary"), json!({"ports": [port("primary", 5432), port("coordinatclient", 2379)]})),
        ("db-standby", Some("standby"), json!({"ports": [port("standby", 5432)]})),
        ("db-pods", None, json!({"clusterIP": "None", "ports": [port("db", 5432), port("coordinator", 2380)]})),
    ] {
        spec["selector"] = labels(role);
        put(lab, "v1", "Service", name, &owners, json!({"spec": spec})).await;
        // An apply would keep the keys that Holdfast has added.
        let selector = json!([{"op": "replace", "path": "/spec/selector", "value": labels(role)}]).to_string();
        lab.kubectl(&["patch", "service", name, "--type=json", "-p", &selector]).await.success();
    }
    put(lab, "apps.k8s.appscode.com/v1", "PetSet", "db", &owners, json!({"spec": {"replicas": 2}})).await;
    let owners = lab.owned_by("petset", "db").await;
    let budget = json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels(None)}}});
    put(lab, "policy/v1", "PodDisruptionBudget", "db", &owners, budget).await;
    for (name, role) in [("db-0", "primary"), ("db-1", "standby")] {
        let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels(None)}});
        let password = json!({"secretKeyRef": {"name": "db-auth", "key": "password"}});
        let spec = json!({
            "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "fsGroup": 999, "seccompProfile": {"type": "RuntimeDefault"}},
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}],
            "containers": [{
                "name": "postgres",
                "image": format!("docker.io/library/postgres:{version}"),
                "command": ["bash", "-c", include_str!("kubedb_member.sh")],
                "env": [{"name": "POSTGRES_PASSWORD", "valueFrom": password}],
                "ports": [{"name": "db", "containerPort": 5432}],
                "volumeMounts": [{"name": "data", "mountPath": "/var/pv"}],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        });
        put(lab, "v1", "Pod", name, &owners, json!({"metadata": {"labels": labels(Some(role))}, "spec": spec})).await;
    }
    wait_answer(lab, "db-0", "select count(*) from pg_stat_replication where state = 'streaming'", "1").await;
}

async fn psql(lab: &Lab, pod: &str, sql: &str) -> anyhow::Result<String> {
    lab.kubectl(&["exec", pod, "--", "psql", "-XAtc", sql]).await.result()
}

async fn wait_answer(lab: &Lab, pod: &str, sql: &str, want: &str) {
    wait_for(&format!("{pod} to answer {want}"), async || {
        let answer = psql(lab, pod, sql).await?;
        ensure!(answer == want, "it answers {answer}");
        Ok(())
    })
    .await;
}

/// Nothing answers it, as when KubeDB has been stopped.
async fn install_kubedbs_webhook(lab: &Lab) {
    let webhook = json!({
        "name": "postgres.validators.kubedb.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": lab.namespace, "name": "stopped"}},
        "rules": [{"apiGroups": ["kubedb.com"], "apiVersions": ["*"], "resources": ["postgreses"], "operations": ["*"]}],
        // The first step is taken while KubeDB still runs, and changes nothing.
        "matchConditions": [{"name": "changes", "expression": "object.metadata.?finalizers != oldObject.metadata.?finalizers"}],
    });
    let (kind, name) = ("ValidatingWebhookConfiguration", "validators.kubedb.com");
    lab.repair_with(&["run", "kubectl", "delete", kind, name]);
    let metadata = json!({"name": name});
    lab.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [webhook]}).to_string()).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_database_goes_to_holdfast_and_back_and_to_holdfast_again_with_its_objects_and_rows() {
    let lab = Lab::exclusive("takeover").await;
    let (version, db) = (trixie(&lab).await, Database::named(&lab, "db"));
    lab.install_kind("apps.k8s.appscode.com", "PetSet").await;
    install_kubedbs_crd(&lab).await;
    create_under_kubedb(&lab, &version).await;
    run_under_kubedb(&lab, &version).await;
    let first = "create table notes as select 'first' as note; create role app login password 'md5 only'";
    psql(&lab, "db-0", first).await.unwrap();
    let uids = lab.uids(&KEPT).await;

    db.edit(json!({"storage": {"resources": {"requests": {"storage": "500Mi"}}}})).await;
    let refusal = lab.holdfast(&["takeover-check"]).await.failure();
    assert!(refusal.contains("volumes cannot shrink") && !refusal.contains("kubectl"), "{refusal}");
    db.edit(json!({"storage": {"resources": {"requests": {"storage": "1Gi"}}}})).await;

    install_kubedbs_webhook(&lab).await;
    let of_crd = ["StoredVersions", "Operator", "Webhooks", "Crd", "Operator"];
    let of_database = ["Claims", "Secrets", "Pods", "Dependents", "Finalizer"];
    assert_eq!(lab.take_over("db").await, [of_crd, of_database].concat());
    db.wait_ready().await;
    db.wait_cleared("Degraded").await;
    assert_eq!(lab.take_over("db").await, [""; 0]);
    assert_eq!(db.sql("select count(*) from pg_replication_slots where slot_name = 'db1'").await, "0");
    wait_for("an old role to log in through the old Service", async || {
        ensure!(db.psql("host=db user=app dbname=postgres", "md5 only", "select 1").await.result()? == "1");
        Ok(())
    })
    .await;
    db.sql("insert into notes values ('second')").await;

    if db.primary().await.name != "db-0" {
        lab.holdfast(&["switchover", "db", "--to=db-0"]).await.success();
    }
    db.wait_alike(NOTES).await;
    lab.scale_operator(0).await;
    lab.follow_guide(GUIDE, "Stop each database", "db").await;
    lab.follow_guide(GUIDE, "Put KubeDB's CRD back", "db").await;
    lab.kubectl(&["patch", "pg", "db", "--type=merge", "-p", r#"{"metadata": {"finalizers": ["kubedb.com"]}}"#])
        .await
        .success();
    run_under_kubedb(&lab, &version).await;
    lab.follow_guide(GUIDE, "Drop Holdfast's replication slots", "db").await;
    assert_eq!(psql(&lab, "db-0", "select string_agg(slot_name, ' ') from pg_replication_slots").await.unwrap(), "db1");
    psql(&lab, "db-0", "insert into notes values ('third')").await.unwrap();

    // A failover under KubeDB makes what Holdfast remembers on the volumes untrue.
    lab.kubectl(&["delete", "pod", "db-0"]).await.success();
    psql(&lab, "db-1", "select pg_promote()").await.unwrap();
    psql(&lab, "db-1", "insert into notes values ('fourth')").await.unwrap();
    lab.take_over("db").await;
    lab.scale_operator(1).await;
    db.wait_ready().await;
    assert_eq!(db.sql(NOTES).await, "first fourth second third");
    db.wait_alike(NOTES).await;
    assert_eq!(lab.uids(&KEPT).await, uids);
}

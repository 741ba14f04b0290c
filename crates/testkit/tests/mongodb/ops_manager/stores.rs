//! Stores of every kind. The stand-in logs in to each one's database before it accepts it.

use anyhow::ensure;
use holdfast_testkit::mongodb::{Deployment, OpsManager, ReplicaSet, deployment};
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::{Value, json};

use super::{DAEMONS, assert_no_writes};

const BUCKETS: &str = "snapshot/s3Configs";

async fn apply_store_database(lab: &Lab) {
    let backup = json!({"encryption": {"kmip": {"client": {"clientCertificatePrefix": "p"}}}});
    let database = deployment("oplog", "ReplicaSet", json!({"members": 1, "backup": backup}));
    Deployment::apply(lab, "oplog", &database.to_string()).await;
}

/// Lets the API key's Secret be written while it is empty, and refuses the key itself.
async fn refuse_the_key(lab: &Lab) {
    const API: &str = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]});
    let expression = "object.metadata.name != 'om-stores-om-admin-key' || !has(object.data)";
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    lab.apply(&object(API, "ValidatingAdmissionPolicy", "no-key", policy)).await;
    let binding = json!({"policyName": "no-key", "validationActions": ["Deny"]});
    lab.apply(&object(API, "ValidatingAdmissionPolicyBinding", "no-key", binding)).await;
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn stores_follow_the_manifest_and_those_made_by_hand_stay() {
    let lab = Lab::shared("om-stores").await;
    let neighbour = lab.neighbour("om-blocks").await;
    let om = OpsManager::prepare(&lab, "om").await;
    apply_store_database(&lab).await;
    refuse_the_key(&lab).await;
    lab.put_secret("p-oplog-kmip-client", json!({"tls.crt": "a client's certificate"})).await;
    lab.kubectl(&["create", "configmap", "kmip", "--from-literal=ca.pem=an authority"]).await.success();
    let encryption = json!({"kmip": {"server": {"url": "keys.invalid:5696", "ca": "kmip"}}});
    om.apply(&json!({"backup": {"assignmentLabels": ["east"], "encryption": encryption}})).await;
    ReplicaSet::create(&neighbour, "blocks", json!({"members": 1})).await;
    om.wait_said("Reconciling", "ApiKeyUnsaved").await;
    lab.kubectl(&["delete", "validatingadmissionpolicybinding", "no-key"]).await.success();
    om.wait_said("Degraded", "NoBackupStores").await;
    om.wait_condition("Ready", "True").await;
    om.wait_phases(["Running", "Running", "Pending"]).await;
    let pod = lab.object("pod", "om-backup-daemon-0").await.unwrap();
    assert!(pod["spec"]["volumes"].to_string().contains("p-oplog-kmip-client/tls.crt"));
    wait_for("the Application Database's metrics", async || {
        let pod = lab.object("pod", "om-db-0").await?;
        let url = format!("http://{}:56790/metrics", pod["status"]["podIP"].as_str().unwrap_or_default());
        let metrics = run(&["timeout", "5", "busybox", "wget", "-qO-", &url], "").await.result()?;
        ensure!(metrics.lines().any(|line| line == "mongodb_up 1"), "they are:\n{metrics}");
        Ok(())
    })
    .await;

    let uri = om.database.connection_string().await.unwrap();
    let by_hand = json!({
        "id": "a-by-hand", "uri": uri, "acceptedTos": true, "s3AuthMethod": "IAM_ROLE",
        "s3BucketName": "theirs", "s3BucketEndpoint": "s3.invalid",
    });
    om.call("POST", BUCKETS, Some(&by_hand)).await.unwrap();
    let blocks = json!({"name": "blocks", "namespace": "om-blocks"});
    om.edit(json!({"backup": {
        "opLogStores": [{"name": "oplog", "mongodbResourceRef": {"name": "oplog"}, "mongodbUserRef": {"name": "oplog-root"}}],
        "blockStores": [{"name": "blocks", "mongodbResourceRef": blocks, "mongodbUserRef": {"name": "root"}}],
        "s3OpLogStores": [OpsManager::bucket("oplog")],
        "s3Stores": (["b", "c", "d e?"].map(OpsManager::bucket)),
        "fileSystemStores": [{"name": "disk"}],
    }}))
    .await;
    om.wait_said("Stalled", "holdfast.dev/share-databases-with=om-stores").await;
    om.wait_listed(BUCKETS, "/id", &["a-by-hand", "b", "c", "d e?"]).await;
    om.wait_listed("snapshot/mongoConfigs", "/id", &[]).await;
    lab.kubectl(&["annotate", "namespace", "om-blocks", "holdfast.dev/share-databases-with=om-stores"]).await.success();
    om.wait_said("Reconciling", "has no store disk").await;
    om.call("POST", "snapshot/fileSystemConfigs", Some(&json!({"id": "disk", "storePath": "/disk"}))).await.unwrap();
    om.wait_running().await;
    for (path, id) in
        [("oplog/mongoConfigs", "oplog"), ("oplog/s3Configs", "oplog"), ("snapshot/mongoConfigs", "blocks")]
    {
        om.wait_listed(path, "/id", &[id]).await;
    }
    assert_no_writes(&om).await;

    println!("What changes behind its back is put right, and a setting that the manifest lacks is kept");
    let mut changed = by_hand.clone();
    json_patch::merge(&mut changed, &json!({"id": "c", "assignmentEnabled": false}));
    om.call("PUT", &format!("{BUCKETS}/c"), Some(&changed)).await.unwrap();
    om.call("DELETE", "oplog/mongoConfigs/oplog", None).await.unwrap();
    let mut daemon = om.call("GET", DAEMONS, None).await.unwrap()["results"][0].take();
    daemon["labels"] = json!(["stray"]);
    let path = format!("{DAEMONS}/{}", daemon["machine"]["machine"].as_str().unwrap());
    assert_eq!(om.call("PUT", &path, Some(&daemon)).await.unwrap()["labels"], daemon["labels"]);
    om.wait_listed(DAEMONS, "/labels/0", &["east"]).await;
    om.wait_listed(BUCKETS, "/s3BucketName", &["theirs", "b", "c", "d e?"]).await;
    om.wait_listed("oplog/mongoConfigs", "/id", &["oplog"]).await;
    let repaired = om.call("GET", &format!("{BUCKETS}/c"), None).await.unwrap();
    assert_eq!(json!([repaired["s3AuthMethod"], repaired["assignmentEnabled"]]), json!(["KEYS", false]));

    println!("Only what Holdfast made is deleted or overwritten");
    lab.put_secret("bucket-keys", json!({"accessKey": "rotated", "secretKey": "second"})).await;
    om.wait_listed("oplog/s3Configs", "/awsAccessKey", &["rotated"]).await;
    om.edit(json!({"backup": {"s3Stores": (["a-by-hand", "b"].map(OpsManager::bucket))}})).await;
    om.wait_said("Stalled", "StoreTaken").await;
    om.edit(json!({"backup": {"s3Stores": [OpsManager::bucket("b")]}})).await;
    om.wait_running().await;
    om.wait_listed(BUCKETS, "/s3BucketName", &["theirs", "b"]).await;

    println!("The operator calls the address that it is given");
    om.edit(json!({"opsManagerURL": "http://om-svc.om-stores.svc:8081"})).await;
    om.wait_said("Reconciling", "cannot be reached").await;
    om.edit(json!({"opsManagerURL": "http://om-svc.om-stores.svc:8080/", "backup": {"enabled": false}})).await;
    om.wait_phases(["Running", "Running", "Disabled"]).await;
    om.wait_listed("daemon/configs", "/machine", &[]).await;
    om.wait_listed(BUCKETS, "/id", &["a-by-hand", "b"]).await;
    assert_eq!(
        lab.names("statefulsets").await.unwrap(),
        ["statefulset.apps/om", "statefulset.apps/om-db", "statefulset.apps/oplog"]
    );
    lab.object("pvc", "head-om-backup-daemon-0").await.unwrap();
}

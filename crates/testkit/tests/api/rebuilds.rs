//! The proof that a rebuild needs, and the cap that operators share.

use anyhow::ensure;
use holdfast_protocol::layout::REPORT_ANNOTATION;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, holds_for, wait_for};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::{Value, json};

use crate::harness::{Operator, QUIET, create, grant, launch, settle, wait_reason};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// Operators for different namespaces that count rebuilds in one Lease, as shards do.
async fn operator(lab: &Lab, served: &str, grace: &str) -> Operator {
    let own = &*lab.namespace;
    let rebuilds = ["--max-rebuilds=1", "--rebuild-after", grace];
    launch(lab, &[&["--namespace", own, "--lease", own, "--namespaces", served], &rebuilds[..]].concat()).await
}

async fn claim_uid(db: &Database<'_>) -> Option<String> {
    db.lab.api::<PersistentVolumeClaim>().get_opt(&format!("data-{}-1", db.name)).await.unwrap()?.uid()
}

/// Ties the standby's volume to a label's value, and plays a scheduler that finds no such node. Returns the claim's uid.
async fn strand(db: &Database<'_>, key: &str, value: &str) -> Option<String> {
    let (lab, uid, claim) = (db.lab, claim_uid(db).await, format!("data-{}-1", db.name));
    let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"},
        "claimRef": {"namespace": lab.namespace, "name": claim, "uid": uid},
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    });
    lab.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": claim}, "spec": spec}).to_string(),
    )
    .await;
    let conditions = json!([
        {"type": "Ready", "status": "False"},
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node fits"},
    ]);
    let status = json!({"status": {"phase": "Pending", "conditions": conditions, "containerStatuses": null}});
    lab.api::<Pod>().patch_status(&format!("{}-1", db.name), &Default::default(), &Patch::Merge(status)).await.unwrap();
    uid
}

async fn primary_reports(db: &Database<'_>, changes: Value) {
    let primary = db.primary().await;
    let mut report = json!(primary.report);
    json_patch::merge(&mut report, &changes);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {REPORT_ANNOTATION: report.to_string()}}}));
    db.lab.api::<Pod>().patch(&primary.name, &Default::default(), &patch).await.unwrap();
}

async fn assert_kept(db: &Database<'_>, uid: &Option<String>) {
    holds_for(QUIET, &format!("{} keeps its claim", db.name), async || {
        ensure!(claim_uid(db).await == *uid);
        Ok(())
    })
    .await;
}

async fn wait_replaced(db: &Database<'_>, old: &Option<String>) {
    wait_for(&format!("{} to get a new claim", db.name), async || {
        let uid = claim_uid(db).await;
        ensure!(uid.is_some() && uid != *old);
        Ok(())
    })
    .await;
}

async fn wait_marked(db: &Database<'_>, want: bool) {
    wait_for(&format!("the grace period to be running: {want}"), async || {
        let pod = db.member(&format!("{}-1", db.name)).await?.pod;
        ensure!(pod.annotations().contains_key("holdfast.dev/stranded") == want);
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_claim_is_kept_until_its_node_and_its_data_are_proved_dispensable() {
    // Alone, because other tests wait for a cluster with no tainted node.
    let lab = Lab::exclusive("rebuild-proof").await;
    grant(&lab, "namespaces={rebuild-proof}", &["rbac"]).await;
    let patient = operator(&lab, &lab.namespace, "1h").await;
    let (db, zonal) =
        tokio::join!(create(&lab, "proof", json!({"replicas": 2})), create(&lab, "zonal", json!({"replicas": 2})));
    let (uid, zonal_uid) =
        (strand(&db, HOSTNAME, "away").await, strand(&zonal, "topology.kubernetes.io/zone", "empty").await);
    primary_reports(&zonal, json!({"streaming": []})).await;
    assert!(wait_reason(&db, "Reconciling", "WaitingToRebuild").await.contains("still streams"));
    primary_reports(&db, json!({"streaming": []})).await;
    wait_marked(&db, true).await;
    assert_kept(&db, &uid).await;

    // The node registers again, cordoned and under another name.
    lab.repair_with(&["run", "kubectl", "delete", "node", "renamed", "--ignore-not-found"]);
    let metadata = json!({"name": "renamed", "labels": {HOSTNAME: "away"}});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": true}});
    lab.apply(&node.to_string()).await;
    assert!(wait_reason(&db, "Reconciling", "WaitingForNode").await.contains("the cordoned node renamed"));
    wait_marked(&db, false).await;

    drop(patient);
    let _hasty = operator(&lab, &lab.namespace, "1s").await;
    let forced = json!({"time": "2026-01-01T00:00:00Z", "epoch": 2, "from": 1, "to": 0, "cause": "Forced"});
    primary_reports(&db, json!({"handovers": [forced]})).await;
    lab.kubectl(&["delete", "node", "renamed"]).await.success();
    assert!(wait_reason(&db, "Stalled", "VolumeLost").await.contains("rebuild proof-1 --new-volume"));
    assert_kept(&db, &uid).await;

    primary_reports(&db, json!({"handovers": []})).await;
    wait_replaced(&db, &uid).await;
    assert_eq!(claim_uid(&zonal).await, zonal_uid);
    assert!(!zonal.member("zonal-1").await.unwrap().pod.annotations().contains_key("holdfast.dev/stranded"));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn operators_share_the_cap_on_rebuilds_and_a_restart_does_not_forget_it() {
    let lab = Lab::shared("rebuild-cap").await;
    let other = lab.neighbour("rebuild-cap-other").await;
    grant(&lab, "namespaces={rebuild-cap,rebuild-cap-other}", &["rbac"]).await;
    let mut operators = [operator(&lab, &lab.namespace, "1s").await, operator(&lab, &other.namespace, "1s").await];
    let (first, second) =
        tokio::join!(create(&lab, "first", json!({"replicas": 2})), create(&other, "second", json!({"replicas": 2})));
    let uid = strand(&first, HOSTNAME, "gone").await;
    primary_reports(&first, json!({"streaming": []})).await;
    wait_replaced(&first, &uid).await;

    operators.iter_mut().for_each(Operator::restart);
    let uid = strand(&second, HOSTNAME, "gone").await;
    primary_reports(&second, json!({"streaming": []})).await;
    let said = wait_reason(&second, "Reconciling", "WaitingForRebuildSlot").await;
    assert!(said.contains("rebuild-cap/first-1"), "{said}");
    assert_kept(&second, &uid).await;

    settle(&first).await;
    wait_replaced(&second, &uid).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_rebuild_that_was_cut_short_after_deleting_the_claim_is_completed() {
    let lab = Lab::shared("rebuild-resume").await;
    grant(&lab, "namespaces={rebuild-resume}", &["rbac"]).await;
    let mut operator = operator(&lab, &lab.namespace, "1h").await;
    let db = create(&lab, "resume", json!({"replicas": 2})).await;
    let uid = strand(&db, HOSTNAME, "gone").await;
    wait_marked(&db, true).await;

    operator.stop();
    lab.kubectl(&["delete", "pvc", "data-resume-1"]).await.success();
    operator.restart();
    wait_replaced(&db, &uid).await;
    wait_marked(&db, false).await;
}

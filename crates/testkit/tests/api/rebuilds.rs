//! The proof that a rebuild needs, and the cap that operators share.

use anyhow::{Context, ensure};
use futures::future::join_all;
use holdfast_protocol::layout::REPORT_ANNOTATION;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, holds_for, run, wait_for};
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
    annotate_standby(db, REPORT_ANNOTATION, None).await;
    uid
}

async fn annotate_standby(db: &Database<'_>, key: &str, value: Option<String>) {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
    db.lab.api::<Pod>().patch(&format!("{}-1", db.name), &Default::default(), &patch).await.unwrap();
}

/// Leaves nothing in the way of a rebuild but the cap. Returns the claim's uid.
async fn lose(db: &Database<'_>) -> Option<String> {
    let uid = strand(db, HOSTNAME, "gone").await;
    primary_reports(db, json!({"streaming": []})).await;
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
    primary_reports(&db, json!({"bypassed": [1]})).await;
    lab.kubectl(&["delete", "node", "renamed"]).await.success();
    assert!(wait_reason(&db, "Stalled", "VolumeLost").await.contains("rebuild proof-1 --new-volume"));
    assert_kept(&db, &uid).await;

    // The primary looks ready, but its Node is gone too.
    let target = json!({"kind": "Node", "name": "vanished"});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "proof-0"}, "target": target});
    run(&["kubectl", "create", "-n", &lab.namespace, "-f", "-"], &binding.to_string()).await.success();
    primary_reports(&db, json!({"bypassed": []})).await;
    wait_for("the primary to be no source", async || {
        ensure!(db.get().await?["status"]["conditions"].to_string().contains("no primary serves"));
        Ok(())
    })
    .await;
    assert_kept(&db, &uid).await;

    lab.repair_with(&["run", "kubectl", "delete", "node", "vanished", "--ignore-not-found"]);
    lab.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "vanished"}}).to_string()).await;
    primary_reports(&db, json!({"epoch": 1})).await;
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
    let uid = lose(&first).await;
    wait_replaced(&first, &uid).await;

    operators.iter_mut().for_each(Operator::restart);
    let uid = lose(&second).await;
    let said = wait_reason(&second, "Reconciling", "WaitingForRebuildSlot").await;
    assert!(said.contains("rebuild-cap/first-1"), "{said}");
    let (own, others) = (lab.audit(), other.audit());
    primary_reports(&second, json!({"epoch": 1})).await;
    wait_for("another look at the slots", async || {
        own.requests().into_iter().find(|request| request.name == "rebuild-cap-rebuilds").context("none yet")
    })
    .await;
    assert_kept(&second, &uid).await;
    let costly =
        others.requests().into_iter().filter(|it| it.resource == "persistentvolumeclaims" && it.user != "admin");
    assert_eq!(costly.collect::<Vec<_>>(), [], "a queued member needs no live snapshot");

    settle(&first).await;
    wait_replaced(&second, &uid).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn of_databases_that_ask_for_the_last_slot_at_once_one_gets_it() {
    let lab = Lab::shared("rebuild-race").await;
    grant(&lab, "namespaces={rebuild-race}", &["rbac"]).await;
    let mut operator = operator(&lab, &lab.namespace, "1s").await;
    let names = ["race-a", "race-b", "race-c", "race-d"];
    let databases = join_all(names.map(|name| create(&lab, name, json!({"replicas": 2})))).await;

    // All are overdue when the operator starts, and it reconciles them side by side.
    operator.stop();
    let metadata = json!({"name": "rebuild-race-rebuilds"});
    lab.apply(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}).to_string())
        .await;
    let mut uids = Vec::new();
    for db in &databases {
        uids.push(lose(db).await);
        let pod = db.member(&format!("{}-1", db.name)).await.unwrap();
        annotate_standby(db, "holdfast.dev/stranded", Some(format!("{} 2020-01-01T00:00:00Z", pod.uid))).await;
    }
    let audit = lab.audit();
    operator.restart();
    wait_for("one rebuild, and a queue", async || {
        let (mut begun, mut queued) = (0, 0);
        for (db, uid) in databases.iter().zip(&uids) {
            begun += usize::from(claim_uid(db).await != *uid);
            queued += usize::from(db.get().await?["status"].to_string().contains("WaitingForRebuildSlot"));
        }
        assert!(begun <= 1, "{begun} are rebuilt at once");
        ensure!((begun, queued) == (1, 3), "{begun} begun, {queued} queued");
        Ok(())
    })
    .await;
    let swaps = audit.writes().into_iter().filter(|write| write.name == "rebuild-race-rebuilds");
    let codes: Vec<_> = swaps.map(|write| write.code).collect();
    println!("the swaps were answered with {codes:?}");
    assert_eq!(codes.iter().filter(|code| **code != 409).collect::<Vec<_>>(), [&200]);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn neither_a_refused_rebuild_nor_a_finished_one_holds_a_slot() {
    let lab = Lab::shared("rebuild-refused").await;
    grant(&lab, "namespaces={rebuild-refused}", &["rbac"]).await;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["persistentvolumeclaims"]});
    let guard = json!({"expression": "oldObject.metadata.name != 'data-guarded-1'", "message": "it is guarded"});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [guard]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": lab.namespace, "validationActions": ["Deny"]})),
    ] {
        let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": lab.namespace}));
        lab.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}).to_string()).await;
    }
    let wait_guarded = async |want: bool| {
        wait_for(&format!("the claim to be guarded: {want}"), async || {
            let deleted = lab.kubectl(&["delete", "pvc", "data-guarded-1", "--dry-run=server"]).await.result();
            ensure!(deleted.is_err_and(|error| error.to_string().contains("it is guarded")) == want);
            Ok(())
        })
        .await
    };
    let _operator = operator(&lab, &lab.namespace, "1s").await;
    let (guarded, free) =
        tokio::join!(create(&lab, "guarded", json!({"replicas": 2})), create(&lab, "free", json!({"replicas": 2})));
    wait_guarded(true).await;
    let guarded_uid = lose(&guarded).await;
    assert!(wait_reason(&guarded, "Stalled", "StepRejected").await.contains("it is guarded"));
    let uid = lose(&free).await;
    wait_replaced(&free, &uid).await;

    // The rebuilt member goes down again before anybody has asked for its slot.
    settle(&free).await;
    let unready = Patch::Merge(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    lab.api::<Pod>().patch_status("free-1", &Default::default(), &unready).await.unwrap();
    lab.kubectl(&["delete", "validatingadmissionpolicybinding", &lab.namespace]).await.success();
    wait_guarded(false).await;
    primary_reports(&guarded, json!({"epoch": 1})).await;
    wait_replaced(&guarded, &guarded_uid).await;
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

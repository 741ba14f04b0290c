//! From a policy to the agents, and a database that waits for its data.

use holdfast_testkit::Resource;
use holdfast_testkit::mongodb::{application_database, community};
use holdfast_testkit::postgres::manifest;

use super::*;
use crate::harness::{grant, launch, pod_uids, start, wait_reason};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_api_server_refuses_what_it_can_tell_by_itself() {
    let (lab, _operator) = start("backup-schema").await;
    lab.apply(&backup("one", "db")).await;
    for (manifest, words) in [
        (policy(json!({"storage": {"s3": {"workloadIdentity": true}}})), "and not both"),
        (policy(json!({"storage": {"s3": {"credentialsSecret": null}}})), "set either"),
        (policy(json!({"storage": {"s3": {"bucket": null}}})), "bucket: Required"),
        (policy(json!({"retention": "6m"})), "spec.retention"),
        (ours("Backup", "two", json!({"database": {"kind": "AerospikeCluster", "name": "a"}})), "MongoDBCommunity"),
        (backup("one", "other"), "cannot be changed"),
    ] {
        let said = lab.try_apply(&manifest).await.failure();
        assert!(said.contains(words), "{manifest}: {said}");
    }
    lab.kubectl(&["apply", "--dry-run=server", "-f", "../../examples/backups"]).await.success();
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_running_database_follows_its_policy_and_keeps_the_last_good_one() {
    let (lab, operator) = start("backup-follow").await;
    let db = backed_up(&lab, "db").await;
    let pods = pod_uids(&db).await;
    put_login(&lab, "rotated").await;
    let key = |settings: &Backups| settings.storage.clone().unwrap().credentials.unwrap().secret_access_key;
    let good = wait_settings(&lab, "db", |settings| key(settings).expose() == "rotated").await;

    lab.apply(&policy(json!({"timeZone": "Berlin", "retention": "1h"}))).await;
    assert!(wait_backed_up(&db, "InvalidPolicy").await.0.contains("spec.timeZone"));
    lab.apply(&policy(json!({"encryption": {"secretName": "absent"}}))).await;
    wait_backed_up(&db, "SecretMissing").await;
    lab.kubectl(&["delete", "hfbp", "vault"]).await.success();
    assert!(wait_backed_up(&db, "PolicyMissing").await.1["nextBackupTime"].is_string());
    assert_eq!(settings(&lab, "db").await.unwrap(), Some(good));
    lab.apply(&backup("anyway", "db")).await;
    wait_status(&lab, "anyway", "Running", "").await;

    lab.kubectl(&["annotate", "pg", "db", &format!("{POLICY}-")]).await.success();
    wait_status(&lab, "anyway", "Failed", "has no backup policy").await;
    db.wait_cleared("BackedUp").await;
    assert_eq!(settings(&lab, "db").await.unwrap(), None);
    settle(&db).await;
    assert_eq!(pod_uids(&db).await, pods);
    let seen = lab.kubectl(&["get", "pg,hfb,pods,events", "-oyaml"]).await.success() + &operator.log();
    assert!(!seen.contains(SECRET_KEY));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn every_kind_waits_for_its_policy_and_aerospike_says_that_it_has_none() {
    let lab = Lab::shared("backup-kinds").await;
    grant(&lab, "namespaces={backup-kinds}", &["rbac", "mongodb", "aerospike"]).await;
    let _operator = launch(&lab, &["--namespace", "backup-kinds", "--namespaces", "backup-kinds"]).await;
    for mut manifest in
        [manifest("pg", json!({})), community("rs", json!({"members": 1})), application_database("om", json!({}))]
    {
        manifest["metadata"]["annotations"] = json!({POLICY: "vault", "holdfast.dev/restore-from": "old"});
        lab.apply(&manifest.to_string()).await;
    }
    let kinds = [("pg", "postgres-pg"), ("rs", "mongodbcommunity-rs"), ("om-db", "mongodbopsmanager-om")];
    for (stem, _) in kinds {
        assert_eq!(wait_settings(&lab, stem, |_| true).await.storage, None);
    }
    let db = Database::named(&lab, "pg");
    assert!(wait_reason(&db, "Reconciling", "PolicyMissing").await.contains("BackupPolicy vault"));

    put_login(&lab, SECRET_KEY).await;
    lab.put_secret("key", json!({"key": "k".repeat(32)})).await;
    lab.apply(&policy(json!({"encryption": {"secretName": "key"}}))).await;
    for (stem, folder) in kinds {
        let settings = wait_settings(&lab, stem, |settings| settings.storage.is_some() && settings.key.is_some()).await;
        assert_eq!(
            (settings.path, settings.restore.from),
            (format!("all/backup-kinds/{folder}"), Some("all/old".into()))
        );
    }
    // With no data, settings that were good say nothing of what is wanted now.
    lab.kubectl(&["annotate", "pg", "pg", "holdfast.dev/restore-to=noon"]).await.success();
    wait_settings(&lab, "pg", |settings| settings.storage.is_none()).await;
    wait_reason(&db, "Stalled", "InvalidAnnotation").await;

    lab.kubectl(&["apply", "-f", "../../examples/aerospike/cache.yaml"]).await.success();
    lab.kubectl(&["annotate", "aerospikecluster", "cache", &format!("{POLICY}=vault")]).await.success();
    let cache = Resource::new(&lab, "asdb.aerospike.com/v1", "AerospikeCluster", "aerospikeclusters", "cache");
    cache.wait_said("Degraded", "neither backs up nor restores").await;
    assert!(lab.holdfast(&["backup", "cache"]).await.failure().contains("no backups for the kind"));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_restore_shows_its_progress_however_long_it_takes_and_its_failure() {
    let (lab, _operator) = start("backup-restore").await;
    let source = backed_up(&lab, "db").await;
    for (arguments, words) in
        [(["--as=db", "--to=latest"], "exists"), (["--as=copy", "--policy=other"], "no BackupPolicy other")]
    {
        assert!(lab.holdfast(&[&["restore", "db"], &arguments[..]].concat()).await.failure().contains(words));
    }
    let copy = Database::named(&lab, "copy");
    let play = async {
        let restore = wait_settings(&lab, "copy", |settings| settings.storage.is_some()).await.restore;
        assert_eq!(restore.from.unwrap(), "all/backup-restore/postgres-db@h1");
        assert_eq!(restore.to.unwrap(), "2020-06-01T00:00:00Z");
        wait_for("its pods", async || copy.member("copy-1").await).await;
        let container = json!({"name": "postgres", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"running": {}}});
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": START});
        let status = json!({"status": {"phase": "Running", "conditions": [unready], "containerStatuses": [container]}});
        for pod in ["copy-0", "copy-1"] {
            lab.api::<Pod>().patch_status(pod, &Default::default(), &Patch::Merge(&status)).await.unwrap();
        }
        let pods = pod_uids(&copy).await;
        reports(&lab, "copy-0", json!({"problem": {"reason": "RestoreFailed", "message": "part-7 is corrupt"}})).await;
        assert_eq!(wait_reason(&copy, "Stalled", "RestoreFailed").await, "copy-0: part-7 is corrupt");
        reports(&lab, "copy-0", json!({"problem": null, "activity": {"reason": "Restoring", "message": "40%"}})).await;
        assert_eq!(wait_reason(&copy, "Reconciling", "Restoring").await, "copy-0: 40%");
        assert_eq!(copy.wait_condition("Ready", "False").await["message"], "copy-0: 40%");
        settle(&copy).await;
        assert_eq!(pod_uids(&copy).await, pods);
    };
    let (output, ()) = tokio::join!(lab.holdfast(&["restore", "db", "--as=copy", "--to=2020-06-01T00:00:00Z"]), play);
    assert!(output.success().ends_with("backup-restore/copy is restored and ready."));

    copy.edit(json!({"deletionPolicy": "Halt"})).await;
    copy.delete().await;
    assert!(
        lab.holdfast(&["restore", &source.name, "--as=copy"]).await.failure().contains("left the claims data-copy-0")
    );
}

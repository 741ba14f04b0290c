//! What a manifest asks of the pods and their servers, and what clusters do to pods behind an operator's back.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, doc, pods_with};
use holdfast_testkit::{Lab, holds_for, run, wait_for};
use serde_json::{Value, json};

use crate::checks::*;
use crate::mirror::rewrite_images_to;

const MIRRORED: &str = "docker.io/mongodb/mongodb-community-server:8.0.23-ubi8";

fn spec() -> Value {
    let small = json!({"requests": {"cpu": "20m", "memory": "128Mi"}});
    let sidecar = json!({
        "name": "helper", "image": "lab.local/busybox:1", "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pods = pods_with(json!({
        "securityContext": {"fsGroup": 3000, "fsGroupChangePolicy": "Always"},
        "initContainers": [{"name": "mongod-posthook", "resources": small}, {"name": "mongodb-agent-readinessprobe", "resources": small}],
        "containers": [
            {"name": "mongod", "image": "mirrored.invalid/mongodb:8.0.23", "resources": small, "env": [{"name": "SITE", "value": "east"}]},
            {"name": "mongodb-agent", "image": "mirrored.invalid/mongodb-agent:108.0.6.8796-1", "resources": small},
            sidecar,
        ],
    }));
    both(
        pods,
        json!({
            "members": 2,
            "statefulSet": {"spec": {"serviceName": "members", "template": {"metadata": {"labels": {"team": "shop"}}}}},
            "additionalMongodConfig": {"operationProfiling": {"slowOpThresholdMs": 250}, "net.maxIncomingConnections": 900},
            "prometheus": {"username": "scraper", "passwordSecretRef": {"name": "metrics-password"}},
        }),
    )
}

async fn check_template(db: &ReplicaSet<'_>) {
    let pod = db.lab.object("pod", "db-0").await.unwrap();
    let names = |list: &str| {
        let containers = pod["spec"][list].as_array().unwrap().iter();
        containers.map(|container| container["name"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!((names("containers"), names("initContainers").len()), (vec!["mongod", "helper"], 1));
    assert_eq!(pod["spec"]["containers"][0]["image"], MIRRORED);
    assert_eq!(pod["metadata"]["labels"]["team"], "shop");
    assert_eq!(
        db.lab.kubectl(&["exec", "db-0", "-c", "mongod", "--", "sh", "-c", "echo $SITE"]).await.success(),
        "east"
    );
    assert!(db.connection_string().await.unwrap().contains("db-0.members.pods.svc.cluster.local:27017"));
    db.wait_said("FieldsIgnored", "mongodb-agent").await;

    wait_slow_threshold(db, 250).await;
    wait_all_answer(db, doc! {"getCmdLineOpts": 1}, "/parsed/net/maxIncomingConnections", json!(900)).await;
}

async fn check_metrics(db: &ReplicaSet<'_>) {
    let scrape = async |login: &str, ip: &str| {
        let url = format!("http://{login}{ip}:9216/metrics");
        run(&["timeout", "5", "busybox", "wget", "-qO-", &url], "").await
    };
    let wait_scraped = async |login: &str, ip: &str| {
        wait_for(&format!("the metrics at {ip}"), async || {
            let metrics = scrape(login, ip).await.result()?;
            ensure!(metrics.lines().any(|line| line == "mongodb_up 1"), "they are:\n{metrics}");
            Ok(())
        })
        .await;
    };
    let members = db.members().await.unwrap();
    for member in &members {
        wait_scraped("scraper:first@", &member.ip).await;
        assert!(scrape("", &member.ip).await.failure().contains("401"));
    }
    db.lab.put_secret("metrics-password", json!({"password": "second"})).await;
    for member in &members {
        wait_scraped("scraper:second@", &member.ip).await;
        assert!(scrape("scraper:first@", &member.ip).await.failure().contains("401"));
    }
}

async fn assert_at_rest(db: &ReplicaSet<'_>) {
    let writes_in = async |seconds| {
        let audit = db.lab.audit();
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        audit.writes().into_iter().filter(|write| write.user.contains("serviceaccount")).collect::<Vec<_>>()
    };
    wait_for("the last reports and events", async || {
        let writes = writes_in(3).await;
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await;
    let (audit, version) = (db.lab.audit(), db.configuration().await["version"].take());
    holds_for(Duration::from_secs(20), "neither the operator nor an agent writes", async || {
        let writes: Vec<_> = audit.writes().into_iter().filter(|write| write.user.contains("serviceaccount")).collect();
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await;
    assert_eq!(db.configuration().await["version"], version);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn templates_settings_and_metrics_apply_and_then_nothing_is_written() {
    let lab = Lab::shared("pods").await;
    rewrite_images_to(&lab, MIRRORED).await;
    lab.put_secret("metrics-password", json!({"password": "first"})).await;
    let db = ReplicaSet::create(&lab, "db", spec()).await;
    let (recording, before) = (db.record().await, db.incarnations().await);

    check_template(&db).await;
    check_metrics(&db).await;
    let port = |port: Value| json!({"additionalMongodConfig": {"net.port": port}});
    assert_refused(&db, port(json!(27018)), "HostChangeRefused", port(Value::Null)).await;
    assert_at_rest(&db).await;
    assert_eq!(db.incarnations().await, before);

    // The kubelet widens the modes on the volume for fsGroup, and mongod refuses a keyfile that others can read.
    let old = db.secondaries().await.remove(0);
    lab.delete_pod(&old.name).await;
    db.wait_replaced(&old).await;
    let mode = lab.kubectl(&["exec", &old.name, "-c", "mongod", "--", "stat", "-c%A %g", "/data/WiredTiger"]).await;
    assert_eq!(mode.success(), "-rw-rw---- 3000", "the kubelet has been over the volume");
    recording.finish(&db).await.assert_safe();
}

//! One sharded cluster through all that happens to it, while a client writes.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome, wait_restorable};
use holdfast_testkit::mongodb::{Deployment, Ledger, VERSION, deployment, doc};
use holdfast_testkit::{Lab, holds_for, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const OLD: &str = "7.0.34";

/// Migrations are slowed, so that a moment can be picked within one.
fn manifest(name: &str, spec: Value) -> Value {
    let slow = json!({"setParameter.migrateCloneInsertionBatchSize": 100, "setParameter.migrateCloneInsertionBatchDelayMS": 100});
    let mut manifest = deployment(name, "ShardedCluster", json!({"shard": {"additionalMongodConfig": slow}}));
    json_patch::merge(&mut manifest["spec"], &spec);
    manifest
}

async fn shards(db: &Deployment<'_>) -> Vec<String> {
    let listed = db.command(doc! {"listShards": 1}).await;
    let name = |shard: &Value| {
        format!("{}{}", shard["_id"].as_str().unwrap(), if shard["draining"] == true { "!" } else { "" })
    };
    let mut names: Vec<_> = listed["shards"].as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

async fn balancer(db: &Deployment<'_>) -> Value {
    db.command(doc! {"balancerStatus": 1}).await["mode"].take()
}

async fn versions(db: &Deployment<'_>) -> Vec<(String, bool)> {
    let members = db.members().await.unwrap().into_iter();
    members.map(|it| (it.name, it.pod.spec.unwrap().containers[0].image.as_ref().unwrap().contains(VERSION))).collect()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_cluster_grows_shrinks_is_upgraded_loses_a_node_and_is_restored() {
    let lab = Lab::exclusive("life").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({})).await;
    let db = Deployment::apply(&lab, "db", &backed_up(manifest("db", json!({"version": OLD})), &[])).await;
    db.wait_running().await;
    let ledger = Ledger::start(&db).await;

    scale(&db, &ledger).await;
    upgrade(&db, &ledger).await;
    lose_nodes(&db, &ledger).await;
    restore(db, ledger).await;
}

async fn scale(db: &Deployment<'_>, ledger: &Ledger) {
    db.change(json!({"shardCount": 3})).await;
    db.command(Ledger::migration(3, "db-2")).await;
    assert_eq!(ledger.take_failures(), [""; 0]);

    // A drain that cannot go on says why, and is taken back.
    db.command(doc! {"balancerStop": 1}).await;
    db.edit(json!({"shardCount": 2})).await;
    db.wait_said("Stalled", "BalancerStopped: the shard db-2 still has").await;
    assert_eq!(shards(db).await, ["db-0", "db-1", "db-2!"]);
    db.change(json!({"shardCount": 3})).await;
    assert_eq!(
        (shards(db).await, balancer(db).await),
        (["db-0", "db-1", "db-2"].map(String::from).into(), "off".into())
    );
    db.command(doc! {"balancerStart": 1}).await;

    db.change(json!({"shardCount": 1})).await;
    assert_eq!(shards(db).await, ["db-0"]);
    wait_for("the shards' pods to go", async || {
        ensure!(db.members().await?.len() == 8);
        Ok(())
    })
    .await;
    db.lab.kubectl(&["get", "pvc", "data-db-1-0", "data-db-2-0"]).await.success();
    // Before 8.0, a database's unsharded collections take no writes while they move.
    println!("these failed meanwhile: {:#?}", ledger.take_failures());

    db.change(json!({"shardCount": 2})).await;
    for account in [1, 3] {
        db.command(Ledger::migration(account, "db-1")).await;
    }
    ledger.entries().assert_kept(&db.connect().await, Timestamp::now()).await;
}

async fn upgrade(db: &Deployment<'_>, ledger: &Ledger) {
    db.edit(json!({"version": "8.0.99"})).await;
    db.wait_said("Stalled", "db-config-").await;
    assert_eq!(balancer(db).await, "off");
    holds_for(Duration::from_secs(5), "only the canary is down", async || {
        ensure!(db.members().await?.iter().filter(|member| !member.ready).count() == 1);
        Ok(())
    })
    .await;
    db.change(json!({"version": OLD})).await;
    assert_eq!(balancer(db).await, "full");

    let watch = async {
        let mut order = Vec::new();
        while order.last().is_none_or(|set| set != "db-mongos") {
            for (pod, _) in versions(db).await.into_iter().filter(|(_, is_new)| *is_new) {
                let set = pod.rsplit_once('-').unwrap().0.to_owned();
                if !order.contains(&set) {
                    assert_eq!(balancer(db).await, "off", "at {set}");
                    order.push(set);
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        order
    };
    let (order, ()) = tokio::join!(watch, db.change(json!({"version": VERSION, "featureCompatibilityVersion": "8.0"})));
    assert_eq!(order, ["db-config", "db-0", "db-1", "db-mongos"]);
    assert!(versions(db).await.iter().all(|(_, is_new)| *is_new));
    assert_eq!(
        (balancer(db).await, &db.get().await.unwrap()["status"]["featureCompatibilityVersion"]),
        ("full".into(), &"8.0".into())
    );
    assert_eq!(ledger.take_failures(), [""; 0]);
}

async fn lose_nodes(db: &Deployment<'_>, ledger: &Ledger) {
    for node in ["node1", "node2", "node3"] {
        db.lab.drain(node).await;
        ledger.wait_for_writes().await;
        db.lab.uncordon(node).await;
        db.wait_running().await;
    }
    assert_eq!(ledger.take_failures(), [""; 0]);

    // The drains have left the members on two nodes, and a majority must survive the loss of one.
    for member in db.members().await.unwrap() {
        let set = member.name.rsplit_once('-').unwrap().0;
        let mut members = db.members().await.unwrap().into_iter().filter(|it| it.name.starts_with(&format!("{set}-")));
        if members.any(|other| other.name > member.name && other.node == member.node) {
            db.lab.delete_pod(&member.name).await;
            wait_for("a new pod", async || {
                ensure!(
                    db.members().await?.iter().any(|it| it.name == member.name && it.uid != member.uid && it.ready)
                );
                Ok(())
            })
            .await;
            db.wait_running().await;
        }
    }
    let node = db.primary("db-1").await.node;
    db.lab.power_off(&node).await;
    ledger.wait_for_writes().await;
    db.lab.power_on(&node).await;
    wait_for("every member to be back", async || {
        ensure!(db.members().await?.iter().filter(|it| it.node == node).all(|it| it.ready && it.restarts > 0));
        Ok(())
    })
    .await;
    db.wait_running().await;
    println!("these failed meanwhile: {:#?}", ledger.take_failures());
}

async fn restore(db: Deployment<'_>, ledger: Ledger) {
    let (lab, client) = (db.lab, db.connect().await);
    let filler = (0..4000).map(|_| doc! {"account": 3});
    client.database("bank").collection("postings").insert_many(filler).await.unwrap();
    let backup = outcome(&order(lab, "now", "MongoDB", "db").await).await;
    assert_eq!(
        (&backup["phase"], backup["member"].as_str().map(|it| it.starts_with("db-1-"))),
        (&"Succeeded".into(), Some(true)),
        "{backup}"
    );
    db.wait_condition("BackedUp", "True").await;
    for _ in 0..5 {
        ledger.wait_for_writes().await;
    }

    let began = Timestamp::now();
    let pick = async {
        let operations = doc! {"currentOp": 1, "desc": "migrateThread"};
        wait_for("the migration to copy", async || {
            ensure!(db.command(operations.clone()).await["inprog"] != json!([]));
            Ok(Timestamp::now())
        })
        .await
    };
    let (moment, ended) =
        tokio::join!(pick, async { (db.command(Ledger::migration(3, "db-0")).await, Timestamp::now()).1 });
    assert!(moment < ended, "the migration was over by {moment}");
    let entries = ledger.finish().await;
    entries.assert_kept(&client, Timestamp::now()).await;
    for set in ["db-config", "db-0", "db-1"] {
        wait_restorable(ended, async || Ok(db.primary(set).await)).await;
    }
    let version = db.get().await.unwrap()["spec"]["version"].take();
    db.delete().await;

    let small = json!({"version": version, "mongodsPerShardCount": 1, "configServerCount": 1, "mongosCount": 1});
    let annotations = [("backup-path", "again"), ("restore-from", "db"), ("restore-to", &moment.to_string())];
    let again = Deployment::apply(lab, "again", &backed_up(manifest("again", small), &annotations)).await;
    again.wait_running().await;
    let time: Timestamp = again.get().await.unwrap()["status"]["restoredTo"]["time"].as_str().unwrap().parse().unwrap();
    println!("the migration ran from {began} to {ended}; {moment} was asked for, and {time} restored");
    assert!(began - SignedDuration::from_secs(3) < time && time <= moment);
    let client = again.connect().await;
    let kept = entries.assert_kept(&client, time).await;
    let mut later = entries.acknowledged.iter().filter(|(_, time)| **time > ended).map(|(number, _)| number).skip(1);
    assert!(later.clone().count() > 0 && later.all(|number| !kept.contains(number)));
    // The shards keep their names, and the migration can be made again.
    again.command(Ledger::migration(3, "db-0")).await;
    assert_eq!(entries.assert_kept(&client, time).await, kept);
}

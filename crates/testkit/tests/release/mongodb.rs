use holdfast_testkit::backups::{Bucket, backed_up, order, outcome, wait_restorable};
use holdfast_testkit::mongodb::{PASSWORD, ReplicaSet, community, spread};
use jiff::Timestamp;
use mongodb::bson::doc;
use serde_json::json;

use crate::{NEW, OLD, assert_agents, restart, upgrade, with_release};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_replica_set_keeps_its_pods_its_writes_and_its_backups() {
    let lab = with_release("mongodb").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({"encryption": {"secretName": "backup-key"}})).await;
    lab.put_secret("root-password", json!({"password": PASSWORD})).await;
    lab.apply(&backed_up(community("db", spread("db")), &[])).await;
    let db = ReplicaSet::named(&lab, "db");
    db.wait_running().await;
    let orders = db.connect().await.unwrap().database("shop").collection("orders");
    orders.insert_one(doc! {"_id": "in the base backup"}).await.unwrap();
    assert_eq!(outcome(&order(&lab, "old", "MongoDBCommunity", "db").await).await["phase"], "Succeeded");
    orders.insert_one(doc! {"_id": "in the oplog"}).await.unwrap();
    let moment = Timestamp::now();
    wait_restorable(moment, async || Ok(db.primary().await)).await;

    let recording = db.record().await;
    upgrade(&db, async || db.incarnations().await).await;
    db.wait_running().await;

    let (old, term) = (db.primary().await, recording.wait_for_write("a write", |_| true).await.term);
    lab.isolate(&old.node).await;
    recording.wait_for_write("a write on a successor", |ack| ack.term != term).await;
    lab.reconnect(&old.node).await;
    db.wait_running().await;
    assert_agents(&db.members().await.unwrap(), OLD);

    restart(&db).await;
    db.wait_running().await;
    recording.finish(&db).await.assert_safe();
    assert_agents(&db.members().await.unwrap(), NEW);

    let annotations = [("backup-path", "copy"), ("restore-from", "db"), ("restore-to", &moment.to_string())];
    lab.apply(&backed_up(community("copy", json!({"members": 1})), &annotations)).await;
    let copy = ReplicaSet::named(&lab, "copy");
    copy.wait_running().await;
    let restored = copy.connect().await.unwrap().database("shop").collection::<()>("orders");
    assert_eq!(restored.count_documents(doc! {}).await.unwrap(), 2);
}

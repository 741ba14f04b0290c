use std::time::Duration;

use anyhow::{Context, ensure};
use futures::TryStreamExt;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome, wait_restorable};
use holdfast_testkit::mongodb::{PASSWORD, ReplicaSet, community, run_command};
use holdfast_testkit::{Lab, Member, wait_for};
use jiff::Timestamp;
use mongodb::bson::{DateTime, Document, doc};
use mongodb::{Client, Collection};
use serde_json::{Value, json};

use crate::postgres::wait_deleted;

const KIND: &str = "MongoDBCommunity";

async fn apply<'a>(lab: &'a Lab, spec: Value, password: &str, annotations: &[(&str, &str)]) -> ReplicaSet<'a> {
    lab.put_secret("root-password", json!({"password": password})).await;
    lab.apply(&backed_up(community("db", spec), annotations)).await;
    ReplicaSet::named(lab, "db")
}

fn orders(client: &Client) -> Collection<Document> {
    client.database("shop").collection("orders")
}

async fn write(client: &Client, ids: std::ops::Range<i32>) {
    orders(client).insert_many(ids.map(|id| doc! {"_id": id, "number": id})).await.unwrap();
}

async fn ids(client: &Client) -> Vec<i32> {
    let found = orders(client).find(doc! {}).sort(doc! {"_id": 1}).await.unwrap();
    found.map_ok(|order| order.get_i32("_id").unwrap()).try_collect().await.unwrap()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_moment_after_a_failover_comes_back_from_the_bucket_alone() {
    let lab = Lab::shared("mongo-moment").await;
    let (bucket, encrypted) = (Bucket::start(&lab).await, json!({"encryption": {"secretName": "backup-key"}}));
    bucket.apply_policy(&lab, encrypted.clone()).await;
    let set = apply(&lab, json!({}), PASSWORD, &[]).await;
    set.wait_running().await;
    let client = set.connect().await.unwrap();
    let shop = async |command| run_command(&client, "shop", command).await.unwrap();
    let index = |name: &str| doc! {"key": {name: 1}, "name": name, "unique": true, "sparse": true};
    write(&client, 0..1000).await;
    shop(doc! {"createIndexes": "orders", "indexes": [index("number")]}).await;
    let (old, backup) = (set.primary().await, outcome(&order(&lab, "now", KIND, "db").await).await);
    assert_eq!(backup["phase"], "Succeeded", "{backup}");
    assert_ne!(backup["member"], old.name.as_str(), "the primary took the copy");

    write(&client, 1000..1100).await;
    lab.freeze(&old.name, None).await;
    let successor = wait_for("another primary", async || {
        let mut members = set.members().await?.into_iter();
        let member = members.find(|it| it.primary && it.name != old.name).context("there is none")?;
        ensure!(set.ask(&member, doc! {"hello": 1}).await?["isWritablePrimary"] == true, "it is catching up");
        Ok(member)
    })
    .await;
    lab.thaw(&old.name).await;
    let client = set.connect_to(&successor).await.unwrap();
    let shop = async |command| run_command(&client, "shop", command).await.unwrap();
    shop(doc! {"createIndexes": "orders", "indexes": [index("invoice")]}).await;
    shop(doc! {"create": "readings", "timeseries": {"timeField": "at"}}).await;
    shop(doc! {"insert": "readings", "documents": vec![doc! {"at": DateTime::now()}; 7]}).await;
    shop(doc! {"createUser": "clerk", "pwd": "pencil", "roles": ["read"]}).await;
    let mut sessions = Vec::new();
    for range in [1100..1200, 5000..5100] {
        let mut session = client.start_session().await.unwrap();
        session.start_transaction().await.unwrap();
        orders(&client).insert_many(range.map(|id| doc! {"_id": id})).session(&mut session).await.unwrap();
        sessions.push(session);
    }
    sessions[0].commit_transaction().await.unwrap();
    let moment = Timestamp::now();
    tokio::time::sleep(Duration::from_millis(50)).await;
    sessions[1].commit_transaction().await.unwrap();
    shop(doc! {"dropDatabase": 1}).await;
    wait_restorable(Timestamp::now(), async || set.member(&successor.name).await).await;
    wait_deleted(&lab).await;

    let again = lab.neighbour("mongo-moment-again").await;
    bucket.apply_policy(&again, encrypted).await;
    let set = apply(&again, json!({}), "a new password", &[("restore-to", &moment.to_string())]).await;
    wait_for("the replay to be under way", async || {
        let activity = set.member("db-0").await?.report.activity;
        ensure!(activity.as_ref().is_some_and(|it| it.message.contains("replaying")), "it is {activity:?}");
        Ok(())
    })
    .await;
    again.crash("db-0", "holdfast-agent mongodb --guarded").await;
    set.wait_running().await;
    for member in set.members().await.unwrap() {
        let client = set.connect_to(&member).await.unwrap();
        assert_eq!(ids(&client).await, Vec::from_iter(0..1200), "{}", member.name);
        assert_eq!(orders(&client).estimated_document_count().await.unwrap(), 1200);
        let mut indexes = orders(&client).list_index_names().await.unwrap();
        indexes.sort();
        assert_eq!(indexes, ["_id_", "invoice", "number"]);
        assert_eq!(run_command(&client, "shop", doc! {"count": "readings"}).await.unwrap()["n"], 7);
    }
    let address = format!("mongodb://clerk:pencil@{}/shop?directConnection=true", set.primary().await.ip);
    assert_eq!(ids(&set.connect_with(&address).await.unwrap()).await.len(), 1200);
    set.wait_condition("BackedUp", "True").await;
}

async fn is_locked(client: &Client) -> bool {
    run_command(client, "admin", doc! {"currentOp": 1, "opid": -1}).await.unwrap()["fsyncLock"] == true
}

/// It looks more often than other waits, as a copy takes only seconds.
async fn first_locked(set: &ReplicaSet<'_>, members: Vec<Member>) -> Member {
    let clients = futures::future::try_join_all(members.iter().map(|member| set.connect_to(member))).await.unwrap();
    for (member, client) in members.iter().zip(&clients).cycle().take(6000) {
        if is_locked(client).await {
            return member.clone();
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("no secondary was locked");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_killed_copy_fails_and_a_set_rebuilt_from_git_comes_back_with_its_last_write() {
    let lab = Lab::shared("mongo-git").await;
    let (bucket, spec) = (Bucket::start(&lab).await, json!({"version": "7.0.34"}));
    bucket.apply_policy(&lab, json!({})).await;
    let set = apply(&lab, spec.clone(), PASSWORD, &[]).await;
    set.wait_running().await;
    set.wait_condition("BackedUp", "True").await;
    let client = set.connect().await.unwrap();
    write(&client, 0..10).await;

    let (victim, backup) = tokio::join!(first_locked(&set, set.secondaries().await), order(&lab, "cut", KIND, "db"));
    lab.crash(&victim.name, "holdfast-agent mongodb --guarded").await;
    let status = outcome(&backup).await;
    assert_eq!(status["phase"], "Failed", "{status}");
    let next = outcome(&order(&lab, "next", KIND, "db").await).await;
    assert_eq!(next["phase"], "Succeeded", "{next}");
    set.wait_running().await;
    let by_all = doc! {"insert": "orders", "documents": [{"_id": 10}], "writeConcern": {"w": 3, "wtimeout": 60_000}};
    let answer = run_command(&client, "shop", by_all).await.unwrap();
    assert!(answer["writeConcernError"].is_null(), "a member takes no writes: {answer}");
    wait_deleted(&lab).await;

    println!("A server of another series refuses, and does not start empty");
    let again = lab.neighbour("mongo-git-again").await;
    bucket.apply_policy(&again, json!({})).await;
    let set = apply(&again, json!({"members": 1}), PASSWORD, &[]).await;
    set.wait_said("Stalled", "made by MongoDB 7.0.34").await;
    assert_ne!(set.status().await.unwrap()["phase"], "Running");
    set.edit(spec).await;
    wait_for("the restore to go on", async || {
        let status = set.status().await?;
        ensure!(status["phase"] == "Running", "the status is {status}");
        Ok(())
    })
    .await;
    assert_eq!(ids(&set.connect().await.unwrap()).await, Vec::from_iter(0..11));
}

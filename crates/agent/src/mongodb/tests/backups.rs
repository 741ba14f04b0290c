//! Copies, the oplog and its replay, with a bucket in memory. The lab's `backups` suite has the whole way.

use std::pin::pin;
use std::time::Duration;

use futures::poll;
use holdfast_archive::{BaseBackupWriter, Bucket, Chunk, History, Manifest, Plan, Step};
use holdfast_protocol::Role;
use jiff::Timestamp;
use mongodb::bson::{DateTime, Document, doc};
use mongodb::{Client, Database};
use serde_json::json;
use tokio::time::sleep;

use super::rig::Rig;
use super::{client, count, insert, user};
use crate::backup::Source;
use crate::backup::restore::Restoration;
use crate::mongodb::backup::{BackupSource, restore};
use crate::mongodb::session::{Session, documents, integer};

fn history() -> History {
    History::of(Bucket::in_memory(), "db", "life", None)
}

fn writer(history: &History) -> BaseBackupWriter {
    BaseBackupWriter::new(history.clone(), "copy", Default::default())
}

fn rig(members: u32) -> Rig {
    let mut rig = Rig::new(members);
    let storage = json!({ "directoryPerDB": true, "wiredTiger": { "engineConfig": { "directoryForIndexes": true } } });
    rig.settings = json!({ "storage": storage, "setParameter": { "enableTestCommands": true } });
    rig.bundle.digest = "first".into();
    rig
}

async fn running(members: u32, major: u32) -> (Rig, u32, Client) {
    let mut rig = rig(members);
    (0..members).for_each(|number| rig.start(number, major));
    let primary = rig.settle(&Vec::from_iter(0..members)).await;
    rig.bundle.users.push(user(&rig.session(primary), "app", "secret", "root").await);
    rig.publish().await;
    let client = client(&rig, "app:secret", "").await;
    (rig, primary, client)
}

/// In small chunks, to the tip.
async fn ship(source: &mut BackupSource, history: &History, mut from: u64) -> Vec<Step> {
    let (tip, mut steps) = (source.tip().await.unwrap().unwrap(), Vec::new());
    while from < tip.position {
        let piece = source.read(from, tip.position, 10_000).await.unwrap().unwrap();
        let chunk = Chunk { start: from, end: piece.end, branch: 0, time: Timestamp::UNIX_EPOCH };
        history.put(&chunk.name(), piece.bytes).await.unwrap();
        steps.push(Step { chunk, end: piece.end });
        from = piece.end;
    }
    steps
}

/// Begins an index, which stands still until the returned future is awaited.
async fn begin_index(session: &Session, shop: &Database, key: &str) -> impl Future<Output = ()> + use<> {
    let hold = |mode| doc! { "configureFailPoint": "hangAfterInitializingIndexBuild", "mode": mode };
    let entered = integer(&session.ask(hold("alwaysOn")).await.unwrap(), "count").unwrap();
    let command = doc! { "createIndexes": "orders", "indexes": [{ "key": { key: 1 }, "name": key }] };
    let (session, shop) = (session.clone(), shop.clone());
    let building = tokio::spawn(async move { shop.run_command(command).await.unwrap() });
    let wait = doc! { "waitForFailPoint": "hangAfterInitializingIndexBuild", "timesEntered": entered + 1, "maxTimeMS": 60_000 };
    session.run("admin", wait, Duration::from_secs(60)).await.unwrap();
    async move {
        session.ask(hold("off")).await.unwrap();
        building.await.unwrap();
    }
}

async fn round_trip(members: u32, major: u32) {
    let (mut old, primary, app) = running(members, major).await;
    let (history, shop, session) = (history(), app.database("shop"), old.session(primary));
    let (mut log, mut copied) = (old.source(primary), old.source((primary + 1) % members));
    let (start, identity) = (log.begin().await.unwrap(), log.identity().await.unwrap().unwrap());
    let orders = |ids: std::ops::Range<i64>| ids.map(|id| doc! { "_id": id, "early": id }).collect::<Vec<_>>();
    shop.collection("orders").insert_many(orders(0..100)).await.unwrap();

    let index = begin_index(&session, &shop, "early").await;
    let mut writer = writer(&history);
    let extent = copied.copy(&mut writer).await.unwrap();
    let copy = Manifest { extent, ..writer.finish().await.unwrap() };
    shop.collection("orders").insert_many(orders(100..150)).await.unwrap();
    index.await;
    // It fills two entries, and a round ends between them.
    let mut transaction = app.start_session().await.unwrap();
    transaction.start_transaction().await.unwrap();
    let large = (0..18).map(|id| doc! { "_id": id, "text": "x".repeat(1 << 20) });
    shop.collection("large").insert_many(large).session(&mut transaction).await.unwrap();
    transaction.commit_transaction().await.unwrap();
    shop.collection("large").insert_one(doc! { "_id": 18, "text": "x".repeat((16 << 20) - 25) }).await.unwrap();
    shop.run_command(doc! { "create": "readings", "timeseries": { "timeField": "at" } }).await.unwrap();
    shop.collection("readings").insert_many(vec![doc! { "at": DateTime::now() }; 7]).await.unwrap();
    shop.run_command(doc! { "createUser": "clerk", "pwd": "pencil", "roles": ["read"] }).await.unwrap();
    let index = begin_index(&session, &shop, "late").await;
    insert(&app, 150).await.unwrap();
    let target = Timestamp::now();
    sleep(Duration::from_millis(50)).await;
    insert(&app, 151).await.unwrap();
    index.await;
    shop.drop().await.unwrap();

    let steps = ship(&mut log, &history, start).await;
    let end = steps.last().unwrap().end;
    assert!(log.read(start - 1 - (1 << 40), end, 1).await.unwrap().is_none(), "the oplog does not reach back");
    assert!(log.read(copy.extent.end + 100_000, end, 1).await.unwrap().is_none(), "it never had that entry");
    for number in 0..members {
        old.kill(number).await;
    }

    let refusal = restore::check_series(&copy.extent.server, (major + 1, 0)).unwrap_err().to_string();
    assert!(refusal.contains(&format!("made by MongoDB {major}.0.")), "{refusal}");
    restore::check_series(&copy.extent.server, (major, 0)).unwrap();
    let from = Restoration { history, plan: Plan { copy, branches: Vec::new(), steps, end, target: Some(target) } };
    let mut new = rig(1);
    let config = new.mounted(0, None).config.clone();
    let mounted =
        crate::mongodb::Mounted { bundle: Default::default(), revision: String::new(), config, request: None };
    restore::build(&new.env(0, major), &mounted, &restore::Choice { from, cut: None }, |step| tracing::info!("{step}"))
        .await
        .unwrap();
    new.start(0, major);
    new.settle(&[0]).await;

    let session = new.session(0);
    let ask = async |command| session.run("shop", command, Duration::from_secs(30)).await.unwrap();
    assert_eq!(count(&session).await, 151);
    for (collection, want) in [("orders", 151), ("large", 19), ("readings", 7)] {
        assert_eq!(integer(&ask(doc! { "count": collection }).await, "n"), Some(want), "{collection}");
    }
    let indexes = ask(doc! { "listIndexes": "orders" }).await;
    let indexes = documents(indexes.get_document("cursor").unwrap(), "firstBatch");
    assert_eq!(indexes.map(|index| index.get_str("name").unwrap()).collect::<Vec<_>>(), ["_id_", "early"]);
    assert!(ask(doc! { "validate": "orders" }).await.get_bool("valid").unwrap());
    let clerk = client(&new, "clerk:pencil", "&authSource=shop").await;
    assert!(clerk.database("shop").collection::<Document>("orders").find_one(doc! {}).await.unwrap().is_some());
    let renewed = new.source(0).identity().await.unwrap().unwrap();
    assert!(
        renewed.lineage == identity.lineage && renewed.incarnation != identity.incarnation,
        "{identity:?} and {renewed:?}"
    );
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn a_secondarys_copy_is_replayed_to_a_moment_on_version_7() {
    round_trip(2, 7).await;
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn a_lone_primarys_copy_is_replayed_to_a_moment_on_version_8() {
    round_trip(1, 8).await;
}

async fn is_locked(session: &Session) -> bool {
    session.ask(doc! { "currentOp": 1, "opid": -1 }).await.unwrap().get_bool("fsyncLock").unwrap_or(false)
}

/// Drives the copy only until it has locked the server.
async fn until_locked(copy: &mut (impl Future<Output: std::fmt::Debug> + Unpin), session: &Session) {
    while !is_locked(session).await {
        let polled = poll!(&mut *copy);
        assert!(polled.is_pending(), "{polled:?}");
        sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn a_lock_ends_with_its_copy_and_gives_way_to_an_election() {
    let (mut rig, primary, app) = running(3, 8).await;
    let (number, history) = ((primary + 1) % 3, history());
    let (mut source, session, mut writer) = (rig.source(number), rig.session(number), writer(&history));
    let activity = move |rig: &Rig| rig.report(number).activity.map(|it| it.message).unwrap_or_default();
    {
        let mut copy = pin!(source.copy(&mut writer));
        until_locked(&mut copy, &session).await;
        insert(&app, 0).await.unwrap();
        rig.until("the lock is announced", |rig| activity(rig).contains("falls behind")).await;
        assert_eq!((rig.report(number).role, rig.problem(number)), (Role::Standby, String::new()));
    }
    rig.until("the lock is gone", |rig| activity(rig).is_empty()).await;
    assert!(!is_locked(&session).await);

    let mut copy = pin!(source.copy(&mut writer));
    until_locked(&mut copy, &session).await;
    rig.kill(primary).await;
    rig.until("the other two elect a primary", |rig| rig.primary().is_some()).await;
    let failure = format!("{:#}", copy.await.unwrap_err());
    assert!(failure.contains("gave way"), "{failure}");
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn a_new_feature_version_breaks_the_log() {
    let (rig, _, _) = running(1, 8).await;
    let mut source = rig.source(0);
    let mut from = source.begin().await.unwrap();
    let change = doc! { "setFeatureCompatibilityVersion": "7.0", "confirm": true };
    rig.session(0).run("admin", change, Duration::from_secs(60)).await.unwrap();
    let to = source.tip().await.unwrap().unwrap().position;
    while let Some(piece) = source.read(from, to, 1 << 20).await.unwrap() {
        assert!(piece.end < to, "the oplog went past the change");
        from = piece.end;
    }
}

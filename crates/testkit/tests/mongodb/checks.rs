//! What several tests share.

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, doc};
use holdfast_testkit::wait_for;
use mongodb::bson::Document;
use serde_json::{Value, json};

pub fn both(mut one: Value, other: Value) -> Value {
    json_patch::merge(&mut one, &other);
    one
}

pub fn members_of(configuration: &Value) -> &[Value] {
    configuration["members"].as_array().expect("a list of members")
}

/// The pod behind an entry of the replica set's configuration.
pub fn pod_of(member: &Value) -> String {
    member["host"].as_str().and_then(|host| host.split('.').next()).expect("a host").to_owned()
}

pub fn voters(configuration: &Value) -> Vec<String> {
    members_of(configuration).iter().filter(|member| member["votes"] == 1).map(pod_of).collect()
}

/// Chosen at random when a replica set is founded.
pub async fn replica_set_id(db: &ReplicaSet<'_>) -> Value {
    let id = db.configuration().await["settings"]["replicaSetId"].take();
    assert!(!id.is_null(), "the configuration has no replicaSetId");
    id
}

/// Waits until every member's answer to a command has this value at a JSON pointer.
pub async fn wait_all_answer(db: &ReplicaSet<'_>, command: Document, pointer: &str, want: Value) {
    wait_for(&format!("every member to have {want} at {pointer}"), async || {
        for member in db.members().await? {
            let found = db.ask(&member, command.clone()).await?.pointer(pointer).cloned();
            ensure!(found.as_ref() == Some(&want), "{} has {found:?}", member.name);
        }
        Ok(())
    })
    .await;
}

pub async fn wait_slow_threshold(db: &ReplicaSet<'_>, milliseconds: u32) {
    wait_all_answer(db, doc! {"profile": -1}, "/slowms", json!(milliseconds)).await;
}

/// Makes an edit that is refused in these words, and takes it back. No member may restart. Returns the refusal.
pub async fn assert_refused(db: &ReplicaSet<'_>, edit: Value, words: &str, undo: Value) -> String {
    let before = db.incarnations().await;
    db.edit(edit).await;
    let said = db.wait_said("Stalled", words).await;
    assert_eq!(db.status().await.unwrap()["phase"], "Failed");
    db.change(undo).await;
    assert_eq!(db.incarnations().await, before);
    said
}

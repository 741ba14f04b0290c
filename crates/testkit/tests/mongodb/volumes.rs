//! A replica set is founded once, whatever happens to its agents and volumes.

use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_testkit::mongodb::{ReplicaSet, doc, run_command};
use holdfast_testkit::{Lab, Member, holds_for, wait_for};
use mongodb::Client;
use serde_json::{Value, json};

use crate::checks::*;

/// A client that does not log in, since there may be no user yet.
async fn stranger(db: &ReplicaSet<'_>, member: &Member) -> Result<Client> {
    ensure!(!member.ip.is_empty(), "{} has no address", member.name);
    db.connect_with(&format!("mongodb://{}/?directConnection=true", member.ip)).await
}

async fn hello(client: &Client) -> Result<Value> {
    run_command(client, "admin", doc! {"hello": 1, "saslSupportedMechs": "admin.root"}).await
}

/// Kills a member's agent as soon as its server's greeting has this field.
async fn kill_agent_at(db: &ReplicaSet<'_>, pod: &str, field: &str) {
    wait_for(&format!("the greeting of {pod} to have {field}"), async || {
        let client = stranger(db, &db.member(pod).await?).await?;
        while hello(&client).await?[field].is_null() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    })
    .await;
    db.lab.crash(pod, "holdfast-agent").await;
}

async fn delete_claim(lab: &Lab, pod: &str) -> Value {
    let claim = format!("data-volume-{pod}");
    let uid = lab.object("pvc", &claim).await.unwrap()["metadata"]["uid"].take();
    lab.kubectl(&["delete", "pvc", &claim, "--wait=false"]).await.success();
    uid
}

async fn wipe(db: &ReplicaSet<'_>, pod: &str) {
    let (member, old) = (db.member(pod).await.unwrap(), delete_claim(db.lab, pod).await);
    db.lab.delete_pod(pod).await;
    db.wait_replaced(&member).await;
    assert_ne!(db.lab.object("pvc", &format!("data-volume-{pod}")).await.unwrap()["metadata"]["uid"], old);
    db.wait_running().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn founding_survives_a_killed_agent_and_a_wiped_member_rejoins_the_same_set() {
    let lab = Lab::shared("founding").await;
    let db = ReplicaSet::apply(&lab, "db", json!({})).await;
    kill_agent_at(&db, "db-0", "setName").await;
    // The greeting lists a user's mechanisms once the user exists.
    kill_agent_at(&db, "db-0", "saslSupportedMechs").await;
    db.wait_running().await;
    let (recording, id) = (db.record().await, replica_set_id(&db).await);

    // The member that founded the set is the one that could found another.
    for pod in ["db-2", "db-0"] {
        wipe(&db, pod).await;
        wait_all_answer(&db, doc! {"replSetGetConfig": 1}, "/config/settings/replicaSetId", id.clone()).await;
    }
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn kept_volumes_bring_the_set_back_and_lost_ones_never_start_an_empty_one() {
    let lab = Lab::shared("kept").await;
    let db = ReplicaSet::create(&lab, "db", json!({})).await;
    db.record().await.finish(&db).await.assert_safe();
    let state = async || {
        (replica_set_id(&db).await, db.stored_writes().await, lab.secret_text("db-keyfile", "keyfile").await.unwrap())
    };
    let before = state().await;

    db.delete().await;
    wait_for("the pods to go", async || {
        let left = lab.names("statefulsets,pods,services").await?;
        ensure!(left.is_empty(), "{left:?} are left");
        Ok(())
    })
    .await;
    ReplicaSet::create(&lab, "db", json!({})).await;
    assert_eq!(state().await, before);

    // Frozen first, so that no new member can copy from one that is still stopping.
    let old = db.members().await.unwrap();
    for member in &old {
        lab.freeze(&member.name, None).await;
        delete_claim(&lab, &member.name).await;
    }
    lab.kubectl(&["delete", "pods", "--all", "--grace-period=1", "--wait=false"]).await.success();
    let none_belongs_to_a_set = async || {
        for member in &old {
            let new = db.member(&member.name).await?;
            ensure!(new.uid != member.uid, "{} is not replaced yet", new.name);
            let greeting = hello(&stranger(&db, &new).await?).await?;
            assert!(greeting["setName"].is_null(), "{} has started a set: {greeting}", new.name);
        }
        Ok(())
    };
    wait_for("every member to run on an empty volume", none_belongs_to_a_set).await;
    holds_for(Duration::from_secs(15), "no member starts a set", none_belongs_to_a_set).await;
    let said = db.wait_said("Stalled", "DataLost").await;

    let (_, command) = said.split_once("kubectl holdfast ").expect("the command that starts an empty set");
    lab.holdfast(&command.split(' ').collect::<Vec<_>>()).await.success();
    db.wait_running().await;
    assert!(db.stored_writes().await.is_empty() && replica_set_id(&db).await != before.0);
}

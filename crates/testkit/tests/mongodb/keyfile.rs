//! The members' shared key, on a set with an arbiter: it holds no users, so the key is all that it has.

use anyhow::{Result, bail};
use holdfast_protocol::Role;
use holdfast_testkit::mongodb::{ReplicaSet, doc, run_command};
use holdfast_testkit::{Lab, Member, wait_for};
use mongodb::Client;
use mongodb::options::{AuthMechanism, Credential};
use serde_json::{Value, json};

use crate::checks::*;

const NEW_KEY: &str = "dGhlIGtleSBhZnRlciB0aGUgcm90YXRpb24gb2YgdGhpcyB0ZXN0";

/// Logs in as the members do to each other.
async fn log_in(db: &ReplicaSet<'_>, member: &Member, key: &str) -> Result<Value> {
    let mut options = db.direct_options(member).await?;
    let credential = Credential::builder().username("__system".to_owned()).password(key.to_owned());
    options.credential = Some(credential.source("local".to_owned()).mechanism(AuthMechanism::ScramSha256).build());
    run_command(&Client::with_options(options)?, "admin", doc! {"replSetGetStatus": 1}).await
}

async fn wait_key(db: &ReplicaSet<'_>, pod: &str, key: &str, accepted: bool) {
    let verb = if accepted { "take" } else { "refuse" };
    wait_for(&format!("{pod} to {verb} the key"), async || match log_in(db, &db.member(pod).await?, key).await {
        Ok(_) if accepted => Ok(()),
        Err(error) if !accepted && format!("{error:#}").contains("Authentication failed") => Ok(()),
        other => bail!("the login gave {other:?}"),
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_arbiter_joins_the_keyfile_rotates_and_the_arbiter_leaves() {
    let lab = Lab::shared("keyfile").await;
    let db = ReplicaSet::create(&lab, "db", json!({"members": 2})).await;
    let recording = db.record().await;

    // This changes the server's implicit default write concern, which it refuses unless a default has been set.
    db.change(json!({"arbiters": 1})).await;
    let configuration = db.configuration().await;
    let arbiters: Vec<_> =
        members_of(&configuration).iter().filter(|it| it["arbiterOnly"] == true).map(pod_of).collect();
    assert_eq!((arbiters, voters(&configuration).len()), (vec!["db-arb-0".to_owned()], 3), "{configuration}");
    assert_eq!(db.member("db-arb-0").await.unwrap().report.role, Role::Arbiter);
    assert_eq!(db.status().await.unwrap()["currentMongoDBArbiters"], 1);
    assert!(!db.connection_string().await.unwrap().contains("db-arb"));

    // Drivers log in to no arbiter. That it has the new key shows in the others' counting on it.
    let (pods, arbiter) = (["db-0", "db-1"], db.member("db-arb-0").await.unwrap());
    let old_key = lab.secret_text("db-keyfile", "keyfile").await.unwrap();
    wait_key(&db, "db-0", old_key.trim(), true).await;
    let patch = json!({"stringData": {"keyfile": NEW_KEY}}).to_string();
    lab.kubectl(&["patch", "secret", "db-keyfile", "--type=merge", "--patch", &patch]).await.success();
    for (key, accepted) in [(NEW_KEY, true), (old_key.trim(), false), (NEW_KEY, true)] {
        for pod in pods {
            wait_key(&db, pod, key, accepted).await;
        }
    }
    db.wait_running().await;
    assert_ne!(db.member("db-arb-0").await.unwrap().uid, arbiter.uid);

    db.change(json!({"arbiters": 0})).await;
    assert_eq!(members_of(&db.configuration().await).len(), 2);
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}

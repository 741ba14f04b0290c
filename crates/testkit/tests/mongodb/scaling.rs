//! Changes to who is a member, and to each member's options.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, doc, run_command};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::checks::*;

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// A forced change raises the configuration's version by at least this much.
const FORCED_LEAP: u64 = 10_000;

/// Fails if two voters change in one version of the configuration, or a pod goes while it is still a member.
async fn watch_membership(db: &ReplicaSet<'_>) -> ! {
    let client = db.connect().await.unwrap();
    let mut known = BTreeSet::new();
    let mut last: Option<(u64, BTreeSet<String>)> = None;
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let mut pods = db.members().await.unwrap();
        pods.retain(|member| member.pod.metadata.deletion_timestamp.is_none());
        known.extend(pods.iter().map(|member| member.name.clone()));
        // There is no answer while the primary changes.
        let Ok(answer) = run_command(&client, "admin", doc! {"replSetGetConfig": 1}).await else { continue };
        let configuration = &answer["config"];
        for name in members_of(configuration).iter().map(pod_of).filter(|name| known.contains(name)) {
            assert!(pods.iter().any(|pod| pod.name == name), "the pod {name} went while it was a member");
        }
        let (version, now) = (configuration["version"].as_u64().unwrap(), BTreeSet::from_iter(voters(configuration)));
        if let Some((earlier, before)) = last.replace((version, now.clone())) {
            let (versions, changed) = (version.abs_diff(earlier), before.symmetric_difference(&now).count() as u64);
            assert!(
                changed <= versions && versions < FORCED_LEAP,
                "{before:?} in {earlier}, then {now:?} in {version}"
            );
        }
    }
}

async fn scale(db: &ReplicaSet<'_>, count: usize) {
    db.change(json!({"members": count})).await;
    let pods: Vec<_> = (0..count).map(|ordinal| format!("db-{ordinal}")).collect();
    let configuration = db.configuration().await;
    assert_eq!(BTreeSet::from_iter(voters(&configuration)), BTreeSet::from_iter(pods.clone()));
    assert_eq!(members_of(&configuration).len(), count);
    let hosts: Vec<_> = pods.iter().map(|pod| format!("{pod}.db-svc.scaling.svc.cluster.local:27017")).collect();
    let status = db.status().await.unwrap();
    assert_eq!(status["mongoUri"], format!("mongodb://{}/?replicaSet=db", hosts.join(",")));
    assert_eq!([&status["currentMongoDBMembers"], &status["currentStatefulSetReplicas"]], [&json!(count); 2]);
    assert!(db.connection_string().await.unwrap().contains(&format!("@{}/", hosts.join(","))));
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn three_five_three_changes_one_voter_at_a_time_and_member_options_apply_live() {
    let lab = Lab::shared("scaling").await;
    let db = ReplicaSet::create(&lab, "db", json!({})).await;
    let (recording, before) = (db.record().await, db.incarnations().await);

    let out_and_in = async {
        scale(&db, 5).await;
        lab.holdfast(&["switchover", "db", "--to", "db-4"]).await.success();
        recording.wait_for_write("a write on a member that is to go", |ack| ack.term.0.starts_with("db-4.")).await;
        scale(&db, 3).await;
    };
    tokio::select! {
        () = out_and_in => {}
        never = watch_membership(&db) => never,
    }

    let options = json!([
        {"votes": 1, "priority": "1"},
        {"votes": 1, "priority": "2.5", "tags": {"site": "east"}},
        {"votes": 0, "priority": "0"},
    ]);
    db.change(json!({"memberConfig": options})).await;
    wait_for("the members' options", async || {
        let configuration = db.configuration().await;
        let option = |pod: &str, key: &str| {
            members_of(&configuration).iter().find(|member| pod_of(member) == pod).map(|member| member[key].clone())
        };
        let found = json!([option("db-1", "priority"), option("db-1", "tags"), option("db-2", "votes")]);
        ensure!(found == json!([2.5, {"site": "east"}, 0]), "the configuration is {configuration}");
        Ok(())
    })
    .await;
    recording.wait_for_write("a write on the preferred member", |ack| ack.term.0.starts_with("db-1.")).await;

    assert_eq!(db.incarnations().await, before);
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_eighth_member_has_no_vote() {
    let lab = Lab::shared("eight").await;
    let db = ReplicaSet::create(&lab, "db", json!({"members": 8})).await;
    let configuration = db.configuration().await;
    assert_eq!((members_of(&configuration).len(), voters(&configuration).len()), (8, 7), "{configuration}");
    db.record().await.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}

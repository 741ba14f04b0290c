//! A `Standalone` that becomes a `ReplicaSet`, and its users.

use anyhow::ensure;
use holdfast_testkit::mongodb::{Deployment, database_user, doc, run_command};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_open_standalone_becomes_a_replica_set_with_users() {
    let lab = Lab::shared("unsharded").await;
    let db = Deployment::create(&lab, "db", "Standalone", json!({"security": null})).await;
    let uri = db.get().await.unwrap()["status"]["mongoUri"].as_str().unwrap().to_owned();
    let insert = async |uri: &str| {
        run_command(&db.connect_with(uri).await?, "shop", doc! {"insert": "orders", "documents": [{}]}).await
    };
    insert(&uri).await.unwrap();

    db.edit(json!({"type": "ShardedCluster", "shardCount": 1, "mongodsPerShardCount": 1, "mongosCount": 1, "configServerCount": 1})).await;
    db.wait_said("Stalled", "TopologyChangeRefused").await;
    db.change(json!({"type": "ReplicaSet", "members": 2, "security": {"authentication": {"enabled": true}}})).await;
    assert!(format!("{:#}", insert(&uri).await.unwrap_err()).contains("requires authentication"));
    assert_eq!(
        db.connect()
            .await
            .database("shop")
            .collection::<mongodb::bson::Document>("orders")
            .count_documents(doc! {})
            .await
            .unwrap(),
        1
    );

    // One user's trouble is its own.
    lab.apply(&database_user("db", "clerk", "readWriteAnyDatabase").to_string()).await;
    lab.apply(&database_user("absent", "clerk", "root").to_string()).await;
    wait_for("the user to ask for its password", async || {
        ensure!(db.wait_user("clerk", "Pending").await.contains("Secret clerk-password does not exist"));
        Ok(())
    })
    .await;
    lab.put_secret("clerk-password", json!({"password": "pencil"})).await;
    db.wait_user("clerk", "Updated").await;
    let clerk = db.connection_string("clerk").await.unwrap();
    insert(&clerk).await.unwrap();
    for (role, want) in [("nonsense", "Could not find role"), ("", "spec.roles[0].name")] {
        db.user("clerk").edit(json!({"roles": [{"name": role, "db": "admin"}]})).await;
        wait_for("the user to fail", async || {
            let message = db.wait_user("clerk", "Failed").await;
            ensure!(message.contains(want), "it says {message}");
            Ok(())
        })
        .await;
        db.wait_running().await;
        insert(&clerk).await.unwrap();
    }
    let table = lab.kubectl(&["get", "mdbu", "absent-clerk"]).await.success();
    assert!(table.contains("Pending"), "{table}");
    db.user("clerk").delete().await;
    wait_for("the user to be dropped", async || {
        ensure!(insert(&clerk).await.is_err());
        Ok(())
    })
    .await;

    db.delete().await;
    assert!(db.wait_user("root", "Pending").await.contains("waiting for the MongoDB"));
    lab.kubectl(&["get", "pvc", "data-db-0", "data-db-1"]).await.success();
}

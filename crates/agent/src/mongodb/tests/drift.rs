//! What is changed behind the agent's back: on the server, or on its volumes.

use std::fs;

use super::*;

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn users_roles_and_settings_that_are_changed_by_hand_are_put_back() {
    let mut rig = founded(&[0]).await;
    rig.stop(0).await;
    rig.settings = json!({
        "setParameter": { "notablescan": "false", "cursorTimeoutMillis": 1000 },
        "operationProfiling": { "slowOpThresholdMs": 250 },
        "storage": { "wiredTiger": { "engineConfig": { "cacheSizeGB": 0.25 } }, "oplogMinRetentionHours": 2, "syncPeriodSecs": 30 },
        "replication": { "oplogSizeMB": 1000 },
    });
    rig.bundle.roles = vec![CustomRole { name: name("reader"), roles: vec![name("read")], ..CustomRole::default() }];
    rig.start(0, 8);
    rig.settle(&[0]).await;
    let session = rig.session(0);
    let in_force = async || {
        let ask = async |command| json!(session.ask(command).await.unwrap());
        let parameters = ask(doc! { "getParameter": "*" }).await;
        let (status, role) = (ask(doc! { "serverStatus": 1 }).await, ask(doc! { "rolesInfo": "reader" }).await);
        let oplog = session.run("local", doc! { "collStats": "oplog.rs" }, Duration::from_secs(5)).await.unwrap();
        json!([
            parameters["notablescan"],
            parameters["cursorTimeoutMillis"],
            parameters["syncdelay"],
            ask(doc! { "profile": -1 }).await["slowms"],
            status["wiredTiger"]["cache"]["maximum bytes configured"].as_f64(),
            status["oplogTruncation"]["oplogMinRetentionHours"],
            integer(&oplog, "maxSize").unwrap() >> 20,
            role["roles"][0]["roles"][0]["role"],
            insert(&client(&rig, "app:secret", "").await, jiff::Timestamp::now().as_microsecond()).await.is_ok(),
        ])
    };
    let wait_as_asked = async || {
        let (asked, began) =
            (json!([false, 1000, 30.0, 250, 268435456.0, 2.0, 1000, "read", true]), tokio::time::Instant::now());
        while in_force().await != asked {
            assert!(began.elapsed() < rig::PATIENCE, "{} {:?}", in_force().await, rig.report(0));
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    wait_as_asked().await;

    for command in [
        doc! { "setParameter": 1, "cursorTimeoutMillis": 5000 },
        doc! { "setParameter": 1, "notablescan": true },
        doc! { "setParameter": 1, "syncdelay": 90 },
        doc! { "setParameter": 1, "wiredTigerEngineRuntimeConfig": "cache_size=300M" },
        doc! { "profile": -1, "slowms": 5 },
        doc! { "replSetResizeOplog": 1, "minRetentionHours": 0 },
        doc! { "updateRole": "reader", "roles": ["root"] },
        doc! { "updateUser": "app", "pwd": "other", "roles": [] },
    ] {
        session.ask(command).await.unwrap();
    }
    wait_as_asked().await;
    assert_eq!(rig.report(0).warnings, []);

    rig.stop(0).await;
    rig.settings = json!({});
    rig.start(0, 8);
    let said = "replication.oplogSizeMB is 50, and the oplog has 1000 MB";
    rig.until("a larger oplog is reported", |rig| rig.report(0).warnings.iter().any(|it| it.message.contains(said)))
        .await;
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn a_member_whose_journal_is_replaced_does_not_start_unasked() {
    let mut rig = founded(&[0]).await;
    for (written, crashes) in [(1, true), (2, false)] {
        insert(&client(&rig, "app:secret", "&w=majority").await, written).await.unwrap();
        if crashes {
            rig.kill(0).await
        } else {
            rig.stop(0).await
        }
        fs::rename(rig.path(0, "journal"), rig.path(0, "aside")).unwrap();
        rig.start(0, 8);
        rig.until("the loss is reported", |rig| rig.problem(0).contains("the journal's volume is empty")).await;
        fs::rename(rig.path(0, "aside"), rig.path(0, "journal")).unwrap();
        rig.settle(&[0]).await;
        assert_eq!(count(&rig.session(0)).await, written);
    }

    rig.stop(0).await;
    fs::remove_dir_all(rig.path(0, "journal")).unwrap();
    fs::remove_file(rig.path(0, "data/journal")).unwrap();
    rig.start(0, 8);
    rig.settle(&[0]).await;
    assert_eq!(count(&rig.session(0)).await, 2);
}

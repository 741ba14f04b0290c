//! Upgrading Holdfast itself. The two agent images hold the same build, as there is no other release to run.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::postgres::Member;
use holdfast_testkit::{Lab, holds_for, wait_for};
use serde_json::json;

use crate::subject::Subject;

const OLD: &str = "lab.local/holdfast:dev";
const NEW: &str = "lab.local/holdfast:next";
const ABSENT: &str = "lab.local/holdfast:absent";

/// The agent's image, and whether the pod has the default that the upgrade adds.
fn release_of(member: &Member) -> (String, bool) {
    let spec = member.pod.spec.as_ref().unwrap();
    (spec.init_containers.as_ref().unwrap()[0].image.clone().unwrap(), spec.image_pull_secrets.is_some())
}

async fn upgrade(lab: &Lab, agent: &str, databases: [&Subject<'_>; 2]) {
    let values = format!("agent.image={agent},images.pullSecrets={{mirror}}");
    lab.control(&["deploy", &Lab::binaries(), "--set", &values]).await.success();
    for db in databases {
        wait_for("the template to have the new agent", async || {
            let image = "jsonpath={.spec.template.spec.initContainers[0].image}";
            ensure!(lab.kubectl(&["get", "statefulset", &db.name, "-o", image]).await.result()? == agent);
            Ok(())
        })
        .await;
        db.wait_condition("AgentsOutdated", "True").await;
        db.wait_ready().await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_upgrade_restarts_nothing_until_asked_and_old_and_new_agents_work_together() {
    let lab = Lab::exclusive("upgrade").await;
    let mut other = Subject::new(&lab, "other", json!({"replicas": 1}));
    let ((db, recording), _) = tokio::join!(Subject::start(&lab, json!({})), other.change(json!({})));
    let before = (db.incarnations().await, other.incarnations().await);
    lab.repair_with(&["deploy", &Lab::binaries(), "--reset-values"]);
    lab.control(&["load", &Lab::binaries(), NEW]).await.success();

    upgrade(&lab, NEW, [&db, &other]).await;
    holds_for(Duration::from_secs(5), "no pod restarts", async || {
        ensure!((db.incarnations().await, other.incarnations().await) == before);
        Ok(())
    })
    .await;
    assert_eq!(release_of(&db.pod("db-0").await), (OLD.into(), false));

    for standby in ["db-1", "db-2"] {
        lab.delete_pod(standby).await;
        db.wait_ready().await;
        assert_eq!(release_of(&db.pod(standby).await), (NEW.into(), true));
    }
    lab.freeze("db-0", None).await;
    assert_eq!(release_of(&db.wait_new_primary("db-0").await).0, NEW);
    recording.wait_for_write("a write to the new primary", |ack| &*ack.client != "db-0").await;
    lab.thaw("db-0").await;
    db.wait_ready().await;

    let earlier = db.steps().await.len();
    let printed = lab.holdfast(&["restart", "--outdated", "--max-concurrent", "2"]).await.success();
    assert!(printed.ends_with("2 restarted, 0 skipped, 0 failed, 0 not started"), "{printed}");
    assert_eq!(db.steps_after(earlier).await, ["restart db-0"]);
    for member in [db.pod("db-0").await, other.pod("other-0").await] {
        assert_eq!(release_of(&member), (NEW.into(), true));
    }
    assert_eq!(lab.holdfast(&["restart", "--outdated"]).await.success(), "No database has an outdated agent.");

    let (before, earlier) = (other.incarnations().await, db.steps().await.len());
    upgrade(&lab, ABSENT, [&db, &other]).await;
    let printed = lab.holdfast(&["restart", "--outdated"]).await.failure();
    assert!(printed.contains(ABSENT) && printed.contains("1 failed, 1 not started"), "{printed}");
    assert_eq!((other.incarnations().await, db.steps_after(earlier).await.len()), (before, 1));
    recording.finish(&db).await.assert_safe();
}

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

const SHOW: &str = "select current_setting('shared_buffers'), current_setting('work_mem'), \
                    current_setting('max_connections'), current_setting('random_page_cost')";

fn with_memory(memory: &str) -> Value {
    let resources = json!({"requests": {"cpu": "50m", "memory": memory}});
    json!({"replicas": 2, "podTemplate": {"spec": {"containers": [{"name": "postgres", "resources": resources}]}}})
}

async fn wait_settings(db: &Database<'_>, want: &str) {
    wait_for(&format!("every member to have {want}"), async || {
        for member in db.members().await? {
            let found = member.sql(SHOW).await?;
            ensure!(found == want, "{} has {found}", member.name);
        }
        Ok(())
    })
    .await;
    db.wait_ready().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn settings_follow_the_resources_then_the_tuning_then_the_users_own() {
    let lab = Lab::shared("tuning").await;
    let db = Database::create(&lab, "db", with_memory("1Gi")).await;
    wait_settings(&db, "256MB|4MB|100|4").await;
    db.sql("create extension pg_stat_statements").await;
    db.sql("create role app password 'hunter2'").await;
    assert_eq!(db.sql("select count(*) > 0, bool_or(query ~ 'hunter2') from pg_stat_statements").await, "t|f");

    db.edit(json!({"configuration": {"tuning": {"profile": "web", "storageType": "ssd"}}})).await;
    wait_settings(&db, "256MB|1260kB|200|1.1").await;

    let mut edit = with_memory("2Gi");
    edit["configuration"] = json!({"inline": {"user.conf": "work_mem = 8MB"}});
    db.edit(edit).await;
    wait_settings(&db, "512MB|8MB|200|1.1").await;
}

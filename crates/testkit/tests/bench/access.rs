//! How soon one more database or role is ready on a server that has many, and what they cost at rest.

use std::time::{Duration, Instant};

use anyhow::ensure;
use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::postgres::application::declaration;
use holdfast_testkit::{Lab, Resource, true_condition, wait_for};
use serde_json::{Value, json};
use tokio::time::sleep;

fn objects(number: u32) -> [Value; 2] {
    let database = format!("app{number}");
    let grants = json!({"grants": [{"database": database, "access": "ReadOnly"}]});
    [
        declaration("PostgresDatabase", &database, json!({})),
        declaration("PostgresRole", &format!("reader{number}"), grants),
    ]
}

async fn create<'a>(lab: &'a Lab, object: Value) -> Resource<'a> {
    let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
    let resource = Resource::new(lab, "holdfast.dev/v1alpha1", kind, &format!("{}s", kind.to_lowercase()), name);
    resource.api().create(&Default::default(), &serde_json::from_value(object).unwrap()).await.unwrap();
    resource
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn one_more_among_many() {
    let pairs = setting("OBJECTS", 500) / 2;
    let lab = Lab::exclusive("many").await;
    let storage = json!({"storageClassName": "disk", "resources": {"requests": {"storage": "20Gi"}}});
    let db = Database::create(&lab, "db", json!({"storage": storage})).await;
    let start = Instant::now();
    for object in (0..pairs).flat_map(objects) {
        create(&lab, object).await;
    }
    wait_for("all to be ready", async || {
        sleep(Duration::from_secs(2)).await;
        let table = lab.kubectl(&["get", "postgresdatabases,postgresroles", "--no-headers"]).await.result()?;
        let ready = table.matches("Applied").count();
        ensure!(ready == 2 * pairs as usize, "{ready} are");
        Ok(())
    })
    .await;
    let all = start.elapsed();
    db.wait_ready().await;

    let mut samples = Vec::new();
    for object in (pairs..pairs + 5).flat_map(objects) {
        let start = Instant::now();
        let resource = create(&lab, object).await;
        while true_condition(&resource.get().await.unwrap(), "Ready").is_none() {
            assert!(start.elapsed() < Duration::from_secs(120), "{} is not ready", resource.name);
            sleep(Duration::from_millis(20)).await;
        }
        samples.push(start.elapsed());
    }
    sleep(Duration::from_secs(5)).await;
    let roles =
        "select sum(xmin::text::bigint) from (select xmin from pg_authid union all select xmin from pg_database) it";
    let (audit, before) = (lab.audit(), db.sql(roles).await);
    sleep(Duration::from_secs(20)).await;
    let writes = audit.writes().len() + usize::from(db.sql(roles).await != before);

    print_heading(&format!("{} databases and roles on one server, all ready after {all:.0?}", 2 * pairs));
    let more = Spread::of(samples);
    println!("one more, in seconds, median / worst of 10: {more}");
    let mut targets = Targets::default();
    targets.at_most("the slowest of them", more.worst, 2.0, "s");
    targets.at_most("writes at rest", writes as f64, 0.0, "");
    targets.assert_met();
}

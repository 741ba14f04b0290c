//! The databases' metrics, and the operator's.

use anyhow::{Context, ensure};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, run, wait_for};
use serde_json::json;

fn value(metrics: &str, series: &str) -> anyhow::Result<f64> {
    let found = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    Ok(found.with_context(|| format!("{series} is not in:\n{metrics}"))?.parse()?)
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn each_member_and_the_operator_can_be_scraped() {
    let lab = Lab::shared("metrics").await;
    let db = Database::create(&lab, "db", json!({"replicas": 2, "monitor": {"agent": "prometheus.io/builtin"}})).await;
    // Debian's busybox crashes on wget's own -T.
    let fetch =
        async |url: &str| lab.control(&["at", "1", "timeout", "3", "busybox", "wget", "-qO-", url]).await.result();
    let service = lab.object("service", "db-stats").await.unwrap();
    let url = format!("http://{}:56790/metrics", service["spec"]["clusterIP"].as_str().unwrap());
    wait_for("the stats Service", async || value(&fetch(&url).await?, "pg_up")).await;

    // As Prometheus does it: each endpoint, at the port and path that the Service's annotations give.
    let hints = &service["metadata"]["annotations"];
    let [port, path] = ["prometheus.io/port", "prometheus.io/path"].map(|key| hints[key].as_str().unwrap());
    for member in db.members().await.unwrap() {
        let metrics = fetch(&format!("http://{}:{port}{path}", member.ip)).await.unwrap();
        assert_eq!(value(&metrics, "pg_up").unwrap(), 1.0);
        assert_eq!(value(&metrics, "pg_replication_is_replica").unwrap(), f64::from(!member.primary));
    }

    let leader = ["kubectl", "-n", OPERATOR_NAMESPACE, "get", "lease", "holdfast", "-ojsonpath={.spec.holderIdentity}"];
    wait_for("the operator's metrics", async || {
        let path = format!(
            "/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{}:8080/proxy/metrics",
            run(&leader, "").await.result()?
        );
        let metrics = run(&["kubectl", "get", "--raw", &path], "").await.result()?;
        ensure!(value(&metrics, r#"holdfast_databases{controller="postgres",phase="Ready"}"#)? >= 1.0);
        ensure!(value(&metrics, r#"holdfast_reconciles_total{controller="postgres",result="ok"}"#)? >= 1.0);
        Ok(())
    })
    .await;
}

//! PostgresVersions choose the image.

use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_test_support::api_server::writes;
use serde_json::{Value, json};

use crate::{NONE, Operator, new_database, running_database};

const PLURAL: &str = "postgresversions";

pub fn add_entry(operator: &Operator, name: &str, spec: Value) {
    let entry = json!({
        "apiVersion": "catalog.kubedb.com/v1alpha1", "kind": "PostgresVersion", "metadata": {"name": name}, "spec": spec,
    });
    operator.server.create(PLURAL, entry);
}

fn entry(version: &str, image: &str) -> Value {
    json!({"version": version, "db": {"image": image, "baseOS": "alpine"}})
}

fn template_image(operator: &Operator) -> Value {
    operator.get("statefulsets", "db")["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

fn pods(operator: &Operator) -> Vec<Value> {
    operator.server.list("pods").iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
}

#[tokio::test]
async fn a_database_waits_for_its_entry_and_runs_that_image_as_its_user() {
    let operator = new_database(json!({"version": "ours"})).await;
    operator.converge().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("InvalidSpec"));

    let mut spec = entry("16.4", "example.com/pg:16");
    spec["securityContext"] = json!({"runAsUser": 26});
    add_entry(&operator, "ours", spec);
    operator.roll_out().await;
    assert!(operator.holds(READY).is_some());
    let pod = &operator.get("pods", "db-0")["spec"];
    assert_eq!(
        (&pod["containers"][0]["image"], &pod["securityContext"]["runAsUser"]),
        (&json!("example.com/pg:16"), &json!(26))
    );
    assert_eq!(writes(&operator.restart().await.converge().await), NONE);
}

#[tokio::test]
async fn an_entrys_image_waits_for_a_restart_and_another_name_or_release_rolls_out() {
    // These agents never switch over, so a rollout of several would not end.
    let operator = running_database(json!({"replicas": 1})).await;
    let first = pods(&operator);
    add_entry(&operator, "17.4", entry("17.4", "example.com/mirrored:17.4"));
    operator.roll_out().await;
    assert_eq!((template_image(&operator), pods(&operator)), (json!("example.com/mirrored:17.4"), first.clone()));

    add_entry(&operator, "ours", entry("17.4", "example.com/pg:1"));
    operator.edit(json!({"version": "ours"}));
    operator.roll_out().await;
    assert_eq!(template_image(&operator), "example.com/pg:1");
    let second = pods(&operator);
    assert!(first.iter().any(|pod| !second.contains(pod)));

    operator.server.patch(PLURAL, "ours", json!({"spec": entry("17.5", "example.com/pg:2")}));
    operator.roll_out().await;
    assert_eq!(operator.get("pods", "db-0")["spec"]["containers"][0]["image"], "example.com/pg:2");
}

#[tokio::test]
async fn an_entry_that_goes_or_changes_its_major_version_disturbs_no_member() {
    let operator = new_database(json!({"version": "ours"})).await;
    add_entry(&operator, "ours", json!({"version": "17.4", "db": {"image": "example.com/pg:1"}}));
    operator.roll_out().await;
    let before = (template_image(&operator), pods(&operator));

    operator.server.patch(PLURAL, "ours", json!({"spec": {"version": "18.3", "db": {"image": "example.com/pg:2"}}}));
    operator.roll_out().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("VersionChangeRefused"));
    operator.server.delete(PLURAL, "ours");
    operator.roll_out().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("InvalidSpec"));
    assert_eq!((template_image(&operator), pods(&operator)), before);
}

#[tokio::test]
async fn without_the_kind_or_the_permission_built_in_names_still_work() {
    for code in [403, 404] {
        let operator = new_database(json!({"version": "16.2-bullseye-postgis"})).await;
        operator.server.fail(code, |request| request.plural == PLURAL);
        let operator = operator.restart().await;
        operator.roll_out().await;
        assert!(operator.holds(READY).is_some(), "{code}");
        assert_eq!(template_image(&operator), "docker.io/postgis/postgis:16-3.4");
    }
}

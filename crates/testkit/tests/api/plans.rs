//! What `plan` says of an edit, for every engine.

use anyhow::ensure;
use holdfast_testkit::simulated::{Simulation, Specimen};
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::harness::{apply_specimen, create, start, start_all_engines};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_restart_names_the_fields_that_cause_it_and_no_others() {
    let (lab, _operator) = start_all_engines("causes").await;
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    for (specimen, field) in Specimen::ALL.into_iter().zip([
        "spec.podTemplate.spec.containers[0].resources.requests.cpu, spec.podTemplate.spec.containers[0].resources.requests.memory",
        "spec.statefulSet.spec.template.spec.containers[0].resources.requests.cpu, spec.statefulSet.spec.template.spec.containers[0].resources.requests.memory",
        "spec.podSpec.aerospikeContainer.resources.requests.memory",
    ]) {
        let db = apply_specimen(&lab, specimen).await;
        wait_for("the database to settle", async || {
            ensure!(Specimen::is_settled(&db.get().await?));
            Ok(())
        })
        .await;
        let mut manifest = specimen.manifest(&db.name);
        for edit in [specimen.sized(4), specimen.with_memory("777Mi")] {
            json_patch::merge(&mut manifest["spec"], &edit);
        }
        let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &manifest.to_string()).await.success();
        let restarts: Vec<_> = plan.lines().filter(|line| line.contains(". restart ")).collect();
        assert!(restarts.len() == 3 && restarts.iter().all(|it| it.ends_with(&format!(": {field} changed"))), "{plan}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_restart_names_the_secret_that_causes_it() {
    let (lab, _operator) = start("secret-cause").await;
    lab.put_secret("conf", json!({"user.conf": "max_connections = 50"})).await;
    create(&lab, "db", json!({"configuration": {"secretName": "conf"}})).await;
    let data = json!({"user.conf": "max_connections = 60"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "conf"}, "stringData": data});
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &secret.to_string()).await.success();
    assert!(plan.contains("restart db-2: Secret conf changed"), "{plan}");
}

//! What `plan` says of an edit, for every engine.

use anyhow::ensure;
use holdfast_testkit::simulated::{Simulation, Specimen};
use holdfast_testkit::{Lab, run, wait_for};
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

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_quota_refuses_a_plan_and_read_only_rbac_does_not() {
    let (lab, _operator) = start("read-only").await;
    create(&lab, "db", json!({})).await;
    for arguments in [
        "serviceaccount reader",
        "role reader --verb=get,list --resource=*.*",
        "rolebinding reader --role=reader --serviceaccount=read-only:reader",
        "quota none --hard=count/postgreses.kubedb.com=1",
    ] {
        lab.kubectl(&["create"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>()).await.success();
    }
    let existing = lab.kubectl(&["get", "pg", "db", "-ojson"]).await.success();
    let new = existing.replace("\"name\": \"db\"", "\"name\": \"second\"");
    wait_for("the quota to refuse it", async || {
        let error = lab.holdfast_with_input(&["plan", "-f", "-"], &new).await.result().err();
        ensure!(error.is_some_and(|error| error.to_string().contains("quota: none")));
        Ok(())
    })
    .await;
    let kubeconfig = lab.kubeconfig_of("reader").await;
    let plan = [&Lab::holdfast_binary(), "--kubeconfig", kubeconfig.to_str().unwrap(), "plan", "-f", "-"];
    assert!(run(&plan, &existing).await.success().contains("read-only/db: no reload"));
    assert!(run(&plan, &new).await.success().contains("read-only/second: 1 step"));
}

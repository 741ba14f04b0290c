use anyhow::Context;
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::{Value, json};

use super::scene::*;
use crate::harness::{grant, launch};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/holdfast");

/// It runs alone, because it adds a node and an operator's Deployment, which every other test would see.
#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn drain_check_agrees_with_the_eviction_api_and_explain_with_the_operator() {
    let lab = Lab::exclusive("budget-verbs").await;
    prepare(&lab, "").await;
    lab.repair_with(&["run", "kubectl", "delete", "node", "stand-in"]);
    lab.repair_with(&["run", "kubectl", "delete", "deployment", "holdfast", "-n", "budget-verbs"]);
    let scene = Scene::launch(lab, &["--literal-budgets"]).await;
    let lab = &scene.lab;
    let bound = json!({"spec": {"template": {"spec": {"nodeName": "stand-in"}}}});
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "stand-in"}})];
    objects.extend(["doubled", "free", "tight"].map(|name| workload(lab, "Deployment", name, 2, bound.clone())));
    objects.push(users_budget("one", 1, json!({"app": "doubled"})));
    objects.push(policy("all", "standard", json!({})));
    objects.push(policy(
        "tight",
        "mission-critical",
        json!({"priority": 1, "workloadSelector": {"workloadNames": ["tight"]}}),
    ));
    apply(lab, &objects).await;
    wait_budgets(lab, &["free-pdb min 50%", "one min 1", "tight-pdb min 90%"]).await;
    let mut pods = Vec::new();
    for (name, budget) in [("doubled", "one"), ("tight", "tight-pdb"), ("free", "free-pdb")] {
        pods.push(scene.ready_pods(name, 2).await.remove(0));
        scene.wait_counted(budget, 2, 2).await;
    }
    // Only now, because when a pod changes, Kubernetes recounts just one of its budgets, and any.
    apply(lab, &[users_budget("two", 1, json!({"app": "doubled"}))]).await;

    let check = lab.holdfast(&["drain-check", "stand-in", "-o", "json"]).await;
    let report: Value = serde_json::from_str(&check.stdout).unwrap();
    let blockers: Vec<_> =
        report["blockers"].as_array().unwrap().iter().map(|it| json!([it["reason"], it["budgets"]])).collect();
    assert_eq!(
        json!([check.code, blockers]),
        json!([1, [["BudgetAllowsNone", ["tight-pdb"]], ["SeveralBudgets", ["one", "two"]]]])
    );
    assert!(
        lab.holdfast(&["drain-check"]).await.failure().contains("lower the limit in the PDBPolicy budget-verbs/tight")
    );
    assert!(lab.holdfast(&["drain-check", "absent"]).await.failure().contains("there is no node"));
    assert_eq!(scene.evict(&pods[..2]).await, [500, 429]);

    let explain = async || lab.holdfast(&["explain", "deploy/tight"]).await.success();
    let guessing = explain().await;
    assert!(guessing.contains("maxUnavailable 1") && guessing.contains("update tight-pdb"), "{guessing}");
    let values = "--set=budgets.literal=true,replicas=0";
    let helm =
        ["helm", "template", "holdfast", CHART, "-n", "budget-verbs", values, "--show-only=templates/deployment.yaml"];
    lab.apply(&run(&helm, "").await.success()).await;
    let informed = explain().await;
    assert!(informed.contains("minAvailable 90% (0 may go)") && !informed.contains("Change:"), "{informed}");
    assert!(informed.contains("lost: its priority is lower"), "{informed}");

    lab.kubectl(&["delete", "pdb/two", "pdbp/tight"]).await.success();
    wait_budgets(lab, &["free-pdb min 50%", "one min 1", "tight-pdb min 50%"]).await;
    scene.wait_counted("tight-pdb", 2, 2).await;
    lab.holdfast(&["drain-check", "stand-in"]).await.success();
    assert_eq!(scene.evict(&pods).await, [201; 3]);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn serving_budgets_does_not_end_the_wait_for_a_databases_crd() {
    const CRD: &str = "customresourcedefinition/postgreses.kubedb.com";
    let lab = Lab::exclusive("budget-late-crd").await;
    grant(&lab, "namespaces={budget-late-crd}", &["rbac", "budgets"]).await;
    lab.repair_with(&["run", "kubectl", "label", "--overwrite", CRD, "holdfast.dev/api=postgres"]);
    lab.kubectl(&["label", CRD, "holdfast.dev/api-"]).await.success();
    let operator = launch(&lab, &["--namespaces", &lab.namespace]).await;
    let wait_started = async |controller: &str| {
        let line = format!("caches are filled controller={controller:?}");
        wait_for(&line, async || Some(operator.log()).filter(|log| log.contains(&line)).context("not yet")).await
    };
    assert!(wait_started("budgets").await.contains("Holdfast did not install the CRD postgreses"));
    lab.kubectl(&["label", CRD, "holdfast.dev/api=postgres"]).await.success();
    wait_started("postgres").await;
}

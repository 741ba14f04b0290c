use anyhow::ensure;
use holdfast_testkit::{Lab, wait_for};
use kube::ResourceExt;
use serde_json::json;

use super::scene::*;
use crate::harness::{grant, launch};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn no_budget_outlives_its_reason_and_none_is_written_at_rest() {
    let mut scene = Scene::start("budget-stale").await;
    let lab = &scene.lab;
    let labelled = json!({"metadata": {"labels": {"tier": "web"}}});
    let mut objects = ["deleted", "kept", "orphaned", "relabelled", "scaled"]
        .map(|it| workload(lab, "Deployment", it, 4, labelled.clone()))
        .to_vec();
    objects.push(policy(
        "web",
        "high-availability",
        json!({"enforcement": "strict", "workloadSelector": {"matchLabels": {"tier": "web"}}}),
    ));
    apply(lab, &objects).await;
    wait_condition(lab, "web", "Ready", "5 selected, 5 won, 5 with a budget").await;
    scene.wait_event("kept", "PDBCreated").await;
    for change in [
        &["delete", "deployment", "deleted"][..],
        &["delete", "deployment", "orphaned", "--cascade=orphan", "--wait=false"],
        &["label", "deployment", "relabelled", "tier-"],
        &["scale", "deployment", "scaled", "--replicas=1"],
        &[
            "patch",
            "pdb",
            "kept-pdb",
            "--type=merge",
            "-p",
            r#"{"spec": {"minAvailable": 0, "selector": {"matchLabels": {"a": "b"}}}}"#,
        ],
        &["annotate", "deployment", "kept", &format!("{CLASS}=standrd")],
    ] {
        lab.kubectl(change).await.success();
    }
    let kept = wait_budgets(lab, &["kept-pdb min 75%"]).await.remove(0);
    assert_eq!(json!(kept.spec)["selector"]["matchLabels"], json!({"app": "kept"}));
    wait_condition(lab, "web", "AnnotationsInvalid", "standrd").await;
    wait_condition(lab, "web", "Ready", "2 selected, 2 won, 1 with a budget").await;
    for (object, reason) in [
        ("kept", "InvalidConfiguration"),
        ("scaled", "DeploymentSkipped"),
        ("relabelled", "DeploymentUnmanaged"),
        ("web", "PolicyUpdated"),
    ] {
        scene.wait_event(object, reason).await;
    }

    // A last change of the policy's own shows that all the events before it are out.
    lab.kubectl(&["patch", "pdbp", "web", "--type=merge", "-p", r#"{"spec": {"minimumClass": "standard"}}"#])
        .await
        .success();
    wait_condition(lab, "web", "FieldsIgnored", "spec.minimumClass").await;
    let audit = lab.audit();
    scene.operator.restart();
    wait_for("a look after the restart", async || {
        ensure!(audit.requests().iter().any(|request| request.verb == "get" && request.resource == "events"));
        Ok(())
    })
    .await;
    scene.operator.assert_silent(&audit).await;

    lab.kubectl(&["annotate", "deployment", "kept", &format!("{CLASS}-")]).await.success();
    lab.kubectl(&["delete", "pdb", "kept-pdb"]).await.success();
    wait_budgets(lab, &["kept-pdb min 75%"]).await;
    scene.operator.stop();
    lab.kubectl(&["delete", "pdbp", "web", "--wait=false"]).await.success();
    assert_eq!(lab.names("pdbp,pdb").await.unwrap().len(), 2);
    scene.operator.restart();
    lab.kubectl(&["wait", "pdbp/web", "--for=delete", "--timeout=120s"]).await.success();
    assert_eq!(lab.names("pdb").await.unwrap(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn ours_gives_way_to_a_users_budget_and_comes_back() {
    let scene = Scene::start("budget-users").await;
    let lab = &scene.lab;
    let [api, web] = ["api", "web"].map(|name| workload(lab, "Deployment", name, 2, json!({})));
    apply(lab, &[users_budget("api-pdb", 7, json!({"app": "other"})), api, web, policy("all", "standard", json!({}))])
        .await;
    wait_budgets(lab, &["api-deployment-pdb min 50%", "api-pdb min 7", "web-pdb min 50%"]).await;

    let audit = lab.audit();
    let leader = scene.ready_pods("api", 2).await.remove(0);
    lab.kubectl(&["label", "pod", &leader, "role=leader"]).await.success();
    apply(lab, &[users_budget("mine", 1, json!({"app": "web"})), users_budget("leader", 1, json!({"role": "leader"}))])
        .await;
    wait_budgets(lab, &["api-pdb min 7", "leader min 1", "mine min 1"]).await;
    wait_condition(lab, "all", "Withdrawn", "the budget mine covers its pods").await;
    lab.kubectl(&["delete", "pdb", "mine", "leader"]).await.success();
    wait_budgets(lab, &["api-deployment-pdb min 50%", "api-pdb min 7", "web-pdb min 50%"]).await;
    let writes = scene.operator.writes(&audit);
    assert!(
        !writes.iter().any(|write| [" api-pdb", " mine", " leader"].iter().any(|it| write.ends_with(it))),
        "{writes:?}"
    );

    scene.wait_event("web", "PDBWithdrawn").await;
    drop(scene.operator);
    assert!(lab.holdfast(&["release"]).await.success().contains("budget-users/all released"));
    lab.kubectl(&["delete", "pdbp", "all", "--timeout=60s"]).await.success();
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn pdb_operators_budgets_are_adopted_in_place_and_its_finalizers_removed() {
    let lab = Lab::shared("budget-takeover").await;
    prepare(&lab, "budgets.takeOver=true").await;
    let finalized = json!({"metadata": {"finalizers": ["pdboperator.io/pdb-cleanup"]}});
    let old_policy = json!({"metadata": {"finalizers": ["pdbpolicy.pdboperator.io/finalizer"]}});
    let old_policy =
        merged(policy("p", "high-availability", json!({"workloadSelector": {"workloadNames": ["web"]}})), old_policy);
    let mut objects =
        ["gone", "stale", "web"].map(|name| workload(&lab, "Deployment", name, 3, finalized.clone())).to_vec();
    objects.push(old_policy);
    apply(&lab, &objects).await;
    for (name, owner) in [("web-pdb", "web"), ("web-twin", "web"), ("stale-pdb", "stale"), ("gone-pdb", "gone")] {
        let uid = lab.object("deployment", owner).await.unwrap()["metadata"]["uid"].take();
        let metadata = json!({
            "labels": {"pdboperator.io/managed-by": "pdb-operator", CLASS: "high-availability"},
            "annotations": {"pdboperator.io/created-by": "pdb-operator", "pdboperator.io/maintenance-mode": "true"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": owner, "uid": uid, "controller": true, "blockOwnerDeletion": true}],
        });
        apply(&lab, &[merged(users_budget(name, 0, json!({"app": owner})), json!({"metadata": metadata}))]).await;
    }
    lab.kubectl(&["delete", "deployment", "gone", "--wait=false"]).await.success();
    let before = lab.object("pdb", "web-pdb").await.unwrap()["metadata"]["uid"].take();
    let preview = lab.holdfast(&["explain", "--all", "-o", "json"]).await.success();
    let preview: serde_json::Value = serde_json::from_str(&preview).unwrap();
    let changes =
        preview["changes"].as_array().unwrap().iter().map(|it| format!("{} {}", it["action"], it["before"]["name"]));
    assert_eq!(
        changes.collect::<Vec<_>>().join(", ").replace('"', ""),
        "delete gone-pdb, delete stale-pdb, update web-pdb, delete web-twin"
    );

    let scene = Scene::launch(lab, &[]).await;
    let adopted = wait_budgets(&scene.lab, &["web-pdb max 1"]).await.remove(0);
    assert_eq!((json!(adopted.uid()), adopted.annotations().get("pdboperator.io/maintenance-mode")), (before, None));
    wait_for("only our finalizer to be left", async || {
        let listing =
            ["get", "deployments,pdbp", "-ojsonpath={.items[*].metadata.name} {.items[*].metadata.finalizers[*]}"];
        let left = scene.lab.kubectl(&listing).await.result()?;
        ensure!(left == "stale web p holdfast.dev/budgets", "{left}");
        Ok(())
    })
    .await;
    assert!(scene.lab.holdfast(&["explain", "--all"]).await.success().contains("would change: 0."));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_policy_reaches_another_namespace_only_from_a_trusted_one() {
    let lab = Lab::shared("budget-trusted").await;
    // Two labs in one test could deadlock with a test that runs alone.
    let namespaces = ["budget-trusted", "budget-tenant", "budget-stranger"];
    for namespace in &namespaces[1..] {
        lab.kubectl(&["create", "namespace", namespace]).await.success();
        lab.repair_with(&["run", "kubectl", "delete", "namespace", namespace, "--wait=false"]);
    }
    for namespace in namespaces {
        lab.repair_with(&["run", &Lab::holdfast_binary(), "release", "--namespace", namespace]);
    }
    let served = namespaces.join(",");
    grant(&lab, &format!("namespaces={{{served}}}"), &["rbac", "budgets"]).await;
    let flags = ["--apis=budgets", "--namespaces", &served, "--trusted-namespaces", namespaces[0], "--literal-budgets"];
    let _operator = launch(&lab, &flags).await;
    let put = async |namespace: &str, object: serde_json::Value| {
        holdfast_testkit::run(&["kubectl", "apply", "-n", namespace, "-f", "-"], &object.to_string()).await.success()
    };
    let wait = async |namespace: &str, object: &str, path: &str, want: &str| {
        wait_for(&format!("{object} to show {want}"), async || {
            let found =
                lab.kubectl(&["get", "-n", namespace, object, &format!("-ojsonpath={{{path}}}")]).await.result()?;
            ensure!(found.contains(want), "{found}");
            Ok(())
        })
        .await
    };
    put("budget-tenant", workload(&lab, "Deployment", "web", 2, json!({}))).await;
    put("budget-stranger", policy("far", "standard", json!({"priority": 900}))).await;
    put("budget-tenant", policy("own", "non-critical", json!({"priority": 500}))).await;
    wait("budget-tenant", "pdb/web-pdb", ".spec.minAvailable", "20%").await;
    wait(
        "budget-stranger",
        "pdbp/far",
        ".status.conditions[*].reason",
        "NoComponentsMatched PolicyValid NamespaceNotTrusted",
    )
    .await;
    put("budget-trusted", policy("rule", "mission-critical", json!({"enforcement": "strict"}))).await;
    wait("budget-tenant", "pdb/web-pdb", ".spec.minAvailable", "90%").await;
    wait("budget-tenant", "pdbp/own", ".status.conditions[0].message", "1 selected, 0 won").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_schema_refuses_what_it_can_and_the_status_names_the_rest() {
    let scene = Scene::start("budget-schema").await;
    let window =
        |start: &str, day: u8| json!({"maintenanceWindows": [{"start": start, "end": "04:00", "daysOfWeek": [day]}]});
    for (spec, want) in [
        (json!({"customPDBConfig": {"minAvailable": 1, "maxUnavailable": 1}}), "keep one"),
        (json!({"customPDBConfig": {"minAvailable": "120%"}}), "a percentage up to 100%"),
        (json!({"customPDBConfig": {"maxUnavailable": -1}}), "a number of pods"),
        (json!({"workloadSelector": {"matchExpressions": [{"key": "a", "operator": "Equals"}]}}), "NotIn"),
        (window("24:00", 0), "maintenanceWindows[0].start"),
        (window("2:00", 7), "daysOfWeek[0]"),
    ] {
        let refusal = scene.lab.try_apply(&policy("p", "custom", spec).to_string()).await.failure();
        assert!(refusal.contains(want), "{refusal}");
    }
    let nowhere = json!({"maintenanceWindows": [{"start": "00:00", "end": "23:59", "timezone": "Europe/Atlantis"}]});
    apply(&scene.lab, &[policy("p", "standard", nowhere), workload(&scene.lab, "Deployment", "web", 2, json!({}))])
        .await;
    wait_condition(&scene.lab, "p", "Stalled", "spec.maintenanceWindows[0].timezone").await;
    wait_budgets(&scene.lab, &["web-pdb min 50%"]).await;
}

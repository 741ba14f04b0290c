use futures::{StreamExt, stream};
use holdfast_testkit::{Lab, wait_for};
use kube::ResourceExt;
use kube::api::Patch;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::scene::*;

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn every_class_admits_an_eviction_and_refuses_the_one_too_many() {
    // The evictions that each class allows at 2 to 10 replicas. `custom` keeps four pods.
    const CLASSES: [(&str, [usize; 9]); 5] = [
        ("non-critical", [1, 2, 3, 4, 4, 5, 6, 7, 8]),
        ("standard", [1, 1, 2, 2, 3, 3, 4, 4, 5]),
        ("high-availability", [1, 1, 1, 1, 1, 1, 2, 2, 2]),
        ("mission-critical", [1; 9]),
        ("custom", [1, 1, 1, 1, 2, 3, 4, 5, 6]),
    ];
    let scene = Scene::start("budget-evictions").await;
    let (mut objects, mut cases) = (Vec::new(), Vec::new());
    for (class, allowed) in CLASSES {
        let custom = (class == "custom").then(|| json!({"minAvailable": "4"}));
        let labels = json!({"class": class});
        objects.push(policy(
            class,
            class,
            json!({"workloadSelector": {"matchLabels": labels}, "customPDBConfig": custom}),
        ));
        for (replicas, allowed) in (2..).zip(allowed) {
            let (name, kind) = (format!("{class}-{replicas}"), ["Deployment", "StatefulSet"][replicas % 2]);
            objects.push(workload(&scene.lab, kind, &name, replicas as u32, json!({"metadata": {"labels": labels}})));
            cases.push((name, replicas, allowed));
        }
    }
    apply(&scene.lab, &objects).await;
    let check = async |(name, replicas, allowed): (String, usize, usize)| {
        let pods = scene.ready_pods(&name, replicas).await;
        scene.wait_counted(&format!("{name}-pdb"), replicas as i32, replicas as i32).await;
        assert_eq!(scene.evict(&pods[..=allowed]).await, [vec![201; allowed], vec![429]].concat(), "{name}");
    };
    stream::iter(cases).for_each_concurrent(5, check).await;
    let relaxed = "high-availability-2: minAvailable 75% of 2 would allow no eviction";
    let status = wait_condition(&scene.lab, "high-availability", "Relaxed", relaxed).await;
    assert_eq!(status["appliedToWorkloads"][0], "budget-evictions/high-availability-10");
    assert_eq!(status["pdbsManaged"][0], "budget-evictions/high-availability-10-pdb");
}

/// A kind of workload that has a scale subresource and no controller.
async fn install_herds(lab: &Lab) {
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.pods"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "herds.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Herd", "plural": "herds"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
        },
    });
    apply(lab, &[definition]).await;
    wait_for("the kind Herd", async || lab.kubectl(&["get", "herds"]).await.result()).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn each_pod_is_under_its_own_budget_at_most_and_can_be_evicted() {
    let lab = Lab::shared("budget-pitfalls").await;
    install_herds(&lab).await;
    prepare(&lab, "budgets.workloads={herds.example.com}").await;
    let scene = Scene::launch(lab, &["--budget-workloads", "herds.example.com"]).await;
    let lab = &scene.lab;
    let herd = json!({"spec": {"size": 2}, "status": {"pods": "app=inner"}, "metadata": {"name": "cows"}});
    apply(lab, &[merged(herd, json!({"apiVersion": "example.com/v1", "kind": "Herd"}))]).await;
    let uid = lab.object("herd", "cows").await.unwrap()["metadata"]["uid"].take();
    let owner =
        json!([{"apiVersion": "example.com/v1", "kind": "Herd", "name": "cows", "uid": uid, "controller": true}]);

    let web = workload(lab, "Deployment", "web", 2, json!({}));
    let template = merged(web["spec"]["template"].clone(), json!({"spec": {"restartPolicy": "Never"}}));
    let schedule = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": {"template": template}}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": schedule});
    let track = json!({"app": "web", "track": "canary"});
    let canary = json!({"spec": {"selector": {"matchLabels": track}, "template": {"metadata": {"labels": track}}}});
    apply(lab, &[web, cron, policy("all", "standard", json!({}))]).await;
    wait_budgets(lab, &["cows-pdb min 50%", "web-pdb min 50%"]).await;
    lab.kubectl(&["create", "job", "report", "--from=cronjob/report"]).await.success();
    let others: [Value; 4] = [
        workload(lab, "Deployment", "canary", 2, canary),
        workload(lab, "StatefulSet", "web", 2, json!({})),
        workload(lab, "StatefulSet", "inner", 2, json!({"metadata": {"ownerReferences": owner}})),
        workload(lab, "Deployment", "crashing", 3, json!({})),
    ];
    apply(lab, &others).await;
    let names = ["canary-pdb", "cows-pdb", "crashing-pdb", "web-pdb", "web-statefulset-pdb"];
    let budgets = wait_budgets(lab, &names.map(|name| format!("{name} min 50%")).each_ref().map(|it| &**it)).await;

    scene.ready_pods("web", 7).await;
    scene.ready_pods("inner", 2).await;
    let mut first_pods = std::collections::BTreeMap::new();
    for pod in scene.pods("app in (web,inner)", 9).await {
        let selector = |budget: &k8s_openapi::api::policy::v1::PodDisruptionBudget| {
            Selector::try_from(budget.spec.clone().unwrap().selector.unwrap()).unwrap()
        };
        let over: Vec<_> =
            budgets.iter().filter(|it| selector(it).matches(pod.labels())).map(|it| it.name_any()).collect();
        let want = match (&*pod.owner_references()[0].kind, pod.name_any().split('-').next().unwrap()) {
            ("Job", _) => &[][..],
            (_, "inner") => &["cows-pdb"],
            (_, "canary") => &["canary-pdb"],
            ("StatefulSet", _) => &["web-statefulset-pdb"],
            _ => &["web-pdb"],
        };
        assert_eq!(over, want, "{}", pod.name_any());
        first_pods.insert(over, pod.name_any());
    }
    for name in names.iter().filter(|name| **name != "crashing-pdb") {
        scene.wait_counted(name, 2, 2).await;
    }
    assert_eq!(scene.evict(&first_pods.into_values().collect::<Vec<_>>()).await, [201; 5]);

    let crashing: Vec<_> = scene.pods("app=crashing", 3).await.iter().map(ResourceExt::name_any).collect();
    let unready =
        Patch::Merge(json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}));
    for pod in &crashing {
        lab.api::<k8s_openapi::api::core::v1::Pod>().patch_status(pod, &Default::default(), &unready).await.unwrap();
    }
    scene.wait_counted("crashing-pdb", 0, 3).await;
    assert_eq!(scene.evict(&crashing).await, [201; 3]);
}

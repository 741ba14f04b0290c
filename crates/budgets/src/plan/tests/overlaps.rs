//! No pod is under two budgets, and nobody else's budget is touched.

use super::*;

fn governed() -> World {
    World::default().policy("p", "standard", json!({}))
}

fn pods(selector: Value, template: Value) -> Value {
    let selector = merged(json!({"app": "web"}), selector);
    json!({"spec": {"selector": {"matchLabels": selector}, "template": {"metadata": {"labels": template}}}})
}

fn users(name: &str, selector: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"minAvailable": 1, "selector": selector}})
}

/// As PDB Operator makes it.
fn inherited(name: &str, owner: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": owner, "uid": format!("uid-{owner}"), "controller": true});
    let metadata = json!({"labels": {"pdboperator.io/managed-by": "pdb-operator"}, "ownerReferences": [owner]});
    merged(users(name, json!({"matchLabels": {"app": "web"}})), json!({"metadata": metadata}))
}

fn selectors(world: &World) -> Vec<String> {
    let describe = |it: &Outcome| it.wanted.as_ref().map_or_else(Absence::to_string, |it| it.selector.to_string());
    world.plan().outcomes.iter().map(describe).collect()
}

#[test]
fn a_selector_is_narrowed_to_keep_siblings_out() {
    let (none, canary, stable) = (json!({}), json!({"track": "canary"}), json!({"track": "stable"}));
    for (own, selector, template, want) in [
        (&none, &canary, &none, "track notin (canary)"),
        (&none, &none, &canary, "!track"),
        (&stable, &none, &none, "track"),
        (&stable, &none, &canary, "track in (stable)"),
    ] {
        let world = governed().deployment("web", pods(json!({}), own.clone()));
        let world = world.deployment("other", pods(selector.clone(), template.clone()));
        assert_eq!(selectors(&world)[0], format!("app=web,pod-template-hash,{want}"));
    }
    let same = || pods(json!({}), json!({}));
    assert!(
        selectors(&governed().deployment("web", same()).deployment("twin", same()))[0].contains("Deployment shop/twin")
    );
    let sets = governed().stateful_set("a", same()).stateful_set("b", same());
    assert!(selectors(&sets)[1].ends_with("pod-name in (b-0,b-1,b-2,b-3)"));
}

#[test]
fn whatever_the_labels_each_budget_has_its_own_pods_and_no_others() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut world, mut all_pods) = (governed(), Vec::new());
        for name in ["a", "b", "c", "d"] {
            let mut pick = || -> HashMap<_, _> {
                ["x", "y", "z"].iter().filter_map(|key| Some((*key, *["1", "2"].get(random.usize(..4))?))).collect()
            };
            let (selector, template, kind) = (pick(), pick(), random.usize(..2));
            let mark =
                [("pod-template-hash", "f00".into()), (crate::workload::POD_NAME, format!("{name}-3"))][kind].clone();
            let labels = template
                .iter()
                .chain(&selector)
                .chain([(&"app", &"web")])
                .map(|(key, value)| (*key, value.to_string()));
            all_pods.push((Labels::from_iter(labels.clone().chain([mark])), Labels::from_iter(labels)));
            world = world.workload(&Kind::built_in()[kind], name, pods(json!(selector), json!(template)));
        }
        for (index, outcome) in world.plan().outcomes.iter().enumerate() {
            for (owner, (pod, jobs_pod)) in all_pods.iter().enumerate() {
                match &outcome.wanted {
                    Ok(Wanted { selector, .. }) => {
                        assert_eq!(
                            (selector.matches(pod), selector.matches(jobs_pod)),
                            (owner == index, false),
                            "seed {seed}"
                        );
                    }
                    Err(_) => assert!(all_pods.iter().filter(|it| **it == all_pods[index]).count() > 1, "seed {seed}"),
                }
            }
        }
        assert_eq!(world.settled().steps(), [""; 0], "seed {seed}");
    }
}

#[test]
fn only_our_own_budgets_are_written() {
    let web = || governed().deployment("web", json!({}));
    let (ours, elsewhere) = (json!({"matchLabels": {"app": "web"}}), json!({"matchLabels": {"app": "api"}}));
    let copied = merged(inherited("web-pdb", "web"), json!({"metadata": {"ownerReferences": null}}));
    let orphan = merged(copied.clone(), json!({"metadata": {"managedFields": [{"manager": "holdfast"}]}}));
    for (case, world, want) in [
        ("at rest", web().settled(), &[][..]),
        ("a user's comes", web().settled().budget(users("mine", ours.clone())), &["delete web-pdb"]),
        ("a user's has our name", web().budget(users("web-pdb", ours)), &[]),
        ("for other pods", web().budget(users("web-pdb", elsewhere)), &["create web-deployment-pdb"]),
        ("no selector covers nothing", web().budget(users("none", json!(null))), &["create web-pdb"]),
        ("an empty one covers all", web().budget(users("all", json!({"matchExpressions": []}))), &[]),
        ("a copy of ours", web().budget(copied), &[]),
        (
            "takeover",
            web().budget(inherited("old", "web")).budget(inherited("web-pdb", "web")),
            &["update web-pdb", "delete old"],
        ),
        ("an orphan", governed().budget(orphan.clone()), &["delete web-pdb"]),
        ("whose workload is back", web().budget(orphan), &["update web-pdb"]),
        ("namesakes", web().stateful_set("web", json!({})), &["create web-pdb", "create web-statefulset-pdb"]),
        (
            "a database",
            governed().stateful_set("db", json!({"metadata": {"labels": {"holdfast.dev/engine": "postgres"}}})),
            &[],
        ),
    ] {
        assert_eq!(world.steps(), want, "{case}");
    }
}

#[test]
fn a_budget_waits_until_its_siblings_is_narrowed() {
    let world = governed()
        .deployment("web", json!({}))
        .settled()
        .deployment("canary", pods(json!({"track": "canary"}), json!({})));
    assert_eq!(world.steps(), ["update web-pdb", "create canary-pdb"]);
    assert!(world.plan().outcomes[1].is_held);
}

#[test]
fn a_users_budget_on_labels_that_pods_get_later_is_judged_by_its_pods() {
    let status =
        json!({"status": {"expectedPods": 1, "currentHealthy": 1, "desiredHealthy": 1, "disruptionsAllowed": 0}});
    let leader = merged(users("leader", json!({"matchLabels": {"role": "leader"}})), status);
    let mut world = governed().deployment("web", json!({})).deployment("api", json!({})).budget(leader);
    assert_eq!(world.plan().unexplained.len(), 1);
    world.pods.insert(
        "leader".into(),
        vec![Labels::from_iter([("app", "web"), ("role", "leader"), ("pod-template-hash", "1")])],
    );
    assert_eq!(world.steps(), ["create api-pdb"]);
}

#[test]
fn a_nested_workload_yields_to_one_that_has_a_class() {
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.pods"});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"scale": scale}});
    let spec = json!({"group": "x.io", "scope": "Namespaced", "names": {"kind": "Herd", "plural": "herds"}, "versions": [version]});
    let herds = Kind::defined_by(&from_value(json!({"spec": spec})).unwrap()).unwrap();
    let owner = json!([{"apiVersion": "x.io/v1", "kind": "Herd", "name": "cows", "uid": "1", "controller": true}]);
    let family = |world: World| {
        let world = world.stateful_set("inner", json!({"metadata": {"ownerReferences": owner}}));
        world.workload(&herds, "cows", json!({"spec": {"size": 3}, "status": {"pods": "app=inner"}}))
    };
    let outer = "app=inner,!batch.kubernetes.io/job-name,!pod-template-generation";
    assert_eq!(selectors(&family(governed())), ["it is part of Herd shop/cows", outer]);
    let inner_only =
        World::default().policy("p", "standard", json!({"workloadSelector": {"workloadNames": ["inner"]}}));
    assert_eq!(family(inner_only).steps(), ["create inner-pdb"]);
}

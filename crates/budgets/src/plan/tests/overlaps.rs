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
            let label =
                [("pod-template-hash", "f00".into()), (crate::workload::POD_NAME, format!("{name}-3"))][kind].clone();
            let labels = template
                .iter()
                .chain(&selector)
                .chain([(&"app", &"web")])
                .map(|(key, value)| (*key, value.to_string()));
            all_pods.push((Labels::from_iter(labels.clone().chain([label])), Labels::from_iter(labels)));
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
    let metadata_values = json!({"labels": null, "annotations": {"pdboperator.io/created-by": "pdb-operator"}});
    let kept = merged(orphan.clone(), json!({"metadata": metadata_values}));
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
        ("without our label, it is the user's", web().budget(kept), &[]),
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
    let leader = users("leader", json!({"matchLabels": {"role": "leader"}}));
    let mut world = governed().deployment("web", json!({})).deployment("api", json!({})).budget(leader);
    assert_eq!(world.plan().unexplained.len(), 1);
    world.pods.insert(
        "leader".into(),
        vec![Labels::from_iter([("app", "web"), ("role", "leader"), ("pod-template-hash", "1")])],
    );
    assert_eq!(world.steps(), ["create api-pdb"]);
}

#[test]
fn a_narrowing_stays_until_the_siblings_old_pods_are_gone() {
    let sibling = |template: Value, status: Value| {
        let mut object = manifest("other", merged(pods(json!({}), template), json!({"status": status})));
        object.metadata.generation = Some(2);
        object.data["spec"]["selector"]["matchLabels"] = json!({"team": "t"});
        Arc::new(Workload::read(&Kind::built_in()[0], &object))
    };
    let mut world = governed().deployment("web", json!({}));
    world.workloads.push(sibling(json!({"app": "web"}), json!({})));
    let mut world = world.settled();
    for (status, want) in [
        (json!({"observedGeneration": 1, "replicas": 4, "updatedReplicas": 4}), &[][..]),
        (json!({"observedGeneration": 2, "replicas": 4}), &[]),
        (json!({"observedGeneration": 2, "replicas": 5, "updatedReplicas": 4}), &[]),
        (json!({"observedGeneration": 2, "replicas": 4, "updatedReplicas": 4}), &["update web-pdb"]),
    ] {
        world.workloads[1] = sibling(json!({"app": "api"}), status.clone());
        assert_eq!(world.steps(), want, "{status}");
    }
    assert_eq!(selectors(&world)[0], "app=web,pod-template-hash");
}

#[test]
fn a_rollout_keeps_no_narrowing_that_leaves_out_a_workloads_own_pods() {
    let rolling = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}});
    let edit = json!({"spec": {"selector": {"matchExpressions": [{"key": "none", "operator": "Exists"}]}}});
    let edited = governed().budget(merged(inherited("web-pdb", "web"), edit)).deployment("web", json!({}));
    let edited = edited.deployment("canary", merged(pods(json!({"track": "canary"}), json!({})), rolling.clone()));
    assert_eq!(selectors(&edited)[0], "app=web,pod-template-hash,track notin (canary)");

    let same = || pods(json!({}), json!({}));
    let sets =
        World { workloads: Vec::new(), ..governed().stateful_set("a", same()).stateful_set("b", same()).settled() };
    let sets = sets.stateful_set("a", merged(same(), json!({"spec": {"replicas": 5}})));
    assert!(selectors(&sets.stateful_set("b", merged(same(), rolling)))[0].ends_with("name in (a-0,a-1,a-2,a-3,a-4)"));
}

/// The Herd `cows`, which has this size and selects `app=inner`, and the StatefulSets that it owns.
fn herd(world: World, size: u32, parts: &[(&str, Value)]) -> World {
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.pods"});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"scale": scale}});
    let spec = json!({"group": "x.io", "scope": "Namespaced", "names": {"kind": "Herd", "plural": "herds"}, "versions": [version]});
    let herds = Kind::defined_by(&from_value(json!({"spec": spec})).unwrap()).unwrap();
    let owner = json!([{"apiVersion": "x.io/v1", "kind": "Herd", "name": "cows", "uid": "1", "controller": true}]);
    let world = parts.iter().fold(world, |world, (name, extra)| {
        world.stateful_set(name, merged(json!({"metadata": {"ownerReferences": owner}}), extra.clone()))
    });
    world.workload(&herds, "cows", json!({"spec": {"size": size}, "status": {"pods": "app=inner"}}))
}

#[test]
fn a_nested_workload_yields_only_to_an_owner_that_answers_for_its_pods() {
    let labelled = |app: &str, tier: &str| json!({"spec": {"selector": {"matchLabels": {"app": app, "tier": tier}}}});
    let (inner, second) = (("inner", labelled("inner", "hot")), ("second", labelled("inner", "cold")));
    let family = |world: World, size| herd(world, size, std::slice::from_ref(&inner));
    let outer = "app=inner,!batch.kubernetes.io/job-name,!pod-template-generation";
    assert_eq!(selectors(&family(governed(), 3)), ["it is part of Herd shop/cows", outer]);

    let only = |name: &str| json!({"priority": 1, "workloadSelector": {"workloadNames": [name]}});
    let window = merged(only("cows"), json!({"maintenanceWindows": [{"start": "11:00", "end": "13:00"}]}));
    let hot = || users("mine", json!({"matchLabels": {"tier": "hot"}}));
    for (case, world, want) in [
        ("no class", family(World::default().policy("p", "standard", only("inner")), 3), &["create inner-pdb"][..]),
        ("one replica", family(governed(), 1), &["create inner-pdb"]),
        ("its window is open", family(governed().policy("q", "standard", window), 3), &[]),
        ("a user's covers the part", family(governed(), 3).settled().budget(hot()), &["delete cows-pdb"]),
        ("and not another", herd(governed(), 3, &[inner.clone(), second]).budget(hot()), &["create second-pdb"]),
        ("other pods", herd(governed(), 3, &[("pooler", json!({}))]), &["create pooler-pdb", "create cows-pdb"]),
    ] {
        assert_eq!(world.steps(), want, "{case}");
    }

    let grown = family(World { workloads: Vec::new(), ..family(governed(), 1).settled() }, 3);
    assert_eq!(grown.steps(), ["delete inner-pdb", "create cows-pdb"]);
    assert!(grown.plan().outcomes[1].is_held);
}

#[test]
fn an_owner_is_not_narrowed_by_a_label_that_its_parts_have() {
    let tiers =
        |tier: &str| json!({"spec": {"selector": {"matchLabels": {"app": "inner", "tier": "hot", "zone": tier}}}});
    let world = herd(governed().deployment("other", tiers("b")), 3, &[("inner", tiers("a"))]);
    assert!(selectors(&world)[2].ends_with("!pod-template-generation,zone notin (b)"), "{:?}", selectors(&world));
}

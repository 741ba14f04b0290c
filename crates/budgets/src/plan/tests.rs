//! Plans from manifests. Unless a test says otherwise, it is noon, and only `platform` and `platform-b` are trusted.

mod cases;
mod overlaps;

use kube::core::DynamicObject;
use serde_json::{Value, from_value, json};

use super::*;
use crate::settings::Settings;
use crate::workload::Kind;

const NOON: &str = "2026-03-04T12:00:00Z";

#[derive(Clone, Default)]
struct World {
    workloads: Vec<Arc<Workload>>,
    budgets: Vec<Arc<Budget>>,
    policies: Vec<Arc<Policy>>,
    pods: HashMap<String, Vec<Labels>>,
    literal: bool,
}

fn merged(mut base: Value, extra: Value) -> Value {
    for (key, value) in extra.as_object().into_iter().flatten() {
        base[key] = if value.is_object() { merged(base[key].take(), value.clone()) } else { value.clone() };
    }
    base
}

/// Four replicas in the namespace `shop`, with the pod label `app=NAME`.
fn manifest(name: &str, extra: Value) -> DynamicObject {
    let spec = json!({"replicas": 4, "selector": {"matchLabels": {"app": name}}});
    let metadata = json!({"namespace": "shop", "name": name, "uid": format!("uid-{name}")});
    from_value(merged(json!({"metadata": metadata, "spec": spec}), extra)).unwrap()
}

impl World {
    /// It selects every workload unless `extra` says otherwise.
    fn policy(mut self, id: &str, class: &str, extra: Value) -> Self {
        let (namespace, name) = id.split_once('/').unwrap_or(("shop", id));
        let spec = merged(json!({"availabilityClass": class, "workloadSelector": {}}), extra);
        let object = from_value(json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})).unwrap();
        let trusted = ["platform", "platform-b"].map(String::from).into();
        self.policies.push(Arc::new(Policy::read(&object, &Settings { trusted, ..Settings::default() })));
        self
    }

    fn workload(mut self, kind: &Arc<Kind>, name: &str, extra: Value) -> Self {
        self.workloads.push(Arc::new(Workload::read(kind, &manifest(name, extra))));
        self
    }

    fn deployment(self, name: &str, extra: Value) -> Self {
        self.workload(&Kind::built_in()[0], name, extra)
    }

    fn stateful_set(self, name: &str, extra: Value) -> Self {
        self.workload(&Kind::built_in()[1], name, extra)
    }

    fn budget(mut self, object: Value) -> Self {
        let object = merged(object, json!({"metadata": {"namespace": "shop"}}));
        self.budgets.push(Arc::new(Budget::read(&from_value(object).unwrap())));
        self
    }

    fn plan(&self) -> Plan {
        let Self { workloads, budgets, policies, pods, literal } = self;
        plan(Scene { workloads, budgets, policies, pods, literal: *literal, now: NOON.parse().unwrap() })
    }

    /// With the budgets that its plan would create.
    fn settled(self) -> Self {
        let plan = self.plan();
        let drafts = plan.outcomes.iter().filter_map(Outcome::draft);
        drafts.fold(self, |world, draft| world.budget(draft.render(None, Timestamp::UNIX_EPOCH)))
    }

    fn steps(&self) -> Vec<String> {
        let describe = |step| match step {
            Step::Create(wanted) => format!("create {}", wanted.name),
            Step::Update(_, wanted) => format!("update {}", wanted.name),
            Step::Delete(budget) => format!("delete {}", budget.key.name()),
        };
        let plan = self.plan();
        let orphans = plan.orphans.iter().map(|budget| Step::Delete(budget));
        plan.outcomes.iter().flat_map(Outcome::steps).chain(orphans).map(describe).collect()
    }
}

#[test]
fn a_report_keeps_only_the_workloads_that_have_a_policy_a_class_or_a_budget() {
    let annotated = || json!({"metadata": {"annotations": {"pdboperator.io/availability-class": "standard"}}});
    let budgets = World::default().deployment("budgeted", annotated()).settled().budgets;
    let world = World { budgets, ..World::default() }
        .policy("p", "standard", json!({"workloadSelector": {"matchLabels": {"tier": "web"}}}))
        .deployment("selected", json!({"metadata": {"labels": {"tier": "web"}}}))
        .deployment("annotated", annotated())
        .deployment("budgeted", json!({}))
        .deployment("plain", json!({}))
        .stateful_set("database", json!({"metadata": {"labels": {"tier": "web", "holdfast.dev/engine": "postgres"}}}));
    let report = crate::status::Report::new(0, world.plan().outcomes, HashMap::new());
    let names: Vec<_> = report.outcomes.iter().map(|outcome| outcome.workload.key.name()).collect();
    assert_eq!(names, ["selected", "annotated", "budgeted"]);
}

/// A policy with a mistake is still acted on, so every one is planned.
#[test]
fn nonsense_comes_to_budgets_that_are_written_once() {
    holdfast_test_support::try_manifests(holdfast_test_support::nonsense::of_kind("PDBPolicy"), |policy| {
        let settings = Settings { trusted: vec!["*".into()], ..Settings::default() };
        let policy = Arc::new(Policy::read(&from_value(policy.clone()).unwrap(), &settings));
        let labels = || json!({"metadata": {"labels": {"tier": "frontend"}}});
        let world = World { policies: vec![policy.clone()], ..World::default() };
        let world = world.deployment("web", labels()).stateful_set("store", labels());
        let plan = world.plan();
        let drafts = plan.outcomes.iter().filter_map(Outcome::draft);
        let budgets: Value = drafts.map(|draft| draft.render(None, Timestamp::UNIX_EPOCH)).collect();
        let selected: Vec<_> = plan.outcomes.iter().map(|outcome| (outcome, None)).collect();
        let status = json!(crate::status::status(&policy, &selected, NOON.parse().unwrap()));
        assert!(status.to_string().len() < 64 << 10, "the status grows with the spec");
        assert_eq!(world.settled().steps(), [""; 0]);
        policy.findings.errors.first().map_or(Ok(json!([budgets, status])), |error| Err(error.to_string()))
    });
}

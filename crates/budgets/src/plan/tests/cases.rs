//! Resolution, case by case. A numbered case is one for which PDB Operator's result is known.

use super::*;
use crate::api::UnhealthyPods;

const NC: &str = "non-critical";
const STD: &str = "standard";
const HA: &str = "high-availability";
const MC: &str = "mission-critical";
const CLASS: &str = "availability-class";
const FUNCTION: &str = "workload-function";
const WINDOW: (&str, &str) = ("maintenance-window", "11:00-13:00");

fn policy(class: &str, extra: Value) -> World {
    World::default().policy("p", class, extra)
}

fn mode(class: &str, enforcement: &str) -> World {
    policy(class, json!({"enforcement": enforcement}))
}

fn floor(class: &str, minimum: &str) -> World {
    policy(class, json!({"enforcement": "flexible", "minimumClass": minimum}))
}

fn custom(config: Value) -> World {
    policy("custom", json!({"customPDBConfig": config}))
}

fn selecting(class: &str, enforcement: &str, selector: Value) -> World {
    policy(class, json!({"enforcement": enforcement, "workloadSelector": selector}))
}

impl World {
    fn with(self, name: &str, annotations: &[(&str, &str)]) -> Self {
        let full = |key: &str| if key.contains('/') { key.to_owned() } else { format!("pdboperator.io/{key}") };
        let annotations: HashMap<_, _> = annotations.iter().map(|(key, value)| (full(key), value)).collect();
        self.deployment(name, json!({"metadata": {"annotations": annotations}}))
    }

    fn web(self, annotations: &[(&str, &str)]) -> Self {
        self.with("web", annotations)
    }

    fn at(self, replicas: u32) -> Self {
        self.deployment("web", json!({"spec": {"replicas": replicas}}))
    }

    /// Its budgets, without its workloads.
    fn earlier(self) -> Self {
        Self { workloads: Vec::new(), ..self.settled() }
    }

    /// The literal figure, the class and the events.
    fn result(self) -> String {
        let outcome = Self { literal: true, ..self }.plan().outcomes.remove(0);
        let budget = match outcome.draft() {
            Some(draft) => format!("{} {}", draft.wanted.limit, draft.terms.class.name()).replace("minAvailable ", ""),
            None if outcome.steps().is_empty() => "none".into(),
            None => "deleted".into(),
        };
        outcome.notices().iter().fold(budget, |text, notice| format!("{text}, {}", notice.reason))
    }
}

fn assert_results<const N: usize>(cases: [(&str, World, &str); N]) {
    for (case, world, want) in cases {
        assert_eq!(world.result(), want, "{case}");
    }
}

#[test]
fn these_cases_end_as_under_pdb_operator() {
    let (none, plain) = (World::default, |class| policy(class, json!({})));
    let needs_reason = || policy(MC, json!({"overrideRequiresReason": true}));
    let needs_ok = || policy(MC, json!({"overrideRequiresAnnotation": "x/ok"}));
    let strict_at_ten = || none().policy("platform/a", MC, json!({"enforcement": "strict", "priority": 10}));
    let tied = none().policy("platform/a", MC, json!({})).policy("platform-b/z", NC, json!({}));
    assert_results([
        ("1", none().web(&[]), "none, DeploymentUnmanaged"),
        ("2", none().web(&[(CLASS, HA)]), "75% high-availability"),
        ("3", plain(MC).at(1), "none, DeploymentSkipped"),
        ("4", plain(STD).web(&[]), "50% standard"),
        ("5", plain(NC).web(&[(FUNCTION, "security")]), "50% non-critical"),
        ("6", plain(STD).with("author-api", &[]), "75% standard"),
        ("7", plain(STD).with("author-api", &[(CLASS, STD)]), "50% standard"),
        (
            "8",
            selecting(MC, "advisory", json!({"workloadFunctions": ["security"]})).with("auth", &[]),
            "none, DeploymentUnmanaged",
        ),
        ("10", mode(HA, "strict").web(&[(CLASS, MC)]), "75% high-availability, PolicyEnforced"),
        ("12", mode(STD, "flexible").web(&[(CLASS, MC)]), "90% mission-critical, AnnotationAccepted"),
        ("13", floor(MC, STD).web(&[(CLASS, HA)]), "75% high-availability, AnnotationAccepted"),
        ("14", floor(MC, STD).web(&[(CLASS, NC)]), "50% standard, BelowMinimum"),
        ("17", plain(MC).web(&[(CLASS, NC)]), "20% non-critical"),
        ("18", policy(MC, json!({"allowOverride": false})).web(&[(CLASS, NC)]), "90% mission-critical"),
        ("19", needs_reason().web(&[(CLASS, NC)]), "90% mission-critical, OverrideRequiresReason"),
        ("19, with a reason", needs_reason().web(&[(CLASS, NC), ("override-reason", "a test")]), "20% non-critical"),
        ("20", needs_ok().web(&[(CLASS, NC), ("x/ok", "")]), "90% mission-critical, OverrideRequiresAnnotation"),
        ("20, with a value", needs_ok().web(&[(CLASS, NC), ("x/ok", "yes")]), "20% non-critical"),
        (
            "21, both trusted",
            strict_at_ten().policy("platform-b/b", NC, json!({"priority": 20})).web(&[]),
            "20% non-critical",
        ),
        ("22", tied.web(&[]), "20% non-critical, PolicyConflict"),
        ("23", plain(MC).policy("q", NC, json!({"priority": 10})).web(&[]), "20% non-critical"),
        ("24", custom(json!({"minAvailable": 3})).web(&[(FUNCTION, "security")]), "3 custom"),
        ("27", selecting(HA, "advisory", json!({"namespaces": ["shop"]})).web(&[]), "75% high-availability"),
    ]);
}

#[test]
fn these_cases_differ_on_purpose() {
    let named_web = selecting(MC, "strict", json!({"workloadNames": ["web"]}));
    let three = || policy("custom", json!({"enforcement": "flexible", "customPDBConfig": {"minAvailable": 3}}));
    let strict_at_ten = || World::default().policy("platform/a", MC, json!({"enforcement": "strict", "priority": 10}));
    let one_at_a_time = custom(json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}));
    let window = || policy(HA, json!({"maintenanceWindows": [{"start": "11:00", "end": "13:00"}]}));
    let (ignored, protected) = ("MaintenanceWindowIgnored", |world: World| world.web(&[]).earlier());
    assert_results([
        ("9", named_web.web(&[("workload-name", "other")]), "90% mission-critical"),
        ("11", mode(HA, "strict").web(&[(CLASS, "standrd")]), "75% high-availability, InvalidConfiguration"),
        ("15", floor(MC, MC).web(&[(CLASS, "custom")]), "90% mission-critical, BelowMinimum"),
        ("16", three().web(&[(CLASS, MC)]), "90% mission-critical, AnnotationAccepted"),
        ("16, a lower class", three().web(&[(CLASS, STD)]), "3 custom, BelowMinimum"),
        ("21", strict_at_ten().policy("other/b", NC, json!({"priority": 20})).web(&[]), "90% mission-critical"),
        ("21, at home", strict_at_ten().policy("b", NC, json!({"priority": 20})).web(&[]), "90% mission-critical"),
        ("25", custom(json!({"minAvailable": "3"})).web(&[]), "3 custom"),
        ("26", one_at_a_time.web(&[]), "maxUnavailable 1 custom"),
        ("28", window().web(&[]), "none"),
        (
            "28, with a budget",
            World { policies: window().policies, ..protected(mode(HA, "strict")) }.web(&[]),
            "deleted",
        ),
        (
            "29",
            protected(mode(MC, "flexible")).web(&[(CLASS, MC), WINDOW]),
            &format!("90% {MC}, AnnotationAccepted, {ignored}"),
        ),
        ("29, strict", protected(mode(MC, "strict")).web(&[(CLASS, MC), WINDOW]), &format!("90% {MC}, {ignored}")),
        ("29, no class", protected(mode(MC, "advisory")).web(&[WINDOW]), &format!("90% {MC}, {ignored}")),
        ("29, advisory", protected(mode(MC, "advisory")).web(&[(CLASS, MC), WINDOW]), "deleted"),
        ("30", protected(mode(HA, "advisory")).at(1), "deleted, DeploymentSkipped"),
    ]);
}

#[test]
fn annotations_and_mistakes_never_weaken_a_policy() {
    let function = |name: &str| json!({"workloadFunctions": [name]});
    let strict_core = || selecting(MC, "strict", function("core"));
    let lax = |name: &str| json!({"priority": 9, "workloadSelector": function(name)});
    let bad_zone = json!({"maintenanceWindows": [{"start": "00:00", "end": "23:59", "timezone": "Mars"}]});
    let (invalid, annotated) = ("90% mission-critical, InvalidConfiguration", World::default().web(&[(CLASS, MC)]));
    assert_results([
        ("another function", strict_core().web(&[(FUNCTION, "management")]), "90% mission-critical"),
        (
            "one that has a policy",
            strict_core().policy("q", NC, lax("management")).web(&[(FUNCTION, "management")]),
            "20% non-critical",
        ),
        (
            "mistyped function",
            selecting(MC, "advisory", function("security")).policy("q", NC, lax("core")).web(&[(FUNCTION, "securty")]),
            invalid,
        ),
        (
            "mistyped function, in a window",
            policy(MC, json!({"maintenanceWindows": [{"start": "11:00", "end": "13:00"}]})).web(&[(FUNCTION, "cor")]),
            "none, InvalidConfiguration",
        ),
        (
            "mistyped function, in the window of the policy for one function",
            policy(MC, merged(lax("security"), json!({"maintenanceWindows": [{"start": "11:00", "end": "13:00"}]})))
                .web(&[(FUNCTION, "securty")]),
            "none, InvalidConfiguration",
        ),
        (
            "mistyped function, sized",
            policy(STD, json!({})).web(&[(FUNCTION, "securty")]),
            "75% standard, InvalidConfiguration",
        ),
        ("mistyped key", mode(MC, "advisory").web(&[("availabilty-class", NC)]), invalid),
        ("mistyped window", mode(MC, "advisory").web(&[(CLASS, MC), (WINDOW.0, "11-13")]), invalid),
        ("mistyped class, no policy", annotated.clone().earlier().web(&[(CLASS, "Mission-Critical")]), invalid),
        ("class removed", annotated.earlier().web(&[]), "deleted, DeploymentUnmanaged"),
        ("a policy's bad window", policy(MC, bad_zone).web(&[]), "90% mission-critical"),
        ("negative priority", policy(MC, json!({"priority": -1})).web(&[]), "none, DeploymentUnmanaged"),
        ("untrusted", World::default().policy("other/p", MC, json!({})).web(&[]), "none, DeploymentUnmanaged"),
        (
            "over plain advice",
            policy(NC, json!({"priority": 1})).policy("platform/p", MC, json!({})).web(&[]),
            "20% non-critical",
        ),
        ("no minimum", policy(STD, json!({"enforceMinReplicas": false})).at(1), "50% standard"),
        ("no replica", policy(STD, json!({"enforceMinReplicas": false})).at(0), "none, DeploymentSkipped"),
    ]);
}

#[test]
fn a_figure_is_relaxed_only_where_it_would_block_a_drain() {
    let (pods, none) = (custom(json!({"minAvailable": 5})), custom(json!({"maxUnavailable": "0%"})));
    let classes = [(NC, 1), (STD, 1), (HA, 3), (MC, 9)].map(|(class, last)| (mode(class, "strict"), last));
    for (world, last_relaxed) in classes.into_iter().chain([(pods, 5), (none, u32::MAX)]) {
        for replicas in (2..=30).chain([u32::MAX]) {
            let outcome = world.clone().at(replicas).plan().outcomes.remove(0);
            let evictions = outcome.wanted.as_ref().unwrap().limit.evictions(replicas);
            assert_eq!(outcome.is_relaxed(), replicas <= last_relaxed, "{outcome:?}");
            assert!(evictions == 1 || evictions > 1 && !outcome.is_relaxed(), "{outcome:?}");
        }
    }
}

#[test]
fn unhealthy_pods_are_protected_only_on_request() {
    let rule = |world: World| world.web(&[]).plan().outcomes[0].wanted.as_ref().unwrap().unhealthy_pods;
    assert_eq!(rule(custom(json!({"minAvailable": 1}))), UnhealthyPods::AlwaysAllow);
    let asking = policy(HA, json!({"customPDBConfig": {"unhealthyPodEvictionPolicy": "IfHealthyBudget"}}));
    assert_eq!(rule(asking), UnhealthyPods::IfHealthyBudget);
}

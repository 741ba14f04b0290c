//! What would stop a drain, by the rules of the eviction API and of `kubectl drain`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use holdfast_runtime::{DATABASE_LABEL, Key};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde::Serialize;

use crate::budget::{MANAGED_BY, POLICY};
use crate::reason;
use crate::selector::{Labels, Selector};
use crate::workload::controller_of;

/// How long after its grace period a pod counts as stuck.
const OVERDUE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Obstacle {
    pub namespace: String,
    pub reason: &'static str,
    pub budgets: Vec<String>,
    pub cause: String,
    pub remedy: String,
}

/// Takes in pods one by one, and keeps only those that are in the way.
pub struct Survey {
    budgets: HashMap<String, Vec<(Selector, PodDisruptionBudget)>>,
    now: Timestamp,
    /// Each with its pods and their nodes.
    pub obstacles: BTreeMap<Obstacle, Vec<(String, String)>>,
    pub pods: usize,
    /// The flags without which `kubectl drain` would refuse to start.
    pub flags: BTreeSet<&'static str>,
}

impl Survey {
    pub fn new(all: Vec<PodDisruptionBudget>, now: Timestamp) -> Self {
        let mut budgets = HashMap::<_, Vec<_>>::new();
        for budget in all {
            if let Some(selector) = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref()).map(Selector::from) {
                budgets.entry(budget.namespace().unwrap_or_default()).or_default().push((selector, budget));
            }
        }
        Self { budgets, now, obstacles: BTreeMap::new(), pods: 0, flags: BTreeSet::new() }
    }

    pub fn add(&mut self, pod: &Pod) {
        let Some((spec, node)) = pod.spec.as_ref().and_then(|spec| Some((spec, spec.node_name.as_ref()?))) else {
            return;
        };
        self.pods += 1;
        let status = pod.status.clone().unwrap_or_default();
        let (phase, controller) = (status.phase.as_deref().unwrap_or("Pending"), controller_of(&pod.metadata));
        let has_ended = ["Succeeded", "Failed"].contains(&phase);
        if pod.annotations().contains_key("kubernetes.io/config.mirror") {
            return;
        } else if !has_ended && controller.is_some_and(|owner| owner.kind == "DaemonSet") {
            self.flags.insert("--ignore-daemonsets");
            return;
        } else if !has_ended && spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some()) {
            self.flags.insert("--delete-emptydir-data");
        }
        let namespace = pod.namespace().unwrap_or_default();
        let labels: Labels = pod.labels().iter().collect();
        let selecting = self.budgets.get(&namespace).into_iter().flatten().filter(|(it, _)| it.matches(&labels));
        let budgets: Vec<_> = selecting.map(|(_, budget)| budget).collect();
        let is_ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
        let mut note = |budgets: &[&PodDisruptionBudget], (reason, cause, remedy)| {
            let budgets = budgets.iter().map(|budget| budget.name_any()).collect();
            let obstacle = Obstacle { namespace: namespace.clone(), reason, budgets, cause, remedy };
            self.obstacles.entry(obstacle).or_default().push((pod.name_any(), node.clone()));
        };
        if let Some(deadline) = &pod.metadata.deletion_timestamp {
            if self.now.duration_since(deadline.0) > OVERDUE {
                let remedy = match pod.finalizers() {
                    [] => "check that the node's kubelet runs".into(),
                    finalizers => format!("check the controllers behind the finalizers {}", finalizers.join(", ")),
                };
                note(
                    &[],
                    (reason::STUCK_TERMINATING, "the pod was deleted and has outlived its grace period".into(), remedy),
                );
            }
            return;
        }
        if !has_ended && controller.is_none() {
            let remedy = "put it under a controller, or drain with --force and lose it".into();
            note(&[], (reason::NO_CONTROLLER, "nothing would make the pod again".into(), remedy));
        }
        match budgets[..] {
            _ if has_ended || phase == "Pending" => {}
            [] => {}
            [budget] => refusal(budget, is_ready).into_iter().for_each(|refusal| note(&budgets, refusal)),
            _ => {
                let cause = "the API server refuses to evict a pod that is under several budgets".into();
                note(
                    &budgets,
                    (reason::SEVERAL_BUDGETS, cause, "delete all but one, or narrow their selectors".into()),
                );
            }
        }
    }
}

/// The reason, cause and remedy, if the budget refuses a pod's eviction now.
fn refusal(budget: &PodDisruptionBudget, is_ready: bool) -> Option<(&'static str, String, String)> {
    let status = budget.status.clone().unwrap_or_default();
    let (healthy, needed, expected) = (status.current_healthy, status.desired_healthy, status.expected_pods);
    let rule = budget.spec.as_ref().and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
    let is_current = status.observed_generation >= budget.metadata.generation;
    if !is_ready && (rule == Some("AlwaysAllow") || healthy >= needed && needed > 0)
        || is_current && status.disruptions_allowed > 0
    {
        return None;
    }
    let is_generated = budget.labels().get(MANAGED_BY.0).is_some_and(|by| by == MANAGED_BY.1);
    let place = match budget.annotations().get(POLICY) {
        Some(policy) => format!("the PDBPolicy {policy}"),
        None if is_generated => "the workload's class or policy".into(),
        None => format!("the budget {}", Key::of(&budget.metadata)),
    };
    let failure = status.conditions.iter().flatten().find(|condition| condition.reason == "SyncFailed");
    Some(if !is_current {
        let remedy = "look again in a moment, then check kube-controller-manager".into();
        (reason::BUDGET_NOT_PROCESSED, "Kubernetes has not yet counted the budget's pods".into(), remedy)
    } else if failure.is_some() || expected == 0 {
        let cause = failure.map_or("they have no controller", |failure| &failure.message);
        let remedy = format!("narrow the selector, or use a whole number as minAvailable, in {place}");
        (reason::BUDGET_BROKEN, format!("Kubernetes cannot count the budget's pods: {cause}"), remedy)
    } else if let Some(database) = budget.labels().get(DATABASE_LABEL) {
        let remedy = format!("wait for the other members; `kubectl holdfast status {database}` shows what they lack");
        (
            reason::DATABASE_DEGRADED,
            format!("{healthy} of {expected} members are ready, and {needed} must stay"),
            remedy,
        )
    } else if needed >= expected {
        let remedy = format!("add replicas, or lower the limit in {place}");
        (
            reason::BUDGET_ALLOWS_NONE,
            format!("the budget needs {needed} of {expected} pods, so it never allows an eviction"),
            remedy,
        )
    } else if is_ready {
        let remedy = "fix the pods that are not ready, or wait for them".into();
        (reason::BUDGET_EXHAUSTED, format!("{healthy} of {expected} pods are healthy, and {needed} must stay"), remedy)
    } else {
        let cause = format!("the budget protects pods that are not ready, and only {healthy} of {expected} are");
        (
            reason::UNHEALTHY_PODS_PROTECTED,
            cause,
            format!("fix the pods, or set unhealthyPodEvictionPolicy: AlwaysAllow in {place}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn budget(healthy: i32, needed: i32, rule: Option<&str>) -> PodDisruptionBudget {
        let status = json!({
            "observedGeneration": 1, "expectedPods": 3, "currentHealthy": healthy, "desiredHealthy": needed,
            "disruptionsAllowed": (healthy - needed).max(0),
        });
        let spec = json!({"selector": {}, "unhealthyPodEvictionPolicy": rule});
        from_value(json!({"metadata": {"name": "b", "generation": 1}, "spec": spec, "status": status})).unwrap()
    }

    fn pod(owner: Option<&str>, phase: &str, ready: &str, deleted: Option<&str>) -> Pod {
        let owner =
            owner.map(|kind| json!([{"apiVersion": "", "kind": kind, "name": "", "uid": "", "controller": true}]));
        let metadata: Value = json!({"name": "p", "ownerReferences": owner, "deletionTimestamp": deleted});
        let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
        from_value(json!({"metadata": metadata, "spec": {"nodeName": "n", "containers": []}, "status": status}))
            .unwrap()
    }

    #[test]
    fn each_obstacle_gets_its_reason() {
        let set = Some("ReplicaSet");
        let (ready, unready) = (pod(set, "Running", "True", None), pod(set, "Running", "False", None));
        let (tight, mut edited) = (budget(3, 3, None), budget(3, 2, None));
        edited.metadata.generation = Some(2);
        for (pod, budgets, want) in [
            (&ready, vec![budget(3, 2, None)], None),
            (&ready, vec![budget(3, 2, None); 2], Some("SeveralBudgets")),
            (&ready, vec![tight.clone()], Some("BudgetAllowsNone")),
            (&ready, vec![budget(2, 2, None)], Some("BudgetExhausted")),
            (&ready, vec![edited], Some("BudgetNotProcessed")),
            (&unready, vec![budget(2, 2, None)], None),
            (&unready, vec![budget(0, 2, None)], Some("UnhealthyPodsProtected")),
            (&unready, vec![budget(0, 0, None)], Some("UnhealthyPodsProtected")),
            (&unready, vec![budget(0, 2, Some("AlwaysAllow"))], None),
            (&pod(set, "Pending", "False", None), vec![tight.clone(); 2], None),
            (&pod(Some("DaemonSet"), "Running", "True", None), vec![tight.clone()], None),
            (&pod(None, "Running", "True", None), vec![], Some("NoController")),
            (&pod(None, "Succeeded", "False", None), vec![tight.clone()], None),
            (&pod(set, "Running", "True", Some("2026-01-01T00:59:30Z")), vec![tight], None),
            (&pod(set, "Running", "True", Some("2026-01-01T00:00:00Z")), vec![], Some("StuckTerminating")),
        ] {
            let mut survey = Survey::new(budgets.clone(), "2026-01-01T01:00:00Z".parse().unwrap());
            survey.add(pod);
            assert_eq!(survey.obstacles.keys().next().map(|obstacle| obstacle.reason), want, "{pod:?} {budgets:?}");
        }
    }
}

//! Which nodes could take a pod, as far as labels and taints tell, and what frees the pods of a dead one. Only the
//! scheduler knows what room a node has left.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, PodSpec, Taint, Toleration};
use serde::{Deserialize, Serialize};

use crate::is_cordoned;

/// Kubernetes neither removes a pod nor detaches its volumes until it is told that the node has stopped writing.
pub fn dead_node_remedy(node: Option<&str>) -> String {
    let node = node.unwrap_or("NODE");
    format!(
        "bring the node back, or if it is powered off for certain, release its pods and volumes with `kubectl taint \
         node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`; delete the node if it is gone for good"
    )
}

/// A node that takes new pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeView {
    pub(crate) name: String,
    pub(crate) ready_since: Timestamp,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

impl NodeView {
    pub(crate) fn usable(node: &Node) -> Option<Self> {
        let mut conditions = node.status.iter().flat_map(|status| &status.conditions).flatten();
        let ready = conditions.find(|it| it.type_ == "Ready" && it.status == "True").filter(|_| !is_cordoned(node))?;
        let taints = node.spec.iter().flat_map(|spec| &spec.taints).flatten();
        let binding = taints.filter(|taint| taint.effect != "PreferNoSchedule");
        Some(Self {
            name: node.metadata.name.clone()?,
            ready_since: ready.last_transition_time.as_ref().map(|time| time.0).unwrap_or_default(),
            labels: node.metadata.labels.clone().unwrap_or_default(),
            taints: binding.map(|taint| Taint { time_added: None, ..taint.clone() }).collect(),
        })
    }

    pub(crate) fn admits(&self, pod: &PodSpec) -> bool {
        let affinity = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        pod.node_name.as_ref().is_none_or(|name| *name == self.name)
            && pod.node_selector.iter().flatten().all(|(key, value)| self.labels.get(key) == Some(value))
            && required.is_none_or(|selector| self.matches(selector))
            && self.taints.iter().all(|taint| pod.tolerations.iter().flatten().any(|it| tolerates(it, taint)))
    }

    pub(crate) fn matches(&self, selector: &NodeSelector) -> bool {
        selector.node_selector_terms.iter().any(|term| {
            let labels = term.match_expressions.iter().flatten().map(|rule| holds(rule, self.labels.get(&rule.key)));
            // The name is the only field that a term can have.
            let fields = term.match_fields.iter().flatten().map(|rule| holds(rule, Some(&self.name)));
            labels.chain(fields).reduce(|all, next| all && next).unwrap_or(false)
        })
    }
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let covers = |given: &Option<String>, value: &str| ["", value].contains(&text(given).as_str());
    covers(&toleration.effect, &taint.effect)
        && covers(&toleration.key, &taint.key)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::pod::typed;

    fn node(spec: Value, ready: &str) -> Option<NodeView> {
        let metadata = json!({"name": "a", "labels": {"zone": "east", "cores": "8"}});
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        NodeView::usable(&typed(json!({"metadata": metadata, "spec": spec, "status": status})))
    }

    #[test]
    fn a_node_admits_the_pods_that_the_scheduler_would_consider_for_it() {
        assert_eq!([node(json!({"unschedulable": true}), "True"), node(json!({}), "Unknown")], [None, None]);
        let taints =
            json!([{"key": "for", "value": "db", "effect": "NoSchedule"}, {"key": "x", "effect": "PreferNoSchedule"}]);
        let node = node(json!({"taints": taints}), "True").unwrap();
        let require = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
        let rule = |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
        for (mut pod, want) in [
            (json!({}), true),
            (json!({"tolerations": []}), false),
            (json!({"tolerations": [{"key": "for", "value": "db"}]}), true),
            (json!({"tolerations": [{"key": "for", "value": "web"}]}), false),
            (json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}), false),
            (json!({"nodeSelector": {"zone": "east"}}), true),
            (json!({"nodeSelector": {"zone": "west"}}), false),
            (
                require(
                    json!([{"matchExpressions": rule("zone", "In", "west")}, {"matchExpressions": rule("cores", "Gt", "4")}]),
                ),
                true,
            ),
            (
                require(
                    json!([{"matchExpressions": rule("zone", "In", "east"), "matchFields": rule("metadata.name", "NotIn", "a")}]),
                ),
                false,
            ),
            (require(json!([{"matchExpressions": rule("disk", "NotIn", "slow")}])), true),
            (require(json!([{}])), false),
        ] {
            pod.as_object_mut().unwrap().entry("tolerations").or_insert(json!([{"operator": "Exists"}]));
            assert_eq!(node.admits(&typed(pod.clone())), want, "{pod}");
        }
    }
}

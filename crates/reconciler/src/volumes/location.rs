//! Which node a member's volume is on, and what has become of that node.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume};

const HOSTNAME: &str = "kubernetes.io/hostname";
const NAME_FIELD: &str = "metadata.name";
/// Keys whose value names one machine. A zone with no nodes still has its volumes, so no other key counts.
const NODE_KEYS: [&str; 5] =
    [HOSTNAME, NAME_FIELD, "topology.topolvm.io/node", "openebs.io/nodename", "openebs.io/nodeid"];

/// By member. Only those are listed whose node is cordoned or gone.
pub type VolumeLocations = BTreeMap<String, VolumeLocation>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VolumeLocation {
    Cordoned {
        node: String,
    },
    /// The member's pod has no node to go to.
    Gone {
        affinity: NodeAffinity,
        /// The uids of the claims whose volumes went with the node.
        claims: Vec<String>,
        /// When the grace period ends. Absent if rebuilds are turned off.
        due: Option<Timestamp>,
    },
    /// The member's pod is still listed on a node that is gone, so what it reports is out of date.
    Vanished,
}

/// The label by which a volume names its one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeAffinity {
    pub(super) key: String,
    pub node: String,
}

impl NodeAffinity {
    /// Absent unless the volume belongs to this claim, and can be reached from one node only.
    pub(crate) fn of(volume: &PersistentVolume, claim_uid: &str) -> Option<Self> {
        let spec = volume.spec.as_ref()?;
        spec.claim_ref.as_ref()?.uid.as_ref().filter(|uid| *uid == claim_uid)?;
        // Terms are alternatives, so each must name the same node.
        let mut affinities =
            spec.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms.iter().map(Self::in_term);
        let first = affinities.next()??;
        affinities.all(|affinity| affinity.as_ref() == Some(&first)).then_some(first)
    }

    fn in_term(term: &NodeSelectorTerm) -> Option<Self> {
        let names_one = |rule: &NodeSelectorRequirement| match rule.values.as_deref()? {
            [node] if rule.operator == "In" && NODE_KEYS.contains(&&*rule.key) => {
                Some(Self { key: rule.key.replace(NAME_FIELD, HOSTNAME), node: node.clone() })
            }
            _ => None,
        };
        term.match_expressions.iter().chain(&term.match_fields).flatten().find_map(names_one)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::is_cordoned;

    fn term(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn a_volume_is_tied_only_if_it_is_this_claims_and_names_exactly_one_machine() {
        let on = |node| term(HOSTNAME, "In", &[node]);
        let zone = term("topology.kubernetes.io/zone", "In", &["z"]);
        let both = json!({"matchExpressions": [zone["matchExpressions"][0], on("a")["matchExpressions"][0]]});
        let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
        for (case, claim, terms, want) in [
            ("local", "ours", json!([on("a")]), Some(HOSTNAME)),
            ("by the node's name", "ours", json!([by_name]), Some(HOSTNAME)),
            ("by a driver's label", "ours", json!([term(NODE_KEYS[2], "In", &["a"])]), Some(NODE_KEYS[2])),
            ("a node within a zone", "ours", json!([both]), Some(HOSTNAME)),
            ("zonal", "ours", json!([zone]), None),
            ("a node, or else a zone", "ours", json!([on("a"), zone]), None),
            ("replicated, by values", "ours", json!([term(HOSTNAME, "In", &["a", "b"])]), None),
            ("replicated, by terms", "ours", json!([on("a"), on("b")]), None),
            ("anywhere but there", "ours", json!([term(HOSTNAME, "NotIn", &["a"])]), None),
            ("no terms", "ours", json!([]), None),
            ("another claim's", "theirs", json!([on("a")]), None),
        ] {
            let spec = json!({"claimRef": {"uid": claim}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
            let found = NodeAffinity::of(&serde_json::from_value(json!({"spec": spec})).unwrap(), "ours");
            assert_eq!(found, want.map(|key| NodeAffinity { key: key.into(), node: "a".into() }), "{case}");
        }
    }

    #[test]
    fn a_node_counts_as_cordoned_once_its_removal_is_decided() {
        let tainted = |key, effect| json!({"taints": [{"key": key, "effect": effect}]});
        for (spec, want) in [
            (json!({"unschedulable": true}), true),
            (tainted("ToBeDeletedByClusterAutoscaler", "NoSchedule"), true),
            (tainted("karpenter.sh/disrupted", "NoSchedule"), true),
            (tainted("karpenter.sh/disruption", "NoSchedule"), true),
            (tainted("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule"), false),
            (tainted("karpenter.sh/unregistered", "NoExecute"), false),
            (tainted("dedicated", "NoSchedule"), false),
            (json!({}), false),
        ] {
            assert_eq!(is_cordoned(&serde_json::from_value(json!({"spec": spec})).unwrap()), want, "{spec}");
        }
    }
}

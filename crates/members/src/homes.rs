//! Which node a member's volume is tied to, and what has become of that node. Every read here is live.

use std::collections::BTreeMap;

use holdfast_protocol::Role;
use holdfast_runtime::{Deadline, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume};
use kube::api::ListParams;
use kube::{Api, Client};

use crate::views::UNSCHEDULABLE;
use crate::{Children, ClaimView, PodView, Rebuilds, is_cordoned};

const HOSTNAME: &str = "kubernetes.io/hostname";
const NAME_FIELD: &str = "metadata.name";
/// Keys whose value names one machine. A zone with no nodes still has its volumes, so no other key counts.
const NODE_KEYS: [&str; 5] =
    [HOSTNAME, NAME_FIELD, "topology.topolvm.io/node", "openebs.io/nodename", "openebs.io/nodeid"];

/// By member. Only those are listed whose node is cordoned or gone.
pub type Homes = BTreeMap<String, Home>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    Cordoned {
        node: String,
    },
    /// The member's pod has no node to go to.
    Gone {
        tie: Tie,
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
pub struct Tie {
    key: String,
    pub node: String,
}

impl Tie {
    /// Absent unless the volume belongs to this claim, and can be reached from one node only.
    fn of(volume: &PersistentVolume, claim_uid: &str) -> Option<Self> {
        let spec = volume.spec.as_ref()?;
        spec.claim_ref.as_ref()?.uid.as_ref().filter(|uid| *uid == claim_uid)?;
        // Terms are alternatives, so each must name the same node.
        let mut ties = spec.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms.iter().map(Self::in_term);
        let first = ties.next()??;
        ties.all(|tie| tie.as_ref() == Some(&first)).then_some(first)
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

    /// By name too: a node that has just registered again lacks the labels of its storage drivers.
    pub(crate) async fn find(&self, client: &Client) -> Result<Option<Node>> {
        let nodes = Api::<Node>::all(client.clone());
        if let Some(node) = nodes.get_opt(&self.node).deadline().await? {
            return Ok(Some(node));
        }
        let labelled = ListParams::default().labels(&format!("{}={}", self.key, self.node));
        Ok(nodes.list(&labelled).deadline().await?.items.pop())
    }
}

/// Makes no request unless a pod is on a cordoned node or cannot be scheduled.
pub(crate) async fn locate(client: &Client, children: &Children, rebuilds: &Rebuilds, now: Timestamp) -> Result<Homes> {
    let mut homes = Homes::new();
    for pod in children.pods.iter().filter(|pod| pod.gone_by.is_none()) {
        let home = match &pod.node {
            Some(node) if children.cordoned.contains(node) => {
                (!ties(client, children, pod).await?.is_empty()).then(|| Home::Cordoned { node: node.clone() })
            }
            None if pod.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason == UNSCHEDULABLE) => {
                let due = rebuilds.due(pod.stranded_since.unwrap_or(now));
                home_of_unplaced(client, &ties(client, children, pod).await?, due).await?
            }
            _ => None,
        };
        homes.extend(home.map(|home| (pod.name.clone(), home)));
    }
    if homes.values().any(|home| matches!(home, Home::Gone { .. })) {
        let leads = |pod: &PodView| pod.report.as_ref().is_some_and(|report| report.role == Role::Primary);
        for (pod, node) in children.pods.iter().filter(|pod| leads(pod)).filter_map(|it| Some((it, it.node.as_ref()?)))
        {
            if Api::<Node>::all(client.clone()).get_metadata_opt(node).deadline().await?.is_none() {
                homes.insert(pod.name.clone(), Home::Vanished);
            }
        }
    }
    Ok(homes)
}

impl Children {
    /// The pod's claims whose volumes can be reached from one node only, each with that node.
    pub async fn local_claims(&self, client: &Client, pod: &PodView) -> Result<Vec<(&ClaimView, String)>> {
        Ok(ties(client, self, pod).await?.into_iter().map(|(claim, tie)| (claim, tie.node)).collect())
    }
}

async fn home_of_unplaced(client: &Client, ties: &[(&ClaimView, Tie)], due: Option<Timestamp>) -> Result<Option<Home>> {
    let Some((_, tie)) = ties.first() else { return Ok(None) };
    Ok(match tie.find(client).await? {
        Some(node) => is_cordoned(&node).then(|| Home::Cordoned { node: node.metadata.name.unwrap_or_default() }),
        None => {
            let claims = ties.iter().filter(|(_, other)| other == tie).map(|(claim, _)| claim.uid.clone());
            Some(Home::Gone { tie: tie.clone(), claims: claims.collect(), due })
        }
    })
}

async fn ties<'a>(client: &Client, children: &'a Children, pod: &PodView) -> Result<Vec<(&'a ClaimView, Tie)>> {
    let (volumes, mut ties) = (Api::<PersistentVolume>::all(client.clone()), Vec::new());
    for claim in children.claims_of(&pod.name).filter(|claim| !claim.deleting) {
        let Some(name) = &claim.volume else { continue };
        match volumes.get(name).deadline().await {
            Ok(volume) => ties.extend(Tie::of(&volume, &claim.uid).map(|tie| (claim, tie))),
            // Without the right to read volumes nothing is known of them, and so nothing is destroyed.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(ties)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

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
            let found = Tie::of(&serde_json::from_value(json!({"spec": spec})).unwrap(), "ours");
            assert_eq!(found, want.map(|key| Tie { key: key.into(), node: "a".into() }), "{case}");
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

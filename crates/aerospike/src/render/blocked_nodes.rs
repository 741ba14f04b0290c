//! Pods whose volumes are local to a node in `k8sNodeBlockList`. Such a pod can move only by giving them up.

use holdfast_reconciler::{Attempt, ClaimView, Inputs, Issue, PodView, Reason};

use crate::racks::Racks;
use crate::validate::{Cluster, Rack};

/// A pod that has left a blocked node, and waits for the volumes that it has there.
pub struct Stranded<'a> {
    pub pod: &'a PodView,
    pub claims: Vec<&'a ClaimView>,
}

/// Refuses the manifest unless every such volume may be given up: the pod would otherwise never start again.
pub fn stranded<'a>(inputs: &Inputs, cluster: &Cluster, racks: &'a Racks) -> Attempt<Vec<Stranded<'a>>> {
    let blocked = &cluster.spec.k8s_node_block_list;
    let is_affected = |pod: &PodView| pod.node.as_ref().map_or(!blocked.is_empty(), |node| blocked.contains(node));
    let mut stranded = Vec::new();
    for (rack, state) in cluster.racks.iter().filter_map(|rack| Some((rack, racks.get(&rack.key)?))) {
        for pod in state.children.pods.iter().filter(|pod| is_affected(pod)) {
            let mut claims = Vec::new();
            for claim in state.children.claims_of(&pod.name).filter(|claim| !claim.deleting) {
                let Some(node) = inputs.node_of_volume(claim)?.filter(|node| blocked.contains(node)) else { continue };
                check_disposable(cluster, rack, pod, claim, &node)?;
                claims.push(claim);
            }
            if pod.node.is_none() && !claims.is_empty() {
                stranded.push(Stranded { pod, claims });
            }
        }
    }
    Ok(stranded)
}

fn check_disposable(cluster: &Cluster, rack: &Rack, pod: &PodView, claim: &ClaimView, node: &str) -> Result<(), Issue> {
    let volume = rack.volumes.iter().find(|volume| claim.name == format!("{}-{}", volume.name, pod.name));
    let class = volume.and_then(|volume| volume.claim()?.spec.storage_class_name.as_ref());
    let remedy = match class {
        _ if cluster.size < 2 || cluster.unreplicated().is_some() => "it holds the only copy of some records".into(),
        Some(class) if rack.local_classes.contains(class) => return Ok(()),
        Some(class) => format!("to give the volume up, add {class} to spec.storage.localStorageClasses"),
        None => "only a volume whose storageClass is in spec.storage.localStorageClasses is given up".to_owned(),
    };
    let message = format!(
        "spec.k8sNodeBlockList: {} cannot leave {node}, where its volume {} is; {remedy}",
        pod.name, claim.name
    );
    Err(Issue::new(Reason::NodeBlockRefused, message))
}

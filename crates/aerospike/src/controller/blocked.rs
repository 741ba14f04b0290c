//! Pods whose volumes are local to a node in `k8sNodeBlockList`. Such a pod can move only by giving them up.

use holdfast_members::{ClaimView, PodView, Refusal};
use holdfast_runtime::Result;
use kube::Client;

use crate::render::Racks;
use crate::validate::{Cluster, Rack};

/// A pod that has left a blocked node, and waits for the volumes that it has there.
pub struct Stranded<'a> {
    pub pod: &'a PodView,
    pub claims: Vec<&'a ClaimView>,
}

/// Refuses the manifest unless every such volume may be given up: the pod would otherwise never start again.
pub async fn stranded<'a>(
    client: &Client,
    cluster: &Cluster,
    racks: &'a Racks,
) -> Result<Result<Vec<Stranded<'a>>, Refusal>> {
    let (blocked, mut stranded) = (&cluster.spec.k8s_node_block_list, Vec::new());
    for (rack, children) in cluster.racks.iter().filter_map(|rack| Some((rack, racks.get(&rack.id)?))) {
        let affected = |pod: &PodView| pod.node.as_ref().map_or(!blocked.is_empty(), |node| blocked.contains(node));
        for pod in children.pods.iter().filter(|pod| affected(pod)) {
            let mut local = children.local_claims(client, pod).await?;
            local.retain(|(_, node)| blocked.contains(node));
            if let Some(refusal) = local.iter().find_map(|(claim, node)| obstacle(cluster, rack, pod, claim, node)) {
                return Ok(Err(refusal));
            }
            if pod.node.is_none() && !local.is_empty() {
                stranded.push(Stranded { pod, claims: local.into_iter().map(|(claim, _)| claim).collect() });
            }
        }
    }
    Ok(Ok(stranded))
}

fn obstacle(cluster: &Cluster, rack: &Rack, pod: &PodView, claim: &ClaimView, node: &str) -> Option<Refusal> {
    let volume = rack.volumes.iter().find(|volume| claim.name == format!("{}-{}", volume.name, pod.name));
    let class = volume.and_then(|volume| volume.claim()?.spec.storage_class_name.as_ref());
    let remedy = match class {
        _ if cluster.size < 2 || cluster.unreplicated().is_some() => "it holds the only copy of some records".into(),
        Some(class) if rack.local_classes.contains(class) => return None,
        Some(class) => format!("to give the volume up, add {class} to spec.storage.localStorageClasses"),
        None => "only a volume whose storageClass is in spec.storage.localStorageClasses is given up".to_owned(),
    };
    let message = format!(
        "spec.k8sNodeBlockList: {} cannot leave {node}, where its volume {} is; {remedy}",
        pod.name, claim.name
    );
    Some(Refusal::new("NodeBlockRefused", message))
}

//! Finds out what has become of the nodes that members' volumes are on. Every read here is live.

use holdfast_protocol::Role;
use holdfast_runtime::{Deadline, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::api::ListParams;
use kube::{Api, Client};

use super::location::{NodeAffinity, VolumeLocation, VolumeLocations};
use crate::observe::views::UNSCHEDULABLE;
use crate::{Children, ClaimView, PodView, Rebuilds, is_cordoned};

/// Makes no request unless a pod is on a cordoned node or cannot be scheduled.
pub(crate) async fn locate(
    client: &Client,
    children: &Children,
    rebuilds: &Rebuilds,
    now: Timestamp,
) -> Result<VolumeLocations> {
    let mut volume_locations = VolumeLocations::new();
    for pod in children.pods.iter().filter(|pod| pod.gone_by.is_none()) {
        let location = match &pod.node {
            Some(node) if children.cordoned.contains(node) => (!affinities(client, children, pod).await?.is_empty())
                .then(|| VolumeLocation::Cordoned { node: node.clone() }),
            None if pod.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason == UNSCHEDULABLE) => {
                let due = rebuilds.due(pod.stranded_since.unwrap_or(now));
                locate_unscheduled(client, &affinities(client, children, pod).await?, due).await?
            }
            _ => None,
        };
        volume_locations.extend(location.map(|location| (pod.name.clone(), location)));
    }
    if volume_locations.values().any(|location| matches!(location, VolumeLocation::Gone { .. })) {
        let leads = |pod: &PodView| pod.report.as_ref().is_some_and(|report| report.role == Role::Primary);
        for (pod, node) in children.pods.iter().filter(|pod| leads(pod)).filter_map(|it| Some((it, it.node.as_ref()?)))
        {
            if Api::<Node>::all(client.clone()).get_metadata_opt(node).deadline().await?.is_none() {
                volume_locations.insert(pod.name.clone(), VolumeLocation::Vanished);
            }
        }
    }
    Ok(volume_locations)
}

async fn locate_unscheduled(
    client: &Client,
    affinities: &[(&ClaimView, NodeAffinity)],
    due: Option<Timestamp>,
) -> Result<Option<VolumeLocation>> {
    let Some((_, affinity)) = affinities.first() else { return Ok(None) };
    Ok(match find_node(client, affinity).await? {
        Some(node) => {
            is_cordoned(&node).then(|| VolumeLocation::Cordoned { node: node.metadata.name.unwrap_or_default() })
        }
        None => {
            let claims = affinities.iter().filter(|(_, other)| other == affinity).map(|(claim, _)| claim.uid.clone());
            Some(VolumeLocation::Gone { affinity: affinity.clone(), claims: claims.collect(), due })
        }
    })
}

async fn affinities<'a>(
    client: &Client,
    children: &'a Children,
    pod: &PodView,
) -> Result<Vec<(&'a ClaimView, NodeAffinity)>> {
    let mut affinities = Vec::new();
    for claim in children.claims_of(&pod.name).filter(|claim| !claim.deleting) {
        let Some(name) = &claim.volume else { continue };
        let affinity = read_volume(client, name).await?.and_then(|volume| NodeAffinity::of(&volume, &claim.uid));
        affinities.extend(affinity.map(|affinity| (claim, affinity)));
    }
    Ok(affinities)
}

/// Absent too without the right to read volumes. Nothing is then known of them, and so nothing is destroyed or moved.
pub(crate) async fn read_volume(client: &Client, name: &str) -> Result<Option<PersistentVolume>> {
    match Api::<PersistentVolume>::all(client.clone()).get(name).deadline().await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        read => read.map(Some),
    }
}

/// By name too: a node that has just registered again lacks the labels of its storage drivers.
pub(crate) async fn find_node(client: &Client, affinity: &NodeAffinity) -> Result<Option<Node>> {
    let nodes = Api::<Node>::all(client.clone());
    if let Some(node) = nodes.get_opt(&affinity.node).deadline().await? {
        return Ok(Some(node));
    }
    let labelled = ListParams::default().labels(&format!("{}={}", affinity.key, affinity.node));
    Ok(nodes.list(&labelled).deadline().await?.items.pop())
}

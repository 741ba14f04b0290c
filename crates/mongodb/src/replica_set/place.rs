//! One StatefulSet of a replica set: where it is, what is there, and what the manifest asks of it.

use std::sync::Arc;

use holdfast_members::sites::Site;
use holdfast_members::{Children, Cluster, Desired, Identity, Images, Marks, Part};
use holdfast_protocol::mongodb::{Bundle, Member};

use super::pod;
use crate::layout::Set;
use crate::model::{Placement, ReplicaSet};

#[derive(Clone)]
pub struct Place {
    pub set: Set,
    pub identity: Identity,
    pub cluster: Cluster,
    pub children: Children,
    /// Absent while the cluster does not answer.
    pub site: Option<Arc<Site>>,
}

impl Set {
    /// Absent for a cluster that the manifest no longer lists.
    pub fn placement<'a>(&self, wanted: &'a ReplicaSet) -> Option<&'a Placement> {
        wanted.placements.iter().find(|placement| placement.cluster == self.cluster)
    }

    pub fn replicas(&self, wanted: &ReplicaSet) -> u32 {
        if self.arbiters { wanted.arbiters } else { self.placement(wanted).map_or(0, |placement| placement.members) }
    }

    /// Its members in a bundle, with their ordinals.
    pub fn listed_in<'a>(&self, bundle: &'a Bundle) -> impl Iterator<Item = (u32, &'a Member)> {
        bundle.members.iter().filter_map(|member| {
            let ordinal = member.number.checked_sub(self.first_number)?;
            (member.pod == self.pod(ordinal)).then_some((ordinal, member))
        })
    }

    pub fn pod(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.name)
    }

    pub fn service(&self, wanted: &ReplicaSet) -> String {
        match self.cluster {
            Some(_) => format!("{}-svc", self.name),
            None => wanted.service.clone().unwrap_or_else(|| format!("{}-svc", wanted.name)),
        }
    }

    /// A member's DNS name. Absent for a cluster that the manifest no longer lists.
    pub fn host(&self, wanted: &ReplicaSet, namespace: &str, ordinal: u32) -> Option<String> {
        let (pod, zone) = (self.pod(ordinal), format!("{namespace}.svc.{}", wanted.cluster_domain));
        Some(match (self.placement(wanted)?.external.as_ref().and_then(|it| it.domain.as_ref()), &self.cluster) {
            (Some(domain), _) => format!("{pod}.{domain}"),
            (None, Some(_)) => format!("{pod}-svc.{zone}"),
            (None, None) => format!("{pod}.{}.{zone}", self.service(wanted)),
        })
    }
}

impl Place {
    /// The cluster does not answer, so its members are those that the bundle last listed.
    pub fn silent(set: Set, identity: Identity, previous: &Bundle) -> Self {
        let cluster = Cluster::Silent {
            name: set.cluster.clone().unwrap_or_default(),
            members: set.listed_in(previous).count() as u32,
        };
        Self { set, identity, cluster, children: Children::default(), site: None }
    }

    /// It has members, or may have.
    pub fn is_inhabited(&self) -> bool {
        match self.cluster {
            Cluster::Silent { members, .. } => members > 0,
            _ => !self.children.pods.is_empty() || self.children.set.as_ref().is_some_and(|set| set.replicas > 0),
        }
    }

    fn part(&self, accepted: Option<&ReplicaSet>, marks: &Marks, images: &Images) -> Part {
        let desired = Desired {
            namespace: self.identity.key.namespace().into(),
            database: self.identity.key.name().into(),
            group: self.set.group,
            first_number: self.set.first_number,
            name: self.set.name.clone(),
            selector: self.identity.selector.clone(),
            agent_image: images.agent.clone(),
            marks: marks.clone(),
            target: accepted.map(|wanted| pod::target(wanted, &self.set, &self.identity, images)),
            peers: None,
        };
        Part { desired, children: self.children.clone(), cluster: self.cluster.clone() }
    }
}

/// The places that have members or should, and each one's part in the rollout. Neither list is empty.
pub fn in_play<'a>(
    places: &'a [Place],
    accepted: Option<&ReplicaSet>,
    marks: &Marks,
    images: &Images,
) -> (Vec<&'a Place>, Vec<Part>) {
    let is_wanted = |place: &Place| accepted.is_some_and(|wanted| place.set.replicas(wanted) > 0);
    let mut chosen: Vec<_> = places.iter().filter(|place| place.is_inhabited() || is_wanted(place)).collect();
    if chosen.is_empty() {
        chosen.extend(places.first());
    }
    let parts = chosen.iter().map(|place| place.part(accepted, marks, images)).collect();
    (chosen, parts)
}

//! One StatefulSet of a replica set: where it is, and what is there.

use holdfast_protocol::mongodb::Bundle;
use holdfast_reconciler::{
    Children, Cluster, Identity, Images, MemberSet, Part, RolloutAnnotations, SetSpec, Topology,
};

use super::pod;
use crate::layout::SetLayout;
use crate::model::{ReplicaSet, ResourceKind};

#[derive(Clone)]
pub struct SetState {
    pub kind: ResourceKind,
    pub layout: SetLayout,
    pub identity: Identity,
    pub cluster: Cluster,
    pub children: Children,
}

impl SetState {
    /// The cluster does not answer, so its members are those that the bundle last listed.
    pub fn unreachable(kind: ResourceKind, layout: SetLayout, identity: Identity, previous: &Bundle) -> Self {
        let name = layout.cluster.clone().unwrap_or_default();
        let cluster = Cluster::Unreachable { name, members: layout.listed_in(previous).count() as u32 };
        Self { kind, layout, identity, cluster, children: Children::default() }
    }

    pub fn is_reachable(&self) -> bool {
        !matches!(self.cluster, Cluster::Unreachable { .. })
    }

    /// Also if it may have some, in a cluster that does not answer.
    pub fn has_members(&self) -> bool {
        match self.cluster {
            Cluster::Unreachable { members, .. } => members > 0,
            _ => !self.children.pods.is_empty() || self.children.set.as_ref().is_some_and(|set| set.replicas > 0),
        }
    }

    fn member_set(
        &self,
        accepted: Option<&ReplicaSet>,
        annotations: &RolloutAnnotations,
        images: &Images,
    ) -> MemberSet {
        let spec = SetSpec {
            namespace: self.identity.key.namespace().into(),
            database: self.identity.key.name().into(),
            group: self.layout.group,
            first_number: self.layout.first_number,
            name: self.layout.name.clone(),
            selector: self.identity.selector.clone(),
            agent_image: images.agent.clone(),
            annotations: annotations.clone(),
            target: accepted.map(|model| pod::target(model, &self.layout, &self.identity, images)),
            topology: if self.kind.is_routers() { Topology::Stateless } else { Topology::Primary },
            part: self.kind.cluster_role().map(|_| Part { name: self.layout.name.clone(), awaits_turn: false }),
            upkeep: Default::default(),
        };
        MemberSet { spec, children: self.children.clone(), cluster: self.cluster.clone() }
    }
}

/// The sets that have members or should, and the same as the rollout takes them. Neither list is empty.
pub fn active<'a>(
    sets: &'a [SetState],
    accepted: Option<&ReplicaSet>,
    annotations: &RolloutAnnotations,
    images: &Images,
) -> (Vec<&'a SetState>, Vec<MemberSet>) {
    let is_wanted = |set: &SetState| accepted.is_some_and(|model| set.layout.replicas(model) > 0);
    let mut active: Vec<_> = sets.iter().filter(|set| set.has_members() || is_wanted(set)).collect();
    if active.is_empty() {
        active.extend(sets.first());
    }
    let member_sets = active.iter().map(|set| set.member_set(accepted, annotations, images)).collect();
    (active, member_sets)
}

//! What the manifest wants of one StatefulSet.

use std::collections::{BTreeMap, BTreeSet};

pub use holdfast_plan::rollout::Revision;
use holdfast_plan::rollout::{Batches, GroupId};
use holdfast_protocol::aerospike::Node;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::annotations::RolloutAnnotations;
use crate::maintenance::Upkeep;
use crate::observe::Member;

#[derive(Clone, Debug)]
pub struct SetSpec {
    pub namespace: String,
    /// The database object's name, as the plugin's commands take it.
    pub database: String,
    pub group: GroupId,
    /// Reports and requests name a member by this plus its ordinal.
    pub first_number: u32,
    /// The StatefulSet's name. Members are the pods `{name}-{ordinal}`.
    pub name: String,
    /// Selects this database's pods and claims and no others. It never changes.
    pub selector: BTreeMap<String, String>,
    /// The agent's image in the template. A pod that was made with another is outdated, but keeps running.
    /// Empty for a stateless set that has no agent.
    pub agent_image: String,
    /// A set with no agent heeds only the pause: `restart` is for the database's own members.
    pub annotations: RolloutAnnotations,
    /// Absent when the manifest is refused. Every set of the group then stays as it is, except that a primary still
    /// leaves a cordoned node. A stateless set with no target stays as it is, and the others go on.
    pub target: Option<Target>,
    pub topology: Topology,
    /// Absent in a database of one replication group.
    pub part: Option<Part>,
    /// The reconciler fills it in.
    pub upkeep: Upkeep,
}

/// One of a database's several replication groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    /// Another one is rolled out first.
    pub awaits_turn: bool,
}

/// How the members depend on each other. It is of one kind for all sets of a rollout.
#[derive(Clone, Debug)]
pub enum Topology {
    /// One member is the primary, and the others replicate from it.
    Primary,
    /// Each member holds a share of the data.
    Peers(Peers),
    /// No pod has data that the others need. Those of a [`Workload`](crate::Workload) have no agent, report or bundle.
    Stateless,
}

#[derive(Clone, Debug)]
pub struct Peers {
    pub batches: Batches,
    /// The configurations from which a running server can take the target's.
    pub reloadable: BTreeSet<String>,
    /// The configurations after which a server can start on the target's in the same pod.
    pub restartable: BTreeSet<String>,
    /// The uids of the pods to replace, whatever their revision.
    pub evictees: BTreeSet<String>,
    /// The uids of the pods whose servers are to restart, whatever their revision.
    pub restartees: BTreeSet<String>,
    /// By namespace. No member is healthy until every server has these.
    pub replication_factors: BTreeMap<String, u32>,
    /// A member that the rollout gives a new pod also gives up its claims of these storage classes.
    pub discarded_classes: BTreeSet<String>,
    /// How many of its members may be down without holding up the others.
    pub ignorable: usize,
    /// No pod can be evicted. Only then may a server restart inside its pod, which no budget would notice in time.
    pub drains_wait: bool,
    /// Some records exist once, and only in memory.
    pub fragile: bool,
    /// The manifest no longer has this set. It has no target, and its members leave.
    pub retired: bool,
}

impl SetSpec {
    pub fn peers(&self) -> Option<&Peers> {
        if let Topology::Peers(peers) = &self.topology { Some(peers) } else { None }
    }

    pub fn peers_mut(&mut self) -> Option<&mut Peers> {
        if let Topology::Peers(peers) = &mut self.topology { Some(peers) } else { None }
    }

    pub(crate) fn is_stateless(&self) -> bool {
        matches!(self.topology, Topology::Stateless)
    }

    pub(crate) fn has_agent(&self) -> bool {
        !self.is_stateless() || !self.agent_image.is_empty()
    }

    /// Its members hold data, which dies with their pods.
    pub(crate) fn is_ephemeral(&self) -> bool {
        !self.is_stateless() && self.target.as_ref().is_some_and(|target| target.claims.is_empty())
    }

    /// Whether a restart now would delete the member's local claims. The servers must say that they have other copies.
    pub(crate) fn discards_volumes(&self, member: &Member) -> bool {
        self.peers().is_some_and(|peers| !peers.discarded_classes.is_empty())
            && member.is_healthy()
            && member.node().and_then(Node::least_copies) >= Some(2)
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.peers().is_some_and(|peers| peers.retired)
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.target.is_none() && !self.is_retired() && !self.is_stateless()
    }

    /// Absent for a set that is to stay as it is.
    pub(crate) fn replicas(&self) -> Option<u32> {
        self.target.as_ref().map(|target| target.replicas).or(self.is_retired().then_some(0))
    }
}

#[derive(Clone, Debug)]
pub struct Target {
    pub replicas: u32,
    /// Both parts hash the user's inputs only. `pod` must be a valid label value. A stateless set reloads no `config`.
    pub revision: Revision,
    /// Its labels must match the selector. The reconciler adds the revision and its own annotations.
    pub template: PodTemplateSpec,
    /// Claim templates. With none, a member's data dies with its pod.
    pub claims: Vec<PersistentVolumeClaim>,
    pub peer_service: String,
    /// The StatefulSet's own labels, annotations and owner.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Absent in another cluster, whose garbage collector would find no owner.
    pub owner: Option<OwnerReference>,
}

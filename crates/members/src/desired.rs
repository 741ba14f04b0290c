//! What an engine asks for.

use std::collections::{BTreeMap, BTreeSet};

pub use holdfast_plan::rollout::Revision;
use holdfast_plan::rollout::{Batches, GroupId};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use kube::Client;

use crate::{Children, PodView, marks};

/// One of a database's StatefulSets: what is wanted of it, and what there is.
#[derive(Clone)]
pub struct Part {
    pub desired: Desired,
    pub children: Children,
    pub cluster: Cluster,
}

#[derive(Clone, Default)]
pub enum Cluster {
    /// The one that holds the database object.
    #[default]
    Own,
    Member(Client),
    /// It does not answer. `members` is how many it last had.
    Silent {
        name: String,
        members: u32,
    },
}

impl Part {
    pub fn new(desired: Desired, children: Children) -> Self {
        Self { desired, children, cluster: Cluster::Own }
    }

    pub fn client<'a>(&'a self, own: &'a Client) -> Option<&'a Client> {
        match &self.cluster {
            Cluster::Own => Some(own),
            Cluster::Member(client) => Some(client),
            Cluster::Silent { .. } => None,
        }
    }
}

/// One StatefulSet's members, as the manifest wants them.
#[derive(Clone, Debug)]
pub struct Desired {
    pub namespace: String,
    /// The database object's name, as the plugin's verbs take it.
    pub database: String,
    pub group: GroupId,
    /// Reports and requests name a member by this plus its ordinal.
    pub first_number: u32,
    /// The StatefulSet's name. Members are the pods `{name}-{ordinal}`.
    pub name: String,
    /// Selects this database's pods and claims and no others. It never changes.
    pub selector: BTreeMap<String, String>,
    /// The agent's image in the template. A pod that was made with another is outdated, but keeps running.
    pub agent_image: String,
    pub marks: Marks,
    /// Absent when the manifest is refused. Members then stay as they are, but still leave a cordoned node.
    pub target: Option<Target>,
    /// Set if the members are equals, with no primary.
    pub peers: Option<Peers>,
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
    /// No pod can be evicted. Only then may a server restart inside its pod, which no budget would notice in time.
    pub drains_wait: bool,
    /// Some records exist once, and only in memory.
    pub fragile: bool,
    /// The manifest no longer has this part. It has no target, and its members leave.
    pub retired: bool,
}

impl Desired {
    pub(crate) fn is_retired(&self) -> bool {
        self.peers.as_ref().is_some_and(|peers| peers.retired)
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.target.is_none() && !self.is_retired()
    }

    /// Absent when the manifest is refused.
    pub(crate) fn replicas(&self) -> Option<u32> {
        self.target.as_ref().map(|target| target.replicas).or(self.is_retired().then_some(0))
    }
}

#[derive(Clone, Debug)]
pub struct Target {
    pub replicas: u32,
    /// Both parts hash the user's inputs only, and `pod` must be a valid label value.
    pub revision: Revision,
    /// Its labels must match the selector. The revision and the other marks are stamped on it here.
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

/// What `pause` and `restart` wrote on the database object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub paused: bool,
    /// Every pod that does not carry this value restarts once. Removing the mark restarts nothing.
    pub restart: Option<String>,
}

impl Marks {
    const UNLESS: &str = " unless the agent is ";

    /// A new restart mark. With `spared_agent`, it leaves alone the pods that have that agent image.
    pub fn new_restart(now: Timestamp, spared_agent: Option<&str>) -> String {
        format!("{now:.3}{}", spared_agent.map(|image| format!("{}{image}", Self::UNLESS)).unwrap_or_default())
    }

    pub fn want_restart_of(&self, pod: &PodView) -> bool {
        let Some(mark) = &self.restart else { return false };
        let spared = mark.split_once(Self::UNLESS).is_some_and(|(_, image)| pod.agent_image.as_deref() == Some(image));
        !spared && pod.restart.as_ref() != Some(mark)
    }
}

impl From<&ObjectMeta> for Marks {
    fn from(database: &ObjectMeta) -> Self {
        Self {
            paused: marks::annotation(database, marks::PAUSED).is_some_and(|value| value != "false"),
            restart: marks::annotation(database, marks::RESTART).filter(|value| !value.is_empty()),
        }
    }
}

/// The bundle that the engine has just written, or found in place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Published {
    pub digest: String,
    /// How many members of each part it wants.
    pub replicas: Vec<u32>,
}

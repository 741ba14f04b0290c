//! What the planner is told.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct World {
    pub sets: Vec<MemberSet>,
    /// How many members may be down at once. A batch stays within one set.
    pub budget: usize,
    pub hold: Option<Hold>,
    /// A change of primary was asked for and has not ended.
    pub switching_over: bool,
    /// The database has maintenance windows, and none is open.
    pub outside_window: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Paused,
    /// The manifest was refused, so targets mean nothing.
    Refused,
    /// Another part of the database is rolled out first.
    Turn,
}

/// The members of one StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberSet {
    pub id: GroupId,
    /// How many members are wanted.
    pub replicas: u32,
    pub target: Revision,
    /// A member's data dies with its pod.
    pub ephemeral: bool,
    pub stateful_set: Option<StatefulSet>,
    /// One for each of the StatefulSet's ordinals, in order. Without one: up to the last that has a pod or a claim in use.
    pub members: Vec<Member>,
    /// The primary has acted on a list of wanted members that ends at `replicas`.
    pub released: bool,
    /// Its cluster does not answer. No step concerns it, and its members are as the others see them.
    pub unreachable: bool,
    /// It is stateless, and has no target for now. No step concerns it, and nothing waits for it to be repaired.
    pub frozen: bool,
    pub topology: Topology,
}

/// How the members depend on each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Topology {
    /// One member is the primary, and the others replicate from it.
    #[default]
    Primary,
    /// Each member holds a share of the data. One is healthy only while all have every copy in place.
    Peers(Batches),
    /// No member holds data that another needs. One is healthy while its pod is Ready.
    Stateless,
}

impl MemberSet {
    pub fn has_peers(&self) -> bool {
        matches!(self.topology, Topology::Peers(_))
    }

    pub fn is_stateless(&self) -> bool {
        self.topology == Topology::Stateless
    }
}

/// How many members of a set may go together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batches {
    pub restarts: usize,
    pub removals: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupId {
    /// The index of a Kubernetes cluster.
    pub cluster: u16,
    pub group: u16,
}

impl GroupId {
    pub fn member(self, ordinal: u32) -> MemberId {
        MemberId { group: self, ordinal }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId {
    pub group: GroupId,
    pub ordinal: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// Changing this takes a new pod.
    pub pod: String,
    /// Changing only this takes a reload.
    pub config: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StatefulSet {
    /// What the next pod will be made from.
    pub template: Revision,
    /// The last revision that a member has proved. The template differs from it only during a trial.
    pub good: Option<Revision>,
    /// The good revision before that. Going back to it needs no proof where no standby could give one.
    pub earlier: Option<Revision>,
    /// The good revision came back after another had been accepted.
    pub reverted: bool,
    /// The ordinal for whose next pod the template holds an unproved revision.
    pub trial: Option<u32>,
    /// The template is exactly what would be rendered now, with today's agent, defaults and restart annotation.
    pub fresh: bool,
    pub claim_templates_fresh: bool,
    /// The StatefulSet controller has seen this template.
    pub synced: bool,
    /// It has been unchanged for so long that a missing pod is being refused, not just about to be made.
    pub aged: bool,
    pub deleting: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub id: MemberId,
    pub pod: Option<Pod>,
    pub claim: Claim,
    pub volume: Volume,
    /// The primary counts it in elections. True when that is not known. Among peers: it may hold data.
    pub counted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// What the pod was made from, with the configuration that is now assigned to it.
    pub revision: Revision,
    pub health: Health,
    pub config: Config,
    pub primary: bool,
    /// It can never be the primary.
    pub passive: bool,
    /// It has known a primary, so the database has worked, whatever the StatefulSet records.
    pub initialized: bool,
    pub cordoned: bool,
    /// It is older than the last `restart`.
    pub restart_requested: bool,
    /// Its server is known to need a restart for the target's configuration.
    pub cannot_reload: bool,
    /// If it has to restart, a new server in this pod will do.
    pub reusable: bool,
    /// It shares its node with another member, and its next pod may get one that is emptier.
    pub should_move: bool,
    /// Its volume is full, so growing that is the cure if it fails.
    pub out_of_space: bool,
    /// It is broken, and the manifest lets the others be healthy and change without it.
    pub ignored: bool,
}

/// In the order in which outdated members are replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// It shows an error, or has been unready for too long.
    Failing,
    /// No process of it has run yet, or it is stateless and not Ready.
    Pending,
    /// It is starting, copying or catching up, and may already count towards a majority.
    Recovering,
    #[default]
    Healthy,
    Stopping,
    /// It should have stopped long ago. Only its node's return or removal frees its name.
    Lost,
}

/// What the server has made of its assigned configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Config {
    #[default]
    Loaded,
    Loading,
    Refused,
    /// Loaded, but part of it takes effect only at a restart.
    NeedsRestart,
}

/// What a member's claims need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claim {
    #[default]
    Fine,
    Growing,
    Small,
    /// Made from an older template and never bound, so it holds no data and may never get a volume.
    Misfit,
}

/// Whether a member's next pod could reach its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Volume {
    /// Or nothing else is known.
    #[default]
    Reachable,
    /// Tied to a cordoned node.
    Cordoned,
    /// Still in use by a pod, but its node is gone or its claim is being deleted.
    Doomed,
    /// Tied to a node that is gone, and not to be given up.
    Missing(RebuildBlocker),
    /// Tied to a node that has been gone for the whole grace period.
    Lost,
}

/// Why a volume whose node is gone is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RebuildBlocker {
    /// The node may yet register again.
    Grace,
    /// The Node object is gone, but the primary still hears from the member.
    Alive,
    TurnedOff,
    /// No primary serves, so it may be the last or the furthest copy.
    NoSource,
    /// It has not caught up since a forced promotion, so it may hold commits that no other member has.
    Forced,
    /// The primary does not count it, so it may hold another database.
    UnknownData,
}

impl Member {
    pub fn is(&self, health: Health) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.health == health)
    }

    pub fn is_healthy(&self) -> bool {
        self.is(Health::Healthy)
    }

    /// Its server runs, and needs no new pod to restart.
    pub fn restarts_in_place(&self) -> bool {
        (self.is_healthy() || self.is(Health::Recovering)) && self.pod.as_ref().is_some_and(|pod| pod.reusable)
    }

    pub fn is_primary(&self) -> bool {
        self.live().is_some_and(|pod| pod.primary)
    }

    /// Waiting will not heal it.
    pub(super) fn is_broken(&self) -> bool {
        self.is(Health::Failing) || self.is(Health::Lost)
    }

    pub(super) fn is_ignored(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.ignored)
    }

    pub(super) fn is_passive(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.passive)
    }

    pub(super) fn is_cordoned(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.cordoned)
    }

    /// Its pod waits for a volume whose node is gone.
    pub(super) fn is_stranded(&self) -> bool {
        matches!(self.volume, Volume::Missing(_) | Volume::Lost) && self.is_unplaced()
    }

    /// Its pod does not run, and is on no cordoned node.
    pub(super) fn is_unplaced(&self) -> bool {
        (self.is(Health::Pending) || self.is(Health::Failing)) && !self.is_cordoned()
    }

    /// Its pod, unless that is on its way out.
    pub(super) fn live(&self) -> Option<&Pod> {
        self.pod.as_ref().filter(|pod| pod.health < Health::Stopping)
    }

    pub(super) fn runs(&self, revision: &Revision) -> bool {
        self.live().is_some_and(|pod| pod.revision == *revision)
    }

    pub(super) fn config(&self) -> Config {
        self.live().map_or(Config::Loading, |pod| pod.config)
    }
}

//! What was seen of a database's members.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdfast_plan::rollout::{Group, GroupId, Health, Hindrance, MemberId, Volume, World};
use holdfast_protocol::{Problem, Report};
use jiff::Timestamp;

use super::health::{GRACE, OVERDUE};
use super::live_report;
use super::peers::JOINING;
use crate::homes::Homes;
use crate::{ClaimView, PodView, Published};

#[derive(Clone, Debug)]
pub struct Observed {
    /// One for each ordinal that exists, in order, part after part.
    pub members: Vec<Member>,
    /// One for each part.
    pub extents: Vec<Extent>,
    /// The configuration revisions that the bundle must hold, with the target's.
    pub configs_in_use: BTreeSet<String>,
    /// How many members there should be, or still are. A pod that was scaled away is none.
    pub size: u32,
    /// The pods whose agent is not the one that a new pod would get.
    pub outdated_agents: Vec<String>,
    /// Some member has been healthy since the StatefulSet was made.
    pub proved: bool,
    /// The pod that speaks for the primary: its own, unless its cluster does not answer.
    pub(super) spokesman: Option<Arc<PodView>>,
    pub(crate) homes: Homes,
    pub(crate) world: World,
}

/// How many members one part has.
#[derive(Clone, Debug, Default)]
pub struct Extent {
    pub set: String,
    pub first_number: u32,
    /// How many the bundle should want. On a scale-in it drops only when members can be spared.
    pub wanted: u32,
    /// The pods `0..span` exist or are about to.
    pub span: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub id: MemberId,
    /// Its name in reports and requests.
    pub number: u32,
    /// Its cluster does not answer, so its health is what the others say.
    pub unseen: bool,
    pub name: String,
    pub pod: Option<Arc<PodView>>,
    pub claims: Vec<Arc<ClaimView>>,
    pub primary: bool,
    /// Absent when there is no pod.
    pub health: Option<Health>,
    /// What is wrong with it, in the words of the server or of Kubernetes.
    pub problem: Option<Problem>,
}

impl Observed {
    pub fn primary(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.primary)
    }

    /// The members are equals, with no primary.
    pub fn has_peers(&self) -> bool {
        self.world.groups.iter().any(|group| group.peers.is_some())
    }

    /// What the primary says of the members.
    pub fn primarys_report(&self) -> Option<&Report> {
        self.spokesman.as_deref().and_then(live_report)
    }

    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn of(&self, group: GroupId) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.id.group == group)
    }

    /// The pod of this number, which need not exist any more.
    pub fn name_of(&self, number: u32) -> String {
        let below = self.extents.iter().filter(|extent| extent.first_number <= number);
        let extent = below.max_by_key(|extent| extent.first_number);
        extent.map_or_else(|| number.to_string(), |extent| format!("{}-{}", extent.set, number - extent.first_number))
    }

    pub fn is_on_cordoned_node(&self, id: MemberId) -> bool {
        let mut planned = self.world.groups.iter().flat_map(|group| &group.members);
        planned.any(|member| member.id == id && member.pod.as_ref().is_some_and(|pod| pod.cordoned))
    }

    /// Why the budget would refuse to evict a member from its cordoned node, whatever the rollout is doing.
    pub fn waiting_drain(&self) -> Option<String> {
        let is_up = |member: &Member| match &member.pod {
            Some(pod) => pod.ready && pod.gone_by.is_none(),
            None => member.is_healthy(),
        };
        self.members.iter().filter(|member| self.is_on_cordoned_node(member.id)).find_map(|member| {
            // No budget protects a pod that has not started, or is stopping already.
            let node = member.pod.as_ref().filter(|pod| pod.started && pod.gone_by.is_none())?.node.as_ref()?;
            let down = self.members.iter().find(|other| other.id != member.id && !is_up(other))?;
            Some(format!("{} cannot be evicted from {node} until {} is ready", member.name, down.name))
        })
    }

    /// Nothing is under way that time alone would end, so a watch will tell of the next change.
    pub(crate) fn is_still(&self) -> bool {
        let mut members = self.world.groups.iter().flat_map(|group| &group.members);
        !self.world.handing_over
            && members.all(|member| {
                (member.is_healthy() || member.is(Health::Failing))
                    && !matches!(member.volume, Volume::Doomed | Volume::Missing(Hindrance::Grace))
            })
    }

    /// How long a look can wait: a quarter of the time for which no pod has changed, and never past a pod's deadline.
    pub(crate) fn slack(&self, now: Timestamp) -> Duration {
        let is_settled = |group: &Group| {
            group.set.as_ref().is_some_and(|set| set.aged)
                && group.members.iter().all(|member| member.volume == Volume::Reachable)
        };
        if self.world.handing_over || !self.world.groups.iter().all(is_settled) {
            return Duration::ZERO;
        }
        let since = |member: &Member| Some(member.pod.as_ref().filter(|pod| pod.gone_by.is_none())?.since);
        let slack = |member: &Member| {
            let calm = now.duration_since(since(member).unwrap_or(now));
            let deadlines = [GRACE, JOINING, OVERDUE].into_iter().filter(|deadline| *deadline >= calm);
            deadlines.map(|deadline| deadline - calm).fold(calm / 4, Ord::min)
        };
        self.members.iter().map(slack).min().and_then(|slack| slack.try_into().ok()).unwrap_or_default()
    }

    /// The planner's world, given which bundle the agents have been offered.
    pub(crate) fn world(&self, published: &Published) -> World {
        let is_current = |report: &Report| report.bundle == published.digest;
        let seen = if self.has_peers() {
            // The same edit may have changed a roster, of which an earlier "stable" says nothing. Each agent checks that.
            let mut serving = self.members.iter().filter_map(Member::report).filter(|it| it.node.is_some()).peekable();
            serving.peek().is_none() || serving.any(is_current)
        } else {
            self.primarys_report().is_some_and(is_current)
        };
        let mut world = self.world.clone();
        for (group, wanted) in world.groups.iter_mut().zip(&published.replicas) {
            group.released = seen && *wanted == group.replicas;
        }
        world
    }
}

impl Member {
    /// The agent's report, unless it is a leftover from a container that has ended.
    pub fn report(&self) -> Option<&Report> {
        self.pod.as_deref().and_then(live_report)
    }

    pub fn is_healthy(&self) -> bool {
        self.health == Some(Health::Healthy)
    }
}

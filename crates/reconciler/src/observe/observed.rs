//! What was seen of the members of one rollout.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdfast_plan::rollout::{self as plan, GroupId, Health, MemberId, RebuildBlocker, Volume, World};
use holdfast_protocol::Report;
use jiff::Timestamp;

use super::health::{GRACE, OVERDUE};
use super::member::Member;
use super::peers::{JOINING, form_one_cluster};
use super::views::PodView;
use crate::member_set::Published;
use crate::volumes::location::VolumeLocations;

#[derive(Clone, Debug)]
pub struct Observed {
    /// One for each ordinal that exists, in order, set after set.
    pub members: Vec<Member>,
    /// One for each set.
    pub sizes: Vec<SetSize>,
    /// The configuration revisions that the bundle must hold, with the target's.
    pub configs_in_use: BTreeSet<String>,
    /// How many members there should be, or still are. A pod that was scaled away is none.
    pub size: u32,
    /// The pods whose agent is not the one that a new pod would get.
    pub outdated_agents: Vec<String>,
    /// Some member has been healthy since the StatefulSet was made.
    pub proved: bool,
    /// The pod whose report describes the primary: the primary's own, unless its cluster does not answer.
    pub(super) primary_witness: Option<Arc<PodView>>,
    pub(crate) volume_locations: VolumeLocations,
    pub(crate) world: World,
}

/// How many members one set has.
#[derive(Clone, Debug, Default)]
pub struct SetSize {
    pub set: String,
    pub first_number: u32,
    /// How many the bundle should want. On a scale-in it drops only when members can be spared.
    pub wanted: u32,
    /// The pods `0..span` exist or are about to.
    pub span: u32,
}

impl Observed {
    pub(crate) fn is_stateless(&self) -> bool {
        self.world.sets.iter().any(|set| set.is_stateless())
    }

    pub fn primary(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.primary)
    }

    /// The members are equals, with no primary.
    pub fn has_peers(&self) -> bool {
        self.world.sets.iter().any(plan::MemberSet::has_peers)
    }

    /// What the primary says of the members.
    pub fn primary_report(&self) -> Option<&Report> {
        self.primary_witness.as_ref()?.live_report()
    }

    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn of(&self, set: GroupId) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.id.group == set)
    }

    /// The pod of this number, which need not exist any more.
    pub fn name_of(&self, number: u32) -> String {
        let below = self.sizes.iter().filter(|size| size.first_number <= number);
        let size = below.max_by_key(|size| size.first_number);
        size.map_or_else(|| number.to_string(), |size| format!("{}-{}", size.set, number - size.first_number))
    }

    /// The other peers are one cluster without this one, and have replaced its copies.
    pub fn does_without(&self, pod: &str) -> bool {
        let others = self.members.iter().filter(|member| member.name != pod);
        form_one_cluster(others, |node| node.migrating == 0 && !node.is_unreplicated())
    }

    /// A server is restarting inside its pod, or is due to and need not wait for a maintenance window.
    pub fn restarts_servers(&self, is_deferred: bool) -> bool {
        let is_due = |member: &plan::Member| {
            member.restarts_in_place() && member.pod.as_ref().is_some_and(|it| it.cannot_reload || it.restart_requested)
        };
        self.members.iter().any(Member::is_amid_restart)
            || !is_deferred && self.world.hold.is_none() && self.planned().any(is_due)
    }

    fn planned(&self) -> impl Iterator<Item = &plan::Member> {
        self.world.sets.iter().flat_map(|set| &set.members)
    }

    pub fn is_on_cordoned_node(&self, id: MemberId) -> bool {
        self.planned().any(|member| member.id == id && member.pod.as_ref().is_some_and(|pod| pod.cordoned))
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
    pub(crate) fn is_idle(&self) -> bool {
        !self.world.switching_over
            && self.planned().all(|member| {
                (member.is_healthy() || member.is(Health::Failing))
                    && !matches!(member.volume, Volume::Doomed | Volume::Missing(RebuildBlocker::Grace))
            })
    }

    /// How long the next reconcile can wait: a quarter of the time for which no pod has changed, and never past a pod's deadline.
    pub(crate) fn requeue_delay(&self, now: Timestamp) -> Duration {
        let is_settled = |set: &plan::MemberSet| {
            set.stateful_set.as_ref().is_some_and(|stateful_set| stateful_set.aged)
                && set.members.iter().all(|member| member.volume == Volume::Reachable)
        };
        if self.world.switching_over || !self.world.sets.iter().all(is_settled) {
            return Duration::ZERO;
        }
        let since = |member: &Member| Some(member.pod.as_ref().filter(|pod| pod.gone_by.is_none())?.since);
        let delay = |member: &Member| {
            let unchanged_for = now.duration_since(since(member).unwrap_or(now));
            let deadlines = [GRACE, JOINING, OVERDUE].into_iter().filter(|deadline| *deadline >= unchanged_for);
            deadlines.map(|deadline| deadline - unchanged_for).fold(unchanged_for / 4, Ord::min)
        };
        self.members.iter().map(delay).min().and_then(|delay| delay.try_into().ok()).unwrap_or_default()
    }

    /// The planner's world, given which bundle the agents have been offered.
    pub(crate) fn world(&self, published: &Published) -> World {
        let is_current = |report: &Report| report.bundle == published.digest;
        let seen = if self.has_peers() {
            // The same edit may have changed a roster, of which an earlier "stable" says nothing. Each agent checks that.
            let mut serving = self.members.iter().filter_map(Member::report).filter(|it| it.node.is_some()).peekable();
            serving.peek().is_none() || serving.any(is_current)
        } else {
            self.primary_report().is_some_and(is_current)
        };
        let mut world = self.world.clone();
        for (set, wanted) in world.sets.iter_mut().zip(&published.replicas) {
            set.released = seen && *wanted == set.replicas;
        }
        world
    }
}

//! The questions that several rules ask about a set.

use super::step::{Action, Cause, Next, Step, Wait};
use super::world::{Config, Health, Member, MemberId, MemberSet, StatefulSet, Topology, World};

pub(super) struct Context<'a> {
    pub world: &'a World,
    pub set: &'a MemberSet,
}

/// What it takes to bring a member up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Reload,
    Restart(Cause),
}

impl<'a> Context<'a> {
    pub fn new(world: &'a World, set: &'a MemberSet) -> Self {
        Self { world, set }
    }

    pub fn stateful_set(&self) -> &'a StatefulSet {
        self.set.stateful_set.as_ref().expect("an early rule answers for a set that has no set")
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = &'a Member> + use<'a> {
        self.set.members.iter()
    }

    /// The members that the manifest still wants.
    pub fn staying(&self) -> impl DoubleEndedIterator<Item = &'a Member> + use<'a> {
        self.set.members.iter().take(self.set.replicas as usize)
    }

    pub fn leaving(&self) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.set.members.iter().skip(self.set.replicas as usize)
    }

    /// The members that are worth changing. A failing leaver is, while it may be needed to elect a primary.
    pub fn updatable(&self) -> impl Iterator<Item = &'a Member> {
        self.staying().chain(self.leaving().filter(|member| member.is(Health::Failing) && self.primary().is_none()))
    }

    /// The members of all sets.
    pub fn all_members(&self) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.world.sets.iter().flat_map(|set| &set.members)
    }

    pub fn others(&self, member: MemberId) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.all_members().filter(move |other| other.id != member)
    }

    pub fn of(&self, member: &Member) -> Self {
        let set = self.world.sets.iter().find(|set| set.id == member.id.group);
        Self::new(self.world, set.unwrap_or(self.set))
    }

    pub fn is_leaving(&self, member: &Member) -> bool {
        member.id.ordinal >= self.of(member).set.replicas
    }

    pub fn primary(&self) -> Option<&'a Member> {
        self.all_members().find(|member| member.is_primary())
    }

    pub fn lacks_primary(&self) -> bool {
        self.set.topology == Topology::Primary && self.primary().is_none()
    }

    pub fn is_serving(&self) -> bool {
        match self.set.topology {
            Topology::Primary => self.primary().is_some_and(Member::is_healthy),
            _ => self.all_members().any(|member| member.is_healthy() || member.is(Health::Recovering)),
        }
    }

    pub fn is_proved(&self) -> bool {
        self.stateful_set().good.as_ref() == Some(&self.set.target)
    }

    /// The target is unproved, and a good revision has to be kept in the template meanwhile.
    pub fn needs_staging(&self) -> bool {
        self.stateful_set().good.is_some() && !self.is_proved() && !self.set.is_stateless()
    }

    pub fn on_trial(&self, member: &Member) -> bool {
        !self.is_proved() && member.runs(&self.set.target) && (!self.is_leaving(member) || self.primary().is_none())
    }

    pub fn canaries(&self) -> impl Iterator<Item = &'a Member> {
        self.members().filter(|member| self.on_trial(member))
    }

    pub fn need(&self, member: &Member) -> Option<Need> {
        let (pod, target) = (member.live()?, &self.of(member).set.target);
        if pod.revision.pod != target.pod || pod.cannot_reload {
            Some(Need::Restart(Cause::RevisionChanged))
        } else if pod.restart_requested {
            Some(Need::Restart(Cause::RestartRequested))
        } else if pod.revision.config != target.config {
            Some(Need::Reload)
        } else {
            (pod.config == Config::NeedsRestart).then_some(Need::Restart(Cause::SettingNeedsRestart))
        }
    }

    /// The healthy standby that is best placed to take over: one that will not have to hand over again.
    pub fn successor(&self, allowed: impl Fn(&Member) -> bool) -> Option<&'a Member> {
        let candidates = (self.all_members().filter(|member| member.is_healthy() && !member.is_primary()))
            .filter(|member| !member.is_passive() && !self.of(member).set.unreachable && allowed(member));
        candidates.min_by_key(|member| (self.is_leaving(member), member.is_cordoned(), self.need(member).is_some()))
    }

    pub fn take(&self, action: Action, members: impl IntoIterator<Item = MemberId>, cause: Cause) -> Next {
        Next::Take(Step { group: self.set.id, action, members: members.into_iter().collect(), cause })
    }

    /// A step that leads to new pods, which must come from the template that we see.
    pub fn make_pods(&self, action: Action, members: impl IntoIterator<Item = MemberId>, cause: Cause) -> Next {
        if self.stateful_set().synced { self.take(action, members, cause) } else { Next::Wait(Wait::StatefulSet) }
    }

    /// Gives one member a pod of the unproved target.
    pub fn make_canary(&self, member: MemberId, action: Action, cause: Cause) -> Option<Next> {
        if !self.needs_staging() || self.stateful_set().trial == Some(member.ordinal) {
            return Some(self.make_pods(action, [member], cause));
        }
        // A pod that is about to be made anew would get the staged template too.
        let exposed =
            self.members().any(|other| other.is(Health::Stopping) || other.pod.is_none() && !self.stateful_set().aged);
        (!exposed).then(|| self.take(Action::Stage, [member], Cause::Trial))
    }
}

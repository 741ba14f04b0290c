//! The questions that several rules ask about a group.

use super::{Action, Config, Group, Health, Member, MemberId, Next, Reason, Set, Step, Wait, World};

pub(super) struct Survey<'a> {
    pub world: &'a World,
    pub group: &'a Group,
}

/// What it takes to bring a member up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Reload,
    Restart(Reason),
}

impl<'a> Survey<'a> {
    pub fn new(world: &'a World, group: &'a Group) -> Self {
        Self { world, group }
    }

    pub fn set(&self) -> &'a Set {
        self.group.set.as_ref().expect("an early rule answers for a group that has no set")
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = &'a Member> + use<'a> {
        self.group.members.iter()
    }

    /// The members that the manifest still wants.
    pub fn stayers(&self) -> impl DoubleEndedIterator<Item = &'a Member> + use<'a> {
        self.group.members.iter().take(self.group.replicas as usize)
    }

    pub fn leavers(&self) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.group.members.iter().skip(self.group.replicas as usize)
    }

    /// The members that are worth changing. A failing leaver is, while it may be needed to elect a primary.
    pub fn in_play(&self) -> impl Iterator<Item = &'a Member> {
        self.stayers().chain(self.leavers().filter(|member| member.is(Health::Failing) && self.primary().is_none()))
    }

    /// The members of all groups.
    pub fn everyone(&self) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.world.groups.iter().flat_map(|group| &group.members)
    }

    pub fn others(&self, member: MemberId) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.everyone().filter(move |other| other.id != member)
    }

    pub fn of(&self, member: &Member) -> Self {
        let group = self.world.groups.iter().find(|group| group.id == member.id.group);
        Self::new(self.world, group.unwrap_or(self.group))
    }

    pub fn is_leaving(&self, member: &Member) -> bool {
        member.id.ordinal >= self.of(member).group.replicas
    }

    pub fn primary(&self) -> Option<&'a Member> {
        self.everyone().find(|member| member.is_primary())
    }

    pub fn lacks_primary(&self) -> bool {
        self.group.peers.is_none() && self.primary().is_none()
    }

    pub fn is_serving(&self) -> bool {
        match self.group.peers {
            Some(_) => self.everyone().any(|member| member.is_healthy() || member.is(Health::Recovering)),
            None => self.primary().is_some_and(Member::is_healthy),
        }
    }

    pub fn is_proved(&self) -> bool {
        self.set().good.as_ref() == Some(&self.group.target)
    }

    /// The target is unproved, and a good revision has to be kept in the template meanwhile.
    pub fn needs_staging(&self) -> bool {
        self.set().good.is_some() && !self.is_proved()
    }

    pub fn on_trial(&self, member: &Member) -> bool {
        !self.is_proved() && member.runs(&self.group.target) && (!self.is_leaving(member) || self.primary().is_none())
    }

    pub fn canaries(&self) -> impl Iterator<Item = &'a Member> {
        self.members().filter(|member| self.on_trial(member))
    }

    pub fn need(&self, member: &Member) -> Option<Need> {
        let (pod, target) = (member.live()?, &self.of(member).group.target);
        if pod.revision.pod != target.pod || pod.cannot_reload {
            Some(Need::Restart(Reason::RevisionChanged))
        } else if pod.restart_requested {
            Some(Need::Restart(Reason::RestartRequested))
        } else if pod.revision.config != target.config {
            Some(Need::Reload)
        } else {
            (pod.config == Config::NeedsRestart).then_some(Need::Restart(Reason::SettingNeedsRestart))
        }
    }

    /// The healthy standby that is best placed to take over: one that will not have to hand over again.
    pub fn successor(&self, allowed: impl Fn(&Member) -> bool) -> Option<&'a Member> {
        let candidates = (self.everyone().filter(|member| member.is_healthy() && !member.is_primary()))
            .filter(|member| !member.is_passive() && !self.of(member).group.unseen && allowed(member));
        candidates.min_by_key(|member| (self.is_leaving(member), member.is_cordoned(), self.need(member).is_some()))
    }

    pub fn take(&self, action: Action, members: impl IntoIterator<Item = MemberId>, reason: Reason) -> Next {
        Next::Take(Step { group: self.group.id, action, members: members.into_iter().collect(), reason })
    }

    /// A step that leads to new pods, which must come from the template that we see.
    pub fn make_pods(&self, action: Action, members: impl IntoIterator<Item = MemberId>, reason: Reason) -> Next {
        if self.set().synced { self.take(action, members, reason) } else { Next::Wait(Wait::StatefulSet) }
    }

    /// Gives one member a pod of the unproved target.
    pub fn try_on(&self, member: MemberId, action: Action, reason: Reason) -> Option<Next> {
        if !self.needs_staging() || self.set().trial == Some(member.ordinal) {
            return Some(self.make_pods(action, [member], reason));
        }
        // A pod that is about to be made anew would get the staged template too.
        let exposed = self.members().any(|other| other.is(Health::Stopping) || other.pod.is_none() && !self.set().aged);
        (!exposed).then(|| self.take(Action::Stage, [member], Reason::Trial))
    }
}

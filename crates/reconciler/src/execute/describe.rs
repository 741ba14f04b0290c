//! Steps and waits in words, the same for `plan`, events and the status.

use holdfast_plan::rollout::{Action, Cause, GroupId, Health, Hold, MemberId, RebuildBlocker, Step, Wait};
use holdfast_protocol::Problem;
use serde::Serialize;

use super::progress::{Progress, State};
use crate::maintenance::Deferral;
use crate::member_set::MemberSet;
use crate::observe::{Member, Observed};
use crate::reason::Reason;
use crate::set_spec::SetSpec;
use crate::stateful_set::Rendered;
use crate::volumes::location::VolumeLocation;

/// A step that a user can see the effect of. Edits of the pod template are not among them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepDescription {
    /// The event's reason.
    pub action: Reason,
    /// The pods acted on. For a switchover, the old primary and the new.
    pub members: Vec<String>,
    /// The event's note.
    pub message: String,
    pub destroys_data: bool,
    /// For a restart that an edit causes: the message without its reason, which `plan` can tell more exactly.
    #[serde(skip)]
    pub restart_for_edit: Option<String>,
}

pub(crate) struct Describer<'a> {
    pub sets: &'a [MemberSet],
    pub observed: &'a Observed,
}

impl Describer<'_> {
    /// `alone` says that the database has one member at that point.
    pub fn step(&self, step: &Step, alone: bool) -> Option<StepDescription> {
        let mut members: Vec<_> = step.members.iter().map(|&id| self.name(id)).collect();
        let spec = &self.member_set(step.group).spec;
        let (pods, set) = (members.join(", "), &spec.name);
        let has_no_volume = spec.target.as_ref().is_some_and(|target| target.claims.is_empty());
        let destroys_data = matches!(step.action, Action::Restart | Action::RestartServer(_))
            && spec.peers().map_or(alone && spec.is_ephemeral(), |peers| peers.fragile);
        let (action, summary) = match &step.action {
            Action::Stage | Action::Withdraw | Action::Accept(_) | Action::Publish => return None,
            Action::Create if members.is_empty() => {
                (Reason::CreateStatefulSet, format!("create StatefulSet {set} with no pods"))
            }
            Action::Create => (Reason::CreateStatefulSet, format!("create StatefulSet {set} for {pods}")),
            Action::ReplaceSet => {
                (Reason::DeleteStatefulSet, format!("delete StatefulSet {set}, leaving its pods running"))
            }
            Action::Grow => (Reason::GrowVolume, format!("grow the volume of {pods} to {}", sizes(spec))),
            Action::DiscardClaims => (Reason::DeleteClaim, format!("delete the unbound, empty claim of {pods}")),
            Action::Rebuild => (Reason::Rebuild, format!("rebuild {pods} on a new volume")),
            Action::Add => (Reason::AddMember, format!("add {pods}")),
            Action::Remove if has_no_volume || spec.peers().is_some() => {
                (Reason::RemoveMember, format!("remove {pods}"))
            }
            Action::Remove => (Reason::RemoveMember, format!("remove {pods}, keeping the volume")),
            Action::Reload(_) => (Reason::Reload, format!("reload {pods}")),
            Action::RestartServer(_) if destroys_data => (
                Reason::RestartServer,
                format!("restart the server inside {pods}, losing the records that have no other copy"),
            ),
            Action::RestartServer(_) => (Reason::RestartServer, format!("restart the server inside {pods}")),
            Action::Restart
                if step.members.iter().filter_map(|&id| self.member(id)).any(|it| spec.discards_volumes(it)) =>
            {
                (Reason::Restart, format!("restart {pods}, replacing any local volumes"))
            }
            Action::Restart if destroys_data && spec.peers().is_some() => {
                (Reason::Restart, format!("restart {pods}, losing the records that have no other copy"))
            }
            Action::Restart if destroys_data => {
                (Reason::Restart, format!("restart {pods}, losing all data (no volume)"))
            }
            Action::Restart if alone && spec.is_stateless() => {
                (Reason::Restart, format!("restart {pods}, with downtime"))
            }
            Action::Restart if alone => (Reason::Restart, format!("restart {pods}, with downtime (no standby)")),
            Action::Restart => (Reason::Restart, format!("restart {pods}")),
            Action::Switchover { to } => {
                members.push(self.name(*to));
                (Reason::Switchover, format!("switch over from {pods} to {}", self.name(*to)))
            }
        };
        let message = format!("{summary}: {}", self.cause(step));
        let restart_for_edit = (step.cause == Cause::RevisionChanged).then_some(summary);
        Some(StepDescription { action, members, message, destroys_data, restart_for_edit })
    }

    fn cause(&self, step: &Step) -> String {
        match step.cause {
            Cause::NoStatefulSet => "there is none",
            Cause::ClaimTemplateChanged => "the claim template changed",
            Cause::Trial | Cause::TrialOver | Cause::Proved | Cause::TemplateChanged => "the pod template changed",
            Cause::VolumeTooSmall => "the manifest asks for more space",
            Cause::ReplicasChanged => "the number of replicas changed",
            Cause::ConfigurationChanged => "the configuration changed",
            Cause::RevisionChanged if matches!(step.action, Action::RestartServer(_)) => {
                "a setting that needs a restart changed"
            }
            Cause::RevisionChanged => "the version, the pod template or a setting that needs a restart changed",
            Cause::RestartRequested => "a restart was requested",
            Cause::SettingNeedsRestart => {
                let settings = step.members.first().map(|&id| self.pending_settings(id)).unwrap_or_default();
                return format!("the server needs a restart to apply {settings}");
            }
            Cause::BackToLastGood => "it fails on an unproved revision, and returns to the last good one",
            Cause::NodeCordoned => "the primary's node is cordoned",
            Cause::NodeGone => {
                let node = step.members.first().map(|&id| self.node(id)).unwrap_or_default();
                return format!("its volume went with the node {node}");
            }
            Cause::SharedNode => {
                let node = step.members.first().map(|&id| self.node(id)).unwrap_or_default();
                return format!("it shares the node {node} with another member, and an emptier node may take it");
            }
            Cause::PrimaryMustRestart => "the primary has to restart",
            Cause::PrimaryLeaving => "the primary is being removed",
        }
        .into()
    }

    pub fn wait(&self, wait: Wait) -> Progress {
        let database = &self.sets[0].spec.database;
        let (state, reason, message) = match wait {
            Wait::Held(Hold::Paused) => {
                (State::Paused, Reason::Paused, format!("no step is taken until: kubectl holdfast resume {database}"))
            }
            Wait::Held(Hold::Refused) => {
                (State::Stalled, Reason::Refused, "the members stay as they are until the manifest is accepted".into())
            }
            Wait::Held(Hold::Turn) => {
                let message =
                    format!("{} waits until the other parts are up to date and healthy", self.sets[0].spec.name);
                (State::Queued, Reason::WaitingForTurn, message)
            }
            Wait::Window(id) => {
                let verb = if self.member(id).is_some_and(|it| it.primary) && self.observed.members.len() > 1 {
                    "switchover from"
                } else {
                    "restart of"
                };
                let deferral = self.sets[0].spec.upkeep.deferral.unwrap_or(Deferral::Unknown);
                (
                    State::Deferred,
                    Reason::WaitingForWindow,
                    deferral.words(&format!("the {verb} {}", self.name(id)), database),
                )
            }
            Wait::StatefulSet => {
                let lags = |set: &&MemberSet| set.children.set.as_ref().is_some_and(|it| it.deleting || !it.synced);
                let set = &self.sets.iter().find(lags).unwrap_or(&self.sets[0]).spec.name;
                (State::Working, Reason::WaitingForStatefulSet, format!("waiting for StatefulSet {set}"))
            }
            Wait::Cluster(id) => {
                let set = self.member_set(id);
                let cluster = set.cluster.name().unwrap_or(&set.spec.name);
                (State::Working, Reason::WaitingForCluster, format!("waiting for the cluster {cluster} to answer"))
            }
            Wait::Broken(id) => match self.member(id).and_then(|member| member.problem.as_ref()) {
                Some(problem) => {
                    return Progress::new(
                        State::Stalled,
                        &problem.reason,
                        format!("{}: {}", self.name(id), problem.message),
                    );
                }
                None => return self.wait(Wait::Member(id)),
            },
            Wait::Member(id) => (State::Working, Reason::WaitingForMember, self.awaited_member(id)),
            Wait::NotCreated(id) => {
                if let Some(Problem { reason, message }) = &self.member_set(id.group).children.creation_failure {
                    return Progress::new(State::Stalled, reason, format!("{} has no pod: {message}", self.name(id)));
                }
                // Outside a trial the pod may have gone only a moment ago.
                let sets = || self.observed.world.sets.iter().flat_map(|set| &set.stateful_set);
                let state = if sets().any(|set| set.trial.is_some()) { State::Stalled } else { State::Working };
                let set = &self.member_set(id.group).spec.name;
                let message =
                    format!("{} has no pod; if that lasts, see kubectl describe statefulset {set}", self.name(id));
                (state, Reason::PodNotCreated, message)
            }
            Wait::Primary => (State::Working, Reason::WaitingForPrimary, "waiting for a primary".into()),
            Wait::Switchover => (State::Working, Reason::WaitingForSwitchover, self.awaited_switchover()),
            Wait::Successor => {
                let message = "the primary has to restart, but every standby is on a cordoned node; uncordon one";
                (State::Stalled, Reason::NoSuccessor, message.into())
            }
            Wait::Consent(id) => {
                let message = format!(
                    "{} needs a restart to apply {}, which would lose all its data; take the setting back, add a \
                     replica, or run: kubectl holdfast restart {database} --accept-data-loss",
                    self.name(id),
                    self.pending_settings(id),
                );
                (State::Stalled, Reason::RestartWouldLoseData, message)
            }
            Wait::Reload(id) => (
                State::Working,
                Reason::WaitingForReload,
                format!("waiting for {} to load its configuration", self.name(id)),
            ),
            Wait::Release(id) if self.observed.has_peers() => {
                (State::Working, Reason::WaitingForRelease, format!("waiting until {} can be spared", self.name(id)))
            }
            Wait::Release(id) => {
                let message = format!("waiting for the primary to stop counting on {}", self.name(id));
                (State::Working, Reason::WaitingForRelease, message)
            }
            Wait::Growth(id) => {
                let note = self.member(id).and_then(|member| member.claims.iter().find_map(|c| c.resize_note.as_ref()));
                let message = format!("waiting for the volume of {} to grow", self.name(id));
                (State::Working, Reason::WaitingForVolume, with_detail(message, note))
            }
            Wait::Uncordon(id) => {
                let message = format!(
                    "{} has to restart, but {}; waiting for an uncordon",
                    self.name(id),
                    self.cordoned_volume(id)
                );
                (State::Working, Reason::WaitingForNode, message)
            }
            Wait::Node(id) => {
                let message =
                    format!("{} is down because {}; waiting for an uncordon", self.name(id), self.cordoned_volume(id));
                (State::Working, Reason::WaitingForNode, message)
            }
            Wait::Drain { down, next } => {
                let message = format!(
                    "{} cannot be evicted from {} while {} is down, and {}; uncordon that, or run: {}",
                    self.name(next),
                    self.node(next),
                    self.name(down),
                    self.cordoned_volume(down),
                    self.rebuild_command(down),
                );
                (State::Stalled, Reason::DrainBlocked, message)
            }
            Wait::Rebuild(id, blocker) => self.lost_volume(id, blocker),
        };
        Progress::new(state, reason, message)
    }

    fn lost_volume(&self, id: MemberId, blocker: RebuildBlocker) -> (State, Reason, String) {
        let command = self.rebuild_command(id);
        let remedy = match (blocker, self.observed.volume_locations.get(&self.name(id))) {
            (RebuildBlocker::Grace, Some(VolumeLocation::Gone { due: Some(due), .. })) => {
                format!("unless the node returns, the member is rebuilt at {due:.0}; to do it now, run: {command}")
            }
            (RebuildBlocker::Alive, _) => {
                "the member still streams, so it is rebuilt only once that machine stops".into()
            }
            (RebuildBlocker::NoSource, _) => {
                "no primary serves, so it may hold the only copy and is kept; bring the node or a primary back".into()
            }
            (RebuildBlocker::Forced, _) => {
                format!("it may hold commits that a forced promotion left behind; to give them up, run: {command}")
            }
            (RebuildBlocker::UnknownData, _) => {
                format!("the primary does not know what it holds, so it is kept; to give it up, run: {command}")
            }
            _ => format!("automatic rebuilds are turned off; bring the node back, or run: {command}"),
        };
        let message =
            format!("the volume of {} is on the node {}, which is gone; {remedy}", self.name(id), self.node(id));
        match blocker {
            RebuildBlocker::Grace | RebuildBlocker::Alive => (State::Working, Reason::WaitingToRebuild, message),
            _ => (State::Stalled, Reason::VolumeLost, message),
        }
    }

    fn rebuild_command(&self, id: MemberId) -> String {
        format!("kubectl holdfast rebuild {} --new-volume", self.name(id))
    }

    fn cordoned_volume(&self, id: MemberId) -> String {
        format!("its volume is on the cordoned node {}", self.node(id))
    }

    /// The node that has the member's volume, or else its pod.
    fn node(&self, id: MemberId) -> &str {
        match self.observed.volume_locations.get(&self.name(id)) {
            Some(VolumeLocation::Cordoned { node }) => node,
            Some(VolumeLocation::Gone { affinity, .. }) => &affinity.node,
            _ => self.member(id).and_then(|member| member.pod.as_ref()?.node.as_deref()).unwrap_or_default(),
        }
    }

    fn awaited_member(&self, id: MemberId) -> String {
        let member = self.member(id);
        let goal = match member.and_then(|member| member.health) {
            None | Some(Health::Pending) => "start",
            Some(Health::Stopping | Health::Lost) => "stop",
            Some(_) => "become healthy",
        };
        let obstacle = member.and_then(|member| member.pod.as_ref()?.obstacle.as_ref());
        let problem = member.and_then(|member| member.problem.as_ref());
        let detail = problem.or(obstacle).or(member.and_then(|member| member.report()?.activity.as_ref()));
        with_detail(format!("waiting for {} to {goal}", self.name(id)), detail.map(|detail| &detail.message))
    }

    fn awaited_switchover(&self) -> String {
        let answer = self.observed.primary().and_then(|primary| {
            let request = primary.pod.as_ref()?.request.as_ref()?;
            primary.report()?.answer.as_ref().filter(|answer| answer.id == request.id && !answer.message.is_empty())
        });
        with_detail("waiting for the switchover".into(), answer.map(|answer| &answer.message))
    }

    fn pending_settings(&self, id: MemberId) -> String {
        self.member(id).and_then(Member::report).map(|report| report.pending_restart.join(", ")).unwrap_or_default()
    }

    fn member(&self, id: MemberId) -> Option<&Member> {
        self.observed.member(id)
    }

    fn name(&self, id: MemberId) -> String {
        format!("{}-{}", self.member_set(id.group).spec.name, id.ordinal)
    }

    pub fn member_set(&self, id: GroupId) -> &MemberSet {
        self.sets.iter().find(|set| set.spec.group == id).unwrap_or(&self.sets[0])
    }
}

fn sizes(spec: &SetSpec) -> String {
    let rendered = Rendered::of(spec);
    let sizes: Vec<_> = rendered.iter().flat_map(Rendered::claim_templates).map(|claim| claim.requested).collect();
    spec.upkeep.floor.filter(|_| rendered.is_none()).map_or_else(|| sizes.join(" and "), |floor| floor.quantity())
}

fn with_detail(message: String, detail: Option<&String>) -> String {
    detail.map_or_else(|| message.clone(), |detail| format!("{message}: {detail}"))
}

//! Steps and waits in words, the same for `plan`, events and the status.

use holdfast_plan::rollout::{Action, GroupId, Health, Hindrance, Hold, MemberId, Reason, Step, Wait};
use holdfast_protocol::Problem;
use serde::Serialize;

use crate::homes::Home;
use crate::stateful_set::Rendered;
use crate::{Cluster, Desired, Member, Observed, Part, State};

/// A step that a user can see the effect of. Edits of the pod template are not among them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Told {
    /// The event's reason, such as `Restart`.
    pub action: &'static str,
    /// The pods acted on. For a switchover, the old primary and the new.
    pub members: Vec<String>,
    /// The event's note.
    pub message: String,
    pub destroys_data: bool,
    /// For a restart that an edit causes: the message without its reason, which `plan` can tell more exactly.
    #[serde(skip)]
    pub restart_for_edit: Option<String>,
}

pub(crate) struct Narrator<'a> {
    pub parts: &'a [Part],
    pub observed: &'a Observed,
}

impl Narrator<'_> {
    /// `alone` says that the database has one member at that point.
    pub fn step(&self, step: &Step, alone: bool) -> Option<Told> {
        let mut members: Vec<_> = step.members.iter().map(|&id| self.name(id)).collect();
        let desired = &self.part(step.group).desired;
        let (who, set) = (members.join(", "), &desired.name);
        let ephemeral = desired.target.as_ref().is_some_and(|target| target.claims.is_empty());
        let destroys_data = matches!(step.action, Action::Restart | Action::RestartServer(_))
            && desired.peers.as_ref().map_or(alone && ephemeral, |peers| peers.fragile);
        let (action, what) = match &step.action {
            Action::Stage | Action::Withdraw | Action::Accept(_) | Action::Publish => return None,
            Action::Create => ("CreateStatefulSet", format!("create StatefulSet {set} for {who}")),
            Action::ReplaceSet => ("DeleteStatefulSet", format!("delete StatefulSet {set}, leaving its pods running")),
            Action::Grow => ("GrowVolume", format!("grow the volume of {who} to {}", sizes(desired))),
            Action::DiscardClaims => ("DeleteClaim", format!("delete the unbound, empty claim of {who}")),
            Action::Rebuild => ("Rebuild", format!("rebuild {who} on a new volume")),
            Action::Add => ("AddMember", format!("add {who}")),
            Action::Remove if ephemeral || desired.peers.is_some() => ("RemoveMember", format!("remove {who}")),
            Action::Remove => ("RemoveMember", format!("remove {who}, keeping the volume")),
            Action::Reload(_) => ("Reload", format!("reload {who}")),
            Action::RestartServer(_) if destroys_data => (
                "RestartServer",
                format!("restart the server inside {who}, losing the records that have no other copy"),
            ),
            Action::RestartServer(_) => ("RestartServer", format!("restart the server inside {who}")),
            Action::Restart if destroys_data && desired.peers.is_some() => {
                ("Restart", format!("restart {who}, losing the records that have no other copy"))
            }
            Action::Restart if destroys_data => ("Restart", format!("restart {who}, losing all data (no volume)")),
            Action::Restart if alone => ("Restart", format!("restart {who}, with downtime (no standby)")),
            Action::Restart => ("Restart", format!("restart {who}")),
            Action::Switchover { to } => {
                members.push(self.name(*to));
                ("Switchover", format!("switch over from {who} to {}", self.name(*to)))
            }
        };
        let message = format!("{what}: {}", self.why(step));
        let restart_for_edit = (step.reason == Reason::RevisionChanged).then_some(what);
        Some(Told { action, members, message, destroys_data, restart_for_edit })
    }

    fn why(&self, step: &Step) -> String {
        match step.reason {
            Reason::NoStatefulSet => "there is none",
            Reason::ClaimTemplateChanged => "the claim template changed",
            Reason::Trial | Reason::TrialOver | Reason::Proved | Reason::TemplateChanged => "the pod template changed",
            Reason::VolumeTooSmall => "the manifest asks for more space",
            Reason::ReplicasChanged => "the number of replicas changed",
            Reason::ConfigurationChanged => "the configuration changed",
            Reason::RevisionChanged if matches!(step.action, Action::RestartServer(_)) => {
                "a setting that needs a restart changed"
            }
            Reason::RevisionChanged => "the version, the pod template or a setting that needs a restart changed",
            Reason::RestartRequested => "a restart was requested",
            Reason::SettingNeedsRestart => {
                let settings = step.members.first().map(|&id| self.pending_settings(id)).unwrap_or_default();
                return format!("the server needs a restart to apply {settings}");
            }
            Reason::BackToLastGood => "it fails on an unproved revision, and returns to the last good one",
            Reason::NodeCordoned => "the primary's node is cordoned",
            Reason::NodeGone => {
                let node = step.members.first().map(|&id| self.node(id)).unwrap_or_default();
                return format!("its volume went with the node {node}");
            }
            Reason::SharedNode => {
                let node = step.members.first().map(|&id| self.node(id)).unwrap_or_default();
                return format!("it shares the node {node} with another member, and an emptier node may take it");
            }
            Reason::PrimaryMustRestart => "the primary has to restart",
            Reason::PrimaryLeaving => "the primary is being removed",
        }
        .into()
    }

    /// The state, a CamelCase reason and a sentence.
    pub fn wait(&self, wait: Wait) -> (State, String, String) {
        let database = &self.parts[0].desired.database;
        let (state, reason, message) = match wait {
            Wait::Held(Hold::Paused) => {
                (State::Paused, "Paused", format!("no step is taken until: kubectl holdfast resume {database}"))
            }
            Wait::Held(Hold::Refused) => {
                (State::Stalled, "Refused", "the members stay as they are until the manifest is accepted".into())
            }
            Wait::StatefulSet => {
                let lags = |part: &&Part| part.children.set.as_ref().is_some_and(|set| set.deleting || !set.synced);
                let set = &self.parts.iter().find(lags).unwrap_or(&self.parts[0]).desired.name;
                (State::Working, "WaitingForStatefulSet", format!("waiting for StatefulSet {set}"))
            }
            Wait::Cluster(group) => {
                let part = self.part(group);
                let cluster = if let Cluster::Silent { name, .. } = &part.cluster { name } else { &part.desired.name };
                (State::Working, "WaitingForCluster", format!("waiting for the cluster {cluster} to answer"))
            }
            Wait::Broken(id) => match self.member(id).and_then(|member| member.problem.as_ref()) {
                Some(problem) => {
                    return (State::Stalled, problem.reason.clone(), format!("{}: {}", self.name(id), problem.message));
                }
                None => return self.wait(Wait::Member(id)),
            },
            Wait::Member(id) => (State::Working, "WaitingForMember", self.progress_of(id)),
            Wait::NotCreated(id) => {
                if let Some(Problem { reason, message }) = &self.part(id.group).children.creation_failure {
                    return (State::Stalled, reason.clone(), format!("{} has no pod: {message}", self.name(id)));
                }
                // Outside a trial the pod may have gone only a moment ago.
                let sets = || self.observed.world.groups.iter().filter_map(|group| group.set.as_ref());
                let state = if sets().any(|set| set.trial.is_some()) { State::Stalled } else { State::Working };
                let set = &self.part(id.group).desired.name;
                let message =
                    format!("{} has no pod; if that lasts, see kubectl describe statefulset {set}", self.name(id));
                (state, "PodNotCreated", message)
            }
            Wait::Primary => (State::Working, "WaitingForPrimary", "waiting for a primary".into()),
            Wait::Handover => (State::Working, "WaitingForSwitchover", self.handover()),
            Wait::Successor => {
                let message = "the primary has to restart, but every standby is on a cordoned node; uncordon one";
                (State::Stalled, "NoSuccessor", message.into())
            }
            Wait::Consent(id) => {
                let message = format!(
                    "{} needs a restart to apply {}, which would lose all its data; take the setting back, add a \
                     replica, or run: kubectl holdfast restart {database} --accept-data-loss",
                    self.name(id),
                    self.pending_settings(id),
                );
                (State::Stalled, "RestartWouldLoseData", message)
            }
            Wait::Reload(id) => {
                (State::Working, "WaitingForReload", format!("waiting for {} to load its configuration", self.name(id)))
            }
            Wait::Release(id) if self.observed.has_peers() => {
                (State::Working, "WaitingForRelease", format!("waiting until {} can be spared", self.name(id)))
            }
            Wait::Release(id) => {
                let message = format!("waiting for the primary to stop counting on {}", self.name(id));
                (State::Working, "WaitingForRelease", message)
            }
            Wait::Growth(id) => {
                let note = self.member(id).and_then(|member| member.claims.iter().find_map(|c| c.resize_note.as_ref()));
                let message = format!("waiting for the volume of {} to grow", self.name(id));
                (State::Working, "WaitingForVolume", with_detail(message, note))
            }
            Wait::Uncordon(id) => {
                let message =
                    format!("{} has to restart, but {}; waiting for an uncordon", self.name(id), self.tie(id));
                (State::Working, "WaitingForNode", message)
            }
            Wait::Node(id) => {
                let message = format!("{} is down because {}; waiting for an uncordon", self.name(id), self.tie(id));
                (State::Working, "WaitingForNode", message)
            }
            Wait::Drain { down, next } => {
                let message = format!(
                    "{} cannot be evicted from {} while {} is down, and {}; uncordon that, or run: {}",
                    self.name(next),
                    self.node(next),
                    self.name(down),
                    self.tie(down),
                    self.rebuild_command(down),
                );
                (State::Stalled, "DrainBlocked", message)
            }
            Wait::Rebuild(id, hindrance) => self.kept_volume(id, hindrance),
        };
        (state, reason.into(), message)
    }

    fn kept_volume(&self, id: MemberId, hindrance: Hindrance) -> (State, &'static str, String) {
        let command = self.rebuild_command(id);
        let outlook = match (hindrance, self.observed.homes.get(&self.name(id))) {
            (Hindrance::Grace, Some(Home::Gone { due: Some(due), .. })) => {
                format!("unless the node returns, the member is rebuilt at {due:.0}; to do it now, run: {command}")
            }
            (Hindrance::Alive, _) => "the member still streams, so it is rebuilt only once that machine stops".into(),
            (Hindrance::NoSource, _) => {
                "no primary serves, so it may hold the only copy and is kept; bring the node or a primary back".into()
            }
            (Hindrance::Forced, _) => {
                format!("it may hold commits that a forced promotion left behind; to give them up, run: {command}")
            }
            (Hindrance::UnknownData, _) => {
                format!("the primary does not know what it holds, so it is kept; to give it up, run: {command}")
            }
            _ => format!("automatic rebuilds are turned off; bring the node back, or run: {command}"),
        };
        let message =
            format!("the volume of {} is on the node {}, which is gone; {outlook}", self.name(id), self.node(id));
        match hindrance {
            Hindrance::Grace | Hindrance::Alive => (State::Working, "WaitingToRebuild", message),
            _ => (State::Stalled, "VolumeLost", message),
        }
    }

    fn rebuild_command(&self, id: MemberId) -> String {
        format!("kubectl holdfast rebuild {} --new-volume", self.name(id))
    }

    fn tie(&self, id: MemberId) -> String {
        format!("its volume is on the cordoned node {}", self.node(id))
    }

    /// The node that has the member's volume, or else its pod.
    fn node(&self, id: MemberId) -> &str {
        match self.observed.homes.get(&self.name(id)) {
            Some(Home::Cordoned { node }) => node,
            Some(Home::Gone { tie, .. }) => &tie.node,
            _ => self.member(id).and_then(|member| member.pod.as_ref()?.node.as_deref()).unwrap_or_default(),
        }
    }

    fn progress_of(&self, id: MemberId) -> String {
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

    fn handover(&self) -> String {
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
        format!("{}-{}", self.part(id.group).desired.name, id.ordinal)
    }

    pub fn part(&self, group: GroupId) -> &Part {
        self.parts.iter().find(|part| part.desired.group == group).unwrap_or(&self.parts[0])
    }
}

fn sizes(desired: &Desired) -> String {
    let rendered = desired.target.as_ref().map(|target| Rendered::new(desired, target));
    let sizes: Vec<_> = rendered.iter().flat_map(Rendered::claim_templates).map(|claim| claim.requested).collect();
    sizes.join(" and ")
}

fn with_detail(message: String, detail: Option<&String>) -> String {
    detail.map_or_else(|| message.clone(), |detail| format!("{message}: {detail}"))
}

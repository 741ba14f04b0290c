//! From what a reconcile saw and did to the status. Equal observations give an equal status.

use std::collections::BTreeSet;

use holdfast_protocol::backup::MAX_LAG_SECONDS;
use holdfast_protocol::backup::reason::{RESTORE_FAILED, RESTORING};
use holdfast_protocol::import::reason::{IMPORT_FAILED, IMPORTING};
use holdfast_protocol::{Problem, Role, VolumeState, reason};
use holdfast_runtime::{Conditions, shorten};

use super::condition::*;
use super::{Activity, Failover, MemberStatus, Outcome, Summary};
use crate::{Health, Issue, Member, Observed, Reason, State};

const KEPT_FAILOVERS: usize = 5;
/// Agents write their own reports, so nothing else bounds this text.
const LONGEST_REPORTED: usize = 1024;
const MOST_WARNINGS: usize = 4;

impl Summary {
    /// The summary that follows this one.
    pub fn next(&self, generation: Option<i64>, outcome: &Outcome) -> Self {
        let mut conditions = Conditions::new(&self.conditions, generation, outcome.now);
        if outcome.started {
            conditions.set(PROVISIONING_STARTED, true, "DatabaseProvisioningStartedSuccessfully", "");
        }
        health(&mut conditions, outcome);
        progress(&mut conditions, outcome);
        notices(&mut conditions, outcome);
        backed_up(&mut conditions, outcome);
        let halted = matches!(outcome.activity, Activity::Halted);
        let primary = if let [only] = &outcome.groups[..] { only.primary() } else { None };
        Self {
            conditions: conditions.finish(),
            primary: primary.map(|member| member.name.clone()),
            members: members(outcome).filter(|_| !halted).map(member_status).collect(),
            failovers: outcome.groups.iter().fold(self.failovers.clone(), failovers),
            backups: outcome.backups.as_ref().map(|backups| backups.status.clone()),
        }
    }
}

fn members(outcome: &Outcome) -> impl Iterator<Item = &Member> + Clone {
    outcome.groups.iter().flat_map(|group| &group.members)
}

fn healthy_primary(group: &Observed) -> Option<&Member> {
    group.primary().filter(|primary| primary.is_healthy())
}

/// Whether a group takes writes, and the words for that.
fn serving(group: &Observed) -> (bool, String) {
    match healthy_primary(group) {
        Some(primary) => (true, format!("{} is the primary", primary.name)),
        None if group.is_stateless() => match group.members.iter().any(Member::is_healthy) {
            true => (true, String::new()),
            false => (false, "no pod is ready".into()),
        },
        None if group.members.iter().filter_map(Member::node).any(|node| node.size > 0) => (true, String::new()),
        None if group.has_peers() => (false, "no node has joined a cluster".into()),
        None => (false, "no primary is ready".into()),
    }
}

fn health(conditions: &mut Conditions, outcome: &Outcome) {
    let ready_members = members(outcome).filter(|member| member.is_healthy()).count();
    let size: u32 = outcome.groups.iter().map(|group| group.size).sum();
    let all_ready = ready_members > 0 && ready_members >= size as usize;
    let count = format!("{ready_members} of {size} members are ready");
    conditions.set(
        REPLICA_READY,
        all_ready,
        if all_ready { "AllReplicasReady" } else { "SomeReplicasNotReady" },
        &count,
    );

    let worst = outcome.groups.iter().map(serving).min_by_key(|(accepts, _)| *accepts);
    let (accepts, serving) = worst.unwrap_or((false, "the members cannot be found".into()));
    let reason = if accepts { "DatabaseAcceptingConnectionRequest" } else { "DatabaseNotAcceptingConnectionRequest" };
    conditions.set(ACCEPTING_CONNECTION, accepts, reason, &serving);

    let was_provisioned = conditions.was_true(PROVISIONED);
    let blocked = outcome.groups.iter().find_map(|group| reported(healthy_primary(group)?, reason::COMMITS_BLOCKED));
    let unready = match (&outcome.issues.refusal, blocked) {
        // Until all of it exists, as a Service may not, a new database is not ready.
        (Some(refusal), _) if !was_provisioned => Some(refusal.message.clone()),
        _ if !accepts => Some(restoration(outcome).map_or(serving, |it| it.message)),
        (_, Some(problem)) => Some(problem.message.clone()),
        _ => (!all_ready).then_some(count).or_else(|| outcome.issues.unfinished.as_ref().map(ToString::to_string)),
    };
    let reason = if unready.is_none() { "ReadinessCheckSucceeded" } else { "ReadinessCheckFailed" };
    conditions.set(READY, unready.is_none(), reason, unready.as_deref().unwrap_or_default());
    if was_provisioned || unready.is_none() {
        conditions.set(PROVISIONED, true, "DatabaseSuccessfullyProvisioned", "");
    }
}

/// `Reconciling` always carries the current step or wait, and `Stalled` repeats it when waiting will not help.
fn progress(conditions: &mut Conditions, outcome: &Outcome) {
    let leaderless = outcome.groups.iter().filter(|group| healthy_primary(group).is_none());
    let no_failover = leaderless.flat_map(|group| &group.members).find_map(|it| reported(it, reason::FAILOVER_BLOCKED));
    let settled = matches!(&outcome.activity, Activity::Running(progress) if matches!(progress.state, State::Settled | State::Deferred));
    let no_failover = no_failover.filter(|_| outcome.issues.emergency.is_none());
    let restoration = restoration(outcome).filter(|_| matches!(outcome.activity, Activity::Running(_)));
    let refusal =
        outcome.issues.emergency.as_ref().or(outcome.issues.refusal.as_ref()).or(restoration.as_ref()).or(outcome
            .issues
            .unfinished
            .as_ref()
            .filter(|_| settled));
    let (state, reason, message) = match (&outcome.activity, no_failover, refusal) {
        (Activity::Stopping { reason, message }, ..) => (State::Working, *reason, message.as_str()),
        (_, Some(problem), _) => (State::Stalled, reason::FAILOVER_BLOCKED, problem.message.as_str()),
        (.., Some(refusal)) => (
            if refusal.temporary { State::Working } else { State::Stalled },
            refusal.reason.as_str(),
            &*refusal.message,
        ),
        (Activity::Running(progress), ..) => (progress.state, progress.reason.as_str(), progress.message.as_str()),
        (Activity::Halted, ..) => (State::Settled, "Halted", "the pods and Services are gone, and the claims are kept"),
        (Activity::None, ..) => (State::Working, "Observing", "the database changed while it was being observed"),
    };
    let reason = one_word(reason);
    conditions.set(RECONCILING, matches!(state, State::Queued | State::Working), &reason, message);
    match state {
        State::Stalled => conditions.set(STALLED, true, &reason, message),
        _ => conditions.set(STALLED, false, "NotStalled", ""),
    }
    if state == State::Deferred {
        conditions.set(MAINTENANCE_PENDING, true, &reason, message);
    }
    if matches!(outcome.activity, Activity::Halted) {
        conditions.set(HALTED, true, "DatabaseHaltedSuccessfully", "");
    }
    if outcome.paused {
        conditions.set(PAUSED, true, "Paused", "no rollout step is taken until `kubectl holdfast resume`");
    }
}

/// What a database with no data waits for. A restore or an import takes as long as it takes, whatever the rollout makes of that.
fn restoration(outcome: &Outcome) -> Option<Issue> {
    if outcome.groups.iter().all(|group| healthy_primary(group).is_some()) {
        return None;
    }
    let words =
        |member: &Member, said: &Problem| format!("{}: {}", member.name, shorten(&said.message, LONGEST_REPORTED));
    let failure = |member: &Member| {
        let mut failures = [(RESTORE_FAILED, Reason::RestoreFailed), (IMPORT_FAILED, Reason::ImportFailed)].into_iter();
        failures.find_map(|(said, reason)| Some(Issue::new(reason, words(member, reported(member, said)?))))
    };
    let progress = |member: &Member| {
        let activity = member.report()?.activity.as_ref()?;
        let mut activities = [(RESTORING, Reason::Restoring), (IMPORTING, Reason::Importing)].into_iter();
        let (_, reason) = activities.find(|(said, _)| activity.reason == *said)?;
        Some(Issue::waiting(reason, words(member, activity)))
    };
    let blocker = outcome.backups.as_ref().and_then(|backups| backups.blocker.clone());
    blocker.or_else(|| members(outcome).find_map(failure)).or_else(|| members(outcome).find_map(progress))
}

fn backed_up(conditions: &mut Conditions, outcome: &Outcome) {
    match outcome.backups.as_ref().map(|backups| &backups.trouble) {
        Some(Some(trouble)) => conditions.set(BACKED_UP, false, &one_word(&trouble.reason), &trouble.message),
        Some(None) => {
            let message = format!("what can be restored ends at most {MAX_LAG_SECONDS} s ago");
            conditions.set(BACKED_UP, true, "Archiving", &message);
        }
        None => match &outcome.other_backups {
            Some(Ok(message)) => conditions.set(BACKED_UP, true, "SnapshotTaken", message),
            Some(Err(trouble)) => conditions.set(BACKED_UP, false, &trouble.reason, &trouble.message),
            None => {}
        },
    }
}

/// Conditions that are present only while they are true.
fn notices(conditions: &mut Conditions, outcome: &Outcome) {
    let own = outcome.issues.warnings.iter().map(|warning| (warning.reason.to_string(), warning.to_string()));
    let crowding = outcome
        .groups
        .iter()
        .filter(|group| !group.is_stateless())
        .filter_map(Observed::crowding)
        .map(|message| ("MembersShareNode".to_owned(), message));
    let all = own.chain(members(outcome).flat_map(warnings)).chain(crowding);
    let (reasons, messages): (Vec<_>, Vec<_>) = all.unzip();
    if let Some(first) = reasons.first() {
        conditions.set(DEGRADED, true, first, &sentences(&messages));
    }
    let with_volume = |state| {
        // Also from a member that is between restarts, as one with a full volume may be.
        let reports = members(outcome).filter_map(|member| Some((member, member.pod.as_ref()?.report.as_ref()?)));
        reports
            .filter(|(_, report)| report.volume == state)
            .map(|(member, _)| &*member.name)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let volumes =
        [(VolumeState::Full, "VolumeFull", "full"), (VolumeState::NearlyFull, VOLUME_NEARLY_FULL, "nearly full")];
    let mut volumes = volumes.into_iter().map(|(state, reason, words)| (with_volume(state), reason, words));
    if let Some((members, reason, words)) = volumes.find(|(members, ..)| !members.is_empty()) {
        let message = format!("the volume is {words} on {members}; raise {}", outcome.size_field);
        conditions.set(VOLUME_NEARLY_FULL, true, reason, &message);
    }
    if let Some(message) = outcome.groups.iter().find_map(Observed::waiting_drain) {
        conditions.set(DRAIN_WAITING, true, "MemberNotReady", &message);
    }
    if let Some(message) = outdated_agents(outcome) {
        conditions.set(AGENTS_OUTDATED, true, AGENTS_OUTDATED, &message);
    }
    if !outcome.issues.ignored.is_empty() {
        conditions.set(FIELDS_IGNORED, true, FIELDS_IGNORED, &sentences(&outcome.issues.ignored));
    }
}

/// The reason and the message of each warning that a member's agent gives, and of its error unless that stalls it.
fn warnings(member: &Member) -> impl Iterator<Item = (String, String)> {
    let reported = member.report().into_iter().flat_map(|report| report.warnings.iter().take(MOST_WARNINGS));
    let is_running = matches!(member.health, Some(Health::Healthy | Health::Recovering));
    let problem = member.problem.iter().filter(move |_| is_running);
    problem
        .chain(reported)
        .map(|it| (one_word(&it.reason), format!("{}: {}", member.name, shorten(&it.message, LONGEST_REPORTED))))
}

/// An image's name can be used again, so an agent that lacks a capability is outdated whatever its pod says.
fn outdated_agents(outcome: &Outcome) -> Option<String> {
    let mut pods: BTreeSet<&str> =
        outcome.groups.iter().flat_map(|group| &group.outdated_agents).map(String::as_str).collect();
    let mut waiting = Vec::new();
    for (capability, feature) in &outcome.issues.features {
        let lacks = |member: &&Member| member.report().is_some_and(|it| !it.capabilities.contains(capability));
        let lacking: Vec<&str> = members(outcome).filter(lacks).map(|member| &*member.name).collect();
        waiting.extend((!lacking.is_empty()).then_some(*feature));
        pods.extend(lacking);
    }
    let names = Vec::from_iter(pods).join(", ");
    let mut message =
        format!("{names} will get the current agent at the next restart; `kubectl holdfast restart` does it now");
    if !waiting.is_empty() {
        message += &format!(". These wait for it: {}", waiting.join("; "));
    }
    (!names.is_empty()).then_some(message)
}

fn sentences(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ")
}

fn reported<'a>(member: &'a Member, reason: &str) -> Option<&'a Problem> {
    member.report()?.problem.as_ref().filter(|problem| problem.reason == reason)
}

/// A reason may come from an agent or from the kubelet, and an event refuses one that is long.
fn one_word(reason: &str) -> String {
    let word: String = reason.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
    if word.is_empty() { "Unknown".into() } else { word }
}

fn member_status(member: &Member) -> MemberStatus {
    let report = member.report();
    let said = member.problem.as_ref().or_else(|| report?.problem.as_ref()).or_else(|| report?.activity.as_ref());
    let role = match report.map(|report| report.role) {
        _ if member.primary => "primary",
        _ if member.node().is_some() => "peer",
        Some(Role::Standby) => "standby",
        Some(Role::Arbiter) => "arbiter",
        Some(Role::Pooler) => "pooler",
        Some(Role::Router) => "router",
        None if member.is_healthy() => "standby",
        _ => "down",
    };
    MemberStatus {
        name: member.name.clone(),
        role: role.into(),
        ready: member.is_healthy(),
        node: member.pod.as_ref().and_then(|pod| pod.node.clone()),
        reason: said.map(|said| one_word(&said.reason)),
        message: said.map(|said| shorten(&said.message, LONGEST_REPORTED)),
    }
}

/// Those already listed stay, so that they outlast the pods that reported them.
fn failovers(listed: Vec<Failover>, observed: &Observed) -> Vec<Failover> {
    let reported = observed.members.iter().filter_map(Member::report).flat_map(|report| &report.handovers);
    let reported = reported.map(|handover| Failover {
        time: shorten(&handover.time, 40),
        from: observed.name_of(handover.from),
        to: observed.name_of(handover.to),
        cause: one_word(&handover.cause),
    });
    let all: BTreeSet<_> = listed.into_iter().chain(reported).collect();
    let older = all.len().saturating_sub(KEPT_FAILOVERS);
    all.into_iter().skip(older).collect()
}

//! Builds the member's report and live status.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_plan::election::{Mode, PrimaryChange, Record, Wait};
use holdfast_protocol::postgres::{CAPABILITIES, Config};
use holdfast_protocol::standby::{SourceLag, StandbyReport};
use holdfast_protocol::{Answer, Bundle, Handover, LiveStatus, Problem, Report, Role, reason};
use jiff::Timestamp;

use super::inputs::Inputs;
use super::readiness::Readiness;
use crate::clock::lasted;
use crate::pod::Pod;
use crate::postgres::messages::PrimaryState;
use crate::postgres::programs::Carried;

/// Elections and reconnections take moments. A wait is a problem only once it has lasted this long.
const PROBLEM_AFTER: Duration = Duration::from_secs(10);
/// A standby restarts in less than this.
const ALONE: Duration = Duration::from_secs(30);
/// Waits that are shorter are not worth a write.
const NOTEWORTHY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ReportBuilder {
    pub readiness: Readiness,
    alone_since: Option<Duration>,
    waiting_since: Option<Duration>,
    short_of_standbys_since: Option<Duration>,
}

impl ReportBuilder {
    /// `primary` is the latest from a primary, and when it came.
    pub fn build(
        &mut self,
        inputs: &Inputs,
        primary: Option<&(PrimaryState, Duration)>,
        answer: Option<Answer>,
    ) -> LiveStatus {
        let Inputs { now, pod, elector, observed, .. } = *inputs;
        let (state, record) = (elector.status().state, elector.record());
        self.readiness.update(inputs, primary);

        let mut report = Report {
            agent_version: crate::VERSION.into(),
            capabilities: CAPABILITIES.into(),
            role: if state.serving {
                Role::Primary
            } else if observed.is_standby {
                Role::Standby
            } else {
                Role::Down
            },
            primary_lost: record.is_some_and(|it| it.released.is_none() && state.refused >= it.epoch) && !state.claims,
            epoch: record.map_or(0, |record| record.epoch),
            bundle: observed.bundle.clone(),
            config: observed.config.clone(),
            pending_restart: observed.pending_restart.clone(),
            activity: observed.activity.clone(),
            problem: observed.problem.clone().or_else(|| self.readiness.problem()),
            warnings: observed.warnings.clone(),
            volume: observed.usage.state,
            volume_size: observed.usage.crowded_size(),
            data_format: record.and_then(|it| Carried::of(it.upgraded?.major)).map(|it| it.data_format.clone()),
            bypassed: record.map(|record| record.bypassed.clone()).unwrap_or_default(),
            handovers: record.iter().flat_map(|record| &record.history).map(handover).collect(),
            discarded_bytes: observed.discarded_bytes,
            answer,
            imported: observed.imported,
            ..Report::default()
        };
        let own_state = observed.primary_state.as_ref().filter(|_| state.serving);
        match own_state.zip(record) {
            Some((primary, record)) => self.add_standbys(&mut report, primary, record, inputs),
            None => (self.short_of_standbys_since, self.alone_since) = (None, None),
        }
        self.add_wait(&mut report, inputs);

        let lags = own_state.into_iter().flat_map(|primary| {
            primary.replayed.iter().map(|(ordinal, at)| (pod.name_of(*ordinal), primary.offset.saturating_sub(*at)))
        });
        LiveStatus {
            report,
            ready: state.serving || self.readiness.is_ready,
            position: observed.position.map(|position| position.offset),
            timeline: observed.position.map(|position| position.timeline),
            primary_position: own_state.or(primary.map(|(primary, _)| primary)).map(|primary| primary.offset),
            seconds_since_primary: primary.filter(|_| !state.serving).map(|(_, at)| now.saturating_sub(*at).as_secs()),
            lag_bytes: lags.collect(),
            lag_seconds: self.readiness.replay_lag.map(|lag| lag.as_secs()),
            counts: None,
            volume_used_bytes: observed.usage.used,
            volume_bytes: observed.usage.size(),
            restorable_until: None,
            slots: observed.slots.clone(),
            source: None,
            survey: observed.survey.clone(),
        }
    }

    fn add_standbys(&mut self, report: &mut Report, primary: &PrimaryState, record: &Record, inputs: &Inputs) {
        let is_current = |id: &u32| record.roster.volumes.contains_key(id) && !record.lagging.contains(id);
        report.members = record.members();
        report.streaming = primary.flushed.keys().copied().filter(is_current).collect();
        // A stricter rule is claimed only once it is known to be in force.
        report.acks = record.former.iter().map(|former| former.acks).fold(record.roster.acks, u32::min);
        if lasted(&mut self.alone_since, inputs.is_adaptive && record.is_alone(), inputs.now) > Some(ALONE) {
            let message = "no standby has every commit, so failover would wait for this member; bring a standby back";
            report.warnings.push(Problem::new(reason::PRIMARY_ALONE, message));
        }
        let present = primary.flushed.keys().filter(|id| record.roster.holders.contains(id)).count();
        if lasted(&mut self.short_of_standbys_since, present < record.roster.acks as usize, inputs.now)
            > Some(PROBLEM_AFTER)
        {
            let message = format!(
                "commits wait for {} of the standbys, and {present} can acknowledge them; bring one back, or set \
                 spec.streamingMode to Asynchronous",
                record.roster.acks
            );
            report.problem.get_or_insert(Problem::new(reason::COMMITS_BLOCKED, message));
        }
    }

    fn add_wait(&mut self, report: &mut Report, inputs: &Inputs) {
        let wait = inputs.elector.waits_for();
        let waited = lasted(&mut self.waiting_since, wait.is_some(), inputs.now);
        let Some(wait) = wait.filter(|_| waited > Some(NOTEWORTHY)) else { return };
        let mut explanation = explain(wait, inputs.pod);
        let needs_a_person = match wait {
            Wait::Members(_) => inputs.elector.record().is_some(),
            Wait::Votes(_) | Wait::Commits(_) | Wait::NoData | Wait::MixedData | Wait::Diverged => true,
            _ => false,
        };
        if needs_a_person && waited > Some(PROBLEM_AFTER) {
            explanation.message.push_str("; to go on regardless, run: kubectl holdfast promote --accept-data-loss");
            report.problem.get_or_insert(Problem::new(reason::FAILOVER_BLOCKED, explanation.message));
        } else {
            report.activity.get_or_insert(explanation);
        }
    }
}

/// Adds what a standby cluster says of its source, and what a source says of its halt.
pub fn add_source(live: &mut LiveStatus, inputs: &Inputs, mode: Mode, bundle: &Bundle<Config>) {
    let Inputs { elector, observed, .. } = inputs;
    if bundle.halting_since.is_some() {
        live.report.halt = observed.halt.clone().or(elector.status().state.claims.then(Default::default)).map(Box::new);
    }
    if mode == Mode::Primary {
        return;
    }
    let recorded = elector.record().and_then(|record| record.standby).map(|standby| standby.serial);
    let serial = recorded.max(bundle.standby.as_ref().map(|standby| standby.serial)).unwrap_or(0);
    let source = observed.source.clone().unwrap_or_default();
    live.report.standby =
        Some(Box::new(StandbyReport { serial, is_following: source.is_following, problem: source.problem }));
    live.source = observed.source.is_some().then(|| SourceLag {
        name: bundle.source().map(|source| source.name.clone()).unwrap_or_default(),
        is_following: source.is_following,
        bytes: source.lag_bytes,
        seconds: source.current_at.map(|time| Timestamp::now().duration_since(time).as_secs().max(0).unsigned_abs()),
    });
}

pub fn explain(wait: &Wait, pod: &Pod) -> Problem {
    let names = |ids: &BTreeSet<u32>| ids.iter().map(|id| pod.name_of(*id)).collect::<Vec<_>>().join(", ");
    let (reason, message) = match wait {
        Wait::Primary => ("WaitingForPrimary", "it has not heard from a primary that serves".into()),
        Wait::Lease => ("WaitingForApiServer", "it cannot reach the Lease, without which nobody can take over".into()),
        Wait::Members(ids) => {
            ("WaitingForMembers", format!("it must hear from {} to know whose data is latest", names(ids)))
        }
        Wait::Votes(ids) => {
            ("WaitingForVotes", format!("it cannot reach the primary, and {} may be keeping one alive", names(ids)))
        }
        Wait::Commits(ids) => {
            ("WaitingForCommits", format!("{} may hold acknowledged commits that it lacks", names(ids)))
        }
        Wait::BetterCandidate(id) => {
            ("WaitingForCandidate", format!("{} is better placed to take over", pod.name_of(*id)))
        }
        Wait::Position => ("WaitingForPosition", "the end of a member's WAL is not known yet".into()),
        Wait::NoData => ("WaitingForData", "there is no primary, and its volume lacks this database's data".into()),
        Wait::Unfit => ("WaitingForServer", "its server fails, or its volume is full, so it cannot take over".into()),
        Wait::MixedData => ("WaitingForDecision", "the members' volumes hold different databases".into()),
        Wait::Diverged => {
            ("WaitingForDecision", "the members' WAL has diverged; name the last primary with --to".into())
        }
    };
    Problem::new(reason, message)
}

fn handover(change: &PrimaryChange) -> Handover {
    let PrimaryChange { unix_seconds, epoch, from, to, cause } = *change;
    let time = Timestamp::from_second(unix_seconds).unwrap_or_default().to_string();
    Handover { time, epoch, from, to, cause: format!("{cause:?}") }
}

//! Builds the member's report and live status.

use std::time::Duration;

use holdfast_protocol::mongodb::reason::TOO_STALE;
use holdfast_protocol::mongodb::{Bundle, Member};
use holdfast_protocol::{Handover, LiveStatus, Problem, Report, Role, reason};

use super::feature_version::FeatureVersion;
use super::health::HealthTracker;
use super::view::{Peer, State, View};

/// The part of the status that comes from a server that answers.
pub fn build(view: &View, tracker: &HealthTracker, bundle: &Bundle, pod: &str, now: Duration) -> LiveStatus {
    let number = |host: &str| listed(bundle, host).map(|member| member.number);
    let seats = || view.configuration.seats.iter();
    let has_lost_majority = tracker.has_lost_majority(now);
    let is_streaming = |peer: &&Peer| {
        if has_lost_majority {
            return !peer.is_self && peer.state != State::Unreachable;
        }
        let awaits_vote = listed(bundle, &peer.host).is_some_and(|member| member.wanted && member.votes)
            && view.configuration.seat(&peer.host).is_none_or(|seat| !seat.votes);
        view.primary().is_some_and(|primary| primary.host != peer.host) && tracker.is_healthy(peer) && !awaits_vote
    };
    let mut report = Report {
        role: match view.state {
            State::Primary => Role::Primary,
            State::Secondary => Role::Standby,
            State::Arbiter => Role::Arbiter,
            _ => Role::Down,
        },
        leader: view.primary().filter(|primary| !primary.is_self).and_then(|primary| number(&primary.host)),
        data_format: view.feature_version.as_ref().map(FeatureVersion::data_format),
        epoch: view.term,
        primary_lost: tracker.has_lost_primary(now),
        members: seats().filter_map(|seat| number(&seat.host)).collect(),
        streaming: view.peers.iter().filter(is_streaming).filter_map(|peer| number(&peer.host)).collect(),
        bypassed: seats().filter(|seat| seat.bypassed).filter_map(|seat| number(&seat.host)).collect(),
        activity: activity(view, tracker),
        ..Report::default()
    };
    if view.is_too_stale {
        let message =
            format!("no member's oplog reaches back to where it stopped; run: kubectl holdfast rebuild {pod}");
        report.problem = Some(Problem::new(TOO_STALE, message));
    } else if has_lost_majority {
        let (answering, voters) = tracker.set(view, bundle).answering_voters();
        let message = format!(
            "{answering} of {voters} voters answer, which is too few to elect a primary; bring the others back, or if \
             they are lost for good, run: kubectl holdfast recover"
        );
        report.problem = Some(Problem::new(reason::FAILOVER_BLOCKED, message));
    }
    let position = view.own().map(|own| own.position).filter(|position| position.seconds > 0);
    let primary_seen = tracker.primary_seen.filter(|_| view.state != State::Primary);
    LiveStatus {
        report,
        ready: tracker.is_ready(),
        position: position.map(|position| position.timestamp()),
        timeline: position.map(|position| position.term.try_into().unwrap_or(0)),
        primary_position: tracker.primary_position,
        seconds_since_primary: primary_seen.map(|seen| now.saturating_sub(seen).as_secs()),
        lag_seconds: view.own().and_then(|own| view.lag(own)),
        ..LiveStatus::default()
    }
}

fn activity(view: &View, tracker: &HealthTracker) -> Option<Problem> {
    let (reason, message) = match view.state {
        State::Unconfigured => {
            ("WaitingForPrimary", "it has no configuration, and waits for the replica set to send one")
        }
        State::InitialSync => ("InitialSync", "it is copying the data from another member"),
        State::Recovering | State::Unreachable => ("Recovering", "it is applying the oplog, and serves no reads yet"),
        State::Rollback => ("RollingBack", "it is undoing writes that the primary does not have"),
        State::Removed => ("Removed", "its host is not in the replica set's configuration, or does not resolve yet"),
        _ if view.primary().is_none() => ("WaitingForPrimary", "it reaches no primary"),
        _ if !tracker.is_ready() => ("CatchingUp", "it is behind the primary"),
        _ => return None,
    };
    Some(Problem::new(reason, message))
}

/// How this member became the primary, after the member with the host `from`.
pub fn handover(view: &View, bundle: &Bundle, from: &str) -> Option<Handover> {
    let cause = match view.election_reason.as_str() {
        "stepUpRequestSkipDryRun" | "priorityTakeover" => "Switchover",
        _ if view.configuration.is_forced() => "Forced",
        // Only a new replica set has a first term.
        _ if view.term == 1 => "Reinitialized",
        _ => "Failover",
    };
    let (from, to) = (listed(bundle, from)?.number, listed(bundle, &view.own()?.host)?.number);
    let time = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default().to_string();
    (from != to).then(|| Handover { time, epoch: view.term, from, to, cause: cause.into() })
}

fn listed<'a>(bundle: &'a Bundle, host: &str) -> Option<&'a Member> {
    bundle.members.iter().find(|member| member.host == host)
}

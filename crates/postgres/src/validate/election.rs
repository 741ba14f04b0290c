//! `spec.leaderElection`. KubeDB counts in the ticks of its Raft library.

use std::time::Duration;

use holdfast_plan::election::Timing;
use holdfast_protocol::postgres::ElectionTiming;
use holdfast_runtime::findings::Findings;

use crate::api::spec::LeaderElectionSpec;

const FIELD: &str = "spec.leaderElection";
const DEFAULT_PERIOD: Duration = Duration::from_millis(300);

/// A value that cannot be honoured is not refused, because databases that have one are running.
pub fn timing(given: &LeaderElectionSpec, findings: &mut Findings) -> Option<ElectionTiming> {
    let field = |name: &str| format!("{FIELD}.{name}");
    const NO_TIMER: &str = "a switchover waits for no timer";
    findings.ignore_if_set(
        field("renewDeadlineSeconds"),
        &given.renew_deadline_seconds,
        "it is two thirds of the timeout",
    );
    findings.ignore_if_set(field("retryPeriodSeconds"), &given.retry_period_seconds, "heartbeatTick decides");
    findings.ignore_if_set(
        field("maximumLagBeforeFailover"),
        &given.maximum_lag_before_failover,
        "spec.streamingMode decides what a failover may lose",
    );
    findings.ignore_if_set(field("transferLeadershipInterval"), &given.transfer_leadership_interval, NO_TIMER);
    findings.ignore_if_set(field("transferLeadershipTimeout"), &given.transfer_leadership_timeout, NO_TIMER);

    let period = given
        .period
        .as_ref()
        .and_then(|text| findings.duration_or_ignore(&field("period"), text))
        .filter(|it| !it.is_zero());
    let counts = [
        ("electionTick", given.election_tick),
        ("heartbeatTick", given.heartbeat_tick),
        ("leaseDurationSeconds", given.lease_duration_seconds),
    ];
    let [election, heartbeat, lease] = counts.map(|(name, count)| {
        let count = u32::try_from(count?).map_err(|_| findings.ignore(field(name), "it is negative"));
        count.ok().filter(|count| *count > 0)
    });
    let ticks = |count: u32| period.unwrap_or(DEFAULT_PERIOD).saturating_mul(count);
    let timeout = match lease {
        Some(seconds) if period.is_none() && election.is_none() => Duration::from_secs(seconds.into()),
        _ => {
            findings.ignore_if_set(field("leaseDurationSeconds"), &lease, "period and electionTick decide");
            ticks(election.unwrap_or(10))
        }
    };
    period.map(drop).or(election.or(heartbeat).or(lease).map(drop))?;
    let timing = Timing::new(timeout, ticks(heartbeat.unwrap_or(1)));
    if timing.timeout() != timeout {
        let range = format!("{:?} to {:?}", Timing::SHORTEST_TIMEOUT, Timing::LONGEST_TIMEOUT);
        findings
            .ignore(FIELD, format!("a timeout of {timeout:?} is outside {range}, so {:?} applies", timing.timeout()));
    }
    if heartbeat.is_some_and(|count| ticks(count) != timing.heartbeat()) {
        findings.ignore(field("heartbeatTick"), format!("the nearest safe interval applies, {:?}", timing.heartbeat()));
    }
    let millis = |duration: Duration| duration.as_millis() as u64;
    Some(ElectionTiming { timeout: millis(timing.timeout()), heartbeat: millis(timing.heartbeat()) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kubedbs_fields_give_the_nearest_safe_timing() {
        for (given, want, ignored) in [
            (json!({}), None, 0),
            (json!({"period": "300ms", "electionTick": 10, "heartbeatTick": 1}), Some((3000, 300)), 0),
            (json!({"period": "1s", "electionTick": 20, "heartbeatTick": 5}), Some((20_000, 1000)), 1),
            (json!({"period": "1 second", "electionTick": -5}), None, 2),
            (json!({"period": "100ms"}), Some((3000, 100)), 1),
            (json!({"leaseDurationSeconds": 15, "renewDeadlineSeconds": 10}), Some((15_000, 300)), 1),
            (json!({"leaseDurationSeconds": 15, "electionTick": 20}), Some((6000, 300)), 1),
        ] {
            let mut findings = Findings::default();
            let got = timing(&serde_json::from_value(given.clone()).unwrap(), &mut findings);
            assert_eq!((got.map(|it| (it.timeout, it.heartbeat)), findings.ignored.len()), (want, ignored), "{given}");
        }
    }
}

//! What the status says of the shards and the balancer.

use std::collections::BTreeMap;

use holdfast_protocol::mongodb::sharding::{Balancer, ClusterReport, Remains, Stage};
use holdfast_reconciler::{Issue, Reason};

/// What remains to be done once every member is healthy. `shards` are by replica set, each with whether it is wanted.
pub fn unfinished(
    shards: &BTreeMap<String, (Stage, bool)>,
    report: Option<&ClusterReport>,
    is_upgrading: bool,
) -> Option<Issue> {
    let Some(report) = report else {
        return Some(Issue::waiting(Reason::WaitingForPrimary, "waiting for the config servers to list the shards"));
    };
    if let Some(refusal) = &report.refusal {
        return Some(Issue::new(Reason::ChangeRefused, refusal));
    }
    if is_upgrading || matches!(report.balancer, Balancer::Held | Balancer::Stopping) {
        let goal = if is_upgrading { "stop, as the servers' version changes" } else { "start again" };
        return Some(Issue::waiting(Reason::WaitingForBalancer, format!("waiting for the balancer to {goal}")));
    }
    let issues = shards.iter().filter_map(|(set, (stage, is_wanted))| match (stage, report.shards.get(set)) {
        (Stage::Serving, Some(None)) => None,
        (Stage::Removed, _) if !is_wanted => None,
        (Stage::Starting | Stage::Serving | Stage::Removed, _) => {
            Some(Issue::waiting(Reason::AddingShard, format!("waiting for the shard {set} to join the cluster")))
        }
        (_, Some(Some(remains))) => Some(draining(set, *stage, remains, report.balancer)),
        _ => Some(Issue::waiting(Reason::DrainingShard, format!("waiting for the shard {set} to leave the cluster"))),
    });
    issues.min_by_key(|issue| issue.temporary)
}

fn draining(set: &str, stage: Stage, remains: &Remains, balancer: Balancer) -> Issue {
    let Remains { chunks, jumbo_chunks, collections, databases } = *remains;
    let left = format!(
        "the shard {set} still has {chunks} chunks, {collections} unsharded collections and {databases} databases"
    );
    if chunks > 0 && balancer == Balancer::Stopped {
        let message = format!("{left}, and somebody has stopped the balancer; run sh.startBalancer()");
        return Issue::new(Reason::BalancerStopped, message);
    }
    if chunks > 0 && chunks == jumbo_chunks {
        let message =
            format!("{left}; those chunks are jumbo, so refine their shard keys, or move them with forceJumbo");
        return Issue::new(Reason::DrainingShard, message);
    }
    let way_back = if stage == Stage::Draining { "; raising spec.shardCount keeps it" } else { "" };
    Issue::waiting(Reason::DrainingShard, format!("{left}{way_back}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_that_cannot_end_by_itself_is_a_stall() {
        for (chunks, jumbo_chunks, balancer, want) in [
            (2, 1, Balancer::Running, (Reason::DrainingShard, true)),
            (1, 1, Balancer::Running, (Reason::DrainingShard, false)),
            (1, 0, Balancer::Stopped, (Reason::BalancerStopped, false)),
            (0, 0, Balancer::Stopped, (Reason::DrainingShard, true)),
        ] {
            let remains = Some(Remains { chunks, jumbo_chunks, collections: 0, databases: 1 });
            let report = ClusterReport { shards: [("db-1".into(), remains)].into(), balancer, ..Default::default() };
            let issue = unfinished(&[("db-1".into(), (Stage::Draining, false))].into(), Some(&report), false).unwrap();
            assert_eq!((issue.reason, issue.temporary), want, "{issue}");
        }
    }
}

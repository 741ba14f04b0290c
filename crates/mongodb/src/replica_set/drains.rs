//! Lets one member cluster drain at a time. Each has a budget of its own, which sees no member elsewhere.
//!
//! Budgets are open at rest, so that drains and autoscalers work without the operator. A cordon gives its cluster a turn,
//! which closes the others' budgets before the eviction that follows it; a member that is down keeps them closed.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_reconciler::Desired;
use holdfast_reconciler::annotations::DRAIN_TURNS;
use jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::quorum::ClusterVotes;

/// A drain asks again every few seconds. A node that is only cordoned must not hold up the other clusters for ever.
const TURN: SignedDuration = SignedDuration::from_mins(1);

/// When each cluster with a voter on a cordoned node got its turn, if it has had one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DrainSchedule(BTreeMap<String, Timestamp>);

impl DrainSchedule {
    /// Reads the resource's annotation, and asks for its next value.
    pub fn render(resource: &ObjectMeta, clusters: &[ClusterVotes], now: Timestamp, desired: &mut Desired) -> Self {
        let text = resource.annotations.as_ref().and_then(|annotations| annotations.get(DRAIN_TURNS));
        let stored = text.and_then(|text| serde_json::from_str(text).ok());
        let schedule = Self::next(stored.unwrap_or_default(), clusters, now);
        let text =
            (!schedule.0.is_empty()).then(|| serde_json::to_string(&schedule).expect("a schedule is plain data"));
        desired.annotations.insert(DRAIN_TURNS, text);
        if let Some((_, left)) = schedule.current(now) {
            desired.requeue_after(left);
        }
        schedule
    }

    fn next(mut self, clusters: &[ClusterVotes], now: Timestamp) -> Self {
        let cordoned = || clusters.iter().filter(|it| it.cordoned > 0).map(|it| &it.cluster);
        let all_up = clusters.iter().all(|it| it.down == 0);
        // Drains that have waited for a member would otherwise all go ahead as it returns.
        self.0
            .retain(|cluster, began| cordoned().any(|name| name == cluster) && (all_up || left(*began, now).is_some()));
        let is_free = all_up && self.current(now).is_none();
        let voting = clusters.iter().filter(|it| it.votes > 0).count();
        if let Some(waiting) =
            cordoned().find(|cluster| !self.0.contains_key(*cluster)).filter(|_| is_free && voting > 1)
        {
            self.0.insert(waiting.clone(), now);
        }
        self
    }

    /// Whose turn it is, and for how long yet.
    fn current(&self, now: Timestamp) -> Option<(&str, Duration)> {
        self.0.iter().find_map(|(cluster, began)| Some((cluster.as_str(), left(*began, now)?)))
    }

    /// Whether a drain may take one member of this cluster.
    pub fn admits(&self, clusters: &[ClusterVotes], cluster: &str, now: Timestamp) -> bool {
        let votes_here = clusters.iter().any(|it| it.cluster == cluster && it.votes > 0);
        let is_down_elsewhere = clusters.iter().any(|it| it.cluster != cluster && it.down > 0);
        !votes_here || !is_down_elsewhere && self.current(now).is_none_or(|(holder, _)| holder == cluster)
    }
}

/// Absent for a turn that has ended, or that lies further ahead than any two clocks differ.
fn left(began: Timestamp, now: Timestamp) -> Option<Duration> {
    let age = now.duration_since(began);
    (age.abs() < TURN).then(|| (TURN - age).unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cluster_drains_at_a_time_and_an_idle_cordon_holds_up_nobody_for_long() {
        let mut schedule = DrainSchedule::default();
        // A cluster's state is `-` well, `c` with a voter on a cordoned node, `d` with one down, or `b` both.
        for (case, second, states, want) in [
            ("at rest", 0, "---", "abc"),
            ("a cordon", 1, "-c-", "b"),
            ("another, before the first eviction shows", 2, "cc-", "b"),
            ("it shows", 3, "cd-", "b"),
            ("the member is slow to return", 200, "cd-", "b"),
            ("it is back, and two wait", 201, "c-c", "a"),
            ("that node was only cordoned", 261, "c-c", "c"),
            ("so was this", 321, "c-c", "abc"),
            ("a member is down, and a majority would remain", 400, "cdc", "b"),
            ("it is back, and drains may have started meanwhile", 401, "c-c", "a"),
            ("the first is under way", 402, "b-c", "a"),
            ("at rest again", 500, "---", "abc"),
        ] {
            let votes = |(state, name): (char, char)| {
                let [down, cordoned] = ["db", "cb"].map(|states| states.contains(state).into());
                ClusterVotes { cluster: name.into(), votes: 2, electable: 2, down, cordoned }
            };
            let clusters: Vec<_> = states.chars().zip('a'..).map(votes).collect();
            let now = Timestamp::from_second(second).unwrap();
            schedule = schedule.next(&clusters, now);
            assert_eq!(schedule.clone().next(&clusters, now), schedule, "{case}: a second look changes nothing");
            let open: String =
                clusters.iter().map(|it| &*it.cluster).filter(|it| schedule.admits(&clusters, it, now)).collect();
            assert_eq!(open, want, "{case}");
        }
        assert_eq!(schedule, DrainSchedule::default());
    }
}

//! Lets one member cluster drain at a time. Each has a budget of its own, which sees no member elsewhere.
//!
//! Budgets are open at rest, so that drains and autoscalers work without the operator. A cordon gives its cluster a turn,
//! which closes the others' budgets before the eviction that follows it; a member that is down keeps them closed.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_members::Turn;
use holdfast_members::marks::DRAIN_TURNS;
use holdfast_runtime::Result;
use holdfast_runtime::object::Kind;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::survival::Share;

/// A drain asks again every few seconds. A node that is only cordoned must not hold up the other clusters for ever.
const TURN: SignedDuration = SignedDuration::from_mins(1);

/// When each cluster with a voter on a cordoned node got its turn, if it has had one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turns(BTreeMap<String, Timestamp>);

impl Turns {
    /// Brings the record on the resource up to date.
    pub async fn ensure<K: Kind>(turn: &mut Turn<'_, K>, shares: &[Share]) -> Result<Self> {
        let stored = turn.object.annotations().get(DRAIN_TURNS).and_then(|text| serde_json::from_str(text).ok());
        let turns = Self::next(stored.unwrap_or_default(), shares, turn.now);
        let text = (!turns.0.is_empty()).then(|| serde_json::to_string(&turns)).transpose()?;
        turn.annotate(DRAIN_TURNS, text).await?;
        if let Some((_, left)) = turns.current(turn.now) {
            turn.look_again(left);
        }
        Ok(turns)
    }

    fn next(mut self, shares: &[Share], now: Timestamp) -> Self {
        let cordoned = || shares.iter().filter(|share| share.cordoned > 0).map(|share| &share.cluster);
        let is_whole = shares.iter().all(|share| share.down == 0);
        // Drains that have waited for a member would otherwise all go ahead as it returns.
        self.0.retain(|cluster, began| cordoned().any(|it| it == cluster) && (is_whole || left(*began, now).is_some()));
        let is_free = is_whole && self.current(now).is_none();
        let voting = shares.iter().filter(|share| share.votes > 0).count();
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
    pub fn admit(&self, shares: &[Share], cluster: &str, now: Timestamp) -> bool {
        let votes_here = shares.iter().any(|share| share.cluster == cluster && share.votes > 0);
        let is_down_elsewhere = shares.iter().any(|share| share.cluster != cluster && share.down > 0);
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
        let mut turns = Turns::default();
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
            let share = |(state, name): (char, char)| {
                let [down, cordoned] = ["db", "cb"].map(|states| states.contains(state).into());
                Share { cluster: name.into(), votes: 2, electable: 2, down, cordoned }
            };
            let shares: Vec<_> = states.chars().zip('a'..).map(share).collect();
            let now = Timestamp::from_second(second).unwrap();
            turns = turns.next(&shares, now);
            assert_eq!(turns.clone().next(&shares, now), turns, "{case}: a second look changes nothing");
            let open: String =
                shares.iter().map(|it| &*it.cluster).filter(|it| turns.admit(&shares, it, now)).collect();
            assert_eq!(open, want, "{case}");
        }
        assert_eq!(turns, Turns::default());
    }
}

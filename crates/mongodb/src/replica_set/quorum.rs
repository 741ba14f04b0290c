//! What the loss of a whole Kubernetes cluster would do.

use holdfast_protocol::mongodb::Bundle;
use holdfast_reconciler::{Issue, Observed, Reason};

use crate::layout::SetLayout;

/// The votes of one cluster's members.
#[derive(Clone, Debug, Default)]
pub struct ClusterVotes {
    pub cluster: String,
    pub votes: u32,
    pub electable: u32,
    /// The votes of its members that are not healthy.
    pub down: u32,
    /// The votes of its members on cordoned nodes.
    pub cordoned: u32,
}

/// Empty unless the set spans clusters.
pub fn votes<'a>(sets: impl Iterator<Item = &'a SetLayout>, bundle: &Bundle, observed: &Observed) -> Vec<ClusterVotes> {
    // A recovery has taken their votes away.
    let bypassed = |number| observed.primary_report().is_some_and(|report| report.bypassed.contains(&number));
    let clusters = sets.filter_map(|set| {
        let mut votes = ClusterVotes { cluster: set.cluster.clone()?, ..ClusterVotes::default() };
        for (ordinal, member) in set.listed_in(bundle).filter(|(_, it)| it.wanted && it.votes && !bypassed(it.number)) {
            votes.votes += 1;
            votes.electable += u32::from(member.priority > 0.0);
            votes.down += u32::from(!observed.member(set.group.member(ordinal)).is_some_and(|it| it.is_healthy()));
            votes.cordoned += u32::from(observed.is_on_cordoned_node(set.group.member(ordinal)));
        }
        Some(votes)
    });
    clusters.collect()
}

fn total(clusters: &[ClusterVotes], of: fn(&ClusterVotes) -> u32) -> u32 {
    clusters.iter().map(of).sum()
}

/// The clusters whose loss would leave a primary.
pub fn survivable(clusters: &[ClusterVotes]) -> Vec<String> {
    clusters.iter().filter(|it| survives(clusters, it)).map(|it| it.cluster.clone()).collect()
}

fn survives(clusters: &[ClusterVotes], lost: &ClusterVotes) -> bool {
    let votes = total(clusters, |it| it.votes);
    2 * (votes - lost.votes) > votes && total(clusters, |it| it.electable) > lost.electable
}

pub fn warning(clusters: &[ClusterVotes], field: &str) -> Option<Issue> {
    let fatal = clusters.iter().filter(|it| it.votes > 0 && !survives(clusters, it));
    let fatal: Vec<_> = fatal.map(|it| it.cluster.as_str()).collect();
    let votes: Vec<_> = clusters.iter().filter(|it| it.votes > 0).map(|it| it.votes.to_string()).collect();
    let message = format!(
        "{field}.clusterSpecList: with votes {}, losing {} would leave no primary; use three clusters, as in 2+2+1, and \
         let members of two of them be elected",
        votes.join("+"),
        fatal.join(" or ")
    );
    (!fatal.is_empty()).then(|| Issue::new(Reason::FatalCluster, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(votes: &[u32]) -> Vec<ClusterVotes> {
        let named = votes.iter().zip('a'..);
        named
            .map(|(&votes, name)| ClusterVotes {
                cluster: name.into(),
                votes,
                electable: votes,
                ..ClusterVotes::default()
            })
            .collect()
    }

    #[test]
    fn a_cluster_with_half_of_the_votes_is_fatal() {
        for (votes, want) in
            [(&[2, 2, 1][..], "abc"), (&[3, 2], "b"), (&[4, 3], "b"), (&[2, 2], ""), (&[3, 2, 1], "bc")]
        {
            let clusters = layout(votes);
            assert_eq!(survivable(&clusters).concat(), want, "{votes:?}");
            assert_eq!(warning(&clusters, "spec").is_none(), want.len() == votes.len());
        }
    }

    #[test]
    fn the_only_cluster_that_can_lead_is_fatal() {
        let mut clusters = layout(&[2, 2, 1]);
        (clusters[1].electable, clusters[2].electable) = (0, 0);
        assert!(warning(&clusters, "spec").unwrap().message.contains("with votes 2+2+1, losing a would"));
    }
}

//! What the loss of a whole Kubernetes cluster would do.

use holdfast_members::{Observed, Refusal};
use holdfast_protocol::mongodb::Bundle;

use crate::layout::Set;

/// One cluster's share of the votes.
#[derive(Clone, Debug, Default)]
pub struct Share {
    pub cluster: String,
    pub votes: u32,
    pub electable: u32,
    /// The votes of its members that are not healthy.
    pub down: u32,
    /// The votes of its members on cordoned nodes.
    pub cordoned: u32,
}

/// Empty unless the set spans clusters.
pub fn shares<'a>(sets: impl Iterator<Item = &'a Set>, bundle: &Bundle, observed: &Observed) -> Vec<Share> {
    // A recovery has taken their votes away.
    let bypassed = |number| observed.primarys_report().is_some_and(|report| report.bypassed.contains(&number));
    let shares = sets.filter_map(|set| {
        let mut share = Share { cluster: set.cluster.clone()?, ..Share::default() };
        for (ordinal, member) in set.listed_in(bundle).filter(|(_, it)| it.wanted && it.votes && !bypassed(it.number)) {
            share.votes += 1;
            share.electable += u32::from(member.priority > 0.0);
            share.down += u32::from(!observed.member(set.group.member(ordinal)).is_some_and(|it| it.is_healthy()));
            share.cordoned += u32::from(observed.is_on_cordoned_node(set.group.member(ordinal)));
        }
        Some(share)
    });
    shares.collect()
}

fn total(shares: &[Share], of: fn(&Share) -> u32) -> u32 {
    shares.iter().map(of).sum()
}

pub fn survives(shares: &[Share], lost: &Share) -> bool {
    let votes = total(shares, |share| share.votes);
    2 * (votes - lost.votes) > votes && total(shares, |share| share.electable) > lost.electable
}

pub fn warning(shares: &[Share], field: &str) -> Option<Refusal> {
    let fatal = shares.iter().filter(|share| share.votes > 0 && !survives(shares, share));
    let fatal: Vec<_> = fatal.map(|share| share.cluster.as_str()).collect();
    let votes: Vec<_> = shares.iter().filter(|share| share.votes > 0).map(|share| share.votes.to_string()).collect();
    let message = format!(
        "{field}.clusterSpecList: with votes {}, losing {} would leave no primary; use three clusters, as in 2+2+1, and \
         let members of two of them be elected",
        votes.join("+"),
        fatal.join(" or ")
    );
    (!fatal.is_empty()).then(|| Refusal::new("FatalCluster", message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(votes: &[u32]) -> Vec<Share> {
        let named = votes.iter().zip('a'..);
        named
            .map(|(&votes, name)| Share { cluster: name.into(), votes, electable: votes, ..Share::default() })
            .collect()
    }

    #[test]
    fn a_cluster_with_half_of_the_votes_is_fatal() {
        for (votes, want) in
            [(&[2, 2, 1][..], "abc"), (&[3, 2], "b"), (&[4, 3], "b"), (&[2, 2], ""), (&[3, 2, 1], "bc")]
        {
            let shares = layout(votes);
            let survived: String = shares.iter().filter(|it| survives(&shares, it)).map(|it| &*it.cluster).collect();
            assert_eq!(survived, want, "{votes:?}");
            assert_eq!(warning(&shares, "spec").is_none(), want.len() == votes.len());
        }
    }

    #[test]
    fn the_only_cluster_that_can_lead_is_fatal() {
        let mut shares = layout(&[2, 2, 1]);
        (shares[1].electable, shares[2].electable) = (0, 0);
        assert!(warning(&shares, "spec").unwrap().message.contains("with votes 2+2+1, losing a would"));
    }
}

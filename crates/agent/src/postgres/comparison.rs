//! In a standby cluster: how a member's WAL relates to that of the server which it is to follow. No I/O.
//!
//! Both logs may have been written under different elections, so timelines with one number are common here.

use crate::postgres::history::{Rejoin, Timeline};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// Theirs has all of ours.
    Continues,
    /// Ours has all of theirs, and more.
    Behind,
    Diverged(Divergence),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Divergence {
    /// Where the logs part.
    pub fork: u64,
    /// They have failed over past our timeline, as opposed to staying on an older one or a rival.
    pub is_superseded: bool,
    pub likeness: Likeness,
}

/// What would make `pg_rewind` take one log for the other. It goes by timelines' numbers and starts alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    None,
    /// Their last timelines have one number.
    Number,
    /// Both began a timeline of one number at the fork.
    Twins,
}

/// Each log is its lineage and its end.
pub fn compare((mine, end): (&[Timeline], u64), (theirs, their_end): (&[Timeline], u64)) -> Relation {
    let shared = mine.iter().enumerate().rev().find_map(|(at, own)| {
        theirs.iter().position(|their| is_same(own, their)).map(|their| (&mine[at + 1..], &theirs[their + 1..]))
    });
    let Some((own_rest, their_rest)) = shared else {
        return Relation::Diverged(Divergence { fork: 0, is_superseded: false, likeness: Likeness::None });
    };
    let (own_next, their_next) = (own_rest.first(), their_rest.first());
    let (left, they_left) = (own_next.map_or(end, |it| it.start), their_next.map_or(their_end, |it| it.start));
    if own_next.is_none() && left <= they_left {
        Relation::Continues
    } else if their_next.is_none() && they_left <= left {
        Relation::Behind
    } else {
        let last = |lineage: &[Timeline]| lineage.last().map(|timeline| timeline.id);
        Relation::Diverged(Divergence {
            fork: left.min(they_left),
            is_superseded: last(theirs) > last(mine),
            likeness: match own_next.zip(their_next) {
                Some((own, their)) if (own.id, own.start) == (their.id, their.start) => Likeness::Twins,
                _ if last(theirs) == last(mine) => Likeness::Number,
                _ => Likeness::None,
            },
        })
    }
}

/// A history that came from backups has no terms.
fn is_same(one: &Timeline, other: &Timeline) -> bool {
    (one.id, one.start) == (other.id, other.start) && (one.term == other.term || one.term == 0 || other.term == 0)
}

/// A member's way back to a standby leader, which has the WAL from `oldest` on. One that is ahead just waits.
pub fn rejoin(relation: Relation, end: u64, oldest: u64) -> Rejoin {
    match relation {
        Relation::Continues if end < oldest => Rejoin::Copy(None),
        Relation::Continues | Relation::Behind => Rejoin::Follow,
        Relation::Diverged(Divergence { fork, .. }) if fork >= oldest.max(1) => Rejoin::Rewind(fork),
        Relation::Diverged(Divergence { fork, .. }) => Rejoin::Copy(Some(fork)),
    }
}

impl Divergence {
    /// WAL that came from the source, and that the source's own failover undid, goes without asking. Any other may hold
    /// commits that were acknowledged and are nowhere else.
    pub fn needs_consent(&self, has_joined: bool, source_was_restored: bool) -> bool {
        !has_joined || !self.is_superseded || source_was_restored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After the first timeline.
    fn lineage(later: &[(u32, u64, u64)]) -> Vec<Timeline> {
        [(1, 0, 0)].iter().chain(later).map(|&(id, start, term)| Timeline { id, start, term }).collect()
    }

    fn diverged(fork: u64, is_superseded: bool, likeness: Likeness) -> Relation {
        Relation::Diverged(Divergence { fork, is_superseded, likeness })
    }

    #[test]
    fn a_log_continues_only_one_that_it_holds_whole() {
        use Relation::{Behind, Continues};
        for (case, mine, end, theirs, their_end, wanted) in [
            ("level", &[][..], 100, &[][..], 100, Continues),
            ("a source that lags", &[], 100, &[], 90, Behind),
            ("a planned cut-over", &[(2, 50, 1)], 100, &[(2, 50, 1), (3, 100, 900)], 500, Continues),
            ("a history without terms", &[(2, 50, 1)], 100, &[(2, 50, 0), (3, 100, 900)], 500, Continues),
            ("the old source, stopped", &[(2, 100, 900)], 200, &[], 100, Behind),
            ("the old source, running", &[(2, 100, 900)], 200, &[], 150, diverged(100, false, Likeness::None)),
            ("a failover undid our end", &[], 120, &[(2, 100, 2)], 500, diverged(100, true, Likeness::None)),
            (
                "rivals with one number",
                &[(2, 120, 2)],
                130,
                &[(2, 100, 900)],
                500,
                diverged(100, false, Likeness::Number),
            ),
            (
                "rivals from one point",
                &[(2, 100, 2)],
                130,
                &[(2, 100, 900)],
                500,
                diverged(100, false, Likeness::Twins),
            ),
        ] {
            assert_eq!(compare((&lineage(mine), end), (&lineage(theirs), their_end)), wanted, "{case}");
        }
        assert_eq!(compare((&lineage(&[]), 9), (&lineage(&[(7, 50, 0)])[1..], 60)), diverged(0, false, Likeness::None));
    }

    #[test]
    fn a_member_takes_a_copy_only_where_it_must() {
        assert_eq!(rejoin(Relation::Continues, 100, 100), Rejoin::Follow);
        assert_eq!(rejoin(Relation::Continues, 100, 101), Rejoin::Copy(None));
        assert_eq!(rejoin(diverged(80, false, Likeness::Twins), 100, 80), Rejoin::Rewind(80));
        assert_eq!(rejoin(diverged(80, false, Likeness::None), 100, 90), Rejoin::Copy(Some(80)));
        assert_eq!(rejoin(diverged(0, false, Likeness::None), 100, 0), Rejoin::Copy(Some(0)));
    }

    #[test]
    fn only_what_the_sources_failover_undid_is_discarded_unasked() {
        let asks = |is_superseded, has_joined, was_restored| {
            Divergence { fork: 0, is_superseded, likeness: Likeness::None }.needs_consent(has_joined, was_restored)
        };
        assert!(!asks(true, true, false));
        assert!(asks(false, true, false) && asks(true, false, false) && asks(true, true, true));
    }
}

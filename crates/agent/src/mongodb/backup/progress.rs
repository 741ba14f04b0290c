//! How far the set has come, and who has lately been heard, as one member knows it.

use anyhow::{Context, Result};
use mongodb::bson::{Document, doc};

use super::oplog::OpTime;
use crate::mongodb::configuration::Configuration;
use crate::mongodb::session::{Session, documents, integer, text};
use crate::mongodb::view::State;

/// Heartbeats are at most 2 s apart.
const SILENT_AFTER_MILLIS: i64 = 5000;

/// Times are in milliseconds since 1970, by the server's clock.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub state: State,
    pub term: i64,
    pub now: i64,
    pub applied: OpTime,
    /// No rollback undoes this.
    pub committed: OpTime,
    pub committed_at: i64,
    pub others: Vec<Other>,
}

#[derive(Clone, Debug, Default)]
pub struct Other {
    pub host: String,
    pub state: State,
    pub applied: OpTime,
    /// When it last answered, unless it has failed to since.
    pub heard: Option<i64>,
}

impl Progress {
    pub async fn read(session: &Session) -> Result<Self> {
        let status = session.ask(doc! { "replSetGetStatus": 1, "initialSync": 0 }).await?;
        let optimes = status.get_document("optimes").context("the server names no position")?;
        let time = |document: &Document, key| document.get_datetime(key).ok().map(|time| time.timestamp_millis());
        let other = |member: &Document| Other {
            host: text(member, "name").into(),
            state: State::of(integer(member, "state")),
            applied: OpTime::at(member, "optime").unwrap_or_default(),
            heard: time(member, "lastHeartbeat").filter(|_| integer(member, "health") == Some(1)),
        };
        let others = documents(&status, "members").filter(|member| !member.get_bool("self").unwrap_or(false));
        Ok(Self {
            state: State::of(integer(&status, "myState")),
            term: integer(&status, "term").unwrap_or(0),
            now: time(&status, "date").context("the server names no time")?,
            applied: OpTime::at(optimes, "appliedOpTime").unwrap_or_default(),
            committed: OpTime::at(optimes, "lastCommittedOpTime").unwrap_or_default(),
            committed_at: time(optimes, "lastCommittedWallTime").unwrap_or(0),
            others: others.map(other).collect(),
        })
    }

    fn answering(&self) -> impl Iterator<Item = &Other> {
        self.others.iter().filter(|other| other.heard.is_some_and(|heard| self.now - heard < SILENT_AFTER_MILLIS))
    }

    /// Another member.
    pub fn primary(&self) -> Option<&Other> {
        self.answering().find(|other| other.state == State::Primary)
    }

    /// The last moment at which no other member can have been elected.
    fn backed_at(&self, configuration: &Configuration) -> Option<i64> {
        let voters = self.others.iter().filter(|other| votes(configuration, other));
        let mut times: Vec<i64> = voters.filter_map(|other| other.heard).chain([self.now]).collect();
        times.sort_unstable_by(|a, b| b.cmp(a));
        times.get(majority(configuration) - 1).copied()
    }

    pub fn is_backed(&self, configuration: &Configuration) -> bool {
        self.backed_at(configuration).is_some_and(|time| self.now - time < SILENT_AFTER_MILLIS)
    }

    /// On the primary: what was acknowledged before this time is committed. It moves on in an idle set too.
    pub fn settled_at(&self, configuration: &Configuration) -> i64 {
        let idle_until = self.backed_at(configuration).filter(|_| self.committed == self.applied);
        idle_until.unwrap_or(0).max(self.committed_at)
    }

    /// Whether majority writes go on while this member takes none.
    pub fn can_be_spared(&self, configuration: &Configuration) -> bool {
        let holds_data = |other: &&Other| matches!(other.state, State::Primary | State::Secondary);
        let writers = self.answering().filter(holds_data).filter(|other| votes(configuration, other));
        let able = configuration.seats.iter().filter(|seat| seat.votes && !seat.arbiter).count();
        self.state != State::Primary && writers.count() >= majority(configuration).min(able)
    }
}

fn votes(configuration: &Configuration, other: &Other) -> bool {
    configuration.seat(&other.host).is_some_and(|seat| seat.votes)
}

fn majority(configuration: &Configuration) -> usize {
    configuration.seats.iter().filter(|seat| seat.votes).count() / 2 + 1
}

#[cfg(test)]
pub mod tests {
    use holdfast_plan::replica_set::MemberConfig;

    use super::*;
    use State::*;

    /// At 100 s, with each other voter's state and the second at which it was heard.
    pub fn set(state: State, others: &[(State, Option<i64>)]) -> (Progress, Configuration) {
        let others = others.iter().zip(1..).map(|(&(state, heard), number): (_, u32)| Other {
            host: number.to_string(),
            state,
            heard: heard.map(|second| second * 1000),
            ..Other::default()
        });
        let progress = Progress { state, now: 100_000, others: others.collect(), ..Progress::default() };
        let seat =
            |host: &str, arbiter| MemberConfig { host: host.into(), votes: true, arbiter, ..MemberConfig::default() };
        let mut configuration = Configuration::default();
        let seats = progress.others.iter().map(|other| seat(&other.host, other.state == Arbiter));
        configuration.seats = seats.chain([seat("me", false)]).collect();
        (progress, configuration)
    }

    #[test]
    fn an_idle_primary_vouches_only_for_the_time_that_a_majority_backed_it() {
        for (case, others, want) in [
            ("alone", vec![], 100),
            ("one of two answers", vec![(Secondary, Some(99)), (Unreachable, None)], 99),
            ("cut off", vec![(Secondary, Some(92)), (Secondary, Some(91))], 92),
            ("given up on both", vec![(Unreachable, None), (Unreachable, None)], 80),
        ] {
            let (mut progress, configuration) = set(Primary, &others);
            progress.committed_at = 80_000;
            assert_eq!(progress.settled_at(&configuration), want * 1000, "{case}");
            progress.applied.position = 1;
            assert_eq!(progress.settled_at(&configuration), 80_000, "{case}, with a write that no majority has");
        }
    }

    #[test]
    fn a_member_is_spared_only_if_the_others_make_a_majority_with_data() {
        let primary = (Primary, Some(99));
        for (case, state, others, want) in [
            ("one of three", Secondary, vec![primary, (Secondary, Some(99))], true),
            ("one of two", Secondary, vec![primary], false),
            ("beside an arbiter", Secondary, vec![primary, (Arbiter, Some(99))], false),
            ("the third is silent", Secondary, vec![primary, (Secondary, Some(90))], false),
            ("the third is copying", Secondary, vec![primary, (InitialSync, Some(99))], false),
            ("the primary", Primary, vec![(Secondary, Some(99)); 2], false),
        ] {
            let (progress, configuration) = set(state, &others);
            assert_eq!(progress.can_be_spared(&configuration), want, "{case}");
        }
    }
}

//! The replica set as the pod's own server sees it.

use mongodb::bson::{Document, Timestamp, doc};

use super::configuration::Configuration;
use super::feature_version::FeatureVersion;
use super::session::{Failure, Session, documents, integer, text};

const NOT_IN_CONFIGURATION: i64 = 93;
const NO_CONFIGURATION: i64 = 94;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    Unconfigured,
    Primary,
    Secondary,
    Arbiter,
    InitialSync,
    Recovering,
    Rollback,
    Removed,
    /// A peer that does not answer.
    #[default]
    Unreachable,
}

/// With the server's number and name for each.
const STATES: [(State, i64, &str); 8] = [
    (State::Unconfigured, 0, "STARTUP"),
    (State::Primary, 1, "PRIMARY"),
    (State::Secondary, 2, "SECONDARY"),
    (State::Recovering, 3, "RECOVERING"),
    (State::InitialSync, 5, "STARTUP2"),
    (State::Arbiter, 7, "ARBITER"),
    (State::Rollback, 9, "ROLLBACK"),
    (State::Removed, 10, "REMOVED"),
];

impl State {
    pub fn of(code: Option<i64>) -> Self {
        STATES.iter().find(|known| Some(known.1) == code).map_or(Self::Unreachable, |known| known.0)
    }

    pub fn code(self) -> (i64, &'static str) {
        STATES.iter().find(|known| known.0 == self).map_or((8, "DOWN"), |known| (known.1, known.2))
    }
}

/// The last operation that a member has applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub term: i64,
    pub seconds: u32,
    pub increment: u32,
}

impl Position {
    pub fn timestamp(self) -> u64 {
        (u64::from(self.seconds) << 32) | u64::from(self.increment)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub host: String,
    pub is_self: bool,
    pub state: State,
    pub position: Position,
    pub configuration_version: i64,
}

#[derive(Clone, Debug, Default)]
pub struct View {
    pub state: State,
    pub term: u64,
    /// The members of its configuration, itself among them.
    pub peers: Vec<Peer>,
    pub configuration: Configuration,
    pub feature_version: Option<FeatureVersion>,
    pub is_too_stale: bool,
    /// On a primary: why it stood.
    pub election_reason: String,
}

impl View {
    /// `earlier` spares reading a configuration that has not changed.
    pub async fn read(session: &Session, earlier: Option<&Self>) -> Result<Self, Failure> {
        let status = match session.ask(doc! { "replSetGetStatus": 1, "initialSync": 0 }).await {
            Err(Failure::Refused { code: NO_CONFIGURATION, .. }) => return Ok(Self::bare(State::Unconfigured)),
            Err(Failure::Refused { code: NOT_IN_CONFIGURATION, .. }) => return Ok(Self::bare(State::Removed)),
            status => status?,
        };
        let own = documents(&status, "members").find(|member| member.get_bool("self").unwrap_or(false));
        let stamp =
            own.map(|own| (integer(own, "configVersion").unwrap_or(0), integer(own, "configTerm").unwrap_or(-1)));
        let configuration = match earlier.filter(|earlier| Some(earlier.configuration.stamp()) == stamp) {
            Some(earlier) => earlier.configuration.clone(),
            None => Configuration::read(session).await?,
        };
        let state = State::of(integer(&status, "myState"));
        // Other members report the version that an empty server starts with.
        let holds_data = matches!(state, State::Primary | State::Secondary | State::Recovering | State::Rollback);
        let election = status.get_document("electionCandidateMetrics");
        Ok(Self {
            state,
            term: integer(&status, "term").and_then(|term| term.try_into().ok()).unwrap_or(0),
            peers: documents(&status, "members").map(peer).collect(),
            configuration,
            feature_version: if holds_data { FeatureVersion::read(session).await? } else { None },
            is_too_stale: status.get_bool("tooStale").unwrap_or(false),
            election_reason: election.map(|it| text(it, "lastElectionReason").into()).unwrap_or_default(),
        })
    }

    fn bare(state: State) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn own(&self) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.is_self)
    }

    pub fn peer(&self, host: &str) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.host == host)
    }

    /// For a moment after an election, what was last heard of the old primary still says that it is one.
    pub fn primary(&self) -> Option<&Peer> {
        self.peers.iter().filter(|peer| peer.state == State::Primary).max_by_key(|peer| (peer.is_self, peer.position))
    }

    /// In seconds. It is unknown without a primary, and for a member that holds no data.
    pub fn lag(&self, peer: &Peer) -> Option<u64> {
        let primary = self.primary().filter(|_| peer.position.seconds > 0)?;
        Some(primary.position.seconds.saturating_sub(peer.position.seconds).into())
    }
}

fn peer(member: &Document) -> Peer {
    let position = member.get_document("optime").ok().and_then(|optime| {
        let Timestamp { time, increment } = optime.get_timestamp("ts").ok()?;
        Some(Position { term: integer(optime, "t")?, seconds: time, increment })
    });
    Peer {
        host: text(member, "name").into(),
        is_self: member.get_bool("self").unwrap_or(false),
        state: State::of(integer(member, "state").filter(|_| integer(member, "health") != Some(0))),
        position: position.unwrap_or_default(),
        configuration_version: integer(member, "configVersion").unwrap_or(0),
    }
}

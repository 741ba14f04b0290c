//! The replica set's configuration, between the planner's seats and the server's documents.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_plan::replica_set::{self, Listed, MemberConfig};
use holdfast_protocol::mongodb::sharding::ClusterRole;
use holdfast_protocol::mongodb::{Bundle, Config};
use mongodb::bson::{Bson, Document, doc};

use super::session::{Failure, Session, documents, integer, number, text};

/// Kept in the configuration, so that every later primary knows it.
const BYPASSED_TAG: &str = "holdfastBypassed";
/// A server waits this long for the previous configuration to commit, and then for the new one to spread.
const TO_COMMIT: Duration = Duration::from_secs(5);
/// Longer than a server waits for a silent member before it refuses.
const DEADLINE: Duration = Duration::from_secs(20);
const ELECTION_TIMEOUT: &str = "electionTimeoutMillis";
const STOCK_ELECTION_TIMEOUT: i64 = 10_000;
const HEARTBEATS_PER_TIMEOUT: i64 = 4;

#[derive(Clone, Debug, Default)]
pub struct Configuration {
    pub seats: Vec<MemberConfig>,
    /// Whatever is not about members stays as it is.
    document: Document,
}

impl Configuration {
    pub async fn read(session: &Session) -> Result<Self, Failure> {
        let reply = session.ask(doc! { "replSetGetConfig": 1 }).await?;
        let document = reply.get_document("config").cloned().unwrap_or_default();
        Ok(Self { seats: documents(&document, "members").map(seat).collect(), document })
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn version(&self) -> i64 {
        integer(&self.document, "version").unwrap_or(0)
    }

    /// The version and the term. A forced configuration has the term -1.
    pub fn stamp(&self) -> (i64, i64) {
        (self.version(), integer(&self.document, "term").unwrap_or(-1))
    }

    pub fn is_forced(&self) -> bool {
        self.stamp().1 == -1
    }

    pub fn seat(&self, host: &str) -> Option<&MemberConfig> {
        self.seats.iter().find(|seat| seat.host == host)
    }

    /// Fails if the configuration has changed since it was read.
    pub async fn replace(&self, session: &Session, seats: &[MemberConfig]) -> Result<(), Failure> {
        let command = doc! { "replSetReconfig": self.with(seats), "maxTimeMS": TO_COMMIT.as_millis() as i64 };
        let mut outcome = session.run("admin", command.clone(), DEADLINE).await;
        if alters_default_write_concern(&outcome) {
            tracing::info!("making majority the default write concern, as the change would alter the implicit one");
            session.ask(doc! { "setDefaultRWConcern": 1, "defaultWriteConcern": { "w": "majority" }, "writeConcern": { "w": 1 } }).await?;
            outcome = session.run("admin", command, DEADLINE).await;
        }
        match outcome {
            Err(Failure::Refused { message, .. }) if Self::read(session).await?.stamp() != self.stamp() => {
                Err(Failure::Transient(message))
            }
            outcome => outcome.map(drop),
        }
    }

    /// With the bundle's election timeout, if it has the server's default. One that was set by hand stays.
    pub fn retimed(&self, bundle: &Bundle) -> Option<Self> {
        let mut settings = self.document.get_document("settings").ok()?.clone();
        let timings =
            timings(bundle).filter(|_| integer(&settings, ELECTION_TIMEOUT) == Some(STOCK_ELECTION_TIMEOUT))?;
        settings.extend(timings);
        let mut retimed = self.clone();
        retimed.document.insert("settings", settings);
        Some(retimed)
    }

    pub async fn force(&self, session: &Session, seats: &[MemberConfig]) -> Result<(), Failure> {
        let command = doc! { "replSetReconfig": self.with(seats), "force": true };
        let mut outcome = session.run("admin", command.clone(), DEADLINE).await;
        // The loss of an arbiter does that. Only a primary could set a default, so the check is lifted instead.
        if alters_default_write_concern(&outcome) {
            let lift = |is_lifted| doc! { "setParameter": 1, "enableDefaultWriteConcernUpdatesForInitiate": is_lifted };
            session.ask(lift(true)).await?;
            outcome = session.run("admin", command, DEADLINE).await;
            let _ = session.ask(lift(false)).await;
        }
        outcome.map(drop)
    }

    fn with(&self, seats: &[MemberConfig]) -> Document {
        let mut document = self.document.clone();
        document.remove("term");
        document.insert("version", self.version() + 1);
        document.insert("members", entries(seats));
        document
    }
}

/// A set gets it when it is bootstrapped, and keeps it.
pub fn set_id(configuration: &Document) -> Option<String> {
    Some(configuration.get_document("settings").ok()?.get_object_id("replicaSetId").ok()?.to_hex())
}

fn alters_default_write_concern(outcome: &Result<Document, Failure>) -> bool {
    matches!(outcome, Err(Failure::Refused { message, .. }) if message.contains("setDefaultRWConcern"))
}

/// The server refuses unless every member answers, and none has a configuration or data.
pub async fn initiate(session: &Session, bundle: &Bundle, config: &Config) -> Result<(), Failure> {
    let members = entries(&replica_set::initial_members(&listed(bundle)));
    let mut document = doc! { "_id": &bundle.set, "members": members, "settings": timings(bundle).unwrap_or_default() };
    if config.cluster_role == Some(ClusterRole::ConfigServer) {
        document.insert("configsvr", true);
    }
    session.run("admin", doc! { "replSetInitiate": document }, DEADLINE).await.map(drop)
}

fn timings(bundle: &Bundle) -> Option<Document> {
    let timeout = i64::from(bundle.election_timeout_millis?);
    let interval = timeout / HEARTBEATS_PER_TIMEOUT;
    // A new primary takes no write until each member has answered a heartbeat or timed out, by default after 10 s.
    let patience = (interval / 1000).max(1);
    Some(doc! { ELECTION_TIMEOUT: timeout, "heartbeatIntervalMillis": interval, "heartbeatTimeoutSecs": patience })
}

pub fn listed(bundle: &Bundle) -> Vec<Listed> {
    let members = bundle.members.iter().cloned().map(|member| Listed {
        wanted: member.wanted,
        seat: MemberConfig {
            id: member.number,
            host: member.host,
            arbiter: member.arbiter,
            votes: member.votes,
            priority: member.priority,
            tags: member.tags,
            horizons: member.horizons,
            bypassed: false,
        },
    });
    members.collect()
}

fn seat(entry: &Document) -> MemberConfig {
    let map = |key| -> BTreeMap<String, String> {
        let pairs = entry.get_document(key).ok().into_iter().flatten();
        pairs.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect()
    };
    let mut tags = map("tags");
    MemberConfig {
        id: integer(entry, "_id").unwrap_or(0) as u32,
        host: text(entry, "host").into(),
        arbiter: entry.get_bool("arbiterOnly").unwrap_or(false),
        votes: integer(entry, "votes") != Some(0),
        priority: entry.get("priority").and_then(number).unwrap_or(1.0),
        bypassed: tags.remove(BYPASSED_TAG).is_some(),
        tags,
        horizons: map("horizons"),
    }
}

fn entries(seats: &[MemberConfig]) -> Vec<Document> {
    let map = |pairs: &BTreeMap<String, String>| -> Document {
        pairs.iter().map(|(name, value)| (name.clone(), Bson::from(value))).collect()
    };
    let entry = |seat: &MemberConfig| {
        let mut tags = map(&seat.tags);
        if seat.bypassed {
            tags.insert(BYPASSED_TAG, "true");
        }
        let mut entry = doc! {
            "_id": seat.id as i32,
            "host": &seat.host,
            "arbiterOnly": seat.arbiter,
            "votes": i32::from(seat.votes),
            "priority": seat.priority,
            "tags": tags,
        };
        if !seat.horizons.is_empty() {
            entry.insert("horizons", map(&seat.horizons));
        }
        entry
    };
    seats.iter().map(entry).collect()
}

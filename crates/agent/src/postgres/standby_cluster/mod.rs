//! What a standby cluster knows of its source, and what it concludes. The supervisor's standby leader acts on it.

pub mod lag;
pub mod promotion;
pub mod server;
pub mod settings;

use anyhow::Result;
use holdfast_protocol::backup::Backups;
use holdfast_protocol::postgres::Config;
use holdfast_protocol::source::Source;
use holdfast_protocol::standby::reason;
use holdfast_protocol::{Bundle, Problem};
use jiff::Timestamp;

use super::backup::archive::Archive;
use super::history::Timeline;

/// Where the source's WAL comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Server(Source),
    Backups(Backups),
}

/// One look at the source.
#[derive(Clone)]
pub struct SourceState {
    pub system: u64,
    pub major: u32,
    /// The end of its WAL.
    pub offset: u64,
    /// When that was so.
    pub time: Timestamp,
    pub log: Log,
}

#[derive(Clone)]
pub enum Log {
    Server { lineage: Vec<Timeline>, is_writable: bool },
    Archive(Box<Archive>),
}

impl Origin {
    pub fn of(bundle: &Bundle<Config>) -> Option<Self> {
        let source = bundle.source()?;
        if source.servers.is_empty() {
            bundle.backups.clone().filter(|backups| backups.restore.from.is_some()).map(Self::Backups)
        } else {
            Some(Self::Server(source.clone()))
        }
    }

    /// `known` spares the search for the source's history in the bucket.
    pub async fn inspect(self, known: Option<Box<Archive>>) -> Result<SourceState, Problem> {
        let (state, what): (Result<_>, _) = match &self {
            Self::Server(source) => {
                (server::inspect(source).await, format!("replicate from AppBinding {}", source.name))
            }
            Self::Backups(backups) => {
                let archive = match known {
                    Some(known) => known.refresh().await,
                    None => Archive::open(backups).await.map(|(archive, _)| archive),
                };
                (archive.map(SourceState::from), "read the source's backups".into())
            }
        };
        state.map_err(|error| Problem::new(reason::CONNECTION_FAILED, format!("it cannot {what}: {error:#}")))
    }
}

impl From<Archive> for SourceState {
    fn from(archive: Archive) -> Self {
        let Archive { system, major, .. } = archive;
        Self { system, major, offset: archive.head.end, time: archive.head.time, log: Log::Archive(Box::new(archive)) }
    }
}

impl SourceState {
    /// `own` is the lineage that it will be compared with.
    pub fn lineage(&self, own: &[Timeline]) -> Vec<Timeline> {
        match &self.log {
            Log::Server { lineage, .. } => lineage.clone(),
            Log::Archive(archive) => archive.lineage(own),
        }
    }

    /// `system` is that of the local data, if there is any.
    pub fn check(&self, major: u32, system: Option<u64>) -> Result<(), Problem> {
        if self.major != major {
            let message = format!(
                "the source runs Postgres {0} and this database {major}, and replication needs the same major version; \
                 follow it with a database whose spec.version is {0}.x",
                self.major
            );
            return Err(Problem::new(reason::VERSION_MISMATCH, message));
        }
        let Some(system) = system.filter(|system| *system != self.system) else { return Ok(()) };
        let message = format!(
            "the source is another database: its system identifier is {}, and this one's is {system}. The data here is \
             kept; correct spec.remoteReplica or its AppBinding, or follow that source with a new database",
            self.system
        );
        Err(Problem::new(reason::IDENTIFIER_MISMATCH, message))
    }
}

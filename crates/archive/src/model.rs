//! What a history records, and the names of its objects. This is a stored format.

use holdfast_protocol::backup::Restore;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const ORIGIN: &str = "history";
pub const HEADS: &str = "heads";
pub const LOG: &str = "log";
pub const BASE_BACKUPS: &str = "copies";
pub const STARTED: &str = "started";
pub const MANIFEST: &str = "manifest";
pub const SECRETS: &str = "secrets";
pub const PART: &str = "part-";

/// Written once, before anything else in a history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub engine: String,
    /// The same for a database and for all that were restored from it.
    pub lineage: String,
    /// The lineages that the database had before major upgrades.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<String>,
    pub created: Timestamp,
    pub key_id: Option<String>,
    /// What the database's manifest asked for then.
    pub restore: Restore,
}

/// The part of the WAL or oplog that one primary wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub id: u64,
    pub start: u64,
}

/// How far a primary has archived its WAL or oplog. Each branch has its own, so a deposed primary overwrites nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// Oldest first, and its own last.
    pub branches: Vec<Branch>,
    /// The WAL or oplog from here to `end` was archived without a break.
    pub since: u64,
    pub end: u64,
    /// Every write that was acknowledged before this is before `end`.
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chunk {
    pub start: u64,
    pub end: u64,
    pub branch: u64,
    /// As in [`Head`], to the millisecond.
    pub time: Timestamp,
}

/// What a base backup needs of the WAL or oplog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub start: u64,
    /// The data is whole once the WAL or oplog has been replayed to here, on `branch`.
    pub end: u64,
    pub branch: u64,
    /// The server's version.
    pub server: String,
    /// The ids of the operations across shards that were under way, whose start the oplog after it does not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<String>,
}

/// Written last, once the bucket has all that the base backup needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub id: String,
    pub extent: Extent,
    pub started: Timestamp,
    /// The first moment that it can restore.
    pub finished: Timestamp,
    pub parts: u64,
    pub bytes: u64,
    pub stored_bytes: u64,
    /// Present if it carries secrets: their digest under the key.
    pub secrets: Option<String>,
}

impl Head {
    pub fn branch(&self) -> u64 {
        self.branches.last().map_or(0, |branch| branch.id)
    }

    pub fn name(&self) -> String {
        format!("{HEADS}/{:016x}", self.branch())
    }

    /// Whether the base backup's WAL or oplog has been archived.
    pub fn covers(&self, extent: &Extent) -> bool {
        self.since <= extent.start && extent.end <= self.end && is_on(&self.branches, extent)
    }
}

/// Where the WAL or oplog leaves this branch, if it takes it at all.
pub fn left_at(branches: &[Branch], id: u64) -> Option<u64> {
    let at = branches.iter().position(|branch| branch.id == id)?;
    Some(branches.get(at + 1).map_or(u64::MAX, |next| next.start))
}

/// A base backup is useless if it holds writes that a failover undid.
pub fn is_on(branches: &[Branch], extent: &Extent) -> bool {
    left_at(branches, extent.branch).is_some_and(|left| extent.end <= left)
}

impl Chunk {
    pub fn name(&self) -> String {
        format!("{LOG}/{:016x}-{:016x}-{:016x}-{}", self.branch, self.start, self.end, self.time.as_millisecond())
    }

    pub fn parse(name: &str) -> Option<Self> {
        let mut fields = name.strip_prefix(LOG)?.strip_prefix('/')?.split('-');
        let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
        let (branch, start, end) = (number()?, number()?, number()?);
        let chunk = Self { start, end, branch, time: Timestamp::from_millisecond(fields.next()?.parse().ok()?).ok()? };
        (start < end && chunk.name() == name).then_some(chunk)
    }
}

pub fn in_base_backup(id: &str, file: &str) -> String {
    format!("{BASE_BACKUPS}/{id}/{file}")
}

pub fn part_name(id: &str, number: u64) -> String {
    in_base_backup(id, &format!("{PART}{number:08}"))
}

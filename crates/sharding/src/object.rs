//! What identifies a sharded object, and the little that is kept of it.

use std::sync::Arc;

use crate::handoff::Labels;
use crate::placement::Key;

/// A kind, numbered by the worker.
pub type KindId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: KindId,
    /// `namespace/name`, where the namespace may be empty.
    pub path: Arc<str>,
}

/// An object as a watch showed it.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub key: Key,
    /// None of its kind's paths exists on it, so its name stands in for its key.
    pub keyless: bool,
    pub version: u64,
    pub labels: Labels,
}

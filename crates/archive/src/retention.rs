//! What may be deleted. No I/O.

use jiff::{SignedDuration, Timestamp};

use crate::catalog::Catalog;
use crate::model::Chunk;

/// A base backup that is alive writes, or gives up, well within this.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(6);

/// The base backups must go before the WAL or oplog that they need.
#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    pub base_backups: Vec<String>,
    pub chunks: Vec<Chunk>,
    pub heads: Vec<String>,
}

/// Every moment from `cutoff` on that can be restored stays so, and the newest usable base backup stays however old it
/// is.
pub fn expired(catalog: &Catalog, cutoff: Timestamp, now: Timestamp) -> Expired {
    let usable = catalog.usable_base_backups();
    let anchor = usable.iter().rfind(|copy| copy.finished <= cutoff).or(usable.first());
    // While nothing can be restored, whatever there is may be all that a person has to work with.
    let Some(anchor) = anchor else {
        return Expired { base_backups: abandoned(catalog, now).collect(), ..Expired::default() };
    };
    let is_old = |time: Timestamp| time < cutoff.min(anchor.finished);
    let (old, kept): (Vec<_>, Vec<_>) = catalog.base_backups.iter().partition(|copy| is_old(copy.finished));
    let damaged = catalog.damaged.iter().filter(|(_, written, _)| is_old(*written)).map(|(id, ..)| id.clone());
    let needed = kept.iter().map(|copy| copy.extent.start).min().unwrap_or(0);
    let is_spent = |chunk: &&Chunk| chunk.end < needed && chunk.time < cutoff;
    Expired {
        base_backups: old
            .into_iter()
            .map(|copy| copy.id.clone())
            .chain(damaged)
            .chain(abandoned(catalog, now))
            .collect(),
        chunks: catalog.chunks.iter().filter(is_spent).copied().collect(),
        heads: catalog.old_heads.iter().filter(|head| is_old(head.time)).map(|head| head.name()).collect(),
    }
}

fn abandoned(catalog: &Catalog, now: Timestamp) -> impl Iterator<Item = String> {
    let unfinished = catalog.unfinished.iter();
    unfinished.filter(move |(_, written)| now.duration_since(*written) > ABANDONED_AFTER).map(|(id, _)| id.clone())
}

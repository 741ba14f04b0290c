//! Backups in a bucket, for any engine: base backups, and the archived WAL or oplog, for point-in-time recovery.
//!
//! `docs/reference/backup-format.md` describes the objects. What can be restored and what may be deleted are pure
//! functions of a [`Catalog`].

mod base_backup;
mod bucket;
mod catalog;
mod history;
mod incarnation;
mod model;
mod retention;
mod seal;
#[cfg(test)]
mod tests;

pub use base_backup::{BaseBackupWriter, PART_BYTES, read_base_backup, read_log};
pub use bucket::Bucket;
pub use catalog::{Catalog, Plan, RecoveryWindow, Step, newest, resume};
pub use history::{Damaged, History};
pub use incarnation::{Incarnation, choose, incarnations};
pub use model::{
    Branch, Chunk, Extent, Head, MANIFEST, Manifest, ORIGIN, Origin, SECRETS, STARTED, in_base_backup, is_on,
};
pub use retention::{Expired, expired};
pub use seal::{Key, open, open_secrets, seal, seal_secrets};

//! Backups in a bucket, for any engine: base copies, and a log of bytes between positions.
//!
//! `docs/reference/backup-format.md` describes the objects. What can be restored and what may be deleted are pure
//! functions of a [`Catalog`].

mod bucket;
mod catalog;
mod copy;
mod history;
mod model;
mod path;
mod retention;
mod seal;
#[cfg(test)]
mod tests;

pub use bucket::Bucket;
pub use catalog::{Catalog, Plan, Step, Window, newest, resume};
pub use copy::{CopyWriter, PART_BYTES, read_copy, read_log};
pub use history::{Damaged, History};
pub use model::{Branch, Chunk, Extent, Head, MANIFEST, Manifest, ORIGIN, Origin, SECRETS, STARTED, in_copy, is_on};
pub use path::{Life, choose, lives};
pub use retention::{Expired, expired};
pub use seal::{Key, open, open_secrets, seal, seal_secrets};

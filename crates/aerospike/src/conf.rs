//! `aerospike.conf`: how `aerospikeConfig` becomes the file, and which changes of it need a restart.

mod convert;
mod edition;
mod live;
mod merge;
#[cfg(test)]
mod tests;
mod tree;
mod words;

pub use convert::convert;
pub use edition::{NEEDS_ENTERPRISE, check_community};
pub use live::{Parted, is_live_change, is_same_layout, part};
pub use merge::merge;
pub use tree::{Line, Section};

/// The maps whose `type` goes in the header.
const TYPED: [&str; 3] = ["storage-engine", "index-type", "sindex-type"];

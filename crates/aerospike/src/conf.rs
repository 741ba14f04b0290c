//! `aerospike.conf`: how `aerospikeConfig` becomes the file, and which changes of it need a restart.

mod convert;
mod edition;
mod live;
mod merge;
mod placeholder;
#[cfg(test)]
mod tests;
mod tree;
mod words;

pub use convert::convert;
pub use edition::{NEEDS_ENTERPRISE, check_community};
pub use live::{SplitConfig, is_live_change, is_same_layout, split, split_without_factors};
pub use merge::merge;
pub use placeholder::{Lookup, placeholder_name};
pub use tree::{Line, Section};

/// The maps whose `type` goes in the header.
const TYPED: [&str; 3] = ["storage-engine", "index-type", "sindex-type"];

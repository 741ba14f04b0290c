//! Members' volumes: their sizes, what they hold, where they are, and the rebuild of those that are lost.

pub(crate) mod data_format;
pub(crate) mod locate;
pub(crate) mod location;
pub(crate) mod needs;
pub(crate) mod rebuilds;
mod sizes;

pub use self::sizes::unmanaged_claims;

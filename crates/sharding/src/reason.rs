//! The reasons of a `ShardConfiguration`'s conditions.

pub const FORBIDDEN: &str = "Forbidden";
pub const INVALID_REFERENCE: &str = "InvalidReference";
pub const INVALID_SPEC: &str = "InvalidSpec";
pub const KEY_MISSING: &str = "KeyMissing";
pub const LISTING: &str = "Listing";
pub const MOVING: &str = "Moving";
pub const NO_CONTROLLERS: &str = "NoControllers";
pub const NO_LIVE_OWNER: &str = "NoLiveOwner";
pub const NOT_FOUND: &str = "NotFound";
pub const NOT_SERVED: &str = "NotServed";
pub const REJECTED: &str = "Rejected";
pub const SETTLED: &str = "Settled";
pub const SIZES_DIFFER: &str = "SizesDiffer";
pub const TOO_MANY_SHARDS: &str = "TooManyShards";
pub const UNAVAILABLE: &str = "Unavailable";
pub const UNDONE: &str = "Undone";
pub const ZERO_REPLICAS: &str = "ZeroReplicas";

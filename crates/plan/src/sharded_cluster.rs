//! A sharded cluster: whose turn it is in a rollout, and the next change of its shards or its balancer.

mod shards;
mod turns;

pub use self::shards::{Balancer, Change, Cluster, Goal, Holdings, Listed, next};
pub use self::turns::{Order, Part, awaits_turn};

//! Pure decisions: the election, a major upgrade, the next change of a replica set, a sharded cluster or a rollout, and
//! whom a port turns away.

pub mod connections;
pub mod election;
pub mod pooler;
pub mod replica_set;
pub mod rollout;
pub mod sharded_cluster;
pub mod upgrade;

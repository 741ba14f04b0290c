//! Pure decisions: the election, a replica set's next configuration, the next rollout step and whom a port turns away.

pub mod connections;
pub mod election;
pub mod pooler;
pub mod replica_set;
pub mod rollout;

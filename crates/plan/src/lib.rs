//! Pure decisions: the election, a replica set's next configuration and the next rollout step.

pub mod election;
pub mod replica_set;
pub mod rollout;

//! Pure decisions: the election and the next rollout step.

pub mod election;
pub mod rollout;

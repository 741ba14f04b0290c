//! Pure decisions: the election and the next rollout step.

//! What database engines share: pods, volumes, certificates and rollouts.

//! Lets the replicas of a kube-rs operator share its objects, with no object in two replicas' hands at once.
//!
//! A `ShardConfiguration` with `spec.safeHandoff` gives each pod an index and labels each object with one.
//! [`Shard::run`] holds that index's Lease, and runs the controller once for each unbroken [`Term`]. The controller
//! watches [`Term::selector`] and wraps each reconcile in [`Term::guard`]. See `examples/greeter.rs`, and
//! `docs/reference/shard-protocol.md` for the protocol.

mod lease;
pub mod names;
mod shard;
mod term;

pub use shard::Shard;
pub use term::Term;

//! Helpers for tests that run inside the lab (`scripts/lab-test`).
//!
//! A test takes a [`Lab`], which gives it a namespace, and creates databases in it. Helpers panic when they fail,
//! unless they return a `Result` or an [`Output`]. A test that panics prints its namespace's state and logs.

mod add_ons;
pub mod aerospike;
mod audit;
pub mod backups;
pub mod bench;
mod command;
mod faults;
mod lab;
mod member;
pub mod mongodb;
mod objects;
pub mod postgres;
mod resource;
mod sharding;
pub mod simulated;
mod takeover;
mod wait;
mod write_log;
mod writes;

pub use audit::{Audit, AuditEvent};
pub use command::{Output, run};
pub use lab::{Lab, OPERATOR_NAMESPACE, client_from};
pub use member::Member;
pub use resource::{Incarnation, Resource, true_condition};
pub use wait::{holds_for, wait_for};
pub use writes::{Ack, Term, Writes};

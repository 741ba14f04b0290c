//! What the operator and the agents say to each other.
//!
//! Everything travels through Kubernetes objects, so RBAC authenticates it and the operator needs no route to a pod:
//!
//! | Direction | Carrier | Content |
//! | --- | --- | --- |
//! | to all agents of a database | a mounted Secret | [`Bundle`] |
//! | to one agent | pod annotations, read through the downward API | its configuration's revision, a [`Request`] |
//! | from one agent | an annotation on its pod, written when it changes | [`Report`] |
//! | from one agent, on demand | `GET /status` | [`LiveStatus`] |
//!
//! Agents outlive operator upgrades, so both sides ignore unknown fields, every later field has a default, and every
//! enum has a catch-all. [`VERSION`] rises only when that is not enough.

pub mod access;
pub mod aerospike;
pub mod backup;
mod bundle;
mod capability;
pub mod import;
pub mod layout;
pub mod mongodb;
pub mod pooler;
pub mod postgres;
mod problem;
mod report;
mod request;
mod secrets;
pub mod source;
pub mod standby;
pub mod tuning;
pub mod upgrade;

pub use bundle::{Bundle, Bundled};
pub use capability::Capability;
pub use problem::Problem;
pub use report::{Handover, LiveStatus, Report, Role, VolumeState, reason};
pub use request::{Action, Answer, Outcome, Request};
pub use secrets::{Sensitive, TlsFiles};

/// The version of these messages. An agent keeps its current bundle when offered one of a higher version.
pub const VERSION: u32 = 1;

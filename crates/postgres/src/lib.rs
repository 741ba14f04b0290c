//! The Postgres engine: its API and what it renders.

pub mod api;
mod changes;
mod commands;
mod deletion;
mod engine;
pub mod kubedb;
mod ops_request;
mod render;
pub mod status;
mod takeover;
mod unserved;
pub mod validate;

pub use render::{RESTART_SETTINGS, pod_template, selector};

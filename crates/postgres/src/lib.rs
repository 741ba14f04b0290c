//! The Postgres engine: its API and what it renders.

pub mod api;
pub mod status;
pub mod validate;

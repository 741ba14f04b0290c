//! The PgBouncer engine: its API and what it renders.

pub mod api;
mod engine;
mod ini;
mod render;
mod upstream;
mod validate;

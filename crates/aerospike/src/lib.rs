//! The Aerospike engine: its API and what it renders.

pub mod api;
mod commands;
mod conf;
mod deletion;
mod engine;
mod names;
mod node_id;
mod racks;
mod render;
mod status;
#[cfg(test)]
mod tests;
mod unserved;
pub mod validate;

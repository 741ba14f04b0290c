//! The Aerospike engine: its API and what it renders.

pub mod api;
mod conf;
pub mod controller;
mod preview;
mod render;
mod scale_in;
pub mod status;
#[cfg(test)]
mod tests;
pub mod validate;

pub use preview::{Preview, parts, preview};
pub use render::{files, pod_templates, selector};

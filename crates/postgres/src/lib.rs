//! The Postgres engine: its API and what it renders.

pub mod api;
pub mod controller;
mod preview;
mod render;
mod settings;
pub mod status;
pub mod validate;

pub use preview::{Preview, preview};
pub use render::{RESTART_SETTINGS, selector};
pub use settings::{Images, Settings};

/// On each database that Holdfast has accepted, until its deletion policy has been carried out.
pub const FINALIZER: &str = "holdfast.dev/database";

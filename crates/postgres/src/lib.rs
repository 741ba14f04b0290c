//! The Postgres engine: its API and what it renders.

pub mod api;
pub mod controller;
mod preview;
mod render;
pub mod status;
pub mod validate;

pub use holdfast_members::{FINALIZER, Images, Settings};
pub use preview::{Preview, preview};
pub use render::{RESTART_SETTINGS, pod_template, selector};

//! The MongoDB engine: replica sets, and the Ops Manager that stands on one.

pub mod model;

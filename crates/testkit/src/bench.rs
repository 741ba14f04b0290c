//! What benchmarks measure with.

pub mod audit;
pub mod process;
pub mod targets;

//! Breaks real databases while clients record every acknowledged write.

mod alone;
mod drift;
mod lab;
mod links;
mod matrix;
mod meddling;
mod pitfalls;
mod recovery;
mod scene;

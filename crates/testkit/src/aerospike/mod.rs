//! Aerospike clusters in the lab, with the official Python client.

mod client;
mod cluster;
mod images;
mod writer;

pub use client::python;
pub use cluster::{Cluster, manifest};
pub use images::{Images, Server};
pub use writer::Writer;

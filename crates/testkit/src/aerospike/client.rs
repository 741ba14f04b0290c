//! The official Python client.

pub(super) const CLIENT: &str = include_str!("client.py");

/// The Python that has the `aerospike` package.
pub fn python() -> String {
    format!("{}/aerospike/bin/python", std::env::var("LAB_TOOLS").expect("LAB_TOOLS is set inside the lab"))
}

//! The clock, and log lines in the server's format.

use std::time::{SystemTime, UNIX_EPOCH};

/// Orders the changes of all nodes, which share a machine's clock.
pub fn timestamp() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

pub fn log(level: &str, message: impl std::fmt::Display) {
    eprintln!("{} GMT: {level} (as): (stand-in:0) {message}", timestamp() / 1_000_000_000);
}

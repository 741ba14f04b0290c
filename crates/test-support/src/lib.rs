//! What the seeded tests share. Each is quick by default, and a failure names its seed.
//!
//! | Variable | Effect |
//! | --- | --- |
//! | `HOLDFAST_SIMULATION_SEEDS` | How many runs each simulation makes |
//! | `HOLDFAST_SOAK_STEPS` | The least steps of each simulation. A parser gets a tenth as many inputs, and a kind a 200th. |
//!
//! A test that links this crate has its allocations counted.

#[cfg(feature = "api-server")]
pub mod api_server;
mod fuzzing;
mod manifests;
pub mod nonsense;
mod simulation;

use std::time::Instant;

pub use fuzzing::{fuzz, fuzz_text, fuzz_within};
pub use manifests::try_manifests;
pub use simulation::{simulate, step};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn soak_steps() -> u64 {
    variable("HOLDFAST_SOAK_STEPS").unwrap_or(0)
}

/// The test's own line in the output of `make soak`.
fn report(figures: &str, start: Instant) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    println!("soak: {figures} in {:.1} s: {test}", start.elapsed().as_secs_f64());
}

/// Says what was being tried if that panics.
fn naming<T>(case: impl Fn() -> String, work: impl FnOnce() -> T) -> T {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| panic!("failed on {:.3000}", case()))
}

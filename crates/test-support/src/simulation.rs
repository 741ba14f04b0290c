//! Running a simulation from one seed after another.

use std::cell::Cell;
use std::time::Instant;

use crate::{naming, report, soak_steps, variable};

thread_local! {
    static STEPS: Cell<u64> = const { Cell::new(0) };
}

/// Counts one step of the simulation that this thread runs.
pub fn step() {
    STEPS.set(STEPS.get() + 1);
}

/// Makes `quick` runs, or as many as the environment asks for. Returns how many it made.
pub fn simulate(quick: u64, mut run: impl FnMut(u64) -> Result<(), String>) -> u64 {
    let (seeds, steps) = (variable("HOLDFAST_SIMULATION_SEEDS").unwrap_or(quick), soak_steps());
    let (start, mut seed) = (Instant::now(), 0);
    STEPS.set(0);
    while seed < seeds || STEPS.get() < steps {
        naming(|| format!("seed {seed}"), || run(seed)).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        assert!(STEPS.get() > 0, "the simulation counts no steps");
        seed += 1;
    }
    report(&format!("{} steps of {seed} runs", STEPS.get()), start);
    seed
}

//! Figures, and the limits that they are held to.

use std::fmt;
use std::time::Duration;

/// The median and the worst of some measurements, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub worst: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = Duration>) -> Self {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort();
        Self { median: samples[samples.len() / 2].as_secs_f64(), worst: samples[samples.len() - 1].as_secs_f64() }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:5.2} / {:5.2}", self.median, self.worst)
    }
}

/// Collects misses, so that one does not hide the figures after it.
#[derive(Default)]
pub struct Targets {
    missed: Vec<String>,
}

impl Targets {
    pub fn at_most(&mut self, what: &str, measured: f64, limit: f64, unit: &str) {
        let line = format!("{what}: {measured:.2} {unit} (at most {limit:.2})");
        let met = measured <= limit;
        println!("{} {line}", if met { "met   " } else { "MISSED" });
        if !met {
            self.missed.push(line);
        }
    }

    #[track_caller]
    pub fn assert_met(self) {
        assert!(self.missed.is_empty(), "missed targets: {:#?}", self.missed);
    }
}

/// A whole number from the environment, for shorter trial runs.
pub fn setting(name: &str, default: u32) -> u32 {
    let Ok(text) = std::env::var(name) else { return default };
    text.parse().ok().filter(|&value| value > 0).unwrap_or_else(|| panic!("{name} is '{text}', not a positive number"))
}

pub fn print_heading(title: &str) {
    let cores = std::thread::available_parallelism().expect("the number of cores");
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")).unwrap_or_default();
    let profile = std::env::var("PROFILE").unwrap_or_default();
    println!("\n{title}\n{profile} build, {cores} cores, {}", model.trim_start_matches([' ', '\t', ':']));
}

#[test]
fn a_spread_is_the_middle_and_the_largest() {
    assert_eq!(Spread::of([9, 1, 4, 2, 3].map(Duration::from_secs)), Spread { median: 3.0, worst: 9.0 });
}

#[test]
#[should_panic(expected = "gap: 3.10 s (at most 3.00)")]
fn a_missed_target_fails() {
    let mut targets = Targets::default();
    targets.at_most("gap", 3.1, 3.0, "s");
    targets.assert_met();
}

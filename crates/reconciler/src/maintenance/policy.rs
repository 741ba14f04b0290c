//! Validation of a `MaintenancePolicy`.

use holdfast_runtime::findings::Findings;
use holdfast_runtime::quantity::bytes;
use holdfast_runtime::window::Window;
use serde_json::Value;

use super::api::{PolicySpec, VolumesSpec};

/// A smaller size is a number whose unit was forgotten.
const LEAST_BYTES: u64 = 64 << 20;

pub struct Policy {
    pub windows: Vec<Window>,
    pub growth: Option<Growth>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub step: Step,
    pub limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Bytes(u64),
    Percent(u64),
}

pub fn check_policy(name: &str, spec: Value, findings: &mut Findings) {
    findings.object_name("metadata.name", name);
    Policy::read(spec, findings);
}

impl Policy {
    pub fn read(spec: Value, findings: &mut Findings) -> Option<Self> {
        let earlier = findings.errors.len();
        let PolicySpec { windows, volumes } = findings.decode("spec", spec)?;
        let windows = Window::read_all("spec.windows", &windows, findings);
        let growth = volumes.and_then(|volumes| read_growth(&volumes, findings));
        (findings.errors.len() == earlier).then_some(Self { windows, growth })
    }
}

fn read_growth(VolumesSpec { step, limit }: &VolumesSpec, findings: &mut Findings) -> Option<Growth> {
    let (given, most) = (step.as_deref().unwrap_or("20%"), size(limit));
    let step = read_step(given);
    if step.is_none() {
        let remedy = "write a size of 64Mi or more, such as 10Gi, or a whole percentage from 5% to 100%";
        findings.refuse("spec.volumes.step", format!("{given:?} is no step; {remedy}"));
    }
    if most.is_none() {
        let cause = if limit.is_empty() { "is required".into() } else { format!("{limit:?} is no volume's size") };
        findings.refuse("spec.volumes.limit", format!("{cause}; write it like 500Gi"));
    }
    Some(Growth { step: step?, limit: most? })
}

fn read_step(text: &str) -> Option<Step> {
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|percent| (5..=100).contains(percent)).map(Step::Percent),
        None => size(text).map(Step::Bytes),
    }
}

fn size(text: &str) -> Option<u64> {
    bytes(text).filter(|bytes| *bytes >= LEAST_BYTES)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mistake_is_named() {
        let mut findings = Findings::default();
        let spec = json!({"windows": [{"start": "2:00", "end": "2:00"}], "volumes": {"step": "10", "limit": "500"}});
        assert!(Policy::read(spec, &mut findings).is_none());
        let fields: Vec<_> = findings.errors.iter().map(|finding| &finding.field).collect();
        assert_eq!(fields, ["spec.windows[0].end", "spec.volumes.step", "spec.volumes.limit"]);
    }

    #[test]
    fn a_fuzzed_step_is_never_too_small_to_matter() {
        holdfast_test_support::fuzz_text(&["20%", "10Gi"], |text| {
            let is_large = |step| matches!(step, Step::Percent(5..=100) | Step::Bytes(LEAST_BYTES..));
            read_step(text).inspect(|step| assert!(is_large(*step))).is_some()
        });
    }
}

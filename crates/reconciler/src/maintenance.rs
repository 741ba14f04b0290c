//! What a database's `MaintenancePolicy` comes to at one moment: whether a window is open, and how volumes grow.

pub mod api;
mod growth;
mod policy;

use std::sync::Arc;

use holdfast_runtime::findings::{Finding, Findings, Invalid};
use holdfast_runtime::object::RawSpec;
use holdfast_runtime::window::Phase;
use jiff::Timestamp;
use kube::core::ObjectMeta;

pub use self::growth::Floor;
pub use self::policy::check_policy;
use self::policy::{Growth, Policy};
use crate::annotations::{MAINTAIN_UNTIL, MAINTENANCE_POLICY, annotation, field};
use crate::{Attempt, ClaimView, Desired, Inputs, Issue, Issues, Need, Reason, catch};

#[derive(Clone, Debug, Default)]
pub struct Maintenance {
    /// Present while restarts, switchovers and major upgrades wait.
    pub deferral: Option<Deferral>,
    /// When a window opens or closes next.
    pub changes_at: Option<Timestamp>,
    growth: Option<Growth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferral {
    Until(Timestamp),
    /// The policy is missing or invalid, so its windows are not known.
    Unknown,
}

/// What the policy means for one StatefulSet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Upkeep {
    pub deferral: Option<Deferral>,
    pub floor: Option<Floor>,
}

impl Upkeep {
    /// A claim or a template, with the size that the policy has grown the set to.
    pub(crate) fn raise(self, claim: ClaimView) -> ClaimView {
        match self.floor {
            Some(floor) if growth::is_data(&claim.name) && floor.bytes > claim.requested_bytes => ClaimView {
                requested: floor.quantity(),
                requested_bytes: floor.bytes,
                grown_from: Some(floor.grown_from),
                ..claim
            },
            _ => claim,
        }
    }
}

impl Deferral {
    /// `what` is the subject of the sentence.
    pub fn words(self, what: &str, database: &str) -> String {
        let until = match self {
            Self::Until(time) => format!("the maintenance window at {time:.0}"),
            Self::Unknown => "a MaintenancePolicy that can be read".into(),
        };
        format!("{what} waits for {until}; to run it now: kubectl holdfast maintain {database}")
    }
}

/// For a database's own object, without a cluster.
pub(crate) fn check_annotations(database: &ObjectMeta, findings: &mut Findings) {
    annotation(database, MAINTENANCE_POLICY)
        .iter()
        .for_each(|name| findings.object_name(&field(MAINTENANCE_POLICY), name));
    if let Some(text) = annotation(database, MAINTAIN_UNTIL).filter(|text| text.parse::<Timestamp>().is_err()) {
        findings.ignore(field(MAINTAIN_UNTIL), format!("{text:?} is no time; write it like 2026-03-01T04:00:00Z"));
    }
}

pub(crate) fn configure(database: &ObjectMeta, inputs: &Inputs, issues: &mut Issues) -> Attempt<Maintenance> {
    let Some(name) = annotation(database, MAINTENANCE_POLICY) else { return Ok(Maintenance::default()) };
    let spec = catch(inputs.answer::<Option<Arc<RawSpec>>>(Need::MaintenancePolicy(name.clone())))?;
    let policy = spec.and_then(|spec| read(&name, spec.as_deref())).map_err(|issue| issues.warnings.push(issue)).ok();
    let opened = annotation(database, MAINTAIN_UNTIL).and_then(|text| text.parse().ok());
    Ok(Maintenance::of(policy, opened, inputs.now))
}

fn read(name: &str, spec: Option<&RawSpec>) -> Result<Policy, Issue> {
    let missing =
        format!("{}: MaintenancePolicy {name} does not exist in this namespace; create it", field(MAINTENANCE_POLICY));
    let (spec, mut findings) = (spec.ok_or_else(|| Issue::new(Reason::PolicyMissing, missing))?, Findings::default());
    Policy::read(spec.to_value(), &mut findings).ok_or_else(|| {
        Issue::new(Reason::InvalidPolicy, format!("MaintenancePolicy {name}: {}", Invalid(findings.errors)))
    })
}

impl Maintenance {
    /// `opened` is the end of a window that somebody has opened by hand.
    fn of(policy: Option<Policy>, opened: Option<Timestamp>, now: Timestamp) -> Self {
        let growth = policy.as_ref().and_then(|policy| policy.growth);
        let (deferral, changes_at) = match policy.map(|policy| Phase::of(&policy.windows, now)) {
            _ if opened > Some(now) => (None, opened),
            Some(Phase { open: false, until: Some(time) }) => (Some(Deferral::Until(time)), Some(time)),
            Some(Phase { until, .. }) => (None, until),
            None => (Some(Deferral::Unknown), None),
        };
        Self { deferral, changes_at, growth }
    }

    pub(crate) fn apply(&self, desired: &mut Desired) {
        let Desired { groups, workloads, issues, .. } = desired;
        let of_groups = groups.iter_mut().flat_map(|group| &mut group.sets);
        for set in of_groups.chain(workloads.iter_mut().flat_map(|workload| &mut workload.sets)) {
            let (floor, warning) = growth::next(self.growth, &set.children);
            set.spec.upkeep = Upkeep { deferral: self.deferral, floor };
            issues.warnings.extend(warning.filter(|warning| !issues.warnings.contains(warning)));
            if self.growth.is_some() && set.spec.peers().is_some() {
                let cause =
                    "its spec.volumes is not acted on, as a namespace's configuration fixes the size of its files";
                let finding = Finding::new(field(MAINTENANCE_POLICY), cause);
                issues.ignored.extend(Some(finding).filter(|finding| !issues.ignored.contains(finding)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn work_waits_outside_the_windows_and_without_a_policy() {
        let at = |time: &str| format!("2026-03-01T{time}Z").parse::<Timestamp>().unwrap();
        let nightly = Some(json!({"windows": [{"start": "02:00", "end": "04:00"}]}));
        for (spec, opened, now, want) in [
            (&nightly, None, "01:00", (Some(Deferral::Until(at("02:00"))), Some(at("02:00")))),
            (&nightly, None, "03:00", (None, Some(at("04:00")))),
            (&nightly, Some("01:30"), "01:00", (None, Some(at("01:30")))),
            (&nightly, Some("00:30"), "01:00", (Some(Deferral::Until(at("02:00"))), Some(at("02:00")))),
            (&Some(json!({})), None, "01:00", (None, None)),
            (&None, None, "01:00", (Some(Deferral::Unknown), None)),
        ] {
            let policy = spec.clone().and_then(|spec| Policy::read(spec, &mut Findings::default()));
            let Maintenance { deferral, changes_at, .. } = Maintenance::of(policy, opened.map(at), at(now));
            assert_eq!((deferral, changes_at), want, "{spec:?} at {now}");
        }
    }
}

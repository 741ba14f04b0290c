//! The size that a set's data volumes should have, beyond what the manifest asks for.
//!
//! It is recorded on the claims and never in the manifest, which may be in git. All members grow together, as they
//! hold the same data.

use holdfast_runtime::quantity::size;

use super::policy::{Growth, Step};
use crate::{Children, ClaimView, Issue, PodView, Reason};

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Floor {
    pub bytes: u64,
    /// The size of the file system that was nearly full. A report of no more than this has been acted on.
    pub grown_from: u64,
}

impl Floor {
    pub(crate) fn quantity(self) -> String {
        match self.bytes.div_ceil(MIB) {
            mebibytes if mebibytes % 1024 == 0 => format!("{}Gi", mebibytes / 1024),
            mebibytes => format!("{mebibytes}Mi"),
        }
    }
}

/// Of a claim or its template. Others hold a journal or logs, which no agent measures.
pub(super) fn is_data(name: &str) -> bool {
    name == "data" || name.starts_with("data-")
}

pub(super) fn next(growth: Option<Growth>, children: &Children) -> (Option<Floor>, Option<Issue>) {
    let claims = || children.claims.iter().filter(|claim| is_data(&claim.name) && !claim.retired && !claim.deleting);
    let mut floor =
        claims().filter_map(|it| Some(Floor { bytes: it.requested_bytes, grown_from: it.grown_from? })).max();
    let mut warning = None;
    let crowded = |pod: &PodView| {
        // Also from a member that is between restarts, as one with a full volume may be.
        let measured = pod.report.as_ref()?.volume_size?;
        Some((claims().find(|claim| claim.name.ends_with(&format!("-{}", pod.name)))?, measured))
    };
    for (growth, (claim, measured)) in children.pods.iter().filter_map(|pod| growth.zip(crowded(pod))) {
        if claim.capacity_bytes < claim.requested_bytes || claim.grown_from >= Some(measured) {
            continue;
        }
        match grown(claim, growth) {
            Some(bytes) => floor = floor.max(Some(Floor { bytes, grown_from: measured })),
            None => {
                let message = format!(
                    "{} is nearly full, and has reached the MaintenancePolicy's limit of {}; raise its spec.volumes.limit",
                    claim.name,
                    size(growth.limit)
                );
                warning.get_or_insert(Issue::new(Reason::VolumeAtLimit, message));
            }
        }
    }
    (floor, warning)
}

fn grown(claim: &ClaimView, Growth { step, limit }: Growth) -> Option<u64> {
    let added = match step {
        Step::Bytes(bytes) => bytes,
        Step::Percent(percent) => (claim.capacity_bytes / 100).saturating_mul(percent),
    };
    Some(claim.capacity_bytes.saturating_add(added).min(limit) / MIB * MIB)
        .filter(|bytes| *bytes > claim.capacity_bytes)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use holdfast_protocol::Report;

    use super::*;

    #[test]
    fn each_report_grows_a_volume_once_and_up_to_the_limit() {
        let growth = Growth { step: Step::Bytes(400 * MIB), limit: 1600 * MIB };
        for (case, policy, [requested, capacity], grown_from, measured, want) in [
            ("room", Some(growth), [1000, 1000], None, None, (None, false)),
            ("nearly full", Some(growth), [1000, 1000], None, Some(960), (Some(1400), false)),
            ("growing", Some(growth), [1400, 1000], Some(960), Some(960), (Some(1400), false)),
            ("a report from before", Some(growth), [1400, 1400], Some(960), Some(960), (Some(1400), false)),
            ("nearly full again", Some(growth), [1400, 1400], Some(960), Some(1344), (Some(1600), false)),
            ("at the limit", Some(growth), [1600, 1600], Some(1344), Some(1536), (Some(1600), true)),
            ("the policy is gone", None, [1400, 1400], Some(960), Some(1344), (Some(1400), false)),
        ] {
            let claim = ClaimView {
                name: "data-orders-0".into(),
                requested_bytes: requested * MIB,
                capacity_bytes: capacity * MIB,
                grown_from,
                ..ClaimView::default()
            };
            let report = Some(Report { volume_size: measured, ..Report::default() });
            let pod = PodView { name: "orders-0".into(), report, ..PodView::default() };
            let children = Children { claims: vec![Arc::new(claim)], pods: vec![Arc::new(pod)], ..Children::default() };
            let (floor, warning) = next(policy, &children);
            assert_eq!((floor.map(|floor| floor.bytes / MIB), warning.is_some()), want, "{case}");
        }
    }
}

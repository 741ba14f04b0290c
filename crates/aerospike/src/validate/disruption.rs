//! How many nodes may be down together.

use holdfast_runtime::findings::Findings;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Rack, batch};
use crate::api::MAX_SIZE;
use crate::api::spec::ClusterSpec;

pub const NO_COUNT: &str = "is no count; write a number, or a percentage such as \"25%\"";

/// A number, or a percentage of `total`, in hundredths. `None` if it is neither.
pub fn hundredths(given: &IntOrString, total: u32) -> Option<u32> {
    match given {
        IntOrString::Int(count) => Some(u32::try_from(*count).ok()?.saturating_mul(100)),
        IntOrString::String(text) => {
            Some(text.strip_suffix('%')?.parse::<u32>().ok().filter(|percent| *percent <= 100)? * total)
        }
    }
}

/// How many nodes drains may take together. Every record keeps a copy on a running node, if it has two.
pub fn max_unavailable(spec: &ClusterSpec, size: u32, racks: &[Rack], findings: &mut Findings) -> u32 {
    const FIELD: &str = "spec.maxUnavailable";
    let Some(given) = &spec.max_unavailable else { return 1 };
    // Rounded up, as in a PodDisruptionBudget.
    let Some(wanted) = hundredths(given, size).map(|it| it.div_ceil(100)) else {
        findings.refuse(FIELD, NO_COUNT);
        return 1;
    };
    let has_batches = batch(spec.rack_config.rolling_update_batch_size.as_ref(), MAX_SIZE) > Some(1);
    let (most, why) = match least_copies(racks) {
        _ if has_batches => (1, "a drain beside a batch of restarts could take every copy".into()),
        Some((copies, name)) => {
            (copies.max(2) - 1, format!("the copies of each record in namespace {name} number {copies}"))
        }
        None => return 1,
    };
    if spec.disable_pdb && wanted != 1 {
        findings.ignore(FIELD, "spec.disablePDB is set");
    } else if wanted > most {
        findings.ignore(FIELD, format!("{most} is used, as {why}"));
    }
    wanted.min(most)
}

pub fn check_ignorable(spec: &ClusterSpec, findings: &mut Findings) {
    if spec.rack_config.max_ignorable_pods.as_ref().is_some_and(|given| hundredths(given, 1).is_none()) {
        findings.refuse("spec.rackConfig.maxIgnorablePods", NO_COUNT);
    }
}

/// The namespace that has the fewest copies of each record, after that number.
pub fn least_copies(racks: &[Rack]) -> Option<(u32, &str)> {
    let holders = |name: &str| {
        racks.iter().filter(|rack| rack.namespaces().any(|it| it.0.name() == name)).map(|rack| rack.size).sum()
    };
    racks.iter().flat_map(Rack::namespaces).map(|it| (it.copies().min(holders(it.0.name())), it.0.name())).min()
}

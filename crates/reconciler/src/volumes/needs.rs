//! What a member's claim lacks.

use holdfast_plan::rollout::Claim;

use crate::stateful_set::Rendered;
use crate::{ClaimView, SetSpec};

/// What this claim should be like, if it is this member's. While the manifest is refused, only a policy has a say.
pub(crate) fn wanted(
    spec: &SetSpec,
    rendered: Option<&Rendered>,
    claim: &ClaimView,
    member: &str,
) -> Option<ClaimView> {
    match rendered {
        Some(rendered) => rendered.template_of(claim, member),
        None if spec.is_retired() || !claim.name.ends_with(&format!("-{member}")) => None,
        None => Some(spec.upkeep.raise(claim.clone())).filter(|it| it.requested_bytes > claim.requested_bytes),
    }
}

pub(crate) fn need(spec: &SetSpec, rendered: Option<&Rendered>, claim: &ClaimView, member: &str) -> Claim {
    let Some(wanted) = wanted(spec, rendered, claim, member).filter(|_| !claim.deleting) else { return Claim::Fine };
    if !claim.bound {
        // One that was made by hand has no stamp. One that is being restored has its old stamp, and data on the way.
        let is_blank = claim.template.is_some() && claim.data_format.is_none() && !claim.has_source;
        let misfit = is_blank && claim.template != wanted.template;
        if misfit { Claim::Misfit } else { Claim::Fine }
    } else if claim.capacity_bytes == 0 {
        // Promised a volume but not yet bound to it, so it cannot be resized.
        Claim::Fine
    } else if claim.requested_bytes < wanted.requested_bytes {
        Claim::Small
    } else if claim.capacity_bytes < wanted.requested_bytes {
        Claim::Growing
    } else {
        Claim::Fine
    }
}

//! A manifest's volumes, judged against the claims that are there. That holds across deleting it and applying it again.

use kube::ResourceExt;

use crate::{Children, ClaimView, Identity, Issue, Observed, Reason, SetSpec};

impl Children {
    /// The claims of this template that hold a member's data.
    pub fn volumes(&self, template: &str) -> impl Iterator<Item = &ClaimView> + use<'_> {
        let prefix = format!("{template}-");
        let claims = self.claims.iter().map(|claim| &**claim).filter(move |claim| claim.name.starts_with(&prefix));
        claims.filter(|claim| claim.bound && !claim.deleting && !claim.retired)
    }

    fn sized_by_manifest(&self, template: &str) -> impl Iterator<Item = &ClaimView> + use<'_> {
        self.volumes(template).filter(|claim| claim.grown_from.is_none())
    }

    /// `field` gives the size in the manifest.
    pub fn check_size(&self, template: &str, bytes: u64, field: &str) -> Result<(), Issue> {
        // Claims that were grown by hand or by a resizer do not make an unchanged manifest a shrink.
        if self.accepted_bytes(template).is_some_and(|size| size <= bytes) {
            return Ok(());
        }
        match self.sized_by_manifest(template).min_by_key(|claim| size(claim)) {
            Some(claim @ ClaimView { name, requested, .. }) if bytes < size(claim) => {
                let remedy = format!("set it to {requested} or more, or move the data to a new database");
                let message = format!("{field}: {name} has {requested}, and volumes cannot shrink; {remedy}");
                Err(Issue::new(Reason::VolumeShrinkRefused, message))
            }
            _ => Ok(()),
        }
    }

    pub fn larger_claim(&self, template: &str, bytes: u64, field: &str) -> Option<Issue> {
        let ClaimView { name, requested, .. } =
            self.sized_by_manifest(template).filter(|claim| size(claim) > bytes).max_by_key(|claim| size(claim))?;
        let message = format!(
            "{field}: {name} has grown to {requested}, so a new member's volume may be too small; set it to {requested}"
        );
        Some(Issue::new(Reason::VolumeLargerThanSpec, message))
    }
}

/// A request that the volume has not grown to may still be taken back.
fn size(claim: &ClaimView) -> u64 {
    if claim.capacity_bytes == 0 { claim.requested_bytes } else { claim.requested_bytes.min(claim.capacity_bytes) }
}

/// A StatefulSet uses any claim of the right name, but only those with our labels are seen, grown and deleted.
pub fn unmanaged_claims(identity: &Identity, spec: &SetSpec, observed: &Observed) -> Option<Issue> {
    let templates = &spec.target.as_ref()?.claims;
    let bare = observed.of(spec.group).filter(|member| member.report().is_some() && member.claims.is_empty());
    let claims: Vec<_> = bare
        .flat_map(|member| templates.iter().map(|template| format!("{}-{}", template.name_any(), member.name)))
        .collect();
    (!claims.is_empty()).then(|| {
        let labels: Vec<_> = identity.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let message = format!(
            "Holdfast did not make the claims of every member, so it will not grow, check or delete them; hand them \
             over with: kubectl label --overwrite pvc {} {}",
            claims.join(" "),
            labels.join(" ")
        );
        Issue::new(Reason::ClaimsNotManaged, message)
    })
}

//! Manifests that would harm a running set or its data.

use holdfast_protocol::mongodb::{Bundle, Member};
use holdfast_reconciler::{ClaimView, Issue, Reason};

use super::set::SetState;
use super::stored::StoredBundle;
use super::{feature_version, tls};
use crate::model::ReplicaSet;

/// Comes first, because the topology decides where to look for the members.
pub fn topology(model: &ReplicaSet, previous: &StoredBundle) -> Result<(), Issue> {
    if previous.bundle.members.is_empty() || previous.spans_clusters == model.spans_clusters() {
        return Ok(());
    }
    let message = format!(
        "{}.topology: it cannot change, as every member would get another name; put it back. To start afresh, delete \
         the resource, its claims and the Secret {}-bundle",
        model.kind.field(),
        model.name
    );
    Err(Issue::new(Reason::TopologyChangeRefused, message))
}

pub fn check(model: &ReplicaSet, sets: &[SetState], previous: &Bundle, bootstrapped: bool) -> Result<(), Issue> {
    // A change that has been handed to the primary may already have happened.
    let pending = previous.feature_version.as_ref().filter(|_| bootstrapped).and_then(|text| text.parse().ok());
    feature_version::check(model, feature_version::held(sets).into_iter().chain(pending))?;
    sets.iter().try_for_each(|set| volumes(model, set))?;
    let running = sets.iter().any(SetState::has_members);
    sets.iter().try_for_each(|set| hosts(model, set, previous, bootstrapped))?;
    if running && model.tls.is_none() && tls::in_force(previous).is_some() {
        let field = model.kind.field();
        let message = format!(
            "{field}.security.tls: it cannot be turned off, as the members speak TLS to each other; put it back"
        );
        return Err(Issue::new(Reason::TlsChangeRefused, message));
    }
    Ok(())
}

fn volumes(model: &ReplicaSet, SetState { layout, children, identity, .. }: &SetState) -> Result<(), Issue> {
    let Some(placement) = layout.placement(model) else { return Ok(()) };
    let claims: Vec<_> = placement.workload.claims.iter().map(ClaimView::from).collect();
    for claim in &claims {
        children.check_size(&claim.name, claim.requested_bytes, model.kind.size_field())?;
    }
    // Logs can be done without. The data and its journal cannot move.
    let holds_data = children.claims.iter().any(|claim| feature_version::format_of(claim).is_some());
    for volume in identity.volumes.iter().filter(|volume| holds_data && !volume.starts_with("logs")) {
        if children.volumes(volume).next().is_some() != claims.iter().any(|claim| claim.name == *volume) {
            let field = model.kind.field();
            let message = format!(
                "{field}: adding or removing the claim {volume} would leave the data behind; put the volumes back"
            );
            return Err(Issue::new(Reason::StorageTypeRefused, message));
        }
    }
    Ok(())
}

/// A host that has never worked can be corrected, but for its Service, which is fixed in the StatefulSet.
fn hosts(model: &ReplicaSet, set: &SetState, previous: &Bundle, bootstrapped: bool) -> Result<(), Issue> {
    let SetState { layout, identity, children, .. } = set;
    let has_joined = |pod: &str| {
        let mut claims = children.claims.iter().filter(|claim| claim.name.ends_with(&format!("-{pod}")));
        let mut reports = children.pods.iter().filter(|it| it.name == pod).flat_map(|pod| &pod.report);
        claims.any(|claim| feature_version::format_of(claim).is_some()) || reports.any(|report| report.epoch > 0)
    };
    let is_moved = |member: &Member| {
        let service =
            member.host.split('.').nth(1).filter(|_| layout.cluster.is_none() && member.host.contains(".svc."));
        children.set.is_some() && service.is_some_and(|service| service != layout.service(model))
    };
    let is_unknown = bootstrapped && !set.is_reachable();
    for (ordinal, member) in
        layout.listed_in(previous).filter(|(_, it)| is_unknown || has_joined(&it.pod) || is_moved(it))
    {
        let new =
            layout.host(model, identity.key.namespace(), ordinal).map(|host| format!("{host}:{}", model.config.port));
        if let Some(new) = new.filter(|new| *new != member.host) {
            let message = format!(
                "{}: {} is {} in the replica set, and cannot become {new}; put the port, the Service's name and the \
                 domains back",
                model.kind.field(),
                member.pod,
                member.host
            );
            return Err(Issue::new(Reason::HostChangeRefused, message));
        }
    }
    Ok(())
}

//! Manifests that would harm a running set or its data.

use holdfast_members::{ClaimView, Cluster, Refusal};
use holdfast_protocol::mongodb::{Member, TlsMode};

use super::bundle::Stored;
use super::features;
use super::place::Place;
use crate::model::{Flavour, ReplicaSet};

pub fn size_field(flavour: Flavour) -> &'static str {
    match flavour {
        Flavour::Community => "the size in spec.statefulSet.spec.volumeClaimTemplates",
        Flavour::ApplicationDatabase => "the size in spec.applicationDatabase.podSpec.persistence",
    }
}

/// Comes first, because the topology decides where to look for the members.
pub fn topology(wanted: &ReplicaSet, previous: &Stored) -> Result<(), Refusal> {
    if previous.bundle.members.is_empty() || previous.spans_clusters == wanted.spans_clusters() {
        return Ok(());
    }
    let message = format!(
        "{}.topology: it cannot change, as every member would get another name; put it back. To start afresh, delete \
         the resource, its claims and the Secret {}-bundle",
        wanted.flavour.field(),
        wanted.name
    );
    Err(Refusal::new("TopologyChangeRefused", message))
}

pub fn check(wanted: &ReplicaSet, places: &[Place], previous: &Stored, founded: bool) -> Result<(), Refusal> {
    // A change that has been handed to the primary may already have happened.
    let pending = previous.bundle.feature_version.as_ref().filter(|_| founded).and_then(|text| text.parse().ok());
    features::check(wanted, features::held(places).into_iter().chain(pending))?;
    places.iter().try_for_each(|place| volumes(wanted, place))?;
    let running = places.iter().any(Place::is_inhabited);
    places.iter().try_for_each(|place| hosts(wanted, place, previous, founded))?;
    if running && wanted.tls.is_none() && previous.bundle.tls.is_some() && previous.bundle.tls_mode > TlsMode::Allow {
        let field = wanted.flavour.field();
        let message = format!(
            "{field}.security.tls: it cannot be turned off, as the members speak TLS to each other; put it back"
        );
        return Err(Refusal::new("TlsChangeRefused", message));
    }
    Ok(())
}

fn volumes(wanted: &ReplicaSet, Place { set, children, identity, .. }: &Place) -> Result<(), Refusal> {
    let Some(placement) = set.placement(wanted) else { return Ok(()) };
    let claims: Vec<_> = placement.workload.claims.iter().map(ClaimView::from).collect();
    for claim in &claims {
        children.check_size(&claim.name, claim.requested_bytes, size_field(wanted.flavour))?;
    }
    // Logs can be done without. The data and its journal cannot move.
    let holds_data = children.claims.iter().any(|claim| features::format_of(claim).is_some());
    for volume in identity.volumes.iter().filter(|volume| holds_data && !volume.starts_with("logs")) {
        if children.volumes(volume).next().is_some() != claims.iter().any(|claim| claim.name == *volume) {
            let field = wanted.flavour.field();
            let message = format!(
                "{field}: adding or removing the claim {volume} would leave the data behind; put the volumes back"
            );
            return Err(Refusal::new("StorageTypeRefused", message));
        }
    }
    Ok(())
}

/// A host that has never worked can be corrected, but for its Service, which is fixed in the StatefulSet.
fn hosts(wanted: &ReplicaSet, place: &Place, previous: &Stored, founded: bool) -> Result<(), Refusal> {
    let Place { set, identity, children, cluster, .. } = place;
    let has_joined = |pod: &str| {
        let mut claims = children.claims.iter().filter(|claim| claim.name.ends_with(&format!("-{pod}")));
        let mut reports = children.pods.iter().filter(|it| it.name == pod).flat_map(|pod| &pod.report);
        claims.any(|claim| features::format_of(claim).is_some()) || reports.any(|report| report.epoch > 0)
    };
    let is_moved = |member: &Member| {
        let service = member.host.split('.').nth(1).filter(|_| set.cluster.is_none() && member.host.contains(".svc."));
        children.set.is_some() && service.is_some_and(|service| service != set.service(wanted))
    };
    let is_unknown = founded && matches!(cluster, Cluster::Silent { .. });
    for (ordinal, member) in
        set.listed_in(&previous.bundle).filter(|(_, it)| is_unknown || has_joined(&it.pod) || is_moved(it))
    {
        let new =
            set.host(wanted, identity.key.namespace(), ordinal).map(|host| format!("{host}:{}", wanted.config.port));
        if let Some(new) = new.filter(|new| *new != member.host) {
            let message = format!(
                "{}: {} is {} in the replica set, and cannot become {new}; put the port, the Service's name and the \
                 domains back",
                wanted.flavour.field(),
                member.pod,
                member.host
            );
            return Err(Refusal::new("HostChangeRefused", message));
        }
    }
    Ok(())
}

impl ReplicaSet {
    pub fn spans_clusters(&self) -> bool {
        self.placements.iter().any(|placement| placement.cluster.is_some())
    }
}

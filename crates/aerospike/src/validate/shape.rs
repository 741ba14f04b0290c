//! Works out each rack's [`Shape`].

use holdfast_runtime::digest;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::MAX_ANNOTATIONS_BYTES;
use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;

use super::{Image, NamespaceShape, Ports, Rack, Shape};
use crate::api::spec::ClusterSpec;

pub fn of(rack: &Rack, spec: &ClusterSpec, image: &Image, ports: &Ports) -> Shape {
    let claims = || rack.volumes.iter().filter_map(|volume| Some((volume.name.clone(), volume.claim()?)));
    let sizeless =
        |spec: &PersistentVolumeClaimSpec| digest(&PersistentVolumeClaimSpec { resources: None, ..spec.clone() });
    let channels = rack.conf.child("network").into_iter().flat_map(|network| &network.children);
    let namespaces = rack.namespaces().map(|namespace| {
        let stores = namespace.stores().map(|(path, _)| path.into()).collect();
        (
            namespace.0.name().into(),
            NamespaceShape { copies: namespace.copies(), strong: namespace.is_strong(), stores },
        )
    });
    Shape {
        edition: image.edition,
        multi_pod_per_host: spec.pod_spec.multi_pod_per_host,
        security: rack.conf.child("security").is_some(),
        ports: ports.clone(),
        tls_names: channels.filter_map(|it| Some((it.key.clone(), it.get("tls-name")?.into()))).collect(),
        fabric_networks: rack.networks("fabric").into_iter().map(|(_, name)| name.into()).collect(),
        placement: rack.placement.clone(),
        claims: claims().map(|(name, claim)| (name, sizeless(&claim.spec))).collect(),
        cascade: claims().filter(|(_, claim)| claim.cascade_delete).map(|(name, _)| name).collect(),
        namespaces: namespaces.collect(),
    }
}

/// Each must fit in an annotation.
pub fn check_sizes(racks: &[Rack], findings: &mut Findings) {
    let mut sizes = racks.iter().map(|rack| (rack.key.id, rack.shape.to_annotation().len()));
    if let Some((id, bytes)) = sizes.find(|(_, bytes)| *bytes > MAX_ANNOTATIONS_BYTES) {
        let message = format!(
            "the names of rack {id}'s persistent volumes and devices take {bytes} bytes to record, and the limit is \
             {MAX_ANNOTATIONS_BYTES}; use fewer, or shorter names"
        );
        findings.refuse("spec.storage.volumes", message);
    }
}

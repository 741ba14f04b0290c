//! What there is of each rack, and what its servers run.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::{Attempt, Children, Identity, Request};

use crate::api::ClusterKind;
use crate::conf::Section;
use crate::names::{RackKey, identity, number_after};
use crate::validate::{Namespace, Shape};

pub type Racks = BTreeMap<RackKey, RackState>;

#[derive(Clone, Debug, Default)]
pub struct RackState {
    pub children: Children,
    /// As its StatefulSet records it.
    pub shape: Option<Shape>,
}

impl From<Children> for RackState {
    fn from(children: Children) -> Self {
        let shape = children.set.as_ref().and_then(|set| serde_json::from_str(set.shape.as_ref()?).ok());
        Self { children, shape }
    }
}

impl RackState {
    pub fn replicas(&self) -> u32 {
        self.children.set.as_ref().map_or(0, |set| set.replicas)
    }

    /// Absent until one of its nodes has been healthy.
    pub fn proved_shape(&self) -> Option<&Shape> {
        self.shape.as_ref().filter(|_| self.children.set.as_ref().is_some_and(|set| set.is_proved()))
    }
}

/// The racks that the manifest has or that have a StatefulSet, and an identity that names them. Never empty.
pub fn read(request: Request<'_, ClusterKind>) -> Attempt<(Identity, Racks)> {
    let state = request.inputs.own_cluster()?;
    let name = request.inputs.identity.name();
    let mut keys: BTreeSet<_> = state.sets.iter().filter_map(|set| RackKey::of_set(name, &set.name)).collect();
    keys.extend(request.model.iter().flat_map(|cluster| &cluster.racks).map(|rack| rack.key.clone()));
    if keys.is_empty() {
        keys.insert(RackKey::default());
    }
    let identity = identity(request.object, keys.iter().cloned());
    let rack = |(key, set): (RackKey, &String)| {
        let mut children = state.children(&identity, set);
        // With no StatefulSet to name the volumes, the manifest does. Claims that were kept decide how many nodes start.
        if let Some(rack) = request.model.and_then(|cluster| cluster.rack(&key)).filter(|_| children.set.is_none()) {
            let claims = state.claims.iter().filter(|claim| {
                let mut volumes = rack.volumes.iter().filter(|volume| volume.claim().is_some());
                volumes.any(|volume| number_after(&format!("{}-{set}", volume.name), &claim.name).is_some())
            });
            children.claims = claims.cloned().collect();
        }
        (key, children.into())
    };
    let racks = keys.into_iter().zip(&identity.sets).map(rack).collect();
    Ok((identity, racks))
}

/// The revisions of the configurations that the servers report.
pub fn running_revisions(racks: &Racks) -> BTreeSet<&str> {
    let reports = racks.values().flat_map(|rack| &rack.children.pods).flat_map(|pod| &pod.report);
    reports.map(|report| report.config.as_str()).filter(|revision| !revision.is_empty()).collect()
}

/// Those configurations. One is absent if the bundle lacks it.
pub fn running_configs(bundle: Option<&Bundle>, racks: &Racks) -> impl Iterator<Item = Option<Section>> {
    running_revisions(racks).into_iter().map(move |revision| Some(Section::parse(&bundle?.configs.get(revision)?.text)))
}

/// The name of a namespace that keeps one copy of each record.
pub fn unreplicated(conf: &Section) -> Option<String> {
    Namespace::all(conf).find(|namespace| namespace.copies() < 2).map(|namespace| namespace.0.name().into())
}

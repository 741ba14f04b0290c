//! What a running rack is like, as its StatefulSet records it, and the edits that it could not survive.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_members::{Children, Refusal};
use holdfast_protocol::aerospike::Bundle;
use holdfast_runtime::digest;
use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;
use serde::{Deserialize, Serialize};

use super::{Racks, loaded, set_name, single_copy};
use crate::validate::{Cluster, Edition, Ports, Rack};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Shape {
    edition: Edition,
    pub multi_pod_per_host: bool,
    security: bool,
    ports: Ports,
    /// By channel.
    tls_names: BTreeMap<String, String>,
    placement: BTreeMap<String, String>,
    /// A digest of each claim but for its size.
    claims: BTreeMap<String, String>,
    /// The volumes whose claims go with their nodes.
    pub cascade: BTreeSet<String>,
    namespaces: BTreeMap<String, NamespaceShape>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct NamespaceShape {
    copies: u32,
    strong: bool,
    stores: BTreeSet<String>,
}

impl Shape {
    pub fn of(cluster: &Cluster, rack: &Rack) -> Self {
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
        Self {
            edition: cluster.image.edition,
            multi_pod_per_host: cluster.spec.pod_spec.multi_pod_per_host,
            security: rack.conf.child("security").is_some(),
            ports: cluster.ports.clone(),
            tls_names: channels.filter_map(|it| Some((it.key.clone(), it.get("tls-name")?.into()))).collect(),
            placement: rack.placement.clone(),
            claims: claims().map(|(name, claim)| (name, sizeless(&claim.spec))).collect(),
            cascade: claims().filter(|(_, claim)| claim.cascade_delete).map(|(name, _)| name).collect(),
            namespaces: namespaces.collect(),
        }
    }

    pub fn recorded(children: &Children) -> Option<Self> {
        serde_json::from_str(children.set.as_ref()?.shape.as_ref()?).ok()
    }

    /// Some namespace has one copy of each record, in memory.
    pub fn is_fragile(&self) -> bool {
        self.namespaces.values().any(|namespace| namespace.copies < 2 && namespace.stores.is_empty())
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Why nodes of the new shape could not be in one cluster with these.
    fn clash(&self, new: &Self, uses_hosts: bool) -> Option<String> {
        const NETWORK: &str = "spec.aerospikeConfig.network";
        if self.multi_pod_per_host != new.multi_pod_per_host && uses_hosts {
            let why = "as clients would lose their addresses, unless all of spec.aerospikeNetworkPolicy is `pod`";
            return Some(format!("spec.podSpec.multiPodPerHost: cannot change, {why}"));
        }
        if self.edition != new.edition && [self.edition, new.edition].contains(&Edition::Federal) {
            return Some("spec.image: Federal Edition cannot be in one cluster with another edition".into());
        }
        if self.security && !new.security {
            return Some("spec.aerospikeConfig.security: cannot be turned off once it is on".into());
        }
        for channel in ["service", "heartbeat", "fabric"] {
            let pair = |name: String| self.ports.0.get(&name).zip(new.ports.0.get(&name));
            let shared: Vec<_> = [channel.into(), format!("tls-{channel}")].into_iter().filter_map(pair).collect();
            if shared.is_empty() || shared.iter().any(|(old, new)| old != new) {
                let how = "old and new nodes must share a port, so add a tls-port in one edit and remove the port in the next";
                return Some(format!("{NETWORK}.{channel}: a port's number cannot change, and {how}"));
            }
            if self.tls_names.get(channel).zip(new.tls_names.get(channel)).is_some_and(|(old, new)| old != new) {
                return Some(format!(
                    "{NETWORK}.{channel}.tls-name: cannot change, as old nodes would refuse new ones"
                ));
            }
        }
        self.namespaces.iter().find_map(|(name, old)| {
            let new = new.namespaces.get(name)?;
            let key = match () {
                () if old.strong != new.strong => "strong-consistency",
                // Nodes that differ in it cannot form a cluster, so it cannot be rolled out.
                () if old.copies != new.copies => "replication-factor",
                () => return None,
            };
            Some(format!("spec.aerospikeConfig.namespaces: the {key} of {name} cannot change"))
        })
    }

    /// Why this rack could not become the new one.
    fn rework(&self, new: &Self, id: u32) -> Option<String> {
        const REPLACE: &str = "a rack with a new id can take its place";
        if self.placement != new.placement {
            return Some(format!(
                "spec.rackConfig.racks: rack {id} cannot move to another zone, region or node; {REPLACE}"
            ));
        }
        if let Some(name) =
            self.claims.keys().chain(new.claims.keys()).find(|it| self.claims.get(*it) != new.claims.get(*it))
        {
            return Some(format!(
                "spec.storage: the persistent volume {name} of rack {id} can grow, but not come, go or change; {REPLACE}"
            ));
        }
        let stores = self.namespaces.iter().flat_map(|(name, it)| it.stores.iter().map(move |path| (&**path, &**name)));
        new.takeover(stores)
    }

    /// Why these paths, each with the namespace that uses it now, cannot be given out as this shape has them.
    fn takeover<'a>(&self, used: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<String> {
        used.into_iter().find_map(|(path, name)| {
            let (other, _) = self.namespaces.iter().find(|(other, it)| *other != name && it.stores.contains(path))?;
            Some(format!(
                "spec.aerospikeConfig.namespaces: {path} holds the records of {name}, so {other} cannot use it; to \
                 have it wiped for {other}, let a rollout take it out of {name} first"
            ))
        })
    }
}

/// A rack that has never worked has nothing to protect, and its manifest must stay correctable.
pub fn check_change(cluster: &Cluster, bundle: Option<&Bundle>, racks: &Racks) -> Result<(), Refusal> {
    // The manifest may have dropped the namespace, or be about to be refused for changing its factor.
    let running = loaded(bundle, racks).flatten().find_map(single_copy);
    let single = running.or(cluster.unreplicated().map(|namespace| namespace.0.name()));
    let wanted: Vec<_> = cluster.racks.iter().map(|rack| (rack, Shape::of(cluster, rack))).collect();
    for (&id, children) in racks {
        let own = wanted.iter().find(|(rack, _)| rack.id == id);
        let recorded = Shape::recorded(children);
        check_leavers(cluster, id, own.map_or(0, |(rack, _)| rack.size), single, children)?;
        let Some(old) = recorded.filter(|_| children.set.as_ref().is_some_and(|set| set.is_proved())) else { continue };
        let obstacle =
            wanted.iter().find_map(|(_, new)| old.clash(new, cluster.uses_hosts())).or_else(|| old.rework(&own?.1, id));
        // The set's record changes as soon as one node has proved an edit.
        let mut configs = children.pods.iter().filter_map(|pod| bundle?.configs.get(&pod.report.as_ref()?.config));
        let obstacle = obstacle.or_else(|| configs.find_map(|config| own?.1.takeover(config.stores())));
        if let Some(obstacle) = obstacle {
            return Err(Refusal::new("ChangeRefused", format!("{obstacle}; put it back")));
        }
        own.map_or(Ok(()), |(rack, _)| check_sizes(rack, children))?;
    }
    Ok(())
}

/// The server makes up for a node that has gone from its other copies, and there must be some.
fn check_leavers(
    cluster: &Cluster,
    id: u32,
    size: u32,
    single: Option<&str>,
    children: &Children,
) -> Result<(), Refusal> {
    let present = children.set.as_ref().map_or(0, |set| set.replicas);
    let has_run = |ordinal: &u32| {
        let name = format!("{}-{ordinal}", set_name(&cluster.name, id));
        let reports = children.pods.iter().filter(|pod| pod.name == name).flat_map(|pod| &pod.report);
        reports.into_iter().any(|report| report.epoch > 0)
            || children
                .claims
                .iter()
                .any(|claim| claim.name.ends_with(&format!("-{name}")) && claim.data_format.is_some())
    };
    let Some((name, ordinal)) = single.zip((size..present).find(has_run)) else { return Ok(()) };
    let message = format!(
        "spec.size: {}-{ordinal} would take the only copy of its records in namespace {name} with it; put the node back",
        set_name(&cluster.name, id),
    );
    Err(Refusal::new("ScaleInRefused", message))
}

/// A size that the claims never reached can be taken back.
fn check_sizes(rack: &Rack, children: &Children) -> Result<(), Refusal> {
    for (volume, claim) in rack.volumes.iter().filter_map(|volume| Some((volume, volume.claim()?))) {
        let set = children.set.as_ref().map_or("", |set| &set.name);
        let made = children
            .claims
            .iter()
            .filter(|it| super::number_after(&format!("{}-{set}", volume.name), &it.name).is_some());
        let smallest = made.filter(|it| it.bound && !it.retired).min_by_key(|it| it.requested_bytes);
        let accepted = children.accepted_bytes(&volume.name).unwrap_or_default();
        if let Some(smallest) = smallest.filter(|it| claim.bytes < it.requested_bytes.min(accepted)) {
            let (field, size) = (&volume.field, &smallest.requested);
            let message =
                format!("{field}.source.persistentVolume.size: volumes cannot shrink; set it to {size} or more");
            return Err(Refusal::new("VolumeShrinkRefused", message));
        }
    }
    Ok(())
}

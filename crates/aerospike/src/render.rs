//! From a validated manifest to the objects that it stands for. Nothing here does I/O.

pub(crate) mod bundle;
pub(crate) mod network_policy;
mod pod;
mod revision;
pub(crate) mod services;
pub(crate) mod shape;

use std::collections::{BTreeMap, BTreeSet};

use holdfast_members::{
    Batches, Children, Desired, GroupId, Identity, Images, Marks, Part, Peers, PodView, Revision, Target, marks,
};
use holdfast_protocol::aerospike::{Bundle, Config, ENGINE, NEW_CLAIM_ANNOTATION, Volume};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use self::shape::Shape;
use crate::api::AerospikeCluster;
use crate::api::spec::OperationKind;
use crate::conf::{self, Parted};
use crate::validate::{Cluster, MAX_SIZE, Rack, batch};

pub const APP_LABEL: &str = "app";
pub const CLUSTER_LABEL: &str = "aerospike.com/cr";
pub const RACK_LABEL: &str = "aerospike.com/rack-id";

/// What there is of each rack, by its id.
pub(crate) type Racks = BTreeMap<u32, Children>;

/// The labels by which Aerospike's operator selects a cluster's pods.
pub(crate) fn vendors_selector(name: &str) -> BTreeMap<String, String> {
    [(APP_LABEL, "aerospike-cluster"), (CLUSTER_LABEL, name)].map(|(key, value)| (key.into(), value.into())).into()
}

/// Selects the pods and claims that Holdfast made for this cluster.
pub fn selector(name: &str) -> BTreeMap<String, String> {
    let mut selector = vendors_selector(name);
    selector.extend([(ENGINE_LABEL, ENGINE), (DATABASE_LABEL, name)].map(|(key, value)| (key.into(), value.into())));
    selector
}

pub(crate) fn rack_selector(name: &str, rack: u32) -> BTreeMap<String, String> {
    let mut selector = selector(name);
    selector.insert(RACK_LABEL.into(), rack.to_string());
    selector
}

pub(crate) fn set_name(cluster: &str, rack: u32) -> String {
    format!("{cluster}-{rack}")
}

/// The number that ends the name of a StatefulSet or a pod, after this stem.
pub(crate) fn number_after(stem: &str, name: &str) -> Option<u32> {
    let digits = name.strip_prefix(stem)?.strip_prefix('-')?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}

pub(crate) fn identity(object: &AerospikeCluster, racks: impl IntoIterator<Item = u32>) -> Identity {
    let key = Key::of(&object.metadata);
    let mut inherited = Identity::inheritable(&object.metadata);
    inherited.retain(|key, _| !key.starts_with("aerospike.com/"));
    Identity {
        stem: key.name().into(),
        sets: racks.into_iter().map(|rack| set_name(key.name(), rack)).collect(),
        owner: Some(object.as_owner()),
        selector: selector(key.name()),
        labels: selector(key.name()),
        inherited,
        volumes: &[],
        key,
    }
}

/// Each rack's `aerospike.conf` by the rack's id, with placeholders for what differs from node to node.
pub fn files(cluster: &Cluster) -> Vec<(u32, String)> {
    cluster.racks.iter().map(|rack| (rack.id, rack.conf.to_string())).collect()
}

/// What each rack's pods would be made from.
pub fn pod_templates(object: &AerospikeCluster, cluster: &Cluster, images: &Images) -> Vec<PodTemplateSpec> {
    cluster.racks.iter().map(|rack| pod::template(&identity(object, [rack.id]), cluster, rack, images)).collect()
}

/// Each rack's configuration, by its revision.
pub(crate) fn configs(cluster: &Cluster) -> impl Iterator<Item = (String, Config)> {
    cluster.racks.iter().map(|rack| (revision::of_config(cluster, rack), config(cluster, rack)))
}

fn config(cluster: &Cluster, rack: &Rack) -> Config {
    let Parted { live, fixed } = conf::part(&rack.conf, revision::namespace_key(cluster));
    let volumes = rack.volumes.iter().filter_map(|volume| {
        let (claim, path) = volume.claim().zip(volume.server_path()).filter(|_| volume.is_writable())?;
        Some(Volume {
            name: volume.name.clone(),
            path: path.into(),
            block: claim.block,
            init: claim.init,
            wipe: claim.wipe,
        })
    });
    Config { text: rack.conf.to_string(), live, fixed, volumes: volumes.collect() }
}

/// What the members are measured against.
pub(crate) struct Wanted<'a> {
    pub object: &'a AerospikeCluster,
    pub identity: &'a Identity,
    /// Absent when the manifest is refused.
    pub cluster: Option<&'a Cluster>,
    pub bundle: Option<&'a Bundle>,
    pub images: &'a Images,
}

impl Wanted<'_> {
    /// One for each rack, in order.
    pub fn parts(&self, racks: &Racks) -> Vec<Part> {
        let mut marks = Marks::from(&self.object.metadata);
        marks.paused |= is_paused(self.object);
        let in_batches = self.runs_rack_aware(racks);
        let part = |((&id, children), index): ((&u32, &Children), u16)| {
            let wanted = self.cluster.and_then(|cluster| Some((cluster, cluster.racks.iter().find(|it| it.id == id)?)));
            let present = children.set.as_ref().map_or(0, |set| set.replicas);
            let config = self.cluster.map(|cluster| &cluster.spec.rack_config).filter(|_| in_batches);
            let size = |given| batch(given, present).unwrap_or(1) as usize;
            let uids = |test: fn(&Cluster, &PodView) -> bool| {
                let pods = children.pods.iter().filter(|pod| wanted.is_some_and(|(cluster, _)| test(cluster, pod)));
                pods.map(|pod| pod.uid.clone()).collect()
            };
            let peers = Peers {
                batches: Batches {
                    restarts: size(config.and_then(|config| config.rolling_update_batch_size.as_ref())),
                    removals: size(config.and_then(|config| config.scale_down_batch_size.as_ref())),
                },
                reloadable: wanted.map(|(cluster, rack)| self.reloadable(cluster, rack)).unwrap_or_default(),
                restartable: wanted.map(|(cluster, rack)| self.restartable(cluster, rack)).unwrap_or_default(),
                evictees: uids(must_go),
                restartees: uids(|cluster, pod| is_asked(cluster, pod, OperationKind::WarmRestart)),
                drains_wait: false,
                fragile: self.cluster.is_some_and(|cluster| cluster.fragile().is_some())
                    || Shape::recorded(children).is_some_and(|running| running.is_fragile()),
                retired: self.cluster.is_some() && wanted.is_none(),
            };
            let name = self.identity.name();
            let desired = Desired {
                namespace: self.identity.key.namespace().into(),
                database: name.into(),
                group: GroupId { cluster: 0, group: index },
                first_number: u32::from(index) * MAX_SIZE,
                name: set_name(name, id),
                selector: rack_selector(name, id),
                agent_image: self.images.agent.clone(),
                marks: marks.clone(),
                target: wanted.map(|(cluster, rack)| self.target(cluster, rack, children)),
                peers: Some(peers),
            };
            Part::new(desired, children.clone())
        };
        racks.iter().zip(0..).map(part).collect()
    }

    fn target(&self, cluster: &Cluster, rack: &Rack, children: &Children) -> Target {
        let identity = self.identity;
        let claims = rack.volumes.iter().filter_map(|volume| {
            let claim = volume.claim()?;
            let mut metadata = ObjectMeta { namespace: None, ..identity.kept(&volume.name) };
            let labels = claim.metadata.labels.clone().into_iter().chain(rack_selector(identity.name(), rack.id));
            metadata.labels = Some(labels.collect());
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.extend(claim.metadata.annotations.clone());
            annotations.insert("storage-volume".into(), volume.name.clone());
            // Only the agent takes the mark off, so one that it never sees would be cleared when it first does.
            if volume.server_path().is_some() && volume.is_writable() {
                annotations.insert(NEW_CLAIM_ANNOTATION.into(), "true".into());
            }
            Some(PersistentVolumeClaim { metadata, spec: Some(claim.spec.clone()), status: None })
        });
        Target {
            replicas: self.replicas(cluster, rack, children),
            revision: Revision { pod: revision::of_pod(cluster, rack), config: revision::of_config(cluster, rack) },
            template: pod::template(identity, cluster, rack, self.images),
            claims: claims.collect(),
            peer_service: identity.name().into(),
            labels: identity.labels_with(&BTreeMap::new()),
            annotations: [(marks::SHAPE.into(), Shape::of(cluster, rack).to_annotation())].into(),
            owner: identity.owner.clone(),
        }
    }

    /// A pod from before `multiPodPerHost` keeps newcomers off its node, and no pod is replaced while a newcomer waits
    /// for one. So the rack grows only after a running node has taken that edit.
    fn replicas(&self, cluster: &Cluster, rack: &Rack, children: &Children) -> u32 {
        let is_apart = children.set.as_ref().is_some_and(|set| set.is_proved())
            && Shape::recorded(children).is_some_and(|running| !running.multi_pod_per_host);
        let set = set_name(&cluster.name, rack.id);
        let listed = self.bundle.into_iter().flat_map(|bundle| &bundle.members);
        let joined = listed.filter_map(|member| number_after(&set, &member.pod)).max().map(|last| last + 1);
        joined
            .filter(|_| is_apart && cluster.spec.pod_spec.multi_pod_per_host)
            .map_or(rack.size, |it| it.min(rack.size))
    }

    /// From these configurations, a running server can take the rack's.
    fn reloadable(&self, cluster: &Cluster, rack: &Rack) -> BTreeSet<String> {
        let parted = |config: &Config| Parted { live: config.live.clone(), fixed: config.fixed.clone() };
        let new = config(cluster, rack);
        self.revisions(|old| {
            old.text == new.text
                || cluster.spec.enable_dynamic_config_update && conf::is_live_change(&parted(old), &parted(&new))
        })
    }

    /// From these, a new server in the same pod can. From any other, the way is a new pod.
    fn restartable(&self, cluster: &Cluster, rack: &Rack) -> BTreeSet<String> {
        let new = config(cluster, rack);
        self.revisions(|old| conf::is_same_layout(old, &new))
    }

    fn revisions(&self, test: impl Fn(&Config) -> bool) -> BTreeSet<String> {
        let known = self.bundle.into_iter().flat_map(|bundle| &bundle.configs);
        known.filter(|(_, config)| test(config)).map(|(revision, _)| revision.clone()).collect()
    }

    /// A batch is safe by what the servers run now, and the edit that makes it safe may be the one being rolled out.
    fn runs_rack_aware(&self, racks: &Racks) -> bool {
        let is_aware = |config: &Config| {
            let count = |start: &str| config.text.lines().filter(|line| line.starts_with(start)).count();
            count("namespace ") == count("    rack-id ") && single_copy(config).is_none()
        };
        loaded(self.bundle, racks).all(|config| config.is_some_and(is_aware))
    }
}

/// The configuration that each server runs, where the bundle has it.
fn loaded<'a>(bundle: Option<&'a Bundle>, racks: &'a Racks) -> impl Iterator<Item = Option<&'a Config>> {
    let reports = racks.values().flat_map(|children| &children.pods).flat_map(|pod| &pod.report);
    reports.filter(|report| !report.config.is_empty()).map(move |report| bundle?.configs.get(&report.config))
}

/// A namespace that keeps one copy of each record.
fn single_copy(config: &Config) -> Option<&str> {
    let (before, _) = config.text.split_once("\n    replication-factor 1\n")?;
    before.lines().rev().find_map(|line| line.strip_prefix("namespace ")?.strip_suffix(" {"))
}

pub(crate) fn is_paused(object: &AerospikeCluster) -> bool {
    object.spec.to_value()["paused"] == true
}

fn must_go(cluster: &Cluster, pod: &PodView) -> bool {
    is_asked(cluster, pod, OperationKind::PodRestart)
        || pod.node.as_ref().is_some_and(|node| cluster.spec.k8s_node_block_list.contains(node))
}

fn is_asked(cluster: &Cluster, pod: &PodView, kind: OperationKind) -> bool {
    cluster.spec.operations.first().is_some_and(|operation| {
        operation.kind == Some(kind)
            && pod.operation.as_ref() != Some(&operation.id)
            && (operation.pod_list.is_empty() || operation.pod_list.contains(&pod.name))
    })
}

//! One [`MemberSet`] for each rack.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::aerospike::{Bundle, Config, NEW_CLAIM_ANNOTATION};
use holdfast_reconciler::{
    Batches, GroupId, Identity, Images, MemberSet, Peers, PodView, Revision, RolloutAnnotations, SetSpec, Target,
    Topology, annotations,
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::config::{config, fixed_without_factors};
use super::{pod, revision};
use crate::api::spec::OperationKind;
use crate::api::{AerospikeCluster, MAX_SIZE, is_paused};
use crate::conf::{self, Section, SplitConfig};
use crate::names::{RackKey, number_after, rack_selector, set_name};
use crate::racks::{RackState, Racks, running_configs, unreplicated};
use crate::validate::{Cluster, Namespace, Rack, Shape, batch, hundredths};

pub struct SetBuilder<'a> {
    pub object: &'a AerospikeCluster,
    pub identity: &'a Identity,
    /// Absent when the manifest is refused. The sets then have no target.
    pub cluster: Option<&'a Cluster>,
    pub bundle: Option<&'a Bundle>,
    pub images: &'a Images,
    /// As the agents are about to be told.
    pub replication_factors: &'a BTreeMap<String, u32>,
}

impl SetBuilder<'_> {
    /// In the order of the racks' keys.
    pub fn build(&self, racks: &Racks) -> Vec<MemberSet> {
        let mut annotations = RolloutAnnotations::from(&self.object.metadata);
        annotations.paused |= is_paused(self.object);
        // A batch is safe by what the servers run now, and the edit that makes it safe may be the one being rolled out.
        let in_batches = running_configs(self.bundle, racks).all(|conf| conf.as_ref().is_some_and(is_rack_aware));
        let name = self.identity.name();
        let set = |((key, state), index): ((&RackKey, &RackState), u16)| {
            let wanted = self.cluster.and_then(|cluster| Some((cluster, cluster.rack(key)?)));
            let spec = SetSpec {
                namespace: self.identity.key.namespace().into(),
                part: None,
                upkeep: Default::default(),
                database: name.into(),
                group: GroupId { cluster: 0, group: index },
                first_number: u32::from(index) * MAX_SIZE,
                name: set_name(name, key),
                selector: rack_selector(name, key),
                agent_image: self.images.agent.clone(),
                annotations: annotations.clone(),
                target: wanted.map(|(cluster, rack)| self.target(cluster, rack, state)),
                topology: Topology::Peers(self.peers(wanted, state, in_batches)),
            };
            MemberSet::new(spec, state.children.clone())
        };
        racks.iter().zip(0..).map(set).collect()
    }

    fn peers(&self, wanted: Option<(&Cluster, &Rack)>, state: &RackState, in_batches: bool) -> Peers {
        let rack_config = self.cluster.map(|cluster| &cluster.spec.rack_config).filter(|_| in_batches);
        let size = |given| batch(given, state.replicas()).unwrap_or(1) as usize;
        let uids = |test: fn(&Cluster, &PodView) -> bool| {
            let pods = state.children.pods.iter().filter(|pod| wanted.is_some_and(|(cluster, _)| test(cluster, pod)));
            pods.map(|pod| pod.uid.clone()).collect()
        };
        let new = wanted.map(|(cluster, rack)| config(cluster, rack));
        let revisions = |test: &dyn Fn(&Config, &Config) -> bool| -> BTreeSet<String> {
            let known = self.bundle.into_iter().flat_map(|bundle| &bundle.configs);
            let passing = known.filter(|(_, old)| new.as_ref().is_some_and(|new| test(old, new)));
            passing.map(|(revision, _)| revision.clone()).collect()
        };
        let is_dynamic = self.cluster.is_some_and(|cluster| cluster.spec.enable_dynamic_config_update);
        let split = |config: &Config| SplitConfig { live: config.live.clone(), fixed: config.fixed.clone() };
        // The agents change a factor without any configuration, and whatever `enableDynamicConfigUpdate` says.
        let follows_factors = |old: &Config, new: &Config| {
            let [old, new] = [old, new].map(|it| SplitConfig { fixed: fixed_without_factors(&it.text), ..split(it) });
            old == new || is_dynamic && conf::is_live_change(&old, &new)
        };
        let discarding = wanted.map(|(_, rack)| rack).filter(|rack| rack.discards_local_volumes);
        let ignorable = self.cluster.and_then(|cluster| cluster.spec.rack_config.max_ignorable_pods.as_ref());
        Peers {
            batches: Batches {
                restarts: size(rack_config.and_then(|given| given.rolling_update_batch_size.as_ref())),
                removals: size(rack_config.and_then(|given| given.scale_down_batch_size.as_ref())),
            },
            reloadable: revisions(&|old, new| {
                old.text == new.text
                    || is_dynamic && conf::is_live_change(&split(old), &split(new))
                    || !self.replication_factors.is_empty() && follows_factors(old, new)
            }),
            restartable: revisions(&conf::is_same_layout),
            evictees: uids(must_be_replaced),
            restartees: uids(|cluster, pod| is_requested(cluster, pod, OperationKind::WarmRestart)),
            replication_factors: self.replication_factors.clone(),
            discarded_classes: discarding.into_iter().flat_map(|rack| rack.local_classes.clone()).collect(),
            ignorable: ignorable.and_then(|given| hundredths(given, state.replicas())).unwrap_or(0) as usize / 100,
            drains_wait: false,
            fragile: self.cluster.is_some_and(|cluster| cluster.fragile().is_some())
                || state.shape.as_ref().is_some_and(Shape::is_fragile),
            retired: self.cluster.is_some() && wanted.is_none(),
        }
    }

    fn target(&self, cluster: &Cluster, rack: &Rack, state: &RackState) -> Target {
        let identity = self.identity;
        let claims = rack.volumes.iter().filter_map(|volume| {
            let claim = volume.claim()?;
            let mut metadata = ObjectMeta { namespace: None, ..identity.kept(&volume.name) };
            let labels = claim.metadata.labels.clone().into_iter().chain(rack_selector(identity.name(), &rack.key));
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
            replicas: self.replicas(cluster, rack, state),
            revision: Revision { pod: revision::of_pod(cluster, rack), config: revision::of_config(cluster, rack) },
            template: pod::template(identity, cluster, rack, self.images),
            claims: claims.collect(),
            peer_service: identity.name().into(),
            labels: identity.labels_with(&BTreeMap::new()),
            annotations: [(annotations::SHAPE.into(), rack.shape.to_annotation())].into(),
            owner: identity.owner.clone(),
        }
    }

    /// A pod from before `multiPodPerHost` keeps newcomers off its node, and no pod is replaced while a newcomer waits
    /// for one. So the rack grows only after a running node has taken that edit.
    fn replicas(&self, cluster: &Cluster, rack: &Rack, state: &RackState) -> u32 {
        let is_apart = state.proved_shape().is_some_and(|running| !running.multi_pod_per_host);
        let set = set_name(&cluster.name, &rack.key);
        let listed = self.bundle.into_iter().flat_map(|bundle| &bundle.members);
        let joined = listed.filter_map(|member| number_after(&set, &member.pod)).max().map(|last| last + 1);
        joined
            .filter(|_| is_apart && cluster.spec.pod_spec.multi_pod_per_host)
            .map_or(rack.size, |it| it.min(rack.size))
    }
}

/// Every record has a copy in another rack.
fn is_rack_aware(conf: &Section) -> bool {
    Namespace::all(conf).all(|namespace| namespace.0.get("rack-id").is_some()) && unreplicated(conf).is_none()
}

fn must_be_replaced(cluster: &Cluster, pod: &PodView) -> bool {
    is_requested(cluster, pod, OperationKind::PodRestart)
        || pod.node.as_ref().is_some_and(|node| cluster.spec.k8s_node_block_list.contains(node))
}

fn is_requested(cluster: &Cluster, pod: &PodView, kind: OperationKind) -> bool {
    cluster.spec.operations.first().is_some_and(|operation| {
        operation.kind == Some(kind)
            && pod.operation.as_ref() != Some(&operation.id)
            && (operation.pod_list.is_empty() || operation.pod_list.contains(&pod.name))
    })
}

//! What the binary's commands know about an Aerospike cluster.

use std::collections::BTreeMap;

use holdfast_reconciler::commands::{Commands, Profile, Redundancy, Replication, SetInfo, SetInputs, SetSource};
use holdfast_reconciler::{Images, Issue, validate};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::{self, AerospikeCluster, ClusterKind, MAX_SIZE};
use crate::names::RackKey;
use crate::validate::Cluster;
use crate::{names, render};

impl Commands for ClusterKind {
    const PROFILE: Profile = Profile {
        version_field: "image",
        replicas_field: "size",
        pause_field: Some("paused"),
        config_file: Some("aerospike.conf"),
        renamed_fields: &[
            ("resources", "spec.podSpec.aerospikeContainer.resources"),
            ("multiPodPerHost", "spec.podSpec.multiPodPerHost"),
            ("aerospikeConfigSecret", "an entry of spec.storage.volumes whose source is the Secret"),
        ],
        unserved: crate::unserved::recognize,
        ..Profile::new("aerospike", Replication::Peers)
    };

    fn definitions() -> Vec<Value> {
        api::definitions()
    }

    fn pod_templates(object: &AerospikeCluster, cluster: &Cluster, images: &Images) -> Vec<PodTemplateSpec> {
        render::pod_templates(object, cluster, images)
    }

    /// A rack has the manifest's size if that is valid and has the rack, and else its StatefulSet's.
    fn sets(object: &AerospikeCluster, inputs: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        let name = object.name_any();
        let existing = |set: &StatefulSet| {
            Some((RackKey::of_set(&name, &set.name_any())?, set.spec.as_ref()?.replicas?.try_into().ok()?))
        };
        let mut sizes: BTreeMap<RackKey, u32> = inputs.stateful_sets.iter().filter_map(existing).collect();
        sizes.extend(
            validate(object).0.iter().flat_map(|cluster| &cluster.racks).map(|rack| (rack.key.clone(), rack.size)),
        );
        if sizes.is_empty() {
            sizes.insert(RackKey::default(), 0);
        }
        let sets = sizes.into_iter().zip(0..).map(|((rack, replicas), index)| SetInfo {
            part: None,
            name: names::set_name(&name, &rack),
            cluster: None,
            first_number: index * MAX_SIZE,
            replicas,
            selector: names::rack_selector(&name, &rack),
        });
        Ok(sets.collect())
    }

    fn set_source(_: &str) -> SetSource {
        SetSource::StatefulSets
    }

    fn databases_of_set(set: &str) -> Vec<&str> {
        let stems = set.rmatch_indices('-').map(|(end, _)| &set[..end]);
        stems.filter(|name| RackKey::of_set(name, set).is_some()).collect()
    }

    fn redundancy(cluster: &Cluster) -> Redundancy {
        Redundancy {
            has_single_copies: cluster.unreplicated().is_some(),
            lost_on_restart: cluster.fragile().map(|namespace| format!("the namespace {namespace}")),
        }
    }

    fn config_files(cluster: &Cluster) -> Vec<(u32, String)> {
        render::files(cluster)
    }
}

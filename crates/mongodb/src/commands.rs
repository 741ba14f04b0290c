//! What the binary's commands know about a replica set.

use holdfast_reconciler::commands::{
    Commands, ImageFlag, ImageValue, Profile, Replication, SetInfo, SetInputs, member_count,
};
use holdfast_reconciler::takeover::Takeover;
use holdfast_reconciler::{Images, Issue};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use serde_json::Value;

use crate::community::api::{self, Community, MongoDbCommunity};
use crate::indexes::ClusterIndexes;
use crate::model::{ReplicaSet, ResourceKind};
use crate::replica_set;
use crate::version::Version;

impl Commands for Community {
    const TAKEOVER: Option<Takeover<Self>> = Some(crate::community::takeover::FROM_MONGODB);
    const PROFILE: Profile = Profile {
        replicas_field: "members",
        mongosh_container: Some(ResourceKind::Community.container()),
        exclusive_fields: &[
            "users[].scramCredentialsSecretName",
            "users[].connectionStringSecretName",
            "users[].connectionStringSecretNamespace",
            "statefulSet.spec.serviceName",
            "replicaSetHorizons",
        ],
        image_flag: Some(ImageFlag {
            name: "mongodb-image",
            help: "The same for one version of mongod (8.0.23=sha256:...); repeatable",
            value: ImageValue::Pin {
                parse_version: |text| Ok(text.parse::<Version>().map_err(|error| error.to_string())?.to_string()),
                pins: |images| &mut images.mongodb,
            },
        }),
        ..Profile::new("mdbc", Replication::ReplicaSet)
    };

    fn definitions() -> Vec<Value> {
        api::definitions()
    }

    fn pod_templates(object: &MongoDbCommunity, model: &ReplicaSet, images: &Images) -> Vec<PodTemplateSpec> {
        replica_set::pod_templates(&object.metadata, model, images)
    }

    fn sets(object: &MongoDbCommunity, _: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        Ok(sets(ResourceKind::Community, &object.name_any(), &ClusterIndexes::default(), &object.spec.to_value()))
    }

    fn databases_of_set(set: &str) -> Vec<&str> {
        [set].into_iter().chain(set.strip_suffix("-arb")).collect()
    }
}

/// `spec` is the replica set's part of a manifest, and need not be valid.
pub fn sets(kind: ResourceKind, resource: &str, indexes: &ClusterIndexes, spec: &Value) -> Vec<SetInfo> {
    let sets = kind.sets(resource, indexes).into_iter().map(|set| {
        let mut entries = spec["clusterSpecList"].as_array().into_iter().flatten();
        let members = match &set.cluster {
            Some(cluster) => entries.find(|entry| entry["clusterName"] == **cluster).map(|entry| &entry["members"]),
            None => spec.get(if set.arbiters { "arbiters" } else { "members" }),
        };
        SetInfo {
            replicas: members.and_then(member_count).unwrap_or_default(),
            selector: kind.selector(resource, &set.name),
            first_number: set.first_number,
            cluster: set.cluster,
            name: set.name,
            part: None,
        }
    });
    sets.collect()
}

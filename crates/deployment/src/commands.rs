//! What the binary's commands know about a `MongoDB`.

use std::collections::BTreeSet;

use holdfast_mongodb::model::{Part, ResourceKind};
use holdfast_mongodb::replica_set;
use holdfast_mongodb::sharded_cluster::{MAX_SHARDS, in_order, shard_of};
use holdfast_reconciler::commands::{Commands, Profile, Replication, SetInfo, SetInputs, SetSource, member_count};
use holdfast_reconciler::{Images, Issue};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::{self, MongoDb, MongoDbKind};
use crate::engine::WHOLE;
use crate::model::Deployment;

impl Commands for MongoDbKind {
    const PROFILE: Profile = Profile {
        replicas_field: "members",
        exclusive_fields: &["service", "statefulSet.spec.serviceName", "connectivity", "externalAccess.externalDomain"],
        mongosh_container: Some(WHOLE.container()),
        renamed_fields: &[
            ("podSpec.nodeAffinity", "spec.affinity.nodeAffinity in podSpec.podTemplate"),
            ("podSpec.podAffinity", "spec.affinity.podAffinity in podSpec.podTemplate"),
            ("podSpec.podAntiAffinityTopologyKey", "spec.affinity.podAntiAffinity in podSpec.podTemplate"),
            ("configSrvPodSpec.nodeAffinity", "spec.affinity.nodeAffinity in configSrvPodSpec.podTemplate"),
            ("configSrvPodSpec.podAffinity", "spec.affinity.podAffinity in configSrvPodSpec.podTemplate"),
            (
                "configSrvPodSpec.podAntiAffinityTopologyKey",
                "spec.affinity.podAntiAffinity in configSrvPodSpec.podTemplate",
            ),
            ("mongosPodSpec.nodeAffinity", "spec.affinity.nodeAffinity in mongosPodSpec.podTemplate"),
            ("mongosPodSpec.podAffinity", "spec.affinity.podAffinity in mongosPodSpec.podTemplate"),
            ("mongosPodSpec.podAntiAffinityTopologyKey", "spec.affinity.podAntiAffinity in mongosPodSpec.podTemplate"),
            ("shardPodSpec.nodeAffinity", "spec.affinity.nodeAffinity in shardPodSpec.podTemplate"),
            ("shardPodSpec.podAffinity", "spec.affinity.podAffinity in shardPodSpec.podTemplate"),
            ("shardPodSpec.podAntiAffinityTopologyKey", "spec.affinity.podAntiAffinity in shardPodSpec.podTemplate"),
            ("clusterName", "spec.clusterDomain"),
            ("exposedExternally", "spec.externalAccess"),
            ("project", "spec.opsManager.configMapRef.name"),
        ],
        ..Profile::new("mdb", Replication::ReplicaSet)
    };

    fn definitions() -> Vec<Value> {
        api::definitions()
    }

    fn pod_templates(object: &MongoDb, model: &Deployment, images: &Images) -> Vec<PodTemplateSpec> {
        let parts = model.parts(&object.name_any());
        parts.iter().flat_map(|part| replica_set::pod_templates(&object.metadata, part, images)).collect()
    }

    fn sets(object: &MongoDb, inputs: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        let (name, spec) = (object.name_any(), object.spec.to_value());
        let count = |key: &str| member_count(&spec[key]).unwrap_or_default();
        let found: Vec<_> = inputs.stateful_sets.iter().map(ResourceExt::name_any).collect();
        let info = |part, replicas| {
            let kind = ResourceKind::Deployment(part);
            let (set, part) = (kind.stem(&name), kind.cluster_role().map(|_| kind.stem(&name)));
            SetInfo { selector: kind.selector(&name, &set), name: set, replicas, part, ..SetInfo::default() }
        };
        if found.contains(&name) || found.is_empty() && spec["type"] != "ShardedCluster" {
            return Ok(vec![info(Part::Whole, count("members").max(1))]);
        }
        let wanted = count("shardCount").min(MAX_SHARDS);
        let shards: BTreeSet<_> = found.iter().filter_map(|set| shard_of(&name, set)).chain(0..wanted).collect();
        let size = |part| match part {
            Part::Shard(index) if index >= wanted => 0,
            Part::Shard(index) => {
                let set = Value::from(format!("{name}-{index}"));
                let mut overrides = spec["shardOverrides"].as_array().into_iter().flatten();
                let own = overrides.find(|it| it["shardNames"].as_array().is_some_and(|names| names.contains(&set)));
                own.and_then(|it| member_count(&it["members"])).unwrap_or(count("mongodsPerShardCount"))
            }
            Part::Routers => count("mongosCount"),
            _ => count("configServerCount"),
        };
        Ok(in_order(shards).map(|part| info(part, size(part))).collect())
    }

    fn set_source(_: &str) -> SetSource {
        SetSource::StatefulSets
    }

    fn databases_of_set(set: &str) -> Vec<&str> {
        let is_part = |ending: &str| ["config", "mongos"].contains(&ending) || ending.parse::<u32>().is_ok();
        let whole = set.rsplit_once('-').filter(|(_, ending)| is_part(ending)).map(|(name, _)| name);
        [set].into_iter().chain(whole).collect()
    }
}

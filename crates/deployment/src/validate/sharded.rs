//! A sharded cluster's config servers, shards and routers.

use std::collections::BTreeMap;

use holdfast_mongodb::model::{FeatureVersion, Part, ReplicaSet, ResourceKind};
use holdfast_mongodb::sharded_cluster::{MAX_SHARDS, ShardedCluster, shard_of};
use holdfast_mongodb::validate::{self, NO_MONGODB_AGENT, external};
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use serde_json::json;

use super::part::{Given, PartSpec, count};
use super::security;
use crate::api::{MongoDbSpec, ShardOverride};

pub fn read(name: &str, spec: &MongoDbSpec, shared: &ReplicaSet, findings: &mut Findings) -> Option<ShardedCluster> {
    let external = external::read("spec", spec.external_access.as_ref(), findings);
    validate::name(name, "-config", if external.is_some() { "-mongos-49-svc-external" } else { "-svc" }, findings);
    report_unused(spec, findings);
    let [config_service, shard_service] = ["cs", "sh"].map(|ending| Some(format!("{name}-{ending}")));
    if [&config_service, &shard_service].contains(&&shared.service) {
        findings.refuse("spec.service", "is the Service of the config servers or of the shards; choose another name");
    }
    // The config servers hold the users and the roles, and change every shard's featureCompatibilityVersion.
    let following = ReplicaSet {
        feature_version: FeatureVersion::Unchanged,
        roles: Vec::new(),
        exclusive_users: false,
        ..shared.clone()
    };
    let [config_servers, routers, mut shard] = [
        (
            Part::ConfigServers,
            "configServerCount",
            spec.config_server_count,
            "configSrv",
            &spec.config_srv,
            &spec.config_srv_pod_spec,
        ),
        (Part::Routers, "mongosCount", spec.mongos_count, "mongos", &spec.mongos, &spec.mongos_pod_spec),
        (
            Part::Shard(0),
            "mongodsPerShardCount",
            spec.mongods_per_shard_count,
            "shard",
            &spec.shard,
            &spec.shard_pod_spec,
        ),
    ]
    .map(|(part, count_key, count, key, component, pod_spec)| PartSpec {
        kind: ResourceKind::Deployment(part),
        members: Given::new(format!("spec.{count_key}"), count),
        member_config: Given::new("spec", &[]),
        config: Given::new(format!("spec.{key}"), component.additional_mongod_config.as_ref()),
        pod_specs: vec![Given::new(format!("spec.{key}PodSpec"), pod_spec)],
        stateful_set: None,
    });
    shard.member_config.value = &spec.member_config;
    let shard_count = count(&Given::new("spec.shardCount", spec.shard_count), MAX_SHARDS, findings);
    let config_servers =
        config_servers.read(name, spec, &ReplicaSet { service: config_service, ..shared.clone() }, findings);
    let service = shared.service.clone().or_else(|| Some(format!("{name}-svc")));
    let routers = routers.read(name, spec, &ReplicaSet { service, ..following.clone() }, findings);
    let following = ReplicaSet { service: shard_service, ..following };
    let overrides = overrides(name, spec, &shard, findings).into_iter();
    let overrides: Vec<_> = overrides
        .map(|(index, it)| Some((index, it.read(name, spec, &following, findings)?, it.config.field)))
        .collect();
    let (shard, mut routers) = (shard.read(name, spec, &following, findings)?, routers?);
    routers.placements[0].external = external;

    let mut cluster = ShardedCluster {
        config_servers: config_servers?,
        routers,
        shard_count: shard_count?,
        shard,
        overrides: BTreeMap::new(),
        certificate_prefix: security::certificate_prefix(&spec.security),
    };
    for (index, own, field) in overrides.into_iter().flatten() {
        if own.config.port != cluster.shard.config.port {
            let message = "the shards have one Service, and so one port; give the same as in spec.shard";
            findings.refuse(format!("{field}.additionalMongodConfig.net.port"), message);
        }
        cluster.overrides.insert(index, own);
    }
    // They all take the config servers' mode.
    let is_optional = |part: &ReplicaSet| part.tls.as_ref().is_some_and(|tls| tls.optional);
    let parts =
        [&cluster.config_servers, &cluster.routers, &cluster.shard].into_iter().chain(cluster.overrides.values());
    if parts.into_iter().any(is_optional) {
        let ShardedCluster { config_servers, routers, shard, overrides, .. } = &mut cluster;
        let parts = [config_servers, routers, shard].into_iter().chain(overrides.values_mut());
        parts.flat_map(|part| &mut part.tls).for_each(|tls| tls.optional = true);
    }
    Some(cluster)
}

fn overrides<'a>(
    name: &str,
    spec: &'a MongoDbSpec,
    shard: &PartSpec<'a>,
    findings: &mut Findings,
) -> BTreeMap<u32, PartSpec<'a>> {
    let mut all = BTreeMap::new();
    for (index, pod_spec) in (0..MAX_SHARDS).zip(&spec.shard_specific_pod_spec) {
        let own: &mut PartSpec = all.entry(index).or_insert_with(|| shard.clone());
        own.pod_specs.push(Given::new(format!("spec.shardSpecificPodSpec[{index}]"), pod_spec));
    }
    let mut named = Vec::new();
    for (place, given) in spec.shard_overrides.iter().enumerate() {
        let field = format!("spec.shardOverrides[{place}]");
        report_component(&field, &given.agent, &given.cluster_spec_list, findings);
        if given.shard_names.is_empty() {
            findings.refuse(format!("{field}.shardNames"), format!("is required; list shards such as {name}-0"));
        }
        for set in &given.shard_names {
            match shard_of(name, set) {
                Some(index) if !named.contains(&index) => {
                    named.push(index);
                    lay_over(all.entry(index).or_insert_with(|| shard.clone()), &field, given);
                }
                Some(_) => {
                    findings.refuse(format!("{field}.shardNames"), format!("{set} appears twice; merge its entries"))
                }
                None => findings
                    .refuse(format!("{field}.shardNames"), format!("{set:?} is no shard; write one such as {name}-0")),
            }
        }
    }
    all
}

fn lay_over<'a>(shard: &mut PartSpec<'a>, field: &str, given: &'a ShardOverride) {
    if given.members.is_some() {
        shard.members = Given::new(format!("{field}.members"), given.members);
    }
    if !given.member_config.is_empty() {
        shard.member_config = Given::new(field, &given.member_config);
    }
    if given.additional_mongod_config.is_some() {
        shard.config = Given::new(field, given.additional_mongod_config.as_ref());
    }
    shard.pod_specs.push(Given::new(format!("{field}.podSpec"), &given.pod_spec));
    shard.stateful_set = Some(Given::new(format!("{field}.statefulSet"), &given.stateful_set));
}

fn report_unused(spec: &MongoDbSpec, findings: &mut Findings) {
    let whole = json!(spec);
    for (key, instead) in [
        ("members", "mongodsPerShardCount"),
        ("additionalMongodConfig", "the one under shard, configSrv or mongos"),
        ("podSpec", "shardPodSpec, configSrvPodSpec or mongosPodSpec"),
        ("connectivity", "externalAccess"),
    ] {
        let why = format!("it is not for a ShardedCluster; use {instead}");
        findings.ignore_if_set(format!("spec.{key}"), &Some(&whole[key]).filter(|value| **value != 0), &why);
    }
    for (key, given) in [("shard", &spec.shard), ("mongos", &spec.mongos), ("configSrv", &spec.config_srv)] {
        report_component(&format!("spec.{key}"), &given.agent, &given.cluster_spec_list, findings);
    }
}

fn report_component(field: &str, agent: &Option<Embedded>, clusters: &[Embedded], findings: &mut Findings) {
    findings.ignore_if_set(format!("{field}.agent"), agent, NO_MONGODB_AGENT);
    if !clusters.is_empty() {
        findings.refuse(
            format!("{field}.clusterSpecList"),
            "is for the topology MultiCluster, which is not served; remove it",
        );
    }
}

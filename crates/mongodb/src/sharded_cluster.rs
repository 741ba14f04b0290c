//! A sharded cluster: config servers, shards and routers, each rendered as a replica set is. The config servers' bundle
//! holds what is true of the whole.

mod progress;
mod removal;
mod render;
mod restoring;
mod stages;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::mongodb::sharding::index_of;
use holdfast_reconciler::{Attempt, Inputs, MemberSet, ObjectRef};
use kube::core::ObjectMeta;

pub use self::render::{Facts, describe_changes, render};
use crate::model::{Part, ReplicaSet, ResourceKind};
use crate::replica_set;

pub const MAX_SHARDS: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct ShardedCluster {
    /// They hold the users and roles, and the featureCompatibilityVersion.
    pub config_servers: ReplicaSet,
    pub routers: ReplicaSet,
    pub shard_count: u32,
    /// For any shard without an override. Its name and its certificate's are those of the shard 0.
    pub shard: ReplicaSet,
    /// By index. One beyond the count still describes its shard while that is drained.
    pub overrides: BTreeMap<u32, ReplicaSet>,
    /// The shards' certificates are in the Secrets that have this before their names, and `-cert` after.
    pub certificate_prefix: String,
}

impl ShardedCluster {
    pub fn part(&self, resource: &str, part: Part) -> ReplicaSet {
        let Part::Shard(index) = part else {
            return if part == Part::Routers { self.routers.clone() } else { self.config_servers.clone() };
        };
        let kind = ResourceKind::Deployment(part);
        let mut shard =
            ReplicaSet { kind, name: kind.stem(resource), ..self.overrides.get(&index).unwrap_or(&self.shard).clone() };
        if let Some(tls) = &mut shard.tls {
            tls.secret = format!("{}{}-cert", self.certificate_prefix, shard.name);
        }
        shard
    }

    /// The parts that the manifest asks for.
    pub fn parts(&self, resource: &str) -> Vec<ReplicaSet> {
        in_order(0..self.shard_count).map(|part| self.part(resource, part)).collect()
    }
}

/// The order of an upgrade.
pub fn in_order(shards: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Part> {
    [Part::ConfigServers].into_iter().chain(shards.into_iter().map(Part::Shard)).chain([Part::Routers])
}

/// The index of the shard that has this replica set or StatefulSet.
pub fn shard_of(resource: &str, set: &str) -> Option<u32> {
    index_of(set).filter(|index| *index < MAX_SHARDS && set == format!("{resource}-{index}"))
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub metadata: &'a ObjectMeta,
    /// Absent if the manifest is invalid or refused.
    pub model: Option<&'a ShardedCluster>,
    pub inputs: &'a Inputs,
}

impl Request<'_> {
    fn name(&self) -> &str {
        self.inputs.identity.key.name()
    }

    fn with_part<T>(&self, part: Part, call: impl FnOnce(replica_set::Request) -> T) -> T {
        let model = self.model.map(|model| model.part(self.name(), part));
        let kind = ResourceKind::Deployment(part);
        call(replica_set::Request { kind, metadata: self.metadata, model: model.as_ref(), inputs: self.inputs })
    }

    /// The shards that the manifest asks for, and those that have a StatefulSet.
    fn shards(&self) -> Attempt<BTreeSet<u32>> {
        let found = self.inputs.own_cluster()?.sets.iter().filter_map(|set| shard_of(self.name(), &set.name));
        Ok(found.chain(0..self.model.map_or(0, |model| model.shard_count)).collect())
    }

    fn of_all<T>(&self, call: fn(replica_set::Request) -> Attempt<Vec<T>>) -> Attempt<Vec<T>> {
        let all = in_order(self.shards()?).map(|part| self.with_part(part, call));
        Ok(all.collect::<Attempt<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

pub fn member_sets(request: Request) -> Attempt<Vec<MemberSet>> {
    request.of_all(replica_set::member_sets)
}

pub fn claimed_names(request: Request) -> Attempt<Vec<ObjectRef>> {
    request.of_all(replica_set::claimed_names)
}

//! Sharded clusters. The config servers' primary keeps the list of shards and the balancer equal to its bundle.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

/// Under a cluster's backup path, each replica set has a folder: this, or [`SHARD_FOLDER`] and its index.
pub const CONFIG_FOLDER: &str = "config";
pub const SHARD_FOLDER: &str = "shard-";
/// Agents log in to routers as this user in `admin`, with the first key as its password.
/// A router has no database `local`, where members log in.
pub const ROUTER_USER: &str = "holdfast-agent";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClusterRole {
    ConfigServer,
    Shard,
    Router,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sharding {
    /// `SET/HOST:PORT,...`
    pub config_servers: String,
    /// For the config servers: each router's `host:port`.
    pub routers: Vec<String>,
    /// For the config servers, by index. A shard that is not listed is left alone.
    #[serde(deserialize_with = "by_index")]
    pub shards: BTreeMap<u32, Shard>,
    /// For the config servers. Once this ends, the balancer starts again unless somebody else had stopped it.
    pub stop_balancer: bool,
    /// From new config servers' start until every part has been healthy. Only then may shards be restored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_forming: bool,
    /// For a shard that is to be restored: the [`Cut::position`]. Any other new shard starts empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_until: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Shard {
    /// `SET/HOST:PORT,...`
    pub address: String,
    pub stage: Stage,
}

/// Where a shard is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Serving,
    /// Its data moves to the others. It can still go back to `Serving`.
    Draining,
    /// It leaves the cluster, whatever the manifest says by then.
    Removing,
    /// Its pods go. Its volumes stay until the index is used again.
    Removed,
    /// Its replica set is not ready yet, and the cluster does nothing about it.
    #[default]
    #[serde(other)]
    Starting,
}

/// The replica set in a shard's address.
pub fn set_of(address: &str) -> &str {
    address.split_once('/').map_or(address, |(set, _)| set)
}

/// The index that ends a shard's name.
pub fn index_of(set: &str) -> Option<u32> {
    let (_, index) = set.rsplit_once('-')?;
    index.parse().ok().filter(|number: &u32| number.to_string() == index)
}

/// What the config servers hold, as a majority of them has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterReport {
    /// The digest of the bundle that was in force before this was read.
    pub bundle: String,
    /// By replica set. One that is draining has what remains on it.
    pub shards: BTreeMap<String, Option<Remains>>,
    pub balancer: Balancer,
    /// What the cluster refused when it was last asked for the next step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Remains {
    pub chunks: u64,
    /// Those of the chunks that are too large for the balancer.
    pub jumbo_chunks: u64,
    /// Unsharded ones that can be moved by themselves.
    pub collections: u64,
    /// Those whose primary shard it is.
    pub databases: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Balancer {
    /// It is off for an upgrade, and ends a round.
    Stopping,
    /// It is off for an upgrade.
    Held,
    /// Somebody else has stopped it.
    Stopped,
    #[default]
    #[serde(other)]
    Running,
}

/// The one cluster time to which every part of a cluster is restored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Cut {
    /// Seconds in the upper half, and the increment in the lower.
    pub position: u64,
    /// The moment by which each part's base backup is chosen, in RFC 3339.
    pub target: String,
    /// Each shard's `PATH@HISTORY` in the bucket, by index.
    #[serde(deserialize_with = "by_index")]
    pub shards: BTreeMap<u32, String>,
}

/// Under `#[serde(flatten)]`, a map's keys arrive only as text.
fn by_index<'a, D: Deserializer<'a>, T: Deserialize<'a>>(from: D) -> Result<BTreeMap<u32, T>, D::Error> {
    let entries = BTreeMap::<String, T>::deserialize(from)?.into_iter();
    entries.map(|(index, value)| Ok((index.parse().map_err(serde::de::Error::custom)?, value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_read_back_from_a_flattened_document() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Outer<T> {
            #[serde(flatten)]
            inner: T,
        }
        let cut = Outer { inner: Cut { shards: [(10, "a@b".into())].into(), ..Cut::default() } };
        assert_eq!(serde_json::from_str::<Outer<_>>(&serde_json::to_string(&cut).unwrap()).unwrap(), cut);
        let shards = [(10, Shard { address: "a/b:1".into(), stage: Stage::Serving })].into();
        let sharding = Outer { inner: Sharding { shards, ..Sharding::default() } };
        assert_eq!(serde_json::from_str::<Outer<_>>(&serde_json::to_string(&sharding).unwrap()).unwrap(), sharding);
    }
}

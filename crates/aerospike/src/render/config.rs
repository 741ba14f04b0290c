//! A rack's configuration, as the bundle carries it.

use holdfast_protocol::aerospike::{Config, Volume};

use super::revision;
use crate::conf::{self, SplitConfig};
use crate::validate::{Cluster, Rack};

/// Each rack's configuration, by its revision.
pub fn configs(cluster: &Cluster) -> impl Iterator<Item = (String, Config)> {
    cluster.racks.iter().map(|rack| (revision::of_config(cluster, rack), config(cluster, rack)))
}

pub fn config(cluster: &Cluster, rack: &Rack) -> Config {
    let SplitConfig { live, fixed } = conf::split(&rack.conf, revision::namespace_key(cluster));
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
    let text = rack.conf.to_string();
    Config { fixed_without_factors: fixed_without_factors(&text), text, live, fixed, volumes: volumes.collect() }
}

pub fn fixed_without_factors(text: &str) -> String {
    // How commands name a namespace has no bearing on the fixed part.
    conf::split_without_factors(text, "").fixed
}

//! What a manifest calls for that the first release's agents lack.

use holdfast_protocol::Capability;

use crate::validate::{Cluster, hundredths};

pub fn features(cluster: &Cluster) -> Vec<(Capability, &'static str)> {
    let discards = cluster.racks.iter().any(|rack| rack.discards_local_volumes);
    let ignorable = cluster.spec.rack_config.max_ignorable_pods.as_ref();
    let all = [
        (cluster.max_unavailable > 1, Capability::ReplicationFactor, "a maxUnavailable above 1"),
        (discards, Capability::ReplicationFactor, "deleteLocalStorageOnRestart"),
        (ignorable.is_some_and(|given| hundredths(given, 1) > Some(0)), Capability::IgnoredMembers, "maxIgnorablePods"),
    ];
    all.into_iter().filter(|(is_used, ..)| *is_used).map(|(_, capability, name)| (capability, name)).collect()
}

//! Aerospike clusters on real nodes, with the official client writing throughout.
//!
//! Each Community scenario runs twice: as `real::NAME` against the server in `AEROSPIKE_SERVER`, and as `stand_in::NAME`.

mod addresses;
mod changes;
mod enterprise;
mod first_use;
mod isolation;
mod mistakes;
mod nodes;
mod restarts;
mod room;
mod volumes;
mod wiping;

use holdfast_testkit::Lab;
use holdfast_testkit::aerospike::Server;

macro_rules! scenarios {
    ($($file:ident::$name:ident),* $(,)?) => {
        mod real {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs the lab, and a server in AEROSPIKE_SERVER"]
            async fn $name() {
                crate::$file::$name(crate::Server::Real).await;
            }
        )*}

        mod stand_in {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs the lab"]
            async fn $name() {
                crate::$file::$name(crate::Server::StandIn).await;
            }
        )*}
    };
}

scenarios! {
    addresses::host_addresses,
    addresses::custom_interface,
    addresses::exporter_sidecar,
    changes::examples,
    changes::scaling,
    changes::racks,
    changes::configuration,
    changes::replication_factor,
    changes::versions,
    first_use::dirty_volumes,
    isolation::other_namespaces,
    mistakes::rejected_configuration,
    mistakes::verbs,
    nodes::drains,
    nodes::max_unavailable,
    nodes::silent_node,
    nodes::unsafe_stop,
    restarts::warm_restarts,
    room::full_cluster,
    room::more_pods_than_nodes,
    volumes::deleted_records,
    volumes::growth_and_deletion,
    volumes::blocked_node,
    volumes::ignorable_pod,
    volumes::local_storage,
    volumes::rack_revisions,
    wiping::reused_file,
    wiping::block_device,
}

/// A test's namespace.
fn named(server: Server, name: &str) -> String {
    format!("{name}-{server:?}").to_lowercase()
}

/// Lifts Pod Security from the test's namespace, for pods that need root or their node's network.
async fn allow_privileges(lab: &Lab) {
    let level = "pod-security.kubernetes.io/enforce=privileged";
    lab.kubectl(&["label", "--overwrite", "namespace", &lab.namespace, level]).await.success();
}

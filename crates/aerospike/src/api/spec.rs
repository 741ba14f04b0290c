//! The spec as users write it. The doc comments are the CRD's descriptions and the field reference.

use std::collections::BTreeMap;

pub use holdfast_runtime::crd::Metadata;
use holdfast_runtime::crd::{Embedded, sections};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::access::*;
pub use super::storage::*;

sections! {
    /// The wanted state of the cluster.
    pub struct ClusterSpec {
        /// The number of nodes. They are dealt evenly over the racks, and earlier racks take the remainder.
        pub size: i32,
        /// The server's image, with its version in the tag. A name with `enterprise` or `federal` in it means that
        /// edition, and any other means Community.
        pub image: String,
        /// The server's configuration, which becomes `aerospike.conf`.
        pub aerospike_config: Embedded,
        /// Applies a change with no restart, if the server can take all of it live.
        pub enable_dynamic_config_update: bool,
        /// The pods' volumes.
        pub storage: StorageSpec,
        /// Groups of nodes, each with its own StatefulSet, placement and overrides.
        pub rack_config: RackConfig,
        /// Additions to the pods.
        pub pod_spec: PodSpec,
        /// Which addresses the nodes advertise to clients.
        pub aerospike_network_policy: NetworkPolicy,
        /// Users and roles. Required when `aerospikeConfig.security` is present.
        pub aerospike_access_control: Option<AccessControl>,
        /// The certificates with which the agents call a server that listens on TLS.
        pub operator_client_cert: Option<ClientCert>,
        /// How many nodes drains may evict together, as a number or a percentage. It is kept below every namespace's
        /// replication factor, and 0 blocks all drains. Default 1.
        pub max_unavailable: Option<IntOrString>,
        /// Makes no PodDisruptionBudget. Drains can then lose data.
        #[serde(rename = "disablePDB")]
        pub disable_pdb: bool,
        /// Takes no step until it is cleared.
        pub paused: bool,
        /// At most one restart on demand.
        pub operations: Vec<Operation>,
        /// A Service through which clients outside the Kubernetes cluster find their first node.
        pub seeds_finder_services: SeedsFinder,
        /// Additions to the headless Service.
        pub headless_service: ServiceSpec,
        /// Additions to each pod's NodePort Service.
        pub pod_service: ServiceSpec,
        /// Node ids to keep out of the rosters of strong-consistency namespaces.
        pub roster_node_block_list: Vec<String>,
        /// Kubernetes nodes to move the pods off, and to keep them off.
        pub k8s_node_block_list: Vec<String>,
        /// Checks to leave out.
        pub validation_policy: ValidationPolicy,
        /// Not acted on: a pod with a failing sidecar is unready, and holds up a rollout.
        pub ignore_sidecar_failure: bool,
        /// Refused when true: a node's rack comes from `rackConfig`.
        #[serde(rename = "enableRackIDOverride")]
        pub enable_rack_id_override: bool,
    }

    pub struct RackConfig {
        /// The namespaces whose copies the server spreads over racks. Enterprise only.
        pub namespaces: Vec<String>,
        /// The racks. With none, there is one with the id 0.
        pub racks: Vec<RackSpec>,
        /// How many nodes of one rack restart together, as a number or a percentage of the rack. Default 1.
        pub rolling_update_batch_size: Option<IntOrString>,
        /// How many nodes of one rack leave together, as a number or a percentage of the rack. Default 1.
        pub scale_down_batch_size: Option<IntOrString>,
        /// How many pods of each rack may be down without holding up a rollout, as a number or a percentage. Default 0.
        pub max_ignorable_pods: Option<IntOrString>,
    }

    pub struct RackSpec {
        /// From 1 to 1000000, or 0 for an only rack. The StatefulSet is `NAME-ID`.
        pub id: i32,
        /// A new value replaces the rack's nodes and volumes. The StatefulSet is then `NAME-ID-REVISION`.
        pub revision: String,
        /// The `topology.kubernetes.io/zone` of the rack's Kubernetes nodes.
        pub zone: String,
        /// The `topology.kubernetes.io/region` of the rack's Kubernetes nodes.
        pub region: String,
        /// The `aerospike.com/rack-label` of the rack's Kubernetes nodes.
        pub rack_label: String,
        /// The `kubernetes.io/hostname` of the rack's one Kubernetes node.
        pub node_name: String,
        /// Keeps the rack's nodes out of the rosters.
        pub force_block_from_roster: bool,
        /// The same fields as `spec.storage`, which it replaces for this rack.
        pub storage: Option<Embedded>,
        /// Replaces these parts of `spec.podSpec` for this rack.
        pub pod_spec: Scheduling,
        /// Merged into `spec.aerospikeConfig` for this rack. It cannot hold `network` or `security`.
        pub aerospike_config: Embedded,
        /// Written by Aerospike's operator, and not read.
        pub effective_aerospike_config: Option<Embedded>,
        /// Written by Aerospike's operator, and not read.
        pub effective_storage: Option<Embedded>,
        /// Written by Aerospike's operator, and not read.
        pub effective_pod_spec: Option<Embedded>,
    }

    pub struct Scheduling {
        /// A pod's affinity.
        pub affinity: Option<Embedded>,
        /// A pod's tolerations.
        pub tolerations: Vec<Embedded>,
        /// A pod's node selector.
        pub node_selector: BTreeMap<String, String>,
    }

    pub struct PodSpec {
        /// Lets several pods share a Kubernetes node. They are then reached from outside by node ports, not host ports.
        pub multi_pod_per_host: bool,
        /// Runs the pods in their nodes' networks. It excludes `multiPodPerHost`.
        pub host_network: bool,
        /// The container `aerospike-server`.
        pub aerospike_container: ContainerSpec,
        /// The container `aerospike-init`, which installs the agent.
        pub aerospike_init_container: InitContainerSpec,
        /// More containers.
        pub sidecars: Vec<Embedded>,
        /// More init containers.
        pub init_containers: Vec<Embedded>,
        /// The pods' labels and annotations.
        pub metadata: Metadata,
        /// A pod's affinity.
        pub affinity: Option<Embedded>,
        /// A pod's tolerations.
        pub tolerations: Vec<Embedded>,
        /// A pod's node selector.
        pub node_selector: BTreeMap<String, String>,
        /// A pod's DNS policy. `Default` is refused, as it cannot resolve the other nodes.
        pub dns_policy: Option<String>,
        /// Written by Aerospike's operator, and not read.
        #[serde(rename = "effectiveDNSPolicy")]
        pub effective_dns_policy: Option<String>,
        /// A pod's DNS configuration.
        pub dns_config: Option<Embedded>,
        /// A pod's security context.
        pub security_context: Option<Embedded>,
        /// A pod's image pull Secrets.
        pub image_pull_secrets: Vec<Embedded>,
    }

    pub struct ContainerSpec {
        /// A container's resources.
        pub resources: Option<Embedded>,
        /// A container's security context.
        pub security_context: Option<Embedded>,
    }

    pub struct InitContainerSpec {
        /// A container's resources. Default: the server's.
        pub resources: Option<Embedded>,
        /// A container's security context.
        pub security_context: Option<Embedded>,
        /// Not acted on: the container runs Holdfast's image.
        pub image_registry: String,
        /// Not acted on: the container runs Holdfast's image.
        pub image_registry_namespace: String,
        /// Not acted on: the container runs Holdfast's image.
        pub image_name_and_tag: String,
    }

    pub struct NetworkPolicy {
        /// The address that clients are told. Default `hostInternal`.
        pub access: Option<AddressKind>,
        /// The address that clients are told when they ask for the alternate. Default `hostExternal`.
        pub alternate_access: Option<AddressKind>,
        /// As `access`, for the TLS port.
        pub tls_access: Option<AddressKind>,
        /// As `alternateAccess`, for the TLS port.
        pub tls_alternate_access: Option<AddressKind>,
        /// `customInterface` sends records between nodes over secondary networks. Default: the pod network.
        pub fabric: Option<AddressKind>,
        /// As `fabric`, for the TLS port.
        pub tls_fabric: Option<AddressKind>,
        /// The secondary networks for `access: customInterface`, each as `NAME` or `NAMESPACE/NAME`.
        pub custom_access_network_names: Vec<String>,
        /// The secondary networks for `alternateAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`.
        pub custom_alternate_access_network_names: Vec<String>,
        /// The secondary networks for `tlsAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`.
        #[serde(rename = "customTLSAccessNetworkNames")]
        pub custom_tls_access_network_names: Vec<String>,
        /// The secondary networks for `tlsAlternateAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`.
        #[serde(rename = "customTLSAlternateAccessNetworkNames")]
        pub custom_tls_alternate_access_network_names: Vec<String>,
        /// The secondary networks for `fabric: customInterface`, each as `NAME` or `NAMESPACE/NAME`.
        pub custom_fabric_network_names: Vec<String>,
        /// The secondary networks for `tlsFabric: customInterface`, each as `NAME` or `NAMESPACE/NAME`.
        #[serde(rename = "customTLSFabricNetworkNames")]
        pub custom_tls_fabric_network_names: Vec<String>,
    }

    pub struct Operation {
        /// `WarmRestart` restarts the server inside its pod, and `PodRestart` replaces the pod.
        pub kind: Option<OperationKind>,
        /// Up to 20 characters. A pod that was made before this id was set restarts once.
        pub id: String,
        /// The pods to restart. Default: all.
        pub pod_list: Vec<String>,
    }

    pub struct SeedsFinder {
        /// Makes the Service `NAME-lb`.
        pub load_balancer: Option<LoadBalancer>,
    }

    pub struct LoadBalancer {
        /// The Service's port. Default: `targetPort`.
        pub port: Option<i32>,
        /// The server's port. Default: its TLS service port, or else the plain one.
        pub target_port: Option<i32>,
        /// The port's name.
        pub port_name: Option<String>,
        /// `Local` or `Cluster`.
        pub external_traffic_policy: Option<String>,
        /// The Service's annotations.
        pub annotations: BTreeMap<String, String>,
        /// The address ranges that may connect.
        pub load_balancer_source_ranges: Vec<String>,
    }

    pub struct ServiceSpec {
        /// The Service's labels and annotations.
        pub metadata: Metadata,
    }

    pub struct ValidationPolicy {
        /// Accepts a work directory that is on no persistent volume.
        pub skip_work_dir_validate: bool,
        /// Not acted on: no supported server has an XDR digest log.
        pub skip_xdr_dlog_file_validate: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AddressKind {
    Pod,
    HostInternal,
    HostExternal,
    #[serde(rename = "configuredIP")]
    ConfiguredIp,
    CustomInterface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OperationKind {
    WarmRestart,
    PodRestart,
}

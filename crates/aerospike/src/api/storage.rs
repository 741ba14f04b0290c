//! The part of the spec that describes volumes.

use holdfast_runtime::crd::{Embedded, sections};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Metadata;

sections! {
    pub struct StorageSpec {
        /// The defaults for persistent volumes with a file system.
        pub filesystem_volume_policy: VolumePolicy,
        /// The defaults for persistent block volumes.
        pub block_volume_policy: VolumePolicy,
        /// The volumes. A persistent one can grow, but not otherwise change, come or go without a new revision or id for its rack.
        pub volumes: Vec<VolumeSpec>,
        /// Not acted on above 1: volumes are cleared one after another.
        pub cleanup_threads: Option<i32>,
        /// The storage classes whose volumes may be given up, for `k8sNodeBlockList` or `deleteLocalStorageOnRestart`.
        pub local_storage_classes: Vec<String>,
        /// Deletes a healthy node's claims of `localStorageClasses` when the operator replaces its pod.
        pub delete_local_storage_on_restart: bool,
        /// Refused when true: a failed pod keeps its volumes.
        pub delete_local_storage_on_pod_recovery: bool,
    }

    pub struct VolumePolicy {
        /// How a new volume is cleared before its first use. Default `none`.
        pub init_method: Option<Method>,
        /// How a device or data file that has left one namespace is cleared for another. Default `dd` or `deleteFiles`.
        pub wipe_method: Option<Method>,
        /// Deletes the claim when its node is scaled away, or the cluster is deleted. Default false.
        pub cascade_delete: Option<bool>,
        /// Written by Aerospike's operator, and not read.
        pub effective_init_method: Option<Method>,
        /// Written by Aerospike's operator, and not read.
        pub effective_wipe_method: Option<Method>,
        /// Written by Aerospike's operator, and not read.
        pub effective_cascade_delete: Option<bool>,
    }

    pub struct VolumeSpec {
        /// The volume's name. A claim is named `VOLUME-POD`.
        pub name: String,
        #[serde(flatten)]
        pub policy: VolumePolicy,
        /// Exactly one kind of source.
        pub source: VolumeSource,
        /// Where the server sees the volume.
        pub aerospike: Option<ServerAttachment>,
        /// Where sidecars see the volume.
        pub sidecars: Vec<Attachment>,
        /// Where init containers see the volume.
        pub init_containers: Vec<Attachment>,
    }

    pub struct VolumeSource {
        /// A claim for each pod.
        pub persistent_volume: Option<ClaimSpec>,
        /// A pod's volume source of this name.
        pub empty_dir: Option<Embedded>,
        /// A pod's volume source of this name.
        pub secret: Option<Embedded>,
        /// A pod's volume source of this name.
        pub config_map: Option<Embedded>,
        /// A pod's volume source of this name. It is mounted read-only.
        pub host_path: Option<Embedded>,
    }

    pub struct ClaimSpec {
        /// The storage class. Default: the Kubernetes cluster's.
        pub storage_class: String,
        /// Default `Filesystem`.
        pub volume_mode: Option<VolumeMode>,
        /// The size, such as `10Gi`. It can grow.
        pub size: Option<IntOrString>,
        /// Default `ReadWriteOnce`.
        pub access_modes: Vec<String>,
        /// A label selector for volumes.
        pub selector: Option<Embedded>,
        /// The labels and annotations of new claims.
        pub metadata: Metadata,
    }

    pub struct ServerAttachment {
        /// The mount point, or the device's path.
        pub path: String,
        /// Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`.
        pub mount_options: Embedded,
    }

    pub struct Attachment {
        /// The container's name.
        pub container_name: String,
        /// The mount point, or the device's path.
        pub path: String,
        /// Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`.
        pub mount_options: Embedded,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Method {
    None,
    Dd,
    Blkdiscard,
    HeaderCleanup,
    BlkdiscardWithHeaderCleanup,
    DeleteFiles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeMode {
    Filesystem,
    Block,
}

//! The parts of a spec that both kinds have. The doc comments are the CRDs' descriptions and the field reference.

use std::collections::BTreeMap;

use holdfast_runtime::crd::{Embedded, sections};

sections! {
    pub struct Metadata {
        /// Added to the object's labels.
        pub labels: BTreeMap<String, String>,
        /// Added to the object's annotations.
        pub annotations: BTreeMap<String, String>,
    }

    pub struct StatefulSetOverride {
        /// Additions to the StatefulSet's own metadata.
        pub metadata: Metadata,
        /// A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over Holdfast's, by name. Holdfast
        /// decides the selector and the order of restarts.
        pub spec: Embedded,
    }

    /// One volume of each pod.
    pub struct Claim {
        /// The size, such as `20Gi`.
        pub storage: Option<String>,
        /// The StorageClass. Default: the cluster's.
        pub storage_class: Option<String>,
        /// A label selector for the PersistentVolumes that may be bound.
        pub label_selector: Option<Embedded>,
    }

    pub struct NameRef {
        /// The name of an object in the same namespace.
        pub name: String,
    }

    pub struct SecretKeyRef {
        /// The name of a Secret in the same namespace.
        pub name: String,
        /// The key that holds the password. Default `password`.
        pub key: String,
    }

    pub struct MemberConfig {
        /// 1 or 0. Default 1, for as long as fewer than seven members vote.
        pub votes: Option<i32>,
        /// A number from 0 to 1000, in quotes. The highest is preferred as primary, and `"0"` never is. Default `"1"`,
        /// and `"0"` without a vote.
        pub priority: Option<String>,
        /// Tags for read preferences and write concerns.
        pub tags: BTreeMap<String, String>,
    }

    pub struct PrometheusSpec {
        /// The user name that a scraper must send.
        pub username: String,
        /// The password that a scraper must send.
        pub password_secret_ref: SecretKeyRef,
        /// Default 9216.
        pub port: Option<i32>,
        /// Default `/metrics`.
        pub metrics_path: String,
        /// Serves the metrics over TLS.
        pub tls_secret_key_ref: Option<CertificateRef>,
    }

    pub struct CertificateRef {
        /// The name of a Secret with `tls.crt` and `tls.key`.
        pub name: String,
        /// Not acted on: the keys are fixed.
        pub key: String,
    }

    pub struct AutomationConfig {
        /// Settings for single members.
        pub processes: Vec<Process>,
        /// Not acted on: the replica set is named after the resource, and has the server's default settings.
        pub replica_set: Option<Embedded>,
    }

    pub struct Process {
        /// The member's pod.
        pub name: String,
        /// Keeps the member's server stopped, and its pod running.
        pub disabled: bool,
        /// Not acted on: the server logs to the container's output.
        pub log_rotate: Option<Embedded>,
    }
}

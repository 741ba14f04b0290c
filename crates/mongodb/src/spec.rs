//! The parts of a spec that several kinds have. The doc comments are the CRDs' descriptions and the field reference.

use std::collections::BTreeMap;

use holdfast_runtime::crd::{Embedded, sections};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Topology {
    #[default]
    SingleCluster,
    MultiCluster,
}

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

    pub struct PodSpec {
        /// A pod template, merged over Holdfast's by name. The server's container is `mongod`, or in a
        /// `MongoDB` `mongodb-enterprise-database`.
        pub pod_template: Option<Embedded>,
        /// The members' volumes. Only their sizes can change, upwards.
        pub persistence: Option<Persistence>,
        /// Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`.
        pub cpu: Option<IntOrString>,
        /// Not acted on, as `cpu`.
        pub cpu_requests: Option<IntOrString>,
        /// Not acted on, as `cpu`.
        pub memory: Option<IntOrString>,
        /// Not acted on, as `cpu`.
        pub memory_requests: Option<IntOrString>,
    }

    pub struct Persistence {
        /// One claim, `data`, for data, journal and logs. This is the default, with 16G.
        pub single: Option<Claim>,
        /// A claim each for data, journal and logs.
        pub multiple: Option<Claims>,
    }

    pub struct Claims {
        /// Default 16G.
        pub data: Option<Claim>,
        /// Default 1G.
        pub journal: Option<Claim>,
        /// Default 3G.
        pub logs: Option<Claim>,
    }

    pub struct ExternalAccess {
        /// Makes each member's host name `POD.DOMAIN`. You provide the DNS records.
        pub external_domain: Option<String>,
        /// Additions to each member's LoadBalancer Service.
        pub external_service: ExternalService,
    }

    pub struct ExternalService {
        /// Added to the Service's annotations.
        pub annotations: BTreeMap<String, String>,
        /// A Service spec, merged over Holdfast's.
        pub spec: Embedded,
    }

    pub struct RoleSpec {
        /// The role's name.
        pub role: String,
        /// The database that defines it. Only a role in `admin` reaches other databases.
        pub db: String,
        /// What it allows.
        pub privileges: Vec<Privilege>,
        /// The roles that it inherits from.
        pub roles: Vec<RoleRef>,
        /// Where its users may connect from, and to.
        pub authentication_restrictions: Vec<Restriction>,
    }

    pub struct Privilege {
        /// Either `db` and `collection`, or `cluster`, or `anyResource`.
        pub resource: Resource,
        /// The server's names of the actions, such as `find`.
        pub actions: Vec<String>,
    }

    pub struct Resource {
        /// A database, or `""` for all.
        pub db: Option<String>,
        /// A collection, or `""` for all.
        pub collection: Option<String>,
        /// The state of the whole replica set.
        pub cluster: bool,
        /// Everything, system collections included.
        pub any_resource: bool,
    }

    pub struct Restriction {
        /// The clients' IP addresses or CIDR ranges.
        pub client_source: Vec<String>,
        /// The servers' IP addresses or CIDR ranges.
        pub server_address: Vec<String>,
    }

    pub struct RoleRef {
        /// A built-in or custom role.
        pub name: String,
        /// The role's database.
        pub db: String,
    }
}

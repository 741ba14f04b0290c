//! The spec as users write it. The doc comments are the CRD's descriptions and the field reference.

use std::collections::BTreeMap;

use holdfast_runtime::crd::sections;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{BackupSpec, ClusterBackupSpec};
use crate::application_database::{self, Topology};
use holdfast_mongodb::spec::{NameRef, StatefulSetOverride};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    LoadBalancer,
    NodePort,
    #[serde(rename = "ClusterIP")]
    ClusterIp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TrafficPolicy {
    Cluster,
    Local,
}

sections! {
    /// The wanted state of Ops Manager, its database and its backup.
    pub struct OpsManagerSpec {
        /// The Ops Manager release, such as `8.0.26`. It may rise by one major version at a time, and never fall.
        pub version: String,
        /// The number of application pods. Default 1. With `MultiCluster`, `clusterSpecList` decides.
        pub replicas: Option<i32>,
        /// The cluster's DNS domain. By default, that of the operator.
        pub cluster_domain: Option<String>,
        /// The older spelling of `clusterDomain`, which wins when both are set.
        pub cluster_name: Option<String>,
        /// The Secret with the first administrator's `Username`, `Password`, `FirstName` and `LastName`. It is needed
        /// only until that user exists.
        pub admin_credentials: Option<String>,
        /// Ops Manager's properties. A name cannot hold an underscore.
        pub configuration: BTreeMap<String, String>,
        /// Flags for the application's JVM. Without `-Xmx`, the heap is 90% of the container's memory.
        pub jvm_parameters: Vec<String>,
        /// Where the operator calls the application, as `https://host:port`. Default: the Service `NAME-svc`.
        #[serde(rename = "opsManagerURL")]
        pub ops_manager_url: Option<String>,
        /// Adds the Service `NAME-svc-ext`.
        pub external_connectivity: Option<ConnectivitySpec>,
        /// Changes the Service `NAME-svc`, which is otherwise headless, or has a cluster IP with `MultiCluster`.
        pub internal_connectivity: Option<ConnectivitySpec>,
        /// HTTPS for the application.
        pub security: Option<SecuritySpec>,
        /// Additions to the application's StatefulSet. Its container is `mongodb-ops-manager`.
        pub stateful_set: Option<StatefulSetOverride>,
        /// The application's logging.
        pub logging: Option<LoggingSpec>,
        /// Whether the application and the daemons run here or in member clusters. Default `SingleCluster`. Immutable.
        pub topology: Option<Topology>,
        /// The member clusters of the application and the daemons. Needs `MultiCluster`.
        pub cluster_spec_list: Vec<ClusterSpec>,
        /// The replica set that holds Ops Manager's own data.
        pub application_database: Option<application_database::Spec>,
        /// The Backup Daemons and the stores. Backup is on unless `enabled` is false.
        pub backup: Option<BackupSpec>,
    }

    pub struct ClusterSpec {
        /// The cluster's context in the operator's kubeconfig Secret.
        pub cluster_name: String,
        /// The number of application pods in this cluster.
        pub members: i32,
        /// This cluster's DNS domain. Default `spec.clusterDomain`.
        pub cluster_domain: Option<String>,
        /// Properties for this cluster, over `spec.configuration`.
        pub configuration: BTreeMap<String, String>,
        /// Replaces `spec.jvmParameters` in this cluster.
        pub jvm_parameters: Vec<String>,
        /// Replaces `spec.externalConnectivity` in this cluster.
        pub external_connectivity: Option<ConnectivitySpec>,
        /// Merged over `spec.statefulSet` in this cluster.
        pub stateful_set: Option<StatefulSetOverride>,
        /// The Backup Daemons in this cluster. Default: none.
        pub backup: Option<ClusterBackupSpec>,
    }

    pub struct ConnectivitySpec {
        /// The Service's type.
        #[serde(rename = "type")]
        pub type_: Option<ServiceType>,
        /// The node port, or the external load balancer's port. Default 8080, and 8443 with TLS.
        pub port: Option<i32>,
        /// The address to ask a load balancer for.
        #[serde(rename = "loadBalancerIP")]
        pub load_balancer_ip: Option<String>,
        /// The Service's address: `None` for a headless Service, or empty to be given one.
        #[serde(rename = "clusterIP")]
        pub cluster_ip: Option<String>,
        /// Whether traffic from outside may pass on to another node.
        pub external_traffic_policy: Option<TrafficPolicy>,
        /// The Service's annotations.
        pub annotations: BTreeMap<String, String>,
    }

    pub struct SecuritySpec {
        /// Turns HTTPS on, with the certificate in the Secret `PREFIX-NAME-cert`.
        pub certs_secret_prefix: Option<String>,
        /// The certificate and its CA.
        pub tls: Option<TlsSpec>,
    }

    pub struct TlsSpec {
        /// Turns HTTPS on, with this Secret's `tls.crt` and `tls.key`, or its `server.pem`. It wins over the prefix.
        pub secret_ref: Option<NameRef>,
        /// The ConfigMap whose `mms-ca.crt` the operator trusts. Default: the issuers in the certificate's Secret.
        pub ca: Option<String>,
    }

    pub struct LoggingSpec {
        /// The ConfigMap with `logback.xml`.
        #[serde(rename = "LogBackRef")]
        pub logback: Option<NameRef>,
        /// The ConfigMap with `logback-access.xml`.
        #[serde(rename = "LogBackAccessRef")]
        pub logback_access: Option<NameRef>,
    }
}

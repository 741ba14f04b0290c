//! `spec.applicationDatabase` as users write it. The doc comments are the CRD's descriptions and the field reference.

pub use holdfast_mongodb::spec::Topology;
use holdfast_mongodb::spec::{
    AutomationConfig, ExternalAccess, MemberConfig, PodSpec, PrometheusSpec, SecretKeyRef, StatefulSetOverride,
};
use holdfast_runtime::crd::{Embedded, sections};

sections! {
    /// The replica set in which Ops Manager keeps its data.
    pub struct Spec {
        /// A major release of MongoDB, such as `8.0.23`, from 4.4 on. Upgrade one major release at a time.
        pub version: String,
        /// `MAJOR.MINOR` in quotes, or `AlwaysMatchVersion`. Unset, it starts as the first server's and stays there.
        pub feature_compatibility_version: String,
        /// 3 to 50, of which seven vote. Not acted on with `MultiCluster`.
        pub members: Option<i32>,
        /// Votes, priorities and tags, in the order of the members' pods. Not acted on with `MultiCluster`.
        pub member_config: Vec<MemberConfig>,
        /// `MultiCluster` spreads the members over the clusters of `clusterSpecList`. Default `SingleCluster`.
        pub topology: Option<Topology>,
        /// The members in each Kubernetes cluster. Scale a cluster to 0 before removing its entry.
        pub cluster_spec_list: Vec<ClusterSpec>,
        /// Options of `mongod.conf`, with nested or dotted keys. A change restarts the members, one at a time.
        pub additional_mongod_config: Option<Embedded>,
        /// The password of the user `mongodb-ops-manager`. Default: a random one, in the Secret `NAME-db-om-password`.
        pub password_secret_key_ref: Option<SecretKeyRef>,
        /// TLS. Clients always log in with SCRAM.
        pub security: Security,
        /// The members' pods and volumes.
        pub pod_spec: PodSpec,
        /// The name of the headless Service. Default `NAME-db-svc`. Not acted on with `MultiCluster`.
        pub service: String,
        /// Gives each member a Service for clients outside its cluster.
        pub external_access: Option<ExternalAccess>,
        /// Publishes the servers' metrics, behind a password.
        pub prometheus: Option<PrometheusSpec>,
        /// Stops single members.
        pub automation_config: Option<AutomationConfig>,
        /// Only `ReplicaSet` is accepted.
        pub r#type: String,
        /// Refused: the Application Database has no horizons.
        pub connectivity: Option<Embedded>,
        /// Not acted on: `spec.clusterDomain` decides.
        pub cluster_domain: String,
        /// Not acted on: Holdfast's agent runs in place of MongoDB's.
        pub agent: Option<Embedded>,
        /// Not acted on: Holdfast's agent serves the metrics.
        pub monitoring_agent: Option<Embedded>,
        /// Not acted on: the Application Database belongs to no project.
        pub ops_manager: Option<Embedded>,
        /// Not acted on: the Application Database belongs to no project.
        pub cloud_manager: Option<Embedded>,
        /// Not acted on: the Application Database belongs to no project.
        pub credentials: String,
        /// Not acted on: it is retired, and members always have volumes.
        pub persistent: Option<bool>,
    }

    pub struct ClusterSpec {
        /// The name of a member cluster, as `kubectl holdfast clusters list` shows it.
        pub cluster_name: String,
        /// The members in this cluster. May be 0.
        pub members: i32,
        /// Votes, priorities and tags, in the order of this cluster's pods.
        pub member_config: Vec<MemberConfig>,
        /// This cluster's pods and volumes. The template is merged over the shared one, and `persistence` replaces it.
        pub pod_spec: PodSpec,
        /// Additions to this cluster's StatefulSet, merged over `podSpec`.
        pub stateful_set: StatefulSetOverride,
        /// Replaces the shared `externalAccess` in this cluster.
        pub external_access: Option<ExternalAccess>,
        /// Not acted on: each cluster's Services are named after its index.
        pub service: String,
    }

    pub struct Security {
        /// Turns TLS on, with the certificate in the Secret `PREFIX-NAME-db-cert`. It cannot be turned off again.
        pub certs_secret_prefix: String,
        /// The CA, and TLS without a prefix.
        pub tls: TlsSpec,
        /// Not acted on: clients always log in with SCRAM.
        pub authentication: Option<Embedded>,
        /// Not acted on: Ops Manager is the only user.
        pub roles: Vec<Embedded>,
        /// Not acted on: Ops Manager is the only user.
        pub role_refs: Vec<Embedded>,
    }

    pub struct TlsSpec {
        /// Without `certsSecretPrefix`, turns TLS on with the certificate in the Secret `NAME-db-cert`.
        pub enabled: bool,
        /// The ConfigMap whose key `ca-pem` holds the CA. Default `NAME-db-ca`.
        pub ca: String,
        /// Not acted on: the certificate is used as it is.
        pub additional_certificate_domains: Vec<String>,
    }
}

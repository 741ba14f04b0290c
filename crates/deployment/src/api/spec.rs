//! The specs as users write them. The doc comments are the CRDs' descriptions and the field reference.

use std::collections::BTreeMap;

use holdfast_mongodb::spec::{
    ExternalAccess, MemberConfig, NameRef, PodSpec, PrometheusSpec, RoleRef, RoleSpec, SecretKeyRef,
    StatefulSetOverride, Topology,
};
use holdfast_ops_manager::project::backup::Mode;
use holdfast_runtime::crd::{Embedded, sections};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeploymentType {
    Standalone,
    ReplicaSet,
    ShardedCluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
pub enum AuthMode {
    Scram,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-1")]
    ScramSha1,
    MongodbCr,
    X509,
    Ldap,
    Oidc,
}

sections! {
    /// The wanted state of the database.
    pub struct MongoDbSpec {
        /// A `Standalone` runs as a replica set of one member, and can become a `ReplicaSet`. Neither can become a
        /// `ShardedCluster`.
        pub r#type: Option<DeploymentType>,
        /// The MongoDB release, such as `8.0.23`, from 4.4 on. With `-ent`, the Enterprise image runs. Upgrade one major
        /// release at a time.
        pub version: String,
        /// `MAJOR.MINOR` in quotes, or `AlwaysMatchVersion`. Unset, it starts as the first server's and stays there.
        pub feature_compatibility_version: String,
        /// The size of a `ReplicaSet`: 1 to 50, of which seven vote.
        pub members: Option<i32>,
        /// Votes, priorities and tags, in the order of the pods of the replica set, or of each shard.
        pub member_config: Vec<MemberConfig>,
        /// Options of `mongod.conf`, with nested or dotted keys. A change restarts the members, one at a time. Not acted
        /// on in a `ShardedCluster`, whose parts have their own.
        pub additional_mongod_config: Option<Embedded>,
        /// The members' pods and volumes. Not acted on in a `ShardedCluster`.
        pub pod_spec: PodSpec,
        /// Additions to the StatefulSet, merged over `podSpec`. In a `ShardedCluster`, to every StatefulSet.
        pub stateful_set: StatefulSetOverride,
        /// When false, a member's data dies with its pod. Default true.
        pub persistent: Option<bool>,
        /// The headless Service of the members, or of the routers. Default `NAME-svc`.
        pub service: String,
        /// The cluster's DNS domain. By default, that of the operator.
        pub cluster_domain: String,
        /// Authentication, TLS and custom roles.
        pub security: Security,
        /// Other names for the members of a `ReplicaSet`.
        pub connectivity: Connectivity,
        /// Gives each member, or each router, a Service for clients outside the cluster.
        pub external_access: Option<ExternalAccess>,
        /// Publishes the servers' metrics, behind a password.
        pub prometheus: Option<PrometheusSpec>,
        /// The number of shards, up to 100. The last ones are drained before they are removed.
        pub shard_count: Option<i32>,
        /// The members of each shard.
        pub mongods_per_shard_count: Option<i32>,
        /// The number of routers.
        pub mongos_count: Option<i32>,
        /// The number of config servers.
        pub config_server_count: Option<i32>,
        /// The shards' settings.
        pub shard: Component,
        /// The routers' settings.
        pub mongos: Component,
        /// The config servers' settings.
        pub config_srv: Component,
        /// The shards' pods and volumes.
        pub shard_pod_spec: PodSpec,
        /// The routers' pods.
        pub mongos_pod_spec: PodSpec,
        /// The config servers' pods and volumes. Their data volume has 5G by default.
        pub config_srv_pod_spec: PodSpec,
        /// For each shard in turn, laid over `shardPodSpec`.
        pub shard_specific_pod_spec: Vec<PodSpec>,
        /// Other settings for some shards. Keep a shard's entry until that shard has been removed.
        pub shard_overrides: Vec<ShardOverride>,
        /// `MultiCluster` is refused.
        pub topology: Option<Topology>,
        /// A project in which Ops Manager monitors the database and backs it up. The database runs without one too.
        pub ops_manager: ProjectRef,
        /// The same as `opsManager`.
        pub cloud_manager: ProjectRef,
        /// The Secret with an API key for the project, as `publicKey` and `privateKey`.
        pub credentials: String,
        /// Ops Manager's backups, which need a project and an Enterprise server.
        pub backup: Option<BackupSpec>,
        /// Not acted on: Holdfast's agent runs the servers, and MongoDB's has fixed settings.
        pub agent: Option<Embedded>,
        /// Not acted on, as `agent`.
        pub log_level: String,
        /// Not acted on: it is for `MultiCluster`.
        pub duplicate_service_objects: Option<bool>,
    }

    pub struct ProjectRef {
        /// The ConfigMap with `baseUrl`, and perhaps `projectName`, `orgId` and `sslMMSCAConfigMap`.
        pub config_map_ref: NameRef,
    }

    pub struct BackupSpec {
        /// `disabled` stops the job and keeps its snapshots, and `terminated` deletes them. Default `disabled`.
        pub mode: Option<Mode>,
        /// What it leaves out stays as Ops Manager has it.
        pub snapshot_schedule: SnapshotSchedule,
        /// The labels of the daemons and stores that may serve the project.
        pub assignment_labels: Vec<String>,
        /// Encrypts the snapshots.
        pub encryption: Encryption,
        /// Not acted on: deleting the resource keeps its snapshots.
        pub auto_terminate_on_deletion: bool,
    }

    pub struct SnapshotSchedule {
        /// 6, 8, 12 or 24.
        pub snapshot_interval_hours: Option<u32>,
        /// How long each snapshot is kept.
        pub snapshot_retention_days: Option<u32>,
        /// How long one snapshot of each day is kept.
        pub daily_snapshot_retention_days: Option<u32>,
        /// The same for each week.
        pub weekly_snapshot_retention_weeks: Option<u32>,
        /// The same for each month.
        pub monthly_snapshot_retention_months: Option<u32>,
        /// How far back any moment can be restored.
        pub point_in_time_window_hours: Option<u32>,
        /// The hour of the first snapshot of a day, in UTC.
        pub reference_hour_of_day: Option<u32>,
        /// Its minute.
        pub reference_minute_of_hour: Option<u32>,
        /// The day of the full snapshot, such as `SUNDAY`.
        pub full_incremental_day_of_week: Option<String>,
        /// The minutes between a sharded cluster's checkpoints.
        pub cluster_checkpoint_interval_min: Option<u32>,
    }

    pub struct Encryption {
        /// With the key server that the `MongoDBOpsManager` names.
        pub kmip: Option<KmipSpec>,
    }

    pub struct KmipSpec {
        /// The certificate is the key `tls.crt` of the Secret `NAME-kmip-client`. Its password, if it has one, is the key
        /// `password` of `NAME-kmip-client-password`.
        pub client: Option<KmipClient>,
    }

    pub struct KmipClient {
        /// With a dash, it stands before the names of those Secrets.
        pub client_certificate_prefix: String,
    }

    pub struct Component {
        /// Options of the server's configuration file, with nested or dotted keys.
        pub additional_mongod_config: Option<Embedded>,
        /// Not acted on: Holdfast's agent runs in place of MongoDB's.
        pub agent: Option<Embedded>,
        /// Refused: it is for `MultiCluster`.
        pub cluster_spec_list: Vec<Embedded>,
    }

    pub struct ShardOverride {
        /// The shards, each as `NAME-INDEX`.
        pub shard_names: Vec<String>,
        /// Replaces `mongodsPerShardCount`.
        pub members: Option<i32>,
        /// Replaces `memberConfig`.
        pub member_config: Vec<MemberConfig>,
        /// Replaces that of `shard`. The port has to be the same.
        pub additional_mongod_config: Option<Embedded>,
        /// Its template is merged over `shardPodSpec`'s, and its `persistence` replaces that one's.
        pub pod_spec: PodSpec,
        /// Additions to these shards' StatefulSets.
        pub stateful_set: StatefulSetOverride,
        /// Not acted on: Holdfast's agent runs in place of MongoDB's.
        pub agent: Option<Embedded>,
        /// Refused: it is for `MultiCluster`.
        pub cluster_spec_list: Vec<Embedded>,
    }

    pub struct Connectivity {
        /// For each member, its `host:port` in each horizon. Needs TLS.
        pub replica_set_horizons: Vec<BTreeMap<String, String>>,
    }

    pub struct Security {
        /// How clients log in. Without it they need not, and anyone who reaches the database may do anything.
        pub authentication: Authentication,
        /// Turns TLS on, with the certificates in the Secrets `PREFIX-SET-cert`, where `SET` is a StatefulSet's name. It
        /// cannot be turned off again.
        pub certs_secret_prefix: String,
        /// The CA, and TLS without a prefix.
        pub tls: TlsSpec,
        /// Custom roles. One that is taken off the list is dropped.
        pub roles: Vec<RoleSpec>,
        /// Refused: list the roles under `roles`.
        pub role_refs: Vec<Embedded>,
    }

    pub struct TlsSpec {
        /// Without `certsSecretPrefix`, turns TLS on with the certificates in the Secrets `SET-cert`.
        pub enabled: bool,
        /// The ConfigMap whose key `ca-pem` holds the CA. Default `NAME-ca`.
        pub ca: String,
        /// Not acted on: the certificates are used as they are.
        pub additional_certificate_domains: Vec<String>,
    }

    pub struct Authentication {
        /// Makes clients log in.
        pub enabled: bool,
        /// `SCRAM` means `SCRAM-SHA-256`, which is the default. `X509` needs TLS. `LDAP` and `OIDC` are refused.
        pub modes: Vec<AuthMode>,
        /// When false, every user that has no `MongoDBUser` is dropped. Default true.
        pub ignore_unknown_users: Option<bool>,
        /// Refused when true: the agent has no client certificate.
        #[serde(rename = "requireClientTLSAuthentication")]
        pub require_client_tls_authentication: bool,
        /// Not acted on: servers log in to each other with the keyfile.
        pub internal_cluster: String,
        /// Not acted on: the agent logs in with the keyfile.
        pub agents: Option<Embedded>,
        /// Not acted on: the mode `LDAP` is refused.
        pub ldap: Option<Embedded>,
        /// Not acted on: the mode `OIDC` is refused.
        pub oidc_provider_configs: Vec<Embedded>,
    }

    /// A user. Deleting the object drops it.
    pub struct UserSpec {
        /// The user's name. In `$external`, the subject of the client's certificate.
        pub username: String,
        /// The database that the user logs in to. `$external` for X.509. Default `admin`.
        pub db: String,
        /// The user's roles.
        pub roles: Vec<RoleRef>,
        /// The `MongoDB`.
        pub mongodb_resource_ref: DatabaseRef,
        /// The password. Editing its Secret rotates it. Once the user exists, the Secret may be deleted.
        pub password_secret_key_ref: Option<SecretKeyRef>,
        /// The Secret that gets the user's connection strings. Default `MONGODB-NAME-DB`.
        pub connection_string_secret_name: String,
    }

    pub struct DatabaseRef {
        /// The name of a `MongoDB`.
        pub name: String,
        /// Only the user's own namespace is served.
        pub namespace: String,
    }
}

//! The spec as users write it. The doc comments are the CRD's descriptions and the field reference.

use std::collections::BTreeMap;

pub use holdfast_runtime::crd::Metadata;
use holdfast_runtime::crd::{Embedded, sections};

pub use super::enums::*;

sections! {
    /// The wanted state of the database.
    pub struct PostgresSpec {
        /// The Postgres release, in quotes. `17.4` runs the official Alpine image, and `17.4-bookworm` the Debian one.
        /// Or the name of a PostgresVersion, which chooses the image. Only the minor version can change.
        pub version: String,
        /// The number of members: one primary, and standbys. Default 1.
        pub replicas: Option<i32>,
        /// `Hot` standbys answer read-only queries, and `Warm` ones refuse all clients on the network. Default `Hot`.
        pub standby_mode: Option<StandbyMode>,
        /// Whether commits wait for standbys. Unset, they wait for one while there is one, and a failover loses none.
        /// `Synchronous` commits always wait. `Asynchronous` ones never do, and a failover can lose the latest.
        pub streaming_mode: Option<StreamingMode>,
        /// What a commit waits for. Needs `streamingMode: Synchronous`.
        pub synchronous_replication_config: Option<SynchronousSpec>,
        /// Failover overrides and WAL retention.
        pub replication: Option<ReplicationSpec>,
        /// `Durable` gives each member a claim. `Ephemeral` data dies with its pod. Default `Durable`. Immutable.
        pub storage_type: Option<StorageType>,
        /// A PersistentVolumeClaim spec for each member. Required unless `Ephemeral`. Only the size can change, upwards.
        pub storage: Option<Embedded>,
        /// The Secret with the superuser's `username` and `password`.
        pub auth_secret: Option<AuthSecretSpec>,
        /// How TCP clients log in. `cert` needs `tls`. Default `md5`, and `scram` from Postgres 18.
        pub client_auth_mode: Option<ClientAuthMode>,
        /// The libpq mode meant for clients. `disable` turns TLS off, between members too. `require` and stricter modes
        /// need `tls`. Default `verify-full` with `tls`, else `prefer`.
        pub ssl_mode: Option<SslMode>,
        /// Makes the server require TLS, which it otherwise only offers. With no issuer (`tls: {}`), Holdfast's own CA signs the certificates.
        pub tls: Option<TlsSpec>,
        /// Server settings, in the syntax of `postgresql.conf` and `pg_hba.conf`.
        pub configuration: Option<ConfigurationSpec>,
        /// The older spelling of `configuration.secretName`, which wins when both are set.
        pub config_secret: Option<NameRef>,
        /// What runs once, when the database is first created.
        pub init: Option<InitSpec>,
        /// Publishes Prometheus metrics through the Service `NAME-stats`.
        pub monitor: Option<MonitorSpec>,
        /// Additions to the members' pods.
        pub pod_template: Option<PodTemplateSpec>,
        /// Additions to the Services, at most one entry for each alias.
        pub service_templates: Vec<ServiceTemplateSpec>,
        /// Stops the database, and keeps its claims and Secrets. While halted, a deletion acts as under `Halt`.
        pub halted: bool,
        /// What deleting this resource removes: `Halt` keeps claims and Secrets, `Delete` keeps Secrets, `WipeOut` keeps
        /// neither, and `DoNotTerminate` refuses the deletion. Default `Halt`.
        pub deletion_policy: Option<DeletionPolicy>,
        /// The spelling of `deletionPolicy` in `v1alpha2`. When both are set, the one that keeps more wins.
        pub termination_policy: Option<DeletionPolicy>,
        /// `Standalone` and `Cluster` are not acted on, as `replicas` decides. `RemoteReplica` needs `remoteReplica`.
        pub mode: Option<String>,
        /// Makes the database a read-only standby cluster of another. Removing the field promotes it, once the source
        /// has stopped for good and all its WAL is here.
        pub remote_replica: Option<RemoteReplicaSpec>,
        /// Refused when true: a database lives in one Kubernetes cluster.
        pub distributed: bool,
        /// Not acted on: backups are set up with the annotation `holdfast.dev/backup-policy`.
        pub archiver: Option<Embedded>,
        /// Not acted on: hot standbys serve reads.
        pub read_replicas: Vec<Embedded>,
        /// From `v1alpha2`. Not acted on: the agent does the work of the container `pg-coordinator`.
        pub coordinator: Option<Embedded>,
        /// How soon the standbys replace a silent primary: after `period` × `electionTick`, from 3 s to 60 s. Default 3 s.
        pub leader_election: Option<LeaderElectionSpec>,
        /// Not acted on: each member's agent checks its server.
        pub health_checker: Option<Embedded>,
        /// Not acted on: a Lease breaks ties, so no arbiter pod runs.
        pub arbiter: Option<Embedded>,
        /// Not acted on: no recommendations are made.
        pub auto_ops: Option<Embedded>,
        /// Not acted on: there is no schema manager.
        pub allowed_schemas: Option<Embedded>,
        /// Not acted on: no container runs as root, so the volume's driver must honour `fsGroup`.
        pub enforce_fs_group: bool,
    }

    pub struct LeaderElectionSpec {
        /// The length of a tick. Default `300ms`.
        pub period: Option<String>,
        /// The ticks for which the primary must be silent. Default 10.
        pub election_tick: Option<i32>,
        /// The ticks between its heartbeats. Default 1.
        pub heartbeat_tick: Option<i32>,
        /// The older spelling of the timeout. It counts only without `period` and `electionTick`.
        pub lease_duration_seconds: Option<i32>,
        /// Not acted on: a primary that is cut off stops after two thirds of the timeout.
        pub renew_deadline_seconds: Option<i32>,
        /// Not acted on: `heartbeatTick` decides.
        pub retry_period_seconds: Option<i32>,
        /// Not acted on: `streamingMode` decides what a failover may lose.
        pub maximum_lag_before_failover: Option<i64>,
        /// Not acted on: a switchover waits for no timer.
        pub transfer_leadership_interval: Option<String>,
        /// Not acted on: a switchover waits for no timer.
        pub transfer_leadership_timeout: Option<String>,
    }

    pub struct RemoteReplicaSpec {
        /// The AppBinding with the source's address and credentials. If it has no address, the backups in the
        /// annotation `holdfast.dev/restore-from` are followed.
        pub source_ref: Option<SourceRef>,
    }

    pub struct SourceRef {
        /// The AppBinding's name.
        pub name: String,
        /// Must be the database's own.
        pub namespace: String,
        /// Must be `AppBinding`.
        pub kind: String,
        /// The AppBinding's API version, of which there is only one.
        pub api_version: String,
    }

    pub struct SynchronousSpec {
        /// `Any` waits for the fastest standbys, and `First` for the earliest in `standbyNames`. Default `Any`.
        pub mode: Option<SynchronousMode>,
        /// How many standbys each commit waits for, from 1 to `replicas` - 1. Default 1.
        pub num_sync_replicas: Option<i32>,
        /// The value of `synchronous_commit`. Put `On` and `Off` in quotes. Default `On`, which waits for a flush.
        pub commit_level: Option<CommitLevel>,
        /// The pods that may acknowledge a commit, in order of priority. Default all.
        pub standby_names: Vec<String>,
        /// Any member may acknowledge, as by default. Excludes `standbyNames`.
        pub use_wildcard: bool,
    }

    pub struct ReplicationSpec {
        /// Promotes the furthest reachable standby once failover has been blocked for this long, such as `5m`, although
        /// acknowledged writes may be lost. Default never.
        pub force_failover_accepting_data_loss_after: Option<String>,
        /// Not acted on: each standby has a replication slot with a capped size.
        pub wal_limit_policy: Option<String>,
        /// Not acted on: set `wal_keep_size` in `configuration`.
        pub wal_keep_size: Option<i32>,
        /// Not acted on: set `wal_keep_size` in `configuration`.
        pub wal_keep_segment: Option<i32>,
        /// Not acted on: set `max_slot_wal_keep_size` in `configuration`.
        #[serde(rename = "maxSlotWALKeepSize")]
        pub max_slot_wal_keep_size: Option<i32>,
    }

    pub struct AuthSecretSpec {
        /// Default `NAME-auth`. It is generated if it is missing, unless `externallyManaged`.
        pub name: String,
        /// Waits for the Secret instead of generating it. Needs `name`.
        pub externally_managed: bool,
        /// Must be `Secret`.
        pub kind: String,
        /// Must be empty.
        pub api_group: String,
        /// Refused: the password must be in a Kubernetes Secret.
        pub secret_store_name: String,
        /// Gives a Secret that Holdfast generated a new password this often, such as `2160h`. Default never.
        pub rotate_after: Option<String>,
        /// Not acted on: a password applies as soon as it is in the Secret.
        pub active_from: Option<String>,
    }

    pub struct TlsSpec {
        /// The cert-manager issuer of the certificates. Default Holdfast's own CA.
        pub issuer_ref: Option<IssuerRef>,
        /// Changes to single certificates, at most one entry for each alias.
        pub certificates: Vec<CertificateSpec>,
    }

    pub struct IssuerRef {
        /// Default `cert-manager.io`.
        pub api_group: String,
        /// `Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`.
        pub kind: String,
        /// The issuer's name.
        pub name: String,
    }

    pub struct CertificateSpec {
        /// `server` or `client`. Entries for `metrics-exporter` and KubeDB's other aliases are not acted on.
        pub alias: String,
        /// The issuer of this certificate alone.
        pub issuer_ref: Option<IssuerRef>,
        /// The Secret that receives the certificate. Default `NAME-ALIAS-cert`.
        pub secret_name: String,
        /// The certificate's subject, apart from its common name.
        pub subject: Option<Subject>,
        /// The certificate's lifetime, such as `2160h`.
        pub duration: Option<String>,
        /// How long before its expiry the certificate is renewed.
        pub renew_before: Option<String>,
        /// DNS names besides those of the Services and pods.
        pub dns_names: Vec<String>,
        /// IP addresses to add as alternative names.
        pub ip_addresses: Vec<String>,
        /// URIs to add as alternative names.
        pub uris: Vec<String>,
        /// Email addresses to add as alternative names.
        pub email_addresses: Vec<String>,
        /// Options for the private key.
        pub private_key: Option<PrivateKeySpec>,
    }

    pub struct Subject {
        /// Values of O.
        pub organizations: Vec<String>,
        /// Values of OU.
        pub organizational_units: Vec<String>,
        /// Values of C.
        pub countries: Vec<String>,
        /// Values of ST.
        pub provinces: Vec<String>,
        /// Values of L.
        pub localities: Vec<String>,
        /// Values of STREET.
        pub street_addresses: Vec<String>,
        /// Postal codes.
        pub postal_codes: Vec<String>,
        /// The subject's serial number.
        pub serial_number: String,
    }

    pub struct PrivateKeySpec {
        /// How cert-manager encodes the key.
        pub encoding: Option<KeyEncoding>,
    }

    pub struct ConfigurationSpec {
        /// A Secret with settings under the key `user.conf`, rules for who may connect under `user_hba.conf`, or both.
        pub secret_name: String,
        /// The same two keys. They win over the Secret's.
        pub inline: BTreeMap<String, String>,
        /// Shorthands for settings. The Secret and `inline` win over them.
        pub tuning: Option<TuningSpec>,
    }

    pub struct TuningSpec {
        /// The value of `max_connections`.
        pub max_connections: Option<i32>,
        /// Turns `tuning` off.
        pub disable_auto_tune: bool,
        /// The workload to tune for: `web`, `oltp`, `dw`, `mixed` or `desktop`.
        pub profile: Option<String>,
        /// The kind of disk to tune for: `ssd`, `hdd` or `san`.
        pub storage_type: Option<String>,
    }

    pub struct NameRef {
        /// The name of an object in the same namespace.
        pub name: String,
    }

    pub struct InitSpec {
        /// Any volume source, such as `configMap`, with an optional `scriptPath` inside it. Its `.sh` and `.sql` files,
        /// which may be compressed with gzip, xz or zstd, run in order of name. `git` is refused.
        pub script: Option<Embedded>,
        /// Declares that initialization is over, so that `script` is no longer mounted or run.
        pub initialized: bool,
        /// Not acted on: the database turns Ready without waiting for a restore.
        pub wait_for_initial_restore: bool,
        /// Refused unless `initialized`: a restore is asked for with the annotation `holdfast.dev/restore-from`.
        pub archiver: Option<Embedded>,
    }

    pub struct MonitorSpec {
        /// `prometheus.io/builtin` adds scrape annotations to the Service, `prometheus.io/operator` adds a
        /// ServiceMonitor, and `prometheus.io` adds neither. Default `prometheus.io`.
        pub agent: Option<MonitorAgent>,
        /// Options for scraping.
        pub prometheus: Option<PrometheusSpec>,
    }

    pub struct PrometheusSpec {
        /// The agent serves the metrics, so there is no exporter container.
        pub exporter: Option<ExporterSpec>,
        /// Options for the ServiceMonitor.
        pub service_monitor: Option<ServiceMonitorSpec>,
    }

    pub struct ExporterSpec {
        /// The port of the Service `NAME-stats`. Default 56790.
        pub port: Option<i32>,
        /// Not acted on.
        pub args: Vec<String>,
        /// Not acted on.
        pub env: Vec<Embedded>,
        /// Not acted on.
        pub resources: Option<Embedded>,
        /// Not acted on.
        pub security_context: Option<Embedded>,
    }

    pub struct ServiceMonitorSpec {
        /// The labels by which Prometheus selects the ServiceMonitor.
        pub labels: BTreeMap<String, String>,
        /// The time between scrapes, such as `30s`.
        pub interval: String,
        /// Not acted on.
        pub endpoints: Vec<Embedded>,
        /// Not acted on.
        pub target_labels: Vec<String>,
        /// Not acted on.
        pub pod_target_labels: Vec<String>,
    }

    pub struct PodTemplateSpec {
        /// Labels and annotations of the pods.
        pub metadata: Metadata,
        /// Labels and annotations of the StatefulSet.
        pub controller: Metadata,
        /// A pod spec. The container `postgres` and the init container `postgres-init-container` amend Holdfast's own,
        /// `pg-coordinator` is absorbed, and any other is added as it stands. As in `v1alpha2`, `resources`, `env`,
        /// `volumeMounts` and `containerSecurityContext` may stand here for the container `postgres`.
        pub spec: Option<Embedded>,
    }

    pub struct ServiceTemplateSpec {
        /// `primary` is the Service `NAME`, `standby` is `NAME-standby`, and `stats` is `NAME-stats`.
        pub alias: Option<ServiceAlias>,
        /// Labels and annotations of the Service.
        pub metadata: Metadata,
        /// A Service spec: `type`, `ports`, and the fields for load balancers and traffic. `selector` is not acted on.
        pub spec: Option<Embedded>,
    }
}

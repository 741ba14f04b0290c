//! The `PgBouncer` resource of `kubedb.com/v1`. The doc comments are the CRD's descriptions and the field reference.

use std::collections::BTreeMap;

use holdfast_postgres::api::spec::{
    AuthSecretSpec, DeletionPolicy, MonitorSpec, NameRef, PodTemplateSpec, ServiceTemplateSpec, SslMode, TlsSpec,
};
use holdfast_postgres::api::{GROUP, VERSION};
use holdfast_postgres::validate::MAX_NAME_CHARS;
use holdfast_protocol::pooler::ENGINE;
use holdfast_reconciler::status::Summary;
use holdfast_runtime::crd::{Definition, Embedded, object_schema, schema_of, sections, service_name_schema};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub type PgBouncer = Object<PgBouncerKind>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PgBouncerKind;

impl Kind for PgBouncerKind {
    const GROUP: &str = GROUP;
    const VERSION: &str = VERSION;
    const KIND: &str = "PgBouncer";
    const PLURAL: &str = "pgbouncers";
    type Status = PgBouncerStatus;
}

sections! {
    /// The wanted state of the pooler.
    pub struct PgBouncerSpec {
        /// The PgBouncer release, in quotes: `1.24.0` or later.
        pub version: String,
        /// The number of pods. Default 1.
        pub replicas: Option<i32>,
        /// The Postgres to pool connections to.
        pub database: DatabaseSpec,
        /// How connections are pooled. A change is reloaded, and disconnects nobody.
        pub connection_pool: Option<PoolSpec>,
        /// The Secret with a `username` and `password` that may read the statistics in the database `pgbouncer`.
        pub auth_secret: Option<AuthSecretSpec>,
        /// More settings, in the syntax of `pgbouncer.ini`.
        pub configuration: Option<ConfigurationSpec>,
        /// The older spelling of `configuration.secretName`, which wins when both are set.
        pub config_secret: Option<NameRef>,
        /// TLS with clients. `require` needs `tls`, and `verify-ca` and `verify-full` also ask clients for a certificate.
        /// Default `require` with `tls`, else `prefer`.
        pub ssl_mode: Option<SslMode>,
        /// The certificates. With no issuer (`tls: {}`), Holdfast's own CA signs them.
        pub tls: Option<TlsSpec>,
        /// Publishes Prometheus metrics through the Service `NAME-stats`.
        pub monitor: Option<MonitorSpec>,
        /// Additions to the pods. The container `pgbouncer` amends Holdfast's own.
        pub pod_template: Option<PodTemplateSpec>,
        /// Additions to the Services `primary` and `stats`.
        pub service_templates: Vec<ServiceTemplateSpec>,
        /// Stops the pods, and keeps the Secrets.
        pub halted: bool,
        /// `WipeOut` also deletes the generated Secrets, and `DoNotTerminate` holds a deletion back. No policy touches the
        /// database. Default `Delete`.
        pub deletion_policy: Option<DeletionPolicy>,
        /// Not acted on: a pooler has nothing to initialize.
        pub init: Option<Embedded>,
        /// Not acted on: each pod's agent checks its PgBouncer.
        pub health_checker: Option<Embedded>,
        /// Not acted on: no recommendations are made.
        pub auto_ops: Option<Embedded>,
    }

    pub struct DatabaseSpec {
        /// A Postgres that Holdfast runs.
        pub database_ref: DatabaseRef,
        /// It limits nothing: clients reach each database that their role may connect to.
        pub database_name: String,
        /// It changes nothing: every role can log in, with the password that it has on the server.
        pub sync_users: bool,
    }

    pub struct DatabaseRef {
        /// The name of the Postgres, which its AppBinding has too.
        pub name: String,
        /// Default the pooler's own. A Postgres in another must list the pooler's in the annotation
        /// `holdfast.dev/pooler-namespaces`.
        pub namespace: String,
        /// Not acted on.
        pub parameters: Option<Embedded>,
    }

    pub struct PoolSpec {
        /// The port of the Service. Default 5432.
        pub port: Option<i32>,
        /// When a client gives its server connection back. Only `transaction` and `statement` hide a switchover wholly.
        /// Default `session`.
        pub pool_mode: Option<PoolMode>,
        /// For each pod. Default 1000.
        pub max_client_connections: Option<i64>,
        /// Server connections for each pod, role and database. Default 20.
        pub default_pool_size: Option<i64>,
        /// How many of those stay open while the pool has clients. Default 0.
        pub min_pool_size: Option<i64>,
        /// Additional ones, for clients that have waited long. Default 0.
        pub reserve_pool_size: Option<i64>,
        /// How long that is. Default 5.
        pub reserve_pool_timeout_seconds: Option<i64>,
        /// Server connections for each pod and database. Default no limit.
        #[serde(rename = "maxDBConnections")]
        pub max_db_connections: Option<i64>,
        /// Server connections for each pod and role. Default no limit.
        pub max_user_connections: Option<i64>,
        /// How often statistics are logged. Default 60.
        pub stats_period_seconds: Option<i64>,
        /// `md5` also uses SCRAM with each role whose password is stored that way. Default `md5`.
        pub auth_type: Option<AuthType>,
        /// Startup parameters to pass over, with commas between them. `extra_float_digits` always is.
        pub ignore_startup_parameters: String,
    }

    pub struct ConfigurationSpec {
        /// A Secret with the sections `[pgbouncer]` and `[users]` under the key `pgbouncer.ini`. It wins over `connectionPool`.
        pub secret_name: String,
        /// The same key. It wins over the Secret.
        pub inline: BTreeMap<String, String>,
    }

    /// What the operator last saw.
    pub struct PgBouncerStatus {
        /// A one-word summary of the conditions: `Provisioning`, `Ready`, `Critical`, `NotReady` or `Halted`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub phase: Option<String>,
        /// The generation of the spec that this status describes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        #[serde(flatten)]
        pub summary: Summary,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PoolMode {
    Session,
    Transaction,
    Statement,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AuthType {
    #[serde(rename = "md5")]
    Md5,
    #[serde(rename = "scram-sha-256")]
    Scram,
}

pub(crate) fn crd() -> Value {
    let mut spec = schema_of::<PgBouncerSpec>();
    spec["required"] = json!(["version", "database"]);
    let description = "A connection pooler that follows the primary of a Postgres, and hides its switchovers.";
    let mut schema = object_schema::<PgBouncerStatus>(description, spec);
    schema["properties"]["metadata"]["properties"]["name"] = service_name_schema(MAX_NAME_CHARS);
    let definition = Definition {
        api: ENGINE,
        resource: ApiResource::erase::<PgBouncer>(&()),
        namespaced: true,
        short_names: &["pb"],
        categories: &["datastore", "kubedb", "appscode", "all"],
        columns: &[["Version", "string", ".spec.version"], ["Status", "string", ".status.phase"]],
        schema,
    };
    definition.to_value()
}

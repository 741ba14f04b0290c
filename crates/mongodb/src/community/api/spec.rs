//! The spec as users write it. The doc comments are the CRD's descriptions and the field reference.

use std::collections::BTreeMap;

use holdfast_runtime::crd::{Embedded, sections};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{
    AutomationConfig, MemberConfig, NameRef, PrometheusSpec, RoleRef, RoleSpec, SecretKeyRef, StatefulSetOverride,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeploymentType {
    ReplicaSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AuthMode {
    #[serde(rename = "SCRAM")]
    Scram,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-1")]
    ScramSha1,
    X509,
}

sections! {
    /// The wanted state of the replica set.
    pub struct CommunitySpec {
        /// The only type there is.
        pub r#type: Option<DeploymentType>,
        /// The MongoDB release, such as `8.0.23`, from 4.4 on. Upgrade one major release at a time.
        pub version: String,
        /// `MAJOR.MINOR` in quotes, or `AlwaysMatchVersion`. Unset, it starts as the first server's and stays there.
        pub feature_compatibility_version: String,
        /// The members that hold data. With the arbiters, at most 50, of which seven vote.
        pub members: i32,
        /// The members that only vote. Fewer than `members`. Default 0.
        pub arbiters: i32,
        /// Votes, priorities and tags, in the order of the members' pods.
        pub member_config: Vec<MemberConfig>,
        /// For each member and then each arbiter, its `host:port` in each horizon. Needs TLS.
        pub replica_set_horizons: Vec<BTreeMap<String, String>>,
        /// The cluster's DNS domain. By default, that of the operator.
        pub cluster_domain: String,
        /// Authentication, TLS and custom roles.
        pub security: Security,
        /// The database's users. One that is taken off the list is dropped.
        pub users: Vec<UserSpec>,
        /// Options of `mongod.conf`, with nested or dotted keys. A change restarts the members, one at a time.
        pub additional_mongod_config: Option<Embedded>,
        /// Options for every user's connection strings.
        pub additional_connection_string_config: Option<Embedded>,
        /// Additions to the StatefulSets. The server's container is `mongod`, and the claims are `data-volume` (10G)
        /// and `logs-volume` (2G). `spec.serviceName` names the headless Service.
        pub stateful_set: StatefulSetOverride,
        /// Publishes the servers' metrics, behind a password.
        pub prometheus: Option<PrometheusSpec>,
        /// Stops single members.
        pub automation_config: Option<AutomationConfig>,
        /// Not acted on: Holdfast's agent runs in place of MongoDB's.
        pub agent: Option<Embedded>,
    }

    pub struct Security {
        /// How clients log in.
        pub authentication: Authentication,
        /// Encryption between clients and members.
        pub tls: TlsSpec,
        /// Custom roles. One that is taken off the list is dropped.
        pub roles: Vec<RoleSpec>,
    }

    pub struct Authentication {
        /// `SCRAM` means `SCRAM-SHA-256`, which is the default. `X509` needs TLS.
        pub modes: Vec<AuthMode>,
        /// When false, every user that `spec.users` lacks is dropped. Default true.
        pub ignore_unknown_users: Option<bool>,
        /// Not acted on: the agent logs in with the keyfile.
        pub agent_mode: Option<AuthMode>,
        /// Not acted on: the agent logs in with the keyfile.
        pub agent_certificate_secret_ref: Option<NameRef>,
    }

    pub struct TlsSpec {
        /// Turns TLS on. It cannot be turned off again.
        pub enabled: bool,
        /// Lets clients connect without TLS.
        pub optional: bool,
        /// The Secret with `tls.crt` and `tls.key`. The certificate must name every member's host.
        pub certificate_key_secret_ref: NameRef,
        /// The Secret with `ca.crt`. It wins over `caConfigMapRef`.
        pub ca_certificate_secret_ref: NameRef,
        /// The ConfigMap with `ca.crt`.
        pub ca_config_map_ref: NameRef,
    }

    pub struct UserSpec {
        /// The user's name. In `$external`, the subject of the client's certificate.
        pub name: String,
        /// The database that the user logs in to. `$external` for X.509. Default `admin`.
        pub db: String,
        /// The password. Editing its Secret rotates it. Once the user exists, the Secret may be deleted.
        pub password_secret_ref: Option<SecretKeyRef>,
        /// The user's roles.
        pub roles: Vec<RoleRef>,
        /// With `-scram-credentials` added, the Secret that keeps the user's SCRAM keys. Default `NAME-DB-USER`.
        pub scram_credentials_secret_name: String,
        /// The Secret that gets the user's connection strings. Default `NAME-DB-USER`.
        pub connection_string_secret_name: String,
        /// That Secret's namespace. Another namespace must list this one in its annotation
        /// `holdfast.dev/accept-secrets-from`.
        pub connection_string_secret_namespace: String,
        /// That Secret's annotations.
        pub connection_string_secret_annotations: BTreeMap<String, String>,
        /// Options for this user's connection strings. They win over the resource's.
        pub additional_connection_string_config: Option<Embedded>,
    }
}

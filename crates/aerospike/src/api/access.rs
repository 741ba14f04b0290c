//! The part of the spec that describes users, roles and the agents' own certificate.

use holdfast_runtime::crd::sections;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

sections! {
    pub struct AccessControl {
        /// The users. One must be `admin`, with the roles `sys-admin` and `user-admin`.
        pub users: Vec<UserSpec>,
        /// Roles beyond the predefined ones.
        pub roles: Vec<RoleSpec>,
        /// Not acted on: the agents' timeouts are fixed.
        pub admin_policy: Option<AdminPolicy>,
    }

    pub struct UserSpec {
        /// The user's name.
        pub name: String,
        /// The Secret with the key `password`. Editing it changes the password.
        pub secret_name: String,
        /// Predefined roles, or those in `roles`.
        pub roles: Vec<String>,
        /// `PKIOnly` users log in by certificate, and have no Secret. Federal Edition needs it. Default `Internal`.
        pub auth_mode: Option<AuthMode>,
    }

    pub struct RoleSpec {
        /// The role's name.
        pub name: String,
        /// Each is `PRIVILEGE`, `PRIVILEGE.NAMESPACE` or `PRIVILEGE.NAMESPACE.SET`.
        pub privileges: Vec<String>,
        /// The addresses and ranges that the role's users may connect from. Default: any.
        pub whitelist: Vec<String>,
        /// Reads a second. It needs `security.enable-quotas`. Default: no limit.
        pub read_quota: u32,
        /// Writes a second. It needs `security.enable-quotas`. Default: no limit.
        pub write_quota: u32,
    }

    pub struct AdminPolicy {
        /// Milliseconds.
        pub timeout: Option<i64>,
    }

    pub struct ClientCert {
        /// The name in the client certificate. It is added to a list in `tls-authenticate-client`.
        pub tls_client_name: String,
        /// The Secret with the files.
        pub secret_cert_source: Option<SecretCerts>,
        /// Refused: the operator calls no server, so put the files in a Secret.
        pub cert_path_in_operator: Option<CertPaths>,
    }

    pub struct SecretCerts {
        /// The Secret's name.
        pub secret_name: String,
        /// Only the cluster's own namespace is accepted.
        pub secret_namespace: String,
        /// The key that holds the CA certificates.
        pub ca_certs_filename: String,
        /// In place of `caCertsFilename`: a Secret whose every key holds CA certificates.
        pub ca_certs_source: Option<SecretRef>,
        /// The key that holds the client certificate.
        pub client_cert_filename: String,
        /// The key that holds the client's private key.
        pub client_key_filename: String,
    }

    pub struct SecretRef {
        /// The Secret's name.
        pub secret_name: String,
        /// Only the cluster's own namespace is accepted.
        pub secret_namespace: String,
    }

    pub struct CertPaths {
        /// A path in the operator's pod.
        pub ca_certs_path: String,
        /// A path in the operator's pod.
        pub client_cert_path: String,
        /// A path in the operator's pod.
        pub client_key_path: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AuthMode {
    Internal,
    #[serde(rename = "PKIOnly")]
    PkiOnly,
}

//! The `AppBinding` resource, by which KubeDB's neighbours find a database.

use holdfast_reconciler::DependentKind;
use holdfast_runtime::crd::{Definition, Embedded, schema_of, schema_without_status, sections};
use serde_json::{Value, json};

sections! {
    /// Where an application listens, and how to log in.
    pub struct AppBindingSpec {
        /// The kind of application, such as `kubedb.com/postgres`.
        pub r#type: String,
        /// The object that runs the application.
        pub app_ref: Option<AppRef>,
        /// The application's release.
        pub version: String,
        /// How to connect.
        pub client_config: ClientConfig,
        /// The Secret with `username` and `password`, in the same namespace.
        pub secret: Option<SecretRef>,
        /// Changes that a client should make to the Secret's keys.
        pub secret_transforms: Vec<Embedded>,
        /// Settings for a particular client.
        pub parameters: Option<Embedded>,
        /// The Secret with the client's certificate, in the same namespace.
        pub tls_secret: Option<SecretRef>,
    }

    pub struct AppRef {
        /// The object's API group.
        pub api_group: String,
        /// The object's kind.
        pub kind: String,
        /// The object's namespace.
        pub namespace: String,
        /// The object's name.
        pub name: String,
    }

    pub struct ClientConfig {
        /// The address of an application outside the cluster, as `SCHEME://HOST:PORT/PATH`.
        pub url: Option<String>,
        /// The Service of an application inside the cluster.
        pub service: Option<ServiceRef>,
        /// Tells clients not to verify the server's certificate.
        #[serde(rename = "insecureSkipTLSVerify")]
        pub insecure_skip_tls_verify: bool,
        /// The CAs of the server's certificate: PEM, encoded in base64.
        pub ca_bundle: String,
        /// The name to expect in the server's certificate.
        pub server_name: String,
    }

    pub struct ServiceRef {
        /// The URL's scheme, such as `postgresql`.
        pub scheme: String,
        /// The Service's namespace. Default: the AppBinding's.
        pub namespace: String,
        /// The Service's name, or a host name.
        pub name: String,
        /// The Service's port.
        pub port: i32,
        /// The URL's path.
        pub path: String,
        /// The URL's query, such as `sslmode=verify-full`.
        pub query: String,
    }

    pub struct SecretRef {
        /// Empty for a Kubernetes Secret.
        pub api_group: String,
        /// Default `Secret`.
        pub kind: String,
        /// The Secret's name.
        pub name: String,
    }
}

pub(super) fn crd(api: &str) -> Value {
    let mut spec = schema_of::<AppBindingSpec>();
    spec["required"] = json!(["clientConfig"]);
    // Clients that were written for KubeDB's CRD count on its default.
    for secret in ["secret", "tlsSecret"] {
        spec["properties"][secret]["properties"]["kind"]["default"] = "Secret".into();
    }
    let description = "How to reach a database. Holdfast publishes one for each Postgres, under the same name.";
    let definition = Definition {
        api,
        resource: DependentKind::AppBinding.resource(),
        namespaced: true,
        short_names: &[],
        categories: &["catalog", "appscode", "all"],
        columns: &[["Type", "string", ".spec.type"], ["Version", "string", ".spec.version"]],
        schema: schema_without_status(description, spec),
    };
    definition.to_value()
}

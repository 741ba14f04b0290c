//! The `PostgresVersion` resource of KubeDB's catalog, as far as Holdfast reads it.

use holdfast_reconciler::Catalog;
use holdfast_runtime::crd::{Definition, Embedded, schema_of, schema_without_status, sections};
use serde_json::{Value, json};

pub const KIND: &str = "PostgresVersion";

sections! {
    /// A release of Postgres and its image. KubeDB's other fields are stored, and not read.
    pub struct PostgresVersionSpec {
        /// The release of Postgres in the image, such as `17.4`.
        pub version: String,
        /// The server's image.
        pub db: ServerImage,
        /// The image's user.
        pub security_context: ImageUser,
        /// The names of Stash's tasks, which go into the AppBinding's `parameters`.
        pub stash: Option<Embedded>,
    }

    pub struct ServerImage {
        /// The official `postgres` image, or one that is built on it.
        pub image: String,
        /// `alpine`, or a Debian release such as `bookworm`. Default: the one that the image or the entry is named for.
        #[serde(rename = "baseOS")]
        pub base_os: String,
    }

    pub struct ImageUser {
        /// The user and group that the server runs as. Default 70 on Alpine, and otherwise 999.
        pub run_as_user: Option<i64>,
        /// Not read: a database may always choose another user.
        pub run_as_any_non_root: bool,
    }
}

pub(super) fn crd(api: &str) -> Value {
    let mut spec = schema_of::<PostgresVersionSpec>();
    spec["required"] = json!(["version", "db"]);
    spec["properties"]["db"]["required"] = json!(["image"]);
    spec["x-kubernetes-preserve-unknown-fields"] = true.into();
    let description = "An image of Postgres, which databases in any namespace choose by its name in `spec.version`.";
    let definition = Definition {
        api,
        resource: Catalog::resource(KIND),
        namespaced: false,
        short_names: &["pgversion"],
        categories: &["catalog", "kubedb", "appscode"],
        columns: &[["Version", "string", ".spec.version"], ["Image", "string", ".spec.db.image"]],
        schema: schema_without_status(description, spec),
    };
    definition.to_value()
}

//! The two resources of `holdfast.dev/v1alpha1`. The doc comments are the CRDs' descriptions and the field reference.

use holdfast_runtime::crd::{Definition, object_schema, schema_of, sections};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::{ApiResource, GroupVersionKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The API's name in `run --apis`, and in the engine label of its Secrets.
pub const API: &str = "access";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Database,
    Role,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Database, Self::Role];

    pub fn name(self) -> &'static str {
        match self {
            Self::Database => "PostgresDatabase",
            Self::Role => "PostgresRole",
        }
    }

    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("holdfast.dev", "v1alpha1", self.name()))
    }
}

sections! {
    /// The wanted database and its owner.
    pub struct DatabaseSpec {
        /// The Postgres in this namespace. Immutable.
        pub postgres: String,
        /// The database's name on the server. One that exists is adopted. Default the object's name. Immutable.
        pub name: String,
        /// The name of the role that owns it, and that the Secret logs in as. Default the database's name. Immutable.
        pub owner: String,
        /// Extensions to install. Taking one off the list does not drop it.
        pub extensions: Vec<String>,
        /// The locale that it is created with, such as `en_US.utf8`. Default the server's.
        pub locale: Option<String>,
        /// The encoding that it is created with, such as `UTF8`. Default the server's.
        pub encoding: Option<String>,
        /// How many connections it takes at once. Default no limit.
        pub connection_limit: Option<i32>,
        /// Roles that the owner is a member of.
        pub member_of: Vec<String>,
        /// A Secret with the owner's password under the key `password`. Default a generated one.
        pub password_secret: Option<String>,
        /// Replaces a generated password this often, such as `720h`. Default never.
        pub rotate_after: Option<String>,
        /// What deleting this object does. `Retain` ends the owner's login, and keeps the data. `Delete` drops the
        /// database and the owner. Default `Retain`.
        pub deletion_policy: Option<DeletionPolicy>,
    }

    /// The wanted role.
    pub struct RoleSpec {
        /// The Postgres in this namespace. Immutable.
        pub postgres: String,
        /// The role's name on the server. One that exists is adopted. Default the object's name. Immutable.
        pub name: String,
        /// The databases that it may use. Its Secret names the first.
        pub grants: Vec<Grant>,
        /// Roles that it is a member of, such as a database's owner or `pg_monitor`.
        pub member_of: Vec<String>,
        /// How many connections it may have at once. Default no limit.
        pub connection_limit: Option<i32>,
        /// A Secret with its password under the key `password`. Default a generated one.
        pub password_secret: Option<String>,
        /// Replaces a generated password this often, such as `720h`. Default never.
        pub rotate_after: Option<String>,
        /// What deleting this object does. `Retain` ends the role's login. `Delete` drops the role, once it owns nothing.
        /// Default `Retain`.
        pub deletion_policy: Option<DeletionPolicy>,
    }

    pub struct Grant {
        /// The database's name on the server.
        pub database: String,
        /// The rights on the tables and sequences of all its schemas, those made later included.
        pub access: Option<Access>,
    }

    /// What the operator last saw.
    pub struct Status {
        /// The generation of the spec that this status describes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        /// The Secret to connect with, as the Service Binding specification looks for it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub binding: Option<Binding>,
        /// `Ready` is true once the server has what the spec asks for, and the Secret works.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
    }

    pub struct Binding {
        /// The Secret's name.
        pub name: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Retain,
    Delete,
}

pub fn definitions() -> Vec<Value> {
    let mut role = schema_of::<RoleSpec>();
    role["properties"]["grants"]["items"]["required"] = json!(["database", "access"]);
    vec![
        crd(
            Kind::Database,
            &["pgdb"],
            "A database on a Postgres, its owner, and a Secret to connect with.",
            schema_of::<DatabaseSpec>(),
        ),
        crd(Kind::Role, &["pgrole"], "A role on a Postgres, its rights, and a Secret to connect with.", role),
    ]
}

fn crd(kind: Kind, short_names: &[&str], description: &str, mut spec: Value) -> Value {
    spec["required"] = json!(["postgres"]);
    let immutable = ["postgres", "name", "owner"].into_iter().filter(|field| spec["properties"][field].is_object());
    let rule = |field| {
        json!({
            "fieldPath": format!(".{field}"),
            "rule": format!(
                "has(self.{field}) == has(oldSelf.{field}) && (!has(self.{field}) || self.{field} == oldSelf.{field})"
            ),
            "message": "cannot change; create another object, and delete this one",
        })
    };
    spec["x-kubernetes-validations"] = immutable.map(rule).collect();
    let definition = Definition {
        api: API,
        resource: kind.resource(),
        namespaced: true,
        short_names,
        categories: &[],
        columns: &[
            ["Postgres", "string", ".spec.postgres"],
            ["Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status"],
            ["Reason", "string", ".status.conditions[?(@.type==\"Ready\")].reason"],
        ],
        schema: object_schema::<Status>(description, spec),
    };
    definition.to_value()
}

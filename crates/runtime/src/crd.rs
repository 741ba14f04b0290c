//! Building CRDs, and telling ours from another operator's.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::ApiResource;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// On each CRD that Holdfast installed. Its value is the API's name in `run --apis`.
pub const API_LABEL: &str = "holdfast.dev/api";

/// Declares the parts of a spec. Each decodes the same way: camel case, and an absent field takes its empty value.
#[macro_export]
macro_rules! sections {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", default)]
        $item
    )*};
}
pub use sections;

sections! {
    pub struct Metadata {
        /// Labels to add.
        pub labels: BTreeMap<String, String>,
        /// Annotations to add.
        pub annotations: BTreeMap<String, String>,
    }
}

pub fn is_ours(crd: &ObjectMeta) -> bool {
    crd.labels.as_ref().is_some_and(|labels| labels.contains_key(API_LABEL))
}

/// A CRD of one version, with a status subresource if its schema has a status.
pub struct Definition<'a> {
    /// The API's name in `run --apis`.
    pub api: &'a str,
    pub resource: ApiResource,
    pub namespaced: bool,
    pub short_names: &'a [&'a str],
    pub categories: &'a [&'a str],
    /// The name, type and path of each column before the age.
    pub columns: &'a [[&'a str; 3]],
    pub schema: Value,
}

impl Definition<'_> {
    pub fn to_value(&self) -> Value {
        let ApiResource { group, version, kind, plural, .. } = &self.resource;
        let mut names =
            json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()});
        for (field, values) in [("shortNames", self.short_names), ("categories", self.categories)] {
            if !values.is_empty() {
                names[field] = json!(values);
            }
        }
        let columns = self.columns.iter().chain(&[["Age", "date", ".metadata.creationTimestamp"]]);
        let columns = columns.map(|[name, kind, path]| json!({"name": name, "type": kind, "jsonPath": path}));
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "labels": {API_LABEL: self.api}},
            "spec": {
                "group": group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": names,
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "additionalPrinterColumns": columns.collect::<Value>(),
                    "schema": {"openAPIV3Schema": self.schema},
                }],
            },
        });
        if self.schema["properties"]["status"].is_object() {
            crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
        }
        crd
    }
}

/// Serves an older version too, as a copy of the stored one. With no webhook the API server converts only `apiVersion`,
/// so the schema must hold the fields of both.
pub fn also_serve(crd: &mut Value, version: &str) {
    let mut older = crd["spec"]["versions"][0].clone();
    older["name"] = version.into();
    older["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().expect("a CRD lists its versions").push(older);
}

/// The schema of a whole object.
pub fn object_schema<Status: JsonSchema>(description: &str, spec: Value) -> Value {
    let mut schema = schema_without_status(description, spec);
    schema["properties"]["status"] = schema_of::<Status>();
    schema
}

/// The same, for a kind that is only read.
pub fn schema_without_status(description: &str, spec: Value) -> Value {
    json!({
        "type": "object",
        "description": description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
        },
    })
}

/// The schema of `metadata.name`, for an object whose name is also a Service's.
pub fn service_name_schema(max_chars: usize) -> Value {
    json!({"type": "string", "maxLength": max_chars, "pattern": "^[a-z]([-a-z0-9]*[a-z0-9])?$"})
}

/// An object that the API server stores unchecked, and that validation decodes strictly where it is acted on.
///
/// This keeps Kubernetes' large schemas out of the CRD, which then fits `kubectl apply`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Embedded(pub Map<String, Value>);

impl From<Embedded> for Value {
    fn from(embedded: Embedded) -> Self {
        Value::Object(embedded.0)
    }
}

impl JsonSchema for Embedded {
    fn schema_name() -> Cow<'static, str> {
        "Embedded".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// The structural schema of `T`. It holds no defaults: a stored spec stays what the user wrote.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

fn make_structural(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    // An option of a composite type is a choice between it and null, and an enum with documented values a choice of those.
    if let Some(Value::Array(choices)) = fields.remove("anyOf").or_else(|| fields.remove("oneOf")) {
        for mut choice in choices.into_iter().filter(|choice| choice["type"] != "null") {
            make_structural(&mut choice);
            let Value::Object(choice) = choice else { continue };
            for (key, value) in choice {
                match (fields.get_mut(&key), value) {
                    (Some(Value::Array(values)), Value::Array(more)) if key == "enum" => values.extend(more),
                    (None, value) => drop(fields.insert(key, value)),
                    _ => {}
                }
            }
        }
    }
    if let Some(value) = fields.remove("const") {
        fields.insert("enum".into(), Value::Array(vec![value]));
    }
    for key in ["title", "default", "uniqueItems"] {
        fields.remove(key);
    }
    if fields.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        fields.insert("format".into(), "int64".into());
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("type", value @ Value::Array(_)) => {
                let not_null = usize::from(value[0] == "null");
                *value = value[not_null].take();
            }
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("description", Value::String(text)) => *text = text.split_whitespace().collect::<Vec<_>>().join(" "),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", inner) => make_structural(inner),
            _ => {}
        }
    }
}

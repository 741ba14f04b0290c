//! KubeDB's catalog: cluster-scoped entries, such as PostgresVersions, that a manifest names in `spec.version`.

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

const GROUP: &str = "catalog.kubedb.com";
const VERSION: &str = "v1alpha1";

/// The specs of the entries that are known, by kind and name.
#[derive(Clone, Debug, Default)]
pub struct Catalog(BTreeMap<(String, String), Value>);

impl Catalog {
    pub fn resource(kind: &str) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind))
    }

    /// The entry that a database's spec names, if there is such an entry.
    pub fn name_in(spec: &Value) -> Option<&str> {
        spec["version"].as_str()
    }

    pub fn spec(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.get(&(kind.into(), name.into()))
    }

    pub fn insert(&mut self, kind: &str, name: &str, spec: Value) {
        self.0.insert((kind.into(), name.into()), spec);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Takes whole objects, and skips those of other groups. A later entry replaces an earlier one.
impl<'a> Extend<&'a Value> for Catalog {
    fn extend<I: IntoIterator<Item = &'a Value>>(&mut self, objects: I) {
        let api_version = format!("{GROUP}/{VERSION}");
        for object in objects.into_iter().filter(|object| object["apiVersion"] == api_version) {
            if let Some((kind, name)) = object["kind"].as_str().zip(object["metadata"]["name"].as_str()) {
                self.insert(kind, name, object["spec"].clone());
            }
        }
    }
}

impl<'a> FromIterator<&'a Value> for Catalog {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(objects: I) -> Self {
        let mut catalog = Self::default();
        catalog.extend(objects);
        catalog
    }
}

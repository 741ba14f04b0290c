//! The cache of an engine's catalog entries.

use holdfast_runtime::object::{Kind, RawSpec};
use holdfast_runtime::{Cache, Key, Runtime};
use kube::core::DynamicObject;

use super::cached::DatabaseCache;
use crate::catalog::Catalog;

pub(super) struct CatalogCache {
    kind: &'static str,
    specs: Cache<DynamicObject, RawSpec>,
}

impl CatalogCache {
    /// An entry that comes, changes or goes wakes the databases that name it.
    pub fn new<K: Kind>(runtime: &Runtime, kind: &'static str, databases: DatabaseCache<K>) -> Self {
        let waker = runtime.clone();
        let wake_users = move |name: &str| {
            let users = databases.owners_where(|database| database.catalog_entry.as_deref() == Some(name));
            users.iter().for_each(|user| waker.wake(user));
        };
        let specs = Cache::of_cluster(|entry: &DynamicObject| Some(entry.data["spec"].clone().into()), wake_users);
        runtime.watch_cluster_if_present(&Catalog::resource(kind), &specs);
        Self { kind, specs }
    }

    /// A catalog that has the entry of this name, if there is one.
    pub fn with_entry(&self, name: &str) -> Catalog {
        let mut catalog = Catalog::default();
        if let Some(spec) = self.specs.get(&Key::new("", name)) {
            catalog.insert(self.kind, name, spec.to_value());
        }
        catalog
    }
}

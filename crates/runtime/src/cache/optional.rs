//! The watch of a cluster-scoped kind that need not be there.

use kube::Api;
use kube::core::{ApiResource, DynamicObject};

use super::Cache;
use crate::Runtime;
use crate::watch::Source;

impl Runtime {
    /// Fills a cache that was made by [`Cache::of_cluster`]. It is empty while the kind is not installed or not granted.
    pub fn watch_cluster_if_present<T>(&self, resource: &ApiResource, cache: &Cache<DynamicObject, T>)
    where
        T: PartialEq + Send + Sync + 'static,
    {
        let api = Api::all_with(self.client(), resource);
        self.follow(Source { api, kind: resource.kind.clone(), selector: None, optional: true }, cache.0.clone());
    }
}

//! One engine's controller: its caches, and the loop that reconciles each of its databases.

mod cached;
mod catalog_cache;

use std::sync::Arc;

use holdfast_runtime::object::Object;
use holdfast_runtime::{Key, Metrics, Next, Result, Runtime, Term};
use kube::Client;
use kube::core::ApiResource;

use self::cached::{Cached, DatabaseCache};
use self::catalog_cache::CatalogCache;
use crate::backups::PolicyUsers;
use crate::database::Typed;
use crate::engine::Engine;
use crate::reconcile::{self, Shared};
use crate::settings::Settings;

/// Runs until the future is dropped. With a `term`, it serves one shard's databases.
pub async fn run<E: Engine>(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(E::TRAITS.name, client, &settings.namespaces, metrics, term);
    let reconciler = Arc::new(Reconciler::<E>::new(&runtime, settings));
    let reconcile = |key: Key| {
        let reconciler = reconciler.clone();
        Box::pin(async move { reconciler.reconcile(&key).await }) as futures::future::BoxFuture<'static, _>
    };
    runtime.run(&reconcile).await;
}

pub struct Reconciler<E: Engine> {
    databases: DatabaseCache<E>,
    catalog: Option<CatalogCache>,
    shared: Shared,
}

impl<E: Engine> Reconciler<E> {
    /// Sets up the watches, which start when the runtime does.
    pub fn new(runtime: &Runtime, settings: Settings) -> Self {
        let databases = runtime.watch_databases(Cached::new).waking_on(Cached::is_news);
        let users = |named: fn(&Cached<E>) -> &Option<Key>| -> PolicyUsers {
            let databases = databases.clone();
            Box::new(move |policy| databases.owners_where(|database| named(database).as_ref() == Some(policy)))
        };
        let shared = Shared::new(
            runtime,
            E::TRAITS,
            E::ATTACHMENTS,
            ApiResource::erase::<Object<E>>(&()),
            settings,
            [users(|it| &it.policy), users(|it| &it.maintenance_policy)],
        );
        let catalog = E::CATALOG.map(|kind| CatalogCache::new(runtime, kind, databases.clone()));
        Self { databases, catalog, shared }
    }

    /// One reconcile, unless the database is another shard's.
    pub async fn reconcile(&self, key: &Key) -> Result<Next> {
        let cached = self.databases.get(key);
        let entry = self.catalog.as_ref().zip(cached.as_ref().and_then(|cached| cached.catalog_entry.as_deref()));
        let catalog = entry.map(|(cache, name)| cache.with_entry(name)).unwrap_or_default();
        let object = cached.map(|cached| cached.object());
        let on_write = |object: &Object<E>| self.databases.record(object);
        let work = async {
            match object.clone() {
                Some(object) => reconcile::run(&self.shared, &mut Typed::new(object, &catalog, &on_write)).await,
                None => self.shared.forget(key).await.map(|()| Next::Rest),
            }
        };
        let is_new = object.as_ref().is_some_and(|object| object.status.is_none());
        self.shared.runtime.as_owner(key, object.as_ref(), is_new, Box::pin(work)).await
    }
}

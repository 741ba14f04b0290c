mod optional;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use kube::api::ListParams;
use kube::core::{ApiResource, ClusterResourceScope, DynamicObject, NamespaceResourceScope};
use kube::runtime::watcher::Event;
use kube::{Api, Resource};

use crate::queue::Priority;
use crate::share::Children;
use crate::store::{Seen, Store, covers};
use crate::watch::{Sink, Source, Watched, version_of};
use crate::{DATABASE_LABEL, Deadline, Key, Result, Runtime, lock, owner_of};

/// The objects of kind `K`, each trimmed to a `T` and indexed by its owner. It lags, so absence proves nothing.
pub struct Cache<K, T>(Arc<Inner<K, T>>);

type Trim<K, T> = Box<dyn Fn(&K) -> Option<(Key, T)> + Send + Sync>;
type Changed = Box<dyn Fn(&Key, Priority) + Send + Sync>;

struct Inner<K, T> {
    store: Mutex<Store<T>>,
    /// The scopes in which the kind is not installed, each with the owners that wait for it.
    absent: Mutex<HashMap<String, HashSet<Key>>>,
    trim: Trim<K, T>,
    changed: Changed,
    /// In a shard, what to list when a database arrives: the kind, and the watch's selector.
    origin: Option<(Api<K>, String)>,
    /// The owners whose children are being listed, and whether an event has overtaken the answer.
    fetching: Mutex<HashMap<Key, bool>>,
}

impl<K, T> Clone for Cache<K, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Watched, T: PartialEq + Send + Sync + 'static> Cache<K, T> {
    /// For a cluster-scoped kind. `changed` gets the name of each object whose trimmed form changes.
    pub fn of_cluster(
        trim: impl Fn(&K) -> Option<T> + Send + Sync + 'static,
        changed: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let trim = Box::new(move |object: &K| Some((Key::of(object.meta()), trim(object)?)));
        Self::new(trim, Box::new(move |key, _| changed(key.name())), None)
    }

    /// Wakes an owner only for the changes that `is_news` picks, such as all but its own writes of status.
    pub fn waking_on(self, is_news: fn(&T, &T) -> bool) -> Self {
        lock(&self.0.store).is_news = is_news;
        self
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        lock(&self.0.store).get(key)
    }

    /// In the order of their names.
    pub fn owned_by(&self, owner: &Key) -> Vec<Arc<T>> {
        lock(&self.0.store).owned_by(owner)
    }

    /// The same, for those whose names start with `prefix`.
    pub fn owned_under(&self, owner: &Key, prefix: &str) -> Vec<Arc<T>> {
        lock(&self.0.store).owned_under(owner, prefix)
    }

    /// Looks through the whole cache.
    pub fn owners_where(&self, matches: impl Fn(&T) -> bool) -> Vec<Key> {
        lock(&self.0.store).owners_where(matches)
    }

    /// Takes in the answer to a write ahead of the watch, so that the next reconcile does not repeat the write.
    /// The object must match the watch's selector, or else trim to nothing.
    pub fn record(&self, object: &K) {
        let seen = self.0.see(object);
        let owners = lock(&self.0.store).answered(seen);
        owners.iter().for_each(|owner| (self.0.changed)(owner, Priority::Change));
    }

    /// Whether the kind is not installed. If so, `owner` wakes when it is.
    pub fn await_kind(&self, owner: &Key) -> bool {
        let mut absent = lock(&self.0.absent);
        let waiting = absent.iter_mut().find(|(scope, _)| covers(scope, owner));
        waiting.map(|(_, waiting)| waiting.insert(owner.clone())).is_some()
    }

    fn new(trim: Trim<K, T>, changed: Changed, origin: Option<(Api<K>, String)>) -> Self {
        Self(Arc::new(Inner {
            store: Mutex::new(Store::new()),
            absent: Mutex::default(),
            trim,
            changed,
            origin,
            fetching: Mutex::default(),
        }))
    }
}

impl<K: Watched, T> Inner<K, T> {
    fn see(&self, object: &K) -> Seen<T> {
        Seen { key: Key::of(object.meta()), version: version_of(object), kept: (self.trim)(object) }
    }

    fn overtake(&self, event: &Event<K>) {
        let mut fetching = lock(&self.fetching);
        match event {
            Event::Init => fetching.values_mut().for_each(|overtaken| *overtaken = true),
            Event::Apply(object) | Event::Delete(object) if !fetching.is_empty() => {
                if let Some(overtaken) = owner_of(object.meta()).and_then(|owner| fetching.get_mut(&owner)) {
                    *overtaken = true;
                }
            }
            _ => {}
        }
    }
}

impl<K, T> Children for Inner<K, T>
where
    K: Watched + Resource<Scope: kube::core::NamespaceScope>,
    T: PartialEq + Send + Sync + 'static,
{
    fn fetch<'a>(&'a self, owner: &'a Key) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let is_absent = lock(&self.absent).keys().any(|scope| covers(scope, owner));
            // A name that is too long for a label has no children, and would make an invalid selector.
            let Some((api, selector)) = self.origin.as_ref().filter(|_| !is_absent && owner.name().len() <= 63) else {
                return Ok(());
            };
            let api = api.clone().constrain(owner.namespace());
            let children = ListParams::default().labels(&format!("{selector},{DATABASE_LABEL}={}", owner.name()));
            // An answer that was overtaken could bring back an object whose deletion the watch has already reported.
            loop {
                lock(&self.fetching).insert(owner.clone(), false);
                let listed = api.list(&children).deadline().await;
                // Held until the answer is stored, so that no event slips in between.
                let mut fetching = lock(&self.fetching);
                let overtaken = fetching.remove(owner) == Some(true);
                let listed = listed?;
                if !overtaken {
                    listed.iter().map(|object| self.see(object)).for_each(|seen| lock(&self.store).fetched(seen));
                    return Ok(());
                }
            }
        })
    }

    fn evict(&self, owner: &Key) {
        lock(&self.store).evict(owner);
    }
}

impl<K: Watched, T: PartialEq + Send + Sync + 'static> Sink<K> for Inner<K, T> {
    fn receive(&self, scope: &str, event: Event<K>) {
        self.overtake(&event);
        let (owners, priority) = match event {
            Event::Init => return lock(&self.store).start_listing(scope),
            Event::InitApply(object) => {
                let seen = self.see(&object);
                (lock(&self.store).listed(scope, seen), Priority::Background)
            }
            Event::InitDone => {
                let mut owners = lock(&self.store).finish_listing(scope);
                owners.extend(lock(&self.absent).remove(scope).into_iter().flatten());
                (owners, Priority::Background)
            }
            Event::Apply(object) => {
                let seen = self.see(&object);
                (lock(&self.store).watched(scope, seen), Priority::Change)
            }
            Event::Delete(object) => {
                let seen = Seen { key: Key::of(object.meta()), version: version_of(&object), kept: None };
                (lock(&self.store).watched(scope, seen), Priority::Change)
            }
        };
        owners.iter().for_each(|owner| (self.changed)(owner, priority));
    }

    fn absent(&self, scope: &str) {
        lock(&self.absent).entry(scope.to_owned()).or_default();
        let mut store = lock(&self.store);
        store.start_listing(scope);
        store.finish_listing(scope).iter().for_each(|owner| (self.changed)(owner, Priority::Background));
    }
}

struct Both<K>(Arc<dyn Sink<K>>, Arc<dyn Sink<K>>);

impl<K: Watched> Sink<K> for Both<K> {
    fn receive(&self, scope: &str, event: Event<K>) {
        self.0.receive(scope, event.clone());
        self.1.receive(scope, event);
    }
}

impl Runtime {
    /// Watches the controller's databases: in a shard, only its own.
    pub fn watch_databases<K, T>(&self, trim: impl Fn(&K) -> T + Send + Sync + 'static) -> Cache<K, T>
    where
        K: Watched + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        T: PartialEq + Send + Sync + 'static,
    {
        let runtime = self.clone();
        let trim = Box::new(move |database: &K| {
            let key = Key::of(database.meta());
            runtime.0.share.iter().for_each(|share| share.saw(&key));
            Some((key, trim(database)))
        });
        let selector = self.0.share.as_ref().map(|share| share.term.selector()).unwrap_or_default();
        let earlier = lock(&self.0.watches).len();
        let cache = self.start_cache(&(), &selector, false, trim, None);
        lock(&self.0.watches)[earlier..].iter_mut().for_each(|watch| watch.leads = self.0.share.is_some());
        cache
    }

    /// Watches a kind of databases' children. `trim` names each object's owner, which wakes whenever the trimmed form changes.
    pub fn watch<K, T>(
        &self,
        selector: &str,
        trim: impl Fn(&K) -> Option<(Key, T)> + Send + Sync + 'static,
    ) -> Cache<K, T>
    where
        K: Watched + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        T: PartialEq + Send + Sync + 'static,
    {
        self.watch_namespaced(&(), selector, false, Box::new(trim))
    }

    /// Like [`watch`](Self::watch), but untyped, so that an object that does not parse cannot stop the others.
    /// An `optional` kind need not be installed.
    pub fn watch_untyped<T: PartialEq + Send + Sync + 'static>(
        &self,
        resource: &ApiResource,
        selector: &str,
        optional: bool,
        trim: impl Fn(&DynamicObject) -> Option<(Key, T)> + Send + Sync + 'static,
    ) -> Cache<DynamicObject, T> {
        self.watch_namespaced(resource, selector, optional, Box::new(trim))
    }

    /// Watches a kind that users make, and that need not be installed. It has none of our labels, so every shard keeps
    /// all of it. `trim` names each object's owner, and `concerned` the databases that wake for an owner.
    pub fn watch_unlabelled<K, T>(
        &self,
        trim: impl Fn(&K) -> Option<(Key, T)> + Send + Sync + 'static,
        concerned: impl Fn(&Key) -> Vec<Key> + Send + Sync + 'static,
    ) -> Cache<K, T>
    where
        K: Watched + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        T: PartialEq + Send + Sync + 'static,
    {
        let runtime = self.clone();
        let changed = move |owner: &Key, priority: Priority| {
            concerned(owner).iter().for_each(|database| runtime.wake_with(database, priority));
        };
        let cache = Cache::new(Box::new(trim), Box::new(changed), None);
        for api in self.scopes::<K>(&()) {
            self.follow(Source { api, kind: K::kind(&()).into(), selector: None, optional: true }, cache.0.clone());
        }
        cache
    }

    /// The same, untyped, for a kind whose objects each name one database. That is their owner, and wakes.
    pub fn watch_referrers<T: PartialEq + Send + Sync + 'static>(
        &self,
        resource: &ApiResource,
        trim: impl Fn(&DynamicObject) -> Option<(Key, T)> + Send + Sync + 'static,
    ) -> Cache<DynamicObject, T> {
        self.start_cache(resource, "", true, Box::new(trim), None)
    }

    /// Fills two caches that were made by [`Cache::of_cluster`] from one watch.
    pub fn watch_cluster<K, A, B>(&self, one: &Cache<K, A>, other: &Cache<K, B>)
    where
        K: Watched + Resource<DynamicType = (), Scope = ClusterResourceScope>,
        A: PartialEq + Send + Sync + 'static,
        B: PartialEq + Send + Sync + 'static,
    {
        let source =
            Source { api: Api::all(self.client()), kind: K::kind(&()).into(), selector: None, optional: false };
        self.follow(source, Arc::new(Both(one.0.clone(), other.0.clone())));
    }

    fn watch_namespaced<K, T>(
        &self,
        resource: &K::DynamicType,
        selector: &str,
        optional: bool,
        trim: Trim<K, T>,
    ) -> Cache<K, T>
    where
        K: Watched + Resource<Scope: kube::core::NamespaceScope>,
        T: PartialEq + Send + Sync + 'static,
    {
        let Some(share) = &self.0.share else { return self.start_cache(resource, selector, optional, trim, None) };
        let runtime = self.clone();
        let trim = Box::new(move |object: &K| {
            let is_kept = |owner: &Key| runtime.0.share.iter().all(|share| share.keeps(owner));
            owner_of(object.meta()).filter(is_kept).and_then(|_| trim(object))
        });
        let origin = (Api::all_with(self.client(), resource), selector.to_owned());
        let cache = self.start_cache(resource, selector, optional, trim, Some(origin));
        lock(&share.caches).push(Arc::<Inner<K, T>>::downgrade(&cache.0));
        cache
    }

    fn start_cache<K, T>(
        &self,
        resource: &K::DynamicType,
        selector: &str,
        optional: bool,
        trim: Trim<K, T>,
        origin: Option<(Api<K>, String)>,
    ) -> Cache<K, T>
    where
        K: Watched + Resource<Scope: kube::core::NamespaceScope>,
        T: PartialEq + Send + Sync + 'static,
    {
        let runtime = self.clone();
        let cache = Cache::new(trim, Box::new(move |owner, priority| runtime.wake_with(owner, priority)), origin);
        for api in self.scopes(resource) {
            let selector = Some(selector.to_owned()).filter(|selector| !selector.is_empty());
            self.follow(Source { api, kind: K::kind(resource).into(), selector, optional }, cache.0.clone());
        }
        cache
    }
}

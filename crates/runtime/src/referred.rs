//! Secrets and ConfigMaps are watched by metadata alone. Of those that no object refers to, nothing is kept.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Resource};
use serde::Serialize;

use crate::store::covers;
use crate::watch::{Sink, Source, Watched, version_of};
use crate::{Deadline, Key, Lean, Packed, Result, Runtime, lock, put};

/// A database that is changing or stuck reconciles again and again, so its contents are worth keeping. They are never
/// pushed out by others: readers take turns, so each would go just before it is needed.
const KEPT_BYTES: usize = 4 << 20;
/// A small fleet keeps those of its databases at rest too.
const KEPT_BYTES_AT_REST: usize = KEPT_BYTES / 8;
const LARGEST_KEPT: usize = 16 * 1024;

pub type Secrets = Contents<Secret>;
pub type SecretReader<'a> = Reader<'a, Secret>;
pub type ConfigMaps = Contents<ConfigMap>;
pub type ConfigMapReader<'a> = Reader<'a, ConfigMap>;

pub trait Content: Watched + Serialize + Resource<DynamicType = (), Scope = NamespaceResourceScope> {
    fn data_bytes(&self) -> usize;
}

impl Content for Secret {
    fn data_bytes(&self) -> usize {
        self.data.iter().flatten().map(|(_, bytes)| bytes.0.len()).sum()
    }
}

impl Content for ConfigMap {
    fn data_bytes(&self) -> usize {
        let binary = self.binary_data.iter().flatten().map(|(_, bytes)| bytes.0.len());
        self.data.iter().flatten().map(|(_, text)| text.len()).chain(binary).sum()
    }
}

/// Reads objects for their readers, and wakes a reader when one that it read changes, appears or goes.
pub struct Contents<K>(Arc<Inner<K>>);

struct Inner<K> {
    runtime: Runtime,
    state: Mutex<State<K>>,
    kept_bytes: Arc<AtomicUsize>,
}

struct State<K> {
    referred: HashMap<Key, Referred<K>>,
    by_reader: HashMap<Key, Vec<Key>>,
}

struct Referred<K> {
    readers: Vec<Key>,
    /// The last version that was seen, or zero if there is no such object.
    version: u64,
    /// Counts events, so that an answer which one of them overtook is not kept.
    events: u32,
    listed: bool,
    content: Option<Arc<Kept<K>>>,
}

/// Counted in the total for as long as it lives.
struct Kept<K> {
    packed: Packed<K>,
    total: Arc<AtomicUsize>,
}

impl<K: Content> Kept<K> {
    fn if_room(object: &K, total: &Arc<AtomicUsize>) -> Option<Self> {
        let has_room = object.data_bytes() <= LARGEST_KEPT && total.load(Ordering::Relaxed) < KEPT_BYTES;
        let packed = has_room.then(|| Packed::new(object)).filter(|packed| packed.size() <= LARGEST_KEPT)?;
        total.fetch_add(packed.size(), Ordering::Relaxed);
        Some(Self { packed, total: total.clone() })
    }
}

impl<K> Drop for Kept<K> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.packed.size(), Ordering::Relaxed);
    }
}

impl<K: Content> Contents<K> {
    pub fn new(runtime: &Runtime) -> Self {
        let state = State { referred: HashMap::new(), by_reader: HashMap::new() };
        let inner = Arc::new(Inner { runtime: runtime.clone(), state: Mutex::new(state), kept_bytes: Arc::default() });
        for api in runtime.scopes::<Lean<PartialObjectMeta<K>>>(&()) {
            runtime.follow(Source { api, kind: K::kind(&()).into(), selector: None, optional: false }, inner.clone());
        }
        Self(inner)
    }

    /// Starts a reconcile's reads. When it is dropped, what it read replaces what the reader referred to before.
    pub fn reader(&self, reader: &Key) -> Reader<'_, K> {
        Reader { shared: &self.0, reader: reader.clone(), read: Mutex::default() }
    }

    /// The reader has nothing left to do, so its contents make room for others. A change still wakes it.
    pub fn rest(&self, reader: &Key) {
        if self.0.kept_bytes.load(Ordering::Relaxed) <= KEPT_BYTES_AT_REST {
            return;
        }
        let State { referred, by_reader } = &mut *lock(&self.0.state);
        for key in by_reader.get(reader).into_iter().flatten() {
            if let Some(referred) = referred.get_mut(key) {
                referred.content = None;
            }
        }
    }
}

/// Reads and writes in the reader's own namespace, and no other.
pub struct Reader<'a, K> {
    shared: &'a Inner<K>,
    reader: Key,
    read: Mutex<Vec<Key>>,
}

impl<K: Content> Reader<'_, K> {
    pub async fn get(&self, name: &str) -> Result<Option<K>> {
        let key = self.reader.sibling(name);
        let (events, content) = self.refer(&key);
        if let Some(content) = content {
            return Ok(Some(content.packed.unpack()));
        }
        let object = self.api().get_opt(name).deadline().await?;
        Ok(self.keep(&key, events, object))
    }

    /// As [`put`], so a random value that was generated from a stale read never overwrites one that is in use.
    pub async fn put(&self, object: &K) -> Result<K> {
        let key = Key::of(object.meta());
        let (events, _) = self.refer(&key);
        self.keep(&key, events, None);
        let written = put(&self.api(), object).await?;
        Ok(self.keep(&key, events, Some(written)).expect("it is handed back"))
    }

    fn api(&self) -> Api<K> {
        Api::namespaced(self.shared.runtime.client(), self.reader.namespace())
    }

    /// The reference comes before the read, so that no change can fall between the two.
    fn refer(&self, key: &Key) -> (u32, Option<Arc<Kept<K>>>) {
        let mut read = lock(&self.read);
        if !read.contains(key) {
            read.push(key.clone());
        }
        let mut state = lock(&self.shared.state);
        let referred = state.referred.entry(key.clone()).or_insert_with(|| Referred {
            readers: Vec::new(),
            version: 0,
            events: 0,
            listed: false,
            content: None,
        });
        if !referred.readers.contains(&self.reader) {
            referred.readers.reserve_exact(1);
            referred.readers.push(self.reader.clone());
        }
        (referred.events, referred.content.clone())
    }

    fn keep(&self, key: &Key, events: u32, object: Option<K>) -> Option<K> {
        let object = object.map(|mut object| {
            object.meta_mut().managed_fields = None;
            object
        });
        let mut state = lock(&self.shared.state);
        let version = object.as_ref().map_or(0, version_of);
        // The event that overtakes the answer to a write is usually that write's own.
        let is_current = |referred: &&mut Referred<K>| referred.events == events || referred.version == version;
        if let Some(referred) = state.referred.get_mut(key).filter(is_current) {
            referred.version = version;
            let kept = object.as_ref().and_then(|object| Kept::if_room(object, &self.shared.kept_bytes));
            referred.content = kept.map(Arc::new);
        }
        object
    }
}

impl<K> Drop for Reader<'_, K> {
    fn drop(&mut self) {
        let read = std::mem::take(&mut *lock(&self.read));
        let mut state = lock(&self.shared.state);
        for key in state.by_reader.remove(&self.reader).into_iter().flatten().filter(|key| !read.contains(key)) {
            let Some(referred) = state.referred.get_mut(&key) else { continue };
            referred.readers.retain(|reader| *reader != self.reader);
            if referred.readers.is_empty() {
                state.referred.remove(&key);
            }
        }
        if !read.is_empty() {
            state.by_reader.insert(self.reader.clone(), read);
        }
    }
}

impl<K> Inner<K> {
    fn observe(&self, referred: &mut Referred<K>, version: u64) {
        referred.listed = true;
        referred.events = referred.events.wrapping_add(1);
        if referred.version != version {
            (referred.version, referred.content) = (version, None);
            referred.readers.iter().for_each(|reader| self.runtime.wake(reader));
        }
    }
}

impl<K: Content> Sink<Lean<PartialObjectMeta<K>>> for Inner<K> {
    fn receive(&self, scope: &str, event: Event<Lean<PartialObjectMeta<K>>>) {
        let mut state = lock(&self.state);
        let in_scope = state.referred.iter_mut().filter(|(key, _)| covers(scope, key)).map(|(_, referred)| referred);
        let (object, version) = match &event {
            Event::Init => return in_scope.for_each(|referred| referred.listed = false),
            Event::InitDone => {
                return in_scope.filter(|referred| !referred.listed).for_each(|referred| self.observe(referred, 0));
            }
            Event::InitApply(object) | Event::Apply(object) => (object, version_of(object)),
            Event::Delete(object) => (object, 0),
        };
        if let Some(referred) = state.referred.get_mut(&Key::of(object.meta())) {
            self.observe(referred, version);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;
    use crate::Metrics;

    fn large_secret() -> Secret {
        let noise = (0..1000).map(|round| crate::digest(&round)).collect::<String>();
        Secret { data: Some([("key".into(), ByteString(noise.into()))].into()), ..Secret::default() }
    }

    #[tokio::test]
    async fn contents_are_kept_up_to_a_limit_and_readers_at_rest_make_room() {
        // No request is made, and no watch gets to run.
        let client = kube::Client::try_from(kube::Config::new("http://127.0.0.1:9".parse().unwrap())).unwrap();
        let secrets =
            Secrets::new(&Runtime::new("test", client, &[], Metrics::register(&mut Default::default()), None));
        let (key, content) = (|number: usize| Key::new("demo", &number.to_string()), large_secret());
        let is_kept_when_read = |number: &usize| {
            let (key, reader) = (key(*number), secrets.reader(&key(*number)));
            reader.keep(&key, reader.refer(&key).0, Some(content.clone()));
            reader.refer(&key).1.inspect(|kept| assert_eq!(kept.packed.unpack(), content)).is_some()
        };
        let kept_bytes = || secrets.0.kept_bytes.load(Ordering::Relaxed);

        let room = (0..10_000).take_while(is_kept_when_read).count();
        assert!((KEPT_BYTES..KEPT_BYTES + LARGEST_KEPT).contains(&kept_bytes()), "{}", kept_bytes());
        (0..room).for_each(|number| secrets.rest(&key(number)));
        assert!((1..=KEPT_BYTES_AT_REST).contains(&kept_bytes()), "{}", kept_bytes());
        assert!(is_kept_when_read(&room));
        (0..=room).for_each(|number| drop(secrets.reader(&key(number))));
        assert_eq!(kept_bytes(), 0);
    }
}

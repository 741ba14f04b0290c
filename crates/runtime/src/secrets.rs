//! Secrets are watched by metadata alone. Of those that no object refers to, nothing is kept.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;

use crate::store::covers;
use crate::watch::{Sink, Source, version_of};
use crate::{Deadline, FIELD_MANAGER, Key, Result, Runtime, lock};

/// A database that is changing reconciles many times in a row, so the last few contents are worth keeping.
const KEPT_CONTENTS: usize = 256;
const LARGEST_KEPT: usize = 16 * 1024;

/// Reads Secrets for their readers, and wakes a reader when one that it read changes, appears or goes.
pub struct Secrets(Arc<Inner>);

struct Inner {
    runtime: Runtime,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    referred: HashMap<Key, Referred>,
    by_reader: HashMap<Key, Vec<Key>>,
    kept: VecDeque<Key>,
}

#[derive(Default)]
struct Referred {
    readers: Vec<Key>,
    /// The last version that was seen, or zero if there is no such Secret.
    version: u64,
    /// Counts events, so that an answer which one of them overtook is not kept.
    events: u32,
    listed: bool,
    content: Option<Arc<Secret>>,
}

impl Secrets {
    pub fn new(runtime: &Runtime) -> Self {
        let inner = Arc::new(Inner { runtime: runtime.clone(), state: Mutex::default() });
        for api in runtime.scopes::<PartialObjectMeta<Secret>>(&()) {
            runtime.follow(Source { api, kind: "Secret".into(), selector: None, optional: false }, inner.clone());
        }
        Self(inner)
    }

    /// Starts a reconcile's reads. When it is dropped, what it read replaces what the reader referred to before.
    pub fn reader(&self, reader: &Key) -> SecretReader<'_> {
        SecretReader { secrets: &self.0, reader: reader.clone(), read: Mutex::default() }
    }
}

/// Reads and writes Secrets in the reader's own namespace, and no other.
pub struct SecretReader<'a> {
    secrets: &'a Inner,
    reader: Key,
    read: Mutex<Vec<Key>>,
}

impl SecretReader<'_> {
    pub async fn get(&self, name: &str) -> Result<Option<Arc<Secret>>> {
        let key = self.reader.sibling(name);
        let (events, content) = self.refer(&key);
        if content.is_some() {
            return Ok(content);
        }
        let secret = self.api().get_opt(name).deadline().await?;
        Ok(self.keep(&key, events, secret))
    }

    /// Creates the Secret or, if it has a resource version, replaces exactly that version. A random value that was
    /// generated from a stale read thus never overwrites one that is in use.
    pub async fn put(&self, secret: &Secret) -> Result<()> {
        let key = Key::of(&secret.metadata);
        let (events, _) = self.refer(&key);
        self.keep(&key, events, None);
        let parameters = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let written = match secret.metadata.resource_version {
            Some(_) => self.api().replace(key.name(), &parameters, secret).deadline().await?,
            None => self.api().create(&parameters, secret).deadline().await?,
        };
        self.keep(&key, events, Some(written));
        Ok(())
    }

    fn api(&self) -> Api<Secret> {
        Api::namespaced(self.secrets.runtime.client(), self.reader.namespace())
    }

    /// The reference comes before the read, so that no change can fall between the two.
    fn refer(&self, key: &Key) -> (u32, Option<Arc<Secret>>) {
        let mut read = lock(&self.read);
        if !read.contains(key) {
            read.push(key.clone());
        }
        let mut state = lock(&self.secrets.state);
        let referred = state.referred.entry(key.clone()).or_default();
        if !referred.readers.contains(&self.reader) {
            referred.readers.reserve_exact(1);
            referred.readers.push(self.reader.clone());
        }
        (referred.events, referred.content.clone())
    }

    fn keep(&self, key: &Key, events: u32, secret: Option<Secret>) -> Option<Arc<Secret>> {
        let secret = secret.map(|mut secret| {
            secret.metadata.managed_fields = None;
            Arc::new(secret)
        });
        let mut state = lock(&self.secrets.state);
        if let Some(referred) = state.referred.get_mut(key).filter(|referred| referred.events == events) {
            referred.version = secret.as_deref().map_or(0, version_of);
            referred.content = secret.clone().filter(|secret| size(secret) <= LARGEST_KEPT);
            if referred.content.is_some() {
                state.kept.push_back(key.clone());
            }
        }
        if state.kept.len() > KEPT_CONTENTS
            && let Some(oldest) = state.kept.pop_front()
            && let Some(referred) = state.referred.get_mut(&oldest)
        {
            referred.content = None;
        }
        secret
    }
}

impl Drop for SecretReader<'_> {
    fn drop(&mut self) {
        let read = std::mem::take(&mut *lock(&self.read));
        let mut state = lock(&self.secrets.state);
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

fn size(secret: &Secret) -> usize {
    let annotations = secret.metadata.annotations.iter().flatten().map(|(_, text)| text.len());
    secret.data.iter().flatten().map(|(_, bytes)| bytes.0.len()).chain(annotations).sum()
}

impl Inner {
    fn observe(&self, referred: &mut Referred, version: u64) {
        referred.listed = true;
        referred.events = referred.events.wrapping_add(1);
        if referred.version != version {
            (referred.version, referred.content) = (version, None);
            referred.readers.iter().for_each(|reader| self.runtime.wake(reader));
        }
    }
}

impl Sink<PartialObjectMeta<Secret>> for Inner {
    fn receive(&self, scope: &str, event: Event<PartialObjectMeta<Secret>>) {
        let mut state = lock(&self.state);
        let in_scope = state.referred.iter_mut().filter(|(key, _)| covers(scope, key)).map(|(_, referred)| referred);
        let (secret, version) = match &event {
            Event::Init => return in_scope.for_each(|referred| referred.listed = false),
            Event::InitDone => {
                return in_scope.filter(|referred| !referred.listed).for_each(|referred| self.observe(referred, 0));
            }
            Event::InitApply(secret) | Event::Apply(secret) => (secret, version_of(secret)),
            Event::Delete(secret) => (secret, 0),
        };
        if let Some(referred) = state.referred.get_mut(&Key::of(&secret.metadata)) {
            self.observe(referred, version);
        }
    }
}

//! The reconciler: it observes one database, takes one step, and says in the status what it saw.

mod converge;
mod deletion;
pub(crate) mod foreign;

use std::sync::Arc;
use std::time::Duration;

use holdfast_members::{Children, Identity, Marks, Rebuilds, Refusal, Support, Watches, observe};
use holdfast_protocol::postgres::ENGINE;
use holdfast_runtime::{
    Cache, Deadline, Event, FIELD_MANAGER, Key, Metrics, Next, Result, Runtime, SecretReader, Secrets, Term,
};
use jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::api::Postgres;
use crate::status::{self, Outcome};
use crate::{FINALIZER, Images, Settings, render};

/// Objects that are not ours are not watched, so their going wakes nobody.
const FOREIGN_POLL: Duration = Duration::from_secs(60);

/// Runs the Postgres controller until the future is dropped. With a `term`, it serves one shard's databases.
pub async fn run(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(ENGINE, client, &settings.namespaces, metrics, term);
    let controller = Arc::new(Controller {
        databases: runtime.watch_databases(trimmed).waking_on(is_news),
        watches: Watches::new(&runtime),
        support: Support::new(&runtime),
        secrets: Secrets::new(&runtime),
        images: settings.images,
        rebuilds: settings.rebuilds,
        runtime: runtime.clone(),
    });
    runtime.run(|key| controller.clone().reconcile(key)).await;
}

fn trimmed(postgres: &Postgres) -> Postgres {
    let mut postgres = postgres.clone();
    postgres.metadata.managed_fields = None;
    postgres.metadata.annotations = postgres.metadata.annotations.and_then(|mut annotations| {
        annotations.retain(|key, _| key.starts_with("holdfast.dev/"));
        (!annotations.is_empty()).then_some(annotations)
    });
    postgres
}

/// Not our own writes of status: one that quotes a changing error would otherwise defeat the backoff.
fn is_news(before: &Postgres, after: &Postgres) -> bool {
    let unversioned = |postgres: &Postgres| ObjectMeta { resource_version: None, ..postgres.metadata.clone() };
    unversioned(before) != unversioned(after)
}

struct Controller {
    runtime: Runtime,
    images: Images,
    rebuilds: Rebuilds,
    databases: Cache<Postgres, Postgres>,
    watches: Watches,
    support: Support,
    secrets: Secrets,
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let postgres = self.databases.get(&key);
        self.runtime.as_owner(&key, postgres.as_deref(), self.pass(key.clone(), postgres.clone())).await
    }

    async fn pass(&self, key: Key, postgres: Option<Arc<Postgres>>) -> Result<Next> {
        // Made first, so that a database that is gone stops referring to Secrets.
        let secrets = self.secrets.reader(&key);
        let Some(postgres) = postgres else {
            self.runtime.count(&key, None);
            self.support.forget(&key);
            return Ok(Next::Rest);
        };
        let outcome = Outcome { paused: Marks::from(&postgres.metadata).paused, ..Outcome::default() };
        let identity = render::identity(&postgres);
        let mut pass = Pass {
            controller: self,
            postgres: Arc::unwrap_or_clone(postgres),
            children: self.watches.children(&identity),
            identity,
            secrets,
            now: Timestamp::now(),
            outcome,
            next: Next::Rest,
        };
        pass.run().await?;
        Ok(pass.next)
    }
}

/// One reconcile of one database.
struct Pass<'a> {
    controller: &'a Controller,
    postgres: Postgres,
    identity: Identity,
    children: Children,
    secrets: SecretReader<'a>,
    now: Timestamp,
    outcome: Outcome,
    next: Next,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<()> {
        if self.is_deleted() && !self.is_adopted() {
            return Ok(());
        }
        match foreign::obstacle(&self.client(), &self.postgres, &self.identity).await? {
            Some(refusal) if refusal.reason == foreign::MANAGED_ELSEWHERE => return self.leave_alone(refusal).await,
            Some(refusal) => {
                self.refuse(refusal);
                self.look_again(FOREIGN_POLL);
            }
            None => {
                let result = if self.is_deleted() { self.delete().await } else { self.converge().await };
                self.tolerate(result)?;
            }
        }
        if self.is_deleted() && !self.is_adopted() { Ok(()) } else { self.report().await }
    }

    async fn leave_alone(&mut self, refusal: Refusal) -> Result<()> {
        self.controller.runtime.count(&self.identity.key, None);
        if self.is_deleted() {
            return self.set_finalizer(false).await;
        }
        if foreign::finalizer(&self.postgres).is_none() {
            self.look_again(FOREIGN_POLL);
        }
        let event = Event::warning(refusal.reason, refusal.message);
        self.controller.runtime.publish_once(&self.postgres.object_ref(&()), event).await
    }

    async fn report(&mut self) -> Result<()> {
        let Controller { runtime, images, databases, .. } = self.controller;
        let observed = self.outcome.observed.take().unwrap_or_else(|| {
            observe(&render::desired(&self.postgres, &self.identity, images, None), &self.children, self.now)
        });
        let previous = self.postgres.status.clone().unwrap_or_default();
        let status = status::summarize(&self.postgres, &self.outcome, &observed, self.now);
        runtime.count(&self.identity.key, Some(status.standing()));
        if status == previous {
            return Ok(());
        }
        // The version guards against a stale previous status, and against another object of the same name.
        let patch = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.postgres.metadata.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        databases.record(
            &self.api().patch_status(self.identity.name(), &by_us(), &Patch::<()>::Json(patch)).deadline().await?,
        );
        for event in status::events(&previous, &status) {
            runtime.publish(&self.postgres.object_ref(&()), event).await;
        }
        Ok(())
    }

    async fn set_finalizer(&mut self, present: bool) -> Result<()> {
        if self.is_adopted() == present {
            return Ok(());
        }
        let others = self.postgres.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let patch =
            json!({"metadata": {"resourceVersion": self.postgres.metadata.resource_version, "finalizers": finalizers}});
        self.postgres = self.api().patch(self.identity.name(), &by_us(), &Patch::Merge(patch)).deadline().await?;
        if present {
            self.controller.databases.record(&self.postgres);
        }
        Ok(())
    }

    /// Puts a failed call in the status, and has it tried again, so that the pass can go on.
    fn tolerate(&mut self, result: Result<()>) -> Result<()> {
        let Err(error) = result else { return Ok(()) };
        if error.is_stale() {
            return Err(error);
        }
        tracing::warn!(%error, "a request failed");
        self.refuse(Refusal::from(&error));
        self.next = Next::Retry;
        Ok(())
    }

    /// The first refusal stands, unless it is a mere wait.
    fn refuse(&mut self, refusal: Refusal) {
        if self.outcome.refusal.as_ref().is_none_or(|first| first.temporary && !refusal.temporary) {
            self.outcome.refusal = Some(refusal);
        }
    }

    fn accept<T>(&mut self, verdict: Result<T, Refusal>) -> Option<T> {
        verdict.map_err(|refusal| self.refuse(refusal)).ok()
    }

    fn look_again(&mut self, delay: Duration) {
        self.next = self.next.or(Next::After(delay));
    }

    fn is_adopted(&self) -> bool {
        is_adopted(&self.postgres)
    }

    fn is_deleted(&self) -> bool {
        self.postgres.metadata.deletion_timestamp.is_some()
    }

    fn client(&self) -> Client {
        self.controller.runtime.client()
    }

    fn api(&self) -> Api<Postgres> {
        Api::namespaced(self.client(), self.identity.key.namespace())
    }
}

pub(crate) fn is_adopted(postgres: &Postgres) -> bool {
    postgres.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

fn by_us() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

//! The writes for one object: its finalizer, its Secret and its status.

use std::sync::Arc;

use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_runtime::{Conditions, Deadline, Event, Key, Next, Result, patching};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::Patch;
use serde_json::json;

use super::{Controller, WHILE_REJECTED};
use crate::api::{Binding, Status};
use crate::connection::secret_name;
use crate::item::{FINALIZER, Item};
use crate::plan::{State, Verdict, refused};

/// The agent answers sooner, so a new object's first status is seldom worth a write before this.
const FIRST_STATUS: SignedDuration = SignedDuration::from_secs(3);

impl Controller {
    pub(super) async fn set_finalizer(&self, server: &Key, item: &Item, is_present: bool) -> Result<Arc<Item>> {
        let others = item.finalizers.iter().map(String::as_str).filter(|it| *it != FINALIZER);
        let finalizers: Vec<_> = others.chain(is_present.then_some(FINALIZER)).collect();
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": item.version, "finalizers": finalizers}}));
        let written = self.api(server, &item.kind.resource()).patch(&item.name, &patching(), &patch).deadline().await?;
        // One that was released may be gone, and must not come back into the cache.
        if is_present {
            self.items[item.kind as usize].record(&written);
        }
        Ok(Arc::new(Item::read(item.kind, &written).1))
    }

    pub(super) async fn conclude(&self, server: &Key, item: &Item, verdict: Verdict) -> Result<Next> {
        let Verdict { has_finalizer, secret, mut state } = verdict;
        if item.is_deleted && !has_finalizer {
            if item.has_finalizer(FINALIZER) {
                self.set_finalizer(server, item, false).await?;
            }
            return Ok(Next::Rest);
        }
        let (mut binding, mut next) = (item.status.binding.clone(), Next::Rest);
        if let Some(secret) = &secret {
            match self.connections.apply(server, secret).await {
                Ok(_) => binding = Some(Binding { name: secret_name(&item.name) }),
                Err(error) if error.is_stale() => return Err(error),
                Err(error) => (state, next) = (refused("SecretRejected", error), Next::After(WHILE_REJECTED)),
            }
        }
        let now = Timestamp::now();
        let is_new = item.created.as_ref().is_some_and(|created| now.duration_since(created.0) < FIRST_STATUS);
        if is_new && item.status == Status::default() && matches!(state, State::Pending(_)) {
            return Ok(Next::After(FIRST_STATUS.unsigned_abs()));
        }
        let (reason, message) = match &state {
            State::Ready => ("Applied", ""),
            State::Pending(message) => ("Pending", message.as_str()),
            State::Waiting(reason, message) => (*reason, message.as_str()),
            State::Refused(reason, message) => (reason.as_str(), message.as_str()),
        };
        let is_stalled = matches!(state, State::Refused(..));
        let mut conditions = Conditions::new(&item.status.conditions, item.generation, now);
        let was_stalled = conditions.was_true(STALLED);
        conditions.set(READY, state == State::Ready, reason, message);
        if is_stalled {
            conditions.set(STALLED, true, reason, message);
        }
        let status = Status { observed_generation: item.generation, binding, conditions: conditions.finish() };
        if status != item.status {
            self.write_status(server, item, &status).await?;
            if is_stalled && !was_stalled {
                self.runtime.publish(&reference(server, item), Event::warning(reason, message)).await;
            }
        }
        Ok(next)
    }

    async fn write_status(&self, server: &Key, item: &Item, status: &Status) -> Result<()> {
        let patch = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": item.version},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        let api = self.api(server, &item.kind.resource());
        let written = api.patch_status(&item.name, &patching(), &Patch::<()>::Json(patch)).deadline().await?;
        self.items[item.kind as usize].record(&written);
        Ok(())
    }
}

fn reference(server: &Key, item: &Item) -> ObjectReference {
    ObjectReference {
        api_version: Some(item.kind.resource().api_version),
        kind: Some(item.kind.name().into()),
        namespace: Some(server.namespace().into()),
        name: Some(item.name.clone()),
        uid: Some(item.uid.clone()),
        ..ObjectReference::default()
    }
}

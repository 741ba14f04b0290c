//! Kubernetes events.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::PostParams;
use kube::core::ObjectMeta;
use tokio::time::Instant;

use crate::digest::fingerprint;
use crate::{Deadline, Result, Runtime, lock, shorten};

const LONGEST_NOTE: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub note: String,
}

impl Event {
    pub fn normal(reason: impl Into<String>, note: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), note: note.into() }
    }

    pub fn warning(reason: impl Into<String>, note: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }

    fn identity(&self, object: &ObjectReference) -> u64 {
        fingerprint(&(&object.uid, &self.reason, &self.note))
    }
}

impl Runtime {
    /// Publishes an event unless the same one went out within the last minute. A failure is only logged.
    pub async fn publish(&self, object: &ObjectReference, event: Event) {
        if lock(&self.0.recent_events).admit(event.identity(object), Instant::now()) {
            self.announce(object, event).await;
        }
    }

    /// Publishes an event for something that was just done, however often it has been done before.
    pub async fn announce(&self, object: &ObjectReference, event: Event) {
        let name = event_name(object, u64::try_from(Timestamp::now().as_nanosecond()).unwrap_or_default());
        if let Err(error) = self.create_event(object, &event, name).await {
            tracing::debug!(%error, "the event was not published");
        }
    }

    /// Publishes an event unless the cluster still holds the same one, whichever process published it.
    pub async fn publish_once(&self, object: &ObjectReference, event: Event) -> Result<()> {
        let name = event_name(object, event.identity(object));
        match self.events(object).get_metadata_opt(&name).deadline().await? {
            Some(_) => Ok(()),
            None => self.create_event(object, &event, name).await,
        }
    }

    async fn create_event(&self, object: &ObjectReference, event: &Event, name: String) -> Result<()> {
        tracing::info!(reason = event.reason, "{}", event.note);
        let event = api::Event {
            metadata: ObjectMeta { name: Some(name), ..Default::default() },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
            action: Some("Reconcile".into()),
            reason: Some(event.reason.clone()),
            note: Some(shorten(&event.note, LONGEST_NOTE)),
            regarding: Some(object.clone()),
            reporting_controller: Some(format!("holdfast.dev/{}", self.0.name)),
            reporting_instance: Some(crate::FIELD_MANAGER.into()),
            ..Default::default()
        };
        self.events(object).create(&PostParams::default(), &event).deadline().await.map(drop)
    }

    fn events(&self, object: &ObjectReference) -> Api<api::Event> {
        Api::namespaced(self.client(), object.namespace.as_deref().unwrap_or("default"))
    }
}

fn event_name(object: &ObjectReference, suffix: u64) -> String {
    let name: String = object.name.as_deref().unwrap_or_default().chars().take(200).collect();
    format!("{}.{suffix:016x}", name.trim_end_matches(['.', '-']))
}

//! What the handles on every engine's databases share.

use anyhow::{Context, Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use serde_json::{Value, json};

use crate::{Lab, Member, wait_for};

/// A member's name, pod uid, container restarts and server process. Equal values mean that nothing restarted.
pub type Incarnation = (String, String, i32, Option<u32>);

/// A custom resource in a test's namespace.
pub struct Resource<'a> {
    pub lab: &'a Lab,
    pub name: String,
    kind: ApiResource,
}

impl<'a> Resource<'a> {
    pub fn new(lab: &'a Lab, api_version: &str, kind: &str, plural: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').expect("a group and a version");
        let kind = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Self { lab, name: name.into(), kind }
    }

    pub fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.lab.client.clone(), &self.lab.namespace, &self.kind)
    }

    pub async fn get(&self) -> Result<Value> {
        Ok(serde_json::to_value(self.api().get(&self.name).await?)?)
    }

    /// Lays a JSON merge patch over the spec.
    pub async fn edit(&self, spec: Value) {
        let patch = Patch::Merge(json!({"spec": spec}));
        self.api().patch(&self.name, &Default::default(), &patch).await.expect("the edit is accepted");
    }

    /// Deletes it, and waits for its finalizers.
    pub async fn delete(&self) {
        let kind = format!("{}.{}", self.kind.plural, self.kind.group);
        self.lab.kubectl(&["delete", &kind, &self.name, "--timeout=120s"]).await.success();
    }

    /// Waits for a condition to have a status (`"True"` or `"False"`) for the latest spec, and returns it.
    pub async fn wait_condition(&self, kind: &str, status: &str) -> Value {
        wait_for(&format!("{} to have {kind}={status}", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let found = condition(&object, kind).with_context(|| format!("the status is {}", object["status"]))?;
            ensure!(found["status"] == status, "it is {found}");
            Ok(found.clone())
        })
        .await
    }

    /// Waits for a condition to be true for the latest spec, with these words in `REASON: message`. Returns that text.
    pub async fn wait_said(&self, kind: &str, words: &str) -> String {
        wait_for(&format!("{} to be {kind} with {words:?}", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let said = true_condition(&object, kind).filter(|said| said.contains(words));
            said.with_context(|| format!("the status is {}", object["status"]))
        })
        .await
    }

    /// Waits until a condition is false or absent for the latest spec.
    pub async fn wait_cleared(&self, kind: &str) {
        wait_for(&format!("{} not to be {kind}", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let said = true_condition(&object, kind);
            ensure!(said.is_none(), "it is {said:?}");
            Ok(())
        })
        .await;
    }

    /// `server` matches the server's command line.
    pub(crate) async fn incarnations_of(&self, members: Vec<Member>, server: &str) -> Vec<Incarnation> {
        let mut all = Vec::new();
        for Member { name, uid, restarts, .. } in members {
            let server = self.lab.processes(&name, server).await;
            // A child has its parent's command line for an instant, and a higher id.
            all.push((name, uid, restarts, server.into_iter().min()));
        }
        all
    }
}

fn condition<'v>(object: &'v Value, kind: &str) -> Option<&'v Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind)
}

/// `REASON: message`, if the condition is true.
pub fn true_condition(object: &Value, kind: &str) -> Option<String> {
    let found = condition(object, kind).filter(|it| it["status"] == "True")?;
    Some(["reason", "message"].map(|key| found[key].as_str().unwrap_or_default()).join(": "))
}

pub(crate) fn ensure_observed(object: &Value) -> Result<()> {
    let generation = &object["metadata"]["generation"];
    ensure!(object["status"]["observedGeneration"] == *generation, "generation {generation} has not been observed");
    Ok(())
}

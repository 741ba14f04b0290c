use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::Role;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use serde_json::{Value, json};

use super::{Member, member};
use crate::{Lab, wait_for};

/// A small database of three members, with `spec` laid over it as a JSON merge patch.
pub fn manifest(name: &str, spec: Value) -> Value {
    let resources = json!({"requests": {"cpu": "50m", "memory": "128Mi"}});
    let mut base = json!({
        "version": "17.4",
        "replicas": 3,
        "storage": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        "podTemplate": {"spec": {"containers": [{"name": "postgres", "resources": resources}]}},
    });
    json_patch::merge(&mut base, &spec);
    json!({"apiVersion": "kubedb.com/v1", "kind": "Postgres", "metadata": {"name": name}, "spec": base})
}

/// A handle on a `Postgres` object in a test's namespace.
pub struct Database<'a> {
    pub lab: &'a Lab,
    pub name: String,
}

impl<'a> Database<'a> {
    /// Applies [`manifest`], and waits until the database is ready.
    pub async fn create(lab: &'a Lab, name: &str, spec: Value) -> Self {
        let database = Self::apply(lab, name, spec).await;
        database.wait_ready().await;
        database
    }

    /// As [`Self::create`], with one member on each node whatever else the nodes hold.
    pub async fn create_spread(lab: &'a Lab, name: &str, mut spec: Value) -> Self {
        let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": {"app.kubernetes.io/instance": name}},
        }]});
        json_patch::merge(&mut spec, &json!({"podTemplate": {"spec": {"affinity": {"podAntiAffinity": apart}}}}));
        Self::create(lab, name, spec).await
    }

    /// Applies [`manifest`], and does not wait.
    pub async fn apply(lab: &'a Lab, name: &str, spec: Value) -> Self {
        lab.apply(&manifest(name, spec).to_string()).await;
        Self::named(lab, name)
    }

    pub fn named(lab: &'a Lab, name: &str) -> Self {
        Self { lab, name: name.into() }
    }

    pub fn api(&self) -> Api<DynamicObject> {
        let kind = GroupVersionKind::gvk("kubedb.com", "v1", "Postgres");
        let resource = ApiResource::from_gvk_with_plural(&kind, "postgreses");
        Api::namespaced_with(self.lab.client.clone(), &self.lab.namespace, &resource)
    }

    pub async fn get(&self) -> Result<Value> {
        Ok(serde_json::to_value(self.api().get(&self.name).await?)?)
    }

    /// Lays a JSON merge patch over the spec.
    pub async fn edit(&self, spec: Value) {
        let patch = Patch::Merge(json!({"spec": spec}));
        self.api().patch(&self.name, &Default::default(), &patch).await.expect("the edit is accepted");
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

    /// Waits until the operator has nothing left to do for the latest spec, and every member is in service.
    pub async fn wait_ready(&self) {
        wait_for(&format!("{} to be ready", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let busy = |kind| condition(&object, kind).is_some_and(|it| it["status"] == "True");
            let settled = object["status"]["phase"] == "Ready" && !busy("Reconciling") && !busy("Stalled");
            ensure!(settled, "the status is {}", object["status"]);
            self.ensure_in_service(&object).await
        })
        .await;
    }

    /// Waits until every member is in service, going by the pods alone: the operator may be down.
    pub async fn wait_members(&self) {
        let what = format!("all members of {} to be in service", self.name);
        wait_for(&what, async || self.ensure_in_service(&self.get().await?).await).await;
    }

    async fn ensure_in_service(&self, object: &Value) -> Result<()> {
        let members = self.members().await?;
        let wanted = object["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
        ensure!(members.len() == wanted, "{} of {wanted} pods exist", members.len());
        for member in &members {
            let role = if member.primary { Role::Primary } else { Role::Standby };
            ensure!(member.ready && member.report.role == role, "{} reports {:?}", member.name, member.report);
        }
        let Member { name, report, .. } = only_primary(members)?;
        ensure!(report.streaming.len() + 1 == wanted, "{name} streams only to {:?}", report.streaming);
        Ok(())
    }

    /// In order of name.
    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(member::list(&self.lab.api(), &self.name).await?)
    }

    pub async fn member(&self, name: &str) -> Result<Member> {
        Ok(self.lab.api::<Pod>().get(name).await?.into())
    }

    pub async fn try_primary(&self) -> Result<Member> {
        only_primary(self.members().await?)
    }

    /// Waits until exactly one member is labelled as the primary.
    pub async fn primary(&self) -> Member {
        wait_for(&format!("{} to have a primary", self.name), async || self.try_primary().await).await
    }

    /// Waits until a member other than `old` is the only one labelled as the primary.
    pub async fn wait_new_primary(&self, old: &str) -> Member {
        wait_for(&format!("a successor to {old}"), async || {
            let primary = self.try_primary().await?;
            ensure!(primary.name != old, "it is still the primary");
            Ok(primary)
        })
        .await
    }

    pub async fn standbys(&self) -> Vec<Member> {
        self.members().await.expect("the pods can be listed").into_iter().filter(|member| !member.primary).collect()
    }

    /// Each member's name, pod uid, container restarts and server process. Equal values mean that nothing restarted.
    pub async fn incarnations(&self) -> Vec<(String, String, i32, Option<u32>)> {
        let mut all = Vec::new();
        for Member { name, uid, restarts, .. } in self.members().await.expect("the pods can be listed") {
            let server = self.lab.processes(&name, "^([^ ]*/)?postgres ").await;
            // A backend has its parent's command line for an instant, and a higher id.
            all.push((name, uid, restarts, server.into_iter().min()));
        }
        all
    }

    /// The superuser's current password.
    pub async fn password(&self) -> Result<String> {
        let object = self.get().await?;
        let generated = format!("{}-auth", self.name);
        let name = object["spec"]["authSecret"]["name"].as_str().unwrap_or(&generated);
        let secret = self.lab.api::<Secret>().get(name).await?;
        let password = secret.data.unwrap_or_default().remove("password").context("the Secret has no password")?;
        Ok(String::from_utf8(password.0)?)
    }
}

fn condition<'v>(object: &'v Value, kind: &str) -> Option<&'v Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind)
}

fn ensure_observed(object: &Value) -> Result<()> {
    let generation = &object["metadata"]["generation"];
    ensure!(object["status"]["observedGeneration"] == *generation, "generation {generation} has not been observed");
    Ok(())
}

fn only_primary(members: Vec<Member>) -> Result<Member> {
    let primaries: Vec<_> = members.into_iter().filter(|member| member.primary).collect();
    match <[Member; 1]>::try_from(primaries) {
        Ok([primary]) => Ok(primary),
        Err(others) => bail!("{} pods are labelled as the primary", others.len()),
    }
}

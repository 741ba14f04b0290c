use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Role;
use k8s_openapi::api::core::v1::{Pod, Secret};
use serde_json::{Value, json};

use crate::member::{self, only_primary};
use crate::resource::{ensure_observed, true_condition};
use crate::{Incarnation, Lab, Member, Resource, wait_for};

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
pub struct Database<'a>(Resource<'a>);

impl<'a> Deref for Database<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Resource<'a> {
        &self.0
    }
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
        Self(Resource::new(lab, "kubedb.com/v1", "Postgres", "postgreses", name))
    }

    pub(super) fn selector(&self) -> String {
        format!("app.kubernetes.io/instance={}", self.name)
    }

    /// Waits until the operator has nothing left to do for the latest spec, and every member is in service.
    pub async fn wait_ready(&self) {
        wait_for(&format!("{} to be ready", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let busy = |kind| true_condition(&object, kind).is_some();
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
        Ok(member::list(&self.lab.api(), &self.selector()).await?)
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

    pub async fn incarnations(&self) -> Vec<Incarnation> {
        self.incarnations_of(self.members().await.expect("the pods can be listed"), "^([^ ]*/)?postgres ").await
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

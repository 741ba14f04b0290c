//! All that budgets depend on, from a cluster or from files.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use holdfast_budgets::budget::Budget;
use holdfast_budgets::policy::Policy;
use holdfast_budgets::workload::{Kind, Workload};
use holdfast_budgets::{Settings, api};
use holdfast_runtime::Key;
use holdfast_runtime::findings::Invalid;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use serde::de::DeserializeOwned;

use crate::budget_flags::{FLAGS, Flags};
use crate::manifests::{Files, KindMatch, Manifest};
use crate::pagination::{any_kind, list_all, visit_all};

type Contents = (Vec<Arc<Workload>>, Vec<Arc<Budget>>);

#[derive(Default)]
pub struct Inventory {
    pub settings: Settings,
    /// The operator's Deployment, if the settings come from it.
    pub operator: Option<Key>,
    pub policies: Vec<Arc<Policy>>,
    pub namespaces: BTreeMap<String, Contents>,
}

impl Inventory {
    /// Of one namespace, or of all.
    pub async fn from_cluster(client: &Client, scope: Option<&str>, given: Settings) -> Result<Self> {
        let mut found = Self { settings: given, ..Self::default() };
        if found.settings == Settings::default() {
            found.read_operator_settings(client).await?;
        }
        let api = |resource: &ApiResource, namespace: Option<&str>| any_kind(client, namespace, resource);
        let list = async |namespace| list_all(&api(&api::resource(), namespace), ListParams::default()).await;
        let policies = match (list(None).await, scope) {
            (Err(error), _) if error.is_not_found() => Vec::new(),
            (Err(error), Some(own)) if error.code() == Some(403) && !found.settings.trusted.contains(&"*".into()) => {
                let mut policies = Vec::new();
                for namespace in found.settings.trusted.iter().map(|it| &**it).filter(|it| *it != own).chain([own]) {
                    policies.extend(list(Some(namespace)).await.context("cannot list the policies")?);
                }
                policies
            }
            (listed, _) => listed.context("cannot list the policies")?,
        };
        found.policies = policies.iter().map(|object| Arc::new(Policy::read(object, &found.settings))).collect();
        let (kinds, problems) = Kind::discover(client, &found.settings.workloads).await?;
        problems.iter().for_each(|problem| eprintln!("warning: a kind of workload is left out: {problem}"));
        for kind in kinds {
            let listing =
                visit_all(&api(&kind.resource, scope), ListParams::default(), |it| found.add_workload(&kind, &it))
                    .await;
            listing.with_context(|| format!("cannot list the {}", kind.resource.plural))?;
        }
        let budgets = scope.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
        visit_all(&budgets, ListParams::default(), |it| found.add_budget(&it))
            .await
            .context("cannot list the budgets")?;
        Ok(found)
    }

    async fn read_operator_settings(&mut self, client: &Client) -> Result<()> {
        let ours = ListParams::default().labels("app.kubernetes.io/name=holdfast");
        let deployments = match list_all(&Api::<Deployment>::all(client.clone()), ours).await {
            Err(error) if error.code() == Some(403) => {
                eprintln!("warning: you may not read the operator's settings; pass any that it has as flags");
                return Ok(());
            }
            listed => listed.context("cannot look for the operator")?,
        };
        for deployment in deployments {
            let containers =
                deployment.spec.and_then(|spec| spec.template.spec).into_iter().flat_map(|pod| pod.containers);
            let words: Vec<_> = containers.flat_map(|container| container.args.unwrap_or_default()).collect();
            let is_flag = |word: &String| FLAGS.iter().any(|flag| word.starts_with(flag));
            let is_value =
                |index: usize| index > 0 && FLAGS.contains(&&*words[index - 1]) && !words[index].starts_with('-');
            let flags: Vec<_> =
                (0..words.len()).filter(|&it| is_flag(&words[it]) || is_value(it)).map(|it| &*words[it]).collect();
            if !flags.is_empty() {
                let key = Key::of(&deployment.metadata);
                ensure!(
                    self.operator.is_none(),
                    "several operators have settings, {key} among them; pass them as flags"
                );
                let flags = Flags::try_parse_from(["run"].into_iter().chain(flags));
                self.settings = flags.with_context(|| format!("cannot read the settings of {key}"))?.settings();
                self.operator = Some(key);
            }
        }
        Ok(())
    }

    /// An object with no namespace is in `default_namespace`. Of two with the same name, the later counts.
    pub fn from_files(files: &Files, default_namespace: &str, settings: Settings) -> Result<Self> {
        let mut found = Self { settings, ..Self::default() };
        let mut kinds = Kind::built_in();
        let mut manifests = BTreeMap::new();
        for manifest in files.read() {
            let mut manifest = manifest?;
            if let Some(metadata) = manifest.object["metadata"].as_object_mut()
                && metadata.get("namespace").and_then(|it| it.as_str()).is_none_or(str::is_empty)
            {
                metadata.insert("namespace".into(), default_namespace.into());
            }
            let name = ["namespace", "name"].map(|part| manifest.object["metadata"][part].as_str().unwrap_or_default());
            manifests.insert([&name.join("/"), manifest.kind(), manifest.api_version()].map(String::from), manifest);
        }
        for name in &found.settings.workloads {
            let is_crd =
                |it: &&Manifest| it.kind() == "CustomResourceDefinition" && it.object["metadata"]["name"] == **name;
            let crd = manifests.values().find(is_crd).with_context(|| format!("add the CRD {name} to the files"))?;
            let kind = Kind::defined_by(&decode(crd)?);
            kinds.push(kind.with_context(|| format!("{name} is not a namespaced kind with a scale subresource"))?);
        }
        for manifest in manifests.values() {
            if let Some(kind) = kinds.iter().find(|kind| kind.is(manifest.api_version(), manifest.kind())) {
                let object = decode(manifest)?;
                kind.check(&object).map_err(anyhow::Error::msg).with_context(|| unreadable(manifest))?;
                found.add_workload(kind, &object);
            } else if manifest.kind() == "PodDisruptionBudget" {
                found.add_budget(&decode(manifest)?);
            } else if manifest.kind() == api::resource().kind {
                let policy = Policy::read(&decode(manifest)?, &found.settings);
                let path = manifest.path.display();
                let errors = Invalid(policy.findings.errors.clone());
                ensure!(errors.0.is_empty(), "{path}: PDBPolicy {}: {errors}", policy.id);
                found.policies.push(Arc::new(policy));
            } else if let Some(ApiResource { api_version, kind, .. }) = intended_kind(manifest, &kinds) {
                bail!("{}: write apiVersion: {api_version} and kind: {kind}", unreadable(manifest));
            }
        }
        Ok(found)
    }

    fn add_workload(&mut self, kind: &Arc<Kind>, object: &DynamicObject) {
        let workload = Workload::read(kind, object);
        self.namespaces.entry(workload.key.namespace().into()).or_default().0.push(Arc::new(workload));
    }

    fn add_budget(&mut self, object: &PodDisruptionBudget) {
        let budget = Budget::read(object);
        self.namespaces.entry(budget.key.namespace().into()).or_default().1.push(Arc::new(budget));
    }
}

/// The kind that a manifest only just misses, and that must not be skipped as another kind.
fn intended_kind(manifest: &Manifest, kinds: &[Arc<Kind>]) -> Option<ApiResource> {
    let is_intended = |kind: &ApiResource| manifest.kind_match(kind) == Some(KindMatch::Intended);
    let workloads = kinds.iter().map(|kind| kind.resource.clone());
    workloads.chain([api::resource(), ApiResource::erase::<PodDisruptionBudget>(&())]).find(is_intended)
}

fn decode<T: DeserializeOwned>(manifest: &Manifest) -> Result<T> {
    serde_path_to_error::deserialize(&manifest.object).with_context(|| unreadable(manifest))
}

fn unreadable(manifest: &Manifest) -> String {
    let name = manifest.object["metadata"]["name"].as_str().unwrap_or_default();
    format!("{}: cannot read the {} {name}", manifest.path.display(), manifest.kind())
}

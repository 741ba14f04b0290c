//! The databases and Secrets as they would be after `kubectl apply`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use holdfast_reconciler::Catalog;
use holdfast_runtime::{Deadline, Key, is_allowed};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::api_kind::ApiKind;
use crate::catalog;
use crate::cluster::Clusters;
use crate::database::Database;
use crate::engine::{ENGINES, Engine};
use crate::find;
use crate::manifests::Manifest;
use crate::validation::{self, engine_of};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Default)]
pub struct Proposal {
    /// Those in the files, then the live ones that refer to a Secret or a catalog entry in the files.
    pub databases: Vec<(Database, Admission)>,
    pub surroundings: Surroundings,
    pub errors: Vec<anyhow::Error>,
}

/// What the databases refer to.
#[derive(Default)]
pub struct Surroundings {
    /// Those in the files.
    pub secrets: Vec<Secret>,
    pub live_catalog: Catalog,
    /// The live one, with the entries in the files.
    pub catalog: Catalog,
}

/// What validation and the API server say of a manifest.
#[derive(Default)]
pub struct Admission {
    pub refused: Vec<String>,
    pub notes: Vec<String>,
}

impl Proposal {
    pub async fn read(clusters: &Clusters, manifests: Vec<Result<Manifest>>) -> Self {
        let mut proposal = Self::default();
        let live_catalog = catalog::in_cluster(&clusters.own).await.map_err(|error| proposal.errors.push(error));
        let Surroundings { live_catalog: live, catalog: proposed, .. } = &mut proposal.surroundings;
        *live = live_catalog.unwrap_or_default();
        *proposed = live.clone();
        proposed.extend(manifests.iter().flatten().map(|manifest| &manifest.object));
        let entries = catalog::in_files(manifests.iter().flatten());
        for manifest in manifests {
            let added = match manifest {
                Ok(manifest) => proposal.add(clusters, &manifest).await.context(manifest.path.display().to_string()),
                Err(error) => Err(error),
            };
            proposal.errors.extend(added.err());
        }
        let namespaces: BTreeSet<_> = proposal.surroundings.secrets.iter().filter_map(ResourceExt::namespace).collect();
        for namespace in namespaces {
            let added = proposal.add_users_of_secrets(clusters, &namespace).await;
            proposal.errors.extend(added.err());
        }
        if !entries.is_empty() {
            let added = proposal.add_users_of_entries(clusters, &entries).await;
            proposal.errors.extend(added.err());
        }
        proposal
    }

    async fn add(&mut self, clusters: &Clusters, manifest: &Manifest) -> Result<()> {
        let client = &clusters.own;
        if let Some(engine) = engine_of(manifest) {
            let (database, admission) = propose(clusters, engine, manifest, &self.surroundings.catalog).await?;
            // As with kubectl, the last manifest for a name wins.
            self.databases.retain(|(earlier, _)| !same(earlier, &database));
            self.databases.push((database, admission));
        } else if (manifest.api_version(), manifest.kind()) == ("v1", "Secret") {
            let applied = applied(client, &ApiResource::erase::<Secret>(&()), manifest).await?;
            // serde's message would quote the value.
            let mut secret: Secret = serde_json::from_value(json!(applied)).map_err(|_| {
                anyhow!("Secret {}: each value must be a string, and those under data base64", applied.name_any())
            })?;
            let text = secret.string_data.take().into_iter().flatten();
            secret.data.get_or_insert_default().extend(text.map(|(key, value)| (key, ByteString(value.into()))));
            self.surroundings.secrets.push(secret);
        } else if ENGINES.iter().any(|engine| manifest.kind_match(&engine.resource()).is_some()) {
            ensure_known(client, manifest).await?;
        }
        Ok(())
    }

    async fn add_users_of_secrets(&mut self, clusters: &Clusters, namespace: &str) -> Result<()> {
        let here =
            self.surroundings.secrets.iter().filter(|secret| secret.metadata.namespace.as_deref() == Some(namespace));
        let changed: BTreeSet<_> = here.map(ResourceExt::name_any).collect();
        for database in find::all(clusters, Some(namespace)).await? {
            let used = database.engine.secrets(&database.object, &self.surroundings.catalog);
            if used.iter().any(|name| changed.contains(name)) {
                self.add_live(database);
            }
        }
        Ok(())
    }

    async fn add_users_of_entries(&mut self, clusters: &Clusters, entries: &Catalog) -> Result<()> {
        let all = find::all(clusters, None).await.context("cannot find the users of the catalog's entries")?;
        for database in all {
            let named = database.engine.catalog_kind().zip(Catalog::name_in(&database.object.data["spec"]));
            if named.is_some_and(|(kind, name)| entries.spec(kind, name).is_some()) {
                self.add_live(database);
            }
        }
        Ok(())
    }

    fn add_live(&mut self, database: Database) {
        if !self.databases.iter().any(|(listed, _)| same(listed, &database)) {
            self.databases.push((database, Admission::default()));
        }
    }
}

/// It may be another operator's database, or one of ours with a typo in its kind.
async fn ensure_known(client: &Client, manifest: &Manifest) -> Result<()> {
    let kind = manifest.kind();
    let version = manifest.api_version();
    let known = match client.list_api_group_resources(version).deadline().await {
        Err(error) if error.is_not_found() => Vec::new(),
        listed => listed.with_context(|| format!("cannot list the kinds of {version}"))?.resources,
    };
    let is_known = known.iter().any(|resource| resource.kind == kind);
    ensure!(is_known, "the cluster has no kind {kind:?} in {version}; check the spelling of kind and apiVersion");
    Ok(())
}

fn same(one: &Database, other: &Database) -> bool {
    (one.engine, one.namespace(), one.name()) == (other.engine, other.namespace(), other.name())
}

async fn propose(
    clusters: &Clusters,
    engine: Engine,
    manifest: &Manifest,
    catalog: &Catalog,
) -> Result<(Database, Admission)> {
    let client = &clusters.own;
    let findings = validation::findings(ApiKind::Database(engine), manifest, catalog);
    let mut admission = Admission {
        refused: findings.errors.iter().map(ToString::to_string).collect(),
        notes: findings.ignored.iter().map(|field| format!("not acted on: {field}")).collect(),
    };
    let (namespace, name) = namespace_and_name(client, manifest);
    let object = DynamicObject::new(name, &engine.resource()).within(namespace);
    let mut database = Database { clusters: clusters.clone(), engine, object };
    if !admission.refused.is_empty() {
        return Ok((database, admission));
    }
    database.object = applied(client, &engine.resource(), manifest).await?;

    // A dry run adds the CRD's own rules and defaults, and the cluster's admission policies.
    let api = database.api();
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let mut object = database.object.clone();
    let key = Key::of(&object.metadata);
    let (verb, admitted) = if object.uid().is_some() {
        ("update", api.replace(name, &dry_run, &object).deadline().await)
    } else {
        object.metadata.resource_version = None;
        ("create", api.create(&dry_run, &object).deadline().await)
    };
    match admitted {
        Ok(object) => database.object = object,
        // The same change may create the namespace.
        Err(error) if error.is_not_found() => {
            admission.notes.push(format!("cannot be applied yet: {}", error.message()))
        }
        // The status may have changed meanwhile.
        Err(error) if error.is_conflict() => {}
        // A plan may run with read-only RBAC.
        Err(error) if error.code() == Some(403) && !is_allowed(client, verb, &engine.resource(), &key).await? => {}
        Err(error) if error.is_lasting() => admission.refused.push(error.message()),
        Err(error) => return Err(error).with_context(|| format!("cannot try {database} on the API server")),
    }
    Ok((database, admission))
}

fn namespace_and_name<'a>(client: &'a Client, manifest: &'a Manifest) -> (&'a str, &'a str) {
    let field = |key| manifest.object["metadata"][key].as_str().filter(|text: &&str| !text.is_empty());
    (field("namespace").unwrap_or(client.default_namespace()), field("name").unwrap_or_default())
}

/// The live object with the manifest applied to it.
async fn applied(client: &Client, resource: &ApiResource, manifest: &Manifest) -> Result<DynamicObject> {
    let (namespace, name) = namespace_and_name(client, manifest);
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, resource);
    let live = api.get_opt(name).deadline().await;
    let live = live.with_context(|| format!("cannot read {} {namespace}/{name}", resource.kind))?;
    let mut wanted = manifest.object.clone();
    // Every served version of a kind has the same schema.
    wanted["apiVersion"] = resource.api_version.as_str().into();
    let kept = |key| wanted["metadata"].get(key).filter(|it| !it.is_null()).cloned().unwrap_or_else(|| json!({}));
    // An export carries fields of the metadata that only the server may set.
    wanted["metadata"] =
        json!({"name": name, "namespace": namespace, "labels": kept("labels"), "annotations": kept("annotations")});
    let object = match live {
        Some(live) => overlay(json!(live), &wanted),
        None => wanted,
    };
    serde_json::from_value(object).with_context(|| format!("the metadata of {} {name} is malformed", resource.kind))
}

/// Follows `kubectl apply` where that is how the object is managed: a field goes only if the previous manifest had it.
/// Other tools keep no such record, and then the manifest is taken to be the whole content.
fn overlay(mut live: Value, wanted: &Value) -> Value {
    let recorded = live["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|it| serde_json::from_str(it).ok());
    let previous = recorded.unwrap_or_else(|| json!({"spec": live["spec"], "data": live["data"]}));
    merge(&mut live, &previous, wanted);
    live
}

fn merge(live: &mut Value, previous: &Value, wanted: &Value) {
    let (Some(fields), Some(wanted)) = (live.as_object_mut(), wanted.as_object()) else {
        return live.clone_from(wanted);
    };
    fields.retain(|key, _| wanted.get(key).map_or(previous[key].is_null(), |value| !value.is_null()));
    for (key, value) in wanted.iter().filter(|(_, value)| !value.is_null()) {
        merge(fields.entry(key).or_insert(Value::Null), &previous[key], value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_somebody_else_set_outlives_an_apply() {
        let previous = json!({"spec": {"version": "17.4", "monitor": {"agent": "x"}}});
        let metadata = json!({"annotations": {LAST_APPLIED: previous.to_string(), "holdfast.dev/paused": "true"}});
        let live = json!({"metadata": metadata, "spec": {"version": "17.4", "monitor": {"agent": "x"}, "replicas": 5}});
        let applied = overlay(live, &json!({"metadata": {"annotations": {}}, "spec": {"version": "17.5"}}));
        assert_eq!(applied, json!({"metadata": metadata, "spec": {"version": "17.5", "replicas": 5}}));
    }

    #[test]
    fn without_a_record_the_manifest_is_the_whole_spec() {
        let live = json!({"metadata": {"uid": "u"}, "spec": {"replicas": 5, "tls": {"a": 1, "b": 2}}, "status": {}});
        let applied = overlay(live, &json!({"metadata": {}, "spec": {"tls": {"a": 3}, "halted": null}}));
        assert_eq!(applied, json!({"metadata": {"uid": "u"}, "spec": {"tls": {"a": 3}}, "status": {}}));
    }
}

//! What a manifest would come to, by the controller's own rules and with no write.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_members::{Images, Refusal};
use holdfast_runtime::findings::Invalid;
use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::core::v1::{ConfigMap, PodTemplateSpec, Secret};
use kube::{Api, Client, ResourceExt};

use super::history::{History, Note};
use super::model::{Installation, Role};
use super::validate::validate;
use super::{MongoDbOpsManager, render};
use crate::replica_set::{self, Preview};

/// The Secrets whose content decides how the Application Database runs.
pub fn secrets(resource: &MongoDbOpsManager) -> Vec<String> {
    validated(resource).map(|wanted| replica_set::secrets(&wanted.database)).unwrap_or_default()
}

/// Templates that have the images of all three parts.
pub fn pod_templates(resource: &MongoDbOpsManager, images: &Images) -> Result<Vec<PodTemplateSpec>, Invalid> {
    let wanted = validate(&resource.metadata, resource.spec.to_value())?;
    let mut templates = replica_set::pod_templates(&resource.metadata, &wanted.database, images);
    for role in [Role::Application, Role::Daemon] {
        let groups = wanted.placements.iter().map(|placement| placement.pods(role)).filter(|pods| pods.replicas > 0);
        templates.extend(groups.map(|pods| render::with_images(role, &pods.workload, &wanted.version, images)));
    }
    Ok(templates)
}

/// The steps are the Application Database's, and the notes tell of the rest. `proposed` are about to be applied too.
/// A member cluster that `clusters` lacks counts as silent.
pub async fn preview(
    client: &Client,
    resource: &MongoDbOpsManager,
    proposed: &[Secret],
    clusters: &BTreeMap<String, Client>,
) -> Result<Result<Preview, Refusal>> {
    let identity = render::identity(resource);
    let namespace = identity.key.namespace();
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let found = config_maps.get_opt(&Note::<History>::name(&identity)).deadline().await?;
    let judged = validated(resource).and_then(|wanted| {
        let history = Note::<History>::read(&identity, found.as_ref())?.value;
        history.admits(&identity, &resource.uid().unwrap_or_default(), &wanted).map(|()| wanted)
    });
    let wanted = match judged {
        Ok(wanted) => wanted,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let live =
        Api::<MongoDbOpsManager>::namespaced(client.clone(), namespace).get_opt(identity.name()).deadline().await?;
    let preview = replica_set::preview(client, &resource.metadata, &wanted.database, proposed, clusters).await?;
    Ok(preview.map(|mut preview| {
        preview.notes.extend(live.and_then(|live| validated(&live).ok()).iter().flat_map(|live| notes(live, &wanted)));
        preview.notes.extend(wanted.warnings.iter().map(ToString::to_string));
        preview.notes.extend(wanted.ignored.iter().map(|finding| format!("not acted on: {finding}")));
        preview
    }))
}

fn validated(resource: &MongoDbOpsManager) -> Result<Installation, Refusal> {
    validate(&resource.metadata, resource.spec.to_value()).map_err(Refusal::from)
}

fn notes(before: &Installation, after: &Installation) -> Vec<String> {
    let mut notes = Vec::new();
    if before.version != after.version {
        let version = &after.version;
        notes.push(format!(
            "then Ops Manager restarts on {version}, which cannot be undone, and then every daemon does"
        ));
    }
    for (role, what) in [(Role::Application, "application pods"), (Role::Daemon, "Backup Daemons")] {
        let count =
            |it: &Installation| it.placements.iter().map(|placement| placement.pods(role).replicas).sum::<u32>();
        if count(before) != count(after) {
            notes.push(format!("the {what} go from {} to {}", count(before), count(after)));
        }
        let causes = Vec::from_iter(causes_of_restarts(role, before, after));
        if !causes.is_empty() && before.version == after.version {
            notes.push(format!("the {what} restart, one at a time: {} changed", causes.join(", ")));
        }
    }
    if let Some((before, after)) = before.backup.as_ref().zip(after.backup.as_ref()) {
        let kept = after.stores();
        for (collection, _, store) in before.stores() {
            if !kept.iter().any(|(of, _, kept)| *of == collection && kept.name() == store.name()) {
                notes.push(format!("the store {} is deleted from Ops Manager, if Holdfast made it", store.name()));
            }
        }
    }
    notes
}

/// The fields whose change restarts this role's pods.
fn causes_of_restarts(role: Role, before: &Installation, after: &Installation) -> BTreeSet<&'static str> {
    let certificate = |it: &Installation| it.tls.as_ref().map(|tls| tls.secret.clone());
    let kmip = |it: &Installation| it.backup.as_ref()?.kmip().cloned();
    let queryable = |it: &Installation| it.backup.as_ref()?.queryable_backup_secret_ref.clone();
    let mut causes = BTreeSet::new();
    for new in &after.placements {
        let Some(old) = before.placements.iter().find(|old| old.cluster == new.cluster) else { continue };
        let (was, is) = (old.pods(role), new.pods(role));
        let changes = [
            ("jvmParameters", was.jvm_parameters != is.jvm_parameters),
            ("logging", was.logging != is.logging),
            ("statefulSet", was.workload.template != is.workload.template),
            ("configuration", old.configuration != new.configuration),
            ("clusterDomain", old.domain != new.domain),
            ("security", certificate(before) != certificate(after)),
            ("applicationDatabase.security", before.database.tls.is_some() != after.database.tls.is_some()),
            ("backup.encryption.kmip", kmip(before) != kmip(after)),
            ("backup.queryableBackupSecretRef", queryable(before) != queryable(after)),
        ];
        let has_pods = was.replicas.min(is.replicas) > 0;
        causes.extend(changes.into_iter().filter(|(_, changed)| *changed && has_pods).map(|(field, _)| field));
    }
    causes
}

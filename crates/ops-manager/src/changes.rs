//! What an edit does to the application, the daemons and the stores, in words for the preview.

use std::collections::BTreeSet;

use crate::model::{Installation, Role};

pub fn describe(before: &Installation, after: &Installation) -> Vec<String> {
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
        let remaining = after.stores();
        for (collection, _, store) in before.stores() {
            if !remaining.iter().any(|(of, _, other)| *of == collection && other.name() == store.name()) {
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
            ("opsManagerURL", before.url != after.url && !new.configuration.contains_key("mms.centralUrl")),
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

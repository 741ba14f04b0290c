//! The annotations by which a database chooses its policy, its path and what it is restored from.

use holdfast_protocol::backup::{HISTORY_SEPARATOR, Restore};
use holdfast_runtime::findings::{Finding, Findings};
use holdfast_runtime::moment;
use jiff::Timestamp;
use kube::core::ObjectMeta;

use super::policy::{Policy, is_name, read_path};
use crate::annotations::{
    BACKUP_ANNOTATIONS, PATH_ANNOTATION, POLICY_ANNOTATION, RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION, annotation,
    field, is_about_backups,
};

pub const LATEST: &str = "latest";
/// The annotations that ask KubeStash and Stash for backups of a KubeDB database start with these.
const BLUEPRINT_PREFIXES: [&str; 2] = ["blueprint.kubestash.com/", "stash.appscode.com/"];

/// Its paths are under the policy's prefix.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackupAnnotations {
    pub policy: String,
    pub path: String,
    pub restore: Restore,
}

pub fn default_path(namespace: &str, kind: &str, name: &str) -> String {
    format!("{namespace}/{}-{name}", kind.to_lowercase())
}

/// For a kind that has no backups: a finding for each annotation that asks for them.
pub fn unsupported(kind: &str, database: &ObjectMeta) -> Vec<Finding> {
    let message =
        format!("Holdfast neither backs up nor restores the kind {kind}; use the server's own tools for that");
    given(database).map(|key| Finding::new(field(key), &message)).collect()
}

/// With those that are misspelt: passing over one could give an empty database where a restore was meant.
fn given(database: &ObjectMeta) -> impl Iterator<Item = &str> {
    let keys = database.annotations.iter().flatten().map(|(key, _)| key.as_str());
    keys.filter(|key| is_about_backups(key))
}

impl BackupAnnotations {
    /// Absent if the database wants no backups. It is not to be acted on if `findings` gets an error.
    pub fn read(kind: &str, database: &ObjectMeta, has_data: bool, findings: &mut Findings) -> Option<Self> {
        let get = |key| annotation(database, key);
        let is_label = |key| database.labels.as_ref().is_some_and(|labels| labels.contains_key(key));
        for key in BACKUP_ANNOTATIONS.into_iter().filter(|key| is_label(*key) && get(key).is_none()) {
            findings.ignore(format!("metadata.labels[{key}]"), "it is read only under annotations; move it there");
        }
        let keys = database.annotations.iter().flatten().map(|(key, _)| key);
        for key in keys.filter(|key| BLUEPRINT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))) {
            let remedy = format!("name a BackupPolicy in the annotation {POLICY_ANNOTATION}");
            findings.ignore(field(key), format!("it takes no backups; {remedy}"));
        }
        let is_meant = given(database).any(|key| !BACKUP_ANNOTATIONS.contains(&key) || !has_data);
        if get(POLICY_ANNOTATION).is_none() && !is_meant {
            given(database).for_each(|key| findings.ignore(field(key), format!("it needs {POLICY_ANNOTATION}")));
            return None;
        }
        for key in given(database).filter(|key| !BACKUP_ANNOTATIONS.contains(key)) {
            findings.refuse(field(key), format!("unknown annotation; use {}", BACKUP_ANNOTATIONS.join(" or ")));
        }
        let policy = get(POLICY_ANNOTATION);
        match &policy {
            Some(name) => findings.object_name(&field(POLICY_ANNOTATION), name),
            None => findings.refuse(field(POLICY_ANNOTATION), "the other annotations need it; name a BackupPolicy"),
        }
        let path = get(PATH_ANNOTATION).and_then(|path| read_path(&field(PATH_ANNOTATION), &path, findings));
        let path = path.unwrap_or_else(|| {
            let [namespace, name] = [&database.namespace, &database.name].map(|it| it.as_deref().unwrap_or_default());
            default_path(namespace, kind, name)
        });
        let mut from = get(RESTORE_FROM_ANNOTATION).and_then(|from| read_source(&from, findings));
        let to = get(RESTORE_TO_ANNOTATION).and_then(|to| {
            from.get_or_insert_with(|| path.clone());
            read_time(&to, findings)
        });
        Some(Self { policy: policy.unwrap_or_default(), path, restore: Restore { from, to } })
    }

    pub(super) fn restore_under(&self, policy: &Policy) -> Restore {
        Restore { from: self.restore.from.as_deref().map(|from| policy.locate(from)), to: self.restore.to.clone() }
    }
}

fn read_source(text: &str, findings: &mut Findings) -> Option<String> {
    let field = field(RESTORE_FROM_ANNOTATION);
    let Some((path, history)) = text.split_once(HISTORY_SEPARATOR) else { return read_path(&field, text, findings) };
    if history.len() > 100 || !is_name(history) {
        findings.refuse(&field, format!("{history:?} is no history; copy one from status.backups.history"));
    }
    Some(format!("{}{HISTORY_SEPARATOR}{history}", read_path(&field, path, findings)?))
}

fn read_time(text: &str, findings: &mut Findings) -> Option<String> {
    let target = restore_target(text).map_err(|error| findings.refuse(field(RESTORE_TO_ANNOTATION), error));
    target.ok().flatten().map(|time| time.to_string())
}

/// For the commands. The operator does not ask, as only the agent knows where the backups end.
pub fn check_is_past(target: Timestamp, now: Timestamp) -> Result<(), String> {
    if target <= now { Ok(()) } else { Err(format!("{target} is in the future; check its zone")) }
}

/// Absent for the latest moment.
pub fn restore_target(text: &str) -> Result<Option<Timestamp>, String> {
    let time = (text != LATEST).then(|| moment::parse(text)).transpose();
    time.map_err(|error| format!("{error}; or write {LATEST}"))
}

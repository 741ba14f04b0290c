//! From a database's manifest to that of a new one, which is filled from its backups.

use anyhow::{Context, Result};
use holdfast_protocol::backup::HISTORY_SEPARATOR;
use holdfast_reconciler::Identity;
use holdfast_reconciler::backups::{
    LATEST, PATH_ANNOTATION, POLICY_ANNOTATION, RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION, default_path,
};
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::Engine;

/// Argo CD would prune a copy that has the first.
const DEPLOYERS_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "app.kubernetes.io/managed-by"];

pub struct RestoreOptions<'a> {
    pub namespace: &'a str,
    pub name: Option<&'a str>,
    pub from: Option<&'a str>,
    /// Absent for the latest point in time.
    pub to: Option<Timestamp>,
    pub policy: Option<&'a str>,
    pub is_from_file: bool,
}

pub struct RestoreManifest {
    pub object: Value,
    pub notes: Vec<String>,
}

impl RestoreOptions<'_> {
    pub fn manifest(&self, engine: Engine, source: &Value) -> Result<RestoreManifest> {
        let old = ObjectMeta::deserialize(&source["metadata"]).context("the manifest's metadata is invalid")?;
        let old_name = old.name.as_deref().unwrap_or_default();
        let old_namespace = old.namespace.as_deref().unwrap_or(self.namespace);
        let name = self.name.unwrap_or(old_name);
        let is_successor = (name, self.namespace) == (old_name, old_namespace);
        let given = |key: &str| old.annotations.as_ref()?.get(key).map(String::as_str);
        let policy = self.policy.or(given(POLICY_ANNOTATION));
        let policy = policy.with_context(|| format!("{old_name} names no BackupPolicy; give one with --policy"))?;
        let mut notes = Vec::new();
        let from = self.from.map(String::from).unwrap_or_else(|| {
            let default = default_path(old_namespace, &engine.resource().kind, old_name);
            let path = given(PATH_ANNOTATION).map_or(default, |path| path.trim_matches('/').into());
            self.with_history(path, &source["status"]["backups"], &mut notes)
        });

        // A copy must not pass for the original with the tools that deploy that, nor write to its path.
        let mut annotations = old.annotations.clone().filter(|_| is_successor).unwrap_or_default();
        annotations.retain(|key, _| {
            key == PATH_ANNOTATION || !key.starts_with("holdfast.dev/") && !key.starts_with("kubectl.kubernetes.io/")
        });
        let to = self.to.map_or(LATEST.into(), |to| to.to_string());
        // A live database may keep those of its own restore, but a file has them because somebody wants them.
        let replaced = |key: &str, value: &str, flag: &str| {
            let own = given(key).filter(|own| self.is_from_file && *own != value)?;
            Some(format!("{key} becomes {value}; to keep {own}, give it with {flag}"))
        };
        if self.from.is_none() {
            notes.extend(replaced(RESTORE_FROM_ANNOTATION, &from, "--from"));
        }
        if self.to.is_none() {
            notes.extend(replaced(RESTORE_TO_ANNOTATION, &to, "--to"));
        }
        let ours = [(POLICY_ANNOTATION, policy.into()), (RESTORE_FROM_ANNOTATION, from), (RESTORE_TO_ANNOTATION, to)];
        annotations.extend(ours.map(|(key, value)| (key.to_owned(), value)));
        let mut own_labels = Identity::inheritable(&old);
        own_labels.retain(|key, _| !DEPLOYERS_LABELS.contains(&key.as_str()));
        let labels = if is_successor { old.labels.clone() } else { Some(own_labels) };
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: Some(self.namespace.into()),
            labels: labels.filter(|labels| !labels.is_empty()),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        };

        let mut spec = source["spec"].clone();
        remove(&mut spec, "halted");
        let exclusive = if is_successor { &[] } else { engine.profile().exclusive_fields };
        for field in exclusive {
            if remove(&mut spec, field) {
                notes.push(format!("spec.{field} is left out, as two databases cannot share it"));
            }
        }
        // The data comes from the backup, and the scripts' volume may be long gone.
        for field in engine.profile().init_script_fields {
            if remove(&mut spec, field) {
                notes.push(format!("spec.{field} is left out, as a restore runs no script"));
            }
        }
        let object =
            json!({"apiVersion": source["apiVersion"], "kind": source["kind"], "metadata": metadata, "spec": spec});
        Ok(RestoreManifest { object, notes })
    }

    /// Names the source's own history if that has the point in time, as its path may be shared.
    fn with_history(&self, path: String, status: &Value, notes: &mut Vec<String>) -> String {
        let start = status["restorableFrom"].as_str().and_then(|start| start.parse::<Timestamp>().ok());
        let Some((history, start)) = status["history"].as_str().zip(start) else { return path };
        if self.to.is_some_and(|to| to < start) {
            notes.push(format!(
                "the database's recovery window starts at {start}; that time needs the backups of a predecessor in {path}"
            ));
            return path;
        }
        format!("{path}{HISTORY_SEPARATOR}{history}")
    }
}

/// Returns whether it was there.
fn remove(value: &mut Value, field: &str) -> bool {
    let Some((first, rest)) = field.split_once('.') else {
        return value.as_object_mut().and_then(|fields| fields.remove(field)).is_some();
    };
    match value.get_mut(first.trim_end_matches("[]")) {
        Some(Value::Array(items)) => items.iter_mut().map(|item| usize::from(remove(item, rest))).sum::<usize>() > 0,
        Some(inner) => remove(inner, rest),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restored_database_needs_no_init_script() {
        let spec = json!({"version": "17.4", "init": {"script": {"configMap": {"name": "gone"}}}});
        let source = json!({"metadata": {"name": "orders"}, "spec": spec});
        let options = RestoreOptions {
            namespace: "shop",
            name: Some("copy"),
            from: None,
            to: None,
            policy: Some("a"),
            is_from_file: false,
        };
        let RestoreManifest { object, notes } = options.manifest(crate::engine::named("pg").unwrap(), &source).unwrap();
        assert_eq!(object["spec"], json!({"version": "17.4", "init": {}}));
        assert_eq!(notes, ["spec.init.script is left out, as a restore runs no script"]);
    }
}

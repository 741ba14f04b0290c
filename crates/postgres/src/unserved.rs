//! The kinds of KubeDB, KubeStash and Stash that Holdfast does not serve.

use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_reconciler::commands::{Unserved, group_and_kind};
use serde_json::Value;

use crate::ops_request;

pub fn recognize(object: &Value) -> Option<Unserved> {
    let spec = &object["spec"];
    let database = format!("the Postgres {}", spec["databaseRef"]["name"].as_str().unwrap_or("that it names"));
    let policy = format!("create a BackupPolicy, and name it in the database's annotation {POLICY_ANNOTATION}");
    Some(match group_and_kind(object)? {
        ("kubedb.com" | "gitops.kubedb.com", _) => Unserved::Database,
        ("ops.kubedb.com", "PostgresOpsRequest") => Unserved::Companion(ops_request::advice(object)),
        ("core.kubestash.com" | "stash.appscode.com", "BackupConfiguration" | "BackupBatch") => {
            Unserved::companion(format!("Holdfast takes no backups of {} for it", targets(spec)?), policy)
        }
        ("core.kubestash.com" | "stash.appscode.com", "RestoreSession" | "RestoreBatch") => Unserved::companion(
            format!("Holdfast neither restores {} for it, nor waits for it", targets(spec)?),
            "load a dump with pg_restore, or restore Holdfast's own backups with `kubectl holdfast restore`",
        ),
        ("archiver.kubedb.com", "PostgresArchiver") => {
            Unserved::companion("it archives no WAL and takes no backups of the databases that it selects", policy)
        }
        ("autoscaling.kubedb.com", "PostgresAutoscaler") => Unserved::companion(
            format!("the volumes and resources of {database} do not grow by themselves"),
            "watch the condition VolumeNearlyFull, and raise them in the database's manifest",
        ),
        ("schema.kubedb.com", "PostgresDatabase") => Unserved::companion(
            "its database and its users are not created",
            "declare them with a PostgresDatabase and PostgresRoles of holdfast.dev/v1alpha1",
        ),
        ("postgres.kubedb.com", "Publisher" | "Subscriber") => Unserved::companion(
            format!("logical replication is neither set up nor changed in {database}"),
            "use CREATE PUBLICATION and CREATE SUBSCRIPTION, as in docs/guides/logical-replication.md",
        ),
        _ => return None,
    })
}

/// The databases that a backup or a restore is for. Absent if it is for something else, such as a Deployment.
fn targets(spec: &Value) -> Option<String> {
    let jobs = spec["members"].as_array().into_iter().flatten().chain([spec]);
    let targets: Vec<_> = jobs.filter_map(target).collect();
    (!targets.is_empty()).then(|| targets.join(" and "))
}

fn target(job: &Value) -> Option<String> {
    // Stash wraps the reference, and reaches any kind of database through an AppBinding.
    let target = job["target"].get("ref").unwrap_or(&job["target"]);
    let name = target["name"].as_str()?;
    let is_for_postgres = job["task"]["name"].as_str().is_none_or(|task| task.starts_with("postgres"));
    match target["kind"].as_str()? {
        "Postgres" => Some(format!("the Postgres {name}")),
        "AppBinding" if is_for_postgres => Some(format!("the database {name}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_backup_of_a_database_is_named() {
        let binding = json!({"ref": {"kind": "AppBinding", "name": "b"}});
        for (group, spec, want) in [
            ("core.kubestash.com", json!({"target": {"kind": "Postgres", "name": "a"}}), Some("the Postgres a")),
            ("core.kubestash.com", json!({"target": {"kind": "Deployment", "name": "a"}}), None),
            ("stash.appscode.com", json!({"target": binding}), Some("the database b")),
            ("stash.appscode.com", json!({"members": [{"target": binding}]}), Some("the database b")),
            ("stash.appscode.com", json!({"target": binding, "task": {"name": "mysql-backup-8"}}), None),
            ("example.com", json!({"target": binding}), None),
        ] {
            let object = json!({"apiVersion": format!("{group}/v1"), "kind": "BackupConfiguration", "spec": spec});
            match (recognize(&object), want) {
                (Some(Unserved::Companion(advice)), Some(want)) => assert!(advice.effect.contains(want), "{advice:?}"),
                (got, want) => assert!(got.is_none() && want.is_none(), "{object} gave {got:?}"),
            }
        }
    }
}

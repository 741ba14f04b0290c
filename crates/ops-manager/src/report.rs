//! From what a reconcile found to the status of the three parts.

use holdfast_mongodb::replica_set;
use holdfast_reconciler::status::{Outcome, Summary, condition};
use holdfast_reconciler::{Issue, Reason};
use holdfast_runtime::Key;

use crate::api::MongoDbOpsManager;
use crate::facts::{Facts, PartFacts};
use crate::model::{Installation, Role};
use crate::status::*;
use crate::validate::is_unsupported;

/// `accepted` is absent if the manifest is refused.
pub fn status(
    object: &MongoDbOpsManager,
    accepted: Option<&Installation>,
    facts: &Facts,
    outcome: &Outcome,
) -> OpsManagerStatus {
    let previous = object.status.clone().unwrap_or_default();
    let generation = object.metadata.generation;
    let spec = object.spec.to_value();
    let is_backup_off = spec["backup"]["enabled"] == false;
    let part = |role: Role, found: &PartFacts, before: &PartStatus| {
        let mut part = found.clone();
        let refusal = outcome.issues.refusal.clone().filter(|_| accepted.is_none());
        part.issue = refusal.or_else(|| outcome.workload(role.container())?.failure.clone());
        found.issue.iter().for_each(|issue| part.hold_up(issue.clone()));
        if part.issue.is_none() && (part.is_unchecked || accepted.is_none()) {
            part.issue = last_known_issue(before, &previous.summary, generation);
        }
        part
    };
    let application = part(Role::Application, &facts.application, &previous.ops_manager.part);
    let mut backup = part(Role::Daemon, &facts.backup, &previous.backup.part);
    if is_backup_off {
        backup.warnings.extend(backup.issue.take().filter(|issue| issue.reason == Reason::OpsManagerRefused));
    }
    let summary = previous.summary.next(generation, &combined(outcome, &application, &backup));

    let version = accepted.map(|model| model.version.to_string()).unwrap_or_default();
    let mut application_part = part_status(&application, &version);
    if accepted.is_none() && is_unsupported(&spec) {
        application_part.phase = Phase::Unsupported;
    }
    let mut backup_part = part_status(&backup, &version);
    if is_backup_off {
        backup_part.phase = Phase::Disabled;
    }
    let reached = accepted.filter(|_| !outcome.paused).map(|model| model.database.version.to_string());
    let database_version = reached.unwrap_or(previous.application_database.part.version.clone());
    let database = database_status(&facts.database, outcome, database_version);
    let mut status = OpsManagerStatus {
        ops_manager: ApplicationStatus {
            part: application_part.after(&previous.ops_manager.part, generation, outcome.now),
            url: accepted.map_or(previous.ops_manager.url, |model| model.api_url(&Key::of(&object.metadata))),
            ..previous.ops_manager
        },
        application_database: DatabaseStatus {
            part: database.part.after(&previous.application_database.part, generation, outcome.now),
            ..database
        },
        backup: BackupStatus {
            part: backup_part.after(&previous.backup.part, generation, outcome.now),
            ..previous.backup
        },
        observed_generation: generation,
        summary,
    };
    // The counts stand while the pods are not looked at.
    if !application.ready.is_empty() {
        status.ops_manager.replicas = application.ready.iter().map(|(_, ready)| ready).sum();
        status.ops_manager.cluster_status_list = clusters(&application);
        status.backup.cluster_status_list = clusters(&backup);
    }
    status
}

/// Until Ops Manager answers, what the status says of this generation stands, so a new operator writes nothing.
fn last_known_issue(previous: &PartStatus, summary: &Summary, generation: Option<i64>) -> Option<Issue> {
    let is_current = previous.observed_generation == generation;
    match previous.phase {
        Phase::Running if is_current => None,
        // No other issue leaves the resource Ready.
        Phase::Pending if is_current && summary.holds(condition::READY).is_some() => {
            Some(Issue::waiting(Reason::NoBackupStores, &previous.message))
        }
        _ => Some(Issue::waiting(Reason::WaitingForOpsManager, "Ops Manager has yet to be checked")),
    }
}

/// The Application Database's outcome with the other parts' issues, as the conditions speak for all three.
fn combined(database: &Outcome, application: &PartFacts, backup: &PartFacts) -> Outcome {
    let mut outcome = database.clone();
    let issues = &mut outcome.issues;
    let (no_stores, blocking): (Vec<_>, Vec<_>) =
        backup.issue.iter().partition(|it| it.reason == Reason::NoBackupStores);
    for warning in application.warnings.iter().chain(&backup.warnings).chain(no_stores) {
        if issues.warnings.iter().all(|known| known.message != warning.message) {
            issues.warnings.push(warning.clone());
        }
    }
    for issue in application.issue.iter().chain(blocking) {
        issue.clone().record_in(&mut issues.unfinished);
    }
    outcome
}

fn part_status(facts: &PartFacts, version: &str) -> PartStatus {
    PartStatus {
        phase: Phase::of(facts.issue.as_ref()),
        message: facts.issue.as_ref().map(ToString::to_string).unwrap_or_default(),
        version: version.into(),
        resources_not_ready: facts.not_ready.clone(),
        pvc: facts.claims.clone(),
        warnings: facts.warnings.iter().map(ToString::to_string).collect(),
        ..PartStatus::default()
    }
}

fn clusters(facts: &PartFacts) -> Vec<ClusterReplicas> {
    let named = facts.ready.iter().filter_map(|(cluster, replicas)| Some((cluster.clone()?, *replicas)));
    named.map(|(cluster_name, replicas)| ClusterReplicas { cluster_name, replicas }).collect()
}

fn database_status(facts: &replica_set::Facts, outcome: &Outcome, version: String) -> DatabaseStatus {
    let summary = Summary::default().next(None, outcome);
    let (phase, message) = replica_set::Phase::of(&summary);
    let phase = match phase {
        replica_set::Phase::Running => Phase::Running,
        replica_set::Phase::Failed => Phase::Failed,
        replica_set::Phase::Pending => Phase::Pending,
    };
    let unready = summary.members.into_iter().filter(|member| !member.ready).map(|member| NotReady {
        kind: "Pod".into(),
        name: member.name,
        message: member.message.unwrap_or("it is not ready".into()),
        errors: Vec::new(),
    });
    let warnings = outcome.issues.warnings.iter().map(ToString::to_string).collect();
    let clusters = facts.members.iter().filter_map(|(cluster, members)| Some((cluster.clone()?, *members)));
    DatabaseStatus {
        part: PartStatus {
            phase,
            message,
            version,
            resources_not_ready: unready.collect(),
            warnings,
            ..PartStatus::default()
        },
        members: facts.members.iter().map(|(_, members)| members).sum(),
        feature_compatibility_version: facts.feature_version.map(|series| series.to_string()).unwrap_or_default(),
        cluster_status_list: clusters.map(|(cluster_name, members)| ClusterMembers { cluster_name, members }).collect(),
        survives_loss_of: facts.survives_loss_of.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unchecked_part_keeps_its_status_only_if_that_left_the_resource_ready() {
        use Reason::{NoBackupStores, WaitingForOpsManager};
        for (case, phase, ready, generation, want) in [
            ("running", Phase::Running, "True", 1, None),
            ("edited since", Phase::Running, "True", 2, Some(WaitingForOpsManager)),
            ("it lacks only stores", Phase::Pending, "True", 1, Some(NoBackupStores)),
            ("it waits for something else", Phase::Pending, "False", 1, Some(WaitingForOpsManager)),
            ("failed", Phase::Failed, "False", 1, Some(WaitingForOpsManager)),
        ] {
            let previous = PartStatus { phase, observed_generation: Some(1), ..PartStatus::default() };
            let ready = json!({
                "type": "Ready", "status": ready, "reason": "", "message": "",
                "lastTransitionTime": "2020-01-01T00:00:00Z",
            });
            let summary = serde_json::from_value(json!({"conditions": [ready]})).unwrap();
            assert_eq!(last_known_issue(&previous, &summary, Some(generation)).map(|it| it.reason), want, "{case}");
        }
    }
}

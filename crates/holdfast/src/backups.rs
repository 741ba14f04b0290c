//! What the commands know of a database's backups.

use anyhow::{Result, ensure};
use holdfast_protocol::Problem;
use holdfast_reconciler::backups::BackupsStatus;
use holdfast_reconciler::status::condition::BACKED_UP;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::member;
use crate::membership::Membership;

/// `status.backups`, with the recovery window as the primary's agent gives it. Its JSON form is a public interface.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupSummary {
    #[serde(flatten)]
    pub status: BackupsStatus,
    /// Why the condition `BackedUp` is false.
    pub problem: Option<Problem>,
}

impl BackupSummary {
    pub fn new(object: &DynamicObject, conditions: &[Condition], membership: &Membership) -> Option<Self> {
        let mut status = BackupsStatus::deserialize(&object.data["status"]["backups"]).ok()?;
        // Only the operator knows what the archives of several groups have in common.
        let primary = member::primary(&membership.members).filter(|primary| primary.part.is_none());
        let live = primary.and_then(|primary| primary.live.as_ref());
        if let Some((live, archive)) = live.and_then(|live| Some((live, live.report.archive.as_deref()?)))
            && archive.start.is_some()
        {
            status.history.clone_from(&archive.history);
            status.restorable_from.clone_from(&archive.start);
            status.restorable_until = live.restorable_until.clone().or(archive.end.clone());
        }
        let condition = conditions.iter().find(|it| it.type_ == BACKED_UP && it.status != "True");
        Some(Self { status, problem: condition.map(|it| Problem::new(&it.reason, &it.message)) })
    }

    pub fn window(&self) -> String {
        match (&self.status.restorable_from, &self.status.restorable_until) {
            (None, _) => "nothing can be restored".into(),
            (Some(from), Some(until)) => format!("{from} to {until}"),
            (Some(from), None) => format!("{from} to within 60 s of now, as the operator last saw it"),
        }
    }

    pub fn notice(&self) -> Option<String> {
        self.problem.as_ref().map(|problem| format!("Notice:   not backed up: {}: {}", problem.reason, problem.message))
    }
}

pub fn ensure_has_backups(engine: Engine) -> Result<()> {
    let kind = engine.resource().kind;
    ensure!(engine.has_backups(), "Holdfast has no backups for the kind {kind}; use the server's own tools");
    Ok(())
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{Role, backup};
    use serde_json::json;

    use super::*;
    use crate::member::Member;

    #[test]
    fn the_primarys_own_answer_gives_the_exact_end() {
        let object = json!({"metadata": {}, "status": {"backups": {"restorableFrom": "then"}}});
        let object: DynamicObject = serde_json::from_value(object).unwrap();
        let mut primary = Member::example(0, Role::Primary, None);
        let live = primary.live.as_mut().unwrap();
        live.report.archive = Some(Box::new(backup::Archive { start: Some("first".into()), ..Default::default() }));
        live.restorable_until = Some("last".into());
        let window =
            |member: Member| BackupSummary::new(&object, &[], &Membership::example(&[member], 1)).unwrap().window();
        assert_eq!(window(primary.clone()), "first to last");
        assert!(window(primary.unresponsive()).starts_with("then to within 60 s"));
    }
}

//! What the verbs know of a database's backups.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use holdfast_members::backups::BackupsStatus;
use holdfast_members::backups::api::DATABASE_KINDS;
use holdfast_members::status::condition::BACKED_UP;
use holdfast_protocol::Problem;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use crate::database::Roster;
use crate::engine::Engine;
use crate::member;
use crate::output::say;

const POLL: Duration = Duration::from_millis(500);

/// `status.backups`, with the window as the primary's agent gives it. Its JSON form is a public interface.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    #[serde(flatten)]
    pub status: BackupsStatus,
    /// Why the condition `BackedUp` is false.
    pub problem: Option<Problem>,
}

impl Archive {
    pub fn new(object: &DynamicObject, conditions: &[Condition], roster: &Roster) -> Option<Self> {
        let mut status = BackupsStatus::deserialize(&object.data["status"]["backups"]).ok()?;
        let live = member::primary(&roster.members).and_then(|primary| primary.live.as_ref());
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

pub fn has_backups(engine: Engine) -> bool {
    DATABASE_KINDS.contains(&engine.resource().kind.as_str())
}

pub fn ensure_has_backups(engine: Engine) -> Result<()> {
    let kind = engine.resource().kind;
    ensure!(has_backups(engine), "Holdfast has no backups for the kind {kind}; use the server's own tools");
    Ok(())
}

pub enum Progress {
    Going(String),
    Done(String),
}

/// Prints each new line of progress until the last. What is followed goes on without us, and `hint` says where to look.
pub async fn follow(
    timeout: Option<Duration>,
    hint: &str,
    mut look: impl AsyncFnMut() -> holdfast_runtime::Result<Result<Progress>>,
) -> Result<()> {
    let watch = async {
        let mut shown = String::new();
        loop {
            tokio::time::sleep(POLL).await;
            let progress = match look().await {
                Err(error) if !error.is_lasting() && !error.is_not_found() => continue,
                looked => looked.context("cannot follow it")??,
            };
            match progress {
                Progress::Going(line) if line == shown => {}
                Progress::Going(line) => {
                    say(&line);
                    shown = line;
                }
                Progress::Done(line) => {
                    say(line);
                    return anyhow::Ok(());
                }
            }
        }
    };
    let unfinished = |what: &str| Err(anyhow!("{what}; it goes on: see `{hint}`"));
    tokio::select! {
        outcome = watch => outcome,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => unfinished("not done in time"),
        _ = tokio::signal::ctrl_c() => unfinished("interrupted"),
    }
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
        let window = |member: Member| Archive::new(&object, &[], &Roster::example(&[member], 1)).unwrap().window();
        assert_eq!(window(primary.clone()), "first to last");
        assert!(window(primary.silenced()).starts_with("then to within 60 s"));
    }
}

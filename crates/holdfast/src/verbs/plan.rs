//! `plan -f PATH...`

mod causes;
mod proposal;

use anyhow::{Result, ensure};
use holdfast_members::{Told, foresee};
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde_json::json;

use self::proposal::Proposal;
use crate::cluster::Clusters;
use crate::database::Database;
use crate::manifests::Files;
use crate::output::{Format, Output, describe, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    output: Output,
}

/// What would happen to one database.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    namespace: String,
    name: String,
    steps: Vec<Told>,
    /// What else is worth knowing, such as a change that needs no step.
    notes: Vec<String>,
    /// What the rollout would still wait for after its steps.
    blocked: Option<String>,
    refused: Vec<String>,
    destroys_data: bool,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let Proposal { databases, secrets, mut errors } = Proposal::read(clusters, args.files.read()).await;
    let mut plans = Vec::new();
    for (database, findings) in databases {
        let mut plan = Plan { namespace: database.namespace(), name: database.name(), ..Plan::default() };
        (plan.refused, plan.notes) = (findings.refused, findings.notes);
        if plan.refused.is_empty()
            && let Err(error) = plan.fill(&database, &secrets).await
        {
            errors.push(error.context(format!("cannot plan for {database}")));
            continue;
        }
        plans.push(plan);
    }

    let errors: Vec<_> = errors.iter().map(describe).collect();
    match args.output.format {
        Format::Json => say(serde_json::to_string_pretty(&json!({"items": plans, "errors": errors}))?),
        Format::Text if plans.is_empty() && errors.is_empty() => say("These files affect no database."),
        Format::Text => plans.iter().for_each(|plan| say(plan.text())),
    }
    errors.iter().for_each(|error| eprintln!("error: {error}"));
    let refused = plans.iter().filter(|plan| !plan.refused.is_empty()).count();
    let destructive = plans.iter().filter(|plan| plan.destroys_data).count();
    let counts =
        [(refused, "would be refused"), (destructive, "would lose data"), (errors.len(), "could not be planned")];
    let failures: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    ensure!(failures.is_empty(), failures.join(", "));
    Ok(())
}

impl Plan {
    async fn fill(&mut self, database: &Database, secrets: &[Secret]) -> Result<()> {
        let preview = match database.engine.preview(database, secrets).await? {
            Ok(preview) => preview,
            Err(refusal) => {
                self.refused.push(refusal.message);
                return Ok(());
            }
        };
        if preview.halted {
            let children = database.children().await?;
            let members: Vec<_> = children.pods.iter().map(|pod| pod.name.clone()).collect();
            let destroys_data = children.claims.is_empty();
            let fate = if destroys_data { "losing all data (no volume)" } else { "keeping the volumes" };
            let message = format!("stop {}, {fate}: the database is halted", members.join(", "));
            self.steps.extend((!members.is_empty()).then_some(Told {
                action: "Halted",
                members,
                message,
                destroys_data,
                restart_for_edit: None,
            }));
        } else {
            let foresight = foresee(&database.clusters.own, preview.parts).await?;
            (self.steps, self.blocked) = (foresight.steps, foresight.blocked);
            self.refused.extend(foresight.refused);
            self.name_causes(database, secrets).await?;
        }
        if database.is_paused() && !self.steps.is_empty() {
            self.notes.push("the database is paused, so these steps wait for `kubectl holdfast resume`".into());
        }
        let news: Vec<_> = preview.notes.into_iter().filter(|note| !self.notes.contains(note)).collect();
        self.notes.extend(news);
        self.destroys_data = self.steps.iter().any(|step| step.destroys_data);
        Ok(())
    }

    async fn name_causes(&mut self, database: &Database, secrets: &[Secret]) -> Result<()> {
        if self.steps.iter().any(|step| step.restart_for_edit.is_some())
            && let Some(causes) = causes::of_restarts(database, secrets).await?
        {
            for Told { restart_for_edit, message, .. } in &mut self.steps {
                restart_for_edit.iter().for_each(|what| *message = format!("{what}: {causes}"));
            }
        }
        Ok(())
    }

    fn text(&self) -> String {
        // The steps of a refused change would not be taken as foreseen.
        let steps = if self.refused.is_empty() { &self.steps[..] } else { &[] };
        let verdict = match steps.len() {
            _ if !self.refused.is_empty() => "refused".into(),
            0 => "no reload, restart or deletion".into(),
            1 => "1 step".into(),
            count => format!("{count} steps"),
        };
        let warning = if self.destroys_data { "; DATA WOULD BE DESTROYED" } else { "" };
        let mut lines = vec![format!("{}/{}: {verdict}{warning}", self.namespace, self.name)];
        lines.extend(steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {}", step.message)));
        lines.extend(self.refused.iter().map(|reason| format!("  refused: {reason}")));
        lines.extend(self.blocked.iter().map(|reason| format!("  then stuck: {reason}")));
        lines.extend(self.notes.iter().map(|note| format!("  note: {note}")));
        lines.join("\n")
    }
}

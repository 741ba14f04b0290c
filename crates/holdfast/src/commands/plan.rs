//! `plan -f PATH...`

mod causes;
mod proposal;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use futures::future::join_all;
use holdfast_reconciler::{Clients, Reason, StepDescription, dry_run};
use holdfast_runtime::Deadline;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Serialize;
use serde_json::json;

use self::proposal::{Admission, Proposal, Surroundings};
use crate::cluster::Clusters;
use crate::database::Database;
use crate::manifests::Files;
use crate::output::{Format, Output, describe, say};
use crate::sets;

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
    steps: Vec<StepDescription>,
    /// What else is worth knowing, such as a change that needs no step.
    notes: Vec<String>,
    /// What the rollout would still wait for after its steps.
    blocked: Option<String>,
    refused: Vec<String>,
    destroys_data: bool,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let Proposal { databases, surroundings, mut errors } = Proposal::read(clusters, args.files.read()).await;
    let mut plans = Vec::new();
    for (database, Admission { refused, notes }) in databases {
        let mut plan =
            Plan { namespace: database.namespace(), name: database.name(), refused, notes, ..Plan::default() };
        if plan.refused.is_empty()
            && let Err(error) = plan.fill(&database, &surroundings).await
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

/// Tries each member cluster that the database names or has members in.
async fn clients(database: &Database) -> Result<Clients> {
    let mut names = BTreeSet::from_iter(database.engine.member_clusters(&database.object));
    if database.engine.traits().multi_cluster {
        names.extend(sets::list(database).await?.into_iter().filter_map(|set| set.cluster));
    }
    let probe = async |client: Client| {
        let pods = Api::<Pod>::namespaced(client.clone(), &database.namespace());
        pods.list_metadata(&ListParams::default().limit(1)).deadline().await.map(|_| client)
    };
    let connect = async |name: String| {
        let client = database.clusters.read(Some(&name), &probe).await;
        (name, client.map_err(|error| describe(&error)))
    };
    let members = join_all(names.into_iter().map(connect)).await.into_iter().collect();
    Ok(Clients { own: database.clusters.own.clone(), members })
}

impl Plan {
    async fn fill(&mut self, database: &Database, surroundings: &Surroundings) -> Result<()> {
        let clients = clients(database).await?;
        let Surroundings { secrets, catalog, .. } = surroundings;
        let preview = match database.engine.preview(&clients, &database.object, catalog, secrets).await? {
            Ok(preview) => preview,
            Err(refusal) => {
                self.refused.push(refusal.message);
                return Ok(());
            }
        };
        if preview.halted {
            let children = sets::all_children(database).await?;
            let members: Vec<_> = children.pods.iter().map(|pod| pod.name.clone()).collect();
            let destroys_data = children.claims.is_empty();
            let fate = if destroys_data { "losing all data (no volume)" } else { "keeping the volumes" };
            let message = format!("stop {}, {fate}: the database is halted", members.join(", "));
            self.steps.extend((!members.is_empty()).then_some(StepDescription {
                action: Reason::Halted,
                members,
                message,
                destroys_data,
                restart_for_edit: None,
            }));
        } else {
            for group in preview.groups {
                let outcome = dry_run(&clients, group).await?;
                self.steps.extend(outcome.steps);
                self.blocked = self.blocked.take().or(outcome.blocked);
                self.refused.extend(outcome.refused);
                self.notes.extend(outcome.deferred);
            }
            self.name_causes(&clients, database, surroundings).await?;
        }
        if database.is_paused() && !self.steps.is_empty() {
            self.notes.push("the database is paused, so these steps wait for `kubectl holdfast resume`".into());
        }
        for (name, client) in &clients.members {
            let note = |cause| format!("the cluster {name} cannot be read, so its steps are missing: {cause}");
            self.notes.extend(client.as_ref().err().map(note));
        }
        let new_notes: Vec<_> = preview.notes.into_iter().filter(|note| !self.notes.contains(note)).collect();
        self.notes.extend(new_notes);
        self.destroys_data = self.steps.iter().any(|step| step.destroys_data);
        Ok(())
    }

    async fn name_causes(&mut self, clients: &Clients, database: &Database, surroundings: &Surroundings) -> Result<()> {
        if self.steps.iter().any(|step| step.restart_for_edit.is_some())
            && let Some(causes) = causes::of_restarts(clients, database, surroundings).await?
        {
            for StepDescription { restart_for_edit, message, .. } in &mut self.steps {
                restart_for_edit.iter().for_each(|what| *message = format!("{what}: {causes}"));
            }
        }
        Ok(())
    }

    fn text(&self) -> String {
        // The steps of a refused change would not be taken as planned.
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

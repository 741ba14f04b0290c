//! `takeover-check [NAME]`

mod definition;
mod kubectl;

use anyhow::{Context, Result, ensure};
use holdfast_reconciler::Clients;
use holdfast_reconciler::takeover::{Assessment, Item, Topic};
use holdfast_runtime::Deadline;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::json;

use self::definition::Installed;
use self::kubectl::Kubectl;
use crate::api_kind::ApiKind;
use crate::catalog;
use crate::cluster::Connection;
use crate::engine::{ENGINES, Engine};
use crate::find::{self, Selection};
use crate::output::{Format, Output, say};
use crate::pagination::{any_kind, list_all};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
}

/// About one CRD, or one database.
#[derive(Debug, Default, Serialize)]
struct Report {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    blockers: Vec<Entry>,
    steps: Vec<Entry>,
    notes: Vec<Entry>,
}

#[derive(Debug, Serialize)]
struct Entry {
    topic: Topic,
    message: String,
    /// Lines for a shell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<String>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let (clusters, kubectl) = (connection.clusters().await?, Kubectl::new(connection.kubectl_flags()));
    let clients = Clients { own: clusters.own.clone(), members: Default::default() };
    let (engines, name) = match &args.selection.name {
        Some(argument) => find::parse(argument).map(|(engines, name)| (engines, Some(name)))?,
        None => (ENGINES.into(), None),
    };
    let (catalog, mut reports) = (catalog::in_cluster(&clients.own).await?, Vec::new());
    for engine in engines {
        let Some(original) = engine.original() else { continue };
        let Some(installed) = read_installed(&clients.own, engine).await? else { continue };
        let resource = installed.readable(engine.resource());
        let api = any_kind(&clients.own, args.selection.namespace(&clusters), &resource);
        let mut objects = list_all(&api, ListParams::default()).await.context("cannot list the databases")?;
        objects.retain(|object| name.is_none_or(|name| object.name_any() == name));
        let mut databases = Vec::new();
        for object in &objects {
            let assessment = engine.assess_takeover(&clients, object, &catalog).await;
            let assessment = assessment.with_context(|| format!("cannot check {}", object.name_any()))?;
            databases.push(Report::of_database(&resource.kind, object, assessment, &kubectl));
        }
        if name.is_none() || !databases.is_empty() {
            let is_blocked = databases.iter().any(|report| !report.blockers.is_empty());
            let (api, ours) = (engine.name(), &engine.definitions()[0]);
            reports.extend(definition::report(&installed, api, ours, original, is_blocked, &kubectl));
        }
        reports.extend(databases);
    }
    if let Some(argument) = &args.selection.name {
        ensure!(
            !reports.is_empty(),
            "there is no database {argument:?} of KubeDB's or MongoDB's kinds in the namespace {}; check the name, or \
             pass --namespace",
            clients.own.default_namespace()
        );
    }

    match args.output.format {
        Format::Json => say(serde_json::to_string_pretty(&json!({"items": reports}))?),
        Format::Text if reports.is_empty() => say("There is nothing to take over."),
        Format::Text => say(reports.iter().map(Report::text).collect::<Vec<_>>().join("\n\n")),
    }
    let blocked = reports.iter().filter(|report| !report.blockers.is_empty()).count();
    ensure!(blocked == 0, "{blocked} cannot be taken over yet");
    Ok(())
}

/// Absent if the cluster lacks the engine's CRD.
async fn read_installed(client: &Client, engine: Engine) -> Result<Option<Installed>> {
    let name = ApiKind::Database(engine).crd_name();
    let crd = Api::all(client.clone()).get_opt(&name).deadline().await;
    let Some(crd) = crd.with_context(|| format!("cannot read the CRD {name}"))? else { return Ok(None) };
    let failure = "cannot list the admission webhooks";
    let mutating = list_all(&Api::all(client.clone()), ListParams::default()).await.context(failure)?;
    let validating = list_all(&Api::all(client.clone()), ListParams::default()).await.context(failure)?;
    Ok(Some(Installed { crd, mutating, validating }))
}

impl Report {
    fn of_database(kind: &str, object: &DynamicObject, assessment: Assessment, kubectl: &Kubectl) -> Self {
        let kubectl = kubectl.in_namespace(&object.namespace().unwrap_or_default());
        let entry = |Item { topic, message, commands }: Item| Entry {
            topic,
            message,
            commands: commands.iter().map(|arguments| kubectl.line(arguments)).collect(),
        };
        let Assessment { blockers, steps, notes } = assessment;
        let [blockers, steps, notes] = [blockers, steps, notes].map(|items| items.into_iter().map(entry).collect());
        Self { kind: kind.into(), namespace: object.namespace(), name: object.name_any(), blockers, steps, notes }
    }

    fn text(&self) -> String {
        let verdict = match self.steps.len() {
            _ if !self.blockers.is_empty() => "blocked".into(),
            0 => "no steps".into(),
            1 => "1 step".into(),
            count => format!("{count} steps"),
        };
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let mut lines = vec![format!("{} {namespace}{}: {verdict}", self.kind, self.name)];
        lines.extend(self.blockers.iter().map(|blocker| format!("  blocker: {}", blocker.message)));
        lines.extend(self.notes.iter().map(|note| format!("  note: {}", note.message)));
        for (step, number) in self.steps.iter().zip(1..) {
            lines.push(format!("  {number}. {}", step.message));
            lines.extend(step.commands.iter().map(|command| format!("     {command}")));
        }
        lines.join("\n")
    }
}

//! `explain KIND/NAME`, `explain --all`

mod inventory;
mod view;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use holdfast_budgets::plan::{Outcome, Scene, plan};
use jiff::Timestamp;
use serde_json::json;

use self::inventory::Inventory;
use self::view::{Change, Explanation};
use crate::budget_flags::Flags;
use crate::cluster::Connection;
use crate::manifests::Files;
use crate::output::{Format, Output, say};

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["all", "paths"], conflicts_with = "all", value_parser = parse_target)]
    workload: Option<(String, String)>,
    /// List every budget that would change, in all namespaces unless --namespace names one
    #[arg(long)]
    all: bool,
    /// Take the policies, workloads, budgets and CRDs from these files, and use no cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// Judge maintenance windows at this time, such as 2026-03-01T02:30:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = holdfast_runtime::moment::parse)]
    at: Option<Timestamp>,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "The operator's settings [default: those of the operator in the cluster]")]
    flags: Flags,
}

pub async fn run(mut args: Args, connection: &Connection) -> Result<()> {
    // -f takes every word that follows it, the workload included.
    if args.workload.is_none() && !args.all {
        let last = args.paths.pop().filter(|last| !args.paths.is_empty() && !last.exists());
        let target = last.and_then(|last| parse_target(last.to_str()?).ok());
        args.workload = Some(target.context("name a workload, such as deployment/web, or pass --all")?);
    }
    let client = if args.paths.is_empty() { Some(connection.connect().await?) } else { None };
    let default_namespace =
        client.as_ref().map(|client| client.default_namespace()).or(connection.namespace()).unwrap_or("default");
    // Files need no --namespace where the name is found in one only.
    let scope = if client.is_some() && !args.all { Some(default_namespace) } else { connection.namespace() };
    let inventory = match &client {
        Some(client) => Inventory::from_cluster(client, scope, args.flags.settings()).await?,
        None => Inventory::from_files(&Files::from(args.paths), default_namespace, args.flags.settings())?,
    };
    let mut outcomes = Vec::new();
    let mut changes = Vec::new();
    let now = args.at.unwrap_or_else(Timestamp::now);
    for (_, (workloads, budgets)) in inventory.namespaces.iter().filter(|(name, _)| scope.is_none_or(|it| it == *name))
    {
        let policies = &*inventory.policies;
        let literal = inventory.settings.literal;
        let mut pods = HashMap::new();
        let make = |pods: &_| plan(Scene { workloads, budgets, policies, pods, literal, now });
        if let Some(client) = &client {
            for budget in make(&pods).unexplained {
                let found =
                    budget.pods(client).await.with_context(|| format!("cannot list the pods of {}", budget.key))?;
                pods.insert(budget.key.name().to_owned(), found);
            }
        }
        let plan = make(&pods);
        changes.extend(
            plan.outcomes.iter().flat_map(Change::all_of).chain(plan.orphans.iter().map(|it| Change::of_orphan(it))),
        );
        outcomes.extend(plan.outcomes);
    }
    let settings = view::settings(&inventory);
    let (text, mut object) = match &args.workload {
        Some((kind, name)) => {
            let explanation = Explanation::of(find(&outcomes, kind, name, scope)?, &inventory.policies);
            (explanation.text(), json!(explanation))
        }
        None => (view::changes(&changes, outcomes.len()), json!({"workloads": outcomes.len(), "changes": changes})),
    };
    object["settings"] = json!(settings);
    say(match args.output.format {
        Format::Text => format!("{text}\n\n{settings}"),
        Format::Json => serde_json::to_string_pretty(&object)?,
    });
    Ok(())
}

fn find<'a>(outcomes: &'a [Outcome], kind: &str, name: &str, scope: Option<&str>) -> Result<&'a Outcome> {
    let (word, group) = kind.split_once('.').unzip();
    let word = match word.unwrap_or(kind) {
        "deploy" => "deployment",
        "sts" => "statefulset",
        word => word,
    };
    let mut found = outcomes.iter().filter(|Outcome { workload, .. }| {
        let resource = &workload.kind.resource;
        (resource.kind.eq_ignore_ascii_case(word) || resource.plural == word)
            && group.is_none_or(|group| group == resource.group)
            && workload.key.name() == name
    });
    let Some(first) = found.next() else {
        let place = scope.map_or("the files".into(), |namespace| format!("the namespace {namespace}"));
        bail!(
            "there is no workload {kind}/{name} in {place}; check the name and --namespace, and for a custom kind --budget-workloads"
        );
    };
    ensure!(found.next().is_none(), "there are several {kind}/{name}; pass --namespace, or write KIND.GROUP/NAME");
    Ok(first)
}

fn parse_target(text: &str) -> Result<(String, String), &'static str> {
    let (kind, name) = text.split_once('/').ok_or("write it like deployment/web")?;
    Ok((kind.to_ascii_lowercase(), name.into()))
}

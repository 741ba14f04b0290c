//! `shards [NAME]`

use anyhow::{Context, Result, ensure};
use holdfast_runtime::Deadline;
use holdfast_sharding::api::{ShardConfiguration, ShardStatus, Status};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::output::{Format, Output, say, table};

#[derive(clap::Args)]
pub struct Args {
    /// A ShardConfiguration [default: all]
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let mut found = match Api::<ShardConfiguration>::all(client.clone()).list(&Default::default()).deadline().await {
        Err(error) if error.is_not_found() => Vec::new(),
        listed => listed.context("cannot list the ShardConfigurations")?.items,
    };
    if let Some(name) = &args.name {
        found.retain(|configuration| configuration.name_any() == *name);
        ensure!(!found.is_empty(), "there is no ShardConfiguration {name:?}; leave the name out to see them all");
    }
    match args.output.format {
        Format::Json => {
            let items: Vec<_> = found.iter().map(|it| json!({"name": it.name_any(), "status": it.status})).collect();
            say(serde_json::to_string_pretty(&json!({"items": items}))?);
        }
        Format::Text if found.is_empty() => say("Nothing is sharded: there is no ShardConfiguration."),
        Format::Text => say(found.iter().map(describe).collect::<Vec<_>>().join("\n\n")),
    }
    Ok(())
}

fn describe(configuration: &ShardConfiguration) -> String {
    let name = configuration.name_any();
    let is_current = |status: &&Status| {
        status.conditions.iter().any(|it| it.observed_generation == configuration.metadata.generation)
    };
    let Some(status) = configuration.status.as_ref().filter(is_current) else {
        return format!("{name}: Holdfast has not reported on it; check that the operator serves the API sharding");
    };
    let row = |shard: &ShardStatus| {
        let pods = status.controllers.iter().filter_map(|controller| controller.pods.get(shard.index as usize));
        let pods = pods.cloned().reduce(|all, pod| format!("{all},{pod}")).unwrap_or_else(|| "<none>".into());
        [shard.index.to_string(), pods, if shard.live { "yes" } else { "no" }.into(), shard.objects.to_string()]
    };
    let mut lines = vec![
        format!("{name}: {}, {} moving, {} with no live owner", status.phase, status.moving, status.unowned),
        table(["SHARD", "POD", "LIVE", "OBJECTS"], status.shards.iter().map(row)),
    ];
    if status.observed_generation == 0 {
        lines =
            vec![format!("{name}: {}; another installer's CRD drops the counts, which the metrics have", status.phase)];
    }
    let troubles = status.conditions.iter().filter(|it| !["Ready", "Reconciling", "Stalled"].contains(&&*it.type_));
    lines.extend(troubles.map(|condition| format!("{}: {}", condition.type_, condition.message)));
    lines.join("\n")
}

//! `drain-check [NODE]`

use anyhow::{Context, Result, ensure};
use holdfast_budgets::drain::Survey;
use holdfast_runtime::Deadline;
use holdfast_runtime::syntax::is_dns_subdomain;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::json;

use crate::output::{Format, Output, say};
use crate::pagination::{list_all, visit_all};

const MOST_PODS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The node [default: each node, on its own]
    node: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let mut scope = ListParams::default();
    if let Some(node) = &args.node {
        let nodes = Api::<Node>::all(client.clone());
        let exists = is_dns_subdomain(node)
            && nodes.get_metadata_opt(node).deadline().await.context("cannot read the node")?.is_some();
        ensure!(exists, "there is no node {node:?}; `kubectl get nodes` lists them");
        scope = scope.fields(&format!("spec.nodeName={node}"));
    }
    let budgets =
        list_all(&Api::all(client.clone()), ListParams::default()).await.context("cannot list the budgets")?;
    let mut survey = Survey::new(budgets, jiff::Timestamp::now());
    visit_all(&Api::<Pod>::all(client.clone()), scope, |pod| survey.add(&pod)).await.context("cannot list the pods")?;
    match args.output.format {
        Format::Text => describe(&survey),
        Format::Json => {
            let blockers = survey.obstacles.iter().map(|(obstacle, pods)| {
                let mut blocker = json!(obstacle);
                blocker["pods"] = pods.iter().map(|(name, node)| json!({"name": name, "node": node})).collect();
                blocker
            });
            let (blockers, flags): (Vec<_>, Vec<_>) = (blockers.collect(), survey.flags.iter().collect());
            let report = json!({"node": args.node, "pods": survey.pods, "blockers": blockers, "drainFlags": flags});
            say(serde_json::to_string_pretty(&report)?);
        }
    }
    ensure!(survey.obstacles.is_empty(), "a drain would be blocked");
    Ok(())
}

fn describe(survey: &Survey) {
    for (obstacle, pods) in &survey.obstacles {
        let mut shown: Vec<_> =
            pods.iter().take(MOST_PODS_SHOWN).map(|(name, node)| format!("{name} on {node}")).collect();
        shown.extend((pods.len() > shown.len()).then(|| format!("and {} more", pods.len() - shown.len())));
        say(format!("{} in {}", obstacle.reason, obstacle.namespace));
        let budgets = obstacle.budgets.join(", ");
        let pods = shown.join(", ");
        let lines =
            [("Budget:", &budgets), ("Pods:", &pods), ("Cause:", &obstacle.cause), ("Remedy:", &obstacle.remedy)];
        lines.iter().filter(|(_, text)| !text.is_empty()).for_each(|(label, text)| say(format!("  {label:8} {text}")));
    }
    if survey.obstacles.is_empty() {
        say(format!("Nothing would block a drain. Pods checked: {}.", survey.pods));
    }
    if !survey.flags.is_empty() {
        say(format!("kubectl drain needs {}.", survey.flags.iter().copied().collect::<Vec<_>>().join(" and ")));
    }
}

//! `restart NAME` and `restart --outdated`. The command only annotates a database and watches: the operator takes the steps.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use holdfast_protocol::reason::CONFIG_REFUSED;
use holdfast_reconciler::annotations::RESTART;
use holdfast_reconciler::commands::is_refusal;
use holdfast_reconciler::status::condition::{
    AGENTS_OUTDATED, HALTED, MAINTENANCE_PENDING, READY, RECONCILING, STALLED,
};
use holdfast_reconciler::{Children, RolloutAnnotations};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tokio::time::Instant;

use crate::cluster::Clusters;
use crate::database::Database;
use crate::find::Selection;
use crate::flags::parse_duration;
use crate::output::{describe, say};
use crate::sets;

const POLL: Duration = Duration::from_secs(1);
/// A stall counts as a failure once it has lasted this long: it may be from before the restart, or pass by itself.
const STALL_TIMEOUT: Duration = Duration::from_secs(15);
const STILL_REQUESTED: &str = "the request stands, and the restart goes on when it can";

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").args(["name", "outdated"]).required(true).multiple(true)))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Restart only members whose agent is outdated, in each healthy database, and stop at the first failure
    #[arg(long)]
    outdated: bool,
    /// How many databases may be restarting at once
    #[arg(long, default_value = "1", value_name = "COUNT")]
    max_concurrent: NonZeroUsize,
    /// Return as soon as the restart is requested
    #[arg(long, conflicts_with = "outdated")]
    no_wait: bool,
    /// Restart a lone member that has no volume, which empties the database
    #[arg(long, conflicts_with = "outdated")]
    accept_data_loss: bool,
    /// How long to wait for each database
    #[arg(long, default_value = "30m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let mut databases = args.selection.find(clusters).await?;
    if args.outdated {
        databases.retain(|database| database.true_condition(AGENTS_OUTDATED).is_some());
        return restart_fleet(databases, &args).await;
    }
    for database in &mut databases {
        let children = sets::all_children(database).await?;
        if let Some(blocker) = blocker(database, &children, args.accept_data_loss) {
            bail!("{database} {blocker}");
        }
        database.annotate(RESTART, Some(&RolloutAnnotations::new_restart(Timestamp::now(), None))).await?;
        say(format!("{database}: restart requested"));
        if !args.no_wait {
            follow(database, args.timeout).await?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Restarted,
    Skipped,
    Failed,
    NotStarted,
}

async fn restart_fleet(databases: Vec<Database>, args: &Args) -> Result<()> {
    if databases.is_empty() {
        say("No database has an outdated agent.");
        return Ok(());
    }
    let failed = &Cell::new(false);
    let restarts = futures::stream::iter(databases).map(|mut database| async move {
        if failed.get() {
            return Outcome::NotStarted;
        }
        restart_outdated(&mut database, args.timeout).await.unwrap_or_else(|error| {
            failed.set(true);
            say(format!("{database}: failed: {}", describe(&error)));
            Outcome::Failed
        })
    });
    let outcomes: Vec<_> = restarts.buffer_unordered(args.max_concurrent.get()).collect().await;
    let [restarted, skipped, failures, left] =
        [Outcome::Restarted, Outcome::Skipped, Outcome::Failed, Outcome::NotStarted]
            .map(|kind| outcomes.iter().filter(|outcome| **outcome == kind).count());
    let summary = format!("{restarted} restarted, {skipped} skipped, {failures} failed, {left} not started");
    ensure!(restarted == outcomes.len(), summary);
    say(summary);
    Ok(())
}

async fn restart_outdated(database: &mut Database, timeout: Duration) -> Result<Outcome> {
    // The list may be hours old by now.
    database.refresh().await?;
    let children = sets::all_children(database).await?;
    let pending_work = pending_work(database).map(|why| format!("is not at rest: {why}"));
    if let Some(blocker) = blocker(database, &children, false).or(pending_work) {
        say(format!("{database}: skipped: it {blocker}"));
        return Ok(Outcome::Skipped);
    }
    let current = children.set.as_ref().and_then(|set| set.agent_image.as_deref());
    database.annotate(RESTART, Some(&RolloutAnnotations::new_restart(Timestamp::now(), current))).await?;
    say(format!("{database}: restart requested"));
    follow(database, timeout).await
}

/// Why a restart would do nothing, or do harm. It completes a sentence about the database.
fn blocker(database: &Database, children: &Children, accept_data_loss: bool) -> Option<String> {
    let name = database.argument();
    let at_risk = database.engine.redundancy(&database.object).and_then(|it| it.lost_on_restart);
    if database.is_paused() {
        Some(format!("is paused; first run `kubectl holdfast resume {name}`"))
    } else if let Some(refusal) = database.true_condition(STALLED).filter(blocks_steps) {
        Some(format!("takes no step until its manifest is accepted: {}", refusal.message))
    } else if database.true_condition(HALTED).is_some() || children.pods.is_empty() {
        Some("has no pod to restart".into())
    } else if let Some(data) = at_risk.filter(|_| !accept_data_loss) {
        let remedy = format!("kubectl holdfast restart {name} --accept-data-loss");
        Some(format!("has one copy of {data}, in memory, so a restart empties it; to go ahead, run `{remedy}`"))
    } else if children.claims.is_empty() && children.pods.len() == 1 && !accept_data_loss {
        let remedy = format!("kubectl holdfast restart {name} --accept-data-loss");
        Some(format!("has one member and no volume, so a restart empties it; to go ahead, run `{remedy}`"))
    } else {
        None
    }
}

fn blocks_steps(stall: &Condition) -> bool {
    is_refusal(&stall.reason) || stall.reason == CONFIG_REFUSED
}

/// Prints each step and wait, until the pods have been replaced and the database is at rest, or a window is awaited.
async fn follow(database: &mut Database, timeout: Duration) -> Result<Outcome> {
    let start = Instant::now();
    let mut stalled_since = None;
    let mut shown = None;
    loop {
        tokio::time::sleep(POLL).await;
        let annotations = RolloutAnnotations::from(&database.object.metadata);
        // The pods are read first, so that a status that says "at rest" is no older than they are.
        let replaced = sets::all_children(database)
            .await?
            .pods
            .iter()
            .all(|pod| pod.ready && !pod.is_due_for_restart(&annotations));
        database.refresh().await?;
        let step = pending_work(database);
        if replaced && step.is_none() {
            say(format!("{database}: restarted"));
            return Ok(Outcome::Restarted);
        }
        if let Some(pending) = database.true_condition(MAINTENANCE_PENDING) {
            say(format!("{database}: {}", pending.message));
            return Ok(Outcome::Skipped);
        }
        if step != shown {
            step.iter().for_each(|step| say(format!("{database}: {step}")));
            shown = step;
        }
        ensure!(!database.is_paused(), "it was paused; the restart goes on after `resume`");
        stalled_since = database.true_condition(STALLED).map(|_| stalled_since.unwrap_or_else(Instant::now));
        let state = shown.as_deref().unwrap_or("nothing has happened; is the operator running?");
        ensure!(
            stalled_since.is_none_or(|since| since.elapsed() < STALL_TIMEOUT),
            "the restart is stuck: {state}; {STILL_REQUESTED}"
        );
        ensure!(start.elapsed() < timeout, "not done after {timeout:?}: {state}; {STILL_REQUESTED}");
    }
}

/// What the database is doing, or why it is not ready.
fn pending_work(database: &Database) -> Option<String> {
    let busy = database
        .true_condition(STALLED)
        .or_else(|| database.true_condition(RECONCILING))
        .map(|condition| condition.message);
    busy.or_else(|| database.true_condition(READY).is_none().then(|| "it is not ready".into()))
}

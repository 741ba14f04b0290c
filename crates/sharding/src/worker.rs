//! Serves one generation of one configuration: takes in what the watches say, and makes the writes that follow.

mod cluster_state;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt};
use holdfast_runtime::{Deadline, Result, patching};
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::MissedTickBehavior;

use self::cluster_state::ClusterState;
use crate::api::{Allocation, ShardConfiguration, Status};
use crate::handoff::{Labels, Transfer, step};
use crate::metrics::{Metrics, Series};
use crate::placement::{Index, ShardState};
use crate::problem::Problem;
use crate::reason;
use crate::status::{INVALID_SPEC, Report};
use crate::tracker::{Outcome, Write};

/// Calls in flight. Enough that the API server has work while this thread is busy with the watch's events.
const CONCURRENCY: usize = 64;
/// With safe hand-off, this bounds the writes that a frozen manager can deliver late.
const SAFE_HANDOFF_CONCURRENCY: usize = 16;
/// Refused objects of each kind that are tried again in one `WRITE_INTERVAL`.
const RETRIES: usize = 4;
/// For what changes with time alone, and for what is too costly to do after every event.
const TICK: Duration = Duration::from_millis(500);
/// Between two writes of the status that change no list of pods, and between two retries.
const WRITE_INTERVAL: Duration = Duration::from_secs(2);

/// The configuration as the API server has it now.
pub enum Current {
    Listed(Vec<Allocation>),
    Deleted,
}

enum Done {
    Label(Write, Outcome),
    Seize(Index, Instant, Result<()>),
    Status(Status, Result<()>),
}

struct Worker {
    client: Client,
    configuration: ShardConfiguration,
    cluster: ClusterState,
    shards: Vec<ShardState>,
    series: Series,
    calls: FuturesUnordered<BoxFuture<'static, Done>>,
    seizing: Vec<Index>,
    /// What each shard's Lease allowed when its objects were last looked at.
    transfers: BTreeMap<Index, Transfer>,
    /// What was last written, which an older CRD may have pruned. None if it has to be written again.
    published: Option<Status>,
    latest: Status,
    publishing: bool,
    last_publication: Option<Instant>,
    last_retry: Instant,
}

pub async fn run(
    client: Client,
    configuration: ShardConfiguration,
    mut current: watch::Receiver<Current>,
    metrics: Metrics,
) {
    if let Some((field, message)) = configuration.spec.validation_error(&configuration.name_any()) {
        return refuse(&client, &configuration, Problem::new(reason::INVALID_SPEC, message).about(field)).await;
    }
    let mut worker = Worker {
        cluster: ClusterState::new(&client, &configuration),
        shards: Vec::new(),
        series: metrics.of(&configuration.name_any()),
        calls: FuturesUnordered::new(),
        seizing: Vec::new(),
        transfers: BTreeMap::new(),
        published: configuration.status.clone(),
        latest: configuration.status.clone().unwrap_or_default(),
        publishing: false,
        last_publication: None,
        last_retry: Instant::now(),
        client,
        configuration,
    };
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !matches!(*current.borrow(), Current::Deleted) {
        let shards_may_have_changed = tokio::select! {
            changed = worker.cluster.receive() => changed,
            Some(done) = worker.calls.next() => worker.finish(done),
            _ = ticks.tick() => true,
            Ok(()) = current.changed() => {
                // Consumers depend on the lists, so they are put back if somebody changes them.
                if let Current::Listed(listed) = &*current.borrow() {
                    worker.published.take_if(|published| published.controllers != *listed);
                }
                false
            }
        };
        if shards_may_have_changed {
            worker.reconcile_shards(Instant::now());
        }
        worker.label();
    }
    worker.clean_up().await;
}

impl Worker {
    fn reconcile_shards(&mut self, now: Instant) {
        if !self.cluster.knows_controllers() {
            return;
        }
        let shards = self.cluster.shards(now);
        let changed = shards != self.shards;
        if changed {
            tracing::info!(?shards, "the shards changed");
            self.shards = shards;
        }
        if self.cluster.is_loaded() {
            // Half a listing would look unbalanced.
            let is_complete = !self.cluster.is_listing();
            let placement = &mut self.cluster.tracker.placement;
            let moved = placement.place(&self.shards) | (is_complete && placement.balance(&self.shards));
            if changed || moved || self.has_new_transfer(now) {
                self.transfers.clear();
                self.cluster.tracker.requeue(false);
            }
            self.seize(now);
        }
        if now >= self.last_retry + WRITE_INTERVAL {
            self.last_retry = now;
            self.cluster.tracker.retry(RETRIES);
        }
        self.publish(now);
    }

    fn has_new_transfer(&self, now: Instant) -> bool {
        let Some((leases, _)) = &self.cluster.leases else { return false };
        self.transfers.iter().any(|(owner, transfer)| leases.transfer(*owner, now) != *transfer)
    }

    fn seize(&mut self, now: Instant) {
        let Some((leases, api)) = self.cluster.leases.as_ref().filter(|_| !self.shards.is_empty()) else { return };
        let counts = self.cluster.tracker.counts();
        for index in counts.sources() {
            let is_due = leases.should_seize(index, self.shards.len() as Index, now);
            let is_postponed = counts.is_stuck(index) && leases.was_seized_recently(index, now);
            if is_due && !is_postponed && !self.seizing.contains(&index) {
                self.seizing.push(index);
                let api = api.clone();
                let version = leases.version(index).map(String::from);
                self.calls.push(async move { Done::Seize(index, now, api.seize(index, version).await) }.boxed());
            }
        }
    }

    fn publish(&mut self, now: Instant) {
        let generation = self.configuration.metadata.generation.unwrap_or_default();
        self.latest = self.cluster.report(&self.shards).status(&self.latest, generation, jiff::Timestamp::now());
        self.series.show(&self.latest);
        let is_urgent = self.published.is_some() && !self.has_published_pods();
        let is_due = is_urgent || self.last_publication.is_none_or(|last| now >= last + WRITE_INTERVAL);
        // A manager that has just started has nothing to add to its predecessor's figures.
        let has_changes = self.cluster.is_loaded() || !self.has_published_pods();
        if is_due && has_changes && !self.publishing && self.published.as_ref() != Some(&self.latest) {
            (self.publishing, self.last_publication) = (true, Some(now));
            let status = self.latest.clone();
            let call = write_status(&self.client, &self.configuration, &status);
            self.calls.push(async move { Done::Status(status, call.await) }.boxed());
        }
    }

    fn has_published_pods(&self) -> bool {
        self.published.as_ref().is_some_and(|published| published.controllers == self.latest.controllers)
    }

    /// Starts label writes. The status must list the pods first, because a label is a position in that list.
    fn label(&mut self) {
        if self.shards.is_empty() || !self.cluster.is_loaded() || !self.has_published_pods() {
            return;
        }
        let ClusterState { tracker, kinds, leases, .. } = &mut self.cluster;
        if tracker.placement.place(&self.shards) {
            tracker.requeue(false);
        }
        let now = Instant::now();
        let name = self.configuration.metadata.name.as_deref().unwrap_or_default();
        let mut decide = |kind, labels, target: Option<Index>| {
            step(labels, target?, |owner| match &*leases {
                Some((leases, _)) => {
                    let transfer = leases.transfer(owner, now);
                    // An object that has been left waiting needs another look, whatever later ones were allowed.
                    let noted = self.transfers.entry(owner).or_insert(transfer);
                    *noted = transfer.max(*noted);
                    transfer
                }
                None if kinds[&kind].kind.cooperative && usize::from(owner) < self.shards.len() => Transfer::Ask,
                None => Transfer::Take,
            })
        };
        let concurrency = if leases.is_some() { SAFE_HANDOFF_CONCURRENCY } else { CONCURRENCY };
        while self.calls.len() < concurrency
            && let Some(write) = tracker.next_write(&mut decide)
        {
            // Where only the manager writes these labels, a busy object need not cost a second try.
            let kind = &kinds[&write.id.kind].kind;
            let call = kind.label(self.client.clone(), name, &write, kind.cooperative || leases.is_some());
            self.calls.push(async move { Done::Label(write, call.await) }.boxed());
        }
    }

    /// Returns whether to reconcile the shards at once.
    fn finish(&mut self, done: Done) -> bool {
        match done {
            Done::Label(write, outcome) => self.cluster.tracker.finish(write, outcome),
            Done::Seize(index, sent, outcome) => {
                self.seizing.retain(|other| *other != index);
                match (outcome, &mut self.cluster.leases) {
                    (Ok(()), Some((leases, _))) => {
                        tracing::info!(shard = index, "holding a shard's Lease while its objects are moved");
                        leases.seized(index, sent);
                        return true;
                    }
                    (Err(error), _) => tracing::warn!(shard = index, %error, "a shard's Lease was not taken"),
                    _ => {}
                }
            }
            Done::Status(status, outcome) => {
                self.publishing = false;
                let outcome = outcome.inspect_err(|error| tracing::warn!(%error, "the status was not written"));
                self.published = outcome.ok().map(|()| status);
            }
        }
        false
    }

    /// Takes the labels and Leases away. What cannot be removed stays, and means nothing without its configuration.
    async fn clean_up(mut self) {
        drop(self.series);
        while let Some(done) = self.calls.next().await {
            if let Done::Label(write, outcome) = done {
                self.cluster.tracker.finish(write, outcome);
            }
        }
        // By then every shard has stopped, so that a new configuration of this name can start afresh.
        let seconds = self.cluster.leases.as_ref().map_or(0, |(_, api)| api.seconds);
        let stopped = tokio::time::Instant::now() + Duration::from_secs(seconds.into());
        while tokio::time::timeout_at(stopped, self.cluster.receive()).await.is_ok()
            && tokio::time::Instant::now() < stopped
        {}
        while !self.cluster.is_loaded() {
            self.cluster.receive().await;
        }
        let ClusterState { mut tracker, kinds, leases, .. } = self.cluster;
        let name = self.configuration.name_any();
        tracker.retry(usize::MAX);
        tracker.requeue(true);
        let clear = |_, labels, _| (labels != Labels::default()).then(Labels::default);
        let calls = std::iter::from_fn(|| tracker.next_write(clear))
            .map(|write| kinds[&write.id.kind].kind.label(self.client.clone(), &name, &write, false));
        let mut outcomes = futures::stream::iter(calls).buffer_unordered(CONCURRENCY);
        let mut left = 0;
        while let Some(outcome) = outcomes.next().await {
            left += usize::from(matches!(outcome, Outcome::Refused(_)));
        }
        if let Some((_, api)) = leases
            && let Err(error) = api.remove_all().await
        {
            tracing::warn!(%error, "the shards' Leases were not removed");
        }
        tracing::info!(left, "removed the labels of a deleted configuration");
    }
}

async fn refuse(client: &Client, configuration: &ShardConfiguration, problem: Problem) {
    let previous = configuration.status.clone().unwrap_or_default();
    let report = Report {
        controllers: previous.controllers.clone(),
        problems: vec![(INVALID_SPEC, problem)],
        ..Report::default()
    };
    let status =
        report.status(&previous, configuration.metadata.generation.unwrap_or_default(), jiff::Timestamp::now());
    while status != previous
        && write_status(client, configuration, &status).await.is_err_and(|error| !error.is_not_found())
    {
        tokio::time::sleep(WRITE_INTERVAL).await;
    }
}

fn write_status(
    client: &Client,
    configuration: &ShardConfiguration,
    status: &Status,
) -> BoxFuture<'static, Result<()>> {
    let api = Api::<ShardConfiguration>::all(client.clone());
    let name = configuration.name_any();
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": configuration.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let call = async move {
        let parameters = patching();
        let patch = Patch::<()>::Json(serde_json::from_value(patch)?);
        api.patch_status(&name, &parameters, &patch).deadline().await.map(drop)
    };
    call.boxed()
}

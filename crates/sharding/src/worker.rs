//! Serves one generation of one configuration: takes in what the watches say, and makes the writes that follow.

mod view;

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

use self::view::View;
use crate::api::{Allocation, ShardConfiguration, Status};
use crate::handoff::{Exit, Labels, step};
use crate::ledger::{Outcome, Write};
use crate::metrics::{Metrics, Series};
use crate::placement::Standing;
use crate::status::{INVALID, Report};
use crate::{Index, Problem};

const CONCURRENCY: usize = 16;
/// For what changes with time alone, and for what is too costly to do after every event.
const TICK: Duration = Duration::from_millis(500);
/// Between two writes of the status that change no list of pods, and between two retries.
const CALM: Duration = Duration::from_secs(2);

/// The configuration as the API server has it now.
pub enum Live {
    Listing(Vec<Allocation>),
    Deleted,
}

enum Done {
    Label(Write, Outcome),
    Seizure(Index, Instant, Result<()>),
    Status(Status, Result<()>),
}

struct Worker {
    client: Client,
    configuration: ShardConfiguration,
    view: View,
    shards: Vec<Standing>,
    series: Series,
    calls: FuturesUnordered<BoxFuture<'static, Done>>,
    seizing: Vec<Index>,
    /// What each shard's Lease allowed when its objects were last looked at.
    exits: BTreeMap<Index, Exit>,
    /// What was last written, which an older CRD may have pruned. None if it has to be written again.
    published: Option<Status>,
    latest: Status,
    publishing: bool,
    last_publication: Option<Instant>,
    last_retry: Instant,
}

pub async fn run(client: Client, configuration: ShardConfiguration, mut live: watch::Receiver<Live>, metrics: Metrics) {
    if let Some((field, message)) = configuration.spec.mistake(&configuration.name_any()) {
        return refuse(&client, &configuration, Problem::new(INVALID, message).about(field)).await;
    }
    let mut worker = Worker {
        view: View::new(&client, &configuration),
        shards: Vec::new(),
        series: metrics.of(&configuration.name_any()),
        calls: FuturesUnordered::new(),
        seizing: Vec::new(),
        exits: BTreeMap::new(),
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
    while !matches!(*live.borrow(), Live::Deleted) {
        let survey = tokio::select! {
            concerns_shards = worker.view.absorb() => concerns_shards,
            Some(done) = worker.calls.next() => worker.finish(done),
            _ = ticks.tick() => true,
            Ok(()) = live.changed() => {
                // Consumers depend on the lists, so they are put back if somebody changes them.
                if let Live::Listing(listed) = &*live.borrow() {
                    worker.published.take_if(|published| published.controllers != *listed);
                }
                false
            }
        };
        if survey {
            worker.survey(Instant::now());
        }
        worker.label();
    }
    worker.clean_up().await;
}

impl Worker {
    fn survey(&mut self, now: Instant) {
        if !self.view.knows_controllers() {
            return;
        }
        let shards = self.view.shards(now);
        let changed = shards != self.shards;
        if changed {
            tracing::info!(?shards, "the shards changed");
            self.shards = shards;
        }
        if self.view.is_loaded() {
            // Half a listing would look unbalanced.
            let is_whole = !self.view.is_listing();
            let placement = &mut self.view.ledger.placement;
            let moved = placement.place(&self.shards) | (is_whole && placement.balance(&self.shards));
            if changed || moved || self.has_new_exit(now) {
                self.exits.clear();
                self.view.ledger.review(false);
            }
            self.seize(now);
        }
        if now >= self.last_retry + CALM {
            self.last_retry = now;
            self.view.ledger.retry(CONCURRENCY / 4);
        }
        self.publish(now);
    }

    fn has_new_exit(&self, now: Instant) -> bool {
        let Some((leases, _)) = &self.view.leases else { return false };
        self.exits.iter().any(|(owner, exit)| leases.exit(*owner, now) != *exit)
    }

    fn seize(&mut self, now: Instant) {
        let Some((leases, api)) = self.view.leases.as_ref().filter(|_| !self.shards.is_empty()) else { return };
        let census = self.view.ledger.census();
        for index in census.sources() {
            let is_due = leases.should_seize(index, self.shards.len() as Index, now);
            let is_put_off = census.is_stuck(index) && leases.is_owed_a_chance(index, now);
            if is_due && !is_put_off && !self.seizing.contains(&index) {
                self.seizing.push(index);
                let (api, version) = (api.clone(), leases.version(index).map(String::from));
                self.calls.push(async move { Done::Seizure(index, now, api.seize(index, version).await) }.boxed());
            }
        }
    }

    fn publish(&mut self, now: Instant) {
        let generation = self.configuration.metadata.generation.unwrap_or_default();
        self.latest = self.view.report(&self.shards).status(&self.latest, generation, jiff::Timestamp::now());
        self.series.show(&self.latest);
        let is_urgent = self.published.is_some() && !self.has_published_pods();
        let is_due = is_urgent || self.last_publication.is_none_or(|last| now >= last + CALM);
        // A manager that has just started has nothing to add to its predecessor's figures.
        let is_news = self.view.is_loaded() || !self.has_published_pods();
        if is_due && is_news && !self.publishing && self.published.as_ref() != Some(&self.latest) {
            (self.publishing, self.last_publication) = (true, Some(now));
            let (call, status) = (write_status(&self.client, &self.configuration, &self.latest), self.latest.clone());
            self.calls.push(async move { Done::Status(status, call.await) }.boxed());
        }
    }

    fn has_published_pods(&self) -> bool {
        self.published.as_ref().is_some_and(|published| published.controllers == self.latest.controllers)
    }

    /// A label means nothing until the status says whose it is, so the status comes first.
    fn label(&mut self) {
        if self.shards.is_empty() || !self.view.is_loaded() || !self.has_published_pods() {
            return;
        }
        let View { ledger, kinds, leases, .. } = &mut self.view;
        if ledger.placement.place(&self.shards) {
            ledger.review(false);
        }
        let (now, name) = (Instant::now(), self.configuration.metadata.name.as_deref().unwrap_or_default());
        let mut decide = |kind, labels, target: Option<Index>| {
            step(labels, target?, |owner| match &*leases {
                Some((leases, _)) => {
                    let exit = leases.exit(owner, now);
                    // An object that has been left waiting needs another look, whatever later ones were allowed.
                    let noted = self.exits.entry(owner).or_insert(exit);
                    *noted = exit.max(*noted);
                    exit
                }
                None if kinds[&kind].kind.cooperative && usize::from(owner) < self.shards.len() => Exit::Ask,
                None => Exit::Take,
            })
        };
        while self.calls.len() < CONCURRENCY
            && let Some(write) = ledger.next_write(&mut decide)
        {
            // Where only the manager writes these labels, a busy object need not cost a second try.
            let kind = &kinds[&write.id.kind].kind;
            let call = kind.label(self.client.clone(), name, &write, kind.cooperative || leases.is_some());
            self.calls.push(async move { Done::Label(write, call.await) }.boxed());
        }
    }

    /// Returns whether to survey the shards at once.
    fn finish(&mut self, done: Done) -> bool {
        match done {
            Done::Label(write, outcome) => self.view.ledger.finish(write, outcome),
            Done::Seizure(index, sent, outcome) => {
                self.seizing.retain(|other| *other != index);
                match (outcome, &mut self.view.leases) {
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
                self.view.ledger.finish(write, outcome);
            }
        }
        // By then every shard has stopped, so that a new configuration of this name can start afresh.
        let seconds = self.view.leases.as_ref().map_or(0, |(_, api)| api.seconds);
        let stopped = tokio::time::Instant::now() + Duration::from_secs(seconds.into());
        while tokio::time::timeout_at(stopped, self.view.absorb()).await.is_ok()
            && tokio::time::Instant::now() < stopped
        {}
        while !self.view.is_loaded() {
            self.view.absorb().await;
        }
        let (View { mut ledger, kinds, leases, .. }, name) = (self.view, self.configuration.name_any());
        ledger.retry(usize::MAX);
        ledger.review(true);
        let clear = |_, labels, _| (labels != Labels::default()).then(Labels::default);
        let calls = std::iter::from_fn(|| ledger.next_write(clear))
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
    let report =
        Report { controllers: previous.controllers.clone(), problems: vec![(INVALID, problem)], ..Report::default() };
    let status =
        report.status(&previous, configuration.metadata.generation.unwrap_or_default(), jiff::Timestamp::now());
    while status != previous
        && write_status(client, configuration, &status).await.is_err_and(|error| !error.is_not_found())
    {
        tokio::time::sleep(CALM).await;
    }
}

fn write_status(
    client: &Client,
    configuration: &ShardConfiguration,
    status: &Status,
) -> BoxFuture<'static, Result<()>> {
    let (api, name) = (Api::<ShardConfiguration>::all(client.clone()), configuration.name_any());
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

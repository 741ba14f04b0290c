//! Runs the elector: feeds it messages and observations, and carries out what it says in the order that safety needs.

mod decision_log;
mod inputs;
mod poolers;
mod readiness;
mod report;
mod requests;
mod state;
mod upgrade;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::{
    Actions, Cause, Duty, Elector, Intent, LeaseOutcome, Mode, Reply, StandbyIntent, Status, Timing,
};
use holdfast_protocol::layout::PEER_PORT;
use holdfast_protocol::pooler::{self, Beacon, Poll};
use holdfast_protocol::{LiveStatus, VolumeState};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use super::messages::{DesiredState, DesiredUpgrade, ObservedState, Offer, PrimaryState, StandbyState};
use super::upgrade::transfer;
use crate::agent::Agent;
use crate::api_client::ApiClient;
use crate::clock;
use crate::peers::{self, Peers};
use crate::pod::Pod;
use crate::postgres::{Mounted, Mounts};
use crate::watchdog::Fence;
use decision_log::DecisionLog;
use inputs::Inputs;
use poolers::Poolers;
use report::ReportBuilder;
use requests::{RequestEffects, Requests};
pub use state::StateStore;
use upgrade::Upgrading;

const TICK: Duration = Duration::from_millis(100);
/// A peer that has said nothing for this long is out of touch.
const SILENCE: Duration = Duration::from_secs(5);
/// After a crash the server gets this long to recover in place. Then a standby that has every commit is quicker.
const CRASH_RECOVERY: Duration = Duration::from_secs(1);
/// Lets a control run show that the fault tests notice a primary that does not stop. Release builds ignore it.
const NO_FENCING_VARIABLE: &str = "HOLDFAST_UNSAFE_DISABLE_FENCING";

pub struct Links {
    pub mounts: Mounts,
    pub observed: watch::Receiver<ObservedState>,
    pub desired: watch::Sender<DesiredState>,
    pub live: watch::Sender<LiveStatus>,
    pub backups: crate::backup::Handle,
    /// The server has the poolers' logins.
    pub admits_poolers: watch::Receiver<bool>,
}

#[derive(Serialize, Deserialize)]
struct Message<T> {
    election: T,
    #[serde(default, rename = "news", skip_serializing_if = "Option::is_none")]
    primary_state: Option<PrimaryState>,
    #[serde(default)]
    standby: StandbyState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offer: Option<Offer>,
}

enum Event {
    Asked(Message<Status>, oneshot::Sender<Message<Reply>>),
    Replied(Duration, Message<Reply>),
    Lease(LeaseOutcome),
    Polled(Poll),
}

struct Member {
    pod: Pod,
    api: ApiClient,
    peers: Peers,
    poolers: Poolers,
    fence: Fence,
    state_store: StateStore,
    links: Links,
    events: mpsc::UnboundedSender<Event>,
    mounted: Arc<Mounted>,
    elector: Elector,
    requests: Requests,
    upgrading: Upgrading,
    report_builder: ReportBuilder,
    decisions: DecisionLog,
    /// The latest from another primary, and when it came.
    primary_state: Option<(PrimaryState, Duration)>,
    /// What each peer last said, and when.
    standbys: BTreeMap<u32, (StandbyState, Duration)>,
    is_unfenced: bool,
}

/// Returns once the supervisor has stopped the server for the pod's end.
pub async fn run(agent: &mut Agent, fence: Fence, state_store: StateStore, links: Links) -> Result<()> {
    let pod = agent.pod.clone();
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mounted = links.mounts.borrow().clone();
    let (peers, poolers) = (Peers::new(pod.clone(), peers::PATH)?, Poolers::new(pod.clone())?);
    peers.configure(&mounted.bundle.peer_key, &mounted.bundle.peer_service);
    poolers.configure(&mounted.bundle);
    listen(peers.clone(), poolers.endpoint.clone(), events.clone()).await?;
    let mut member = Member {
        elector: Elector::new(pod.ordinal, state_store.stored.election.clone(), clock::now()),
        requests: Requests::new(state_store.stored.request.clone()),
        upgrading: Upgrading::default(),
        report_builder: ReportBuilder::default(),
        decisions: DecisionLog::default(),
        primary_state: None,
        standbys: BTreeMap::new(),
        is_unfenced: cfg!(debug_assertions) && std::env::var_os(NO_FENCING_VARIABLE).is_some(),
        pod,
        api: agent.api.clone(),
        peers,
        poolers,
        fence,
        state_store,
        links,
        events,
        mounted,
    };
    let mut is_told_to_stop = false;
    loop {
        member.decide(is_told_to_stop)?;
        tokio::select! {
            Some(event) = inbox.recv() => member.handle(event)?,
            changed = member.links.observed.changed() => if changed.is_err() { return member.decide(true) },
            () = agent.shutdown.requested() => is_told_to_stop = true,
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

async fn listen(peers: Peers, poolers: poolers::Endpoint, events: mpsc::UnboundedSender<Event>) -> Result<()> {
    crate::http::serve(PEER_PORT, move |request| {
        let (peers, poolers, events) = (peers.clone(), poolers.clone(), events.clone());
        async move {
            match request.uri().path() {
                pooler::PATH => poolers.respond(request, |poll| drop(events.send(Event::Polled(poll)))).await,
                path if let Some(part) = path.strip_prefix(transfer::PATH) => transfer::respond(part).await,
                _ => peers.respond(request, |question, answer| drop(events.send(Event::Asked(question, answer)))).await,
            }
        }
    })
    .await
}

impl Member {
    fn handle(&mut self, event: Event) -> Result<()> {
        let now = clock::now();
        match event {
            Event::Asked(question, answer) => {
                let reply = self.elector.answer(now, &question.election);
                self.persist()?;
                let _ = answer.send(self.message(reply.status.state.serving, reply));
                self.upgrading.hear(question.offer);
                self.hear(now, &question.election, question.primary_state, question.standby);
            }
            Event::Replied(asked, answer) => {
                self.elector.replied(now, asked, &answer.election);
                self.upgrading.hear(answer.offer);
                self.hear(now, &answer.election.status, answer.primary_state, answer.standby);
            }
            Event::Lease(outcome) => self.elector.lease_answered(now, outcome),
            Event::Polled(poll) => self.poolers.polled(now, poll),
        }
        Ok(())
    }

    fn hear(&mut self, now: Duration, from: &Status, primary_state: Option<PrimaryState>, standby: StandbyState) {
        if let Some(primary) =
            primary_state.filter(|it| self.elector.record().is_some_and(|known| known.term == it.term))
        {
            self.primary_state = Some((primary, now));
        } else if self.elector.record().is_some_and(|record| record.primary == from.id) {
            // A standby leader that has stopped may come back on another lineage, in the same term.
            self.primary_state.take_if(|(primary, _)| primary.cascade.is_some());
        }
        self.standbys.insert(from.id, (StandbyState { streams: from.state.streaming, ..standby }, now));
    }

    fn decide(&mut self, is_told_to_stop: bool) -> Result<()> {
        self.reload_mounts();
        let observed = self.links.observed.borrow_and_update().clone();
        let (now, replicas, is_adaptive) = (clock::now(), self.mounted.bundle.replicas, self.mounted.is_adaptive());
        let is_drained = self.poolers.are_drained(now);
        self.standbys.retain(|_, (_, at)| now < *at + SILENCE);
        let inputs = Inputs {
            now,
            pod: &self.pod,
            replicas,
            is_adaptive,
            is_drained,
            elector: &self.elector,
            observed: &observed,
        };
        if is_told_to_stop {
            self.requests.begin_shutdown(&inputs);
        }
        let mut effects = self.requests.advance(self.mounted.request.as_ref(), &inputs);
        let states =
            self.standbys.iter().map(|(id, (state, _))| (*id, state)).chain([(self.pod.ordinal, &observed.standby)]);
        let members = states.filter_map(|(id, state)| Some((id, state.upgrade.as_ref()?))).collect();
        let is_busy = effects != RequestEffects::default() || self.mounted.bundle.halting_since.is_some();
        let upgrade = self.upgrading.advance(&inputs, self.mounted.bundle.upgrade.as_ref(), &members, is_busy);
        effects.checkpoint |= upgrade.checkpoint;
        effects.pause |= upgrade.pause;
        effects.hand_over = effects.hand_over.or(upgrade.hand_over);

        let mut local = observed.local.clone();
        if observed.usage.state == VolumeState::Full {
            // Its standbys hold the same data and would fill up in turn, so a primary stays until its volume grows.
            local.fit = self.elector.status().state.claims;
        }
        let is_halting = self.mounted.bundle.halting_since.is_some();
        local.fit &= !effects.leaving && (!is_halting || self.elector.status().state.claims);
        local.fit &= !self.recovers_too_slowly(now, &observed);
        local.unprepared |= self.report_builder.readiness.lags;
        let intent = self.intent(&effects);
        let actions = self.elector.tick(now, jiff::Timestamp::now().as_second(), &local, &intent);
        let mode = self.elector.mode(&intent);

        // Nothing may follow from a decision before it is on disk, or before the watchdog has the deadline.
        self.persist()?;
        let (duty, writable_until) = self.duty_and_deadline(&observed);
        self.fence.set_writable_until(writable_until);
        self.poolers.announce(self.beacon(now, &intent), effects.pause);
        self.send_desired_state(duty, mode, effects, self.upgrading.desired(&self.elector, upgrade));
        if let Some(line) = self.decisions.describe(&self.elector, &actions) {
            tracing::info!("{line}");
        }
        self.send(actions);

        let inputs = Inputs {
            now,
            pod: &self.pod,
            replicas,
            is_adaptive,
            is_drained,
            elector: &self.elector,
            observed: &observed,
        };
        let mut live = self.report_builder.build(&inputs, self.primary_state.as_ref(), self.requests.last.answer());
        // The server keeps a connection open for long after its standby has gone silent.
        live.report.streaming.retain(|id| self.standbys.contains_key(id));
        report::add_source(&mut live, &inputs, mode, &self.mounted.bundle);
        live.report.upgrade = self.upgrading.report.clone().map(Box::new);
        self.links.backups.add_to(&mut live);
        self.links.live.send_replace(live);
        Ok(())
    }

    fn recovers_too_slowly(&self, now: Duration, observed: &ObservedState) -> bool {
        let is_lossless = self.elector.record().is_some_and(|it| it.roster.acks > 0 && it.former.is_empty());
        let is_overdue = observed.crashed_at.is_some_and(|at| now > at + CRASH_RECOVERY);
        is_overdue && is_lossless && observed.usage.state != VolumeState::Full && self.elector.status().state.claims
    }

    fn beacon(&self, now: Duration, intent: &Intent) -> Beacon {
        let (bundle, record) = (&self.mounted.bundle, self.elector.record());
        if bundle.poolers.is_none() {
            return Beacon::default();
        }
        let serves = self.elector.status().state.serving;
        let members = record.into_iter().flat_map(|record| record.members()).chain(0..bundle.replicas);
        Beacon {
            term: record.map_or(0, |record| record.term),
            serves,
            vouches: self.primary_state.as_ref().is_some_and(|(_, at)| now < *at + 2 * intent.timing.heartbeat()),
            is_prepared: *self.links.admits_poolers.borrow(),
            tls: bundle.tls.as_ref().filter(|_| serves).map(|tls| tls.issuers().unwrap_or_default().into()),
            members: members.map(|id| (id, self.peers.address_of(id))).collect(),
            ..Beacon::default()
        }
    }

    fn reload_mounts(&mut self) {
        let mounted = self.links.mounts.borrow().clone();
        if !Arc::ptr_eq(&mounted, &self.mounted) {
            if mounted.bundle.lease_uid != self.mounted.bundle.lease_uid {
                self.elector.doubt_lease();
            }
            self.peers.configure(&mounted.bundle.peer_key, &mounted.bundle.peer_service);
            self.poolers.configure(&mounted.bundle);
            self.mounted = mounted;
        }
    }

    fn intent(&self, effects: &RequestEffects) -> Intent {
        let Mounted { bundle, config, .. } = &*self.mounted;
        Intent {
            replicas: bundle.replicas,
            acks: config.synchronous.as_ref().map_or(bundle.adaptive_sync.into(), |it| it.acks),
            adaptive: self.mounted.is_adaptive(),
            preferred: config.synchronous.iter().flat_map(|it| it.standbys.iter().copied()).collect(),
            ephemeral: bundle.ephemeral,
            timing: bundle.election.map_or_else(Timing::default, |given| {
                Timing::new(Duration::from_millis(given.timeout), Duration::from_millis(given.heartbeat))
            }),
            force_after: config.force_failover_after_seconds.map(Duration::from_secs),
            force: effects.force,
            hand_over: effects.hand_over,
            standby: bundle.standby.as_ref().map(|it| StandbyIntent { serial: it.serial, promote: it.promote }),
        }
    }

    fn persist(&mut self) -> Result<()> {
        let is_primary = self.elector.writable_until().is_some();
        self.state_store.save(self.elector.durable(), is_primary, &self.requests.last)
    }

    fn duty_and_deadline(&self, observed: &ObservedState) -> (Duty, Option<Duration>) {
        match &observed.local.leading {
            Some(leading) if self.is_unfenced && self.elector.status().state.claims => {
                (Duty::Lead { term: leading.term }, Some(Duration::MAX))
            }
            _ => (self.elector.duty(), self.elector.writable_until()),
        }
    }

    fn send_desired_state(&self, duty: Duty, mode: Mode, effects: RequestEffects, upgrade: DesiredUpgrade) {
        let halt = self.mounted.bundle.halting_since.is_some();
        let (ordinal, record) = (self.pod.ordinal, self.elector.record());
        let members = record.into_iter().flat_map(|record| record.members()).chain(0..self.mounted.bundle.replicas);
        let desired = DesiredState {
            duty,
            mode,
            halt,
            rule: self.elector.commit_rule(),
            peers: self.standbys.iter().map(|(id, (standby, _))| (*id, standby.clone())).collect(),
            after_failover: record.is_some_and(|record| {
                record.history.last().is_some_and(|last| last.epoch == record.term && last.cause != Cause::Switchover)
            }),
            standbys: members.filter(|other| *other != ordinal).collect(),
            primary_state: self.primary_state.as_ref().map(|(primary_state, _)| primary_state.clone()),
            checkpoint: effects.checkpoint || halt,
            rebuild: effects.rebuild,
            upgrade,
            upgraded: record.and_then(|record| record.upgraded),
            exit: effects.exit || self.links.desired.borrow().exit,
        };
        self.links.desired.send_if_modified(|known| std::mem::replace(known, desired) != *known);
    }

    fn send(&self, actions: Actions) {
        let status = self.elector.status();
        for to in actions.ask {
            let question = self.message(status.state.serving, status.clone());
            let (peers, events, asked) = (self.peers.clone(), self.events.clone(), clock::now());
            tokio::spawn(async move {
                if let Ok(answer) = peers.ask(to, question).await {
                    let _ = events.send(Event::Replied(asked, answer));
                }
            });
        }
        if let Some(call) = actions.lease {
            let (api, events, name) = (self.api.clone(), self.events.clone(), self.mounted.bundle.lease.clone());
            tokio::spawn(async move {
                let outcome = api.call_lease(&name, call).await.unwrap_or_else(|error| {
                    tracing::warn!("a call to the Lease failed: {error:#}");
                    LeaseOutcome::Unknown
                });
                let _ = events.send(Event::Lease(outcome));
            });
        }
    }

    fn message<T>(&self, is_serving: bool, election: T) -> Message<T> {
        let observed = self.links.observed.borrow();
        let is_halting = self.mounted.bundle.halting_since.is_some();
        let standby = StandbyState { is_halting, lags: self.report_builder.readiness.lags, ..observed.standby.clone() };
        let primary_state = observed.primary_state.clone().filter(|_| is_serving);
        Message { election, primary_state, standby, offer: observed.upgrade.offer }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_message_keeps_the_names_that_released_agents_use() {
        let slot = json!({"name": "cdc", "database": 5, "plugin": "pgoutput", "two_phase": false, "confirmed": 8});
        let primary = json!({
            "term": 1, "address": "127.0.0.1", "tls": false, "lineage": [], "oldest": 0, "offset": 9, "flushed": {},
            "replaying": [], "limits": [1, 2, 3, 4, 5], "checkpointed": true, "replayed": {}, "slots": [slot],
            "restart_turn": null, "handing_over": false, "overrides": {},
        });
        let standby = json!({"copies": ["cdc"], "wants_restart": true, "lags": true});
        let sent = json!({"election": 7, "news": primary, "standby": standby});
        assert_eq!(json!(serde_json::from_value::<Message<Value>>(sent.clone()).unwrap()), sent);
    }
}

//! Runs the elector: feeds it messages and observations, and carries out what it says in the order that safety needs.

mod account;
mod decision_log;
mod errands;
mod memory;
mod readiness;
mod situation;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::{Actions, Cause, Duty, Elector, LeaseOutcome, Orders, Reply, Status};
use holdfast_protocol::{LiveStatus, VolumeState};
use serde::{Deserialize, Serialize};

use tokio::sync::{mpsc, oneshot, watch};

use super::messages::{News, Observed, StandbyState, Wishes};
use crate::agent::Agent;
use crate::clock;
use crate::cluster::Cluster;
use crate::peers::Peers;
use crate::pod::Pod;
use crate::postgres::{Mounted, Mounts};

use crate::watchdog::Fence;
use account::Account;
use decision_log::DecisionLog;
use errands::{Demands, Errands};
pub use memory::Memory;
use situation::Situation;

const TICK: Duration = Duration::from_millis(100);
/// A peer that has said nothing for this long is out of touch.
const SILENCE: Duration = Duration::from_secs(5);
/// Lets a control run show that the fault tests notice a primary that does not stop. Release builds ignore it.
const NO_FENCING_VARIABLE: &str = "HOLDFAST_UNSAFE_DISABLE_FENCING";

pub struct Links {
    pub mounts: Mounts,
    pub observed: watch::Receiver<Observed>,
    pub wishes: watch::Sender<Wishes>,

    pub live: watch::Sender<LiveStatus>,
    pub backups: crate::backup::Handle,
}

#[derive(Serialize, Deserialize)]
struct Message<T> {
    election: T,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    news: Option<News>,
    #[serde(default)]
    standby: StandbyState,
}

enum Event {
    Asked(Message<Status>, oneshot::Sender<Message<Reply>>),
    Replied(Duration, Message<Reply>),
    Lease(LeaseOutcome),
}

struct Member {
    pod: Pod,
    cluster: Cluster,
    peers: Peers,
    fence: Fence,
    memory: Memory,
    links: Links,
    events: mpsc::UnboundedSender<Event>,
    mounted: Arc<Mounted>,
    elector: Elector,
    errands: Errands,
    account: Account,
    decisions: DecisionLog,
    /// The latest from another primary, and when it came.
    news: Option<(News, Duration)>,
    /// What each peer last said, and when.
    standbys: BTreeMap<u32, (StandbyState, Duration)>,
    is_unfenced: bool,
}

/// Returns once the supervisor has stopped the server for the pod's end.
pub async fn run(agent: &mut Agent, fence: Fence, memory: Memory, links: Links) -> Result<()> {
    let pod = agent.pod.clone();
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mounted = links.mounts.borrow().clone();
    let peers = Peers::new(pod.clone())?;
    peers.configure(&mounted.bundle.peer_key, &mounted.bundle.peer_service);
    let asked = events.clone();
    peers.serve(move |question, answer| drop(asked.send(Event::Asked(question, answer)))).await?;

    let mut member = Member {
        elector: Elector::new(pod.ordinal, memory.stored.election.clone(), clock::now()),
        errands: Errands::new(memory.stored.request.clone()),
        account: Account::default(),
        decisions: DecisionLog::default(),
        news: None,
        standbys: BTreeMap::new(),
        is_unfenced: cfg!(debug_assertions) && std::env::var_os(NO_FENCING_VARIABLE).is_some(),
        pod,
        cluster: agent.cluster.clone(),
        peers,
        fence,
        memory,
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

impl Member {
    fn handle(&mut self, event: Event) -> Result<()> {
        let now = clock::now();
        match event {
            Event::Asked(question, answer) => {
                let reply = self.elector.answer(now, &question.election);
                self.remember()?;
                let _ = answer.send(self.message(reply.status.word.serving, reply));
                self.hear(now, &question.election, question.news, question.standby);
            }
            Event::Replied(asked, answer) => {
                self.elector.replied(now, asked, &answer.election);
                self.hear(now, &answer.election.status, answer.news, answer.standby);
            }
            Event::Lease(outcome) => self.elector.lease_answered(now, outcome),
        }
        Ok(())
    }

    fn hear(&mut self, now: Duration, from: &Status, news: Option<News>, standby: StandbyState) {
        if let Some(news) = news.filter(|news| self.elector.record().is_some_and(|record| record.term == news.term)) {
            self.news = Some((news, now));
        }
        self.standbys.insert(from.id, (StandbyState { streams: from.word.streaming, ..standby }, now));
    }

    fn decide(&mut self, is_told_to_stop: bool) -> Result<()> {
        self.take_up_mounts();
        let observed = self.links.observed.borrow_and_update().clone();
        let (now, replicas, is_adaptive) = (clock::now(), self.mounted.bundle.replicas, self.mounted.is_adaptive());
        self.standbys.retain(|_, (_, at)| now < *at + SILENCE);
        let situation =
            Situation { now, pod: &self.pod, replicas, is_adaptive, elector: &self.elector, observed: &observed };
        if is_told_to_stop {
            self.errands.depart(&situation);
        }
        let demands = self.errands.pursue(self.mounted.request.as_ref(), &situation);

        let mut local = observed.local.clone();
        if observed.usage.state == VolumeState::Full {
            // Its standbys hold the same data and would fill up in turn, so a primary stays until its volume grows.
            local.fit = self.elector.status().word.claims;
        }
        local.fit &= !demands.leaving;
        local.unprepared |= self.account.readiness.lags;
        let actions = self.elector.tick(now, jiff::Timestamp::now().as_second(), &local, &self.orders(&demands));

        // Nothing may follow from a decision before it is on disk, or before the watchdog has the deadline.
        self.remember()?;
        let (duty, authority) = self.duty_and_authority(&observed);
        self.fence.set_authority(authority);
        self.wish(duty, demands);
        if let Some(line) = self.decisions.describe(&self.elector, &actions) {
            tracing::info!("{line}");
        }
        self.send(actions);

        let situation =
            Situation { now, pod: &self.pod, replicas, is_adaptive, elector: &self.elector, observed: &observed };
        let mut live = self.account.give(&situation, self.news.as_ref(), self.errands.last.answer());
        // The server keeps a connection open for long after its standby has gone silent.
        live.report.streaming.retain(|id| self.standbys.contains_key(id));
        self.links.backups.add_to(&mut live);

        self.links.live.send_replace(live);
        Ok(())
    }

    fn take_up_mounts(&mut self) {
        let mounted = self.links.mounts.borrow().clone();
        if !Arc::ptr_eq(&mounted, &self.mounted) {
            if mounted.bundle.lease_uid != self.mounted.bundle.lease_uid {
                self.elector.doubt_lease();
            }
            self.peers.configure(&mounted.bundle.peer_key, &mounted.bundle.peer_service);
            self.mounted = mounted;
        }
    }

    fn orders(&self, demands: &Demands) -> Orders {
        let Mounted { bundle, config, .. } = &*self.mounted;
        Orders {
            replicas: bundle.replicas,
            acks: config.synchronous.as_ref().map_or(bundle.adaptive_sync.into(), |it| it.acks),
            adaptive: self.mounted.is_adaptive(),
            preferred: config.synchronous.iter().flat_map(|it| it.standbys.iter().copied()).collect(),
            ephemeral: bundle.ephemeral,
            force_after: config.force_failover_after_seconds.map(Duration::from_secs),
            force: demands.force,
            hand_over: demands.hand_over,
        }
    }

    fn remember(&mut self) -> Result<()> {
        let is_primary = self.elector.authority().is_some();
        self.memory.keep(self.elector.durable(), is_primary, &self.errands.last)
    }

    fn duty_and_authority(&self, observed: &Observed) -> (Duty, Option<Duration>) {
        match &observed.local.leading {
            Some(leading) if self.is_unfenced && self.elector.status().word.claims => {
                (Duty::Lead { term: leading.term }, Some(Duration::MAX))
            }
            _ => (self.elector.duty(), self.elector.authority()),
        }
    }

    fn wish(&self, duty: Duty, demands: Demands) {
        let (ordinal, record) = (self.pod.ordinal, self.elector.record());
        let members = record.into_iter().flat_map(|record| record.members()).chain(0..self.mounted.bundle.replicas);
        let wishes = Wishes {
            duty,
            rule: self.elector.commit_rule(),
            peers: self.standbys.iter().map(|(id, (standby, _))| (*id, standby.clone())).collect(),
            after_failover: record.is_some_and(|record| {
                record.history.last().is_some_and(|last| last.epoch == record.term && last.cause != Cause::Switchover)
            }),
            standbys: members.filter(|other| *other != ordinal).collect(),
            news: self.news.as_ref().map(|(news, _)| news.clone()),
            checkpoint: demands.checkpoint,
            rebuild: demands.rebuild,
            exit: demands.exit || self.links.wishes.borrow().exit,
        };
        self.links.wishes.send_if_modified(|known| std::mem::replace(known, wishes) != *known);
    }

    fn send(&self, actions: Actions) {
        let status = self.elector.status();
        for to in actions.ask {
            let question = self.message(status.word.serving, status.clone());
            let (peers, events, asked) = (self.peers.clone(), self.events.clone(), clock::now());
            tokio::spawn(async move {
                if let Ok(answer) = peers.ask(to, question).await {
                    let _ = events.send(Event::Replied(asked, answer));
                }
            });
        }
        if let Some(call) = actions.lease {
            let (cluster, events, name) =
                (self.cluster.clone(), self.events.clone(), self.mounted.bundle.lease.clone());
            tokio::spawn(async move {
                let outcome = cluster.call_lease(&name, call).await.unwrap_or_else(|error| {
                    tracing::warn!("a call to the Lease failed: {error:#}");
                    LeaseOutcome::Unknown
                });
                let _ = events.send(Event::Lease(outcome));
            });
        }
    }

    fn message<T>(&self, is_serving: bool, election: T) -> Message<T> {
        let observed = self.links.observed.borrow();
        let standby = StandbyState { lags: self.account.readiness.lags, ..observed.standby.clone() };
        Message { election, news: observed.news.clone().filter(|_| is_serving), standby }
    }
}

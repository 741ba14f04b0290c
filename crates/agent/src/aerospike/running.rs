//! Looks after a server from its start to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::aerospike::reason::WAITING;
use holdfast_protocol::aerospike::{Counts, Member, Node, Usage};
use holdfast_protocol::{Problem, Report, Role, reason};
use jiff::Timestamp;

use super::cold_start::StableStop;
use super::conf::Section;
use super::coordinator::Coordinator;
use super::dial::Dialer;
use super::drain::{Drain, FILL_DELAY};
use super::drift::Drift;
use super::networks::Networks;
use super::nodes::Nodes;
use super::reload::Loaded;
use super::replication_factor::{self, FACTOR, FactorChange};
use super::stability::NodeState;
use super::{Environment, Mounted, access, restart, stability, usage};
use crate::clock;
use crate::request::LastRequest;

const COMMUNITY: &str = "Aerospike Community Edition";

pub struct Running {
    pub dialer: Dialer,
    /// As the server was started.
    member: Member,
    pub networks: Networks,
    seeds: BTreeSet<IpAddr>,
    loaded: Loaded,
    coordinator: Coordinator,
    drift: Drift,
    drain: Drain,
    factor_change: FactorChange,
    usage: BTreeMap<String, Usage>,
    /// As of the last look.
    pub counts: Option<Counts>,
    /// What was amiss with its start.
    pub warnings: Vec<Problem>,
    /// What would hold if it stopped now, as of the last look.
    pub stable_stop: Option<StableStop>,
    /// The last cluster key under which departed nodes were forgotten.
    tidied: String,
    acted_on: String,
    /// The request for a restart that this server fulfils.
    fulfilled: LastRequest,
    /// A restart is asked for, and the last look found it safe.
    pub is_due_to_stop: bool,
    pub started: Duration,
    pub has_answered: bool,
}

/// What the servers say at one moment.
struct ClusterState {
    /// This node's, by namespace.
    figures: BTreeMap<String, String>,
    /// By pod.
    seen: BTreeMap<String, NodeState>,
    node: Node,
    obstacle: Option<Problem>,
}

impl Running {
    pub fn new(mounted: Arc<Mounted>, conf: Section, member: Member, seeds: BTreeSet<IpAddr>) -> Self {
        Self {
            loaded: Loaded::new(&mounted.revision, &mounted.config),
            fulfilled: LastRequest::done(mounted.request.as_ref().filter(|it| restart::batch(it).is_some())),
            is_due_to_stop: false,
            dialer: Dialer { conf: Arc::new(conf), mounted },
            member,
            networks: Networks::new(),
            seeds,
            coordinator: Coordinator::default(),
            drift: Drift::default(),
            drain: Drain::default(),
            factor_change: FactorChange::default(),
            usage: BTreeMap::new(),
            counts: None,
            warnings: Vec::new(),
            stable_stop: None,
            tidied: String::new(),
            acted_on: String::new(),
            started: clock::now(),
            has_answered: false,
        }
    }

    /// The revision that the server has loaded, or is loading.
    pub fn revision(&self) -> &str {
        &self.loaded.revision
    }

    /// One round of asking and tending. Fails if our own server does not answer.
    pub async fn observe(&mut self, env: &Environment, nodes: &mut Nodes) -> Result<Report> {
        let dialer = self.dialer.clone();
        let bundle = &dialer.mounted.bundle;
        let [build, edition] = nodes.own().info(&dialer, ["build", "edition"]).await?;
        self.has_answered = true;
        if nodes.own().is_stranger {
            access::enrol(&dialer, env.address).await?;
        }
        let asked = self.fulfilled.pending(dialer.mounted.request.as_ref()).and_then(restart::batch);
        // The configuration that comes with a request is for the next server.
        if asked.is_none() {
            self.loaded.follow(&dialer, nodes).await?;
        }
        let overridden =
            [self.drain.is_hurrying.then_some(FILL_DELAY), bundle.replication_factors.keys().next().map(|_| FACTOR)];
        self.drift.ensure(&dialer, nodes, &self.loaded.live, &Vec::from_iter(overridden.into_iter().flatten())).await?;

        let ClusterState { figures, seen, node, mut obstacle } = self.query_cluster(env, nodes).await?;
        self.counts = seen.get(&env.pod).map(|own| Counts { records: own.objects, migrating: own.migrating });
        self.reseed(nodes).await?;
        self.drain.hurry(&dialer, nodes, obstacle.is_none()).await?;
        let listed = bundle.members.iter().find(|member| member.pod == env.pod).unwrap_or(&self.member);
        let has_handed_over = self.drain.ensure(&dialer, nodes, listed, &figures).await?;
        if node.coordinator {
            let is_complete = obstacle.is_none() && seen.len() == bundle.members.len();
            let changing = self.factor_change.advance(&dialer, nodes, is_complete).await;
            obstacle = obstacle.or(changing);
        }
        obstacle = obstacle.or_else(|| replication_factor::pending(&bundle.replication_factors, &figures));
        if obstacle.is_none() {
            obstacle = self.coordinator.ensure_rosters(&dialer, nodes, &node).await?;
        }
        if obstacle.is_none() && self.tidied != node.key {
            nodes.own().info(&dialer, ["services-alumni-reset"]).await?;
            self.tidied.clone_from(&node.key);
        }
        if self.coordinator.ensure_access(&dialer, env.address, &node) {
            self.acted_on.clone_from(&bundle.digest);
        } else if self.acted_on == bundle.digest {
            // It has just become the coordinator.
            self.acted_on.clear();
        }

        let mut pending_restart = self.loaded.pending_restart.clone();
        pending_restart.extend(self.has_moved(env).then(|| "access addresses".into()));
        let refusal = self.loaded.refusal().map(|message| Problem::new(reason::CONFIG_REFUSED, message));
        let stable = obstacle.is_none();
        if let Some(batch) = asked {
            match self.can_start(env) {
                Ok(()) => self.is_due_to_stop = restart::is_spared(batch, &bundle.members, &seen, stable),
                Err(error) => obstacle = Some(Problem::new(WAITING, error.to_string())),
            }
        }
        let usage = |(name, reply): (&String, &String)| (name.clone(), usage::read(reply, self.usage.get(name)));
        self.usage = figures.iter().map(usage).collect();
        let deletes = usage::non_durable_deletes(&dialer.conf, &figures).filter(|_| edition == COMMUNITY);
        Ok(Report {
            warnings: self.warnings.iter().cloned().chain(self.drift.warning.clone()).chain(deletes).collect(),
            answer: self.fulfilled.answer(),
            role: Role::Standby,
            bundle: self.acted_on.clone(),
            config: self.loaded.revision.clone(),
            pending_restart,
            problem: refusal.or_else(|| self.coordinator.problem()),
            node: Some(Node {
                build,
                edition,
                stable,
                restartable: true,
                drained: has_handed_over && stable,
                namespaces: self.usage.clone(),
                networks: self.networks.clone(),
                ..node
            }),
            activity: obstacle,
            ..Report::default()
        })
    }

    async fn query_cluster(&mut self, env: &Environment, nodes: &mut Nodes) -> Result<ClusterState> {
        self.stable_stop = None;
        let (dialer, at, mut figures) = (&self.dialer, Timestamp::now(), BTreeMap::new());
        // First, so that a quiesce in them is older than the migrations that are seen next.
        for namespace in dialer.conf.all("namespace") {
            let [reply] = nodes.own().info(dialer, [&format!("namespace/{}", namespace.name)]).await?;
            figures.insert(namespace.name.clone(), reply);
        }
        let mut seen = nodes.query_others(dialer).await;
        seen.insert(env.pod.clone(), nodes.query_own(dialer, &self.member).await?);
        let listed = &dialer.mounted.bundle.members;
        let expected = stability::expected(listed, &seen);
        let (node, obstacle) = stability::evaluate(&env.pod, &expected, &seen);
        let obstacle = obstacle.or_else(|| stability::lone_copy(&figures).filter(|_| expected.len() < listed.len()));
        self.stable_stop = obstacle.is_none().then(|| StableStop::new(at, &env.pod, &seen, &figures));
        Ok(ClusterState { figures, seen, node, obstacle })
    }

    /// Brings `stable_stop` up to date for a stop that is about to happen.
    pub async fn observe_before_stop(&mut self, env: &Environment, nodes: &mut Nodes) -> Result<()> {
        self.query_cluster(env, nodes).await?;
        if let Some(wait) = self.stable_stop.as_ref().map(StableStop::time_until_valid).filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
            self.query_cluster(env, nodes).await?;
        }
        Ok(())
    }

    /// Fails while a new server would have to wait for the operator.
    fn can_start(&self, env: &Environment) -> Result<()> {
        let Mounted { bundle, config, .. } = &*self.dialer.mounted;
        let member = bundle.members.iter().find(|member| member.pod == env.pod).unwrap_or(&self.member);
        env.fill(&config.text, member).map(drop)
    }

    /// The server would now be started with other values for its placeholders.
    fn has_moved(&self, env: &Environment) -> bool {
        let Mounted { bundle, config, .. } = &*self.dialer.mounted;
        let fill = |member| env.fill(&config.text, member).ok();
        let now = bundle.members.iter().find(|member| member.pod == env.pod).filter(|now| **now != self.member);
        now.and_then(fill).zip(fill(&self.member)).is_some_and(|(now, then)| now != then)
    }

    /// Keeps the server's seeds at the members' present addresses.
    async fn reseed(&mut self, nodes: &mut Nodes) -> Result<()> {
        let wanted = nodes.seeds();
        for (port, tls) in self.dialer.conf.heartbeat_ports() {
            let suffix = if tls { ";tls=true" } else { "" };
            let added = wanted.difference(&self.seeds).map(|seed| format!("tip:host={seed};port={port}{suffix}"));
            let gone = self.seeds.difference(&wanted).map(|seed| SocketAddr::new(*seed, port));
            let commands: Vec<_> = added.chain(gone.map(|seed| format!("tip-clear:host-port-list={seed}"))).collect();
            for command in commands {
                // Either is refused when it is already so.
                nodes.own().info(&self.dialer, [&command]).await?;
            }
        }
        self.seeds = wanted;
        Ok(())
    }
}

//! Starts the server, starts it again when it ends, and speaks for the pod.
//!
//! It stops a running server only at the pod's end or when the operator asks, as only the operator can hold off drains.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::aerospike::reason::WAITING;
use holdfast_protocol::{Capability, LiveStatus, Problem, Report, reason};
use jiff::Timestamp;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::sleep;

use super::cold_start::{self, Doubt, StableStop};
use super::conf::{self, Section};
use super::dial::{self, Dialer};
use super::first_use::{Claims, Volumes};
use super::nodes::Nodes;
use super::running::Running;
use super::{Environment, Mounted, Mounts, quiesce, replication_factor, reuse};
use crate::backoff::CrashBackoff;
use crate::child::Child;
use crate::{clock, files};

const STARTING: &str = "Starting";
const BUSY_POLL: Duration = Duration::from_millis(400);
const RESTING_POLL: Duration = Duration::from_secs(1);
/// Every agent asks every node, so large clusters ask less often.
const POLL_PER_MEMBER: Duration = Duration::from_millis(20);
const REVIEW_EVERY: Duration = Duration::from_secs(10);
/// A server that listens, and has let the agent in for none of this time, has a problem.
const UNREACHABLE_AFTER: Duration = Duration::from_secs(15);
/// Reading a large device takes hours, during which the last failure is old news.
const PAST_FAILURE_AFTER: Duration = Duration::from_secs(60);
/// A clean stop writes out what the server has buffered. The pod's grace period is the real limit.
const STOP_TIMEOUT: Duration = Duration::from_secs(3600);
/// No grace period ends a stop inside the pod.
const RESTART_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a start waits for a node's answer, before it keeps what `cold-start-empty` would erase.
const PEER_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Supervisor<C> {
    env: Environment,
    mounts: Mounts,
    volumes: Volumes<C>,
    nodes: Nodes,
    live: watch::Sender<LiveStatus>,
    /// For the metrics.
    dialer: watch::Sender<Option<Dialer>>,
    server: Option<(Child, Running)>,
    /// Its problem is reported until a server answers, or the revision changes.
    backoff: CrashBackoff,
    failed_revision: String,
    /// The last revision on which a server has answered.
    proved: String,
    reached: Duration,
    reviewed: Duration,
    /// Since when this start has waited for another node.
    asking_since: Option<Duration>,
}

impl<C: Claims> Supervisor<C> {
    pub fn new(
        env: Environment,
        mounts: Mounts,
        volumes: Volumes<C>,
        live: watch::Sender<LiveStatus>,
        dialer: watch::Sender<Option<Dialer>>,
    ) -> Self {
        Self {
            nodes: Nodes::new(&env.pod, env.address),
            env,
            mounts,
            volumes,
            live,
            dialer,
            server: None,
            backoff: CrashBackoff::default(),
            failed_revision: String::new(),
            proved: String::new(),
            reached: clock::now(),
            reviewed: clock::now(),
            asking_since: None,
        }
    }

    pub async fn run(mut self, termination: impl Future<Output = ()>) {
        tokio::select! {
            () = termination => {}
            () = self.supervise() => {}
        }
        self.stop("the pod is ending", STOP_TIMEOUT).await;
    }

    async fn stop(&mut self, why: &str, time_limit: Duration) {
        tracing::info!("stopping: {why}");
        self.publish(waiting("Stopping", why));
        // It stays in place meanwhile, as the pod's end may cut a restart short, and must not kill it.
        if let Some((child, running)) = &mut self.server {
            if running.has_answered {
                if has_stores(running) && running.observe_before_stop(&self.env, &mut self.nodes).await.is_ok() {
                    record_stop(running, &self.env);
                }
                quiesce::hand_over(&running.dialer, &mut self.nodes).await;
            }
            child.stop(time_limit).await;
        }
        self.server = None;
    }

    async fn supervise(&mut self) {
        loop {
            let mounted = self.mounts.borrow_and_update().clone();
            let report = if self.server.is_some() { self.watch(&mounted).await } else { self.start(&mounted).await };
            if self.server.as_ref().is_some_and(|(_, running)| running.is_due_to_stop) {
                self.stop("the server is restarting inside its pod", RESTART_TIMEOUT).await;
                continue;
            }
            self.publish(report);
            self.dialer.send_replace(self.server.as_ref().map(|(_, running)| running.dialer.clone()));
            if clock::since(self.reviewed) > REVIEW_EVERY {
                self.volumes.review(&mounted.config.volumes).await;
                self.reviewed = clock::now();
            }
            let pause = if self.live.borrow().ready { RESTING_POLL } else { BUSY_POLL };
            let ended = async {
                match &mut self.server {
                    Some((child, _)) => child.ended().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = sleep(pause.max(POLL_PER_MEMBER * mounted.bundle.members.len() as u32)) => {}
                Ok(()) = self.mounts.changed() => {}
                () = ended => {}
            }
        }
    }

    async fn watch(&mut self, mounted: &Arc<Mounted>) -> Report {
        let Some((child, running)) = &mut self.server else { return Report::default() };
        running.dialer.mounted = mounted.clone();
        let outcome = tokio::select! {
            biased;
            () = child.ended() => None,
            outcome = running.observe(&self.env, &mut self.nodes) => Some(outcome),
        };
        let revision = running.revision().to_owned();
        match outcome {
            Some(Ok(mut report)) => {
                if let Err(error) = cold_start::forget(&cold_start::record_path(&mounted.config, &self.env.tools)) {
                    report.warnings.push(Problem::new(reason::SERVER_FAILED, format!("{error:#}")));
                }
                (self.backoff.problem, self.proved, self.reached) = (None, revision, clock::now());
                report
            }
            Some(Err(error)) if dial::is_closed(&error) => {
                self.reached = clock::now();
                self.backoff.problem.take_if(|_| clock::since(running.started) > PAST_FAILURE_AFTER);
                starting()
            }
            Some(Err(error)) => {
                let message = format!("the agent cannot reach its server: {error:#}");
                let is_lasting = clock::since(self.reached) > UNREACHABLE_AFTER;
                let problem = is_lasting.then(|| Problem::new(reason::SERVER_FAILED, &message));
                Report { problem, ..waiting("Unreachable", &message) }
            }
            None => {
                let exit = child.failure().await;
                let has_crashed = exit.as_ref().is_some_and(|exit| exit.cause.is_none());
                let is_refusal = !running.has_answered && revision != self.proved && !has_crashed;
                let message = exit.map(|exit| exit.to_string()).unwrap_or_default();
                let reason = if is_refusal { reason::CONFIG_REFUSED } else { reason::SERVER_FAILED };
                if has_stores(running) {
                    record_stop(running, &self.env);
                }
                self.server = None;
                self.fail(&revision, Problem::new(reason, message))
            }
        }
    }

    async fn start(&mut self, mounted: &Arc<Mounted>) -> Report {
        if self.backoff.problem.take_if(|_| self.failed_revision != mounted.revision).is_some() {
            self.backoff.reset();
        }
        if !self.backoff.is_due(clock::now()) {
            return Report::default();
        }
        let Some(member) = mounted.bundle.members.iter().find(|member| member.pod == self.env.pod) else {
            return waiting(WAITING, "the operator has yet to list this pod as a member");
        };
        // A copy of the pod and its Secret, as a restore into another namespace makes, would join the original cluster.
        if let Some(theirs) = member.namespace().filter(|theirs| *theirs != self.env.namespace) {
            let message = format!(
                "the list of members is that of a cluster in the namespace {theirs}; the operator writes this one's once \
                 the AerospikeCluster is here too"
            );
            return waiting(WAITING, &message);
        }
        let text = match self.env.fill(&mounted.config.text, member) {
            Ok(text) => text,
            Err(error) => return waiting(WAITING, &error.to_string()),
        };
        for volume in &mounted.config.volumes {
            let (live, name) = (self.live.clone(), volume.name.clone());
            let progress = move |percent: u64| {
                let activity = Some(Problem::new("Clearing", format!("volume {name}: {}%", percent / 10 * 10)));
                live.send_if_modified(|it| std::mem::replace(&mut it.report.activity, activity.clone()) != activity);
                Ok(())
            };
            let prepared = async {
                self.volumes.prepare(volume, progress.clone()).await?;
                self.volumes.assign(volume, &reuse::stores_on(volume, &mounted.config), progress).await
            };
            if let Err(error) = prepared.await {
                return self.fail(&mounted.revision, Problem::new(reason::INITIALIZATION_FAILED, format!("{error:#}")));
            }
        }
        self.nodes.locate(&mounted.bundle.members).await;
        let conf = Section::parse(&text);
        let doubts = self.doubts(&conf, mounted).await;
        if let Some((_, Doubt::Silent(pod))) = doubts.iter().find(|(_, doubt)| matches!(doubt, Doubt::Silent(_)))
            && clock::since(*self.asking_since.get_or_insert_with(clock::now)) < PEER_TIMEOUT
        {
            return waiting(STARTING, &format!("asking {pod} whether this node may start empty"));
        }
        self.asking_since = None;
        let text = cold_start::keeping(&text, &Vec::from_iter(doubts.iter().map(|(namespace, _)| &**namespace)));
        let dialer = Dialer { conf: Arc::new(conf.clone()), mounted: mounted.clone() };
        let text = replication_factor::for_start(&dialer, &mut self.nodes, text).await;
        let seeds = self.nodes.seeds();
        match self.launch(&conf, &conf::seeded(&text, &conf, &seeds)) {
            Ok(child) => {
                let mut running = Running::new(mounted.clone(), conf, member.clone(), seeds);
                running.networks = self.env.networks(&mounted.config.text).unwrap_or_default();
                running.warnings.extend(doubts.first().map(|(namespace, doubt)| doubt.warning(namespace)));
                self.server = Some((child, running));
                self.reached = clock::now();
                starting()
            }
            Err(error) => self.fail(&mounted.revision, Problem::new(reason::SERVER_FAILED, format!("{error:#}"))),
        }
    }

    /// The namespaces that must not start empty, although they are set to.
    async fn doubts(&mut self, conf: &Section, mounted: &Arc<Mounted>) -> Vec<(String, Doubt)> {
        let namespaces = cold_start::at_stake(conf, &mounted.config);
        if namespaces.is_empty() {
            return Vec::new();
        }
        let stop = StableStop::read(&cold_start::record_path(&mounted.config, &self.env.tools));
        let seen = self.nodes.query_others(&Dialer { conf: Arc::new(conf.clone()), mounted: mounted.clone() }).await;
        let doubt = |name: &str| Some((name.into(), cold_start::doubt(stop.as_ref(), name, &seen, Timestamp::now())?));
        namespaces.into_iter().filter_map(doubt).collect()
    }

    fn launch(&self, conf: &Section, text: &str) -> Result<Child> {
        for directory in conf.directories() {
            std::fs::create_dir_all(&directory).with_context(|| format!("making {}", directory.display()))?;
        }
        let file = self.env.tools.join("aerospike.conf");
        files::update(&file, text)?;
        let mut command = Command::new(&self.env.server[0]);
        command.args(&self.env.server[1..]).arg("--foreground").arg("--config-file").arg(file);
        Child::start(command, conf::error_message, &[])
    }

    fn fail(&mut self, revision: &str, problem: Problem) -> Report {
        self.failed_revision = revision.into();
        self.backoff.fail(clock::now(), problem);
        Report::default()
    }

    fn publish(&self, mut report: Report) {
        let mounted = self.mounts.borrow().clone();
        let failure = self.backoff.problem.clone().filter(|_| self.failed_revision == mounted.revision);
        // Otherwise each new attempt would be two writes.
        report.activity.take_if(|activity| failure.is_some() && activity.reason == STARTING);
        report.problem = match (failure.or(report.problem.take()), self.volumes.doubt(&mounted.config.volumes)) {
            (Some(problem), Some(doubt)) => {
                Some(Problem { message: format!("{}; {}", problem.message, doubt.message), ..problem })
            }
            (problem, doubt) => problem.or(doubt).or_else(|| self.volumes.unused_files(&mounted.config.volumes)),
        };
        report.agent_version = crate::VERSION.into();
        report.capabilities = vec![
            Capability::SafeScaleIn,
            Capability::GuardedColdStart,
            Capability::ReplicationFactor,
            Capability::IgnoredMembers,
        ];
        let (has_joined, ready) = report.node.as_ref().map_or((false, false), |node| (node.size > 0, node.stable));
        let counts = report.node.as_ref().and(self.server.as_ref()).and_then(|(_, running)| running.counts);
        self.live.send_if_modified(|live| {
            report.epoch = live.report.epoch.max(has_joined.into());
            let status = LiveStatus { report, ready, counts, ..LiveStatus::default() };
            let is_changed = *live != status;
            *live = status;
            is_changed
        });
    }
}

fn has_stores(running: &Running) -> bool {
    !running.dialer.mounted.config.stores().is_empty()
}

/// Also without `cold-start-empty`, which the edit behind this stop may be adding.
fn record_stop(running: &Running, env: &Environment) {
    let path = cold_start::record_path(&running.dialer.mounted.config, &env.tools);
    if let Some(Err(error)) = running.stable_stop.as_ref().map(|stop| stop.write(&path)) {
        tracing::warn!("the next start will keep this node's records: {error:#}");
    }
}

fn waiting(reason: &str, message: &str) -> Report {
    Report { activity: Some(Problem::new(reason, message)), ..Report::default() }
}

fn starting() -> Report {
    waiting(STARTING, "the server is starting, and reads its data first")
}

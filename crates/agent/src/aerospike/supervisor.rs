//! Starts the server, starts it again when it ends, and speaks for the pod.
//!
//! It stops a running server only at the pod's end or when the operator asks, as only the operator can hold off drains.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::aerospike::reason::WAITING;
use holdfast_protocol::{LiveStatus, Problem, Report, reason};
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::sleep;

use super::conf::{self, Section};
use super::dial::{self, Dialer};
use super::first_use::{Claims, Volumes};
use super::nodes::Nodes;
use super::running::Running;
use super::{Mounted, Mounts, Place, quiesce, reuse};
use crate::child::{Backoff, Child};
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
const STOP_PATIENCE: Duration = Duration::from_secs(3600);
/// No grace period ends a stop inside the pod.
const RESTART_PATIENCE: Duration = Duration::from_secs(600);

pub struct Supervisor<C> {
    place: Place,
    mounts: Mounts,
    volumes: Volumes<C>,
    nodes: Nodes,
    live: watch::Sender<LiveStatus>,
    /// For the metrics.
    dialer: watch::Sender<Option<Dialer>>,
    server: Option<(Child, Running)>,
    backoff: Backoff,
    /// The revision that last failed, and why. It is reported until a server answers.
    failure: Option<(String, Problem)>,
    /// The last revision on which a server has answered.
    proved: String,
    reached: Duration,
    reviewed: Duration,
}

impl<C: Claims> Supervisor<C> {
    pub fn new(
        place: Place,
        mounts: Mounts,
        volumes: Volumes<C>,
        live: watch::Sender<LiveStatus>,
        dialer: watch::Sender<Option<Dialer>>,
    ) -> Self {
        Self {
            nodes: Nodes::new(&place.pod, place.address),
            place,
            mounts,
            volumes,
            live,
            dialer,
            server: None,
            backoff: Backoff::default(),
            failure: None,
            proved: String::new(),
            reached: clock::now(),
            reviewed: clock::now(),
        }
    }

    pub async fn run(mut self, termination: impl Future<Output = ()>) {
        tokio::select! {
            () = termination => {}
            () = self.supervise() => {}
        }
        self.stop("the pod is ending", STOP_PATIENCE).await;
    }

    async fn stop(&mut self, why: &str, patience: Duration) {
        tracing::info!("stopping: {why}");
        self.publish(waiting("Stopping", why));
        // It stays in place meanwhile, as the pod's end may cut a restart short, and must not kill it.
        if let Some((child, running)) = &mut self.server {
            if running.has_answered {
                quiesce::hand_over(&running.dialer, &mut self.nodes).await;
            }
            child.stop(patience).await;
        }
        self.server = None;
    }

    async fn supervise(&mut self) {
        loop {
            let mounted = self.mounts.borrow_and_update().clone();
            let report = if self.server.is_some() { self.watch(&mounted).await } else { self.start(&mounted).await };
            if self.server.as_ref().is_some_and(|(_, running)| running.is_due_to_stop) {
                self.stop("the server is restarting inside its pod", RESTART_PATIENCE).await;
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
            outcome = running.look(&self.place, &mut self.nodes) => Some(outcome),
        };
        let revision = running.revision().to_owned();
        match outcome {
            Some(Ok(report)) => {
                (self.failure, self.proved, self.reached) = (None, revision, clock::now());
                report
            }
            Some(Err(error)) if dial::is_closed(&error) => {
                self.reached = clock::now();
                self.failure.take_if(|_| clock::since(running.started) > PAST_FAILURE_AFTER);
                starting()
            }
            Some(Err(error)) => {
                let message = format!("the agent cannot reach its server: {error:#}");
                let is_lasting = clock::since(self.reached) > UNREACHABLE_AFTER;
                let problem = is_lasting.then(|| Problem::new(reason::SERVER_FAILED, &message));
                Report { problem, ..waiting("Unreachable", &message) }
            }
            None => {
                let message = child.failure().await.unwrap_or_default();
                // Without a word from the server, it was killed or it crashed.
                let is_refusal = !running.has_answered && revision != self.proved && !message.starts_with("it ended");
                let reason = if is_refusal { reason::CONFIG_REFUSED } else { reason::SERVER_FAILED };
                self.server = None;
                self.fail(&revision, Problem::new(reason, message))
            }
        }
    }

    async fn start(&mut self, mounted: &Arc<Mounted>) -> Report {
        if self.failure.take_if(|(revision, _)| *revision != mounted.revision).is_some() {
            self.backoff = Backoff::default();
        }
        if !self.backoff.is_due() {
            return Report::default();
        }
        let Some(member) = mounted.bundle.members.iter().find(|member| member.pod == self.place.pod) else {
            return waiting(WAITING, "the operator has yet to list this pod as a member");
        };
        let text = match conf::fill(&mounted.config.text, member, self.place.address, self.place.host) {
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
        let (conf, seeds) = (Section::parse(&text), self.nodes.seeds());
        match self.launch(&conf, &conf::seeded(&text, &conf, &seeds)) {
            Ok(child) => {
                self.server = Some((child, Running::new(mounted.clone(), conf, member.clone(), seeds)));
                self.reached = clock::now();
                starting()
            }
            Err(error) => self.fail(&mounted.revision, Problem::new(reason::SERVER_FAILED, format!("{error:#}"))),
        }
    }

    fn launch(&self, conf: &Section, text: &str) -> Result<Child> {
        for directory in conf.directories() {
            std::fs::create_dir_all(&directory).with_context(|| format!("making {}", directory.display()))?;
        }
        let file = self.place.tools.join("aerospike.conf");
        files::update(&file, text)?;
        let mut command = Command::new(&self.place.server[0]);
        command.args(&self.place.server[1..]).arg("--foreground").arg("--config-file").arg(file);
        Child::start(command, conf::complaint, &[])
    }

    fn fail(&mut self, revision: &str, problem: Problem) -> Report {
        tracing::warn!("{}: {}", problem.reason, problem.message);
        self.failure = Some((revision.into(), problem));
        self.backoff.fail();
        Report::default()
    }

    fn publish(&self, mut report: Report) {
        let mounted = self.mounts.borrow().clone();
        let failure = self.failure.clone().filter(|(failed, _)| *failed == mounted.revision).map(|(_, why)| why);
        // Otherwise each new attempt would be two writes.
        report.activity.take_if(|activity| failure.is_some() && activity.reason == STARTING);
        report.problem = match (failure.or(report.problem.take()), self.volumes.doubt(&mounted.config.volumes)) {
            (Some(problem), Some(doubt)) => {
                Some(Problem { message: format!("{}; {}", problem.message, doubt.message), ..problem })
            }
            (problem, doubt) => problem.or(doubt).or_else(|| self.volumes.unused_files(&mounted.config.volumes)),
        };
        report.agent_version = crate::VERSION.into();
        let (has_joined, ready) = report.node.as_ref().map_or((false, false), |node| (node.size > 0, node.stable));
        self.live.send_if_modified(|live| {
            report.epoch = live.report.epoch.max(has_joined.into());
            let status = LiveStatus { report, ready, ..LiveStatus::default() };
            let is_changed = *live != status;
            *live = status;
            is_changed
        });
    }
}

fn waiting(reason: &str, message: &str) -> Report {
    Report { activity: Some(Problem::new(reason, message)), ..Report::default() }
}

fn starting() -> Report {
    waiting(STARTING, "the server is starting, and reads its data first")
}

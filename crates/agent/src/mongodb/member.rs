//! The agent's loop: keep the server running, look at it, start what is due, and report.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use holdfast_protocol::mongodb::SetReport;
use holdfast_protocol::mongodb::reason::CHANGE_REFUSED;
use holdfast_protocol::{LiveStatus, Problem, reason};
use tokio::sync::watch;

use super::backup::{BackupSource, Restorer};
use super::job::Job;
use super::requests::{self, RequestWork};
use super::running::Running;
use super::server::Server;
use super::session::Session;
use super::state::{Rebuild, StateStore};
use super::tasks::{Inputs, Tasks};
use super::view::State;
use super::{Environment, Mounted, Mounts, data, exporter, report};
use crate::backoff::CrashBackoff;
use crate::backup::Handle;
use crate::clock;
use crate::volume::Usage;

const AT_REST: Duration = Duration::from_secs(1);
const BUSY_POLL: Duration = Duration::from_millis(150);
/// One change tends to follow another.
const BUSY_FOR: Duration = Duration::from_secs(5);
const KEPT_HANDOVERS: usize = 10;

pub struct Links {
    pub mounts: Mounts,
    pub live: watch::Sender<LiveStatus>,
    /// For metrics and backups.
    pub session: watch::Sender<Option<Session>>,
    pub backups: Handle,
    pub source: BackupSource,
}

struct Member {
    env: Environment,
    pod: String,
    links: Links,
    mounted: Arc<Mounted>,
    /// Absent until the volume can be used.
    state_store: Option<StateStore>,
    running: Option<Running>,
    /// Its problem says why the last server ended or did not start, until one answers.
    backoff: CrashBackoff,
    tasks: Tasks,
    restorer: Restorer,
    request_job: Option<Job<Result<String>>>,
    /// The host of the last primary that this agent saw.
    last_primary: Option<String>,
    /// The digest of the last bundle that this member's own server was brought in line with.
    applied: String,
    metrics_error: Option<String>,
    usage: Usage,
    last_change: Duration,
}

/// Ends once `termination` has come and the server has stopped.
pub async fn run(env: Environment, pod: String, links: Links, termination: impl Future<Output = ()>) {
    let (mut mounts, mounted) = (links.mounts.clone(), links.mounts.borrow().clone());
    let mut member = Member {
        env,
        pod,
        links,
        metrics_error: exporter::tls_error(&mounted.bundle),
        mounted,
        state_store: None,
        running: None,
        backoff: CrashBackoff::default(),
        tasks: Tasks::default(),
        restorer: Restorer::default(),
        request_job: None,
        last_primary: None,
        applied: String::new(),
        usage: Usage::default(),
        last_change: clock::now(),
    };
    let mut termination = pin!(termination);
    loop {
        member.step().await;
        let is_busy = clock::since(member.last_change) < BUSY_FOR || member.request_job.is_some();
        tokio::select! {
            biased;
            () = &mut termination => break,
            Ok(()) = mounts.changed() => member.take(mounts.borrow_and_update().clone()),
            () = tokio::time::sleep(if is_busy { BUSY_POLL } else { AT_REST }) => {}
        }
    }
    member.restorer.abandon();
    member.stop().await;
    member.publish(Some(Problem::new("Stopped", "its pod is ending")));
}

impl Member {
    fn take(&mut self, mounted: Arc<Mounted>) {
        // It may repair what the server failed on.
        self.backoff.reset();
        self.last_change = clock::now();
        self.metrics_error = exporter::tls_error(&mounted.bundle);
        self.mounted = mounted;
    }

    async fn step(&mut self) {
        if let Err(error) = self.supervise().await {
            self.backoff.fail(clock::now(), Problem::new(reason::SERVER_FAILED, format!("{error:#}")));
        }
        let is_applied = match &mut self.running {
            Some(running) => running.observe(&self.env, &self.mounted.bundle).await,
            None => true,
        };
        if is_applied {
            self.applied.clone_from(&self.mounted.bundle.digest);
        }
        self.links.session.send_replace(self.running.as_ref().and_then(Running::session));
        if let Err(error) = self.act() {
            tracing::error!("{error:#}");
        }
        self.publish(None);
    }

    fn own(&self) -> Option<&holdfast_protocol::mongodb::Member> {
        self.mounted.bundle.members.iter().find(|member| member.pod == self.pod)
    }

    fn is_disabled(&self) -> bool {
        self.own().is_some_and(|own| own.disabled)
    }

    fn rebuild(&self) -> Option<Rebuild> {
        self.state_store.as_ref()?.get().rebuild
    }

    async fn supervise(&mut self) -> Result<()> {
        if let Some(running) = &mut self.running
            && let Some(failure) = running.server.failure().await
        {
            self.forget_server();
            return Err(anyhow!(failure));
        }
        self.restorer.follow(&self.mounted.bundle.backups);
        if self.is_disabled() || self.rebuild() == Some(Rebuild::Emptying) {
            self.restorer.abandon();
            self.stop().await;
        } else if self.restorer.needs_volume() {
            self.stop().await;
            self.restorer.build(&self.env, &self.mounted);
            return Ok(());
        }
        if self.running.is_some() || !self.backoff.is_due(clock::now()) {
            return Ok(());
        }
        let directory = PathBuf::from(&self.mounted.config.data_dir);
        let state_store = match &mut self.state_store {
            Some(state_store) => state_store,
            slot => slot.insert(StateStore::open(Path::new(&directory))?),
        };
        if state_store.get().rebuild == Some(Rebuild::Emptying) {
            tracing::warn!("emptying {} for a fresh copy", directory.display());
            tokio::task::spawn_blocking(move || data::empty(&directory)).await??;
            state_store.change(|stored| stored.rebuild = Some(Rebuild::Copying))?;
            self.backoff.problem = None;
        }
        if self.is_disabled() {
            self.backoff.problem = None;
        } else {
            self.links.source.set_stopping(false);
            self.running = Some(Running::new(Server::start(&self.env, self.mounted.clone()).await?));
        }
        Ok(())
    }

    async fn stop(&mut self) {
        // Nothing of this agent's may change the configuration while the server hands over.
        (self.tasks, self.request_job) = (Tasks::default(), None);
        if let Some(running) = &self.running {
            self.links.source.set_stopping(true);
            // The successor may be stopping too, or there may be none.
            self.links.backups.flush().await;
            running.hand_over().await;
            self.links.backups.flush().await;
        }
        if let Some(running) = self.forget_server() {
            self.publish(Some(Problem::new("Stopping", "its server is shutting down")));
            running.stop().await;
        }
    }

    fn forget_server(&mut self) -> Option<Running> {
        (self.tasks, self.request_job) = (Tasks::default(), None);
        self.links.session.send_replace(None);
        self.running.take()
    }

    fn act(&mut self) -> Result<()> {
        let is_disabled = self.is_disabled();
        let Some(state_store) = &mut self.state_store else { return Ok(()) };
        let is_founded = self.mounted.bundle.founded || self.last_primary.is_some();
        let inputs = self.running.as_ref().and_then(|running| running.inputs(&self.mounted, &self.pod, is_founded));
        if inputs.is_some() {
            self.backoff.problem = None;
        }
        let is_ready = self.running.as_ref().is_some_and(Running::is_ready);
        let is_open = state_store.get().request.is_running();
        let verdict = match (Job::collect(&mut self.request_job), state_store.get().rebuild) {
            (Some(verdict), _) => Some(verdict),
            (None, Some(Rebuild::Copying)) if is_ready => Some(Ok(format!("{} has a fresh copy", self.pod))),
            (None, None) if is_open && self.request_job.is_none() => Some(Err(anyhow!("the server stopped meanwhile"))),
            _ => None,
        };
        if let Some(verdict) = verdict {
            conclude(state_store, verdict)?;
        }

        // A server that is starting, or slow for a moment, is waited for.
        let is_hopeless =
            self.backoff.problem.is_some() || self.running.as_ref().is_none_or(|it| it.silence().is_some());
        let is_free = self.request_job.is_none() && state_store.get().rebuild != Some(Rebuild::Emptying);
        let request = state_store.get().request.pending(self.mounted.request.as_ref());
        let is_awaited = request.is_some();
        if let Some(request) = request
            && (inputs.is_some() || is_hopeless)
            && is_free
            && !self.tasks.is_reconfiguring()
        {
            state_store.change(|stored| {
                stored.request.accept(request);
                stored.rebuild = None;
            })?;
            match requests::begin(&request.action, inputs.as_ref()) {
                _ if is_disabled => conclude(state_store, Err(anyhow!("{} is disabled", self.pod)))?,
                Ok(RequestWork::Job(job)) => self.request_job = Some(job),
                Ok(RequestWork::Rebuild) => {
                    state_store.change(|stored| stored.rebuild = Some(Rebuild::Emptying))?;
                    self.backoff.reset();
                }
                Err(refusal) => conclude(state_store, Err(refusal))?,
            }
        }

        let Some(inputs) = &inputs else { return Ok(()) };
        let may_initiate = self.restorer.ensure(inputs);
        self.tasks.ensure(&self.env, inputs, is_awaited || self.request_job.is_some(), may_initiate);
        note_primary(inputs, &mut self.last_primary, state_store)
    }

    fn publish(&mut self, activity: Option<Problem>) {
        let Mounted { bundle, config, .. } = &*self.mounted;
        let mut status = self.running.as_ref().map(|it| it.status(&self.mounted, &self.pod)).unwrap_or_default();
        self.usage.measure(&config.data_dir);
        (status.volume_used_bytes, status.volume_bytes) = (self.usage.used, self.usage.size());
        self.links.backups.add_to(&mut status);

        let report = &mut status.report;
        (report.agent_version, report.volume) = (crate::VERSION.into(), self.usage.state);
        report.volume_size = self.usage.crowded_size();
        report.passive = self.own().is_some_and(|own| own.arbiter || !own.votes || own.priority <= 0.0);
        let waits_to_lead = report.role == holdfast_protocol::Role::Primary && self.tasks.led != bundle.digest;
        report.bundle.clone_from(if waits_to_lead { &self.tasks.led } else { &self.applied });
        if let Some(stored) = self.state_store.as_ref().map(StateStore::get) {
            (report.answer, report.handovers) = (stored.request.answer(), stored.handovers.clone());
        }
        let own = SetReport { cut: self.running.as_ref().and_then(Running::cut), ..self.tasks.report() };
        report.mongodb = (own != SetReport::default()).then(|| Box::new(own));
        let disabled = self.is_disabled().then(|| Problem::new("Disabled", "the manifest keeps its server stopped"));
        let backups = self.restorer.activity().or(self.links.source.activity());
        report.activity = disabled.or(backups).or(activity).or(self.tasks.activity()).or(report.activity.take());
        if let Some(problem) = &self.backoff.problem {
            // Each new attempt would otherwise be a write.
            (report.activity, report.problem) = (None, Some(problem.clone()));
        }
        let metrics = self.metrics_error.as_ref().map(|cause| Problem::new(CHANGE_REFUSED, cause));
        report.problem = report.problem.take().or(self.restorer.problem()).or(self.tasks.problem()).or(metrics);

        if self.links.live.borrow().report != *report {
            self.last_change = clock::now();
        }
        self.links.live.send_replace(status);
    }
}

fn conclude(state_store: &mut StateStore, verdict: Result<String>) -> Result<()> {
    state_store.change(|stored| {
        stored.rebuild = None;
        stored.request.finish(verdict.map_err(|error| format!("{error:#}")));
    })
}

fn note_primary(inputs: &Inputs, last: &mut Option<String>, state_store: &mut StateStore) -> Result<()> {
    let Inputs { view, mounted, .. } = *inputs;
    let former = view.primary().and_then(|primary| last.replace(primary.host.clone()));
    let former = former.filter(|_| view.state == State::Primary);
    let Some(handover) = former.and_then(|former| report::handover(view, &mounted.bundle, &former)) else {
        return Ok(());
    };
    state_store.change(|stored| {
        stored.handovers.push(handover);
        stored.handovers.drain(..stored.handovers.len().saturating_sub(KEPT_HANDOVERS));
    })
}

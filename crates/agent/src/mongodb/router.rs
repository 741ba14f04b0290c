//! The agent's loop for a `mongos`, which holds no data: keep it running, and report.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use holdfast_protocol::mongodb::reason::CHANGE_REFUSED;
use holdfast_protocol::{LiveStatus, Problem, Report, Role, Sensitive, reason};
use mongodb::bson::doc;

use super::member::Links;
use super::server::{Server, router_key};
use super::session::Session;
use super::tls::Tls;
use super::view::State;
use super::{Environment, Mounted, exporter};
use crate::backoff::CrashBackoff;
use crate::clock;

const AT_REST: Duration = Duration::from_secs(1);
const STARTING: Duration = Duration::from_millis(150);
/// A busy router may miss a look.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const TO_STOP: Duration = Duration::from_secs(120);

struct Router {
    env: Environment,
    mounted: Arc<Mounted>,
    server: Option<Server>,
    /// It does not log in, so that readiness does not depend on the config servers.
    probe: Option<Session>,
    /// With the key that it logs in with.
    session: Option<(Session, Sensitive)>,
    answered_at: Option<Duration>,
    backoff: CrashBackoff,
    /// The digest of the last bundle that the server was brought in line with.
    applied: String,
}

/// Ends once `termination` has come and the server has stopped.
pub async fn run(env: Environment, links: Links, termination: impl Future<Output = ()>) {
    let Links { mut mounts, live, session, .. } = links;
    let mounted = mounts.borrow().clone();
    let (backoff, applied) = Default::default();
    let mut router =
        Router { env, mounted, server: None, probe: None, session: None, answered_at: None, backoff, applied };
    let mut termination = pin!(termination);
    loop {
        router.supervise().await;
        router.observe().await;
        session.send_replace(router.session.as_ref().map(|(session, _)| session.clone()));
        live.send_replace(router.status());
        tokio::select! {
            biased;
            () = &mut termination => break,
            Ok(()) = mounts.changed() => {
                router.mounted = mounts.borrow_and_update().clone();
                router.backoff.reset();
            }
            () = tokio::time::sleep(if router.is_ready() { AT_REST } else { STARTING }) => {}
        }
    }
    let activity = Some(Problem::new("Stopping", "its clients are moving to the other routers"));
    live.send_replace(LiveStatus { report: Report { activity, ..Report::default() }, ..LiveStatus::default() });
    if let Some(server) = &mut router.server {
        server.child.stop(TO_STOP).await;
    }
}

impl Router {
    async fn supervise(&mut self) {
        let failure = match &mut self.server {
            Some(server) => server.failure().await,
            None if !self.backoff.is_due(clock::now()) => None,
            None => {
                let started = Server::start(&self.env, self.mounted.clone()).await;
                started.map(|server| self.server = Some(server)).err().map(|error| format!("{error:#}"))
            }
        };
        if let Some(failure) = failure {
            (self.server, self.probe, self.session, self.answered_at) = (None, None, None, None);
            self.backoff.fail(clock::now(), Problem::new(reason::SERVER_FAILED, failure));
        }
    }

    /// It listens only once it has reached the config servers. After that it serves without them too.
    async fn observe(&mut self) {
        let Some(server) = &mut self.server else { return };
        let config = &server.started_with.config;
        let open = |key: Option<&Sensitive>| {
            let opened = Session::open_router(config.port, key, config.tls);
            opened.inspect_err(|error| tracing::warn!("cannot make a client: {error}")).ok()
        };
        if self.probe.is_none() && server.is_listening().await {
            self.probe = open(None);
        }
        let Some(probe) = &self.probe else { return };
        if probe.ask(doc! { "ping": 1 }).await.is_err() {
            return;
        }
        (self.answered_at, self.backoff.problem) = (Some(clock::now()), None);
        let key = router_key(&self.mounted.bundle);
        if self.session.as_ref().is_none_or(|(_, used)| *used != key) {
            self.session = open(Some(&key)).map(|session| (session, key));
        }
        let Some((session, _)) = &self.session else { return };
        server.drift.ensure(session, State::Unconfigured);
        let bundle = &self.mounted.bundle;
        if let Some(tls) = &mut server.tls
            && let Err(error) = tls.apply(&self.env, session, bundle, server.version).await
        {
            return tracing::warn!("cannot change the server's TLS: {error:#}");
        }
        self.applied.clone_from(&bundle.digest);
    }

    fn is_ready(&self) -> bool {
        self.answered_at.is_some_and(|at| clock::since(at) < TRUSTED_FOR)
    }

    fn status(&self) -> LiveStatus {
        let ready = self.is_ready();
        let mut report =
            Report { agent_version: crate::VERSION.into(), bundle: self.applied.clone(), ..Report::default() };
        match &self.server {
            Some(server) if ready => {
                (report.role, report.config) = (Role::Router, server.started_with.revision.clone());
                report.pending_restart = server.pending_restart(&self.mounted);
                report.warnings.extend(server.drift.warning());
                let refusal = server.tls.as_ref().and_then(Tls::refusal);
                let refusal = refusal.or_else(|| exporter::tls_error(&self.mounted.bundle));
                report.problem = refusal.map(|cause| Problem::new(CHANGE_REFUSED, cause));
            }
            _ if self.backoff.problem.is_some() => report.problem.clone_from(&self.backoff.problem),
            _ if self.answered_at.is_some() => {
                report.problem = Some(Problem::new(reason::SERVER_FAILED, "it does not answer"));
            }
            _ => report.activity = Some(Problem::new("Starting", "it waits for the config servers")),
        }
        LiveStatus { report, ready, ..LiveStatus::default() }
    }
}

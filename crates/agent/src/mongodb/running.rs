//! One run of the server, and what has been seen of it.

use std::sync::Arc;
use std::time::Duration;

use holdfast_protocol::mongodb::Bundle;
use holdfast_protocol::mongodb::reason::CHANGE_REFUSED;
use holdfast_protocol::mongodb::sharding::Cut;
use holdfast_protocol::{LiveStatus, Problem, reason};

use super::backup::RestoreOrigin;
use super::health::HealthTracker;
use super::server::Server;
use super::session::{Failure, Session};
use super::tasks::Inputs;
use super::tls::Tls;
use super::view::{State, View};
use super::{Environment, Mounted, report, switchover};
use crate::clock;

/// A busy server may miss a look. After this long without an answer, what it last said no longer counts.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
/// The kubelet has a limit of its own, which is usually shorter.
const TO_STOP: Duration = Duration::from_secs(120);

pub struct Running {
    pub server: Server,
    session: Option<Session>,
    view: Option<View>,
    tracker: HealthTracker,
    /// Read once, before the server is first reported as holding data.
    restore_origin: Option<Option<RestoreOrigin>>,
    /// Since when it has listened without answering, and the latest error.
    unanswered: Option<(Duration, String)>,
}

impl Running {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            session: None,
            view: None,
            tracker: HealthTracker::default(),
            restore_origin: None,
            unanswered: None,
        }
    }

    /// Asks the server how it is, and gives it the bundle's TLS. Says whether both worked.
    pub async fn observe(&mut self, env: &Environment, bundle: &Bundle) -> bool {
        if self.session.is_none() {
            self.session = self.server.connect().await;
        }
        let Some(session) = &self.session else { return false };
        let asked = clock::now();
        let read = async {
            let view = View::read(session, self.view.as_ref()).await?;
            if self.restore_origin.is_none() && matches!(view.state, State::Primary | State::Secondary) {
                self.restore_origin = Some(RestoreOrigin::read(session).await?);
            }
            Ok::<_, Failure>(view)
        };
        match read.await {
            Ok(view) => {
                self.tracker.observe(&view, clock::now());
                self.server.drift.ensure(session, view.state);
                (self.view, self.unanswered) = (Some(view), None);
            }
            // A hung server fails in several ways by turns, and each new wording would be a write.
            Err(_) if self.silence().is_some() => return false,
            Err(failure) => {
                let since = self.unanswered.as_ref().map_or(asked, |(since, _)| *since);
                self.unanswered = Some((since, failure.to_string()));
                return false;
            }
        }
        let Some(tls) = &mut self.server.tls else { return true };
        let applied = tls.apply(env, session, bundle, self.server.version).await;
        applied.inspect_err(|error| tracing::warn!("cannot change the server's TLS: {error:#}")).is_ok()
    }

    pub fn session(&self) -> Option<Session> {
        self.session.clone()
    }

    /// Only from a look that has just worked, as decisions rest on it.
    pub fn inputs<'a>(&'a self, mounted: &'a Arc<Mounted>, pod: &'a str, is_founded: bool) -> Option<Inputs<'a>> {
        let (session, view) = (self.session.as_ref()?, self.view.as_ref().filter(|_| self.unanswered.is_none())?);
        let set = self.tracker.set(view, &mounted.bundle);
        Some(Inputs {
            session,
            version: self.server.version,
            view,
            set,
            mounted,
            pod,
            is_founded,
            was_restored: self.server.was_restored,
        })
    }

    /// The time to which these config servers were restored.
    pub fn cut(&self) -> Option<Cut> {
        self.restore_origin.as_ref()?.as_ref()?.cut.clone()
    }

    pub fn is_ready(&self) -> bool {
        self.tracker.is_ready()
    }

    /// Why a server that once answered has not for long. One that is starting listens while it still recovers.
    pub fn silence(&self) -> Option<&str> {
        let (since, error) = self.unanswered.as_ref().filter(|_| self.view.is_some())?;
        (clock::since(*since) > TRUSTED_FOR).then_some(error)
    }

    pub fn status(&self, mounted: &Mounted, pod: &str) -> LiveStatus {
        let mut status = match self.view.as_ref().filter(|_| self.silence().is_none()) {
            Some(view) => report::build(view, &self.tracker, &mounted.bundle, pod, clock::now()),
            None => LiveStatus::default(),
        };
        let report = &mut status.report;
        // The operator puts the secrets into the bundle once it has them back.
        let lacks_secrets = mounted.bundle.backups.as_ref().is_none_or(|backups| backups.secrets.is_empty());
        report.restored = self.restore_origin.iter().flatten().find(|_| lacks_secrets).map(|it| it.secrets.clone());
        if self.view.is_some() {
            report.config.clone_from(&self.server.started_with.revision);
            report.pending_restart = self.server.pending_restart(mounted);
        } else {
            let obstacle = self.unanswered.as_ref().filter(|(since, _)| clock::since(*since) > TRUSTED_FOR);
            let detail = obstacle.map(|(_, error)| format!(": {error}")).unwrap_or_default();
            report.activity = Some(Problem::new("Starting", format!("its server does not answer yet{detail}")));
        }
        report.warnings.extend(self.server.drift.warning());
        let silence = self.silence().map(|it| Problem::new(reason::SERVER_FAILED, format!("it does not answer: {it}")));
        let refusal = self.server.tls.as_ref().and_then(Tls::refusal).map(|it| Problem::new(CHANGE_REFUSED, it));
        report.problem = silence.or(report.problem.take()).or(refusal);
        status
    }

    pub async fn hand_over(&self) {
        if let Some(session) = &self.session {
            switchover::leave(session).await;
        }
    }

    pub async fn stop(mut self) {
        self.server.child.stop(TO_STOP).await;
    }
}

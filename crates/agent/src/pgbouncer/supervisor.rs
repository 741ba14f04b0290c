//! Keeps PgBouncer running, configured, and pointed at the primary.

use std::time::Duration;

use anyhow::Result;
use holdfast_plan::pooler::{Route, Router};
use holdfast_protocol::pooler::{PoolerBundle, Upstream};
use holdfast_protocol::{LiveStatus, Problem, Report, Role, reason};

use super::Mounts;
use super::members::Members;
use super::server::Server;
use super::settings::{self, DIRECTORY, TRIAL_DIRECTORY, Target, UserSettings};
use crate::agent::Agent;
use crate::backoff::CrashBackoff;
use crate::clock;
use crate::pod::Pod;

const TICK: Duration = Duration::from_millis(100);
const UNDER_WAY: Duration = Duration::from_millis(2);
const PROBE_EVERY: Duration = Duration::from_secs(2);
/// A pod that is going serves on for this long, until no Service sends it new clients.
const LINGER: Duration = Duration::from_secs(5);
/// Its transactions then get this long to end.
const LAST_TRANSACTIONS: Duration = Duration::from_secs(20);
/// While a pool has a connection, however dead, it queues its clients and turns none away. So those to an old primary
/// are ended only after the first logins to the new one, or after this long.
const FOR_FIRST_LOGINS: Duration = Duration::from_millis(250);
/// A switchover is over sooner, and is not worth a write.
const NOTEWORTHY: Duration = Duration::from_secs(5);
/// The cause of a refusal may have been a certificate, or a slow start.
const RETRY_TRIAL: Duration = Duration::from_secs(15);

struct Supervisor {
    pod: Pod,
    members: Members,
    router: Router,
    server: Option<Server>,
    started_at: Duration,
    backoff: CrashBackoff,
    target: Option<Target>,
    /// When the target's address changed, until the connections to the earlier one are ended.
    moved_at: Option<Duration>,
    probed_at: Duration,
    /// Since when no primary has been in sight.
    adrift_since: Option<Duration>,
    accepted: Option<UserSettings>,
    refused: Option<(UserSettings, Problem)>,
    tried_at: Duration,
    is_shutting_down: bool,
}

/// Returns once PgBouncer has stopped for the pod's end.
pub async fn run(agent: &mut Agent, mut mounts: Mounts) -> Result<()> {
    let members = Members::new(&agent.pod, &mounts.borrow().bundle.database)?;
    let mut supervisor = Supervisor {
        pod: agent.pod.clone(),
        members,
        router: Router::default(),
        server: None,
        started_at: Duration::ZERO,
        backoff: CrashBackoff::eager(),
        target: None,
        moved_at: None,
        probed_at: Duration::ZERO,
        adrift_since: None,
        accepted: None,
        refused: None,
        tried_at: Duration::ZERO,
        is_shutting_down: false,
    };
    let mut leaving_since = None;
    loop {
        let mounted = mounts.borrow_and_update().clone();
        supervisor.follow(&mounted.bundle.database)?;
        let leaving_for = leaving_since.map(clock::since);
        let is_under_way = match supervisor.step(&mounted.bundle, leaving_for > Some(LINGER)).await {
            Ok(is_under_way) => is_under_way,
            Err(error) => supervisor.fail(error).await,
        };
        agent.status.send_replace(supervisor.status(&mounted.bundle));
        if leaving_for.is_some_and(|time| supervisor.server.is_none() || time > LINGER + LAST_TRANSACTIONS) {
            return Ok(());
        }
        tokio::select! {
            () = supervisor.members.changed() => {}
            _ = mounts.changed() => {}
            () = agent.shutdown.requested() => leaving_since = leaving_since.or(Some(clock::now())),
            () = tokio::time::sleep(if is_under_way { UNDER_WAY } else { TICK }) => {}
        }
    }
}

impl Supervisor {
    fn follow(&mut self, upstream: &Upstream) -> Result<()> {
        let known = &mut self.members.upstream;
        known.replicas = upstream.replicas;
        if known != upstream {
            (self.members, self.router) = (Members::new(&self.pod, upstream)?, Router::default());
        }
        Ok(())
    }

    /// Says whether it has to look again in a moment.
    async fn step(&mut self, bundle: &PoolerBundle, must_stop: bool) -> Result<bool> {
        let now = clock::now();
        let route = self.router.route(now, &self.members.heard());
        clock::lasted(&mut self.adrift_since, !matches!(route, Route::To(_)), now);
        if let Route::To(id) = route
            && let Some(answer) = self.members.answer_of(id).filter(|it| it.beacon.is_prepared || self.target.is_some())
        {
            if self.target.as_ref().is_none_or(|target| target.address != answer.address) {
                tracing::info!("the primary is {}-{id}, at {}", bundle.database.name, answer.address);
                self.moved_at = Some(now);
            }
            self.target = Some(Target { address: answer.address, tls: answer.beacon.tls });
        }
        let Some(target) = self.target.clone() else { return Ok(self.idle(route)) };
        self.consider_settings(bundle, &target).await;
        let files =
            self.accepted.as_ref().map(|user| settings::files(DIRECTORY, bundle, user, &target, self.pod.ordinal));
        if let Some(files) = files.clone().filter(|_| self.server.is_none() && self.backoff.is_due(now) && !must_stop) {
            self.server = Some(Server::start(DIRECTORY, files).await?);
            self.started_at = now;
        }
        let Some((server, files)) = self.server.as_mut().zip(files) else { return Ok(self.idle(route)) };
        if let Some(exit) = server.child.failure().await {
            anyhow::bail!("{exit}");
        }

        if must_stop && !std::mem::replace(&mut self.is_shutting_down, true) {
            server.shut_down().await?;
        }
        if let Route::Hold(pause) = route {
            server.pause(pause.is_some()).await?;
            if pause.is_some() && self.members.drained() != pause {
                let is_drained = server.is_drained().await?;
                self.members.set_drained(pause.filter(|_| is_drained));
                return Ok(!is_drained);
            }
        } else if !must_stop {
            self.members.set_drained(None);
            server.configure(files).await?;
            server.resume().await?;
        }
        if let Some(since) = self.moved_at.filter(|_| !matches!(route, Route::Hold(_))) {
            if since == now || (server.is_logging_in().await? && now < since + FOR_FIRST_LOGINS) {
                return Ok(true);
            }
            server.abandon_all_but(target.address).await?;
            self.moved_at = None;
        }
        if now > self.probed_at + PROBE_EVERY {
            server.probe().await?;
            self.probed_at = now;
            if now > self.started_at + PROBE_EVERY {
                self.backoff = CrashBackoff::eager();
            }
        }
        Ok(false)
    }

    /// With no PgBouncer there is no transaction to wait for.
    fn idle(&self, route: Route) -> bool {
        self.members.set_drained(if let Route::Hold(pause) = route { pause } else { None });
        false
    }

    /// A PgBouncer that has failed or hangs is replaced, so none can be left paused.
    async fn fail(&mut self, error: anyhow::Error) -> bool {
        let exit = match self.server.take() {
            Some(mut server) => server.child.failure().await.map(|exit| exit.to_string()),
            None => None,
        };
        if !self.is_shutting_down {
            let message = format!("pgbouncer: {}", exit.unwrap_or_else(|| format!("{error:#}")));
            self.backoff.fail(clock::now(), Problem::new(reason::SERVER_FAILED, message));
        }
        false
    }

    /// A reload that meets a bad line skips the rest without a word, so a second PgBouncer tries the settings first.
    async fn consider_settings(&mut self, bundle: &PoolerBundle, target: &Target) {
        let wanted = UserSettings::of(bundle);
        self.refused.take_if(|(refused, _)| *refused != wanted);
        if self.accepted.as_ref() == Some(&wanted)
            || self.refused.is_some() && clock::since(self.tried_at) < RETRY_TRIAL
        {
            return;
        }
        self.tried_at = clock::now();
        match Server::start(
            TRIAL_DIRECTORY,
            settings::files(TRIAL_DIRECTORY, bundle, &wanted, target, self.pod.ordinal),
        )
        .await
        {
            Ok(_) => (self.accepted, self.refused) = (Some(wanted), None),
            Err(error) => {
                let message = format!("pgbouncer: {error:#}; correct spec.configuration or spec.connectionPool");
                self.refused = Some((wanted, Problem::new(reason::CONFIG_REFUSED, message)));
            }
        }
    }

    fn status(&self, bundle: &PoolerBundle) -> LiveStatus {
        let Upstream { namespace, name, .. } = &bundle.database;
        let is_adrift = self.adrift_since.is_some_and(|since| clock::since(since) > NOTEWORTHY);
        let message = format!(
            "no member of {namespace}/{name} says that it is the primary; check its status, and that this pod can reach \
             its ports 2380 and 5432"
        );
        let refusal = self.refused.as_ref().map(|(_, problem)| problem.clone());
        let report = Report {
            agent_version: crate::VERSION.into(),
            role: if self.server.is_some() { Role::Pooler } else { Role::Down },
            bundle: bundle.digest.clone(),
            problem: refusal.or(self.backoff.problem.clone()),
            warnings: Vec::from_iter(is_adrift.then(|| Problem::new(reason::NO_PRIMARY, message))),
            ..Report::default()
        };
        LiveStatus { report, ready: self.server.is_some() && !self.is_shutting_down, ..LiveStatus::default() }
    }
}

//! Tasks for the whole replica set: one member bootstraps it, and the primary keeps it equal to the bundle.

use std::sync::Arc;
use std::time::Duration;

use holdfast_plan::replica_set::{self, Next, Set};
use holdfast_protocol::mongodb::reason::CHANGE_REFUSED;
use holdfast_protocol::mongodb::sharding::ClusterRole;
use holdfast_protocol::mongodb::{Name, SetReport};
use holdfast_protocol::{Problem, reason};
use mongodb::bson::doc;
use tokio::sync::watch;

use super::job::RecurringJob;
use super::session::{Failure, Session};
use super::sharding::ClusterKeeper;
use super::version::Version;
use super::view::{State, View};
use super::{Environment, Mounted, bundle_serial, configuration, coordinators, feature_version, switchover, users};
use crate::{child, clock};

/// Pods and their names in DNS take a while to appear, and the server's objections mean little until then.
const BOOTSTRAP_TIMEOUT: Duration = Duration::from_secs(30);
const COORDINATOR_CHECK_SECONDS: u64 = 5;

/// One fresh look at the server.
pub struct Inputs<'a> {
    pub session: &'a Session,
    pub version: Version,
    pub view: &'a View,
    pub set: Set,
    pub mounted: &'a Arc<Mounted>,
    pub pod: &'a str,
    /// The set has existed, as the bundle says or this agent has seen.
    pub is_founded: bool,
    /// This member is the one that restored the set.
    pub was_restored: bool,
}

impl Inputs<'_> {
    fn is_bootstrap_member(&self) -> bool {
        let own = self.mounted.bundle.members.iter().find(|member| member.pod == self.pod);
        own.is_some_and(|own| replica_set::bootstrap_member(&self.set.listed).as_ref() == Some(&own.host))
    }

    pub fn is_to_initiate(&self) -> bool {
        self.view.state == State::Unconfigured && !self.is_founded && self.is_bootstrap_member()
    }
}

#[derive(Default)]
pub struct Tasks {
    bootstrap: Option<Bootstrap>,
    leading: Option<Leading>,
    /// The digest of the last bundle that this member carried out as the primary.
    pub led: String,
}

struct Bootstrap {
    since: Duration,
    job: RecurringJob<State>,
}

#[derive(Default)]
struct Leading {
    term: u64,
    is_stranger: bool,
    recency: RecurringJob<i64>,
    members: RecurringJob<(i64, Next)>,
    users: RecurringJob<String>,
    refused_users: watch::Sender<Vec<(Name, String)>>,
    feature_version: RecurringJob<String>,
    cluster: Option<ClusterKeeper>,
    coordinators: RecurringJob<u64>,
    parameters: RecurringJob<()>,
}

impl Tasks {
    /// While a request is under way, the configuration is the request's to change.
    pub fn ensure(&mut self, env: &Environment, inputs: &Inputs, has_request: bool, may_initiate: bool) {
        let Inputs { view, mounted, .. } = *inputs;
        self.bootstrap(inputs, may_initiate);
        self.leading.take_if(|leading| view.state != State::Primary || leading.term != view.term);
        if view.state == State::Primary {
            let leading = self.leading.get_or_insert_with(|| Leading { term: view.term, ..Leading::default() });
            leading.members.collect();
            if !leading.has_latest_bundle(inputs) {
                return;
            }
            leading.parameters.collect();
            if inputs.was_restored && !leading.parameters.has_done(&()) {
                leading.parameters.ensure((), || load_cluster_parameters(inputs.session.clone()));
            }
            if mounted.config.cluster_role == Some(ClusterRole::ConfigServer) {
                leading.cluster.get_or_insert_with(|| ClusterKeeper::start(env, inputs)).follow(mounted);
            }
            if !has_request {
                leading.converge_members(inputs);
            }
            if !has_request && mounted.config.cluster_role.is_some() {
                let (session, round) = (inputs.session.clone(), clock::now().as_secs() / COORDINATOR_CHECK_SECONDS);
                leading
                    .coordinators
                    .ensure(round, || async move { coordinators::free(&session).await.map(|()| Vec::new()) });
            }
            if leading.converge_contents(inputs) {
                self.led.clone_from(&mounted.bundle.digest);
            }
        }
    }

    pub fn report(&self) -> SetReport {
        let Some(leading) = &self.leading else { return SetReport::default() };
        let cluster = leading.cluster.as_ref().and_then(ClusterKeeper::report);
        SetReport { refused_users: leading.refused_users.borrow().clone(), cluster, cut: None }
    }

    pub fn is_reconfiguring(&self) -> bool {
        self.leading.as_ref().is_some_and(|leading| leading.members.is_running())
    }

    fn bootstrap(&mut self, inputs: &Inputs, may_initiate: bool) {
        let Inputs { view, mounted, .. } = *inputs;
        let is_due = match view.state {
            State::Secondary => view.term == 0 && inputs.is_bootstrap_member(),
            _ => may_initiate && inputs.is_to_initiate(),
        };
        if !is_due {
            self.bootstrap = None;
            return;
        }
        let bootstrap =
            self.bootstrap.get_or_insert_with(|| Bootstrap { since: clock::now(), job: RecurringJob::default() });
        let (session, mounted, state) = (inputs.session.clone(), mounted.clone(), view.state);
        bootstrap.job.ensure(state, || async move {
            // Even a refusal may pass, as names appear in DNS.
            let outcome = match state {
                State::Unconfigured => configuration::initiate(&session, &mounted.bundle, &mounted.config)
                    .await
                    .map_err(|failure| match failure {
                        Failure::Refused { message, .. } => Failure::Transient(message),
                        failure => failure,
                    }),
                _ => switchover::elect(&session).await.map(drop).map_err(|error| Failure::Transient(error.to_string())),
            };
            outcome.map(|()| Vec::new())
        });
    }

    pub fn activity(&self) -> Option<Problem> {
        self.bootstrap
            .as_ref()
            .map(|_| Problem::new("Founding", "it starts the replica set once every member's server answers"))
    }

    pub fn problem(&self) -> Option<Problem> {
        if let Some(bootstrap) = self.bootstrap.as_ref().filter(|it| clock::since(it.since) > BOOTSTRAP_TIMEOUT) {
            // A member that is not there yet has a status of its own to say why.
            let cause = bootstrap.job.last_failure.as_ref().filter(|it| !matches!(it, Failure::NodeNotFound(_)))?;
            return Some(Problem::new(reason::INITIALIZATION_FAILED, cause.to_string()));
        }
        let leading = self.leading.as_ref()?;
        let stranger = leading.is_stranger.then(|| {
            "the members: the primary's host is not one of this resource's, so the data may be another replica set's; \
             restore the earlier host names"
                .to_owned()
        });
        let jobs = [
            &leading.recency.refusals,
            &leading.members.refusals,
            &leading.users.refusals,
            &leading.feature_version.refusals,
            &leading.parameters.refusals,
        ];
        let refusals = stranger.into_iter().chain(jobs.into_iter().flatten().cloned());
        child::summary(refusals.collect()).map(|message| Problem::new(CHANGE_REFUSED, message))
    }
}

/// A server that founds a set has their defaults until they are written. On 8.0 that forbids moving any chunk.
async fn load_cluster_parameters(session: Session) -> Result<Vec<String>, Failure> {
    let touch = doc! { "$currentDate": { "clusterParameterTime": { "$type": "timestamp" } } };
    let command = doc! { "update": "clusterParameters", "updates": [{ "q": {}, "u": touch, "multi": true }] };
    session.write("config", command).await.map(|_| Vec::new())
}

impl Leading {
    fn has_latest_bundle(&mut self, inputs: &Inputs) -> bool {
        let (session, serial) = (inputs.session.clone(), inputs.mounted.bundle.serial);
        self.recency.ensure(serial, || async move { bundle_serial::admit(&session, serial).await });
        self.recency.has_done(&serial) && self.recency.refusals.is_empty()
    }

    fn converge_members(&mut self, inputs: &Inputs) {
        let retimed = inputs.view.configuration.retimed(&inputs.mounted.bundle);
        let next = match replica_set::next(&inputs.set) {
            Next::Settled if retimed.is_some() => Next::Reconfigure(inputs.set.seats.clone()),
            next => next,
        };
        self.is_stranger = next == Next::Stranger;
        let (session, current) = (inputs.session.clone(), retimed.as_ref().unwrap_or(&inputs.view.configuration));
        match next.clone() {
            Next::Reconfigure(seats) => self.members.ensure((current.version(), next), || {
                let current = current.clone();
                let health = inputs.set.health.clone();
                async move {
                    let votes: Vec<_> = seats.iter().map(|seat| (&seat.host, seat.votes, seat.priority)).collect();
                    tracing::info!(
                        version = current.version(),
                        ?health,
                        "changing the members, their votes and priorities to {votes:?}"
                    );
                    match current.replace(&session, &seats).await {
                        Err(Failure::Refused { message, .. }) => Ok(vec![format!("the members: {message}")]),
                        outcome => outcome.map(|()| Vec::new()),
                    }
                }
            }),
            // Each attempt changes the version and holds up writes, so a failed one is not repeated at once.
            Next::HandOver(to) => self.members.ensure((0, next), || {
                let (current, set) = (current.clone(), inputs.set.clone());
                async move {
                    let outcome = switchover::switch_over(&session, &current, &set, &to).await;
                    let Err(error) = outcome else { return Ok(Vec::new()) };
                    // The server's own words hold a time or a version, so they stay out of the report.
                    tracing::warn!("cannot hand over to {}: {error:#}", to.host);
                    Ok(vec![format!("handing over to {}: {error}", to.host)])
                }
            }),
            Next::Settled | Next::Wait | Next::Stranger => self.members.refusals.clear(),
        }
    }

    /// Says whether the bundle's users, roles and version are in place or refused.
    fn converge_contents(&mut self, inputs: &Inputs) -> bool {
        let Inputs { session, mounted, version, .. } = *inputs;
        let digest = &mounted.bundle.digest;
        self.users.ensure(digest.clone(), || {
            let (session, mounted, refused_users) = (session.clone(), mounted.clone(), self.refused_users.clone());
            async move {
                let (refusals, users) = users::converge(&session, &mounted.bundle).await?;
                refused_users.send_replace(users);
                Ok(refusals)
            }
        });
        // The config servers change it on every shard.
        if mounted.config.cluster_role == Some(ClusterRole::Shard) {
            return self.users.has_done(digest);
        }
        if self.users.has_done(digest) {
            self.feature_version.ensure(digest.clone(), || {
                let (session, wanted) = (session.clone(), mounted.bundle.feature_version.clone());
                async move { feature_version::converge(&session, wanted.as_deref(), version).await }
            });
        }
        self.users.has_done(digest) && self.feature_version.has_done(digest)
    }
}

//! What a member does for the whole set: the founder starts it, and the primary keeps it equal to the bundle.

use std::sync::Arc;
use std::time::Duration;

use holdfast_plan::replica_set::{self, Next, Set};
use holdfast_protocol::mongodb::reason::CHANGE_REFUSED;
use holdfast_protocol::{Problem, reason};

use super::job::Chore;
use super::session::{Failure, Session};
use super::version::Version;
use super::view::{State, View};
use super::{Mounted, configuration, feature_version, recency, succession, users};
use crate::{child, clock};

/// Pods and their names in DNS take a while to appear, and the server's objections mean little until then.
const FOUNDING_PATIENCE: Duration = Duration::from_secs(30);

/// One fresh look at the server.
pub struct Situation<'a> {
    pub session: &'a Session,
    pub version: Version,
    pub view: &'a View,
    pub set: Set,
    pub mounted: &'a Arc<Mounted>,
    pub pod: &'a str,
}

impl Situation<'_> {
    fn is_founder(&self) -> bool {
        let own = self.mounted.bundle.members.iter().find(|member| member.pod == self.pod);
        own.is_some_and(|own| replica_set::founder(&self.set.listed).as_ref() == Some(&own.host))
    }

    pub fn is_to_initiate(&self) -> bool {
        self.view.state == State::Unconfigured && !self.mounted.bundle.founded && self.is_founder()
    }
}

#[derive(Default)]
pub struct Duties {
    founding: Option<Founding>,
    leading: Option<Leading>,
    /// The digest of the last bundle that this member carried out as the primary.
    pub led: String,
}

struct Founding {
    since: Duration,
    chore: Chore<State>,
}

#[derive(Default)]
struct Leading {
    term: u64,
    is_stranger: bool,
    recency: Chore<i64>,
    members: Chore<(i64, Next)>,
    users: Chore<String>,
    feature_version: Chore<String>,
}

impl Duties {
    /// While a request is under way, the configuration is the request's to change.
    pub fn tend(&mut self, situation: &Situation, has_request: bool, may_initiate: bool) {
        let Situation { view, mounted, .. } = *situation;
        self.found(situation, may_initiate);
        self.leading.take_if(|leading| view.state != State::Primary || leading.term != view.term);
        if view.state == State::Primary {
            let leading = self.leading.get_or_insert_with(|| Leading { term: view.term, ..Leading::default() });
            leading.members.collect();
            if !leading.has_latest_bundle(situation) {
                return;
            }
            if !has_request {
                leading.converge_members(situation);
            }
            if leading.converge_contents(situation) {
                self.led.clone_from(&mounted.bundle.digest);
            }
        }
    }

    pub fn is_reconfiguring(&self) -> bool {
        self.leading.as_ref().is_some_and(|leading| leading.members.is_running())
    }

    fn found(&mut self, situation: &Situation, may_initiate: bool) {
        let Situation { view, mounted, .. } = *situation;
        let is_due = match view.state {
            State::Secondary => view.term == 0 && situation.is_founder(),
            _ => may_initiate && situation.is_to_initiate(),
        };
        if !is_due {
            self.founding = None;
            return;
        }
        let founding = self.founding.get_or_insert_with(|| Founding { since: clock::now(), chore: Chore::default() });
        let (session, mounted, state) = (situation.session.clone(), mounted.clone(), view.state);
        founding.chore.tend(state, || async move {
            // Even a refusal may pass, as names appear in DNS.
            let outcome = match state {
                State::Unconfigured => {
                    configuration::initiate(&session, &mounted.bundle).await.map_err(|failure| match failure {
                        Failure::Refused { message, .. } => Failure::Transient(message),
                        failure => failure,
                    })
                }
                _ => succession::elect(&session).await.map(drop).map_err(|error| Failure::Transient(error.to_string())),
            };
            outcome.map(|()| Vec::new())
        });
    }

    pub fn activity(&self) -> Option<Problem> {
        self.founding
            .as_ref()
            .map(|_| Problem::new("Founding", "it starts the replica set once every member's server answers"))
    }

    pub fn problem(&self) -> Option<Problem> {
        if let Some(founding) = self.founding.as_ref().filter(|it| clock::since(it.since) > FOUNDING_PATIENCE) {
            // A member that is not there yet has a status of its own to say why.
            let objection = founding.chore.setback.as_ref().filter(|it| !matches!(it, Failure::NodeNotFound(_)))?;
            return Some(Problem::new(reason::INITIALIZATION_FAILED, objection.to_string()));
        }
        let leading = self.leading.as_ref()?;
        let stranger = leading.is_stranger.then(|| {
            "the members: the primary's host is not one of this resource's, so the data may be another replica set's; \
             restore the earlier host names"
                .to_owned()
        });
        let chores = [
            &leading.recency.refusals,
            &leading.members.refusals,
            &leading.users.refusals,
            &leading.feature_version.refusals,
        ];
        let refusals = stranger.into_iter().chain(chores.into_iter().flatten().cloned());
        child::summary(refusals.collect()).map(|message| Problem::new(CHANGE_REFUSED, message))
    }
}

impl Leading {
    fn has_latest_bundle(&mut self, situation: &Situation) -> bool {
        let (session, serial) = (situation.session.clone(), situation.mounted.bundle.serial);
        self.recency.tend(serial, || async move { recency::admit(&session, serial).await });
        self.recency.has_done(&serial) && self.recency.refusals.is_empty()
    }

    fn converge_members(&mut self, situation: &Situation) {
        let next = replica_set::next(&situation.set);
        self.is_stranger = next == Next::Stranger;
        let (session, current) = (situation.session.clone(), &situation.view.configuration);
        match next.clone() {
            Next::Reconfigure(seats) => self.members.tend((current.version(), next), || {
                let current = current.clone();
                let health = situation.set.health.clone();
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
            Next::HandOver(to) => self.members.tend((0, next), || {
                let (current, set) = (current.clone(), situation.set.clone());
                async move {
                    let outcome = succession::switch_over(&session, &current, &set, &to).await;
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
    fn converge_contents(&mut self, situation: &Situation) -> bool {
        let Situation { session, mounted, version, .. } = *situation;
        let digest = &mounted.bundle.digest;
        self.users.tend(digest.clone(), || {
            let (session, mounted) = (session.clone(), mounted.clone());
            async move { users::converge(&session, &mounted.bundle).await }
        });
        if self.users.has_done(digest) {
            self.feature_version.tend(digest.clone(), || {
                let (session, wanted) = (session.clone(), mounted.bundle.feature_version.clone());
                async move { feature_version::converge(&session, wanted.as_deref(), version).await }
            });
        }
        self.users.has_done(digest) && self.feature_version.has_done(digest)
    }
}

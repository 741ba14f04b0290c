//! The reconciler. It takes the three parts in order, and each is still looked after while an earlier one changes.

mod admission;
mod application;
mod backup;
mod crew;
mod errands;
mod inheritance;
mod inputs;
mod isolation;
mod keepsakes;
mod key_secret;
mod references;
mod removal;
mod report;
mod round;

use std::sync::Arc;
use std::time::Duration;

use holdfast_members::sites::Absence;
use holdfast_members::{Databases, Identity, Reconciler, Refusal, Settings, Turn};
use holdfast_runtime::{Deadline, Error, Key, Metrics, Next, Result, Runtime, Term};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};

use self::admission::Admissions;
use self::errands::Errands;
pub(crate) use self::isolation::end_isolation;
use self::report::Parts;
use super::history::{History, Note, parsed};
use super::model::{Installation, Role};
use super::render::{self, Group};
use super::validate::validate;
use super::{API, OpsManager};
use crate::model::Flavour;
use crate::replica_set::Keeper;

/// How often Ops Manager is asked whether something changed behind our back.
const POLL: Duration = Duration::from_secs(30);
/// How soon to ask again about what should pass by itself.
const SOON: Duration = Duration::from_secs(3);

/// Runs until the future is dropped. With a `term`, it serves one shard's resources.
pub async fn run(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(API, client, &settings.namespaces, metrics, term);
    let controller = Arc::new(Controller {
        resources: Databases::<OpsManager>::new(&runtime).with_config_maps().with_backups(|status| &status.summary),
        keeper: Keeper::new(&runtime, Flavour::ApplicationDatabase, settings),
        admissions: Admissions::default(),
        rounds: Errands::default(),
    });
    runtime.run(|key| controller.clone().unless_lost(key)).await;
}

struct Controller {
    resources: Databases<OpsManager>,
    keeper: Keeper,
    admissions: Admissions,
    rounds: Errands<round::Verdict>,
}

impl Controller {
    /// A reconcile that is cut short, and tried again, when a member cluster stops answering.
    async fn unless_lost(self: Arc<Self>, key: Key) -> Result<Next> {
        let pass = self.resources.reconcile(&key, &*self);
        self.keeper.sites.unless_lost(&key, pass).await.unwrap_or(Ok(Next::Retry))
    }
}

impl Reconciler<OpsManager> for Controller {
    async fn reconcile<'a>(&'a self, mut turn: Turn<'a, OpsManager>) -> Result<Next> {
        let identity = render::identity(&turn.object);
        let found = turn.config_maps().get(&Note::<History>::name(&identity)).await?;
        let history = turn.accept(Note::read(&identity, found.as_deref()));
        let is_readable = history.is_some();
        let history = history.unwrap_or_else(|| Note::read(&identity, None).expect("a new note is ours"));
        let life = turn.object.uid().unwrap_or_default();
        let mut pass = Pass { controller: self, turn, identity, life, history, parts: Parts::default() };
        if pass.turn.is_deleted() {
            self.keeper.delete(&mut pass.turn).await?
        } else {
            pass.converge(is_readable).await?
        };
        Ok(pass.turn.next)
    }

    fn forget(&self, key: &Key) {
        self.keeper.sites.forget(key);
        self.admissions.forget(key);
        self.rounds.forget(key);
    }
}

/// Why a part goes no further in this pass.
enum Stop {
    Refused(Refusal),
    Failed(Error),
}

type Attempt<T> = Result<T, Stop>;

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for Refusal {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused(refusal) => refusal,
            Stop::Failed(error) => Refusal::from(&error),
        }
    }
}

/// One reconcile of one resource.
struct Pass<'a> {
    controller: &'a Controller,
    turn: Turn<'a, OpsManager>,
    identity: Identity,
    /// The resource's uid.
    life: String,
    history: Note<History>,
    parts: Parts,
}

impl Pass<'_> {
    async fn converge(&mut self, has_history: bool) -> Result<()> {
        let validated = validate(&self.turn.object.metadata, self.turn.object.spec.to_value());
        let valid = self.turn.accept(validated.map_err(Refusal::from));
        let valid = valid.filter(|_| has_history);
        if self.is_connecting(valid.as_ref()) {
            return Ok(());
        }
        self.note_started().await?;
        let accepted = valid.as_ref().filter(|valid| {
            self.turn.outcome.ignored.clone_from(&valid.ignored);
            let verdict = self.history.value.admits(&self.identity, &self.life, valid);
            let verdict = verdict.and_then(|()| self.check_clusters(valid));
            self.turn.accept(verdict).is_some()
        });
        let refusal = self.turn.outcome.refusal.clone();
        // Before this pass makes any claim, which a cluster whose clock is behind would show as an older one.
        let mut inherits_nothing = false;
        if let Some(valid) = valid.as_ref().filter(|_| !self.is_deployed()) {
            let looked = self.inherits_nothing(&valid.database).await.map_err(Into::into);
            inherits_nothing = self.settle(looked)?.unwrap_or(false);
        }
        self.turn.cargo = Some(self.cargo().await);
        let database = accepted.map(|accepted| &accepted.database);
        let Some(kept) = self.controller.keeper.converge(&mut self.turn, database).await? else { return Ok(()) };

        // Only clusters that answer, and that the manifest was allowed to name, can show that no data is left.
        let saw_all = self.turn.outcome.warnings.iter().all(|warning| warning.reason != "ClusterUnreachable")
            && valid.as_ref().is_some_and(|valid| accepted.is_some() || !valid.database.spans_clusters());
        let is_blank = saw_all && inherits_nothing && !kept.founded && !kept.serving;
        let blank = History { awaits_first_user: true, ..History::default() };
        // A new resource that is refused leaves no record.
        let is_recorded = self.turn.outcome.started || self.history.value != History::default();
        if is_blank && is_recorded && self.history.value != blank {
            self.history.value = blank;
            self.save_history().await?;
            self.turn.look_again(Duration::ZERO);
        }
        match accepted {
            Some(accepted) => {
                let attempt = self.keep_application(accepted, &kept, is_blank).await;
                if let Err(refusal) = self.settle(attempt)? {
                    self.parts.hold_up(refusal);
                }
            }
            None => self.parts.refused = refusal,
        }
        self.report(accepted, &kept).await
    }

    /// A failed call becomes a refusal and is tried again, unless it only shows that the observation was stale.
    fn settle<T>(&mut self, attempt: Attempt<T>) -> Result<Result<T, Refusal>> {
        match attempt {
            Ok(value) => Ok(Ok(value)),
            Err(Stop::Refused(refusal)) => Ok(Err(refusal)),
            Err(Stop::Failed(error)) if error.is_stale() => Err(error),
            Err(Stop::Failed(error)) => {
                tracing::warn!(%error, "a request failed");
                self.turn.next = Next::Retry;
                Ok(Err(Refusal::from(&error)))
            }
        }
    }

    fn waker(&self) -> impl FnOnce() + Send + use<> {
        let (runtime, key) = (self.turn.runtime.clone(), self.turn.key.clone());
        move || runtime.wake(&key)
    }

    /// This resource's application has been deployed, which waited for its database to be Running.
    fn is_deployed(&self) -> bool {
        self.history.value.life.as_ref() == Some(&self.life)
    }

    /// The link to a cluster is being made, and wakes us within seconds.
    fn is_connecting(&self, wanted: Option<&Installation>) -> bool {
        let named = wanted.iter().flat_map(|it| &it.placements).filter_map(|placement| placement.cluster.as_ref());
        let reaches = named.chain(self.history.value.clusters.keys());
        let reaches: Vec<_> =
            reaches.map(|name| self.controller.keeper.sites.get(&self.turn.key, Some(name))).collect();
        reaches.iter().any(|reach| matches!(reach, Err(Absence::Connecting)))
    }

    fn check_clusters(&self, wanted: &Installation) -> Result<(), Refusal> {
        let named = wanted.placements.iter().filter_map(|placement| placement.cluster.as_ref());
        let mut new = named.filter(|name| !self.history.value.clusters.contains_key(*name));
        let sites = &self.controller.keeper.sites;
        new.find_map(|name| sites.get(&self.turn.key, Some(name)).err()?.refusal("spec", name)).map_or(Ok(()), Err)
    }

    /// Records a version once its container has started. One whose image cannot be pulled can thus be taken back.
    async fn note_started(&mut self) -> Result<()> {
        let history = &mut self.history.value;
        let members = history.clusters.iter().map(|(name, index)| (Some(name.as_str()), Some(*index)));
        let clusters: Vec<_> = members.chain((!history.spans_clusters).then_some((None, None))).collect();
        for (cluster, index) in clusters {
            let Ok(site) = self.controller.keeper.sites.get(&self.turn.key, cluster) else { continue };
            let group = Group::new(&self.identity, Role::Application, index, site.is_own);
            for pod in site.watches.children(&group.identity, group.name()).pods {
                if history.life.is_none() || parsed(&pod.data_format) <= parsed(&history.started) {
                    continue;
                }
                let pods = Api::<Pod>::namespaced(site.runtime.client(), self.turn.key.namespace());
                let live =
                    pods.get_opt(&pod.name).deadline().await?.filter(|live| live.uid().as_ref() == Some(&pod.uid));
                let containers = live.and_then(|live| live.status?.container_statuses).unwrap_or_default();
                if containers.iter().any(|it| it.name == group.role.container() && it.container_id.is_some()) {
                    history.started.clone_from(&pod.data_format);
                }
            }
        }
        self.save_history().await
    }

    async fn save_history(&mut self) -> Result<()> {
        // The history may have been lost, so only the emptying of a cluster takes that out of the footprint.
        let clusters: Vec<_> = self.history.value.clusters.keys().filter(|_| self.is_deployed()).cloned().collect();
        self.controller.keeper.announce(&mut self.turn, |footprint| footprint.application.extend(clusters)).await?;
        let Some(unsaved) = self.history.unsaved() else { return Ok(()) };
        let config_maps = self.turn.config_maps();
        config_maps.put(&unsaved).await?;
        // A version that somebody else wrote since must not be taken for ours.
        let written = config_maps.get(&unsaved.name_any()).await?.filter(|written| written.data == unsaved.data);
        self.history.saved(written.map_or(unsaved, Arc::unwrap_or_clone));
        Ok(())
    }
}

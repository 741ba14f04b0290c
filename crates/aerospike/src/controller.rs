//! The reconciler: it observes one cluster, takes one step, and says in the status what it saw.

mod addresses;
pub(crate) mod blocked;
mod converge;
pub(crate) mod foreign;
mod removal;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdfast_members::foreign::MANAGED_ELSEWHERE;
use holdfast_members::{Databases, Identity, Refusal, Settings, Support, Turn, Watches, observe};
use holdfast_protocol::aerospike::{Bundle, ENGINE};
use holdfast_runtime::{Key, Metrics, Next, Result, Runtime, Term};
use kube::Client;

use crate::api::{AerospikeCluster, ClusterKind};
use crate::render::{self, Racks, Wanted};
use crate::status;
use crate::validate::{Cluster, validate};

/// Objects that are not ours are not watched, so their going wakes nobody.
const FOREIGN_POLL: Duration = Duration::from_secs(60);

/// Runs the Aerospike controller until the future is dropped. With a `term`, it serves one shard's clusters.
pub async fn run(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(ENGINE, client, &settings.namespaces, metrics, term);
    let controller = Arc::new(Controller {
        clusters: Databases::new(&runtime),
        watches: Watches::new(&runtime),
        support: Support::new(&runtime),
        settings,
        runtime: runtime.clone(),
    });
    runtime.run(|key| controller.clone().reconcile(key)).await;
}

struct Controller {
    runtime: Runtime,
    settings: Settings,
    clusters: Databases<ClusterKind>,
    watches: Watches,
    support: Support,
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let object = self.clusters.get(&key);
        self.runtime.as_owner(&key, object.as_deref(), self.pass(key.clone(), object.clone())).await
    }

    async fn pass(&self, key: Key, object: Option<Arc<AerospikeCluster>>) -> Result<Next> {
        let Some(mut turn) = self.clusters.turn(&key, object) else {
            self.support.forget(&key);
            return Ok(Next::Rest);
        };
        let cluster = turn.accept(validated(&turn.object));
        let sets = self.watches.sets(&key);
        let ids = rack_ids(key.name(), cluster.as_ref(), sets.iter().map(|set| set.name.as_str()));
        let identity = render::identity(&turn.object, ids.iter().copied());
        let racks =
            ids.iter().zip(&identity.sets).map(|(&id, set)| (id, self.watches.children(&identity, set))).collect();
        turn.outcome.paused |= render::is_paused(&turn.object);
        let mut pass = Pass { controller: self, turn, identity, racks, bundle: None };
        pass.run(cluster.as_ref()).await?;
        Ok(pass.turn.next)
    }
}

pub(crate) fn validated(object: &AerospikeCluster) -> Result<Cluster, Refusal> {
    validate(object).map_err(|invalid| Refusal::new("InvalidSpec", invalid))
}

/// The racks that the manifest has or that have a StatefulSet. Never empty.
pub(crate) fn rack_ids<'a>(
    name: &str,
    cluster: Option<&Cluster>,
    sets: impl Iterator<Item = &'a str>,
) -> BTreeSet<u32> {
    let mut ids: BTreeSet<_> = sets.filter_map(|set| render::number_after(name, set)).collect();
    ids.extend(cluster.iter().flat_map(|cluster| &cluster.racks).map(|rack| rack.id));
    if ids.is_empty() { [0].into() } else { ids }
}

/// One reconcile of one cluster.
struct Pass<'a> {
    controller: &'a Controller,
    turn: Turn<'a, ClusterKind>,
    identity: Identity,
    racks: Racks,
    /// As it was found, and then as it was published.
    bundle: Option<Bundle>,
}

impl Pass<'_> {
    async fn run(&mut self, cluster: Option<&Cluster>) -> Result<()> {
        if self.is_released() {
            return Ok(());
        }
        let first_time = cluster.is_some() && !self.turn.has_finalizer();
        match foreign::obstacle(&self.turn.client(), &self.turn.object, &self.identity, first_time).await? {
            Some(refusal) if refusal.reason == MANAGED_ELSEWHERE => {
                if self.turn.is_deleted() {
                    return self.turn.set_finalizer(false).await;
                }
                self.turn.look_again(FOREIGN_POLL);
                return self.turn.leave_alone(refusal).await;
            }
            Some(refusal) => {
                self.turn.refuse(refusal);
                self.turn.look_again(FOREIGN_POLL);
            }
            None => {
                let result =
                    if self.turn.is_deleted() { self.delete(cluster).await } else { self.converge(cluster).await };
                self.turn.tolerate(result)?;
            }
        }
        if self.is_released() { Ok(()) } else { self.report().await }
    }

    fn is_released(&self) -> bool {
        self.turn.is_deleted() && !self.turn.has_finalizer()
    }

    fn wanted<'w>(&'w self, cluster: Option<&'w Cluster>) -> Wanted<'w> {
        let (object, images) = (&self.turn.object, &self.controller.settings.images);
        Wanted { object, identity: &self.identity, cluster, bundle: self.bundle.as_ref(), images }
    }

    async fn report(&mut self) -> Result<()> {
        let observed = self.turn.outcome.observed.take();
        let observed = observed.unwrap_or_else(|| observe(&self.wanted(None).parts(&self.racks), self.turn.now));
        let turn = &mut self.turn;
        turn.outcome.warnings.extend(status::warnings(&observed));
        (turn.outcome.started, turn.outcome.size_field) = (turn.has_finalizer(), "its size in spec.storage.volumes");
        let (status, phase) = status::summarize(&turn.object, self.bundle.as_ref(), &turn.outcome, &observed, turn.now);
        turn.report(status, |status| &status.summary, phase).await
    }
}

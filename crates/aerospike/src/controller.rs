//! The reconciler: it observes one cluster, takes one step, and says in the status what it saw.

mod addresses;
pub(crate) mod blocked;
mod converge;
pub(crate) mod foreign;
mod network_policies;
mod removal;

use std::collections::BTreeSet;

use holdfast_members::foreign::MANAGED_ELSEWHERE;
use holdfast_members::{Databases, Identity, Reconciler, Refusal, Settings, Support, Turn, Watches, observe};
use holdfast_protocol::aerospike::{Bundle, ENGINE};
use holdfast_runtime::{Key, Metrics, Next, Result, Runtime, Term};
use kube::Client;

use self::network_policies::NetworkPolicies;
use crate::api::{AerospikeCluster, ClusterKind};
use crate::render::{self, Racks, Wanted};
use crate::status;
use crate::validate::{Cluster, validate};

/// Runs the Aerospike controller until the future is dropped. With a `term`, it serves one shard's clusters.
pub async fn run(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(ENGINE, client, &settings.namespaces, metrics, term);
    let clusters = Databases::<ClusterKind>::new(&runtime);
    let (watches, support, policies) = (Watches::new(&runtime), Support::new(&runtime), NetworkPolicies::new(&runtime));
    clusters.serve(Controller { settings, watches, support, policies }).await;
}

struct Controller {
    settings: Settings,
    watches: Watches,
    support: Support,
    policies: NetworkPolicies,
}

impl Reconciler<ClusterKind> for Controller {
    async fn reconcile<'a>(&'a self, mut turn: Turn<'a, ClusterKind>) -> Result<Next> {
        let cluster = turn.accept(validated(&turn.object));
        let sets = self.watches.sets(&turn.key);
        let ids = rack_ids(turn.key.name(), cluster.as_ref(), sets.iter().map(|set| set.name.as_str()));
        let identity = render::identity(&turn.object, ids.iter().copied());
        let racks =
            ids.iter().zip(&identity.sets).map(|(&id, set)| (id, self.watches.children(&identity, set))).collect();
        turn.outcome.paused |= render::is_paused(&turn.object);
        let mut pass = Pass { controller: self, turn, identity, racks, bundle: None };
        pass.run(cluster.as_ref()).await?;
        Ok(pass.turn.next)
    }

    fn forget(&self, key: &Key) {
        self.support.forget(key);
        self.policies.forget(key);
    }
}

pub(crate) fn validated(object: &AerospikeCluster) -> Result<Cluster, Refusal> {
    validate(object).map_err(Refusal::from)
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
        if self.turn.is_released() {
            return Ok(());
        }
        let first_time = cluster.is_some() && !self.turn.has_finalizer();
        match foreign::obstacle(&self.turn.client(), &self.turn.object, &self.identity, first_time).await? {
            Some(refusal) if refusal.reason == MANAGED_ELSEWHERE => return self.turn.cede(refusal, false).await,
            Some(refusal) => self.turn.wait_for_name(refusal),
            None => {
                let result =
                    if self.turn.is_deleted() { self.delete(cluster).await } else { self.converge(cluster).await };
                self.turn.tolerate(result)?;
            }
        }
        if self.turn.is_released() { Ok(()) } else { self.report().await }
    }

    fn wanted<'w>(&'w self, cluster: Option<&'w Cluster>) -> Wanted<'w> {
        let (object, images) = (&self.turn.object, &self.controller.settings.images);
        Wanted { object, identity: &self.identity, cluster, bundle: self.bundle.as_ref(), images }
    }

    async fn report(&mut self) -> Result<()> {
        let observed = self.turn.outcome.observed.take();
        let observed = observed.unwrap_or_else(|| observe(&self.wanted(None).parts(&self.racks), self.turn.now));
        let turn = &mut self.turn;
        turn.outcome.unfinished = status::writes_stopped(&observed);
        (turn.outcome.started, turn.outcome.size_field) = (turn.has_finalizer(), "its size in spec.storage.volumes");
        let (status, phase) = status::summarize(&turn.object, self.bundle.as_ref(), &turn.outcome, &observed, turn.now);
        turn.report(status, |status| &status.summary, phase).await
    }
}

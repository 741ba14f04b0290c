//! Bringing a cluster one step nearer to its manifest.
//!
//! A refusal withholds the rollout's target and nothing else: the agents' rights, the list of members and their
//! addresses are still looked after.

use holdfast_members::secrets::{BundleSecret, bundle_name};
use holdfast_members::{Member, Observed, Published, Refusal, observe};
use holdfast_protocol::aerospike::Bundle;
use holdfast_runtime::Result;

use super::{Pass, addresses, blocked};
use crate::render::bundle::{self, Credentials, Found};
use crate::render::network_policy::isolation;
use crate::render::services::services;
use crate::render::shape;
use crate::scale_in::{self, ScaleIn};
use crate::status::unguarded_cold_start;
use crate::validate::Cluster;

impl Pass<'_> {
    pub(super) async fn converge(&mut self, cluster: Option<&Cluster>) -> Result<()> {
        let found = self.turn.secrets.get(&bundle_name(&self.identity)).await?;
        let stored = BundleSecret::<Bundle>::new(&self.identity, found.as_deref())?;
        self.bundle.clone_from(&stored.bundle);
        let accepted = match cluster {
            Some(cluster) => self.judge(cluster).await?.map(|credentials| (cluster, credentials)),
            None => None,
        };
        // The finalizer lets a deletion remove claims, so deleting a manifest that was never accepted is harmless.
        if accepted.is_none() && !self.turn.has_finalizer() {
            return Ok(());
        }
        self.turn.set_finalizer(true).await?;
        let cluster = accepted.as_ref().map(|(cluster, _)| *cluster);
        let mut parts = self.wanted(cluster).parts(&self.racks);
        let observed = observe(&parts, self.turn.now);

        let ScaleIn { replicas, leaving, refusal } = scale_in::plan(cluster, self.bundle.as_ref(), &parts, &observed);
        refusal.into_iter().for_each(|refusal| self.turn.refuse(refusal));
        let mut next =
            bundle::assemble(&self.identity, self.bundle.as_ref(), accepted, &self.racks, &observed, &leaving);
        // No step is safe without these, but passwords must still reach the agents.
        let supported = self.admit(&next, &observed).await.and(self.keep_budget(&observed, &replicas).await);
        let drains_wait = observed.restarts_servers();
        parts.iter_mut().flat_map(|part| &mut part.desired.peers).for_each(|peers| peers.drains_wait = drains_wait);
        if let Some(cluster) = cluster {
            next.isolated = self.isolate(cluster).await?;
            self.expose(cluster, &next, &observed).await?;
            self.turn.outcome.warnings.extend(untried_version(cluster, &observed));
            self.turn.outcome.warnings.extend(unguarded_cold_start(cluster, &observed));
        }
        let (client, key) = (self.turn.client(), self.identity.key.clone());
        let located = addresses::locate(&client, key.namespace(), &mut next, &observed).await;
        let located = located.map(|warning| self.turn.outcome.warnings.extend(warning));
        self.turn.tolerate(located)?;
        let digest = stored.publish(&self.turn.secrets, &mut next, None).await?;
        self.bundle = Some(next);
        supported?;

        for children in self.racks.values() {
            self.controller.watches.record_formats(client.clone(), &key, children).await?;
        }
        if let Some(cluster) = cluster.filter(|_| !self.turn.outcome.paused) {
            let tidied = self.tidy(cluster, &observed).await;
            self.turn.tolerate(tidied)?;
        }
        self.turn.outcome.observed = Some(observed);
        self.turn.step(parts, Published { digest, replicas }, &self.controller.settings.rebuilds).await
    }

    /// Absent if a valid manifest cannot be acted on as things stand.
    async fn judge(&mut self, cluster: &Cluster) -> Result<Option<Credentials>> {
        self.turn.outcome.ignored.clone_from(&cluster.ignored);
        let mut found = Found::new();
        for name in bundle::secret_names(cluster).into_keys() {
            found.extend(self.turn.secrets.get(name).await?.map(|secret| (name.to_owned(), secret)));
        }
        let movable = blocked::stranded(&self.turn.client(), cluster, &self.racks).await?;
        let verdict = shape::check_change(cluster, self.bundle.as_ref(), &self.racks).and(movable);
        Ok(self.turn.accept(verdict.and_then(|_| bundle::credentials(cluster, &found))))
    }

    async fn admit(&self, bundle: &Bundle, observed: &Observed) -> Result<()> {
        let spans: Vec<_> = observed.extents.iter().map(|extent| extent.span).collect();
        let volumes = bundle.configs.values().flat_map(|config| &config.volumes);
        let mut claims: Vec<_> =
            volumes.flat_map(|it| pods(observed).map(move |pod| format!("{}-{pod}", it.name))).collect();
        claims.sort();
        claims.dedup();
        self.controller.support.admit_claim_keepers(&self.identity, &spans, claims).await
    }

    /// A removal or a restart inside a pod is no eviction, so the API server cannot weigh it against a drain. The
    /// budget is therefore closed from before the server stops until the rest have noticed.
    async fn keep_budget(&self, observed: &Observed, replicas: &[u32]) -> Result<()> {
        let members = observed.members.len() as u32;
        let removing = replicas
            .iter()
            .zip(self.racks.values())
            .any(|(wanted, children)| children.set.as_ref().is_some_and(|set| *wanted < set.replicas));
        let unaware = observed.members.iter().filter_map(Member::node).any(|node| node.size > members);
        let wanted = observed.size > 1 && self.turn.object.spec.to_value()["disablePDB"] != true;
        let unavailable = wanted.then_some(u32::from(!removing && !unaware && !observed.restarts_servers()));
        self.controller.support.keep_budget_of(&self.identity, unavailable).await
    }

    /// Returns what the bundle is to record.
    async fn isolate(&mut self, cluster: &Cluster) -> Result<bool> {
        let (policies, key) = (&self.controller.policies, &self.identity.key);
        let wanted = isolation(&self.identity, cluster, self.bundle.as_ref(), &self.racks, &policies.others(key));
        self.turn.outcome.warnings.extend(wanted.warning);
        let result = policies.ensure(key, wanted.policy).await;
        self.turn.tolerate(result).map(|()| wanted.is_isolated)
    }

    /// A Service that the API server refuses is reported, and holds up no rollout.
    async fn expose(&mut self, cluster: &Cluster, bundle: &Bundle, observed: &Observed) -> Result<()> {
        let advertised =
            |member: &Member| bundle::asked_values(bundle, member).iter().any(|it| addresses::port_of(it).is_some());
        let mapped = cluster.has_pod_services() || observed.members.iter().any(advertised);
        let pods: Vec<_> = pods(observed).filter(|_| mapped).collect();
        let wanted = services(&self.identity, cluster, &pods);
        let result = self.controller.support.keep_services(&self.identity.key, &wanted).await;
        self.turn.tolerate(result)
    }
}

/// The pods that exist or are about to.
fn pods(observed: &Observed) -> impl Iterator<Item = String> {
    observed.extents.iter().flat_map(|extent| (0..extent.span).map(|ordinal| format!("{}-{ordinal}", extent.set)))
}

/// A version that Holdfast does not know is worth a warning until a node has proved it.
fn untried_version(cluster: &Cluster, observed: &Observed) -> Option<Refusal> {
    let version = Some(cluster.image.version_text());
    let runs_it =
        |member: &Member| member.node().is_some() && member.pod.as_ref().is_some_and(|it| it.data_format == version);
    let caution = cluster.image.caution().filter(|_| !observed.members.iter().any(runs_it));
    caution.map(|message| Refusal::new("UnknownVersion", message))
}

//! From a validated manifest and the cluster's state to what should exist. Nothing here does I/O.
//!
//! A refusal withholds the rollout's target and nothing else: the agents' RBAC, the list of members and their addresses
//! are still kept up to date.

mod addresses;
mod blocked_nodes;
pub mod budget;
pub mod bundle;
pub mod changes;
mod cleanup;
pub mod config;
mod dependents;
mod features;
pub mod network_policy;
mod pod;
pub mod replication_factor;
mod revision;
pub mod scale_in;
pub mod services;
pub mod sets;
mod warnings;

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::secrets::BundleSecret;
use holdfast_reconciler::{
    Attempt, DependentKind, Dependents, Desired, Images, Inputs, Published, ReplicationGroup, Request, observe,
};
use k8s_openapi::api::core::v1::PodTemplateSpec;

use self::blocked_nodes::Stranded;
use self::budget::Budget;
use self::bundle::{Credentials, Decisions};
use self::scale_in::ScaleIn;
use self::sets::SetBuilder;
use crate::api::{AerospikeCluster, ClusterKind};
use crate::names::identity;
use crate::node_id;
use crate::racks::{self, Racks};
use crate::validate::Cluster;

/// Returns the bundle, as it is to be stored.
pub fn render(request: Request<'_, ClusterKind>, desired: &mut Desired) -> Attempt<Option<Bundle>> {
    let Request { object, model, inputs } = request;
    let (identity, racks) = &racks::read(request)?;
    let stored = BundleSecret::<Bundle>::read(inputs, identity)?;
    let previous = stored.bundle.as_ref();
    let verdict = model.map(|cluster| check(cluster, inputs, previous, racks)).transpose();
    let (credentials, stranded) = desired.accept(verdict)?.flatten().unzip();
    let cluster = model.filter(|_| credentials.is_some());
    // The finalizer lets a deletion remove claims, so deleting a manifest that was never accepted is harmless.
    if cluster.is_none() && !inputs.has_finalizer {
        return Ok(stored.bundle);
    }
    desired.finalizer = Some(true);

    let factors = replication_factor::wanted(cluster.filter(|_| !inputs.paused), previous, racks);
    let mut sets = SetBuilder {
        object,
        identity,
        cluster,
        bundle: previous,
        images: &inputs.images,
        replication_factors: &factors,
    }
    .build(racks);
    let observed = observe(&sets, inputs.now);
    let ScaleIn { replicas, leaving, refusal } = scale_in::plan(cluster, previous, &sets, &observed);
    refusal.into_iter().for_each(|refusal| desired.issues.refuse(refusal));
    let decisions =
        Decisions { leaving, replication_factors: factors, node_letters: node_id::letters(object, previous, racks) };
    let mut bundle = bundle::assemble(identity, previous, cluster.zip(credentials), racks, &observed, decisions);

    if let Some(cluster) = cluster {
        // The caches may still show an earlier cluster of this name, which would leave a new one open for good.
        let is_new = previous.is_none()
            && !inputs.own_cluster()?.running(identity).is_empty()
            && inputs.live_cluster(None)?.is_ok_and(|live| live.running(identity).is_empty());
        let running = if is_new { &Racks::new() } else { racks };
        let isolation =
            network_policy::isolation(identity, cluster, previous, running, inputs.foreign_network_policies()?);
        bundle.isolated = isolation.is_isolated;
        desired.objects.push(Dependents::new(DependentKind::NetworkPolicy, isolation.policy));
        desired.objects.push(dependents::services(identity, cluster, &bundle, &observed));

        let cold_start = warnings::unguarded_cold_start(cluster, &observed);
        desired.notes.extend(cluster.cautions().into_iter().chain(cold_start.as_ref().map(|it| it.message.clone())));
        let untried = warnings::untried_version(cluster, &observed);
        desired.issues.warnings.extend([isolation.warning, untried, cold_start].into_iter().flatten());
        desired.issues.features = features::features(cluster);
        if !inputs.paused {
            desired.removals = cleanup::removals(identity, cluster, racks, &stranded.unwrap_or_default(), &observed);
        }
    }
    // No step depends on the addresses, and who previews may not be allowed to read nodes.
    if !inputs.dry_run {
        let warning = desired.accept(addresses::resolve(inputs, &mut bundle, &observed))?;
        desired.issues.warnings.extend(warning.flatten());
    }
    let digest = stored.publish(&mut bundle, None, desired);

    let mut objects = Vec::from(dependents::rbac(identity, &bundle, &observed));
    let Budget { max_unavailable, drains_wait } =
        budget::plan(object, cluster, racks, &observed, &replicas, inputs.maintenance.deferral.is_some());
    objects.push(Dependents::budget(identity, max_unavailable).required());
    sets.iter_mut().flat_map(|set| set.spec.peers_mut()).for_each(|peers| peers.drains_wait = drains_wait);
    let published = Published { digest, replicas };
    desired.groups.push(ReplicationGroup { sets, observed, published, objects, backup_source: Default::default() });
    Ok(Some(bundle))
}

/// Fails if a valid manifest cannot be acted on as things stand.
fn check<'a>(
    cluster: &Cluster,
    inputs: &Inputs,
    bundle: Option<&Bundle>,
    racks: &'a Racks,
) -> Attempt<(Credentials, Vec<Stranded<'a>>)> {
    changes::check_change(cluster, bundle, racks)?;
    let stranded = blocked_nodes::stranded(inputs, cluster, racks)?;
    Ok((bundle::credentials(cluster, inputs)?, stranded))
}

/// Each rack's `aerospike.conf` by the rack's id, with placeholders for what differs from node to node.
pub fn files(cluster: &Cluster) -> Vec<(u32, String)> {
    cluster.racks.iter().map(|rack| (rack.key.id, rack.conf.to_string())).collect()
}

/// What each rack's pods would be made from.
pub fn pod_templates(object: &AerospikeCluster, cluster: &Cluster, images: &Images) -> Vec<PodTemplateSpec> {
    cluster
        .racks
        .iter()
        .map(|rack| pod::template(&identity(object, [rack.key.clone()]), cluster, rack, images))
        .collect()
}

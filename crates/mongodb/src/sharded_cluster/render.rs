//! From a manifest and what runs to all the parts of a sharded cluster.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_plan::sharded_cluster::{self as plan, Order};
use holdfast_protocol::mongodb::sharding::{Balancer, ClusterReport, Shard, Sharding, Stage};
use holdfast_reconciler::{Attempt, Desired, Identity};

use super::stages::{self, Listing};
use super::{Request, ShardedCluster, in_order, progress, removal, restoring, shard_of, versions};
use crate::footprint::Footprint;
use crate::layout::SetLayout;
use crate::model::{Part, ReplicaSet, ResourceKind};
use crate::replica_set::connection::Address;
use crate::replica_set::membership::{Membership, Others, Survey, survey};
use crate::replica_set::{self, render_part};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub config_servers: replica_set::Facts,
    /// Those of the shards that have members, by index.
    pub shards: BTreeMap<u32, replica_set::Facts>,
    pub routers: replica_set::Facts,
    /// The cluster time to which it was restored.
    pub restored_to: Option<u64>,
}

/// The cluster before this reconcile changes anything.
struct Cluster<'a> {
    request: Request<'a>,
    config_servers: Survey,
    routers: Survey,
    shards: BTreeMap<u32, ShardState>,
}

struct ShardState {
    survey: Survey,
    stage: Option<Stage>,
    listing: Listing,
    is_wanted: bool,
}

impl ShardState {
    fn runs(&self) -> bool {
        self.stage.is_some_and(|stage| stage != Stage::Removed)
    }
}

/// Adds the parts to `desired` as groups, in the order of an upgrade. The caller renders `footprint`.
pub fn render(request: Request, footprint: &mut Footprint, desired: &mut Desired) -> Attempt<Facts> {
    let cluster = Cluster::read(request, desired)?;
    let model = request.model.filter(|_| !desired.is_refused());
    let Cluster { config_servers, shards, .. } = &cluster;
    let known = if config_servers.is_left_over { BTreeSet::new() } else { config_servers.versions.clone() };
    let target = model.map(|model| &model.config_servers.version);
    let is_current = |part: &Survey| part.is_healthy && !part.is_outdated;
    let is_settled = cluster.running().all(|(_, part)| is_current(part));
    let has_shards = config_servers.report.cluster.as_ref().is_some_and(|report| !report.shards.is_empty());
    let has_spread = has_shards && cluster.running().any(|(_, part)| is_current(part));
    let versions = target.map_or(known.clone(), |target| versions::next(&known, target, has_spread, is_settled));
    let order = target.map_or(Order::Any, |target| versions::order(&versions, target));
    // A canary may still run a version that was given up.
    let has_begun = cluster.stored().is_some_and(|it| it.stop_balancer) && !is_settled;
    let is_upgrading = has_begun || order != Order::Any && request.inputs.maintenance.deferral.is_none();
    let is_forming = cluster.is_forming() && !is_settled;
    let waiting = cluster.awaiting_turn(order, is_upgrading);

    let sharding = model.map(|model| Sharding { is_forming, ..cluster.sharding(model, is_upgrading) });
    let mut render = |part: Part, membership: Membership, desired: &mut Desired| {
        let membership = Membership { awaits_turn: waiting.contains(&part), ..membership };
        request.with_part(part, |request| render_part(request, None, Some(&membership), footprint, desired))
    };
    let leading = Membership {
        others: cluster.others(),
        sharding: sharding.clone(),
        routers: model.map(|model| cluster.address(&model.routers)),
        versions,
        ..Membership::default()
    };
    let (facts, lead) = render(Part::ConfigServers, leading, desired)?;
    let cut = config_servers.report.cut.as_ref();
    let mut facts = Facts { config_servers: facts, restored_to: cut.map(|cut| cut.position), ..Facts::default() };
    let following = Membership {
        lead: lead.as_ref(),
        sharding: sharding.map(|it| Sharding { config_servers: it.config_servers, ..Sharding::default() }),
        ..Membership::default()
    };

    for (&index, shard) in shards {
        if shard.stage == Some(Stage::Removed) && shard.listing == Listing::Absent && model.is_some() {
            removal::remove(request.inputs, &cluster.identity(index), shard.is_wanted, desired)?;
        }
        // Only the config servers can say whether a new shard starts empty, or from a backup.
        let is_undecided = request.inputs.backups.is_wanted() && config_servers.report.cluster.is_none();
        let is_early = !shard.survey.has_members && shard.stage == Some(Stage::Starting) && !request.inputs.dry_run;
        if !shard.runs() || is_early && (is_upgrading || is_undecided) {
            continue;
        }
        let mut membership = following.clone();
        if is_forming {
            match restoring::next(&shard.survey, cut, index) {
                Ok((restore, until)) => {
                    membership.restore = restore;
                    membership.sharding.iter_mut().for_each(|sharding| sharding.restore_until = until);
                }
                Err(restoring::OtherData) => {
                    desired.issues.unfinished = Some(restoring::refusal(&cluster.set(index)));
                    continue;
                }
            }
        }
        facts.shards.insert(index, render(Part::Shard(index), membership, desired)?.0);
    }
    facts.routers = render(Part::Routers, following, desired)?.0;

    if model.is_some() && desired.issues.unfinished.is_none() {
        let stages = shards.iter().filter_map(|(index, it)| Some((cluster.set(*index), (it.stage?, it.is_wanted))));
        let report = config_servers.report.cluster.as_ref();
        desired.issues.unfinished = progress::unfinished(&stages.collect(), report, is_upgrading);
    }
    // Each part says the same of a Secret that they share.
    let mut seen = BTreeSet::new();
    desired.issues.warnings.retain(|warning| seen.insert(warning.message.clone()));
    Ok(facts)
}

/// For the preview: what happens to the shards and the balancer, besides the steps.
pub fn describe_changes(request: Request) -> Attempt<Vec<String>> {
    let cluster = Cluster::read(request, &mut Desired::default())?;
    let mut changes = Vec::new();
    let known = &cluster.config_servers.versions;
    if request.model.is_some_and(|model| known.iter().any(|it| *it != model.config_servers.version.to_string())) {
        changes.push("the balancer is stopped until every server runs the new version".into());
    }
    for (index, shard) in &cluster.shards {
        let set = cluster.set(*index);
        changes.extend(match (shard.stage, shard.is_wanted) {
            (Some(Stage::Starting), _) => Some(format!("the shard {set} joins once it is healthy")),
            (Some(Stage::Removing | Stage::Removed), true) => {
                Some(format!("the shard {set} has been emptied; its old volumes are deleted, and it joins anew"))
            }
            (Some(Stage::Draining | Stage::Removing), false) => {
                Some(format!("the shard {set} is drained into the others, and then stopped; its volumes are kept"))
            }
            _ => None,
        });
    }
    for (part, _) in cluster.running() {
        let own = request.with_part(part, replica_set::describe_changes)?;
        changes.extend(own.into_iter().filter(|change| !changes.contains(change)).collect::<Vec<_>>());
    }
    Ok(changes)
}

impl<'a> Cluster<'a> {
    fn read(request: Request<'a>, desired: &mut Desired) -> Attempt<Self> {
        let config_servers = request.with_part(Part::ConfigServers, |request| survey(request, desired))?;
        let routers = request.with_part(Part::Routers, |request| survey(request, desired))?;
        let stored = config_servers.bundle.sharding.as_ref().filter(|_| !config_servers.is_left_over);
        let stored = stored.map(|sharding| sharding.shards.clone()).unwrap_or_default();
        let listed = config_servers.report.cluster.iter().flat_map(|report| report.shards.keys());
        let mut indexes = request.shards()?;
        indexes.extend(stored.keys().copied().chain(listed.filter_map(|set| shard_of(request.name(), set))));
        let mut cluster = Self { request, config_servers, routers, shards: BTreeMap::new() };
        for index in indexes {
            let stage = stored.get(&index).map(|shard| shard.stage);
            // What is left of a removed shard need not fit the manifest.
            let model = request.model.filter(|_| stage != Some(Stage::Removed));
            let survey = Request { model, ..request }.with_part(Part::Shard(index), |it| survey(it, desired))?;
            let listing = cluster.listing(index);
            let is_wanted = request.model.is_none_or(|model| index < model.shard_count);
            let is_gone = stage == Some(Stage::Removed) && removal::is_gone(request.inputs, &cluster.identity(index))?;
            let next =
                stages::next(stages::Shard { stage, is_wanted, listing, is_healthy: survey.is_healthy, is_gone });
            let stage = if request.model.is_some() { next } else { stage.or(Some(Stage::Serving)) };
            cluster.shards.insert(index, ShardState { survey, stage, listing, is_wanted });
        }
        Ok(cluster)
    }

    fn stored(&self) -> Option<&Sharding> {
        self.config_servers.bundle.sharding.as_ref().filter(|_| !self.config_servers.is_left_over)
    }

    fn is_forming(&self) -> bool {
        !self.config_servers.is_bootstrapped || self.stored().is_some_and(|sharding| sharding.is_forming)
    }

    fn set(&self, index: u32) -> String {
        ResourceKind::Deployment(Part::Shard(index)).stem(self.request.name())
    }

    fn identity(&self, index: u32) -> Identity {
        let Request { metadata, inputs, .. } = self.request;
        ResourceKind::Deployment(Part::Shard(index)).identity(metadata, inputs.identity.owner.clone())
    }

    /// Only one that was made under the stored bundle proves anything.
    fn fresh_report(&self) -> Option<&ClusterReport> {
        self.config_servers.report.cluster.as_ref().filter(|report| report.bundle == self.config_servers.bundle.digest)
    }

    fn listing(&self, index: u32) -> Listing {
        match self.fresh_report().map(|report| report.shards.get(&self.set(index))) {
            None => Listing::Unknown,
            Some(None) => Listing::Absent,
            Some(Some(None)) => Listing::Serving,
            Some(Some(Some(remains))) => Listing::Draining(*remains),
        }
    }

    /// In the order of an upgrade. A shard counts from when it has members.
    fn running(&self) -> impl Iterator<Item = (Part, &Survey)> {
        let is_new = self.is_forming() || self.config_servers.versions.is_empty();
        let shards = self.shards.iter().filter(move |(_, shard)| shard.runs() && (shard.survey.has_members || is_new));
        in_order(shards.map(|(index, _)| *index)).map(|part| match part {
            Part::Shard(index) => (part, &self.shards[&index].survey),
            Part::Routers => (part, &self.routers),
            _ => (part, &self.config_servers),
        })
    }

    fn awaiting_turn(&self, order: Order, is_upgrading: bool) -> Vec<Part> {
        let (names, surveys): (Vec<_>, Vec<_>) = self.running().unzip();
        let parts = surveys.iter().map(|it| plan::Part { is_outdated: it.is_outdated, is_healthy: it.is_healthy });
        let parts: Vec<_> = parts.collect();
        let was_asked = self.config_servers.bundle.sharding.as_ref().is_some_and(|sharding| sharding.stop_balancer);
        let report = self.config_servers.report.cluster.as_ref();
        let is_off = was_asked && report.is_some_and(|it| matches!(it.balancer, Balancer::Held | Balancer::Stopped));
        let waits = |index: &usize| {
            // A part that is in trouble may be what keeps the config servers from saying so.
            let awaits_balancer = is_upgrading && !is_off && parts[*index].is_outdated && parts[*index].is_healthy;
            awaits_balancer || plan::awaits_turn(&parts, *index, order)
        };
        let has_worked = !self.config_servers.versions.is_empty();
        (0..parts.len()).filter(|index| has_worked && waits(index)).map(|index| names[index]).collect()
    }

    fn others(&self) -> Others {
        let lead = &self.config_servers.bundle;
        let others = || self.running().skip(1).map(|(_, part)| part).filter(|part| part.has_members);
        let is_in_step = |part: &Survey| (&part.bundle.keys, part.bundle.tls_mode) == (&lead.keys, lead.tls_mode);
        let is_joining = |shard: &ShardState| shard.runs() && shard.listing == Listing::Absent;
        Others {
            lack_bundle: others().any(|part| !part.has_bundle || !is_in_step(part)),
            await_restart: others().any(|part| part.awaits_restart),
            are_plain: others().any(|part| part.bundle.configs.values().any(|config| !config.tls)),
            are_unsettled: self.running().any(|(_, it)| it.is_outdated || !it.is_healthy)
                || self.shards.values().any(is_joining),
        }
    }

    fn address(&self, part: &ReplicaSet) -> Address {
        let layout = SetLayout { name: part.name.clone(), ..SetLayout::default() };
        let namespace = self.request.inputs.identity.key.namespace();
        let hosts = (0..layout.replicas(part)).filter_map(|ordinal| layout.host(part, namespace, ordinal));
        Address {
            set: None,
            hosts: hosts.map(|host| format!("{host}:{}", part.config.port)).collect(),
            service: format!("{}.{namespace}.svc.{}", layout.service(part), part.cluster_domain),
            tls: false,
        }
    }

    fn sharding(&self, model: &ShardedCluster, stop_balancer: bool) -> Sharding {
        let seeds = |part: &ReplicaSet| format!("{}/{}", part.name, self.address(part).hosts.join(","));
        let shard = |(&index, state): (&u32, &ShardState)| {
            let address = seeds(&model.part(self.request.name(), Part::Shard(index)));
            Some((index, Shard { address, stage: state.stage? }))
        };
        Sharding {
            config_servers: seeds(&model.config_servers),
            routers: self.address(&model.routers).hosts,
            shards: self.shards.iter().filter_map(shard).collect(),
            stop_balancer,
            ..Sharding::default()
        }
    }
}

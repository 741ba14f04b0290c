//! A replica set as a part of a sharded cluster: what the cluster sees of it, and what it takes from the cluster.

use std::collections::BTreeSet;

use holdfast_protocol::backup::{Backups, Restore};
use holdfast_protocol::mongodb::sharding::{CONFIG_FOLDER, SHARD_FOLDER, Sharding};
use holdfast_protocol::mongodb::{Bundle, Name, SetReport};
use holdfast_reconciler::{Attempt, Desired, Inputs, Member, RolloutAnnotations, observe};

use super::checks;
use super::connection::Address;
use super::set::{SetState, active};
use super::state::{Request, State};
use crate::model::{MONITOR_USER, Part, ReplicaSet, ResourceKind};

/// What in the other parts holds back the next stage of a change that spans the cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Others {
    /// Some member has yet to act on the config servers' keys and TLS mode.
    pub lack_bundle: bool,
    pub await_restart: bool,
    /// Some member runs without TLS, or could come back so.
    pub are_plain: bool,
    /// Some member is outdated or unhealthy.
    pub are_unsettled: bool,
}

#[derive(Clone, Default)]
pub struct Membership<'a> {
    /// The config servers' new bundle, whose keys and TLS mode all the other parts take.
    pub lead: Option<&'a Bundle>,
    pub others: Others,
    pub awaits_turn: bool,
    pub sharding: Option<Sharding>,
    /// Where a shard gets its data, if it is to be restored.
    pub restore: Restore,
    pub routers: Option<Address>,
    pub versions: BTreeSet<String>,
}

impl Membership<'_> {
    pub(super) fn complete(&self, mut bundle: Bundle, kind: ResourceKind, inputs: &Inputs) -> Bundle {
        if let Some(lead) = self.lead {
            (bundle.keys, bundle.tls_mode) = (lead.keys.clone(), lead.tls_mode);
            let is_monitor = |name: &Name| name.name == MONITOR_USER && name.db == "admin" && !kind.is_routers();
            bundle.users = lead.users.iter().filter(|user| is_monitor(&user.name)).cloned().collect();
            bundle.dropped_users = lead.dropped_users.iter().filter(|name| is_monitor(name)).cloned().collect();
        }
        bundle.sharding = self.sharding.clone().or(bundle.sharding);
        let settings = |folder: &str| inputs.backups.settings_of_group(bundle.backups.as_ref(), folder);
        bundle.backups = match kind {
            ResourceKind::Deployment(Part::ConfigServers) => settings(CONFIG_FOLDER),
            ResourceKind::Deployment(Part::Shard(index)) => settings(&format!("{SHARD_FOLDER}{index}"))
                .map(|backups| Backups { restore: self.restore.clone(), ..backups }),
            _ => None,
        };
        bundle
    }
}

/// A part before this reconcile changes anything.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub bundle: Bundle,
    pub versions: BTreeSet<String>,
    /// It has been bootstrapped, in this life of the resource or on volumes that remain.
    pub is_bootstrapped: bool,
    /// Its bundle is from an earlier resource of this name, of which no data remains.
    pub is_left_over: bool,
    pub has_members: bool,
    /// A pod or the template is of another revision than the manifest's.
    pub is_outdated: bool,
    pub is_healthy: bool,
    /// Every member has acted on the bundle.
    pub has_bundle: bool,
    pub awaits_restart: bool,
    /// The primary's.
    pub report: SetReport,
}

/// It adds a refusal to `desired`, so that no part acts on a manifest that another refuses.
pub fn survey(request: Request, desired: &mut Desired) -> Attempt<Survey> {
    let Request { metadata, inputs, .. } = request;
    let State { previous, model, sets, .. } = State::read(request, desired)?;
    let uid = metadata.uid.clone().unwrap_or_default();
    let is_bootstrapped = previous.is_bootstrapped(&uid, &sets) && model.is_none_or(ReplicaSet::is_durable);
    if let Some(model) = model {
        desired.check(checks::check(model, &sets, &previous.bundle, is_bootstrapped));
    }
    let (_, member_sets) = active(&sets, model, &RolloutAnnotations::from(metadata), &inputs.images);
    let observed = observe(&member_sets, inputs.now);
    let is_outdated = member_sets.iter().any(|set| {
        let pods = set.children.pods.iter().filter(|pod| pod.gone_by.is_none()).map(|pod| &pod.revision);
        let mut revisions = pods.chain(set.children.set.iter().map(|found| &found.template));
        set.spec.target.as_ref().is_some_and(|target| revisions.any(|revision| *revision != target.revision))
    });
    let reports = || observed.members.iter().map(Member::report);
    Ok(Survey {
        is_bootstrapped,
        is_left_over: !is_bootstrapped && previous.resource_uid != uid,
        has_members: sets.iter().any(SetState::has_members),
        is_outdated,
        is_healthy: !observed.members.is_empty() && observed.members.iter().all(Member::is_healthy),
        has_bundle: reports().all(|report| report.is_some_and(|report| report.bundle == previous.bundle.digest)),
        awaits_restart: reports().flatten().any(|report| !report.pending_restart.is_empty()),
        report: observed.primary_report().and_then(|report| report.mongodb.as_deref()).cloned().unwrap_or_default(),
        bundle: previous.bundle,
        versions: previous.versions,
    })
}

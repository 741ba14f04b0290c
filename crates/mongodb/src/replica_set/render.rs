//! From a manifest and what runs to all that a replica set should have.
//!
//! A refusal withholds the rollout's target and the list of members. Passwords, keys and certificates still follow their
//! Secrets as far as the manifest can be read, and a primary still leaves a cordoned node.

use std::collections::BTreeMap;

use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::sharding::ClusterRole;
use holdfast_protocol::mongodb::{Bundle, User};
use holdfast_reconciler::backups::BackupSource;
use holdfast_reconciler::{
    Attempt, Desired, Inputs, Published, ReplicationGroup, RolloutAnnotations, SecretRef, catch, observe,
};

use super::bundle::{BundleBuilder, SecretValues};
use super::connection::{self, Address};
use super::dependents::GroupObjects;
use super::drains::DrainSchedule;
use super::membership::Membership;
use super::set::{SetState, active};
use super::state::{Request, State};
use super::status::{self, Facts, UserState};
use super::stored::StoredBundle;
use super::users::Keys;
use super::{checks, keyfile, metrics, quorum, removals, tls, users};
use crate::footprint::Footprint;
use crate::model::ReplicaSet;

/// Those in the resource's namespace that `render` reads, besides the bundle's.
pub fn secrets(model: &ReplicaSet) -> Vec<SecretRef> {
    let mut secrets =
        Vec::from_iter(has_own_keyfile(model).then(|| SecretRef::generated(keyfile::secret_name(&model.name))));
    if let Some(tls) = &model.tls {
        secrets.push(SecretRef::given(&tls.secret));
        secrets.extend(tls.ca_in_secret.then(|| SecretRef::given(&tls.ca.name)));
    }
    if let Some(prometheus) = &model.prometheus {
        secrets.extend([&prometheus.password.name].into_iter().chain(&prometheus.tls_secret).map(SecretRef::given));
    }
    for login in model.users.iter().flat_map(|user| &user.login) {
        secrets.push(SecretRef { name: login.password.name.clone(), generated: login.generated });
        secrets.push(SecretRef::generated(&login.scram_secret));
    }
    let connections = model.users.iter().flat_map(|user| &user.connection);
    secrets.extend(connections.filter(|it| it.namespace.is_none()).map(|it| SecretRef::generated(&it.secret)));
    secrets
}

/// Adds the replica set to `desired` as one group, unless it is refused and does not run. The caller renders `footprint`.
pub fn render(
    request: Request,
    backup_secrets: Option<BTreeMap<String, Sensitive>>,
    footprint: &mut Footprint,
    desired: &mut Desired,
) -> Attempt<Facts> {
    render_part(request, backup_secrets, None, footprint, desired).map(|(facts, _)| facts)
}

/// The same, for a replica set that may be part of a sharded cluster. Also returns the bundle, if there is one.
pub(crate) fn render_part(
    request: Request,
    backup_secrets: Option<BTreeMap<String, Sensitive>>,
    membership: Option<&Membership>,
    footprint: &mut Footprint,
    desired: &mut Desired,
) -> Attempt<(Facts, Option<Bundle>)> {
    let Request { kind, metadata, inputs, .. } = request;
    let state = State::read(request, desired)?;
    let State { identity, previous, sets, .. } = &state;
    let resource_uid = metadata.uid.clone().unwrap_or_default();
    let bootstrapped = previous.is_bootstrapped(&resource_uid, sets) && state.model.is_none_or(ReplicaSet::is_durable);
    if let Some(model) = state.model {
        desired.check(checks::check(model, sets, &previous.bundle, bootstrapped));
    }
    // A new resource that is refused makes nothing, so that deleting it leaves nothing behind.
    let is_running = !previous.bundle.members.is_empty() && sets.iter().any(SetState::has_members);
    let model = state.model.filter(|_| is_running || !desired.is_refused());
    let (values, keys) = match model {
        Some(model) => read_secrets(inputs, &state, model, desired)?,
        None => Default::default(),
    };
    // A refusal from here on is reported, but leaves the targets in place.
    let accepted = model.filter(|_| !desired.is_refused());
    let (active, mut member_sets) = active(sets, accepted, &RolloutAnnotations::from(metadata), &inputs.images);
    for part in member_sets.iter_mut().filter_map(|set| set.spec.part.as_mut()) {
        part.awaits_turn = membership.is_some_and(|membership| membership.awaits_turn);
    }
    let observed = observe(&member_sets, inputs.now);
    let facts = Facts { bootstrapped, ..Facts::of_members(&state, &observed) };
    let Some(secret) = state.secret.as_ref().filter(|_| accepted.is_some() || is_running) else {
        return Ok((facts, None));
    };

    let builder = BundleBuilder {
        previous: &previous.bundle,
        model,
        values,
        sets,
        active: &active,
        member_sets: &member_sets,
        observed: &observed,
        others: membership.map(|membership| membership.others).unwrap_or_default(),
        bootstrapped,
    };
    let bundle = match membership {
        Some(membership) => membership.complete(builder.build(), kind, inputs),
        None => Bundle {
            backups: inputs.backups.settings(previous.bundle.backups.as_ref(), backup_secrets),
            ..builder.build()
        },
    };
    let mut stored = StoredBundle {
        bundle,
        resource_uid,
        spans_clusters: accepted.map_or(previous.spans_clusters, ReplicaSet::spans_clusters),
        indexes: state.indexes.0.clone(),
        occupied: previous.occupied.clone(),
        exported: previous.exported.clone(),
        versions: membership.map(|membership| membership.versions.clone()).unwrap_or_default(),
    };
    if let Some(model) = accepted {
        stored.occupied.extend(active.iter().filter(|it| it.is_reachable()).flat_map(|it| it.layout.cluster.clone()));
        for set in sets.iter().filter(|set| !set.has_members() && set.layout.replicas(model) == 0) {
            removals::remove_unused(inputs, identity, set, &mut stored.occupied, desired)?;
        }
        let exported = connection::exported(inputs, identity, model, &previous.exported, desired);
        stored.exported = desired.accept(exported)?.unwrap_or(stored.exported);
    }
    footprint.follow_clusters(&previous.occupied, &stored.occupied);
    footprint.follow_exports(&previous.exported, &stored.exported, identity.key.namespace());
    stored.advance_serial(previous, inputs.now);
    let digest = secret.publish(&mut stored, None, desired);
    let bundle = &stored.bundle;

    if let Some(model) = model {
        let mut address = Address::of(&model.name, bundle);
        if let Some(routers) = membership.and_then(|membership| membership.routers.clone()) {
            address = Address { tls: address.tls, ..routers };
        }
        for (user, Keys { password, .. }) in model.users.iter().zip(&keys) {
            let exported = connection::export(inputs, identity, &stored, &address, user, password.as_ref(), desired);
            desired.accept(exported)?;
        }
    }
    let votes = quorum::votes(active.iter().map(|set| &set.layout), bundle, &observed);
    let drains = DrainSchedule::render(metadata, &votes, inputs.now, desired);
    let undrainable = votes.iter().map(|it| &*it.cluster).filter(|it| !drains.admits(&votes, it, inputs.now)).collect();
    let objects = GroupObjects { identity, stored: &stored, accepted, observed: &observed, undrainable };
    let objects = objects.render(sets, &active);

    let issues = &mut desired.issues;
    if let Some(model) = accepted {
        issues.warnings.extend(quorum::warning(&votes, model.kind.field()));
        issues.warnings.extend(status::warnings(model, sets, &active, &member_sets, &observed));
        issues.unfinished = issues.unfinished.take().or_else(|| status::unfinished(model, bundle, &observed));
    }
    issues.emergency =
        issues.emergency.take().or_else(|| status::emergency(kind, identity.key.name(), bundle, &observed));

    let users = accepted.into_iter().flat_map(|model| &model.users).zip(&keys);
    let users = users.map(|(user, keys)| UserState::of(&user.name, keys.issue.clone(), &digest, &observed)).collect();
    let servers = bundle.members.iter().filter(|it| it.wanted && !it.arbiter && !it.disabled).count();
    desired.groups.push(ReplicationGroup {
        sets: member_sets,
        published: Published { digest, replicas: observed.sizes.iter().map(|size| size.wanted).collect() },
        observed,
        objects,
        backup_source: if servers > 1 { BackupSource::Standby } else { BackupSource::Primary },
    });
    let facts = Facts {
        users,
        published: true,
        hosts: connection::hosts(bundle),
        ca: tls::in_force(bundle).map(|tls| tls.ca.clone()),
        password: keys.into_iter().next().and_then(|keys| keys.password),
        survives_loss_of: quorum::survivable(&votes),
        backups: bundle.backups.clone(),
        ..facts
    };
    Ok((facts, Some(stored.bundle)))
}

/// Also returns the keys of each of the manifest's users. Users and metrics that lack a Secret hold up nothing else.
fn read_secrets(
    inputs: &Inputs,
    State { identity, previous, sets, .. }: &State,
    model: &ReplicaSet,
    desired: &mut Desired,
) -> Attempt<(SecretValues, Vec<Keys>)> {
    let previous = &previous.bundle;
    let mut values = SecretValues::default();
    if has_own_keyfile(model) {
        let key = keyfile::ensure(inputs, identity, &previous.keys, sets.iter().any(SetState::has_members), desired)?;
        values.key = desired.check(key);
    }
    if let Some(tls) = &model.tls
        && let Some(provided) = desired.await_input(inputs, tls::member_files(inputs, model, tls, sets, previous))?
    {
        desired.issues.warnings.extend(provided.warning);
        desired.requeue_after(provided.recheck);
        values.tls = Some(provided.files);
    }
    let metrics = model.prometheus.as_ref().map(|prometheus| catch(metrics::read(inputs, model.kind, prometheus)));
    let metrics = metrics.transpose()?.transpose();
    // Each later read would have the users' keys derived again.
    connection::prefetch(inputs, identity, model)?;
    let mut all = Vec::new();
    for user in &model.users {
        let keys = users::ensure(inputs, identity, user, previous, desired)?;
        let listed = |credentials| User { name: user.name.clone(), roles: user.roles.clone(), credentials };
        values.users.extend(keys.credentials.clone().map(listed));
        if !model.kind.has_separate_users() {
            desired.issues.unfinished = desired.issues.unfinished.take().or(keys.issue.clone());
        }
        all.push(keys);
    }
    match metrics {
        Ok(metrics) => values.metrics = metrics,
        Err(issue) => drop(desired.issues.unfinished.get_or_insert(issue)),
    }
    Ok((values, all))
}

/// A cluster has that of its config servers.
fn has_own_keyfile(model: &ReplicaSet) -> bool {
    model.kind.cluster_role().is_none_or(|role| role == ClusterRole::ConfigServer)
}

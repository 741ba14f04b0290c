//! From the manifest, its Secrets and the members' reports to the next bundle.

use std::collections::BTreeSet;

use holdfast_protocol::mongodb::{Bundle, Metrics, Name, User};
use holdfast_protocol::{Sensitive, TlsFiles, VERSION};
use holdfast_reconciler::{Member, MemberSet, Observed, SetSpec};

use super::membership::Others;
use super::set::SetState;
use super::{feature_version, keyfile, members, tls};
use crate::model::ReplicaSet;

/// How long members wait for a silent primary. Those in several clusters keep the server's 10 s.
const ELECTION_TIMEOUT_MILLIS: u32 = 3000;

/// What was read from Secrets. A value that is missing or refused stays as it was.
#[derive(Default)]
pub struct SecretValues {
    pub key: Option<Sensitive>,
    pub tls: Option<TlsFiles>,
    pub users: Vec<User>,
    pub metrics: Option<Metrics>,
}

pub struct BundleBuilder<'a> {
    pub previous: &'a Bundle,
    /// Absent if the manifest is invalid.
    pub model: Option<&'a ReplicaSet>,
    pub values: SecretValues,
    pub sets: &'a [SetState],
    pub active: &'a [&'a SetState],
    /// One for each active set. They have no targets if the manifest is refused.
    pub member_sets: &'a [MemberSet],
    pub observed: &'a Observed,
    pub others: Others,
    pub bootstrapped: bool,
}

impl BundleBuilder<'_> {
    /// Its digest is the previous one.
    pub fn build(self) -> Bundle {
        let Self { previous, observed, .. } = self;
        let mut bundle = Bundle { version: VERSION, founded: self.bootstrapped, ..previous.clone() };
        let Some(model) = self.model else { return bundle };
        let has_bundle = |member: &Member| member.report().is_some_and(|report| report.bundle == previous.digest);
        let applied = observed.members.iter().all(has_bundle) && !self.others.lack_bundle;

        let SetSpec { target, annotations, .. } = &self.member_sets[0].spec;
        if let Some(target) = target {
            bundle.set.clone_from(&model.name);
            bundle.election_timeout_millis = (!model.spans_clusters()).then_some(ELECTION_TIMEOUT_MILLIS);
            bundle.separate_users = model.kind.has_separate_users();
            bundle.members = members::members(model, self.active, observed, previous, self.bootstrapped);
            // An unreachable cluster's pods may name any of them.
            if observed.members.iter().all(|member| !member.unseen) {
                bundle.configs.retain(|revision, _| observed.configs_in_use.contains(revision));
            }
            bundle.configs.insert(target.revision.config.clone(), model.config.clone());
            bundle.feature_version = self.feature_version(model);
            let goal = model.tls.as_ref().map(tls::goal).unwrap_or_default();
            let plain = bundle.configs.values().any(|config| !config.tls) || self.others.are_plain;
            bundle.tls_mode = tls::next_mode(
                previous.tls.as_ref().map(|_| previous.tls_mode),
                goal,
                plain,
                applied && !annotations.paused,
            );
        }
        let uses_tls = bundle.configs.values().any(|config| config.tls);
        bundle.tls = self.values.tls.or(bundle.tls).filter(|_| uses_tls);
        if let Some(key) = &self.values.key {
            let restarted =
                observed.members.iter().filter_map(Member::report).all(|report| report.pending_restart.is_empty());
            bundle.keys = keyfile::next(&previous.keys, key, applied && restarted && !self.others.await_restart);
        }
        bundle.metrics = self.values.metrics.or(bundle.metrics).filter(|_| model.prometheus.is_some());

        // A refused manifest changes nobody's roles. Only the passwords follow their Secrets.
        if target.is_none() {
            for user in &mut bundle.users {
                let read = self.values.users.iter().find(|read| read.name == user.name);
                read.into_iter().for_each(|read| user.credentials.clone_from(&read.credentials));
            }
            return bundle;
        }
        (bundle.users, bundle.roles) = (self.values.users, model.roles.clone());
        bundle.exclusive_users =
            model.exclusive_users && bundle.users.len() == model.users.len() && model.kept_users.is_empty();
        bundle.users.extend(previous.users.iter().filter(|user| model.kept_users.contains(&user.name)).cloned());
        let done = observed
            .primary()
            .and_then(Member::report)
            .is_some_and(|it| it.bundle == previous.digest && it.problem.is_none());
        let users = previous.users.iter().map(|user| &user.name);
        let wanted = model.users.iter().map(|user| &user.name).chain(&model.kept_users);
        bundle.dropped_users = dropped(users, &previous.dropped_users, done, wanted);
        let roles = previous.roles.iter().map(|role| &role.name);
        bundle.dropped_roles = dropped(roles, &previous.dropped_roles, done, model.roles.iter().map(|role| &role.name));
        bundle
    }

    /// It moves only once every member runs the manifest's server, because that rules out a downgrade.
    fn feature_version(&self, model: &ReplicaSet) -> Option<String> {
        let goal = feature_version::goal(model, &feature_version::held(self.sets))?.to_string();
        let is_current = |set: &MemberSet| {
            let target = set.spec.target.as_ref().map(|target| &target.revision);
            let mut members = self.observed.of(set.spec.group);
            !set.spec.annotations.paused
                && members.all(|member| member.is_healthy() && member.pod.as_ref().map(|pod| &pod.revision) == target)
        };
        let are_current = self.member_sets.iter().all(is_current) && !self.others.are_unsettled;
        (self.previous.feature_version.as_ref() == Some(&goal) || are_current).then_some(goal)
    }
}

/// The names to drop. One is forgotten once the primary is `done`, so that it can be made again by hand.
fn dropped<'a>(
    listed: impl Iterator<Item = &'a Name>,
    pending: &'a [Name],
    done: bool,
    wanted: impl Iterator<Item = &'a Name>,
) -> Vec<Name> {
    let known: BTreeSet<_> = listed.chain(pending.iter().filter(|_| !done)).collect();
    known.difference(&wanted.collect()).copied().cloned().collect()
}

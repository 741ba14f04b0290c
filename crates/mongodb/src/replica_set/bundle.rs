//! From the manifest, its Secrets and the members' reports to the next bundle. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_members::{Desired, Member, Observed, Part};
use holdfast_protocol::mongodb::{Bundle, Config, Metrics, Name, User};
use holdfast_protocol::{Bundled, Sensitive, TlsFiles, VERSION};
use serde::{Deserialize, Serialize};

use super::place::Place;
use super::{features, keys, roster, tls};
use crate::indexes::Indexes;
use crate::model::ReplicaSet;

/// The agents' bundle, with what the operator must remember beside it. Each note is written before what it announces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stored {
    #[serde(flatten)]
    pub bundle: Bundle,
    /// The uid of the resource that last wrote this.
    pub life: String,
    pub spans_clusters: bool,
    /// A copy of the clusters' indexes, in case their ConfigMap is lost.
    pub indexes: BTreeMap<String, u16>,
    /// The member clusters that may hold objects of ours.
    pub occupied: BTreeSet<String>,
    /// The connection Secrets that may exist, by namespace and name.
    pub exported: BTreeSet<(String, String)>,
}

impl Bundled for Stored {
    type Config = Config;

    fn version(&self) -> u32 {
        self.bundle.version
    }

    fn digest_mut(&mut self) -> &mut String {
        &mut self.bundle.digest
    }

    fn config(&self, revision: &str) -> Option<&Config> {
        self.bundle.config(revision)
    }
}

impl Stored {
    pub fn indexes(&self) -> Indexes {
        Indexes(self.indexes.clone())
    }

    /// Numbers a bundle that differs from `previous`. The clock keeps the numbers rising if that was lost.
    pub fn number(&mut self, previous: &Self, now: jiff::Timestamp) {
        if self != previous {
            self.bundle.serial = (previous.bundle.serial + 1).max(now.as_second());
        }
    }

    /// Whether the set has existed. A resource that is applied anew, with no data left anywhere, starts afresh.
    pub fn is_founded(&self, life: &str, places: &[Place]) -> bool {
        let children = || places.iter().map(|place| &place.children);
        let has_data = children().flat_map(|it| &it.claims).any(|claim| features::format_of(claim).is_some());
        has_data || self.bundle.founded && self.life == life
    }
}

/// What was read from Secrets. A part that is missing or refused keeps its earlier value.
#[derive(Default)]
pub struct Gathered {
    pub key: Option<Sensitive>,
    pub tls: Option<TlsFiles>,
    pub users: Vec<User>,
    pub metrics: Option<Metrics>,
}

pub struct Assembly<'a> {
    pub previous: &'a Bundle,
    /// Absent if the manifest is invalid.
    pub wanted: Option<&'a ReplicaSet>,
    pub gathered: Gathered,
    pub all: &'a [Place],
    pub places: &'a [&'a Place],
    /// They have no targets if the manifest is refused.
    pub parts: &'a [Part],
    pub observed: &'a Observed,
    pub founded: bool,
}

impl Assembly<'_> {
    /// Its digest is the previous one.
    pub fn finish(self) -> Bundle {
        let Self { previous, observed, .. } = self;
        let mut bundle = Bundle { version: VERSION, founded: self.founded, ..previous.clone() };
        let Some(wanted) = self.wanted else { return bundle };
        let has_bundle = |member: &Member| member.report().is_some_and(|report| report.bundle == previous.digest);
        let applied = observed.members.iter().all(has_bundle);

        let Desired { target, marks, .. } = &self.parts[0].desired;
        if let Some(target) = target {
            bundle.set.clone_from(&wanted.name);
            bundle.members = roster::roster(wanted, self.places, observed, previous, self.founded);
            // A silent cluster's pods may name any of them.
            if observed.members.iter().all(|member| !member.unseen) {
                bundle.configs.retain(|revision, _| observed.configs_in_use.contains(revision));
            }
            bundle.configs.insert(target.revision.config.clone(), wanted.config.clone());
            bundle.feature_version = self.feature_version(wanted);
            let goal = wanted.tls.as_ref().map(tls::goal).unwrap_or_default();
            let plain = bundle.configs.values().any(|config| !config.tls);
            bundle.tls_mode =
                tls::next_mode(previous.tls.as_ref().map(|_| previous.tls_mode), goal, plain, applied && !marks.paused);
        }
        let uses_tls = bundle.configs.values().any(|config| config.tls);
        bundle.tls = self.gathered.tls.or(bundle.tls).filter(|_| uses_tls);
        if let Some(key) = &self.gathered.key {
            let restarted =
                observed.members.iter().filter_map(Member::report).all(|report| report.pending_restart.is_empty());
            bundle.keys = keys::next(&previous.keys, key, applied && restarted);
        }
        bundle.metrics = self.gathered.metrics.or(bundle.metrics).filter(|_| wanted.prometheus.is_some());

        // A refused manifest changes nobody's rights. Only the passwords follow their Secrets.
        if target.is_none() {
            for user in &mut bundle.users {
                let read = self.gathered.users.iter().find(|read| read.name == user.name);
                read.into_iter().for_each(|read| user.credentials.clone_from(&read.credentials));
            }
            return bundle;
        }
        (bundle.users, bundle.roles) = (self.gathered.users, wanted.roles.clone());
        bundle.exclusive_users = wanted.exclusive_users && bundle.users.len() == wanted.users.len();
        let done = observed
            .primary()
            .and_then(Member::report)
            .is_some_and(|it| it.bundle == previous.digest && it.problem.is_none());
        let users = previous.users.iter().map(|user| &user.name);
        bundle.dropped_users =
            dropped(users, &previous.dropped_users, done, wanted.users.iter().map(|user| &user.name));
        let roles = previous.roles.iter().map(|role| &role.name);
        bundle.dropped_roles =
            dropped(roles, &previous.dropped_roles, done, wanted.roles.iter().map(|role| &role.name));
        bundle
    }

    /// It moves only once every member runs the manifest's server, because that ends the way back.
    fn feature_version(&self, wanted: &ReplicaSet) -> Option<String> {
        let goal = features::goal(wanted, &features::held(self.all))?.to_string();
        let is_current = |part: &Part| {
            let target = part.desired.target.as_ref().map(|target| &target.revision);
            let mut members = self.observed.of(part.desired.group);
            !part.desired.marks.paused
                && members.all(|member| member.is_healthy() && member.pod.as_ref().map(|pod| &pod.revision) == target)
        };
        (self.previous.feature_version.as_ref() == Some(&goal) || self.parts.iter().all(is_current)).then_some(goal)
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

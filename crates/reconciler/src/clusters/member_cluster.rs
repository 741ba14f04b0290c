//! One Kubernetes cluster's client and caches, for one engine.

use std::collections::BTreeMap;

use holdfast_runtime::{Applier, Error, Key, Result, Runtime};

use crate::dependents::{DependentKind, Dependents};
use crate::engine::Traits;
use crate::observe::ClusterState;
use crate::observe::watches::Watches;

pub(crate) struct MemberCluster {
    pub runtime: Runtime,
    pub watches: Watches,
    pub traits: Traits,
    /// It holds the database objects.
    pub is_own: bool,
    appliers: BTreeMap<DependentKind, Applier>,
}

impl MemberCluster {
    pub fn new(runtime: &Runtime, traits: Traits, is_own: bool) -> Self {
        use DependentKind::*;
        let mut kinds = vec![ServiceAccount, Role, RoleBinding, Lease, Budget, Service];
        kinds.extend([ServiceMonitor, Certificate].into_iter().filter(|_| is_own));
        kinds.extend([Secret, ConfigMap].into_iter().filter(|_| traits.multi_cluster));
        kinds.extend((traits.network_policies && is_own).then_some(NetworkPolicy));
        kinds.extend((traits.app_bindings && is_own).then_some(AppBinding));
        let appliers = kinds.into_iter().map(|kind| (kind, Applier::new(runtime, kind.resource(), kind.is_optional())));
        Self { runtime: runtime.clone(), watches: Watches::new(runtime), traits, is_own, appliers: appliers.collect() }
    }

    pub fn applier(&self, kind: DependentKind) -> Result<&Applier> {
        self.appliers.get(&kind).ok_or_else(|| Error::KindMissing(kind.resource().kind))
    }

    /// A database's children here, from the caches or from live lists.
    pub async fn state(&self, name: Option<String>, database: &Key, live: bool) -> Result<ClusterState> {
        let mut state = self.watches.state(database);
        if live {
            let ClusterState { sets, pods, claims, .. } =
                ClusterState::read(&self.runtime.client(), self.traits.name, database).await?;
            state = ClusterState { sets, pods, claims, ..state };
        }
        let applied = self.appliers.iter().map(|(kind, applier)| (*kind, applier.names(database)));
        let dependents = applied.flat_map(|(kind, names)| names.into_iter().map(move |name| (kind, name))).collect();
        Ok(ClusterState { name, is_own: self.is_own, dependents, ..state })
    }

    pub async fn sync(&self, owner: &Key, dependents: &Dependents) -> Result<()> {
        match self.applier(dependents.kind) {
            Err(_) if dependents.objects.is_empty() => Ok(()),
            applier => applier?.sync(owner, &dependents.objects, &dependents.in_scope).await,
        }
    }

    /// Drops what is remembered about a database that is gone.
    pub fn forget(&self, owner: &Key) {
        self.appliers.values().for_each(|applier| applier.forget(owner));
    }
}

//! The objects around a database's pods: the agents' rights, their Lease, the budget, Services and monitors.

use std::collections::BTreeSet;

use holdfast_runtime::{Applier, Error, Key, Result, Runtime};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::certificates::certificate_resource;
use crate::{Identity, Refusal};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The name of the agents' ServiceAccount, Role and RoleBinding.
pub fn account_name(identity: &Identity) -> String {
    identity.suffixed("agent")
}

pub fn lease_name(identity: &Identity) -> String {
    identity.suffixed("election")
}

pub struct Support {
    pub accounts: Applier,
    roles: Applier,
    bindings: Applier,
    leases: Applier,
    pub budgets: Applier,
    pub services: Applier,
    monitors: Applier,
    pub(crate) certificates: Applier,
}

impl Support {
    pub fn new(runtime: &Runtime) -> Self {
        let built_in = |resource| Applier::new(runtime, resource, false);
        let monitor = GroupVersionKind::gvk("monitoring.coreos.com", "v1", "ServiceMonitor");
        Self {
            accounts: built_in(ApiResource::erase::<ServiceAccount>(&())),
            roles: built_in(ApiResource::erase::<Role>(&())),
            bindings: built_in(ApiResource::erase::<RoleBinding>(&())),
            leases: built_in(ApiResource::erase::<Lease>(&())),
            budgets: built_in(ApiResource::erase::<PodDisruptionBudget>(&())),
            services: built_in(ApiResource::erase::<Service>(&())),
            monitors: Applier::new(runtime, ApiResource::from_gvk(&monitor), true),
            certificates: Applier::new(runtime, certificate_resource(), true),
        }
    }

    /// Lets agents, running under ours or any of `accounts`, use the Lease and the pods `0..span`.
    /// Returns the Lease's uid.
    pub async fn admit_agents(&self, identity: &Identity, span: u32, accounts: BTreeSet<String>) -> Result<String> {
        let election = json!({
            "apiGroups": ["coordination.k8s.io"], "resources": ["leases"],
            "resourceNames": [lease_name(identity)], "verbs": ["get", "update"],
        });
        self.grant(identity, vec![election, pod_rule(identity, &[span])], accounts).await?;
        // Only metadata is ours, and it never changes, so the agents alone write the Lease after this.
        let metadata = identity.owned(&lease_name(identity));
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        Ok(self.leases.apply(&identity.key, &lease).await?.uid.to_string())
    }

    /// The same for agents that need no Lease. `spans` has an entry for each of the identity's sets.
    pub async fn admit_reporters(&self, identity: &Identity, spans: &[u32], accounts: BTreeSet<String>) -> Result<()> {
        self.grant(identity, vec![pod_rule(identity, spans)], accounts).await
    }

    /// The same for agents that also record on their claims what they did to the volumes.
    pub async fn admit_claim_keepers(&self, identity: &Identity, spans: &[u32], claims: Vec<String>) -> Result<()> {
        let rule = json!({
            "apiGroups": [""], "resources": ["persistentvolumeclaims"], "resourceNames": claims, "verbs": ["get", "patch"],
        });
        // A rule that names no claim would cover all of them.
        let rules = std::iter::once(pod_rule(identity, spans)).chain((!claims.is_empty()).then_some(rule));
        self.grant(identity, rules.collect(), BTreeSet::new()).await
    }

    async fn grant(&self, identity: &Identity, rules: Vec<Value>, accounts: BTreeSet<String>) -> Result<()> {
        let (key, metadata) = (&identity.key, identity.owned(&account_name(identity)));
        self.accounts.apply(key, &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await?;
        let role =
            json!({"apiVersion": format!("{RBAC_GROUP}/v1"), "kind": "Role", "metadata": metadata, "rules": rules});
        self.roles.apply(key, &role).await?;
        self.bindings.apply(key, &binding(identity, accounts)).await.map(drop)
    }

    /// A lone member has no budget, which could only block a drain for ever.
    pub async fn keep_budget(&self, identity: &Identity, members: u32) -> Result<()> {
        self.keep_budget_of(identity, (members > 1).then_some(1)).await
    }

    /// A budget that lets this many of the part's members be down, or none.
    pub async fn keep_budget_of(&self, identity: &Identity, unavailable: Option<u32>) -> Result<()> {
        let budget = unavailable.map(|unavailable| budget(identity, unavailable));
        self.budgets.sync_where(&identity.key, budget.as_slice(), |name| name == identity.name()).await
    }

    pub async fn keep_services(&self, owner: &Key, services: &[Value]) -> Result<()> {
        self.services.sync(owner, services).await
    }

    /// Removes a part's rights, budget and Services from a cluster where it has no owner.
    pub async fn withdraw(&self, identity: &Identity) -> Result<()> {
        for applier in [&self.services, &self.budgets, &self.bindings, &self.roles, &self.accounts] {
            applier.sync_where(&identity.key, &[], |name| identity.covers(name)).await?;
        }
        Ok(())
    }

    pub async fn keep_monitor(&self, owner: &Key, monitor: Option<Value>) -> Result<Option<Refusal>> {
        match self.monitors.sync(owner, monitor.as_slice()).await {
            Err(Error::KindMissing(_)) => Ok(Some(Refusal::new(
                "PrometheusOperatorMissing",
                "spec.monitor.agent: the cluster has no ServiceMonitor kind, so nothing scrapes the database; install \
                 the Prometheus operator, or use prometheus.io/builtin",
            ))),
            result => result.map(|()| None),
        }
    }

    /// Removes what only a running database needs.
    pub async fn halt(&self, owner: &Key) -> Result<()> {
        for applier in [&self.services, &self.budgets, &self.monitors] {
            applier.sync(owner, &[]).await?;
        }
        Ok(())
    }

    /// Drops what is remembered about a database that is gone.
    pub fn forget(&self, owner: &Key) {
        let Self { accounts, roles, bindings, leases, budgets, services, monitors, certificates } = self;
        for applier in [accounts, roles, bindings, leases, budgets, services, monitors, certificates] {
            applier.forget(owner);
        }
    }
}

fn pod_rule(identity: &Identity, spans: &[u32]) -> Value {
    let sets = identity.sets.iter().zip(spans);
    let mut pods: Vec<_> =
        sets.flat_map(|(set, span)| (0..*span).map(move |ordinal| format!("{set}-{ordinal}"))).collect();
    // A rule that names no pod would cover all of them.
    if pods.is_empty() {
        pods.push(identity.suffixed("0"));
    }
    json!({"apiGroups": [""], "resources": ["pods"], "resourceNames": pods, "verbs": ["get", "patch"]})
}

fn binding(identity: &Identity, mut accounts: BTreeSet<String>) -> Value {
    let name = account_name(identity);
    accounts.insert(name.clone());
    let subject = |account| json!({"kind": "ServiceAccount", "name": account, "namespace": identity.key.namespace()});
    json!({
        "apiVersion": format!("{RBAC_GROUP}/v1"), "kind": "RoleBinding", "metadata": identity.owned(&name),
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "Role", "name": name},
        "subjects": accounts.iter().map(subject).collect::<Vec<_>>(),
    })
}

fn budget(identity: &Identity, unavailable: u32) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": identity.owned(identity.name()),
        "spec": {
            "maxUnavailable": unavailable,
            "unhealthyPodEvictionPolicy": "IfHealthyBudget",
            "selector": {"matchLabels": identity.selector},
        },
    })
}

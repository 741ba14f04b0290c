//! The objects around a database's pods, which are kept by server-side apply: RBAC, budgets, Services and the like.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::identity::Identity;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DependentKind {
    ServiceAccount,
    Role,
    RoleBinding,
    Lease,
    Budget,
    Service,
    ServiceMonitor,
    Certificate,
    AppBinding,
    NetworkPolicy,
    /// A copy for pods to mount. State is a [`Record`](crate::Record).
    Secret,
    ConfigMap,
}

impl DependentKind {
    pub fn resource(self) -> ApiResource {
        let custom = |group, version, kind| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match self {
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
            Self::Lease => ApiResource::erase::<Lease>(&()),
            Self::Budget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::ServiceMonitor => custom("monitoring.coreos.com", "v1", "ServiceMonitor"),
            Self::Certificate => custom("cert-manager.io", "v1", "Certificate"),
            Self::AppBinding => custom("appcatalog.appscode.com", "v1alpha1", "AppBinding"),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        }
    }

    /// It need not be installed.
    pub(crate) fn is_optional(self) -> bool {
        matches!(self, Self::ServiceMonitor | Self::Certificate | Self::AppBinding)
    }
}

/// All of a database's objects of one kind, in one cluster. Those that were applied earlier and are not listed go.
pub struct Dependents {
    pub kind: DependentKind,
    pub objects: Vec<Value>,
    pub cluster: Option<String>,
    pub required: bool,
    pub(crate) in_scope: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Dependents {
    pub fn new(kind: DependentKind, objects: impl IntoIterator<Item = Value>) -> Self {
        let objects = objects.into_iter().collect();
        Self { kind, objects, cluster: None, required: false, in_scope: Box::new(|_| true) }
    }

    /// Applies one object, and removes none.
    pub fn one(kind: DependentKind, object: Value) -> Self {
        Self::new(kind, [object]).within(|_| false)
    }

    /// For one part of a database: only objects with these names are removed.
    pub fn within(self, names: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { in_scope: Box::new(names), ..self }
    }

    pub fn in_cluster(self, cluster: Option<&str>) -> Self {
        Self { cluster: cluster.map(String::from), ..self }
    }

    /// Whether an object that we applied earlier is among those that this keeps or removes.
    pub fn covers(&self, kind: DependentKind, name: &str) -> bool {
        self.kind == kind && (self.in_scope)(name)
    }

    /// No step of their group, or of their workload's sets in their cluster, is safe without them.
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// A budget that lets this many members be down, or no budget.
    pub fn budget(identity: &Identity, max_unavailable: Option<u32>) -> Self {
        let name = identity.name().to_owned();
        let budget = max_unavailable.map(|max_unavailable| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": identity.owned(&name),
                "spec": {
                    "maxUnavailable": max_unavailable,
                    "unhealthyPodEvictionPolicy": "IfHealthyBudget",
                    "selector": {"matchLabels": identity.selector},
                },
            })
        });
        Self::new(DependentKind::Budget, budget).within(move |found| found == name)
    }

    /// Removes a part's Services, budget and RBAC from a cluster where they have no owner.
    pub fn withdraw(identity: &Identity) -> [Self; 5] {
        use DependentKind::*;
        [Service, Budget, RoleBinding, Role, ServiceAccount].map(|kind| {
            let identity = identity.clone();
            Self::new(kind, []).within(move |name| identity.covers(name))
        })
    }
}

/// The name of the agents' ServiceAccount, Role and RoleBinding.
pub fn account_name(identity: &Identity) -> String {
    identity.suffixed("agent")
}

pub fn lease_name(identity: &Identity) -> String {
    identity.suffixed("election")
}

/// Only metadata is ours, and it never changes, so the agents alone write the Lease once it is made.
pub(crate) fn lease(identity: &Identity) -> Value {
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": identity.owned(&lease_name(identity))})
}

/// What a database's agents may do.
#[derive(Default)]
pub struct AgentRbac {
    /// They use the pods `0..span` of each of the identity's sets.
    pub spans: Vec<u32>,
    pub uses_lease: bool,
    /// The claims on which they record what they did to the volumes.
    pub claims: Vec<String>,
    /// A Secret that they watch, and answer in.
    pub secret: Option<String>,
    /// The users' own ServiceAccounts that they run under.
    pub accounts: BTreeSet<String>,
}

impl AgentRbac {
    pub fn render(self, identity: &Identity) -> [Dependents; 3] {
        let name = account_name(identity);
        let (metadata, version) = (identity.owned(&name), format!("{RBAC_GROUP}/v1"));
        let rules = self.rules(identity);
        let mut accounts = self.accounts;
        accounts.retain(|account| !account.is_empty());
        accounts.insert(name.clone());
        let subject = |name| json!({"kind": "ServiceAccount", "name": name, "namespace": identity.key.namespace()});
        let binding = json!({
            "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": "Role", "name": name},
            "subjects": accounts.iter().map(subject).collect::<Vec<_>>(),
        });
        [
            (
                DependentKind::ServiceAccount,
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
            ),
            (DependentKind::Role, json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules})),
            (DependentKind::RoleBinding, binding),
        ]
        .map(|(kind, object)| Dependents::one(kind, object).required())
    }

    /// A rule that names no object would cover all of its kind, so there is none.
    fn rules(&self, identity: &Identity) -> Vec<Value> {
        let rule = |group: &str, resource: &str, names: &[String], write: &str| json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": ["get", write]});
        let sets = identity.sets.iter().zip(&self.spans);
        let mut pods: Vec<_> =
            sets.flat_map(|(set, span)| (0..*span).map(move |ordinal| format!("{set}-{ordinal}"))).collect();
        if pods.is_empty() {
            pods.push(identity.suffixed("0"));
        }
        let lease = self.uses_lease.then(|| rule("coordination.k8s.io", "leases", &[lease_name(identity)], "update"));
        let claims = (!self.claims.is_empty()).then(|| rule("", "persistentvolumeclaims", &self.claims, "patch"));
        let secret = self.secret.as_ref().map(|name| {
            json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["list", "watch", "patch"]})
        });
        lease.into_iter().chain([rule("", "pods", &pods, "patch")]).chain(claims).chain(secret).collect()
    }
}

//! The operator's ServiceAccount and RBAC in a member cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use holdfast_reconciler::secrets::value_of;
use holdfast_runtime::{Deadline, FIELD_MANAGER, Watched, digest};
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, RoleBinding};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::pagination::list_all;

const RBAC: &str = "rbac.authorization.k8s.io";
/// On everything that is made here. Its value is the account's name.
const LABEL: &str = "holdfast.dev/member-access";
const TOKEN_POLL: Duration = Duration::from_millis(250);
const TOKEN_POLLS: u32 = 120;

type Rule = (&'static str, &'static [&'static str], &'static [&'static str]);

const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
const CLUSTER_RULES: [Rule; 2] = [("", &["nodes"], &["get", "list", "watch"]), ("", &["persistentvolumes"], &["get"])];
/// With neither `bind` nor `escalate`, the operator can pass on only permissions that it holds.
const NAMESPACE_RULES: [Rule; 11] = [
    ("", &["services", "serviceaccounts"], MANAGE),
    ("", &["secrets", "configmaps"], &["get", "list", "watch", "create", "update", "patch", "delete"]),
    ("", &["pods", "persistentvolumeclaims"], &["get", "list", "watch", "patch", "delete"]),
    ("", &["pods/eviction"], &["create"]),
    ("", &["pods/portforward"], &["get", "create"]),
    ("", &["events", "resourcequotas", "limitranges"], &["list"]),
    ("networking.k8s.io", &["networkpolicies"], &["get", "create", "delete"]),
    ("apps", &["statefulsets"], MANAGE),
    ("policy", &["poddisruptionbudgets"], MANAGE),
    (RBAC, &["roles", "rolebindings"], MANAGE),
    ("coordination.k8s.io", &["leases"], &["list", "watch"]),
];

pub struct Credentials {
    pub token: String,
    /// In PEM.
    pub ca: String,
}

pub struct Access {
    client: Client,
    /// The account's namespace, which is named like the operator's.
    namespace: String,
    /// Of the account, its token, its roles and their bindings.
    name: String,
}

impl Access {
    /// Each operator and each name of the cluster gets an account of its own, so removing one leaves the others.
    pub fn new(client: Client, operator_namespace: &str, cluster: &str) -> Self {
        let name = format!("holdfast-member-{}", &digest(&[operator_namespace, cluster])[..8]);
        Self { client, namespace: operator_namespace.into(), name }
    }

    /// Only ever adds. Returns the namespaces that the account may now use, in words.
    pub async fn grant(&self, named: Vec<String>) -> Result<String> {
        let (on_cluster, on_databases) = self.roles();
        let mut namespaces: BTreeSet<String> =
            self.bindings().await?.iter().filter_map(ResourceExt::namespace).collect();
        namespaces.extend(named);
        for namespace in namespaces.iter().chain([&self.namespace]) {
            self.ensure_namespace(namespace).await?;
        }
        self.apply(self.in_namespace::<ServiceAccount>(), &self.name, json!({"automountServiceAccountToken": false}))
            .await?;
        for (name, rules) in [(&on_cluster, &CLUSTER_RULES[..]), (&on_databases, &NAMESPACE_RULES[..])] {
            let rule = |(group, resources, verbs): &Rule| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
            let rules: Value = rules.iter().map(rule).collect();
            self.apply(self.everywhere::<ClusterRole>(), name, json!({"rules": rules})).await?;
        }
        let cluster_wide = self.everywhere::<ClusterRoleBinding>();
        self.apply(cluster_wide.clone(), &on_cluster, self.binding(&on_cluster)).await?;
        for namespace in &namespaces {
            let bindings = Api::<RoleBinding>::namespaced(self.client.clone(), namespace);
            self.apply(bindings, &on_databases, self.binding(&on_databases)).await?;
        }
        if namespaces.is_empty() || cluster_wide.get_metadata_opt(&on_databases).deadline().await?.is_some() {
            self.apply(cluster_wide, &on_databases, self.binding(&on_databases)).await?;
            return Ok("every namespace".into());
        }
        Ok(Vec::from_iter(namespaces).join(", "))
    }

    /// A token that lasts until its Secret is deleted.
    pub async fn credentials(&self) -> Result<Credentials> {
        let secret = json!({
            "metadata": {"annotations": {"kubernetes.io/service-account.name": self.name}},
            "type": "kubernetes.io/service-account-token",
        });
        self.apply(self.in_namespace::<Secret>(), &self.name, secret).await?;
        for _ in 0..TOKEN_POLLS {
            let secret = self.in_namespace::<Secret>().get(&self.name).deadline().await?;
            let text = |key| value_of(&secret, key).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            if let Some(token) = text("token") {
                return Ok(Credentials { token, ca: text("ca.crt").unwrap_or_default() });
            }
            tokio::time::sleep(TOKEN_POLL).await;
        }
        bail!("the Secret {}/{} was not filled; check the cluster's controller manager", self.namespace, self.name)
    }

    /// The token goes first, so that an attempt that fails halfway has ended the access.
    pub async fn revoke(&self) -> Result<()> {
        remove(self.in_namespace::<Secret>(), &self.name).await?;
        remove(self.in_namespace::<ServiceAccount>(), &self.name).await?;
        for binding in self.bindings().await? {
            let bindings =
                Api::<RoleBinding>::namespaced(self.client.clone(), &binding.namespace().unwrap_or_default());
            remove(bindings, &binding.name_any()).await?;
        }
        for name in <[String; 2]>::from(self.roles()) {
            remove(self.everywhere::<ClusterRoleBinding>(), &name).await?;
            remove(self.everywhere::<ClusterRole>(), &name).await?;
        }
        Ok(())
    }

    fn roles(&self) -> (String, String) {
        (format!("{}-cluster", self.name), format!("{}-databases", self.name))
    }

    /// Anyone who may bind roles in a namespace can copy the label, but has then given their own namespace away.
    async fn bindings(&self) -> Result<Vec<RoleBinding>> {
        let ours = ListParams::default().labels(&format!("{LABEL}={}", self.name));
        let mut bindings =
            list_all(&self.everywhere::<RoleBinding>(), ours).await.context("cannot list RoleBindings")?;
        bindings.retain(|binding| binding.name_any() == self.roles().1);
        Ok(bindings)
    }

    fn binding(&self, role: &str) -> Value {
        json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        })
    }

    async fn ensure_namespace(&self, name: &str) -> Result<()> {
        let namespaces = self.everywhere::<Namespace>();
        let mut namespace = Namespace::default();
        if namespaces.get_metadata_opt(name).deadline().await?.is_some() {
            return Ok(());
        }
        namespace.metadata.name = Some(name.into());
        match namespaces.create(&PostParams::default(), &namespace).deadline().await {
            Err(error) if !error.is_conflict() => {
                Err(error).with_context(|| format!("cannot make the namespace {name}"))
            }
            _ => Ok(()),
        }
    }

    async fn apply<K: Watched + k8s_openapi::Resource>(
        &self,
        api: Api<K>,
        name: &str,
        mut object: Value,
    ) -> Result<()> {
        (object["apiVersion"], object["kind"]) = (K::API_VERSION.into(), K::KIND.into());
        object["metadata"]["name"] = name.into();
        object["metadata"]["labels"] = json!({LABEL: self.name});
        let applied =
            api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object)).deadline().await;
        applied.map(drop).with_context(|| format!("cannot write the {} {name}", K::KIND))
    }

    fn in_namespace<K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn everywhere<K: kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }
}

async fn remove<K: Watched + k8s_openapi::Resource>(api: Api<K>, name: &str) -> Result<()> {
    match api.delete(name, &Default::default()).deadline().await {
        Err(error) if !error.is_not_found() => {
            Err(error).with_context(|| format!("cannot delete the {} {name}", K::KIND))
        }
        _ => Ok(()),
    }
}

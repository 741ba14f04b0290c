//! All that a namespace holds of a database, in a form that is equal from one life to the next.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use holdfast_testkit::Lab;
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

/// Clocks, counters and allocations.
const INCIDENTAL: &[&str] = &[
    "changed",
    "clusterIP",
    "clusterIPs",
    "creationTimestamp",
    "generation",
    "holdfast.dev/bundle",
    "lastTransitionTime",
    "managedFields",
    "observedGeneration",
    "resourceVersion",
    "serial",
];
/// Random values, and digests of them. Each is renamed in the order of first sight, so those that must agree still do.
const RANDOM: &[&str] = &[
    "agentPassword",
    "bundle",
    "ca",
    "ca.crt",
    "certificate",
    "clusterKey",
    "digest",
    "holdfast.dev/derived-from",
    "holdfast.dev/issued",
    "key",
    "keyfile",
    "keys",
    "leaseUid",
    "life",
    "password",
    "peerKey",
    "rendered",
    "salt",
    "serverKey",
    "sha-1-server-key",
    "sha-1-stored-key",
    "sha-256-server-key",
    "sha-256-stored-key",
    "sha1-salt",
    "sha256-salt",
    "storedKey",
    "tls.crt",
    "tls.key",
    "uid",
];

/// Those that no stage of a life may replace.
const CREDENTIALS: &[&str] = &["agentPassword", "clusterKey", "keyfile", "keys", "password", "peerKey", "tls.key"];

/// Each value by its path.
#[derive(Clone)]
pub struct State {
    values: BTreeMap<String, String>,
    /// The credentials and the claims' uids, as they are.
    lasting: BTreeMap<String, String>,
}

impl State {
    /// Fails while Kubernetes has something left to remove or to start.
    pub async fn read(lab: &Lab, database: ApiResource) -> Result<Self> {
        let mut flat = Flattener::default();
        for resource in kinds().into_iter().chain([database.clone()]) {
            let api = Api::<DynamicObject>::namespaced_with(lab.client.clone(), &lab.namespace, &resource);
            for object in api.list(&Default::default()).await? {
                let path = format!("/{}/{}", resource.kind, object.name_any());
                ensure!(object.metadata.deletion_timestamp.is_none(), "{path} is being deleted");
                let owners = object.owner_references().iter();
                flat.owners.extend(owners.map(|owner| (owner.uid.clone(), path.clone())));
                flat.uids.extend(object.uid());
                let mut object = json!(object);
                if resource != database {
                    object["status"].take();
                }
                if resource.kind == "Secret" {
                    decode(&mut object["data"])?;
                }
                flat.add(&path, "", &object);
            }
        }
        let orphan = flat.owners.iter().find(|(uid, _)| !flat.uids.contains(uid));
        ensure!(orphan.is_none(), "the owner is gone of {orphan:?}");
        Ok(Self { values: flat.values, lasting: flat.lasting })
    }

    pub fn with_starts(mut self, starts: BTreeMap<String, usize>) -> Self {
        self.values.extend(starts.into_iter().map(|(pod, count)| (format!("/starts/{pod}"), count.to_string())));
        self
    }

    pub fn without_starts(mut self) -> Self {
        self.values.retain(|path, _| !path.starts_with("/starts/"));
        self
    }

    /// The paths of the credentials and claims that are other ones than earlier in the same life.
    pub fn replaced_since(&self, earlier: &Self) -> Vec<&String> {
        assert!(!earlier.lasting.is_empty());
        let replaced =
            self.lasting.iter().filter(|(path, now)| earlier.lasting.get(*path).is_some_and(|it| it != *now));
        replaced.map(|(path, _)| path).collect()
    }

    pub fn differences(&self, other: &Self) -> Vec<String> {
        let paths: BTreeSet<_> = self.values.keys().chain(other.values.keys()).collect();
        let pairs = paths.into_iter().map(|path| (path, self.values.get(path), other.values.get(path)));
        let different = pairs.filter(|(_, ours, theirs)| ours != theirs);
        different.map(|(path, ours, theirs)| format!("{path}: {ours:?}, not {theirs:?}")).collect()
    }
}

fn kinds() -> [ApiResource; 11] {
    [
        ApiResource::erase::<Secret>(&()),
        ApiResource::erase::<ConfigMap>(&()),
        ApiResource::erase::<ServiceAccount>(&()),
        ApiResource::erase::<Role>(&()),
        ApiResource::erase::<RoleBinding>(&()),
        ApiResource::erase::<Lease>(&()),
        ApiResource::erase::<Service>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
        ApiResource::erase::<StatefulSet>(&()),
        ApiResource::erase::<PersistentVolumeClaim>(&()),
        ApiResource::erase::<Pod>(&()),
    ]
}

fn decode(data: &mut Value) -> Result<()> {
    for value in data.as_object_mut().into_iter().flat_map(|data| data.values_mut()) {
        *value = String::from_utf8(serde_json::from_value::<ByteString>(value.take())?.0)?.into();
    }
    Ok(())
}

#[derive(Default)]
struct Flattener {
    values: BTreeMap<String, String>,
    lasting: BTreeMap<String, String>,
    /// The path at which each random value was first seen.
    first_seen: BTreeMap<String, String>,
    uids: BTreeSet<String>,
    owners: Vec<(String, String)>,
}

impl Flattener {
    fn add(&mut self, path: &str, field: &str, value: &Value) {
        match value {
            _ if INCIDENTAL.contains(&field) => {}
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.add(&format!("{path}/{name}"), name, value));
            }
            Value::Array(items) => {
                let is_token = |item: &Value| item["name"].as_str().is_some_and(|it| it.starts_with("kube-api-access"));
                for (index, item) in items.iter().filter(|item| !is_token(item)).enumerate() {
                    // The StatefulSet controller lists a pod's claims in random order.
                    let name = item["name"].as_str().filter(|_| field == "volumes");
                    self.add(&format!("{path}/{}", name.unwrap_or(&index.to_string())), field, item);
                }
            }
            Value::String(text) => match serde_json::from_str(text) {
                Ok(inner @ Value::Object(_)) => self.add(path, field, &inner),
                _ if RANDOM.contains(&field) => {
                    if CREDENTIALS.contains(&field) || field == "uid" && path.starts_with("/PersistentVolumeClaim/") {
                        self.lasting.insert(path.into(), text.clone());
                    }
                    let first = self.first_seen.entry(text.clone()).or_insert_with(|| path.into());
                    self.values.insert(path.into(), format!("as {first}"));
                }
                _ => drop(self.values.insert(path.into(), text.clone())),
            },
            other => drop(self.values.insert(path.into(), other.to_string())),
        }
    }
}

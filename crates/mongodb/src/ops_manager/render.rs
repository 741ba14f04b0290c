//! The objects of the application and of the daemons. Pure.

pub mod files;
mod pod;
mod services;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use holdfast_members::{Identity, Images, marks};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key, digest};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use semver::Version;
use serde_json::{Value, json};

use self::files::Files;
pub use self::pod::{DIRECTORIES, with_images};
use super::model::{HEAD_VOLUME, Installation, Placement, Role};
use super::{API, MongoDbOpsManager};

const OWNER_LABEL: &str = "mongodb.com/v1.mongodbOpsManagerResourceOwner";
/// On pods: the version of Ops Manager that they run.
pub const VERSION: &str = marks::DATA_FORMAT;

/// For what belongs to the resource as a whole.
pub fn identity(object: &MongoDbOpsManager) -> Identity {
    let key = Key::of(&object.metadata);
    let selector = labels([(ENGINE_LABEL, API), (DATABASE_LABEL, key.name())]);
    Identity {
        stem: key.name().into(),
        sets: Vec::new(),
        owner: Some(object.as_owner()),
        labels: selector.clone().into_iter().chain(labels([(OWNER_LABEL, key.name())])).collect(),
        selector,
        inherited: Identity::inheritable(&object.metadata),
        volumes: &[],
        key,
    }
}

fn labels<const N: usize>(entries: [(&str, &str); N]) -> BTreeMap<String, String> {
    entries.map(|(key, value)| (key.into(), value.into())).into()
}

/// One StatefulSet and what goes with it, by name. It needs no valid spec.
#[derive(Clone, Debug)]
pub struct Group {
    pub role: Role,
    /// Its stem is the StatefulSet's name.
    pub identity: Identity,
    pub service: String,
}

/// A group's objects.
pub struct Rendered {
    pub set: Value,
    pub secret: Value,
    /// Changes exactly when the pods must restart.
    pub revision: String,
    /// The digest of each claim template, by name.
    pub claims: BTreeMap<String, String>,
}

/// What a group is rendered from, besides the manifest.
pub struct Inputs<'a> {
    pub installation: &'a Installation,
    pub placement: &'a Placement,
    pub version: &'a Version,
    pub files: &'a Files,
    pub images: &'a Images,
}

impl Group {
    /// `index` is the member cluster's. Only in the resource's own cluster can it own the objects.
    pub fn new(resource: &Identity, role: Role, index: Option<u32>, is_own: bool) -> Self {
        let stem = index.map_or(resource.stem.clone(), |index| resource.suffixed(&index.to_string()));
        let (set, service) = match role {
            Role::Application => (stem, resource.suffixed("svc")),
            Role::Daemon => (format!("{stem}-backup-daemon"), format!("{stem}-backup-daemon-svc")),
        };
        let selector =
            labels([("app", &service), ("controller", "mongodb-enterprise-operator"), ("pod-anti-affinity", &set)]);
        let identity = Identity {
            sets: vec![set.clone()],
            stem: set,
            owner: resource.owner.clone().filter(|_| is_own),
            labels: resource.labels.clone().into_iter().chain(selector.clone()).collect(),
            selector,
            volumes: &[HEAD_VOLUME],
            ..resource.clone()
        };
        Self { role, identity, service }
    }

    pub fn name(&self) -> &str {
        self.identity.name()
    }

    /// The Secret with every file that the pods mount. Copies under their own names would overwrite the originals
    /// where two clusters' names lead to one cluster.
    pub fn secret(&self) -> String {
        self.identity.suffixed("files")
    }

    pub fn has_service(&self, name: &str) -> bool {
        name == self.service || name == self.external_service()
    }

    fn external_service(&self) -> String {
        format!("{}-ext", self.service)
    }

    pub fn host(&self, ordinal: u32, domain: &str) -> String {
        format!("{}-{ordinal}.{}.{}.svc.{domain}", self.name(), self.service, self.identity.key.namespace())
    }

    pub fn render(&self, inputs: &Inputs<'_>) -> Rendered {
        let workload = &inputs.placement.pods(self.role).workload;
        let files = inputs.files.of(self.role);
        let mut template = pod::template(self, inputs, &files);
        let revision = digest(&(&template, files.iter().map(files::File::essence).collect::<Vec<_>>()));
        let metadata = template.metadata.get_or_insert_default();
        metadata.labels.get_or_insert_default().insert(marks::REVISION.into(), revision.clone());
        let mut template = json!(template);
        keep_empty_selectors(&mut template["spec"]["affinity"]);

        let (mut templates, mut claims) = (workload.claims.clone(), BTreeMap::new());
        for claim in &mut templates {
            let kept = self.identity.kept("");
            claim.labels_mut().extend(kept.labels.unwrap_or_default());
            claim.annotations_mut().extend(kept.annotations.unwrap_or_default());
            let stamp = digest(claim);
            claim.annotations_mut().insert(marks::CLAIM_TEMPLATE.into(), stamp.clone());
            claims.insert(claim.name_any(), stamp);
        }
        let set = json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet",
            "metadata": self.metadata(self.name(), &workload.labels, &workload.annotations),
            "spec": {
                "replicas": inputs.placement.pods(self.role).replicas,
                "selector": {"matchLabels": self.identity.selector},
                "serviceName": self.service,
                // A daemon turns ready only once it is configured, and a broken pod must not hold up its own repair.
                "podManagementPolicy": "Parallel",
                "revisionHistoryLimit": 2,
                "template": template,
                "volumeClaimTemplates": templates,
            },
        });
        let data: BTreeMap<_, _> = files.iter().map(|file| (file.key(), &file.content)).collect();
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": self.identity.owned(&self.secret()), "data": data});
        Rendered { set, secret, revision, claims }
    }

    /// A lone pod has none. Pods that are not ready never hold up a drain, as they keep no data that others lack.
    pub fn budget(&self, replicas: u32) -> Option<Value> {
        (replicas > 1).then(|| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": self.identity.owned(self.name()),
                "spec": {
                    "maxUnavailable": 1,
                    "unhealthyPodEvictionPolicy": "AlwaysAllow",
                    "selector": {"matchLabels": self.identity.selector},
                },
            })
        })
    }

    fn metadata(&self, name: &str, labels: &BTreeMap<String, String>, notes: &BTreeMap<String, String>) -> ObjectMeta {
        let mut metadata = self.identity.owned(name);
        metadata.labels = Some(self.identity.labels_with(labels));
        metadata.annotations.get_or_insert_default().extend(notes.clone());
        metadata
    }
}

/// An empty selector matches everything, and an absent one does not. An apply drops what is empty.
fn keep_empty_selectors(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(keep_empty_selectors),
        Value::Object(fields) => {
            for (name, field) in fields {
                if name.ends_with("Selector") && *field == json!({}) {
                    *field =
                        json!({"matchExpressions": [{"key": "holdfast.dev/never-set", "operator": "DoesNotExist"}]});
                }
                keep_empty_selectors(field);
            }
        }
        _ => {}
    }
}

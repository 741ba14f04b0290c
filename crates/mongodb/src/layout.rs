//! A replica set's StatefulSets and their names. None of this needs a valid spec.

use std::collections::BTreeMap;

use holdfast_members::{GroupId, Identity};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::indexes::Indexes;
use crate::model::Flavour;

const FIRST_ARBITER: u32 = 100;
const NUMBERS_PER_CLUSTER: u32 = 1000;

/// One StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set {
    pub name: String,
    /// Absent for the cluster that holds the resource.
    pub cluster: Option<String>,
    pub group: GroupId,
    pub first_number: u32,
    pub arbiters: bool,
}

impl Flavour {
    /// The engine label of the children, and the API's name in `run --apis`.
    pub fn engine(self) -> &'static str {
        match self {
            Self::Community => "mongodb",
            Self::ApplicationDatabase => "opsmanager",
        }
    }

    /// The replica set's name.
    pub fn stem(self, resource: &str) -> String {
        match self {
            Self::Community => resource.into(),
            Self::ApplicationDatabase => format!("{resource}-db"),
        }
    }

    /// Every StatefulSet that the resource may have. `indexes` is empty unless it spans clusters.
    pub fn sets(self, resource: &str, indexes: &Indexes) -> Vec<Set> {
        let stem = self.stem(resource);
        let mut sets: Vec<_> = (indexes.0.iter())
            .map(|(cluster, &index)| Set {
                name: format!("{stem}-{index}"),
                cluster: Some(cluster.clone()),
                group: GroupId { cluster: index, group: 0 },
                first_number: u32::from(index) * NUMBERS_PER_CLUSTER,
                arbiters: false,
            })
            .collect();
        sets.sort_by_key(|set| set.group);
        if sets.is_empty() {
            sets.push(Set { name: stem.clone(), ..Set::default() });
        }
        if self == Self::Community {
            let (name, group) = (format!("{stem}-arb"), GroupId { cluster: 0, group: 1 });
            sets.push(Set { name, cluster: None, group, first_number: FIRST_ARBITER, arbiters: true });
        }
        sets
    }

    /// Selects the members' pods and claims: those of one StatefulSet, or for `MongoDBCommunity` those of both.
    pub fn selector(self, resource: &str, set: &str) -> BTreeMap<String, String> {
        let mut selector = self.labels(resource);
        selector.extend((self == Self::ApplicationDatabase).then(|| ("pod-anti-affinity".into(), set.into())));
        selector
    }

    /// On everything that belongs to the resource.
    pub fn labels(self, resource: &str) -> BTreeMap<String, String> {
        [(ENGINE_LABEL.into(), self.engine().into()), (DATABASE_LABEL.into(), resource.into())].into()
    }

    /// For what the replica set has once: its Secrets and its record of clusters.
    pub fn identity(self, resource: &ObjectMeta, owner: Option<OwnerReference>) -> Identity {
        let key = Key::of(resource);
        Identity {
            stem: self.stem(key.name()),
            sets: self.sets(key.name(), &Indexes::default()).into_iter().map(|set| set.name).collect(),
            owner,
            selector: self.labels(key.name()),
            labels: self.labels(key.name()),
            inherited: Identity::inheritable(resource),
            volumes: match self {
                Self::Community => &["data-volume", "logs-volume"],
                Self::ApplicationDatabase => &["data", "journal", "logs"],
            },
            key,
        }
    }

    /// For what stands around one StatefulSet's pods.
    pub fn identity_of(self, whole: &Identity, set: &Set) -> Identity {
        let (mut identity, resource) = (whole.clone(), whole.key.name());
        identity.selector = self.selector(resource, &set.name);
        identity.labels.extend(identity.selector.clone());
        if self == Self::ApplicationDatabase {
            identity.labels.insert("controller".into(), "mongodb-enterprise-operator".into());
            identity.labels.insert("mongodb.com/v1.mongodbOpsManagerResourceOwner".into(), resource.into());
        }
        if set.cluster.is_some() {
            (identity.stem, identity.sets, identity.owner) = (set.name.clone(), vec![set.name.clone()], None);
        }
        identity
    }
}

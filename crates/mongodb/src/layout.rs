//! A replica set's StatefulSets and their names.

use std::collections::BTreeMap;

use holdfast_protocol::mongodb::{Bundle, Member};
use holdfast_reconciler::{GroupId, Identity};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::indexes::ClusterIndexes;
use crate::model::{Part, Placement, ReplicaSet, ResourceKind};

/// The original operator's label for a pod's StatefulSet.
pub const SET_LABEL: &str = "pod-anti-affinity";
const FIRST_ARBITER: u32 = 100;
const NUMBERS_PER_CLUSTER: u32 = 1000;

/// One StatefulSet's name and position. It needs no valid spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetLayout {
    pub name: String,
    /// Absent for the cluster that holds the resource.
    pub cluster: Option<String>,
    pub group: GroupId,
    pub first_number: u32,
    pub arbiters: bool,
}

impl SetLayout {
    /// Absent for a cluster that the manifest no longer lists.
    pub fn placement<'a>(&self, model: &'a ReplicaSet) -> Option<&'a Placement> {
        model.placements.iter().find(|placement| placement.cluster == self.cluster)
    }

    pub fn replicas(&self, model: &ReplicaSet) -> u32 {
        if self.arbiters { model.arbiters } else { self.placement(model).map_or(0, |placement| placement.members) }
    }

    /// Its members in a bundle, with their ordinals.
    pub fn listed_in<'a>(&self, bundle: &'a Bundle) -> impl Iterator<Item = (u32, &'a Member)> {
        bundle.members.iter().filter_map(|member| {
            let ordinal = member.number.checked_sub(self.first_number)?;
            (member.pod == self.pod(ordinal)).then_some((ordinal, member))
        })
    }

    pub fn pod(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.name)
    }

    pub fn service(&self, model: &ReplicaSet) -> String {
        match self.cluster {
            Some(_) => format!("{}-svc", self.name),
            None => model.service.clone().unwrap_or_else(|| format!("{}-svc", model.name)),
        }
    }

    /// A member's DNS name. Absent for a cluster that the manifest no longer lists.
    pub fn host(&self, model: &ReplicaSet, namespace: &str, ordinal: u32) -> Option<String> {
        let pod = self.pod(ordinal);
        let zone = format!("{namespace}.svc.{}", model.cluster_domain);
        Some(match (self.placement(model)?.external.as_ref().and_then(|it| it.domain.as_ref()), &self.cluster) {
            (Some(domain), _) => format!("{pod}.{domain}"),
            (None, Some(_)) => format!("{pod}-svc.{zone}"),
            (None, None) => format!("{pod}.{}.{zone}", self.service(model)),
        })
    }
}

impl ResourceKind {
    /// The engine label of the children, and the API's name in `run --apis`.
    pub const fn engine(self) -> &'static str {
        match self {
            Self::Community => "mongodb",
            Self::ApplicationDatabase => "opsmanager",
            Self::Deployment(_) => "mdb",
        }
    }

    /// The original operator's label for the resource that an object belongs to.
    pub const fn owner_label(self) -> &'static str {
        match self {
            Self::Deployment(_) => "mongodb.com/v1.mongodbResourceOwner",
            _ => "mongodb.com/v1.mongodbOpsManagerResourceOwner",
        }
    }

    /// The replica set's name.
    pub fn stem(self, resource: &str) -> String {
        match self {
            Self::Community | Self::Deployment(Part::Whole) => resource.into(),
            Self::Deployment(Part::ConfigServers) => format!("{resource}-config"),
            Self::Deployment(Part::Shard(index)) => format!("{resource}-{index}"),
            Self::Deployment(Part::Routers) => format!("{resource}-mongos"),
            Self::ApplicationDatabase => format!("{resource}-db"),
        }
    }

    /// Every StatefulSet that the resource may have. `indexes` is empty unless it spans clusters.
    pub fn sets(self, resource: &str, indexes: &ClusterIndexes) -> Vec<SetLayout> {
        let stem = self.stem(resource);
        let mut sets: Vec<_> = (indexes.0.iter())
            .map(|(cluster, &index)| SetLayout {
                name: format!("{stem}-{index}"),
                cluster: Some(cluster.clone()),
                group: GroupId { cluster: index, group: 0 },
                first_number: u32::from(index) * NUMBERS_PER_CLUSTER,
                arbiters: false,
            })
            .collect();
        sets.sort_by_key(|set| set.group);
        if sets.is_empty() {
            sets.push(SetLayout { name: stem.clone(), ..SetLayout::default() });
        }
        if self == Self::Community {
            let (name, group) = (format!("{stem}-arb"), GroupId { cluster: 0, group: 1 });
            sets.push(SetLayout { name, cluster: None, group, first_number: FIRST_ARBITER, arbiters: true });
        }
        sets
    }

    /// Selects the members' pods and claims: those of one StatefulSet, or for `MongoDBCommunity` those of both.
    pub fn selector(self, resource: &str, set: &str) -> BTreeMap<String, String> {
        let mut selector = self.labels(resource);
        selector.extend((self != Self::Community).then(|| (SET_LABEL.into(), set.into())));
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
            sets: self.sets(key.name(), &ClusterIndexes::default()).into_iter().map(|set| set.name).collect(),
            owner,
            selector: self.labels(key.name()),
            labels: self.labels(key.name()),
            inherited: Identity::inheritable(resource),
            volumes: match self {
                Self::Community => &["data-volume", "logs-volume"],
                _ => &["data", "journal", "logs"],
            },
            key,
        }
    }

    /// For the objects that serve one StatefulSet's pods.
    pub fn identity_of(self, database: &Identity, set: &SetLayout) -> Identity {
        let (mut identity, resource) = (database.clone(), database.key.name());
        identity.selector = self.selector(resource, &set.name);
        identity.labels.extend(identity.selector.clone());
        if self != Self::Community {
            identity.labels.insert("controller".into(), "mongodb-enterprise-operator".into());
            identity.labels.insert(self.owner_label().into(), resource.into());
        }
        if set.cluster.is_some() {
            (identity.stem, identity.sets, identity.owner) = (set.name.clone(), vec![set.name.clone()], None);
        }
        identity
    }
}

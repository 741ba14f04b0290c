//! A database's children in one Kubernetes cluster, at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;

use super::nodes::NodeView;
use super::snapshot::{Children, Snapshot};
use super::views::{ClaimView, PodView, SetView};
use crate::dependents::DependentKind;
use crate::identity::{Identity, is_member_of, pod_of};
use crate::member_set::Cluster;
use crate::object_ref::{ClusterName, ObjectRef, Removal};

/// Everything that has the database's labels. Copies have them too, so use [`children`](Self::children).
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    /// The name under which it was asked for.
    pub name: ClusterName,
    /// It holds the database object, so it needs no copies of that object's Secrets. It may be a member too.
    pub is_own: bool,
    pub sets: Vec<Arc<SetView>>,
    pub pods: Vec<Arc<PodView>>,
    pub claims: Vec<Arc<ClaimView>>,
    /// The dependents that we have applied, by name, from the caches. Empty in a preview.
    pub dependents: Vec<(DependentKind, String)>,
    /// The cordoned ones among the pods' nodes.
    pub cordoned: BTreeSet<String>,
    /// The nodes that take new pods. Left out unless some of the pods share one.
    pub nodes: Vec<NodeView>,
}

impl ClusterState {
    /// From live lists. It has no dependents, and knows of no node.
    pub(crate) async fn read(client: &Client, engine: &str, database: &Key) -> Result<Self> {
        // A name that is too long for a label has no children, and would make an invalid selector.
        if database.name().len() > 63 {
            return Ok(Self::default());
        }
        let selector = [(ENGINE_LABEL.into(), engine.into()), (DATABASE_LABEL.into(), database.name().into())].into();
        let live = Snapshot::list(client, database.namespace(), &selector).await?;
        let Children { pods, claims, .. } = live.children(BTreeSet::new());
        Ok(Self { sets: live.sets.iter().map(|set| Arc::new(set.into())).collect(), pods, claims, ..Self::default() })
    }

    /// Those of one StatefulSet. It leaves out what merely carries the database's labels.
    pub fn children(&self, identity: &Identity, name: &str) -> Children {
        let set = self.sets.iter().find(|set| set.name == name).cloned();
        let templates = set.iter().flat_map(|set| set.claims.keys()).map(String::as_str);
        let volumes: Vec<&str> = templates.chain(identity.volumes.iter().copied()).collect();
        let is_its = |claim: &&Arc<ClaimView>| {
            volumes.iter().filter_map(|volume| pod_of(volume, &claim.name)).any(|pod| is_member_of(name, pod))
        };
        Children {
            pods: self.pods.iter().filter(|pod| is_member_of(name, &pod.name)).cloned().collect(),
            claims: self.claims.iter().filter(is_its).cloned().collect(),
            set,
            cordoned: self.cordoned.clone(),
            nodes: self.nodes.clone(),
            ..Children::default()
        }
    }

    /// For a [`MemberSet`](crate::MemberSet) that runs here.
    pub fn location(&self) -> Cluster {
        self.name.clone().filter(|_| !self.is_own).map_or(Cluster::Own, Cluster::Member)
    }

    /// The names of the identity's StatefulSets and pods, including those that are being deleted.
    pub fn running(&self, identity: &Identity) -> Vec<String> {
        let sets = self.sets_of(identity).map(|set| set.name.clone());
        sets.chain(self.pods_of(identity).map(|pod| pod.name.clone())).collect()
    }

    /// Deletes them. Pods go too, as they have no owner for a moment while their StatefulSet is replaced.
    pub fn stop(&self, identity: &Identity) -> Vec<Removal> {
        let remove = |object: ObjectRef, uid: &str| Removal::new(object.in_cluster(self.name.as_deref()), uid);
        let sets = self.sets_of(identity).filter(|set| !set.deleting);
        let sets = sets.map(|set| remove(ObjectRef::new::<StatefulSet>(identity.key.sibling(&set.name)), &set.uid));
        let pods = self.pods_of(identity).filter(|pod| pod.gone_by.is_none());
        sets.chain(pods.map(|pod| remove(ObjectRef::new::<Pod>(identity.key.sibling(&pod.name)), &pod.uid))).collect()
    }

    pub(crate) fn sets_of<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = &'a Arc<SetView>> {
        self.sets.iter().filter(|set| identity.sets.contains(&set.name))
    }

    fn pods_of<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = &'a Arc<PodView>> {
        self.pods.iter().filter(|pod| identity.is_member(&pod.name))
    }
}

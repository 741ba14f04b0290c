//! Finds a replica set's StatefulSets, in every cluster that has one or is to get one.

use holdfast_members::Refusal;
use holdfast_members::foreign::{MANAGED_ELSEWHERE, occupied};
use holdfast_members::sites::Absence;
use holdfast_runtime::Result;
use holdfast_runtime::object::Kind;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::{ApiResource, ObjectMeta};

use super::{POLL, Pass};
use crate::indexes::Indexes;
use crate::model::ReplicaSet;
use crate::replica_set::place::Place;

impl<K: Kind> Pass<'_, '_, K> {
    /// Never empty. Absent while a cluster is being connected, or if another operator runs the set.
    pub(super) async fn survey(&mut self, wanted: Option<&ReplicaSet>) -> Result<Option<Vec<Place>>> {
        let (flavour, key) = (self.keeper.flavour, self.whole.key.clone());
        let named: Vec<_> =
            wanted.iter().flat_map(|it| &it.placements).filter_map(|it| it.cluster.as_deref()).collect();
        let Some(indexes) = self.indexes(wanted, &named).await? else { return Ok(None) };
        let mut places = Vec::new();
        for set in flavour.sets(key.name(), &indexes) {
            let cluster = set.cluster.as_deref();
            if cluster.is_some_and(|cluster| !named.contains(&cluster) && !self.previous.occupied.contains(cluster)) {
                continue;
            }
            let identity = flavour.identity_of(&self.whole, &set);
            let cause = match self.keeper.sites.get(&key, cluster) {
                Ok(site) => {
                    let children = site.watches.children(&identity, &set.name);
                    places.push(Place { set, identity, cluster: site.cluster(), children, site: Some(site) });
                    continue;
                }
                Err(Absence::Connecting) => return Ok(None),
                Err(absence) => absence.cause(),
            };
            let message = format!("the cluster {} cannot be reached: {cause}", cluster.unwrap_or_default());
            self.turn.outcome.warnings.push(Refusal::new("ClusterUnreachable", message));
            places.push(Place::silent(set, identity, &self.previous.bundle));
        }
        if places.is_empty() {
            let set = flavour.sets(key.name(), &Indexes::default()).remove(0);
            places.push(Place::silent(set, self.whole.clone(), &Default::default()));
        }
        let Some(obstacle) = self.obstacle(wanted, &places).await? else { return Ok(Some(places)) };
        self.turn.look_again(POLL);
        if obstacle.reason == MANAGED_ELSEWHERE && !places.iter().any(|place| place.children.set.is_some()) {
            return self.turn.leave_alone(obstacle).await.map(|()| None);
        }
        self.turn.refuse(obstacle);
        Ok(Some(places))
    }

    /// A name gets an index only once it is known to be a cluster's, so that a slip leaves no trace.
    async fn indexes(&mut self, wanted: Option<&ReplicaSet>, named: &[&str]) -> Result<Option<Indexes>> {
        if named.is_empty() && !self.previous.spans_clusters {
            return Ok(Some(Indexes::default()));
        }
        let found = self.turn.config_maps().get(&Indexes::config_map(self.whole.name())).await?;
        let read =
            Indexes::read(found.as_deref()).map(|read| if read.0.is_empty() { self.previous.indexes() } else { read });
        let Some(stored) = self.turn.accept(read) else { return Ok(Some(self.previous.indexes())) };
        let reaches: Vec<_> =
            named.iter().map(|name| (name, self.keeper.sites.get(&self.whole.key, Some(name)).err())).collect();
        if reaches.iter().any(|(_, absence)| *absence == Some(Absence::Connecting)) {
            return Ok(None);
        }
        let mut new = reaches.iter().filter(|(name, _)| !stored.0.contains_key(**name));
        let stranger = new.find_map(|(name, absence)| absence.as_ref()?.refusal(wanted?.flavour.field(), name));
        let grown = stranger.map_or_else(|| stored.clone().with(named.iter().copied()), Err);
        let indexes = self.turn.accept(grown).unwrap_or(stored);
        indexes.store(self.turn.config_maps(), &self.whole, found.as_deref()).await?;
        self.previous.indexes.clone_from(&indexes.0);
        Ok(Some(indexes))
    }

    /// Somebody else's object under a name that a StatefulSet which has yet to be made would need.
    async fn obstacle(&self, wanted: Option<&ReplicaSet>, places: &[Place]) -> Result<Option<Refusal>> {
        for Place { set, identity, site, .. } in places.iter().filter(|place| place.children.set.is_none()) {
            let is_needed = wanted.map_or(!set.arbiters, |wanted| set.replicas(wanted) > 0);
            let Some(site) = site.as_ref().filter(|_| is_needed && set.name.len() < 63) else { continue };
            let mut names = vec![
                (ApiResource::erase::<StatefulSet>(&()), set.name.clone()),
                (ApiResource::erase::<Pod>(&()), set.pod(0)),
            ];
            names.extend(wanted.map(|wanted| (ApiResource::erase::<Service>(&()), set.service(wanted))));
            let is_originals = |found: &ObjectMeta| {
                let labels = found.labels.clone().unwrap_or_default();
                labels
                    .get("mongodb.com/v1.mongodbOpsManagerResourceOwner")
                    .is_some_and(|owner| owner == identity.key.name())
            };
            if let Some(obstacle) = occupied(&site.runtime.client(), identity, names, is_originals).await? {
                return Ok(Some(obstacle));
            }
        }
        Ok(None)
    }
}

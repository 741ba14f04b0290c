//! Removes what the manifest no longer has.

use std::collections::BTreeSet;

use holdfast_members::sites::Absence;
use holdfast_runtime::object::Kind;
use holdfast_runtime::{Key, Result};

use super::Pass;
use crate::model::ReplicaSet;
use crate::replica_set::bundle::Stored;
use crate::replica_set::place::Place;
use crate::replica_set::surroundings::{drop_empty_set, vacate};

impl<K: Kind> Pass<'_, '_, K> {
    /// Brings the notes in `stored` up to date: a thing leaves them once it is gone, and enters them before it is made.
    pub(super) async fn tidy(&mut self, wanted: &ReplicaSet, places: &[Place], stored: &mut Stored) -> Result<()> {
        for place in places.iter().filter(|place| !place.is_inhabited() && place.set.replicas(wanted) == 0) {
            let cluster = place.set.cluster.as_ref();
            let is_clear = match &place.site {
                None => {
                    self.keeper.sites.get(&self.whole.key, cluster.map(String::as_str)).err() == Some(Absence::Unknown)
                }
                Some(site) if place.children.set.is_some() => drop_empty_set(site, place).await.map(|()| false)?,
                Some(site) if cluster.is_some_and(|it| stored.occupied.contains(it)) => {
                    vacate(site, &self.whole, &place.identity).await?.is_empty()
                }
                Some(_) => false,
            };
            stored.occupied.retain(|occupied| !is_clear || Some(occupied) != cluster);
        }

        let mut exported = BTreeSet::new();
        for key in
            wanted.users.iter().flat_map(|user| &user.connection).map(|it| it.key(&self.whole.key)).collect::<Vec<_>>()
        {
            match self.exporter().objection(&key).await? {
                Some(objection) => self.turn.outcome.warnings.push(objection),
                None => drop(exported.insert((key.namespace().into(), key.name().into()))),
            }
        }
        for (namespace, name) in stored.exported.difference(&exported) {
            self.exporter().withdraw(&Key::new(namespace, name)).await?;
        }
        stored.exported = exported;
        Ok(())
    }
}

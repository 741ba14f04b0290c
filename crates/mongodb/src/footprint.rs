//! What a resource leaves beyond the garbage collector's reach, and its removal.
//!
//! It is recorded on the resource itself, because a namespace that is being deleted loses its Secrets and ConfigMaps first.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_members::sites::{Absence, Site};
use holdfast_members::{Identity, Teardown, Turn};
use holdfast_runtime::object::Kind;
use holdfast_runtime::{Event, Key, Result};
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::indexes;
use crate::ops_manager::end_isolation;
use crate::replica_set::{Exporter, Keeper};

pub const ANNOTATION: &str = holdfast_members::marks::FOOTPRINT;
/// A live read may have found what the watches have yet to see.
const STOP_POLL: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// The member clusters that may hold the replica set's objects, and Ops Manager's.
    pub database: BTreeSet<String>,
    pub application: BTreeSet<String>,
    /// The names under which the operator's own cluster is a member.
    pub own: BTreeSet<String>,
    /// Connection Secrets in other namespaces, by namespace and name.
    pub exported: BTreeSet<(String, String)>,
}

impl Footprint {
    fn of<K: Kind>(turn: &Turn<'_, K>) -> Self {
        turn.object.annotations().get(ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

impl Keeper {
    /// To be called before anything new is made.
    pub async fn announce<K: Kind>(&self, turn: &mut Turn<'_, K>, change: impl FnOnce(&mut Footprint)) -> Result<()> {
        let mut footprint = Footprint::of(turn);
        change(&mut footprint);
        let is_own = |name: &&String| {
            self.sites.get(&turn.key, Some(name)).map_or(footprint.own.contains(*name), |site| site.is_own)
        };
        footprint.own = footprint.database.union(&footprint.application).filter(is_own).cloned().collect();
        let text = (footprint != Footprint::default()).then(|| serde_json::to_string(&footprint)).transpose()?;
        turn.set_finalizer(text.is_some()).await?;
        turn.annotate(ANNOTATION, text).await
    }

    /// For a resource that is being deleted. Claims, keys and passwords stay.
    pub async fn delete<K: Kind>(&self, turn: &mut Turn<'_, K>) -> Result<()> {
        // `kubectl delete --cascade=orphan` asks for everything to stay.
        if !turn.has_finalizer() || turn.object.finalizers().iter().any(|finalizer| finalizer == "orphan") {
            return turn.set_finalizer(false).await;
        }
        let (footprint, identity) = (Footprint::of(turn), self.flavour.identity(&turn.object.metadata, None));
        for (namespace, name) in &footprint.exported {
            Exporter { client: turn.client(), secrets: &turn.secrets, identity: &identity }
                .withdraw(&Key::new(namespace, name))
                .await?;
        }
        let mut waits = Vec::new();
        for cluster in footprint.database.union(&footprint.application) {
            // The rights that our own cluster grants us as a member may have gone with the namespace.
            match self.sites.get(&turn.key, Some(cluster.as_str()).filter(|_| !footprint.own.contains(cluster))) {
                Ok(site) => waits.extend(clear(&site, &identity).await?.map(|left| format!("{left} to stop"))),
                Err(Absence::Unknown) => {}
                Err(Absence::Connecting) => return Ok(()),
                Err(Absence::Silent(_) | Absence::OverLimit) => {
                    waits.push(format!(
                        "the cluster {cluster} (if it is gone for good: kubectl holdfast clusters remove {cluster})"
                    ));
                }
            }
        }
        if waits.is_empty() {
            return turn.set_finalizer(false).await;
        }
        turn.look_again(STOP_POLL);
        let event = Event::normal("Deleting", format!("waiting for {}", waits.join(" and ")));
        turn.runtime.publish(&turn.object.object_ref(&()), event).await;
        Ok(())
    }
}

/// Removes all that runs for a resource in one cluster, whichever index that had. Returns what has yet to stop.
async fn clear(site: &Site, whole: &Identity) -> Result<Option<String>> {
    let (key, name) = (&whole.key, whole.key.name());
    let sets = (0..=indexes::LAST)
        .flat_map(|it| [format!("{name}-db-{it}"), format!("{name}-{it}"), format!("{name}-{it}-backup-daemon")]);
    let identity = &Identity { stem: name.into(), sets: sets.collect(), ..whole.clone() };
    let left = Teardown { client: site.runtime.client(), identity }.stop_members().await?;
    if !left.is_empty() {
        return Ok(Some(left.join(", ")));
    }
    end_isolation(site, identity).await?;
    site.support.withdraw(identity).await?;
    site.appliers().secrets.sync(key, &[]).await?;
    site.appliers().config_maps.sync(key, &[]).await.map(|()| None)
}

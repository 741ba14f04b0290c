//! Carries out a deletion, by live reads.

use std::time::Duration;

use holdfast_runtime::{Event, Next};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::caches::Reader;
use super::object::DatabaseObject;
use super::writes;
use crate::deletion::Teardown;
use crate::dependents::DependentKind;
use crate::engine::Traits;
use crate::identity::Identity;
use crate::inputs::{Attempt, Inputs};
use crate::object_ref::ObjectRef;
use crate::object_ref::Removal;
use crate::source::{Abort, resolve};
use crate::status::{Activity, Outcome};

/// The watches usually wake us sooner, but a live read may have found what they have yet to see.
const POLL: Duration = Duration::from_secs(3);

/// An empty ConfigMap that the database owns, for one whose children in member clusters can have no owner.
///
/// `kubectl delete --cascade=orphan` leaves no trace on the database once the garbage collector has done its work, but
/// it takes the owner off this.
pub(super) async fn ensure_owner_marker(
    reader: &Reader<'_>,
    object: &DatabaseObject<'_>,
    identity: &Identity,
) -> holdfast_runtime::Result<()> {
    let marker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": identity.owned(&marker_name(identity))});
    let cluster = reader.cluster(None)?;
    let config_maps = cluster.applier(DependentKind::ConfigMap)?;
    // The cache may not show the deletion yet, and the owner must not be put back then.
    if !config_maps.is_applied(&identity.key, &marker) && object.is_alive().await? {
        config_maps.apply(&identity.key, &marker).await?;
    }
    Ok(())
}

fn marker_name(identity: &Identity) -> String {
    format!("{}-holdfast-owner", identity.key.name())
}

/// Whether the garbage collector has cut the children loose, as `--cascade=orphan` asks.
fn is_orphaned(traits: Traits, teardown: &Teardown, inputs: &Inputs) -> Attempt<bool> {
    let identity = &inputs.identity;
    let is_owned = |uids: &[String]| identity.owner.as_ref().is_some_and(|owner| uids.contains(&owner.uid));
    let own = inputs.own_cluster()?;
    let identities = teardown.stop.iter().filter(|(cluster, _)| cluster.is_none()).map(|(_, identity)| identity);
    // Where our own cluster is a member cluster, its StatefulSets never had an owner.
    let mut sets = identities.chain([identity]).filter(|it| it.owner.is_some()).flat_map(|it| own.sets_of(it));
    if sets.any(|set| !set.deleting && !is_owned(&set.owner_uids)) {
        return Ok(true);
    }
    let marker = ObjectRef::new::<ConfigMap>(identity.key.sibling(&marker_name(identity)));
    Ok(traits.multi_cluster
        && inputs.metadata(marker)?.is_some_and(|marker| identity.is_labelled(marker) && !identity.owns(marker)))
}

/// The StatefulSets and pods that have yet to go, and their removals.
fn running(teardown: &Teardown, inputs: &Inputs) -> Attempt<(Vec<String>, Vec<Removal>)> {
    let (mut names, mut removals) = (Vec::new(), Vec::new());
    for (cluster, identity) in &teardown.stop {
        let Ok(state) = inputs.cluster(cluster.as_deref())? else { continue };
        names.extend(state.running(identity));
        removals.extend(state.stop(identity));
    }
    Ok((names, removals))
}

/// Takes the deletion as far as it can go now. The finalizer goes once nothing is left to do.
pub(super) async fn run(
    reader: &Reader<'_>,
    object: &mut DatabaseObject<'_>,
    inputs: &mut Inputs,
    teardown: Teardown,
    outcome: &mut Outcome,
) -> Result<(), Abort> {
    let (traits, is_asked) = (object.database.traits(), object.database.has_finalizer("orphan"));
    let read = |inputs: &Inputs| match is_asked || is_orphaned(traits, &teardown, inputs)? {
        true => Ok(None),
        false => running(&teardown, inputs).map(Some),
    };
    let (running, stops) = match resolve(reader, inputs, read).await? {
        Ok(Some(running)) => running,
        Ok(None) => return Ok(object.edit(Some(false), &[]).await?),
        Err(issue) => {
            outcome.issues.refuse(issue);
            return Ok(());
        }
    };
    if !object.is_current().await? {
        reader.requeue(Next::Retry);
        return Ok(());
    }
    let reference = object.reference();
    let mut waits = teardown.waits;
    if running.is_empty() {
        writes::remove(reader, &reference, teardown.removals).await?;
        writes::set_statuses(reader, teardown.statuses).await?;
        let mut failure = None;
        writes::sync(reader, &inputs.identity.key, &teardown.objects, &mut failure).await?;
        if let Some(issue) = failure {
            outcome.issues.refusal = Some(issue);
            return Ok(());
        }
        if waits.is_empty() {
            return Ok(object.edit(Some(false), &[]).await?);
        }
    } else {
        writes::remove(reader, &reference, stops).await?;
        waits.insert(0, format!("{} to stop", running.join(", ")));
    }
    let message = format!("waiting for {}", waits.join(" and "));
    if traits.multi_cluster {
        reader.cluster(None)?.runtime.publish(&reference, Event::normal("Deleting", &message)).await;
    }
    outcome.activity = Activity::Stopping { reason: "Deleting", message };
    reader.requeue(Next::After(POLL));
    Ok(())
}

//! Removes the sets that the manifest no longer has. Their claims stay.

use holdfast_reconciler::clusters::Unavailable;
use holdfast_reconciler::{Attempt, ClusterState, DependentKind, Dependents, Desired, catch};

use crate::context::Context;
use crate::facts::PartFacts;
use crate::history::History;
use crate::isolation;
use crate::model::Role;
use crate::render::SetLayout;
use crate::rest::RETRY;
use crate::workload::unreachable;

/// Empties the clusters that the manifest has dropped. One leaves the history once it is seen to be empty.
pub fn leave_clusters(
    context: Context,
    history: &mut History,
    facts: &mut PartFacts,
    desired: &mut Desired,
) -> Attempt<()> {
    let (listed, dropped): (Vec<_>, Vec<_>) =
        history.clusters.clone().into_iter().partition(|(cluster, _)| context.model.has_cluster(cluster));
    for (cluster, index) in dropped {
        match catch(leave(context, &cluster, index, &listed, desired))? {
            Ok(true) => drop(history.clusters.remove(&cluster)),
            Ok(false) => desired.requeue_after(RETRY),
            Err(issue) => facts.warnings.push(issue),
        }
    }
    Ok(())
}

/// Returns whether the cluster is empty. One that is no longer a member counts as that.
fn leave(
    context: Context,
    cluster: &str,
    index: u32,
    listed: &[(String, u32)],
    desired: &mut Desired,
) -> Attempt<bool> {
    let state = match context.inputs.live_cluster(Some(cluster))? {
        Err(Unavailable::Unknown) => return Ok(true),
        state => state.map_err(|why| unreachable(cluster, why))?,
    };
    let layout = |role, index| SetLayout::new(context.identity, role, Some(index), state.is_own);
    // The application's Services and policy have one name in every cluster, so another name for this one may need them.
    let is_shared =
        listed.iter().any(|(_, index)| !state.running(&layout(Role::Application, *index).identity).is_empty());
    let has_daemons = remove_set(state, &layout(Role::Daemon, index), true, desired);
    if remove_set(state, &layout(Role::Application, index), !is_shared, desired) || has_daemons {
        return Ok(false);
    }
    let policy = isolation::removal(context.inputs, Some(cluster))?.filter(|_| !is_shared);
    let is_empty = policy.is_none();
    desired.removals.extend(policy);
    Ok(is_empty)
}

/// Stops the pods, and then removes the objects around them. Returns whether anything is left.
pub fn remove_set(state: &ClusterState, layout: &SetLayout, with_services: bool, desired: &mut Desired) -> bool {
    if !state.running(&layout.identity).is_empty() {
        desired.removals.extend(state.stop(&layout.identity));
        return true;
    }
    let is_its = |(kind, name): &&(DependentKind, String)| match kind {
        DependentKind::Service => with_services && layout.has_service(name),
        DependentKind::Budget => name == layout.name(),
        DependentKind::Secret => *name == layout.secret(),
        _ => false,
    };
    let left: Vec<_> = state.dependents.iter().filter(is_its).cloned().collect();
    let is_left = !left.is_empty();
    let remove =
        |(kind, name)| Dependents::new(kind, []).within(move |it| it == name).in_cluster(state.name.as_deref());
    desired.objects.extend(left.into_iter().map(remove));
    is_left
}

//! The Backup Daemons, and what Ops Manager is to be told about them and about the stores.

use std::time::Duration;

use holdfast_reconciler::{Attempt, Desired, Issue, ObjectRef, PodView, Removal, catch};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use crate::api_key::ApiKey;
use crate::context::Context;
use crate::facts::{PartFacts, waiting_for_application};
use crate::files::Resolved;
use crate::history::History;
use crate::model::Role;
use crate::removal::remove_set;
use crate::render::SetLayout;
use crate::rest::{BackupConfig, BackupSync, Daemon, RETRY};
use crate::store_references;
use crate::workload::{Deployment, Location, WorkloadSet};

/// A pod that is still there so long after it should be gone is on a dead node.
const OVERDUE: Duration = Duration::from_secs(120);
/// For a daemon whose database has been migrated under it. Its own stop would wait for jobs that cannot finish.
const SHORT_GRACE_SECONDS: u32 = 30;

/// What the daemons wait for.
pub struct ApplicationState {
    /// Present once the application answers.
    pub api_key: Option<ApiKey>,
    pub is_settled: bool,
    /// A pod that is up to date is ready.
    pub has_current_pod: bool,
}

pub fn render(
    deployment: Deployment,
    resolved: &Resolved,
    application: ApplicationState,
    history: &History,
    facts: &mut PartFacts,
    desired: &mut Desired,
) -> Attempt<()> {
    let Context { inputs, identity, model, .. } = deployment.context;
    let mut config = BackupConfig::default();
    // A dropped cluster stays in the history until it is seen to be empty.
    for (_, index) in history.clusters.iter().filter(|(cluster, _)| !model.has_cluster(cluster)) {
        config.unseen_sets.push(SetLayout::new(identity, Role::Daemon, Some(*index), false).name().into());
    }
    for Location { placement, index, cluster } in deployment.locations {
        let layout = SetLayout::new(identity, Role::Daemon, *index, cluster.as_ref().is_ok_and(|it| it.is_own));
        let Ok(cluster) = cluster else {
            config.unseen_sets.push(layout.name().into());
            continue;
        };
        config
            .running_pods
            .extend(cluster.children(&layout.identity, layout.name()).pods.iter().map(|it| it.name.clone()));
        config.daemons.extend((0..placement.daemons.replicas).map(|ordinal| Daemon {
            host: layout.host(ordinal, &placement.domain),
            labels: placement.assignment_labels.clone(),
        }));
        if placement.daemons.replicas == 0 && !inputs.paused && remove_set(cluster, &layout, true, desired) {
            desired.requeue_after(RETRY);
        }
    }

    let mut sets = deployment.sets(Role::Daemon, facts);
    order_after_application(deployment, &application, &mut sets, desired);
    let waits = application.api_key.is_none() || !application.is_settled && !sets.iter().all(WorkloadSet::is_settled);
    if waits && !facts.is_unchecked {
        facts.hold_up(waiting_for_application());
    }
    desired.workloads.extend(deployment.workload(&sets, facts)?);

    // Stores come after the daemons. They need not wait for every one, as a daemon may never be scheduled.
    let has_daemon = sets.is_empty() || sets.iter().any(|set| set.children.set.is_some());
    facts.is_unchecked |= inputs.paused;
    let Some(key) = application.api_key.filter(|_| has_daemon && !inputs.paused) else { return Ok(()) };
    crate::monitoring::render(deployment.context, &resolved.endpoint, &key, desired)?;
    if let Some(backup) = &model.backup {
        config.is_enabled = true;
        config.file_systems = backup.file_system_stores.iter().map(|store| store.name.clone()).collect();
        for (collection, field, spec) in backup.stores() {
            let database_ca = resolved.files.database_ca.as_deref();
            let store =
                catch(store_references::store(deployment.context, &field, &spec, &resolved.database, database_ca))?;
            config.stores.entry(collection).or_default().insert(spec.name().into(), facts.check(store));
        }
    }
    let salt = hex::encode(&resolved.files.gen_key);
    let sync = BackupSync { identity: identity.clone(), endpoint: resolved.endpoint.clone(), key, salt, config };
    let task = sync.into_task(deployment.context.uid());
    let issues = inputs.task_result::<Vec<Issue>>(task.name, &task.inputs)?;
    facts.is_unchecked |= issues.is_none();
    issues.into_iter().flatten().for_each(|issue| facts.hold_up(issue.clone()));
    desired.tasks.push(task);
    Ok(())
}

/// A daemon hangs if it starts along with the application. After an upgrade, all stop before any starts.
fn order_after_application(
    deployment: Deployment,
    application: &ApplicationState,
    sets: &mut [WorkloadSet],
    desired: &mut Desired,
) {
    let inputs = deployment.context.inputs;
    let version = deployment.version.to_string();
    let answers = application.api_key.is_some();
    let pods: Vec<_> = sets.iter().map(|set| set.children.pods.clone()).collect();
    for (at, set) in sets.iter_mut().enumerate() {
        let mut all = pods.iter().enumerate();
        let must_stop = all.any(|(of, pods)| pods.iter().any(|pod| holds_back(pod, of == at, &version, inputs.now)));
        // Daemons that run this version already need only an application that has taken the same change.
        let is_on_version = !must_stop && set.children.set.is_some() && !set.children.pods.is_empty();
        set.may_change = answers && (application.is_settled || is_on_version && application.has_current_pod);
        if must_stop && set.may_change && !inputs.paused {
            set.replicas = 0;
            desired.removals.extend(shorten_grace(set, inputs.now));
        }
    }
}

/// For the pods that the StatefulSet has already deleted.
fn shorten_grace(set: &WorkloadSet, now: Timestamp) -> impl Iterator<Item = Removal> {
    // Twice the grace, as our clock and the API server's may differ.
    let soon = now + Duration::from_secs((2 * SHORT_GRACE_SECONDS).into());
    set.children.pods.iter().filter(move |pod| pod.gone_by > Some(soon)).map(|pod| {
        let object = ObjectRef::new::<Pod>(set.layout.identity.key.sibling(&pod.name));
        let removal = Removal::new(object.in_cluster(set.placement.cluster.as_deref()), &pod.uid);
        Removal { grace_seconds: Some(SHORT_GRACE_SECONDS), ..removal }
    })
}

/// Whether a daemon's pod keeps a StatefulSet of daemons, its own or another, from starting on `version`.
fn holds_back(pod: &PodView, is_own: bool, version: &str, now: Timestamp) -> bool {
    let is_overdue = pod.gone_by.is_some_and(|gone_by| gone_by < now - OVERDUE);
    pod.data_format.as_deref() != Some(version) && (is_own || !is_overdue)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_daemon_on_a_dead_node_holds_back_only_its_own_set() {
        let now = Timestamp::UNIX_EPOCH;
        for (case, version, gone_by, want) in [
            ("up to date", "2", None, [false, false]),
            ("running", "1", None, [true, true]),
            ("a little late", "1", Some(now - OVERDUE / 2), [true, true]),
            ("on a dead node", "1", Some(now - OVERDUE * 2), [true, false]),
        ] {
            let mut pod = PodView::default();
            (pod.data_format, pod.gone_by) = (Some(version.into()), gone_by);
            assert_eq!([true, false].map(|is_own| holds_back(&pod, is_own, "2", now)), want, "{case}");
        }
    }
}

//! The application: when it starts and upgrades, where it runs, and its first user.

use std::time::Duration;

use holdfast_mongodb::indexes::ClusterIndexes;
use holdfast_protocol::Sensitive;
use holdfast_reconciler::{Attempt, Desired, Issue, Reason, catch};
use holdfast_runtime::digest;

use crate::api_key::ApiKey;
use crate::context::Context;
use crate::daemons::{self, ApplicationState};
use crate::facts::{Facts, waiting_for_database};
use crate::history::{Access, History, parsed};
use crate::model::Role;
use crate::references::secret_text;
use crate::rest::{Administrator, Endpoint, FirstUser};
use crate::workload::{Deployment, Location, WorkloadSet, unreachable};
use crate::{files, isolation, keys, removal};

/// Renders the application, and then backup. An issue that it ends with holds up both.
pub fn render(context: Context, history: &mut History, facts: &mut Facts, desired: &mut Desired) -> Attempt<()> {
    let Context { inputs, identity, model, is_database_running, .. } = context;
    if !context.database.published {
        return Err(waiting_for_database().into());
    }
    // Before the database holds anything, so that a missing key always means a lost one.
    let gen_key = keys::ensure_gen_key(context, history, desired)?;
    if !is_database_running && !history.is_deployed(identity) {
        return Err(waiting_for_database().into());
    }
    let resolved = files::resolve(context, gen_key, &mut facts.backup, desired)?;
    let locations = &locations(context, history, desired)?;
    let all_clusters_reached = locations.iter().all(|location| location.cluster.is_ok());

    // An upgrade waits for the database, whose own may be what the new version needs.
    let offered = parsed(&history.offered).filter(|_| !is_database_running || inputs.paused);
    let version = &offered.filter(|offered| *offered < model.version).unwrap_or(model.version.clone());
    record_deployment(context, locations, history);
    history.gen_key = Some(digest(&resolved.files.gen_key));
    history.offered = Some(version.to_string());

    let is_isolated = history.access == Access::Closed;
    let deployment = Deployment { context, locations, version, files: &resolved.files, is_isolated };
    let mut sets = deployment.sets(Role::Application, &mut facts.application);
    let serves = sets.iter().any(|set| set.ready_pods().next().is_some());
    if !serves && history.served.is_none() {
        limit_to_one_pod(&mut sets);
    }
    history.access = isolation::ensure(inputs, history.access, &sets, all_clusters_reached, desired)?;
    desired.workloads.extend(deployment.workload(&sets, &mut facts.application)?);
    let is_settled = serves && sets.iter().all(WorkloadSet::is_settled);
    if is_settled && all_clusters_reached {
        history.served = Some(version.to_string());
    }
    if *version != model.version {
        let paused = Issue::waiting(Reason::Paused, "the upgrade waits for `kubectl holdfast resume`");
        facts.application.hold_up(if is_database_running { paused } else { waiting_for_database() });
    }
    if !inputs.paused && (serves || model.placements.iter().all(|placement| placement.application.replicas == 0)) {
        removal::leave_clusters(context, history, &mut facts.application, desired)?;
    }

    let mut api_key = None;
    if let Some((set, pod)) = sets.iter().find_map(|set| Some((set, set.ready_pods().next()?))) {
        match catch(ensure_first_user(context, set, &pod.name, &resolved.endpoint, history, desired))? {
            Ok(None) => (facts.application.is_unchecked, facts.backup.is_unchecked) = (true, true),
            checked => api_key = facts.application.check(checked).flatten(),
        }
    }
    history.awaits_first_user &= api_key.is_none();
    let application =
        ApplicationState { api_key, is_settled, has_current_pod: sets.iter().any(|set| set.current() > 0) };
    let rendered = catch(daemons::render(deployment, &resolved, application, history, &mut facts.backup, desired))?;
    facts.backup.check(rendered);
    Ok(())
}

/// Also adds the clusters' indexes to the records.
fn locations<'a>(context: Context<'a>, history: &History, desired: &mut Desired) -> Attempt<Vec<Location<'a>>> {
    let Context { inputs, identity, model, .. } = context;
    let mut indexes = ClusterIndexes::default();
    if model.spans_clusters() {
        let found = inputs.config_map(&ClusterIndexes::config_map(identity.name()))?;
        indexes = ClusterIndexes::read(found)?;
        // The history repeats those in use, in case that ConfigMap is lost.
        if indexes.0.is_empty() {
            indexes.0.extend(history.clusters.iter().map(|(name, index)| (name.clone(), *index as u16)));
        }
        indexes = indexes.with(model.placements.iter().filter_map(|placement| placement.cluster.as_deref()))?;
        desired.records.extend(indexes.record(identity, found));
    }
    let mut locations = Vec::new();
    for placement in &model.placements {
        let name = placement.cluster.as_deref();
        let index = name.and_then(|name| indexes.0.get(name)).map(|index| u32::from(*index));
        let cluster = inputs.cluster(name)?.map_err(|why| unreachable(name.unwrap_or_default(), why));
        locations.push(Location { placement, index, cluster });
    }
    Ok(locations)
}

fn record_deployment(context: Context, locations: &[Location], history: &mut History) {
    if !history.is_deployed(context.identity) {
        history.deployed_uid = Some(context.uid().into());
        history.clusters.clear();
        if history.awaits_first_user {
            history.access = Access::Closed;
        }
    }
    let reached = locations.iter().filter(|location| location.cluster.is_ok());
    history.clusters.extend(reached.filter_map(|location| location.placement.cluster.clone().zip(location.index)));
    history.spans_clusters = context.model.spans_clusters();
}

/// One pod sets a new database up, and the others find it ready.
fn limit_to_one_pod(sets: &mut [WorkloadSet]) {
    let mut allowed = 1;
    for set in sets {
        set.replicas = set.replicas.min(allowed);
        allowed -= set.replicas;
    }
}

/// Returns a key that Ops Manager has lately accepted, once the task has ended and the application is no longer isolated.
fn ensure_first_user(
    context: Context,
    set: &WorkloadSet,
    pod: &str,
    endpoint: &Endpoint,
    history: &mut History,
    desired: &mut Desired,
) -> Attempt<Option<ApiKey>> {
    let owner = &context.identity.key;
    let first_user = FirstUser {
        owner: owner.clone(),
        endpoint: endpoint.clone(),
        pod: pod.into(),
        service_url: context.model.service_url(owner, &set.placement.domain),
        is_isolated: history.access == Access::Closed,
        administrator: catch(administrator(context))?,
        access_list: context.model.access_list.clone(),
        awaits_first_user: history.awaits_first_user,
    };
    let task = first_user.into_task(context.uid(), set.placement.cluster.clone());
    let result = context.inputs.task_result::<Result<ApiKey, Issue>>(task.name, &task.inputs)?;
    let proves_user = |result: &Result<ApiKey, Issue>| {
        result.as_ref().err().is_none_or(|issue| matches!(issue.reason, Reason::ApiKeyLost | Reason::ApiKeyRefused))
    };
    if history.access == Access::Closed && result.is_some_and(proves_user) {
        history.access = Access::Opening;
        desired.requeue_after(Duration::ZERO);
        return Ok(None);
    }
    desired.tasks.push(task);
    Ok(result.cloned().transpose()?)
}

fn administrator(context: Context) -> Attempt<Administrator> {
    const FIELD: &str = "spec.adminCredentials";
    let Some(name) = &context.model.admin_secret else {
        let remedy = "name a Secret with Username, Password, FirstName and LastName";
        return Err(
            Issue::new(Reason::InvalidSpec, format!("{FIELD}: is needed to make the first user; {remedy}")).into()
        );
    };
    let text = |key| secret_text(context.inputs, FIELD, name, key);
    Ok(Administrator {
        username: text("Username")?.trim().into(),
        password: Sensitive::new(text("Password")?),
        first_name: text("FirstName")?.trim().into(),
        last_name: text("LastName")?.trim().into(),
    })
}

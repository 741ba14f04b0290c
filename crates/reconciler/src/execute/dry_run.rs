//! What a rollout would do, without doing any of it.

use holdfast_plan::rollout::{Action, Claim, Hold, StatefulSet, Wait, World, forecast};
use holdfast_runtime::{Deadline, Key, Result, is_allowed};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim};
use kube::core::ApiResource;
use kube::{Api, Client};

use crate::execute::describe::Describer;
use crate::execute::rollout::cannot_grow;
use crate::execute::step::Executor;
use crate::observe::planned::claim_need;
use crate::observe::snapshot::Snapshot;
use crate::stateful_set::Rendered;
use crate::volumes::locate::locate;
use crate::volumes::location::VolumeLocation;
use crate::{Children, Clients, MemberSet, Rebuilds, StepDescription, is_cordoned, observe};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DryRun {
    pub steps: Vec<StepDescription>,
    /// What the rollout would then wait for, if it could not finish.
    pub blocked: Option<String>,
    /// The first step that would wait for a maintenance window, and until when.
    pub deferred: Option<String>,
    /// Why the API server would not let a step happen.
    pub refused: Option<String>,
}

/// Runs the planner forward from a live read, as if the database were not paused. It reads the sets' children itself.
pub async fn dry_run(clients: &Clients, mut sets: Vec<MemberSet>) -> Result<DryRun> {
    if sets.iter().any(|member_set| member_set.spec.is_refused()) {
        return Ok(DryRun::default());
    }
    let now = Timestamp::now();
    // Whether and when a lost volume is replaced is the operator's setting, which is not known here.
    let rebuilds = &Rebuilds::default();
    let mut snapshots = Vec::new();
    for member_set in &mut sets {
        let Some(client) = clients.of(&member_set.cluster).cloned() else { continue };
        let live = Snapshot::read(&client, &member_set.spec).await?;
        member_set.children = with_nodes(&client, live.children(Default::default()), rebuilds, now).await?;
        snapshots.push((member_set.spec.group, client, live));
    }
    let observed = observe(&sets, now);
    let describer = Describer { sets: &sets, observed: &observed };

    let mut refused = None;
    for (group, client, live) in &snapshots {
        let spec = &describer.member_set(*group).spec;
        let Some(rendered) = Rendered::of(spec) else { continue };
        let executor = Executor { client, spec, observed: &observed, live, rebuilds, now };
        let Err(error) = executor.grow(Some(&rendered), observed.of(*group).collect(), true).await else { continue };
        // The caller's RBAC says nothing of the operator's.
        let (claims, any) = (ApiResource::erase::<PersistentVolumeClaim>(&()), Key::new(&spec.namespace, ""));
        if error.is_lasting() && is_allowed(client, "patch", &claims, &any).await? {
            refused.get_or_insert_with(|| cannot_grow(&error));
        }
    }

    let mut world = observed.world.clone();
    world.hold.take_if(|hold| *hold != Hold::Refused);
    let run = |world| forecast(world, &|id, set| new_claim(describer.member_set(id.group), id.ordinal, set));
    let blocked_now = if world.outside_window { run(world.clone()).blocked } else { None };
    let deferred = blocked_now.filter(|wait| matches!(wait, Wait::Window(_)));
    let outlook = run(World { outside_window: false, ..world });
    let mut count = observed.members.len();
    let steps = outlook.steps.iter().filter_map(|step| {
        match step.action {
            Action::Create => count = count - observed.of(step.group).count().min(count) + step.members.len(),
            Action::Add => count += step.members.len(),
            Action::Remove => count -= step.members.len(),
            _ => {}
        }
        describer.step(step, count == 1)
    });
    let [blocked, deferred] = [outlook.blocked, deferred].map(|wait| wait.map(|wait| describer.wait(wait).message));
    Ok(DryRun { steps: steps.collect(), blocked, deferred, refused })
}

/// Adds which of the members' nodes are cordoned.
async fn with_nodes(client: &Client, mut children: Children, rebuilds: &Rebuilds, now: Timestamp) -> Result<Children> {
    for name in children.pods.iter().filter_map(|pod| pod.node.as_ref()) {
        match Api::<Node>::all(client.clone()).get(name).deadline().await {
            Ok(node) => children.cordoned.extend(is_cordoned(&node).then(|| name.clone())),
            // Somebody whose RBAC ends at the namespace still gets a plan.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    match locate(client, &children, rebuilds, now).await {
        Ok(volume_locations) => children.volume_locations.extend(
            volume_locations.into_iter().filter(|(_, location)| matches!(location, VolumeLocation::Cordoned { .. })),
        ),
        Err(error) if error.code() == Some(403) => {}
        Err(error) => return Err(error),
    }
    Ok(children)
}

/// What the claims of a member would need if it were added to this set.
fn new_claim(MemberSet { spec, children, .. }: &MemberSet, ordinal: u32, set: &StatefulSet) -> Claim {
    let Some(rendered) = Rendered::of(spec) else {
        return Claim::Fine;
    };
    let small_claims = children.set.as_ref().is_some_and(|set| {
        rendered.claim_templates().any(|claim| set.claim_bytes.get(&claim.name) < Some(&claim.requested_bytes))
    });
    let name = format!("{}-{ordinal}", spec.name);
    let mut kept = children.claims.iter().filter(|claim| rendered.template_of(claim, &name).is_some()).peekable();
    match kept.peek() {
        Some(_) => claim_need(kept, &name, spec, Some(&rendered)),
        None if small_claims && !set.claim_templates_fresh => Claim::Small,
        None => Claim::Fine,
    }
}

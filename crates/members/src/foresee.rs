//! What a rollout would do, without doing any of it.

use holdfast_plan::rollout::{Action, Claim, Hold, Set, forecast};
use holdfast_runtime::{Deadline, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};

use crate::act::Actor;
use crate::advance::cannot_grow;
use crate::explain::Narrator;
use crate::homes::{self, Home};
use crate::observe::claim_need;
use crate::snapshot::Snapshot;
use crate::stateful_set::Rendered;
use crate::{Children, Part, Rebuilds, Told, is_cordoned, observe};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Foresight {
    pub steps: Vec<Told>,
    /// What the rollout would then wait for, if it could not finish.
    pub blocked: Option<String>,
    /// Why the API server would not let a step happen.
    pub refused: Option<String>,
}

/// Runs the planner forward from a live read, as if the database were not paused. It reads the parts' children itself.
pub async fn foresee(client: &Client, mut parts: Vec<Part>) -> Result<Foresight> {
    if parts.iter().any(|part| part.desired.is_refused()) {
        return Ok(Foresight::default());
    }
    let now = Timestamp::now();
    // Whether and when a lost volume is replaced is the operator's setting, which is not known here.
    let rebuilds = &Rebuilds::default();
    let mut snapshots = Vec::new();
    for part in &mut parts {
        let Some(client) = part.client(client).cloned() else { continue };
        let live = Snapshot::read(&client, &part.desired).await?;
        part.children = with_nodes(&client, live.children(Default::default()), rebuilds, now).await?;
        snapshots.push((part.desired.group, client, live));
    }
    let observed = observe(&parts, now);
    let narrator = Narrator { parts: &parts, observed: &observed };

    let mut refused = None;
    for (group, client, live) in &snapshots {
        let desired = &narrator.part(*group).desired;
        let Some(rendered) = desired.target.as_ref().map(|target| Rendered::new(desired, target)) else { continue };
        let actor = Actor { client, desired, observed: &observed, live, rebuilds, now };
        let error = actor.grow(&rendered, observed.of(*group).collect(), true).await.err();
        // Any other refusal is about the caller's rights, which say nothing of the operator's.
        let error = error.filter(|error| error.is_lasting() && !error.message().contains("cannot patch"));
        refused = refused.or(error.as_ref().map(cannot_grow));
    }

    let mut world = observed.world.clone();
    world.hold.take_if(|hold| *hold == Hold::Paused);
    let outlook = forecast(world, &|id, set| new_claim(narrator.part(id.group), id.ordinal, set));
    let mut count = observed.members.len();
    let steps = outlook.steps.iter().filter_map(|step| {
        match step.action {
            Action::Create => count = count - observed.of(step.group).count().min(count) + step.members.len(),
            Action::Add => count += step.members.len(),
            Action::Remove => count -= step.members.len(),
            _ => {}
        }
        narrator.step(step, count == 1)
    });
    Ok(Foresight { steps: steps.collect(), blocked: outlook.blocked.map(|wait| narrator.wait(wait).2), refused })
}

/// Adds which of the members' nodes are cordoned.
async fn with_nodes(client: &Client, mut children: Children, rebuilds: &Rebuilds, now: Timestamp) -> Result<Children> {
    for name in children.pods.iter().filter_map(|pod| pod.node.as_ref()) {
        match Api::<Node>::all(client.clone()).get(name).deadline().await {
            Ok(node) => children.cordoned.extend(is_cordoned(&node).then(|| name.clone())),
            // Somebody whose rights end at the namespace still gets a plan.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    match homes::locate(client, &children, rebuilds, now).await {
        Ok(homes) => children.homes.extend(homes.into_iter().filter(|(_, home)| matches!(home, Home::Cordoned { .. }))),
        Err(error) if error.code() == Some(403) => {}
        Err(error) => return Err(error),
    }
    Ok(children)
}

/// What the claims of a member would need if it were added to this set.
fn new_claim(Part { desired, children, .. }: &Part, ordinal: u32, set: &Set) -> Claim {
    let Some(rendered) = desired.target.as_ref().map(|target| Rendered::new(desired, target)) else {
        return Claim::Fine;
    };
    let small_claims = children.set.as_ref().is_some_and(|set| {
        rendered.claim_templates().any(|claim| set.claim_bytes.get(&claim.name) < Some(&claim.requested_bytes))
    });
    let name = format!("{}-{ordinal}", desired.name);
    let mut kept = children.claims.iter().filter(|claim| rendered.template_of(claim, &name).is_some()).peekable();
    match kept.peek() {
        Some(_) => claim_need(kept, &name, &rendered),
        None if small_claims && !set.claim_templates_fresh => Claim::Small,
        None => Claim::Fine,
    }
}

//! One reconcile's worth of rollout: observe, plan, confirm against a live read, and take one step.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::BoxFuture;
use holdfast_plan::rollout::{
    self as plan, Action, Cause, Claim, Hold, Next, RebuildBlocker, Step, Volume, Wait, World,
};
use holdfast_runtime::{Error, Result};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;

use super::describe::{Describer, StepDescription};
use super::progress::{Progress, State, WHILE_STALLED, WHILE_WORKING};
use super::step::{Executed, Executor};
use super::{housekeeping, spread};
use crate::issue::Issue;
use crate::observe::snapshot::Snapshot;
use crate::reason::Reason;
use crate::stateful_set::first_acceptance;
use crate::volumes::locate::locate;
use crate::volumes::rebuilds::{Admission, Slot};
use crate::{Children, Clients, Cluster, MemberSet, Observed, Published, Rebuilds, ReplicationGroup, observe};

const WHILE_QUEUED: Duration = Duration::from_secs(10);
const WHILE_LONG_QUEUED: Duration = Duration::from_secs(120);
/// Each look at a lost volume costs live reads. If its node returns, the scheduler changes the pod, which is watched.
const WHILE_LOST: Duration = Duration::from_secs(300);

/// What the planner makes of a group as it was observed, with no read and no write.
pub fn expected_progress(group: &ReplicationGroup, now: Timestamp) -> Progress {
    let observed = observe(&group.sets, now);
    let describer = Describer { sets: &group.sets, observed: &observed };
    match step_or_wait(&describer, &observed.world(&group.published), &group.published, now) {
        Ok(step) => taken(&describer, &step),
        Err(progress) => *progress,
    }
}

/// The rollout of one replication group or workload.
pub(crate) struct Rollout<'a> {
    pub clients: &'a Clients,
    pub rebuilds: &'a Rebuilds,
    pub published: &'a Published,
    /// A StatefulSet is made only if this says so. The garbage collector may have taken the last one, for a deletion
    /// that the cache does not show yet.
    pub is_alive: &'a (dyn Fn() -> BoxFuture<'a, Result<bool>> + Sync),
    pub on_write: &'a (dyn Fn(&Cluster, &StatefulSet) + Sync),
    pub now: Timestamp,
}

impl Rollout<'_> {
    /// Takes at most one step. The sets' children may be stale, so a step that disturbs a member is planned again from
    /// live reads.
    pub async fn advance(&self, mut sets: Vec<MemberSet>) -> Result<Progress> {
        let Self { clients, rebuilds, published, now, .. } = *self;
        let Inspection { observed, recheck, obstacle } = inspect(clients, &mut sets, rebuilds, now).await?;
        let mut poking = false;
        for set in sets.iter().filter(|set| set.spec.has_agent()) {
            let Some(client) = clients.of(&set.cluster) else { continue };
            poking |= housekeeping::run(client, set, &observed, published, now).await;
        }
        let describer = Describer { sets: &sets, observed: &observed };
        let world = observed.world(published);
        let progress = match step_or_wait(&describer, &world, published, now) {
            Err(progress) => Some(*progress),
            Ok(step) if step.action == Action::Rebuild => self.queued_rebuild(&describer, world, &step).await,
            Ok(step) => self.take_if_harmless(&describer, &world, &step).await?,
        };
        let mut progress = match progress {
            Some(progress) if poking => progress.soon(),
            Some(progress) => Progress { requeue: progress.requeue.or(recheck), ..progress },
            None => self.advance_live(sets).await?,
        };
        progress.failure = progress.failure.or(obstacle);
        Ok(progress)
    }

    /// The two steps of every new database need no live list: making the first StatefulSet fails if there is one, and
    /// a revision that a member has been seen to run stays proved.
    async fn take_if_harmless(
        &self,
        describer: &Describer<'_>,
        world: &World,
        step: &Step,
    ) -> Result<Option<Progress>> {
        let set = describer.member_set(step.group);
        let is_new = |set: &MemberSet| set.children.pods.is_empty() && set.children.claims.is_empty();
        let is_harmless = match &step.action {
            Action::Create => describer.sets.iter().all(is_new),
            Action::Accept(revision) => first_acceptance(set, revision, self.now).is_some(),
            _ => false,
        };
        if !is_harmless {
            return Ok(None);
        }
        match self.take(describer, world, step, &Snapshot::default()).await {
            // The cache may be behind, or other steps may be possible.
            Err(error) if error.is_lasting() || is_outdated(&error) => Ok(None),
            outcome => after(describer, step, outcome).map(Some),
        }
    }

    async fn advance_live(&self, mut sets: Vec<MemberSet>) -> Result<Progress> {
        let mut snapshots = BTreeMap::new();
        for set in &mut sets {
            let Some(client) = self.clients.of(&set.cluster) else { continue };
            let live = Snapshot::read(client, &set.spec).await?;
            let Children { cordoned, nodes, .. } = std::mem::take(&mut set.children);
            set.children = Children { nodes, ..live.children(cordoned) };
            snapshots.insert(set.spec.group, live);
        }
        let observed = inspect(self.clients, &mut sets, self.rebuilds, self.now).await?.observed;
        let describer = Describer { sets: &sets, observed: &observed };
        let mut world = observed.world(self.published);
        let mut rejected = None;
        loop {
            let step = match step_or_wait(&describer, &world, self.published, self.now) {
                Ok(step) => step,
                Err(progress) => return Ok(rejected.unwrap_or(*progress)),
            };
            let outcome = self.take(&describer, &world, &step, &snapshots[&step.group]).await;
            // Volumes that cannot change, or a set that cannot be made, must not hold up the rest of the edit.
            // Nor must one stateless set's template hold up the others.
            let is_stateless = describer.member_set(step.group).spec.is_stateless();
            let may_skip = matches!(step.action, Action::Create | Action::Grow | Action::ReplaceSet | Action::Rebuild)
                || is_stateless && matches!(step.action, Action::Publish | Action::Accept(_));
            let stuck = may_skip
                && outcome.as_ref().map_or_else(Error::is_lasting, |executed| matches!(executed, Executed::Queued(_)));
            let progress = after(&describer, &step, outcome)?;
            if !stuck {
                return Ok(progress);
            }
            rejected = rejected.or(Some(progress));
            give_up(&mut world, &step);
        }
    }

    async fn take(&self, describer: &Describer<'_>, world: &World, step: &Step, live: &Snapshot) -> Result<Executed> {
        let set = describer.member_set(step.group);
        let Some(client) = self.clients.of(&set.cluster) else { return Ok(Executed::Overtaken) };
        if step.action == Action::Create && !(self.is_alive)().await? {
            return Ok(Executed::Overtaken);
        }
        if step.cause == Cause::SharedNode {
            spread::record(client, set).await?;
        }
        let Self { rebuilds, now, .. } = *self;
        let executor = Executor { client, spec: &set.spec, observed: describer.observed, live, rebuilds, now };
        let executed = match &step.action {
            Action::Accept(revision) if let Some(patch) = first_acceptance(set, revision, now) => {
                executor.patch_set(patch).await?
            }
            _ => executor.take(step).await?,
        };
        if let Executed::Wrote(written) = &executed {
            (self.on_write)(&set.cluster, written);
        }
        if let Executed::Done | Executed::Wrote(_) = executed {
            tracing::info!(?step, ?world, "took a step");
        }
        Ok(executed)
    }

    /// The wait for a rebuild's slot, if no other step is possible. It needs no live list.
    async fn queued_rebuild(&self, describer: &Describer<'_>, mut world: World, step: &Step) -> Option<Progress> {
        let observed = describer.observed;
        give_up(&mut world, step);
        step_or_wait(describer, &world, self.published, self.now).err()?;
        let member = observed.member(*step.members.first()?)?;
        let slot = Slot::wanted_by(&describer.member_set(step.group).spec, observed, member, self.now)?;
        // A failure is met again, and reported, when the step is taken.
        let Ok(Admission::Full(queue)) = self.rebuilds.ask(&self.clients.own, slot).await else { return None };
        // Nothing tells of a free slot. The longer the copies have taken, the less a late look costs.
        let longest = if observed.is_idle() { WHILE_LONG_QUEUED } else { WHILE_QUEUED };
        let requeue = Some((queue.unmoved / 4).clamp(WHILE_QUEUED, longest));
        let progress = after(describer, step, Ok(Executed::Queued(queue.holders))).ok()?;
        Some(Progress { requeue, ..progress })
    }
}

struct Inspection {
    observed: Observed,
    /// When to look again for what no watch reports: an event, or a member that is due to leave a shared node.
    recheck: Option<Duration>,
    /// The first pod that Kubernetes cannot make or start.
    obstacle: Option<Issue>,
}

/// Observes the members, with what only live reads tell of one that is in trouble.
async fn inspect(clients: &Clients, sets: &mut [MemberSet], rebuilds: &Rebuilds, now: Timestamp) -> Result<Inspection> {
    let is_stateless = sets[0].spec.is_stateless();
    let mut obstacles = Vec::new();
    for set in sets.iter_mut() {
        let Some(client) = clients.of(&set.cluster) else { continue };
        if !is_stateless {
            set.children.volume_locations = locate(client, &set.children, &rebuilds.of(set), now).await?;
        }
        obstacles.extend(set.children.read_obstacles(client, &set.spec.namespace, now).await?);
    }
    let obstacle = obstacles.first().map(|(name, problem)| {
        Issue::new(Reason::PodCannotStart, format!("{name}: {}: {}", problem.reason, problem.message))
    });
    let observed = observe(sets, now);
    let recheck = match is_stateless {
        true => observed.members.iter().any(|member| !member.is_healthy()).then_some(WHILE_STALLED),
        false => spread::choose(clients, sets, &observed, now).await?,
    };
    let is_moving = sets.iter().any(|set| set.children.moving.is_some());
    Ok(Inspection { observed: if is_moving { observe(sets, now) } else { observed }, recheck, obstacle })
}

/// Hides the need for a step from the planner, for this reconcile. Stateless sets are edited apart from each other.
fn give_up(world: &mut World, step: &Step) {
    for set in world.sets.iter_mut().filter(|set| set.id == step.group || !set.is_stateless()) {
        for member in &mut set.members {
            match (&step.action, member.claim, member.volume) {
                (Action::Grow, Claim::Small, _) | (Action::ReplaceSet, Claim::Misfit, _) => member.claim = Claim::Fine,
                (Action::Rebuild, _, Volume::Lost) => member.volume = Volume::Missing(RebuildBlocker::Grace),
                _ => {}
            }
        }
        match step.action {
            Action::Grow | Action::Rebuild => {}
            Action::ReplaceSet => set.stateful_set.iter_mut().for_each(|it| it.claim_templates_fresh = true),
            _ => set.unreachable |= set.id == step.group,
        }
    }
}

pub(crate) fn cannot_grow(error: &Error) -> String {
    format!(
        "{error}; set allowVolumeExpansion on the storage class, or take back the size or the policy that asks for it"
    )
}

fn step_or_wait(
    describer: &Describer,
    world: &World,
    published: &Published,
    now: Timestamp,
) -> Result<Step, Box<Progress>> {
    let members = describer.observed.members.iter();
    let behind =
        members.filter(|member| member.is_healthy()).find(|m| housekeeping::lacks_bundle(m, &published.digest));
    let progress = match (plan::next(world), behind) {
        (Next::Take(step), _) => return Ok(step),
        (Next::Wait(wait), _) => {
            let progress = describer.wait(wait);
            let state = progress.state;
            // A refusal ends only with an edit, and a switchover that was not answered only with time.
            let at_rest = wait == Wait::Held(Hold::Refused) && !world.switching_over;
            let lost = matches!(wait, Wait::Rebuild(..)) && state == State::Stalled && describer.observed.is_idle();
            let requeue = match state {
                _ if lost => Some(WHILE_LOST),
                _ if at_rest => None,
                // A member may take hours to catch up. The longer it has, the less a late look costs.
                State::Working => Some(describer.observed.requeue_delay(now).clamp(WHILE_WORKING, WHILE_STALLED)),
                _ => progress.requeue,
            };
            Progress { requeue, ..progress }
        }
        (Next::Settled, Some(member)) => {
            let message = format!("waiting for {} to pick up its credentials and member list", member.name);
            Progress::new(State::Working, Reason::WaitingForBundle, message)
        }
        (Next::Settled, None) => {
            Progress::new(State::Settled, Reason::UpToDate, "every member is healthy and up to date")
        }
    };
    Err(Box::new(progress))
}

/// The progress once a step has been taken. Edits of the pod template have no event.
fn taken(describer: &Describer, step: &Step) -> Progress {
    match describer.step(step, describer.observed.members.len() == 1) {
        Some(StepDescription { action, message, .. }) => Progress {
            event: Some((action.to_string(), message.clone())),
            ..Progress::new(State::Working, action, message)
        },
        None => Progress::new(State::Working, Reason::UpdateTemplate, "update the pod template"),
    }
}

fn after(describer: &Describer, step: &Step, outcome: Result<Executed>) -> Result<Progress> {
    let taken = taken(describer, step);
    let (action, message) = (&taken.reason, &taken.message);
    Ok(match outcome {
        Ok(Executed::Done | Executed::Wrote(_)) => taken,
        Ok(Executed::Deferred) => Progress::new(
            State::Working,
            Reason::WaitingForBudget,
            format!("waiting for a disruption budget to {message}"),
        )
        .soon(),
        Ok(Executed::Queued(holders)) => {
            let message = format!("waiting for the rebuild of {}, to {message}", holders.join(" or "));
            Progress {
                requeue: Some(WHILE_QUEUED),
                ..Progress::new(State::Working, Reason::WaitingForRebuildSlot, message)
            }
        }
        Ok(Executed::Overtaken) => Progress::new(State::Working, action, message).soon(),
        Err(error) if is_outdated(&error) => Progress::new(State::Working, action, message).soon(),
        Err(error) if error.is_lasting() && step.action == Action::Grow => {
            Progress::rejected(Issue::new(Reason::VolumeCannotGrow, cannot_grow(&error)))
        }
        Err(error) if error.is_lasting() => {
            Progress::rejected(Issue::new(Reason::StepRejected, format!("cannot {message}: {error}")))
        }
        Err(error) => return Err(error),
    })
}

/// The object changed or went between the read and the write. A merge patch reports another UID as an invalid field.
pub(crate) fn is_outdated(error: &Error) -> bool {
    error.is_conflict() || error.is_not_found() || error.is_invalid_field("metadata.uid")
}

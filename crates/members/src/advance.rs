//! One reconcile's worth of rollout: observe, plan, confirm against a live read, and take one step.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_plan::rollout::{self as plan, Action, Claim, Hindrance, Hold, Next, Reason, Step, Volume, Wait, World};
use holdfast_runtime::{Error, Result};
use jiff::Timestamp;
use kube::Client;

use crate::act::{Acted, Actor};
use crate::explain::Narrator;
use crate::rebuilds::{Admission, Slot};
use crate::snapshot::Snapshot;
use crate::{Children, Observed, Part, Published, Rebuilds, chores, homes, observe, spread};

/// Watches wake a reconcile for every change. These cover what changes with time alone.
const SOON: Duration = Duration::from_secs(1);
const WHILE_WORKING: Duration = Duration::from_secs(5);
const WHILE_QUEUED: Duration = Duration::from_secs(10);
const WHILE_STALLED: Duration = Duration::from_secs(30);
const WHILE_LONG_QUEUED: Duration = Duration::from_secs(120);
/// Each look at a lost volume costs live reads. If its node returns, the scheduler changes the pod, which is watched.
const WHILE_LOST: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub state: State,
    /// CamelCase: the step that was taken, or what is awaited.
    pub reason: String,
    pub message: String,
    /// The reason and note of the event for a step that was just taken.
    pub event: Option<(String, String)>,
    pub requeue: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Settled,
    Working,
    /// Waiting will not help.
    Stalled,
    Paused,
}

impl Progress {
    pub fn new(state: State, reason: impl Into<String>, message: impl Into<String>) -> Self {
        let requeue = match state {
            State::Settled | State::Paused => None,
            State::Working => Some(WHILE_WORKING),
            State::Stalled => Some(WHILE_STALLED),
        };
        Self { state, reason: reason.into(), message: message.into(), event: None, requeue }
    }

    fn soon(self) -> Self {
        Self { requeue: Some(SOON), ..self }
    }
}

/// Takes at most one step. The parts' children may be stale: they only decide whether a live read is worth making.
#[deprecated(note = "use `Turn::step`, which makes no StatefulSet for a deleted database")]
pub async fn advance(client: &Client, parts: Vec<Part>, published: Published, rebuilds: &Rebuilds) -> Result<Progress> {
    advance_while(client, parts, published, rebuilds, || std::future::ready(Ok(true))).await
}

/// As [`advance`], but it makes a StatefulSet only if the database `is_alive`. The garbage collector may have taken the
/// last one, for a deletion that the cache does not show yet.
pub(crate) async fn advance_while<Answer: Future<Output = Result<bool>>>(
    client: &Client,
    mut parts: Vec<Part>,
    published: Published,
    rebuilds: &Rebuilds,
    is_alive: impl Fn() -> Answer,
) -> Result<Progress> {
    let now = Timestamp::now();
    let (observed, move_due) = inspect(client, &mut parts, rebuilds, now).await?;
    let mut poking = false;
    for part in &parts {
        let Some(client) = part.client(client) else { continue };
        poking |= chores::run(client, part, &observed, &published, now).await;
    }
    let narrator = Narrator { parts: &parts, observed: &observed };
    if let Some(progress) = evident_wait(client, &narrator, &published, rebuilds, now).await {
        let progress = Progress { requeue: progress.requeue.or(move_due), ..progress };
        return Ok(if poking { progress.soon() } else { progress });
    }

    let mut snapshots = BTreeMap::new();
    for part in &mut parts {
        let Some(client) = part.client(client).cloned() else { continue };
        let live = Snapshot::read(&client, &part.desired).await?;
        let Children { cordoned, nodes, .. } = std::mem::take(&mut part.children);
        part.children = Children { nodes, ..live.children(cordoned) };
        snapshots.insert(part.desired.group, (client, live));
    }
    let (observed, _) = inspect(client, &mut parts, rebuilds, now).await?;
    let narrator = Narrator { parts: &parts, observed: &observed };
    let mut world = observed.world(&published);
    let mut rejected = None;
    loop {
        let step = match step_or_wait(&narrator, &world, &published, now) {
            Ok(step) => step,
            Err(progress) => return Ok(rejected.unwrap_or(progress)),
        };
        if step.action == Action::Create && !is_alive().await? {
            return after(&narrator, &step, Ok(Acted::Overtaken));
        }
        let ((client, live), desired) = (&snapshots[&step.group], &narrator.part(step.group).desired);
        if step.reason == Reason::SharedNode {
            spread::record(client, narrator.part(step.group)).await?;
        }
        let outcome = Actor { client, desired, observed: &observed, live, rebuilds, now }.take(&step).await;
        // Volumes that cannot change, or a set that cannot be made, must not hold up the rest of the edit.
        let stuck = matches!(step.action, Action::Create | Action::Grow | Action::ReplaceSet | Action::Rebuild)
            && outcome.as_ref().map_or_else(Error::is_lasting, |acted| matches!(acted, Acted::Queued(_)));
        let progress = after(&narrator, &step, outcome)?;
        if !stuck {
            return Ok(progress);
        }
        rejected = rejected.or(Some(progress));
        give_up(&mut world, &step);
    }
}

/// Observes the members, with what only live reads tell of one that is in trouble. Also says when a move will be due.
async fn inspect(
    own: &Client,
    parts: &mut [Part],
    rebuilds: &Rebuilds,
    now: Timestamp,
) -> Result<(Observed, Option<Duration>)> {
    for part in parts.iter_mut() {
        let Some(client) = part.client(own).cloned() else { continue };
        part.children.homes = homes::locate(&client, &part.children, &rebuilds.of(part), now).await?;
        part.children.read_obstacles(&client, &part.desired.namespace, now).await?;
    }
    let observed = observe(parts, now);
    let due = spread::choose(own, parts, &observed, now).await?;
    let is_moving = parts.iter().any(|part| part.children.moving.is_some());
    Ok((if is_moving { observe(parts, now) } else { observed }, due))
}

/// What the database waits for, if the cache shows no step that could be taken.
async fn evident_wait(
    client: &Client,
    narrator: &Narrator<'_>,
    published: &Published,
    rebuilds: &Rebuilds,
    now: Timestamp,
) -> Option<Progress> {
    let observed = narrator.observed;
    let mut world = observed.world(published);
    let step = match step_or_wait(narrator, &world, published, now) {
        Ok(step) if step.action == Action::Rebuild => step,
        other => return other.err(),
    };
    give_up(&mut world, &step);
    step_or_wait(narrator, &world, published, now).err()?;
    let (member, desired) = (observed.member(*step.members.first()?)?, &narrator.part(step.group).desired);
    // A failure is met again, and reported, when the step is taken.
    let Ok(Admission::Full(queue)) = rebuilds.ask(client, Slot::wanted_by(desired, observed, member, now)?).await
    else {
        return None;
    };
    // Nothing tells of a free slot. The longer the copies have taken, the less a late look costs.
    let longest = if observed.is_still() { WHILE_LONG_QUEUED } else { WHILE_QUEUED };
    let requeue = Some((queue.unmoved / 4).clamp(WHILE_QUEUED, longest));
    after(narrator, &step, Ok(Acted::Queued(queue.holders))).ok().map(|progress| Progress { requeue, ..progress })
}

/// Hides the need for a step from the planner, for this reconcile.
fn give_up(world: &mut World, Step { action, group: id, .. }: &Step) {
    for group in &mut world.groups {
        if *action == Action::Create {
            group.unseen |= group.id == *id;
            continue;
        }
        if *action == Action::Rebuild {
            let lost = group.members.iter_mut().filter(|member| member.volume == Volume::Lost);
            lost.for_each(|member| member.volume = Volume::Missing(Hindrance::Grace));
            continue;
        }
        let hidden = if *action == Action::Grow { Claim::Small } else { Claim::Misfit };
        group.members.iter_mut().filter(|member| member.claim == hidden).for_each(|member| member.claim = Claim::Fine);
        group.set.iter_mut().for_each(|set| set.claim_templates_fresh |= *action == Action::ReplaceSet);
    }
}

pub(crate) fn cannot_grow(error: &Error) -> String {
    format!("{error}; set allowVolumeExpansion on the storage class, or put the size back")
}

fn step_or_wait(narrator: &Narrator, world: &World, published: &Published, now: Timestamp) -> Result<Step, Progress> {
    let members = narrator.observed.members.iter();
    let behind = members.filter(|member| member.is_healthy()).find(|m| chores::lacks_bundle(m, &published.digest));
    Err(match (plan::next(world), behind) {
        (Next::Take(step), _) => return Ok(step),
        (Next::Wait(wait), _) => {
            let (state, reason, message) = narrator.wait(wait);
            let progress = Progress::new(state, reason, message);
            // A refusal ends only with an edit, and a switchover that was not answered only with time.
            let at_rest = wait == Wait::Held(Hold::Refused) && !world.handing_over;
            let lost = matches!(wait, Wait::Rebuild(..)) && state == State::Stalled && narrator.observed.is_still();
            let requeue = match state {
                _ if lost => Some(WHILE_LOST),
                _ if at_rest => None,
                // A member may take hours to catch up. The longer it has, the less a late look costs.
                State::Working => Some(narrator.observed.slack(now).clamp(WHILE_WORKING, WHILE_STALLED)),
                _ => progress.requeue,
            };
            Progress { requeue, ..progress }
        }
        (Next::Settled, Some(member)) => {
            let message = format!("waiting for {} to pick up its credentials and member list", member.name);
            Progress::new(State::Working, "WaitingForBundle", message)
        }
        (Next::Settled, None) => Progress::new(State::Settled, "UpToDate", "every member is healthy and up to date"),
    })
}

fn after(narrator: &Narrator, step: &Step, outcome: Result<Acted>) -> Result<Progress> {
    let told = narrator.step(step, narrator.observed.members.len() == 1);
    let (action, message) =
        told.as_ref().map_or(("UpdateTemplate", "update the pod template"), |t| (t.action, &t.message));
    Ok(match outcome {
        Ok(Acted::Done) => {
            tracing::debug!(?step, "took a step");
            let event = told.is_some().then(|| (action.into(), message.into()));
            Progress { event, ..Progress::new(State::Working, action, message) }
        }
        Ok(Acted::Deferred) => {
            Progress::new(State::Working, "WaitingForBudget", format!("waiting for a disruption budget to {message}"))
                .soon()
        }
        Ok(Acted::Queued(holders)) => {
            let message = format!("waiting for the rebuild of {}, to {message}", holders.join(" or "));
            Progress { requeue: Some(WHILE_QUEUED), ..Progress::new(State::Working, "WaitingForRebuildSlot", message) }
        }
        Ok(Acted::Overtaken) => Progress::new(State::Working, action, message).soon(),
        Err(error) if is_outdated(&error) => Progress::new(State::Working, action, message).soon(),
        Err(error) if error.is_lasting() && step.action == Action::Grow => {
            Progress::new(State::Stalled, "VolumeCannotGrow", cannot_grow(&error))
        }
        Err(error) if error.is_lasting() => {
            Progress::new(State::Stalled, "StepRejected", format!("cannot {message}: {error}"))
        }
        Err(error) => return Err(error),
    })
}

/// The object changed or went between the read and the write. A merge patch reports another UID as an invalid field.
pub(crate) fn is_outdated(error: &Error) -> bool {
    error.is_conflict() || error.is_not_found() || error.code() == Some(422) && error.message().contains("metadata.uid")
}

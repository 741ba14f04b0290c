//! Runs the planner forward, on a model in which every step works.

use super::next;
use super::scale::wanted_count;
use super::step::{Action, Next, Step, Wait};
use super::world::{
    Claim, Config, Health, Member, MemberId, MemberSet, Pod, Revision, StatefulSet, Topology, Volume, World,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub steps: Vec<Step>,
    /// What the rollout would still wait for after those steps.
    pub blocked: Option<Wait>,
}

/// The steps that lead from `world` to its targets, if no member fails on the way and those that are starting succeed.
///
/// `new_claim` says what the claims of a member would need if it were added to this set: it may find those of an
/// earlier member, or get them from an outdated template.
pub fn forecast(mut world: World, new_claim: &dyn Fn(MemberId, &StatefulSet) -> Claim) -> Forecast {
    let mut steps = Vec::new();
    // Each member takes a few steps at most. The bound only turns a planner's bug into an answer.
    let size: usize = world.sets.iter().map(|set| set.members.len() + set.replicas as usize + 4).sum();
    for _ in 0..size * 8 {
        settle(&mut world);
        match next(&world) {
            Next::Settled => return Forecast { steps, blocked: None },
            Next::Wait(wait) => return Forecast { steps, blocked: Some(wait) },
            Next::Take(step) => {
                apply(&mut world, &step, new_claim);
                steps.push(step);
            }
        }
    }
    Forecast { steps, blocked: Some(Wait::StatefulSet) }
}

/// Lets everything that is under way finish.
fn settle(world: &mut World) {
    world.switching_over = false;
    for set in &mut world.sets {
        set.stateful_set.take_if(|stateful_set| stateful_set.deleting);
        let Some(stateful_set) = &mut set.stateful_set else { continue };
        (stateful_set.synced, stateful_set.aged) = (true, false);
        for member in &mut set.members {
            let passive = member.is_passive();
            member.pod.take_if(|pod| pod.health == Health::Stopping);
            let new = || Pod { revision: stateful_set.template.clone(), passive, ..Pod::default() };
            let pod = member.pod.get_or_insert_with(new);
            if matches!(pod.health, Health::Pending | Health::Recovering) {
                pod.health = Health::Healthy;
            }
            if pod.health == Health::Healthy && pod.config == Config::Loading {
                pod.config = Config::Loaded;
            }
            if member.claim == Claim::Growing {
                member.claim = Claim::Fine;
                if pod.out_of_space && pod.health == Health::Failing {
                    (pod.health, pod.config) = (Health::Healthy, Config::Loaded);
                }
            }
        }
    }
    if world.sets.iter().all(|set| set.topology == Topology::Primary)
        && !members(world).any(|member| member.is_primary())
        && let Some(pod) = members(world)
            .find(|member| member.is_healthy() && !member.is_passive())
            .and_then(|member| member.pod.as_mut())
    {
        pod.primary = true;
    }
    let wanted_counts: Vec<_> = world.sets.iter().map(|set| wanted_count(world, set)).collect();
    for (set, wanted_count) in world.sets.iter_mut().zip(wanted_counts) {
        set.released = wanted_count == set.replicas;
        if !set.has_peers() {
            set.members.iter_mut().for_each(|member| member.counted = member.id.ordinal < wanted_count);
        }
    }
}

fn members(world: &mut World) -> impl Iterator<Item = &mut Member> {
    world.sets.iter_mut().flat_map(|set| &mut set.members)
}

fn apply(world: &mut World, step: &Step, new_claim: &dyn Fn(MemberId, &StatefulSet) -> Claim) {
    for member in members(world) {
        let chosen = step.members.contains(&member.id);
        match (&step.action, &mut member.pod) {
            (Action::Switchover { to }, Some(pod)) => pod.primary = member.id == *to,
            (Action::Reload(config), Some(pod)) if chosen => {
                (pod.revision.config, pod.config, pod.health) = (config.clone(), Config::Loaded, Health::Healthy);
            }
            (Action::RestartServer(config), Some(pod)) if chosen => {
                (pod.revision.config, pod.config, pod.health) = (config.clone(), Config::Loaded, Health::Recovering);
                (pod.cannot_reload, pod.restart_requested) = (false, false);
            }
            (Action::Restart, Some(pod)) if chosen => pod.health = Health::Stopping,
            (Action::DiscardClaims, pod) if chosen => (*pod, member.claim) = (None, Claim::Fine),
            (Action::Rebuild, pod) if chosen => (*pod, member.volume) = (None, Volume::Reachable),
            (Action::Grow, _) if chosen => member.claim = Claim::Growing,
            _ => {}
        }
    }
    if let Some(set) = world.sets.iter_mut().find(|set| set.id == step.group) {
        apply_to_set(set, step, new_claim);
    }
}

fn apply_to_set(set: &mut MemberSet, step: &Step, new_claim: &dyn Fn(MemberId, &StatefulSet) -> Claim) {
    let target = &set.target;
    let stateful_set =
        set.stateful_set.get_or_insert_with(|| StatefulSet { claim_templates_fresh: true, ..StatefulSet::default() });
    let hold = |stateful_set: &mut StatefulSet, revision: &Revision, trial| {
        (stateful_set.template, stateful_set.fresh, stateful_set.trial) = (revision.clone(), revision == target, trial);
    };
    match &step.action {
        Action::Create | Action::Publish => {
            stateful_set.good.take_if(|good| good != target);
            hold(stateful_set, target, None);
        }
        Action::ReplaceSet => stateful_set.deleting = true,
        Action::Stage => hold(stateful_set, target, step.members.first().map(|member| member.ordinal)),
        Action::Withdraw => hold(stateful_set, &stateful_set.good.clone().unwrap_or_default(), None),
        Action::Accept(revision) => {
            stateful_set.reverted = !stateful_set.reverted && stateful_set.earlier.as_ref() == Some(revision);
            stateful_set.earlier = stateful_set.good.replace(revision.clone());
            hold(stateful_set, revision, None);
        }
        Action::Remove => set.members.retain(|member| !step.members.contains(&member.id)),
        _ => {}
    }
    if step.action == Action::Create {
        set.members.truncate(step.members.len());
    }
    if matches!(step.action, Action::Create | Action::Add) {
        let present = set.members.len() as u32;
        let added = step.members.iter().filter(|id| id.ordinal >= present);
        set.members.extend(added.map(|&id| Member {
            id,
            claim: new_claim(id, stateful_set),
            counted: true,
            ..Member::default()
        }));
    }
}

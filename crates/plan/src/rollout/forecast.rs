//! Runs the planner forward, on a model in which every step works.

use super::{Action, Claim, Config, Group, Health, Member, MemberId, Next, Pod, Revision, Set, Step, Wait, World};
use super::{Volume, electorate, next};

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
pub fn forecast(mut world: World, new_claim: &dyn Fn(MemberId, &Set) -> Claim) -> Forecast {
    let mut steps = Vec::new();
    // Each member takes a few steps at most. The bound only turns a planner's bug into an answer.
    let size: usize = world.groups.iter().map(|group| group.members.len() + group.replicas as usize + 4).sum();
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
    world.handing_over = false;
    for group in &mut world.groups {
        group.set.take_if(|set| set.deleting);
        let Some(set) = &mut group.set else { continue };
        (set.synced, set.aged) = (true, false);
        for member in &mut group.members {
            let passive = member.is_passive();
            member.pod.take_if(|pod| pod.health == Health::Stopping);
            let new = || Pod { revision: set.template.clone(), passive, ..Pod::default() };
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
    if world.groups.iter().all(|group| group.peers.is_none())
        && !members(world).any(|member| member.is_primary())
        && let Some(pod) = members(world)
            .find(|member| member.is_healthy() && !member.is_passive())
            .and_then(|member| member.pod.as_mut())
    {
        pod.primary = true;
    }
    let electorates: Vec<_> = world.groups.iter().map(|group| electorate(world, group)).collect();
    for (group, electorate) in world.groups.iter_mut().zip(electorates) {
        group.released = electorate == group.replicas;
        for member in &mut group.members {
            member.counted = if group.peers.is_some() { member.counted } else { member.id.ordinal < electorate };
        }
    }
}

fn members(world: &mut World) -> impl Iterator<Item = &mut Member> {
    world.groups.iter_mut().flat_map(|group| &mut group.members)
}

fn apply(world: &mut World, step: &Step, new_claim: &dyn Fn(MemberId, &Set) -> Claim) {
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
    if let Some(group) = world.groups.iter_mut().find(|group| group.id == step.group) {
        apply_to_set(group, step, new_claim);
    }
}

fn apply_to_set(group: &mut Group, step: &Step, new_claim: &dyn Fn(MemberId, &Set) -> Claim) {
    let target = &group.target;
    let set = group.set.get_or_insert_with(|| Set { claim_templates_fresh: true, ..Set::default() });
    let hold = |set: &mut Set, revision: &Revision, trial| {
        (set.template, set.fresh, set.trial) = (revision.clone(), revision == target, trial);
    };
    match &step.action {
        Action::Create | Action::Publish => hold(set, target, None),
        Action::ReplaceSet => set.deleting = true,
        Action::Stage => hold(set, target, step.members.first().map(|member| member.ordinal)),
        Action::Withdraw => hold(set, &set.good.clone().unwrap_or_default(), None),
        Action::Accept(revision) => {
            set.earlier = set.good.replace(revision.clone());
            hold(set, revision, None);
        }
        Action::Remove => group.members.retain(|member| !step.members.contains(&member.id)),
        _ => {}
    }
    if matches!(step.action, Action::Create | Action::Add) {
        let present = group.members.len() as u32;
        let added = step.members.iter().filter(|id| id.ordinal >= present);
        group.members.extend(added.map(|&id| Member {
            id,
            claim: new_claim(id, set),
            counted: true,
            ..Member::default()
        }));
    }
}

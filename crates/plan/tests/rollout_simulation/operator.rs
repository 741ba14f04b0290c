//! The operator's part: read, ask the real planner, and carry out its step. Each step is judged against the truth.

use std::collections::VecDeque;

use fastrand::Rng;
use holdfast_plan::rollout::{Action, Config, Health, Next, Step, Volume, World, next, wanted_count};

use crate::cluster::{Cluster, GRACE, is_bad};
use crate::stateful_set;

/// Takes one safety rule out, by hiding from the planner the fact that the rule rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreUnhealthyMembers,
    IgnoreWhoIsPrimary,
    TrustEveryRevision,
    IgnoreElectors,
    SkipLiveRead,
    IgnoreLocalVolumes,
    SkipGrace,
    AssumeAPrimary,
}

#[derive(Default)]
pub struct Operator {
    pub sabotage: Option<Sabotage>,
    /// Whether a drain may get in between the live read and the write, and the operator die before or during it.
    pub harassed: bool,
    pub taken: Vec<Step>,
    cache: VecDeque<Cluster>,
}

impl Operator {
    pub fn new(sabotage: Option<Sabotage>) -> Self {
        Self { sabotage, ..Self::default() }
    }

    pub fn watch(&mut self, cluster: &Cluster) {
        self.cache.push_front(cluster.clone());
        self.cache.truncate(6);
    }

    pub fn reconcile(&mut self, cluster: &mut Cluster, rng: &mut Rng) -> Result<(), String> {
        let mut cached = self.cache[rng.usize(..self.cache.len())].clone();
        cached.spec = cluster.spec.clone();
        let world = self.read(&cached);
        cluster.published = wanted_count(&world, &world.sets[0]);
        let Next::Take(hunch) = next(&world) else { return Ok(()) };
        let step = match next(&self.read(cluster)) {
            _ if self.sabotage == Some(Sabotage::SkipLiveRead) => hunch,
            Next::Take(step) => step,
            _ => return Ok(()),
        };
        judge(cluster, &step).map_err(|fault| format!("{fault}: {step:?}\n{cluster:#?}"))?;

        let mut ordinals: Vec<_> = step.members.iter().map(|member| member.ordinal).collect();
        let before = cluster.pods.clone();
        if self.harassed {
            match rng.u8(..12) {
                0 => return Ok(()),
                1 if matches!(step.action, Action::Reload(_) | Action::Grow) => ordinals.truncate(1),
                2 => drop(cluster.evict(rng.u32(..cluster.replicas().max(1)))),
                _ => {}
            }
        }
        let unchanged = ordinals.iter().all(|ordinal| before.get(ordinal) == cluster.pods.get(ordinal));
        if unchanged && carry_out(cluster, &step.action, &ordinals) {
            self.taken.push(step);
        }
        Ok(())
    }

    fn read(&self, cluster: &Cluster) -> World {
        let mut world = cluster.world();
        let group = &mut world.sets[0];
        let pods = group.members.iter_mut().filter_map(|member| member.pod.as_mut());
        match self.sabotage {
            Some(Sabotage::IgnoreUnhealthyMembers) => {
                pods.filter(|pod| pod.health == Health::Recovering).for_each(|pod| pod.health = Health::Healthy);
            }
            Some(Sabotage::IgnoreWhoIsPrimary) => pods.enumerate().for_each(|(index, pod)| pod.primary = index == 0),
            Some(Sabotage::TrustEveryRevision) => {
                group.stateful_set.iter_mut().for_each(|set| set.earlier = Some(group.target.clone()));
            }
            Some(Sabotage::IgnoreElectors) => {
                group.released = true;
                group.members.iter_mut().for_each(|member| member.counted = false);
            }
            Some(Sabotage::IgnoreLocalVolumes) => group.members.iter_mut().for_each(|it| it.volume = Volume::Reachable),
            Some(Sabotage::SkipGrace) => {
                let missing = group.members.iter_mut().filter(|member| matches!(member.volume, Volume::Missing(_)));
                missing.for_each(|member| member.volume = Volume::Lost);
            }
            Some(Sabotage::AssumeAPrimary) if cluster.primary.is_none() && !cluster.gone.is_empty() => {
                let running = pods.filter(|pod| pod.health == Health::Recovering);
                running.take(1).for_each(|pod| (pod.primary, pod.health) = (true, Health::Healthy));
            }
            Some(Sabotage::SkipLiveRead | Sabotage::AssumeAPrimary) | None => {}
        }
        world
    }
}

/// The safety rules, stated apart from the planner.
fn judge(cluster: &Cluster, step: &Step) -> Result<(), &'static str> {
    let wanted = &cluster.spec.template;
    let mut ordinals = step.members.iter().map(|member| member.ordinal);
    if cluster.spec.paused && !matches!(step.action, Action::Withdraw | Action::Create | Action::Grow) {
        return Err("acted while paused");
    }
    if step.action == Action::Remove {
        let needed = ordinals.any(|ordinal| cluster.electors.contains(&ordinal) || cluster.primary == Some(ordinal));
        return if needed { Err("removed a member that elections count") } else { Ok(()) };
    }
    if step.action == Action::Rebuild {
        if ordinals.any(|ordinal| cluster.gone.get(&ordinal).is_none_or(|&age| age <= GRACE)) {
            return Err("gave up a volume whose node may return");
        }
        let has_data = |primary: u32| !cluster.blank.contains(&primary) && !cluster.gone.contains_key(&primary);
        return if cluster.primary.is_some_and(has_data) {
            Ok(())
        } else {
            Err("gave up what may be the furthest copy")
        };
    }
    if let Action::Accept(revision) = &step.action {
        return if is_bad(revision) { Err("accepted a bad revision") } else { Ok(()) };
    }
    if !matches!(step.action, Action::Restart | Action::Reload(_)) {
        return Ok(());
    }
    let has_worked = cluster.set.as_ref().is_some_and(|set| set.good.is_some())
        || cluster.primary.is_some()
        || cluster.pods.values().any(|pod| pod.has_served);
    for (ordinal, pod) in ordinals.filter_map(|ordinal| Some((ordinal, cluster.pods.get(&ordinal)?))) {
        if !has_worked || !matches!(pod.health, Health::Healthy | Health::Recovering) {
            continue;
        }
        let mut others = cluster.pods.iter().filter(|(other, _)| **other != ordinal && **other < cluster.spec.replicas);
        let tried =
            others.any(|(_, other)| other.template.revision == wanted.revision && other.health < Health::Stopping);
        if is_bad(&wanted.revision) && tried && pod.template.revision != wanted.revision {
            return Err("gave a bad revision to a second working member");
        }
        if step.action != Action::Restart {
            continue;
        }
        if cluster.down().iter().any(|&other| other != ordinal) || step.members.len() > 1 {
            return Err("more members down than allowed");
        }
        if cluster.local && cluster.cordoned.contains(&ordinal) {
            return Err("restarted a member that cannot come back");
        }
        if cluster.primary == Some(ordinal) && cluster.replicas() > 1 {
            return Err("restarted the primary without a switchover");
        }
        let current = pod.template.revision.pod == wanted.revision.pod && pod.template.restart == wanted.restart;
        if current && pod.config() != Config::NeedsRestart {
            return Err("restarted a member that no change had touched");
        }
    }
    Ok(())
}

/// Returns whether the API server let it happen.
fn carry_out(cluster: &mut Cluster, action: &Action, ordinals: &[u32]) -> bool {
    for ordinal in ordinals {
        match action {
            Action::Restart if cluster.is_healthy(*ordinal) => return cluster.evict(*ordinal),
            Action::Restart => cluster.stop(*ordinal, Health::Stopping),
            Action::Rebuild => {
                cluster.gone.remove(ordinal);
                cluster.claims.remove(ordinal);
                cluster.pods.remove(ordinal);
                cluster.blank.insert(*ordinal);
            }
            Action::Switchover { to } => cluster.handover = Some(to.ordinal),
            Action::Grow => cluster.claims.get_mut(ordinal).into_iter().for_each(|claim| claim.0 = cluster.spec.size),
            Action::Reload(config) => {
                cluster.pods.get_mut(ordinal).into_iter().for_each(|pod| pod.template.revision.config = config.clone());
            }
            _ => {}
        }
    }
    stateful_set::edit(&mut cluster.set, action, ordinals, cluster.spec.template.clone(), cluster.spec.size)
}

//! Databases of several StatefulSets, each engine with its own rules, under edits in sequence, crashes of members and
//! of the operator, evictions and stale reads.

mod aerospike;
mod kubernetes;
mod mongodb;
mod workload;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;

use fastrand::Rng;
use holdfast_plan::rollout::{Action, GroupId, Health, Next, Revision, Step, World, next, wanted_count};

use self::kubernetes::Kubernetes;
use crate::PATIENCE;
use crate::cluster::{BAD_IMAGE, Template, is_bad};

const RUNS: u64 = 150;

/// Takes one safety rule out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    SkipLiveRead,
    IgnoreSeats,
    TrustSilentClusters,
    IgnoreWhoIsPrimary,
    ReconfigureAtOnce,
    IgnoreMigrations,
    TrustEachNode,
    IgnoreRacks,
    IgnoreReadiness,
    IgnoreFrozenSets,
}

/// The servers and their agents, and the operator's rules for them.
trait Engine: Clone + Debug {
    fn new(kubernetes: &mut Kubernetes, rng: &mut Rng, sabotage: Option<Sabotage>) -> Self;
    /// Edits the numbers of members, within what validation accepts.
    fn resize(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng);
    fn reconfigure(revision: &mut Revision, serial: usize, rng: &mut Rng);
    /// Lets one server or agent do its next thing.
    fn progress(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) -> Result<(), String>;
    /// What an operator would see at this instant.
    fn world(&self, kubernetes: &Kubernetes) -> World;
    /// Writes the bundle. `wanted` has a number of members for each of the world's groups.
    fn publish(&mut self, kubernetes: &Kubernetes, seen: &World, wanted: &[u32]);
    fn has_latest_bundle(&self) -> bool;
    /// The safety rules, stated apart from the planner.
    fn judge(&self, kubernetes: &Kubernetes, step: &Step) -> Result<(), &'static str>;
    fn follow(&mut self, _: &Step) {}
    /// The numbers of members that a person has to ask for first, where the manual says so.
    fn detour(kubernetes: &Kubernetes) -> BTreeMap<GroupId, u32> {
        kubernetes.replicas.clone()
    }
    /// Beyond its pods, it is as a fresh create would have it.
    fn is_as_wanted(&self, kubernetes: &Kubernetes) -> bool;
}

struct Run<E> {
    rng: Rng,
    kubernetes: Kubernetes,
    engine: E,
    cache: VecDeque<(Kubernetes, E)>,
    history: Vec<Revision>,
    sabotage: Option<Sabotage>,
    /// Whether the operator may die between two writes.
    harassed: bool,
    latest_steps: VecDeque<Step>,
}

impl<E: Engine> Run<E> {
    fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let (mut rng, revision) = (Rng::with_seed(seed), Revision { pod: "first".into(), config: "first".into() });
        let mut kubernetes =
            Kubernetes { template: Template { revision, ..Template::default() }, ..Default::default() };
        let mut engine = E::new(&mut kubernetes, &mut rng, sabotage);
        engine.resize(&mut kubernetes, &mut rng);
        let (cache, history, latest_steps) = Default::default();
        Self { rng, kubernetes, engine, cache, history, sabotage, harassed: false, latest_steps }
    }

    fn tick(&mut self) -> Result<(), String> {
        holdfast_test_support::step();
        self.kubernetes.progress(&mut self.rng);
        self.engine.progress(&mut self.kubernetes, &mut self.rng)?;
        if self.rng.bool() {
            self.cache.push_front((self.kubernetes.clone(), self.engine.clone()));
            self.cache.truncate(6);
            self.reconcile()?;
        }
        Ok(())
    }

    fn reconcile(&mut self) -> Result<(), String> {
        let index = self.rng.usize(..self.cache.len());
        let (cached, engine) = &mut self.cache[index];
        cached.take_spec(&self.kubernetes);
        let seen = engine.world(cached);
        let wanted: Vec<_> = seen.sets.iter().map(|group| wanted_count(&seen, group)).collect();
        self.engine.publish(&self.kubernetes, &seen, &wanted);
        let plan = |mut world: World| {
            for group in &mut world.sets {
                let published = seen.sets.iter().zip(&wanted).find(|(it, _)| it.id == group.id).map(|(_, it)| *it);
                group.released |= self.engine.has_latest_bundle() && published == Some(group.replicas);
            }
            next(&world)
        };
        let Next::Take(hunch) = plan(seen.clone()) else { return Ok(()) };
        let mut step = match plan(self.engine.world(&self.kubernetes)) {
            _ if self.sabotage == Some(Sabotage::SkipLiveRead) => hunch,
            Next::Take(step) => step,
            _ => return Ok(()),
        };
        self.judge(&step).map_err(|fault| format!("{fault}: {step:?}"))?;
        match self.rng.u8(..8) {
            0 if self.harassed => return Ok(()),
            1 if self.harassed && !matches!(step.action, Action::Create | Action::Add) => step.members.truncate(1),
            _ => {}
        }
        self.kubernetes.carry_out(&step);
        self.engine.follow(&step);
        self.latest_steps.push_front(step);
        self.latest_steps.truncate(6);
        Ok(())
    }

    fn judge(&self, step: &Step) -> Result<(), &'static str> {
        match &step.action {
            Action::Accept(revision) if is_bad(revision) => Err("accepted a bad revision"),
            Action::Withdraw | Action::Create => Ok(()),
            _ if self.kubernetes.paused => Err("acted while paused"),
            _ => self.engine.judge(&self.kubernetes, step),
        }
    }

    fn disturb(&mut self) {
        let (rng, kubernetes) = (&mut self.rng, &mut self.kubernetes);
        let (member, before) = (rng.choice(kubernetes.members()), kubernetes.template.revision.clone());
        let (revision, serial) = (&mut kubernetes.template.revision, self.history.len());
        match (rng.u8(..16), member) {
            (0 | 1, _) => revision.pod = format!("{}{serial}", rng.choice(["image", "image", BAD_IMAGE]).unwrap()),
            (2 | 3, _) => E::reconfigure(revision, serial, rng),
            (4 | 5, _) => *revision = self.history.last().unwrap_or(&before).clone(),
            (6..=8, _) => self.engine.resize(kubernetes, rng),
            (9, _) => kubernetes.template.restart += 1,
            (10, _) => kubernetes.paused = rng.u8(..3) == 0,
            (11, Some(member)) => kubernetes.stop(member, Health::Pending),
            (12, Some(member)) => kubernetes.stop(member, Health::Stopping),
            (13, Some(member)) if member.group.cluster > 0 => kubernetes.silent = Some(member.group.cluster),
            (14, Some(member)) if is_healthy(&self.engine.world(kubernetes)) => {
                kubernetes.stop(member, Health::Stopping)
            }
            _ => kubernetes.silent = None,
        }
        if kubernetes.template.revision != before {
            self.history.push(before);
        }
    }

    fn settle(&mut self) -> Result<(), String> {
        let mut settled = 0;
        for _ in 0..PATIENCE {
            self.tick()?;
            let is_done = self.kubernetes.is_as_wanted() && self.engine.is_as_wanted(&self.kubernetes);
            settled =
                if is_done && next(&self.engine.world(&self.kubernetes)) == Next::Settled { settled + 1 } else { 0 };
            if settled > 20 {
                return Ok(());
            }
        }
        Err(format!("stuck at {:?}", next(&self.engine.world(&self.kubernetes))))
    }

    fn survive_chaos(&mut self) -> Result<(), String> {
        self.settle()?;
        let calm = self.rng.u32(10..200);
        self.harassed = true;
        for _ in 0..1500 {
            if self.rng.u32(..calm) == 0 {
                self.disturb();
            }
            self.tick()?;
        }
        (self.harassed, self.kubernetes.paused, self.kubernetes.silent) = (false, false, None);
        let revision = &mut self.kubernetes.template.revision;
        if is_bad(revision) {
            *revision = self.history.iter().rfind(|earlier| !is_bad(earlier)).expect("the first is good").clone();
        }
        let detour = E::detour(&self.kubernetes);
        if detour != self.kubernetes.replicas {
            let replicas = std::mem::replace(&mut self.kubernetes.replicas, detour);
            self.settle()?;
            self.kubernetes.replicas = replicas;
        }
        self.settle()
    }
}

fn is_healthy(world: &World) -> bool {
    world.sets.iter().flat_map(|group| &group.members).all(|member| member.is_healthy())
}

fn survive_chaos<E: Engine>(seed: u64, sabotage: Option<Sabotage>) -> Result<(), String> {
    let mut run = Run::<E>::new(seed, sabotage);
    run.survive_chaos().map_err(|fault| format!("{fault}\n{}{:?}\n{:?}", run.kubernetes, run.engine, run.latest_steps))
}

fn assert_caught<E: Engine>(controls: &[(Sabotage, &str)]) {
    for &(sabotage, fault) in controls {
        let is_caught = |seed| survive_chaos::<E>(seed, Some(sabotage)).is_err_and(|found| found.starts_with(fault));
        assert!((0..400).any(is_caught), "{sabotage:?} never led to: {fault}");
    }
}

//! Runs the real rollout planner against a model cluster, under seeded edits, reverts, crashes, evictions and stale
//! reads. The model here is of Postgres, and `engines` has those of MongoDB, Aerospike and a stateless workload.

mod cluster;
mod engines;
mod nodes;
mod operator;
mod stateful_set;

use cluster::{BAD_IMAGE, BAD_SETTING, Cluster, FATAL_SETTING, LATE_SETTING, Spec, Template, is_bad};
use fastrand::Rng;
use holdfast_plan::rollout::{Action, Claim, Config, Health, Next, Revision, Step, forecast, next};
use holdfast_test_support::simulate;
use operator::{Operator, Sabotage};

/// Many times what the longest rollout needs.
const PATIENCE: usize = 20_000;
const RUNS: u64 = 400;

struct Run {
    rng: Rng,
    cluster: Cluster,
    operator: Operator,
    history: Vec<Spec>,
}

impl Run {
    fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let revision = Revision { pod: "first".into(), config: "first".into() };
        let template = Template { revision, ..Template::default() };
        let spec = Spec { replicas: rng.u32(1..=5), template, size: 1, paused: false };
        let cluster = Cluster { spec, ..Cluster::default() };
        Self { rng, cluster, operator: Operator::new(sabotage), history: Vec::new() }
    }

    fn tick(&mut self) -> Result<(), String> {
        holdfast_test_support::step();
        self.cluster.progress(&mut self.rng);
        self.operator.watch(&self.cluster);
        if self.rng.bool() { self.operator.reconcile(&mut self.cluster, &mut self.rng) } else { Ok(()) }
    }

    fn edit(&mut self, images: &[&str], settings: &[&str]) {
        self.history.push(self.cluster.spec.clone());
        let (rng, spec, serial) = (&mut self.rng, &mut self.cluster.spec, self.history.len());
        for _ in 0..rng.u8(1..=3) {
            match rng.u8(..9) {
                0 | 1 => spec.template.revision.pod = format!("{}{serial}", images[rng.usize(..images.len())]),
                2 | 3 => spec.template.revision.config = format!("{}{serial}", settings[rng.usize(..settings.len())]),
                4 | 5 => spec.replicas = rng.u32(1..=5),
                6 => spec.size += 1,
                7 => spec.template.restart += 1,
                _ => spec.template.agent += 1,
            }
        }
    }

    fn risky_edit(&mut self) {
        self.edit(&["image", "image", BAD_IMAGE], &["plain", "plain", LATE_SETTING, BAD_SETTING, FATAL_SETTING]);
    }

    fn revert(&mut self, to: Spec) {
        (self.cluster.spec.replicas, self.cluster.spec.template.revision) = (to.replicas, to.template.revision);
    }

    fn disturb(&mut self) {
        let ordinal = self.rng.u32(..5);
        match self.rng.u8(..12) {
            0..=2 => self.risky_edit(),
            3 | 4 => self.history.last().cloned().into_iter().for_each(|earlier| self.revert(earlier)),
            5 | 6 => self.cluster.stop(ordinal, Health::Recovering),
            7 => self.cluster.stop(ordinal, Health::Stopping),
            8 | 9 => drop(self.cluster.evict(ordinal)),
            10 => self.cluster.cordoned = &self.cluster.cordoned ^ &[ordinal].into(),
            _ => self.cluster.spec.paused = self.rng.u8(..3) == 0,
        }
    }

    /// Runs without faults until the planner has had nothing to do for a long time.
    fn come_to_rest(&mut self) -> Result<Next, String> {
        let (mut quiet, mut settled) = (0, 0);
        for _ in 0..PATIENCE {
            let steps = self.operator.taken.len();
            self.tick()?;
            let verdict = next(&self.cluster.world());
            let complete = verdict == Next::Settled && self.cluster.electors.len() == self.cluster.pods.len();
            quiet = if self.operator.taken.len() == steps { quiet + 1 } else { 0 };
            settled = if complete { settled + 1 } else { 0 };
            if quiet > 600 || settled > 20 {
                return Ok(verdict);
            }
        }
        Err(format!("never came to rest: {:#?}", self.operator.taken.iter().rev().take(8).collect::<Vec<_>>()))
    }

    fn settle(&mut self) -> Result<(), String> {
        match self.come_to_rest()? {
            Next::Settled => Ok(()),
            stuck => Err(format!("stuck at {stuck:?}\n{:#?}", self.cluster)),
        }
    }

    /// Everything about the result that does not depend on the way there. Agents are replaced only with their pods.
    fn outcome(&self) -> String {
        let Cluster { set, pods, claims, electors, .. } = &self.cluster;
        let set = set.as_ref().map(|set| (set.replicas, &set.template, &set.good, set.trial, set.size));
        let members = pods.iter().filter(|(_, pod)| pod.health != Health::Stopping).map(|(ordinal, pod)| {
            (ordinal, &pod.template.revision, pod.template.restart, pod.health, pod.config(), claims[ordinal])
        });
        format!("{set:?} {:?} {electors:?}", members.collect::<Vec<_>>())
    }
}

fn survive_chaos(seed: u64, sabotage: Option<Sabotage>) -> Result<(), String> {
    let mut run = Run::new(seed, sabotage);
    let first = run.cluster.spec.clone();
    if run.rng.u8(..5) == 0 {
        run.risky_edit()
    } else {
        run.settle()?
    }
    let calm = run.rng.u32(5..80);
    run.operator.harassed = true;
    for _ in 0..1000 {
        if run.rng.u32(..calm) == 0 {
            run.disturb();
        }
        run.tick()?;
    }

    (run.operator.harassed, run.cluster.spec.paused) = (false, false);
    run.cluster.cordoned.clear();
    let wanted = run.cluster.spec.template.revision.clone();
    if is_bad(&wanted) {
        run.come_to_rest()?;
        let victims = run.cluster.pods.range(..run.cluster.spec.replicas);
        let victims = victims.filter(|(_, pod)| pod.template.revision == wanted && pod.config() != Config::Refused);
        let protected = run.cluster.set.as_ref().filter(|set| set.good.is_some());
        if protected.is_some_and(|set| is_bad(&set.template.revision) || victims.count() > 1) {
            return Err(format!("a bad revision cost more than one member\n{:#?}", run.cluster));
        }
        let good = run.history.iter().rev().find(|spec| !is_bad(&spec.template.revision));
        run.revert(good.cloned().unwrap_or(first));
    }
    run.settle()?;

    let mut fresh = Run::new(seed, None);
    fresh.cluster.spec = run.cluster.spec.clone();
    fresh.settle()?;
    let (reached, created) = (run.outcome(), fresh.outcome());
    if reached == created { Ok(()) } else { Err(format!("ended unlike a fresh create:\n{reached}\n{created}")) }
}

#[test]
fn every_run_stays_within_the_budget_and_ends_as_a_fresh_create_would() {
    simulate(RUNS, |seed| survive_chaos(seed, None));
}

#[test]
fn a_planner_with_a_safety_rule_taken_out_is_caught() {
    for (sabotage, fault) in [
        (Sabotage::IgnoreUnhealthyMembers, "more members down than allowed"),
        (Sabotage::IgnoreWhoIsPrimary, "restarted the primary without a switchover"),
        (Sabotage::TrustEveryRevision, "accepted a bad revision"),
        (Sabotage::IgnoreElectors, "removed a member that elections count"),
        (Sabotage::SkipLiveRead, "more members down than allowed"),
    ] {
        let caught =
            (0..400).any(|seed| survive_chaos(seed, Some(sabotage)).is_err_and(|found| found.starts_with(fault)));
        assert!(caught, "{sabotage:?} never led to: {fault}");
    }
}

#[test]
fn undisturbed_the_steps_taken_are_the_forecast_with_one_switchover_at_most() {
    let visible = |steps: &[Step]| -> Vec<Step> {
        let hidden =
            |action: &Action| matches!(action, Action::Stage | Action::Withdraw | Action::Accept(_) | Action::Publish);
        steps.iter().filter(|step| !hidden(&step.action)).cloned().collect()
    };
    simulate(RUNS, |seed| {
        let mut run = Run::new(seed, None);
        run.settle()?;
        for _ in 0..3 {
            let size = run.cluster.spec.size;
            run.edit(&["image"], &["plain"]);
            run.operator.taken.clear();
            let foreseen = forecast(run.cluster.world(), &|id, set| {
                let Cluster { claims, spec, .. } = &run.cluster;
                let new = if set.claim_templates_fresh { spec.size } else { size };
                if claims.get(&id.ordinal).map_or(new, |kept| kept.0) < spec.size { Claim::Small } else { Claim::Fine }
            });
            run.settle()?;
            let taken = visible(&run.operator.taken);
            assert_eq!((visible(&foreseen.steps), foreseen.blocked), (taken.clone(), None), "seed {seed}");
            // A primary that is left alone hands over to a leaving member, and takes over again after its restart.
            let allowed = if run.cluster.spec.replicas == 1 { 2 } else { 1 };
            let switchovers = taken.iter().filter(|step| matches!(step.action, Action::Switchover { .. }));
            assert!(switchovers.count() <= allowed, "seed {seed}: {taken:?}");
        }
        Ok(())
    });
}

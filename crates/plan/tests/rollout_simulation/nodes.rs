//! Drains, and nodes that go with their volumes. Each member has a node of its own, which is named by its ordinal.

use holdfast_plan::rollout::{Action, Health};
use holdfast_test_support::simulate;

use crate::operator::Sabotage;
use crate::{PATIENCE, RUNS, Run};

impl Run {
    fn idle(&mut self, longest: u32, check: impl Fn(&Self) -> Result<(), String>) -> Result<(), String> {
        (0..self.rng.u32(..longest)).try_for_each(|_| self.tick().and_then(|()| check(self)))
    }

    /// A new revision for the same members.
    fn start_rollout(&mut self) {
        let replicas = self.cluster.spec.replicas;
        self.edit(&["image"], &["plain"]);
        self.cluster.spec.replicas = replicas;
    }

    /// As kubectl does: cordon, and ask for the eviction until it is granted.
    fn drain(&mut self, node: u32) -> Result<(), String> {
        self.cluster.cordoned.insert(node);
        self.idle(200, one_replaced_at_most)?;
        for _ in 0..PATIENCE {
            if !self.cluster.pods.get(&node).is_some_and(|pod| pod.placed) || self.cluster.evict(node) {
                return Ok(());
            }
            self.tick()?;
            one_replaced_at_most(self)?;
        }
        Err(format!("the drain of {node} never finished\n{:#?}", self.cluster))
    }
}

fn one_replaced_at_most(run: &Run) -> Result<(), String> {
    let is_replaced = |ordinal: &u32| {
        run.cluster.pods.get(ordinal).is_none_or(|pod| !pod.has_served || pod.health == Health::Stopping)
    };
    let count = (0..run.cluster.replicas()).filter(is_replaced).count();
    if count > 1 { Err(format!("{count} members were replaced at once\n{:#?}", run.cluster)) } else { Ok(()) }
}

fn drain_each_node(seed: u64, sabotage: Option<Sabotage>) -> Result<(), String> {
    let mut run = Run::new(seed, sabotage);
    run.cluster.local = run.rng.bool();
    run.settle()?;
    for node in 0..run.cluster.spec.replicas {
        if run.rng.bool() {
            run.start_rollout();
        }
        run.idle(60, one_replaced_at_most)?;
        run.drain(node)?;
        run.idle(200, one_replaced_at_most)?;
        run.cluster.cordoned.clear();
    }
    run.settle()
}

/// Returns how many members were rebuilt.
fn lose_nodes(seed: u64, sabotage: Option<Sabotage>) -> Result<usize, String> {
    let mut run = Run::new(seed, sabotage);
    run.cluster.local = true;
    run.settle()?;
    run.operator.harassed = true;
    for _ in 0..8 {
        let node = run.rng.u32(..run.cluster.spec.replicas);
        match run.rng.u8(..6) {
            0 | 1 => run.cluster.remove_node(node),
            2 => drop(run.cluster.gone.pop_first()),
            3 => run.start_rollout(),
            4 => run.cluster.stop(node, Health::Recovering),
            _ => drop(run.cluster.evict(node)),
        }
        run.idle(400, |_| Ok(()))?;
    }

    run.operator.harassed = false;
    run.come_to_rest()?;
    if run.cluster.primary.is_some() && !run.cluster.gone.is_empty() {
        return Err(format!("a member was never rebuilt\n{:#?}", run.cluster));
    }
    // With no primary every volume was kept, so the nodes' return is all that it takes.
    run.cluster.gone.clear();
    run.settle()?;
    Ok(run.operator.taken.iter().filter(|step| step.action == Action::Rebuild).count())
}

#[test]
fn every_drain_finishes_and_with_a_rollout_replaces_one_member_at_a_time() {
    simulate(RUNS, |seed| drain_each_node(seed, None));
}

#[test]
fn members_that_lose_their_nodes_are_rebuilt_and_the_data_survives() {
    let mut rebuilds = 0;
    let runs = simulate(RUNS, |seed| lose_nodes(seed, None).map(|count| rebuilds += count as u64));
    assert!(rebuilds > runs / 4, "too few runs came to a rebuild");
}

#[test]
fn a_planner_that_is_careless_of_nodes_is_caught() {
    let drains: fn(u64, Option<Sabotage>) -> Option<String> = |seed, sabotage| drain_each_node(seed, sabotage).err();
    let losses: fn(u64, Option<Sabotage>) -> Option<String> = |seed, sabotage| lose_nodes(seed, sabotage).err();
    for (scenario, sabotage, fault) in [
        (drains, Sabotage::IgnoreLocalVolumes, "restarted a member that cannot come back"),
        (losses, Sabotage::SkipGrace, "gave up a volume whose node may return"),
        (losses, Sabotage::AssumeAPrimary, "gave up what may be the furthest copy"),
        (losses, Sabotage::SkipLiveRead, "gave up"),
    ] {
        let caught = (0..400).any(|seed| scenario(seed, Some(sabotage)).is_some_and(|found| found.starts_with(fault)));
        assert!(caught, "{sabotage:?} never led to: {fault}");
    }
}

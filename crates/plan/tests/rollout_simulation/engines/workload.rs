//! Stateless pods in up to three clusters, such as Ops Manager's. A pod is Ready some time after it starts, and a set
//! may have no target for a while.

use std::collections::BTreeSet;

use fastrand::Rng;
use holdfast_plan::rollout::{Action, Config, GroupId, Health, MemberId, Revision, Step, Topology, World};

use super::{Engine, Kubernetes, RUNS, Sabotage, assert_caught, survive_chaos};

#[derive(Clone, Debug, Default)]
struct Workload {
    sabotage: Option<Sabotage>,
    /// The lives of the servers that have passed their probe.
    ready: BTreeSet<u64>,
    frozen: Option<GroupId>,
}

impl Workload {
    fn is_ready(&self, kubernetes: &Kubernetes, member: MemberId) -> bool {
        kubernetes.running(member).is_some_and(|pod| self.ready.contains(&pod.life))
    }
}

impl Engine for Workload {
    fn new(kubernetes: &mut Kubernetes, rng: &mut Rng, sabotage: Option<Sabotage>) -> Self {
        kubernetes.replicas = (0..rng.u16(1..=3)).map(|cluster| (GroupId { cluster, group: 0 }, 0)).collect();
        Self { sabotage, ..Self::default() }
    }

    fn resize(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) {
        kubernetes.replicas.values_mut().for_each(|replicas| *replicas = rng.u32(..4));
        self.frozen = rng.choice(kubernetes.replicas.keys().copied()).filter(|_| rng.bool());
    }

    fn reconfigure(revision: &mut Revision, serial: usize, _: &mut Rng) {
        revision.pod = format!("setting{serial}");
    }

    fn progress(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) -> Result<(), String> {
        // A workload's template does not carry the restart annotation.
        kubernetes.template.restart = 0;
        self.frozen.take_if(|_| rng.u8(..200) == 0);
        self.ready.retain(|life| kubernetes.pods.values().any(|pod| pod.life == *life));
        let probed = rng.choice(kubernetes.members()).filter(|_| rng.u8(..3) == 0);
        self.ready.extend(probed.and_then(|member| kubernetes.running(member)).map(|pod| pod.life));
        Ok(())
    }

    fn world(&self, kubernetes: &Kubernetes) -> World {
        let mut world = kubernetes.world();
        for group in &mut world.sets {
            group.topology = Topology::Stateless;
            group.frozen = self.frozen == Some(group.id) && self.sabotage != Some(Sabotage::IgnoreFrozenSets);
            if kubernetes.silent == Some(group.id.cluster) {
                (group.unreachable, group.stateful_set, group.members) = (true, None, Vec::new());
            }
            for member in &mut group.members {
                let Some(pod) = &mut member.pod else { continue };
                pod.config = Config::Loaded;
                if pod.health == Health::Recovering {
                    let ready =
                        self.is_ready(kubernetes, member.id) || self.sabotage == Some(Sabotage::IgnoreReadiness);
                    pod.health = if ready { Health::Healthy } else { Health::Pending };
                }
            }
        }
        world
    }

    fn publish(&mut self, _: &Kubernetes, _: &World, _: &[u32]) {}

    fn has_latest_bundle(&self) -> bool {
        false
    }

    fn judge(&self, kubernetes: &Kubernetes, step: &Step) -> Result<(), &'static str> {
        if self.frozen == Some(step.group) {
            return Err("changed a set that has no target");
        }
        let (set, wanted) = (&kubernetes.sets[&step.group], &kubernetes.template);
        if matches!(step.action, Action::Add | Action::Restart) && set.template != *wanted {
            return Err("started a pod on an old revision");
        }
        let serving: Vec<_> = step.members.iter().filter(|member| self.is_ready(kubernetes, **member)).collect();
        if step.action != Action::Restart || serving.is_empty() {
            return Ok(());
        }
        if serving.iter().any(|member| kubernetes.pods[member].template == *wanted) {
            return Err("restarted a pod that no change had touched");
        }
        let counts = |it: &MemberId| self.frozen != Some(it.group) && kubernetes.silent != Some(it.group.cluster);
        let is_up = |member| self.is_ready(kubernetes, member);
        let are_others_up = kubernetes.members().into_iter().filter(counts).all(is_up);
        if are_others_up && step.members.len() == 1 { Ok(()) } else { Err("more pods down than allowed") }
    }

    fn is_as_wanted(&self, kubernetes: &Kubernetes) -> bool {
        kubernetes
            .replicas
            .keys()
            .all(|id| kubernetes.sets.get(id).is_some_and(|it| it.template == kubernetes.template))
    }
}

#[test]
fn one_pod_restarts_at_a_time_and_every_run_ends_as_a_fresh_create_would() {
    holdfast_test_support::simulate(RUNS, |seed| survive_chaos::<Workload>(seed, None));
}

#[test]
fn a_planner_that_is_careless_of_stateless_pods_is_caught() {
    assert_caught::<Workload>(&[
        (Sabotage::IgnoreReadiness, "more pods down than allowed"),
        (Sabotage::SkipLiveRead, "more pods down than allowed"),
        (Sabotage::IgnoreFrozenSets, "changed a set that has no target"),
    ]);
}

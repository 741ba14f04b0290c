//! Up to three racks that keep two copies of each partition in memory, so a server that stops loses its own. Nodes
//! notice a change late, and report it later still.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use holdfast_plan::rollout::{Action, Batches, Config, GroupId, Health, MemberId, Revision, Step, Topology, World};

use super::{Engine, Kubernetes, RUNS, Sabotage, assert_caught, survive_chaos};
use crate::cluster::{BAD_SETTING, LATE_SETTING, is_bad};
use crate::stateful_set::Set;

const PARTITIONS: usize = 6;

/// One life of a member's server.
type Node = (MemberId, u64);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Report {
    key: u32,
    size: usize,
    stable: bool,
}

#[derive(Clone, Debug, Default)]
struct Cluster {
    sabotage: Option<Sabotage>,
    /// The manifest's batch sizes, for restarts and removals.
    batches: (usize, usize),
    /// Changes with `nodes`.
    key: u32,
    nodes: BTreeSet<Node>,
    holders: [BTreeSet<Node>; PARTITIONS],
    reports: BTreeMap<Node, Report>,
}

fn node(kubernetes: &Kubernetes, member: MemberId) -> Option<Node> {
    kubernetes.running(member).map(|pod| (member, pod.life))
}

fn running(kubernetes: &Kubernetes) -> BTreeSet<Node> {
    kubernetes.pods.keys().filter_map(|member| node(kubernetes, *member)).collect()
}

/// Whether a running server can go from one configuration to the other.
fn is_live(from: &str, to: &str) -> bool {
    from == to || !from.starts_with(LATE_SETTING) && !to.starts_with(LATE_SETTING)
}

impl Cluster {
    /// Where a partition belongs: in two racks, if there are two.
    fn homes(&self, partition: usize) -> BTreeSet<Node> {
        let mut ranked = Vec::from_iter(self.nodes.iter().copied());
        ranked.sort_by_cached_key(|(member, _)| {
            Rng::with_seed(partition as u64 * 1000 + u64::from(member.group.group) * 100 + u64::from(member.ordinal))
                .u64(..)
        });
        let is_apart =
            |other: &&Node| other.0.group != ranked[0].0.group && self.sabotage != Some(Sabotage::IgnoreRacks);
        ranked.first().into_iter().chain(ranked.iter().find(is_apart).or(ranked.get(1))).copied().collect()
    }

    fn misplaced(&self) -> Option<usize> {
        (0..PARTITIONS).find(|&partition| self.holders[partition] != self.homes(partition))
    }

    fn report_of(&self, kubernetes: &Kubernetes, member: MemberId) -> Option<Report> {
        self.reports.get(&node(kubernetes, member)?).copied()
    }

    /// As the operator judges it: every member reports one stable cluster of them all.
    fn is_stable(&self, kubernetes: &Kubernetes) -> bool {
        let members = kubernetes.members();
        let key = members.first().and_then(|first| self.report_of(kubernetes, *first)).map_or(0, |report| report.key);
        let agreed = Some(Report { key, size: members.len(), stable: true });
        members.iter().all(|member| self.report_of(kubernetes, *member) == agreed)
    }
}

impl Engine for Cluster {
    fn new(kubernetes: &mut Kubernetes, rng: &mut Rng, sabotage: Option<Sabotage>) -> Self {
        kubernetes.replicas = (0..rng.u16(1..=3)).map(|group| (GroupId { cluster: 0, group }, 0)).collect();
        Self { sabotage, batches: (rng.usize(1..4), rng.usize(1..4)), ..Self::default() }
    }

    fn resize(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) {
        let kept = rng.usize(..kubernetes.replicas.len());
        for (index, replicas) in kubernetes.replicas.values_mut().enumerate() {
            *replicas = rng.u32(u32::from(index == kept)..4);
        }
    }

    fn reconfigure(revision: &mut Revision, serial: usize, rng: &mut Rng) {
        revision.config =
            format!("{}{serial}", rng.choice(["plain", LATE_SETTING, LATE_SETTING, BAD_SETTING]).unwrap());
    }

    fn progress(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) -> Result<(), String> {
        let running = running(kubernetes);
        self.reports.retain(|node, _| running.contains(node));
        match rng.u8(..8) {
            0 if self.nodes != running => (self.nodes, self.key) = (running, self.key + 1),
            1 | 2 if self.nodes == running => {
                self.misplaced().into_iter().for_each(|partition| self.holders[partition] = self.homes(partition));
            }
            3 if self.is_stable(kubernetes) => {
                // The operator deletes the StatefulSet of a rack that has gone.
                let is_empty = |id: &GroupId| kubernetes.pods.keys().all(|member| member.group != *id);
                kubernetes.sets.retain(|id, set| set.replicas > 0 || kubernetes.replicas[id] > 0 || !is_empty(id));
            }
            _ => {
                let Some(&node) = rng.choice(&running).filter(|node| self.nodes.contains(node)) else { return Ok(()) };
                let is_balanced = self.misplaced().is_none() || self.sabotage == Some(Sabotage::IgnoreMigrations);
                let report =
                    Report { key: self.key, size: self.nodes.len(), stable: self.nodes == running && is_balanced };
                self.reports.insert(node, report);
                let pod = kubernetes.pods.get_mut(&node.0).unwrap();
                let assigned = &pod.template.revision.config;
                if is_live(&pod.loaded, assigned) && !assigned.starts_with(BAD_SETTING) {
                    pod.loaded.clone_from(assigned);
                }
            }
        }
        Ok(())
    }

    fn world(&self, kubernetes: &Kubernetes) -> World {
        let (mut world, is_stable) = (kubernetes.world(), self.is_stable(kubernetes));
        world.sets.retain(|rack| rack.replicas > 0 || rack.stateful_set.is_some());
        // Validation refuses a batch size without a second rack.
        let has_racks = world.sets.iter().filter(|rack| rack.replicas > 0).count() > 1;
        let (restarts, removals) = if has_racks { self.batches } else { (1, 1) };
        for rack in &mut world.sets {
            rack.topology = Topology::Peers(Batches { restarts, removals });
            let is_retired = rack.replicas == 0;
            if let Some(set) = rack.stateful_set.as_mut().filter(|_| is_retired) {
                (rack.target, set.fresh) = (set.good.get_or_insert(set.template.clone()).clone(), true);
            }
            for member in &mut rack.members {
                member.counted = kubernetes.used.contains(&member.id);
                let Some(planned) = &mut member.pod else { continue };
                planned.restart_requested &= !is_retired;
                let Some(pod) = kubernetes.running(member.id) else { continue };
                let says_so = self.report_of(kubernetes, member.id).is_some_and(|report| report.stable);
                if is_stable || says_so && self.sabotage == Some(Sabotage::TrustEachNode) {
                    planned.health = Health::Healthy;
                }
                if planned.revision.config.starts_with(BAD_SETTING) {
                    planned.config = Config::Refused;
                }
                (planned.initialized, planned.cannot_reload) = (true, !is_live(&pod.loaded, &rack.target.config));
                planned.reusable = !planned.restart_requested && planned.revision.pod == rack.target.pod;
            }
        }
        world
    }

    fn publish(&mut self, _: &Kubernetes, _: &World, _: &[u32]) {}

    fn has_latest_bundle(&self) -> bool {
        true
    }

    fn judge(&self, kubernetes: &Kubernetes, step: &Step) -> Result<(), &'static str> {
        let members = kubernetes.members();
        if members.len() == 1 || !matches!(step.action, Action::Restart | Action::RestartServer(_) | Action::Remove) {
            return Ok(());
        }
        let is_last = |holders: &BTreeSet<Node>| {
            let lasts = |it: &&Node| members.contains(&it.0) && node(kubernetes, it.0) == Some(**it);
            let left: Vec<_> = holders.iter().filter(lasts).collect();
            !left.is_empty() && left.iter().all(|(member, _)| step.members.contains(member))
        };
        if self.holders.iter().any(is_last) { Err("stopped the last copy of a partition") } else { Ok(()) }
    }

    /// A rack that has only a broken revision cannot hand over its data, so it is put back before it is removed.
    fn detour(kubernetes: &Kubernetes) -> BTreeMap<GroupId, u32> {
        let is_broken = |set: &&Set| set.good.is_none() && is_bad(&set.template.revision);
        let needed = |id: &GroupId| kubernetes.sets.get(id).filter(is_broken).map_or(0, |set| set.replicas);
        kubernetes
            .replicas
            .iter()
            .map(|(id, &replicas)| (*id, if replicas > 0 { replicas } else { needed(id) }))
            .collect()
    }

    fn is_as_wanted(&self, kubernetes: &Kubernetes) -> bool {
        self.is_stable(kubernetes) && kubernetes.sets.keys().all(|id| kubernetes.replicas[id] > 0)
    }
}

#[test]
fn no_step_takes_the_last_copy_of_a_partition_and_every_run_ends_as_a_fresh_create_would() {
    holdfast_test_support::simulate(RUNS, |seed| survive_chaos::<Cluster>(seed, None));
}

#[test]
fn a_planner_that_is_careless_of_copies_is_caught() {
    let controls = [Sabotage::IgnoreMigrations, Sabotage::TrustEachNode, Sabotage::IgnoreRacks, Sabotage::SkipLiveRead];
    assert_caught::<Cluster>(&controls.map(|sabotage| (sabotage, "stopped the last copy of a partition")));
}

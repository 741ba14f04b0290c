//! Peers under random edits, evictions and delays. The revision `X` never starts, and `A3` takes a new server.

use super::super::forecast::apply;
use super::*;

struct Simulation {
    world: World,
    random: fastrand::Rng,
    /// Ticks until the partitions are in place.
    migrating: u8,
}

fn is_running(member: &Member) -> bool {
    member.is_healthy() || member.is(Health::Recovering)
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let peers = Some(Batches { restarts: random.usize(1..3), removals: random.usize(1..3) });
        let rack = |index| {
            let id = GroupId { cluster: 0, group: index };
            let mut rack = Group { id, peers, ..group("A1", 2, "A1 A1") };
            rack.members.iter_mut().for_each(|member| member.id.group = id);
            rack
        };
        let world = World { groups: (0..random.u16(1..4)).map(rack).collect(), ..world(group("A1", 0, "")) };
        Self { world, random, migrating: 0 }
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.world.groups.iter().flat_map(|group| &group.members)
    }

    fn edit(&mut self, targets: &[&str]) {
        let target = revision(self.random.choice(targets).unwrap());
        for (index, group) in self.world.groups.iter_mut().enumerate() {
            group.set.iter_mut().for_each(|set| set.fresh = set.template == target);
            (group.target, group.replicas) = (target.clone(), self.random.u32(u32::from(index == 0)..5));
        }
    }

    fn tick(&mut self) {
        self.migrating = self.migrating.saturating_sub(1);
        for group in &mut self.world.groups {
            let set = group.set.as_mut().unwrap();
            set.synced = true;
            for pod in group.members.iter_mut().flat_map(|member| &mut member.pod) {
                let (own, target) = (&pod.revision, &group.target);
                let is_static = [own, target].iter().any(|it| it.config == revision("A3").config);
                (pod.cannot_reload, pod.reusable) = (own.config != target.config && is_static, own.pod == target.pod);
            }
            for member in group.members.iter_mut().filter(|_| self.random.bool()) {
                let Some(pod) = &mut member.pod else {
                    member.pod =
                        Some(Pod { revision: set.template.clone(), health: Health::Pending, ..Pod::default() });
                    continue;
                };
                match pod.health {
                    Health::Stopping => member.pod = None,
                    Health::Pending if pod.revision.pod == "X" => pod.health = Health::Failing,
                    Health::Pending => (pod.health, pod.initialized, member.counted) = (Health::Recovering, true, true),
                    _ => {}
                }
            }
        }
        if !self.members().all(is_running) {
            self.migrating = 3;
        }
        let health = if self.migrating == 0 { Health::Healthy } else { Health::Recovering };
        let members = self.world.groups.iter_mut().flat_map(|group| &mut group.members);
        members
            .filter(|member| is_running(member))
            .flat_map(|member| &mut member.pod)
            .for_each(|pod| pod.health = health);
    }

    /// Returns whether all is settled.
    fn reconcile(&mut self, seed: u64) -> bool {
        let wanted: Vec<_> = self.world.groups.iter().map(|group| electorate(&self.world, group)).collect();
        self.world.groups.iter_mut().zip(wanted).for_each(|(group, wanted)| group.released = wanted == group.replicas);
        let step = match next(&self.world) {
            Next::Take(step) => step,
            other => return other == Next::Settled,
        };
        let chosen = |member: &&Member| step.members.contains(&member.id);
        if matches!(step.action, Action::Restart | Action::RestartServer(_) | Action::Remove) {
            let stops_one = self.members().count() > 1 && self.members().filter(chosen).any(is_running);
            assert!(!stops_one || self.migrating == 0, "seed {seed}: {step:?} while unstable in {:?}", self.world);
            self.migrating = 3;
        }
        let before: Vec<_> = self.members().cloned().collect();
        apply(&mut self.world, &step, &|_, _| Claim::Fine);
        for member in self.world.groups.iter_mut().flat_map(|group| &mut group.members) {
            match (before.iter().find(|old| old.id == member.id), &mut member.pod) {
                (None, _) => member.counted = false,
                // The forecast takes a reload to heal its member.
                (Some(old), Some(pod)) if matches!(step.action, Action::Reload(_)) => {
                    pod.health = old.pod.as_ref().unwrap().health
                }
                _ => {}
            }
        }
        false
    }
}

#[test]
fn no_running_peer_is_stopped_while_unstable_and_a_good_edit_always_ends() {
    for seed in 0..500 {
        let mut it = Simulation::new(seed);
        for _ in 0..100 {
            match it.random.u8(0..20) {
                0 => it.edit(&["A1", "A2", "A3", "B1", "B2", "X1"]),
                1 if it.members().all(Member::is_healthy) => {
                    it.world.groups[0].members[0].pod.as_mut().unwrap().health = Health::Stopping;
                }
                _ => {}
            }
            it.tick();
            it.reconcile(seed);
        }
        it.edit(&["A1", "A3", "B2", "C1"]);
        let settled = (0..1000).any(|_| {
            it.tick();
            it.reconcile(seed)
        });
        assert!(settled, "seed {seed} waits for {:?} in {:?}", next(&it.world), it.world);
        for group in &it.world.groups {
            assert!(
                group.members.len() == group.replicas as usize && group.members.iter().all(|it| it.runs(&group.target))
            );
        }
    }
}

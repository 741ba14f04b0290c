//! A model of a manifest and its StatefulSets, in one or more clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fastrand::Rng;
use holdfast_plan::rollout::{self as plan, Action, Config, GroupId, Health, Hold, MemberId, Step, World};

use crate::cluster::{Template, is_bad};
use crate::stateful_set::{self, Set};

#[derive(Clone, Debug)]
pub struct Pod {
    pub template: Template,
    /// `Recovering` while its server runs. Only the engine can say that it is healthy.
    pub health: Health,
    /// The configuration that the server has.
    pub loaded: String,
    /// Differs for each start of a server.
    pub life: u64,
}

#[derive(Clone, Default)]
pub struct Kubernetes {
    pub template: Template,
    /// Every group that the manifest may ever have.
    pub replicas: BTreeMap<GroupId, u32>,
    pub paused: bool,
    /// The cluster whose API server does not answer.
    pub silent: Option<u16>,
    pub sets: BTreeMap<GroupId, Set>,
    pub pods: BTreeMap<MemberId, Pod>,
    /// The members on whose volumes a server has run.
    pub used: BTreeSet<MemberId>,
}

impl Kubernetes {
    /// The operator's cache may be stale, but never as to the manifest that it acts on.
    pub fn take_spec(&mut self, other: &Self) {
        (self.template, self.replicas) = (other.template.clone(), other.replicas.clone());
        (self.paused, self.silent) = (other.paused, other.silent);
    }

    pub fn members(&self) -> Vec<MemberId> {
        self.sets.iter().flat_map(|(id, set)| (0..set.replicas).map(|ordinal| id.member(ordinal))).collect()
    }

    pub fn wanted(&self) -> impl Iterator<Item = MemberId> {
        self.replicas.iter().flat_map(|(id, replicas)| (0..*replicas).map(|ordinal| id.member(ordinal)))
    }

    /// Its pod, while the server runs.
    pub fn running(&self, member: MemberId) -> Option<&Pod> {
        self.pods.get(&member).filter(|pod| pod.health == Health::Recovering)
    }

    /// `Pending` keeps the pod.
    pub fn stop(&mut self, member: MemberId, health: Health) {
        if let Some(pod) = self.pods.get_mut(&member).filter(|pod| pod.health != Health::Stopping) {
            pod.health = health;
        }
    }

    /// Lets one StatefulSet's controller or one kubelet do its next thing.
    pub fn progress(&mut self, rng: &mut Rng) {
        if rng.u8(..4) == 0 {
            return rng.choice(self.sets.keys().copied()).into_iter().for_each(|id| self.run_set_controller(id));
        }
        let Some((&member, pod)) = rng.choice(&mut self.pods) else { return };
        match pod.health {
            Health::Stopping => drop(self.pods.remove(&member)),
            Health::Recovering => {}
            _ if is_bad(&pod.template.revision) => pod.health = Health::Failing,
            _ => {
                (pod.health, pod.loaded, pod.life) =
                    (Health::Recovering, pod.template.revision.config.clone(), rng.u64(..));
                self.used.insert(member);
            }
        }
    }

    fn run_set_controller(&mut self, id: GroupId) {
        let set = self.sets.get_mut(&id).unwrap();
        set.age += 1;
        // It may still act on the template that it saw before.
        if let Some(template) = set.seen.replace(set.template.clone()) {
            for ordinal in 0..set.replicas {
                let new =
                    || Pod { template: template.clone(), health: Health::Pending, loaded: String::new(), life: 0 };
                self.pods.entry(id.member(ordinal)).or_insert_with(new);
            }
        }
        let surplus = self.pods.range_mut(id.member(set.replicas)..id.member(u32::MAX));
        surplus.for_each(|(_, pod)| pod.health = Health::Stopping);
    }

    pub fn carry_out(&mut self, step: &Step) {
        for &member in &step.members {
            if let (Action::Reload(config) | Action::RestartServer(config), Some(pod)) =
                (&step.action, self.pods.get_mut(&member))
            {
                pod.template.revision.config.clone_from(config);
            }
            match step.action {
                Action::Restart => self.stop(member, Health::Stopping),
                Action::RestartServer(_) => self.stop(member, Health::Pending),
                _ => {}
            }
        }
        let ordinals: Vec<_> = step.members.iter().map(|member| member.ordinal).collect();
        let mut set = self.sets.remove(&step.group);
        stateful_set::edit(&mut set, &step.action, &ordinals, self.template.clone(), 0);
        self.sets.extend(set.map(|set| (step.group, set)));
    }

    /// Every group, with nothing of what the servers say.
    pub fn world(&self) -> World {
        let pod = |pod: &Pod| plan::Pod {
            revision: pod.template.revision.clone(),
            health: pod.health,
            config: match pod.health == Health::Recovering && pod.loaded == pod.template.revision.config {
                true => Config::Loaded,
                false => Config::Loading,
            },
            restart_requested: pod.template.restart != self.template.restart,
            ..plan::Pod::default()
        };
        let member = |id| plan::Member { id, pod: self.pods.get(&id).map(pod), ..plan::Member::default() };
        let groups = self.replicas.iter().map(|(&id, &replicas)| {
            let set = self.sets.get(&id);
            plan::MemberSet {
                id,
                replicas,
                target: self.template.revision.clone(),
                stateful_set: set.map(|set| set.view(&self.template, 0)),
                members: (0..set.map_or(0, |set| set.replicas)).map(|ordinal| member(id.member(ordinal))).collect(),
                ..plan::MemberSet::default()
            }
        });
        World {
            sets: groups.collect(),
            budget: 1,
            hold: self.paused.then_some(Hold::Paused),
            switching_over: false,
            outside_window: false,
        }
    }

    pub fn is_as_wanted(&self) -> bool {
        self.pods.keys().copied().eq(self.wanted())
            && self
                .pods
                .values()
                .all(|pod| pod.template == self.template && pod.loaded == self.template.revision.config)
    }
}

impl fmt::Display for Kubernetes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{:?}, {:?}, silent: {:?}", self.template, self.replicas, self.silent)?;
        self.sets.iter().try_for_each(|set| writeln!(formatter, "{set:?}"))?;
        self.pods.iter().try_for_each(|pod| writeln!(formatter, "{pod:?}, used: {}", self.used.contains(pod.0)))
    }
}

//! A model of Kubernetes and the agents, in which everything takes its own time.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use holdfast_plan::rollout::{
    self as plan, Claim, Config, GroupId, Health, Hold, RebuildBlocker, Revision, Volume, World,
};

use crate::stateful_set::Set;

/// Revisions behave according to their names' first words.
pub const BAD_IMAGE: &str = "unpullable";
pub const BAD_SETTING: &str = "refused";
/// The server loads it, and then dies of it.
pub const FATAL_SETTING: &str = "fatal";
/// Nobody knew that it needs a restart until the server said so.
pub const LATE_SETTING: &str = "late";

/// For how many ticks a node must have been gone.
pub const GRACE: u32 = 150;

pub fn is_bad(revision: &Revision) -> bool {
    revision.pod.starts_with(BAD_IMAGE)
        || [BAD_SETTING, FATAL_SETTING].iter().any(|bad| revision.config.starts_with(bad))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub revision: Revision,
    pub restart: u32,
    pub agent: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub replicas: u32,
    pub template: Template,
    pub size: u32,
    pub paused: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub template: Template,
    pub health: Health,
    /// The configurations that the server started with, and has now. Absent while it is not running.
    pub server: Option<(String, String)>,
    pub refused: bool,
    /// It has been given a node.
    pub placed: bool,
    pub has_served: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub spec: Spec,
    pub set: Option<Set>,
    pub pods: BTreeMap<u32, Pod>,
    /// Requested size and capacity.
    pub claims: BTreeMap<u32, (u32, u32)>,
    pub retired: BTreeSet<u32>,
    pub cordoned: BTreeSet<u32>,
    /// Each volume is tied to its member's node.
    pub local: bool,
    /// For how long each node has been gone.
    pub gone: BTreeMap<u32, u32>,
    /// The members whose volume is new, and has no copy of the data yet.
    pub blank: BTreeSet<u32>,
    pub primary: Option<u32>,
    pub electors: BTreeSet<u32>,
    pub handover: Option<u32>,
    /// The number of wanted members in the bundle, and in the one that the primary has acted on.
    pub published: u32,
    pub honoured: u32,
}

impl Cluster {
    pub fn replicas(&self) -> u32 {
        let in_use = self.claims.keys().filter(|ordinal| !self.retired.contains(ordinal));
        let live = self.pods.iter().filter(|(_, pod)| pod.health != Health::Stopping).map(|(ordinal, _)| ordinal);
        self.set.as_ref().map_or_else(|| in_use.chain(live).max().map_or(0, |last| last + 1), |set| set.replicas)
    }

    pub fn is_healthy(&self, ordinal: u32) -> bool {
        self.pods.get(&ordinal).is_some_and(|pod| pod.health == Health::Healthy)
    }

    pub fn down(&self) -> Vec<u32> {
        (0..self.replicas()).filter(|&ordinal| !self.is_healthy(ordinal)).collect()
    }

    pub fn stop(&mut self, ordinal: u32, health: Health) {
        let Some(pod) = self.pods.get_mut(&ordinal).filter(|pod| pod.health != Health::Stopping) else { return };
        if !pod.placed && health == Health::Recovering {
            return;
        }
        (pod.health, pod.server, pod.refused) = (health, None, false);
        if self.primary == Some(ordinal) {
            self.lose_primary();
        }
    }

    /// The eviction API, under a budget of one.
    pub fn evict(&mut self, ordinal: u32) -> bool {
        let allowed = self.replicas() == 1 || self.down().is_empty();
        if allowed {
            self.stop(ordinal, Health::Stopping);
        }
        allowed
    }

    pub fn remove_node(&mut self, ordinal: u32) {
        self.gone.entry(ordinal).or_default();
        self.stop(ordinal, Health::Stopping);
    }

    fn volume(&self, ordinal: u32) -> Volume {
        match self.gone.get(&ordinal) {
            Some(&age) if age > GRACE => Volume::Lost,
            Some(_) => Volume::Missing(RebuildBlocker::Grace),
            None if self.local && self.cordoned.contains(&ordinal) => Volume::Cordoned,
            None => Volume::Reachable,
        }
    }

    fn lose_primary(&mut self) {
        self.primary = None;
        let healthy = self.pods.values_mut().filter(|pod| pod.health == Health::Healthy);
        healthy.for_each(|pod| pod.health = Health::Recovering);
    }

    /// Lets one randomly chosen controller or agent do its next thing.
    pub fn progress(&mut self, rng: &mut Rng) {
        self.gone.values_mut().for_each(|age| *age += 1);
        match rng.u8(..8) {
            0 | 1 => self.run_set_controller(),
            2 => self.run_election(rng),
            3 => self.claims.values_mut().for_each(|(requested, capacity)| *capacity = *requested),
            _ => rng.choice(self.pods.keys().copied()).into_iter().for_each(|ordinal| self.run_pod(ordinal)),
        }
    }

    fn run_set_controller(&mut self) {
        self.set.take_if(|set| set.deleting);
        let Some(set) = &mut self.set else { return };
        let (replicas, size) = (set.replicas, set.size);
        // It may still act on the template that it saw before.
        if let Some(template) = set.seen.replace(set.template.clone()) {
            for ordinal in 0..replicas {
                let pod = Pod { template: template.clone(), health: Health::Pending, ..Pod::default() };
                self.pods.entry(ordinal).or_insert(pod);
                self.claims.entry(ordinal).or_insert((size, size));
            }
        }
        set.age += 1;
        self.retired = self.claims.keys().copied().filter(|&ordinal| ordinal >= replicas).collect();
        self.retired.clone().into_iter().for_each(|ordinal| self.stop(ordinal, Health::Stopping));
    }

    fn run_pod(&mut self, ordinal: u32) {
        let (serving, has_node) = (self.primary.is_some(), self.volume(ordinal) == Volume::Reachable);
        let Some(pod) = self.pods.get_mut(&ordinal) else { return };
        pod.placed |= has_node;
        let Revision { pod: image, config } = &pod.template.revision;
        match (pod.health, &mut pod.server) {
            (Health::Stopping, _) => drop(self.pods.remove(&ordinal)),
            _ if !pod.placed || image.starts_with(BAD_IMAGE) => pod.health = Health::Failing,
            (Health::Pending, _) => pod.health = Health::Recovering,
            (_, None) if is_bad(&pod.template.revision) => pod.health = Health::Failing,
            (_, None) => (pod.health, pod.server) = (Health::Recovering, Some((config.clone(), config.clone()))),
            _ if config.starts_with(FATAL_SETTING) => self.stop(ordinal, Health::Failing),
            (_, Some((_, loaded))) => {
                pod.refused = config.starts_with(BAD_SETTING);
                if !pod.refused {
                    loaded.clone_from(config);
                }
                if serving {
                    (pod.health, pod.has_served) = (Health::Healthy, true);
                    self.blank.remove(&ordinal);
                    self.electors.extend((ordinal < self.honoured).then_some(ordinal));
                }
            }
        }
    }

    fn run_election(&mut self, rng: &mut Rng) {
        if let Some(primary) = self.primary {
            match self.handover {
                Some(to) if self.is_healthy(to) => {
                    self.electors.insert(to);
                    self.stop(primary, Health::Recovering);
                }
                _ => self.update_electors(primary),
            }
            return;
        }
        let voters = if self.electors.is_empty() { (0..self.published).collect() } else { self.electors.clone() };
        let runs = |ordinal: &&u32| self.pods.get(ordinal).is_some_and(|pod| pod.server.is_some());
        let running: Vec<u32> = voters.iter().filter(runs).copied().collect();
        // A clean stop needs no vote.
        let successor = self.handover.filter(|to| running.contains(to));
        if successor.is_some() || running.len() * 2 > voters.len() {
            let candidates: Vec<_> = running.into_iter().filter(|ordinal| !self.blank.contains(ordinal)).collect();
            (self.primary, self.handover) = (successor.or(rng.choice(candidates)), None);
            self.electors.extend(self.primary);
        }
    }

    fn update_electors(&mut self, primary: u32) {
        (self.handover, self.honoured) = (None, self.published);
        self.electors.retain(|&ordinal| ordinal < self.published || ordinal == primary);
        let joined: Vec<_> = (0..self.published).filter(|&ordinal| self.is_healthy(ordinal)).collect();
        self.electors.extend(joined);
    }

    /// What an operator would see at this instant.
    pub fn world(&self) -> World {
        let (id, wanted) = (GroupId::default(), &self.spec.template);
        let member = |ordinal| plan::Member {
            id: id.member(ordinal),
            pod: self.pods.get(&ordinal).map(|pod| plan::Pod {
                revision: pod.template.revision.clone(),
                health: pod.health,
                config: pod.config(),
                primary: self.primary == Some(ordinal),
                initialized: pod.has_served,
                cordoned: self.cordoned.contains(&ordinal) && (pod.placed || !self.local),
                restart_requested: pod.template.restart != wanted.restart,
                ..plan::Pod::default()
            }),
            claim: match self.claims.get(&ordinal) {
                Some(&(requested, _)) if requested < self.spec.size => Claim::Small,
                Some(&(requested, capacity)) if capacity < requested => Claim::Growing,
                _ => Claim::Fine,
            },
            volume: self.volume(ordinal),
            counted: self.primary.is_none() || self.electors.contains(&ordinal),
        };
        let set = self.set.as_ref().map(|set| set.view(wanted, self.spec.size));
        let group = plan::MemberSet {
            id,
            replicas: self.spec.replicas,
            target: wanted.revision.clone(),
            stateful_set: set,
            members: (0..self.replicas()).map(member).collect(),
            released: self.primary.is_some() && [self.published, self.honoured] == [self.spec.replicas; 2],
            ..plan::MemberSet::default()
        };
        let hold = self.spec.paused.then_some(Hold::Paused);
        World { sets: vec![group], budget: 1, hold, switching_over: self.handover.is_some(), outside_window: false }
    }
}

impl Pod {
    pub fn config(&self) -> Config {
        match &self.server {
            _ if self.refused => Config::Refused,
            Some((booted, loaded)) if *loaded == self.template.revision.config => {
                let late = |config: &String| config.starts_with(LATE_SETTING);
                if booted != loaded && (late(booted) || late(loaded)) { Config::NeedsRestart } else { Config::Loaded }
            }
            _ => Config::Loading,
        }
    }
}

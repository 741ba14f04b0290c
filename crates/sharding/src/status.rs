//! Builds a configuration's status.

use std::collections::BTreeMap;

use holdfast_runtime::Conditions;
use jiff::Timestamp;

use crate::api::{Allocation, ShardStatus, Status};
use crate::placement::{Index, ShardState};
use crate::problem::Problem;
use crate::reason;

// Condition types.
pub const INVALID_SPEC: &str = "InvalidSpec";
pub const CONTROLLER_UNAVAILABLE: &str = "ControllerUnavailable";
pub const RESOURCE_UNAVAILABLE: &str = "ResourceUnavailable";
pub const KEY_MISSING: &str = "KeyMissing";
pub const WRITE_FAILED: &str = "WriteFailed";
const NO_LIVE_OWNER: &str = "NoLiveOwner";

#[derive(Default)]
pub struct Report {
    pub controllers: Vec<Allocation>,
    pub shards: Vec<ShardState>,
    pub by_owner: BTreeMap<Option<Index>, u32>,
    pub moving: u32,
    /// Whether the first listings are still coming in.
    pub loading: bool,
    /// Each with the type of its condition.
    pub problems: Vec<(&'static str, Problem)>,
}

impl Report {
    pub fn status(self, previous: &Status, generation: i64, now: Timestamp) -> Status {
        let Self { by_owner, moving, .. } = self;
        let shard = |(index, state): (Index, &ShardState)| ShardStatus {
            index: index.into(),
            live: *state == ShardState::Live,
            objects: by_owner.get(&Some(index)).copied().unwrap_or_default(),
        };
        let shards: Vec<_> = (0..).zip(&self.shards).map(shard).collect();
        let owned: u32 = shards.iter().filter(|shard| shard.live).map(|shard| shard.objects).sum();
        let unowned = by_owner.values().sum::<u32>() - owned;
        let orphans = format!(
            "objects whose label names no live shard: {unowned}; `kubectl holdfast shards` shows which shards are down"
        );
        let (phase, reason, message) = match self.problems.first() {
            Some((_, problem)) => ("Failed", problem.reason, problem.message.clone()),
            None if self.loading => ("Pending", reason::LISTING, "the objects are being listed".into()),
            None if unowned > 0 => ("Pending", reason::NO_LIVE_OWNER, orphans.clone()),
            None if moving > 0 => {
                ("Pending", reason::MOVING, format!("objects on their way to another shard: {moving}"))
            }
            None => ("Current", reason::SETTLED, "every object is with its shard".into()),
        };
        let mut conditions = Conditions::new(&previous.conditions, Some(generation), now);
        for (kind, during) in [("Ready", "Current"), ("Reconciling", "Pending"), ("Stalled", "Failed")] {
            conditions.set(kind, phase == during, reason, &message);
        }
        for kind in [INVALID_SPEC, CONTROLLER_UNAVAILABLE, RESOURCE_UNAVAILABLE, KEY_MISSING, WRITE_FAILED] {
            let problems: Vec<_> = self.problems.iter().filter(|it| it.0 == kind).map(|(_, problem)| problem).collect();
            if let Some(first) = problems.first() {
                let messages: Vec<_> = problems.iter().map(|problem| &*problem.message).collect();
                conditions.set(kind, true, first.reason, &messages.join(". "));
            }
        }
        if unowned > 0 {
            conditions.set(NO_LIVE_OWNER, true, reason::NO_LIVE_OWNER, &orphans);
        }
        Status {
            observed_generation: generation,
            phase: phase.into(),
            controllers: self.controllers,
            shards,
            moving,
            unowned,
            conditions: conditions.finish(),
        }
    }
}

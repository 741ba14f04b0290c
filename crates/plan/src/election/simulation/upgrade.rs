//! Major upgrades: the real planner and elector, with a fault or a revert at every step.

use std::collections::BTreeSet;
use std::time::Duration;

use super::faults::{come_to_rest, inject, repair};
use super::member::{Data, Process, Server};
use super::scenarios::at_rest;
use super::world::{API, MAX_MEMBERS, Message, STEP, Violation, World};
use crate::election::*;
use crate::upgrade::{Order, Rehearsal, View};

const ORDER: Order = Order { id: 1, major: 18, may_begin: true };

impl Process {
    pub fn plan_upgrade(
        &mut self,
        now: Moment,
        order: Option<Order>,
        replicas: u32,
        ready: &BTreeSet<Id>,
    ) -> Option<HandOver> {
        let (elector, rehearsal) = (&self.elector, &self.rehearsal);
        let order =
            order.filter(|_| self.hand_over.is_none() && elector.record().is_some_and(|it| it.upgraded.is_none()));
        let view = View {
            now,
            order,
            elector,
            replicas,
            rehearsal: *rehearsal,
            ready,
            is_checkpointed: true,
            is_drained: true,
        };
        let effects = self.upgrader.advance(&view);
        if effects.rehearse_after.is_some() {
            self.rehearsal = Some(Rehearsal { began: now, took: Duration::ZERO, has_passed: true });
        }
        effects.hand_over
    }
}

impl World {
    pub fn in_touch_with(&self, id: Id) -> BTreeSet<Id> {
        let process = self.members[id as usize].process.as_ref().filter(|_| self.upgrade.is_some());
        process.map(|process| process.elector.member_states().into_keys().collect()).unwrap_or_default()
    }

    /// The primary upgrades a copy of its data. Each standby takes that, if it has the same log.
    pub fn stage(&mut self, id: Id) {
        let (identity, member) = (self.fresh(), &mut self.members[id as usize]);
        let Some(process) = member.process.as_mut().filter(|process| process.pause.is_none()) else { return };
        if process.elector.adopts_staged() && member.staged.is_some() {
            (member.data, process.server, process.settled) = (member.staged.take(), Server::Detached, None);
            return;
        }
        if !process.stages || !matches!(process.server, Server::Detached) {
            return;
        }
        let Some(old) = member.data.clone() else { return };
        if self.rng.u8(..4) == 0 {
            member.staged.get_or_insert(Data { identity, ..old.clone() });
        }
        let new = member.staged.clone();
        for other in (0..MAX_MEMBERS).filter(|other| !self.cut.contains(&(id, *other))) {
            let standby = &mut self.members[other as usize];
            let follows = standby
                .running()
                .is_some_and(|it| matches!(it.server, Server::Standby { primary, .. } if primary == id));
            if follows && standby.data.as_ref().is_some_and(|data| data.is_prefix_of(&old)) && self.rng.u8(..3) == 0 {
                (standby.data, standby.staged) = (Some(old.clone()), new.clone());
            }
        }
    }

    fn is_upgraded(&self) -> bool {
        self.lease.as_ref().is_some_and(|record| record.upgraded.is_some())
    }
}

/// Says whether it ended on the new version.
fn run(seed: u64, disabled: Option<Safeguard>) -> Result<bool, Violation> {
    let replicas = seed as Id % 3 + 1;
    let mut world = World::new(seed, Intent { replicas, acks: 1, adaptive: true, ..Intent::default() }, disabled);
    repair(&mut world);
    world.run(Duration::from_secs(12))?;
    let primary = world.primary().expect("a primary");
    world.slowness = Duration::from_millis([0, 0, 1500][world.rng.usize(..3)]);
    world.upgrade = Some(ORDER);
    // An undisturbed upgrade takes about twenty steps.
    let steps = world.rng.u32(..30);
    world.run(STEP * steps)?;
    let victim = if world.rng.bool() { primary } else { world.rng.u32(..replicas) };
    match world.rng.u8(..5) {
        0 => world.start(victim),
        1 => world.members[victim as usize].process = None,
        2 => world.cut.extend((0..=API).flat_map(|other| [(victim, other), (other, victim)])),
        3 => world.upgrade = None,
        _ => inject(&mut world, false, false),
    }
    for _ in 0..world.rng.u8(..4) {
        let gap = Duration::from_millis(world.rng.u64(..8000));
        world.run(gap)?;
        inject(&mut world, false, false);
    }
    world.run(Duration::from_secs(10))?;
    world.upgrade = None;
    come_to_rest(&mut world, false)?;
    // Every member streams by now, so all have the record's version.
    Ok(world.is_upgraded())
}

#[test]
fn an_upgrade_ends_on_one_version_with_every_commit_whatever_interrupts_it() {
    let mut upgraded = 0;
    let runs = holdfast_test_support::simulate(600, |seed| {
        run(seed, None).map(|is_upgraded| upgraded += u64::from(is_upgraded)).map_err(|fault| format!("{fault:?}"))
    });
    assert!(
        (runs / 10..runs - runs / 20).contains(&upgraded),
        "{upgraded} of {runs} finished, so the faults miss a side"
    );
}

#[test]
fn an_undisturbed_upgrade_keeps_its_primary_and_its_synchronous_standbys() {
    let mut world = at_rest(Intent { replicas: 3, acks: 1, ..Intent::default() }, None);
    let roster = world.lease.as_ref().unwrap().roster.clone();
    world.upgrade = Some(ORDER);
    world.run(Duration::from_secs(3)).unwrap();
    assert!(world.is_upgraded());
    assert_eq!((world.primary(), &world.lease.as_ref().unwrap().roster), (Some(0), &roster));
}

#[test]
fn a_stale_copy_loses_commits_and_an_early_swap_strands_the_data() {
    let is_lost: fn(&Violation) -> bool = |harm| *harm == Violation::LostCommit;
    let is_stuck: fn(&Violation) -> bool = |harm| matches!(harm, Violation::Restless(_));
    for (safeguard, is_harm) in [(Safeguard::DiscardOnStart, is_lost), (Safeguard::RecordBeforeSwap, is_stuck)] {
        let found = (0..1000).find(|seed| run(*seed, Some(safeguard)).is_err_and(|harm| is_harm(&harm)));
        println!("{safeguard:?}: seed {found:?}");
        assert!(found.is_some(), "no schedule misses {safeguard:?}");
    }
}

#[test]
fn a_point_of_no_return_that_reaches_the_lease_late_cannot_overtake_a_revert() {
    let is_upgrade = |message: &Message| matches!(message, Message::Call { call: LeaseCall::Swap { record, .. }, .. } if record.upgraded.is_some());
    for (safeguard, is_admitted) in [(None, false), (Some(Safeguard::ElectionToGoBack), true)] {
        let mut world = at_rest(Intent { replicas: 1, ..Intent::default() }, safeguard);
        world.upgrade = Some(ORDER);
        let late = (0..100).find_map(|_| {
            world.run(STEP).unwrap();
            world.in_flight.extract_if(.., |(.., message)| is_upgrade(message)).next()
        });
        world.upgrade = None;
        world.run(Duration::from_secs(10)).unwrap();
        assert_eq!(world.primary(), Some(0));
        world.in_flight.push(late.unwrap());
        world.run(STEP).unwrap();
        assert_eq!(world.is_upgraded(), is_admitted);
        world.start(0);
        assert_eq!(come_to_rest(&mut world, false).is_ok(), !is_admitted);
    }
}

//! A random schedule of faults and edits, and the calm after it.

use std::time::Duration;

use super::member::{Member, Pause, Server};
use super::world::{API, MAX_MEMBERS, Violation, World};
use crate::election::*;

const FAULTS_PER_RUN: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modes {
    /// Synchronous and asynchronous, starting with 1 to 5 members.
    Explicit,
    /// The default mode, starting with 2 to 5 members. An edit may make it synchronous for a while.
    Default,
}

/// Runs one seed, and returns how many elections it saw.
pub fn run(seed: u64, modes: Modes, disabled: Option<Safeguard>) -> Result<u64, Violation> {
    let adaptive = modes == Modes::Default;
    let replicas = if adaptive { seed as Id % (MAX_MEMBERS - 1) + 2 } else { seed as Id % MAX_MEMBERS + 1 };
    let mut world = World::new(seed, Intent { replicas, acks: 1, adaptive, ..Intent::default() }, disabled);
    if !adaptive {
        edit(&mut world, replicas);
    }
    if world.rng.u8(..4) == 0 {
        world.members.iter_mut().for_each(|member| member.has_fixed_timeout = world.rng.bool());
    }
    let may_lose_volumes = world.rng.u8(..3) == 0;
    let may_edit = world.rng.bool();
    repair(&mut world);
    for _ in 0..FAULTS_PER_RUN {
        // Short gaps put faults in the middle of an election, and long ones let it finish.
        let longest = if world.rng.u8(..3) == 0 { 400 } else { 11_000 };
        let gap = Duration::from_millis(world.rng.u64(..longest));
        world.run(gap)?;
        inject(&mut world, may_lose_volumes, may_edit);
    }
    come_to_rest(&mut world, may_lose_volumes)?;
    Ok(world.lease.map_or(0, |record| record.history.len() as u64))
}

pub fn inject(world: &mut World, may_lose_volumes: bool, may_edit: bool) {
    let any = world.rng.u32(..MAX_MEMBERS);
    let id = world.primary().filter(|_| world.rng.bool()).unwrap_or(any);
    let member = &mut world.members[id as usize];
    match (world.rng.u8(..24), &mut member.process) {
        (0 | 1, _) => member.process = None,
        (2, Some(_)) => world.start(id),
        (3, Some(process)) => process.pause = process.pause.or(Some(Pause::Agent)),
        (4, Some(process)) => process.pause = Some(Pause::WholePod),
        (5, Some(process)) => {
            let intent = [HandOver::To(Some(any)), HandOver::To(None), HandOver::Leaving];
            process.hand_over = world.rng.choice(intent);
            process.fit &= process.hand_over != Some(HandOver::Leaving);
        }
        (6, Some(process)) => (process.fit, process.server) = (false, Server::Detached),
        (7, _) => world.cut.extend((0..=API).flat_map(|other| [(id, other), (other, id)])),
        (8, _) => world.cut.extend((0..API).flat_map(|other| [(id, other), (other, id)])),
        (9 | 10, _) => {
            let links = (0..=API).flat_map(|from| (0..=API).map(move |to| (from, to)));
            world.cut = links.filter(|_| world.rng.u8(..5) == 0).collect();
        }
        (11, _) => world.cut.extend((0..API).map(|other| (other, API))),
        (12, _) => world.slowness = Duration::from_millis(world.rng.u64(..8000)),
        (13, _) if may_lose_volumes => {
            *member = Member::blank(world.rng.u64(..), member.rate);
            world.start(id);
        }
        (13, _) if world.rng.u8(..3) == 0 => {
            world.lease = None;
            let processes = world.members.iter_mut().filter_map(|member| member.process.as_mut());
            processes.for_each(|process| process.elector.doubt_lease());
        }
        (14 | 15, _) if may_edit => {
            let replicas = world.rng.u32(1..=MAX_MEMBERS);
            edit(world, replicas);
            scale(world);
        }
        (16 | 17, _) => {
            let processes = world.members.iter_mut().filter_map(|member| member.process.as_mut());
            processes.for_each(|process| process.stalled = world.rng.u8(..4) != 0);
        }
        (18, _) => {
            let doomed = world.primary().into_iter().chain([any]);
            doomed.for_each(|id| world.members[id as usize].process = None);
        }
        _ => repair(world),
    }
}

fn edit(world: &mut World, replicas: u32) {
    let acks = if world.rng.u8(..4) == 0 || replicas == 1 { 0 } else { world.rng.u32(1..replicas) };
    let limited = world.rng.u8(..4) == 0;
    let preferred = (0..replicas).filter(|_| limited && world.rng.bool()).collect();
    world.intent = match world.lossless && (acks == 0 || world.rng.bool()) {
        true => Intent { replicas, acks: 1, adaptive: true, ..Intent::default() },
        false => Intent { replicas, acks, preferred, ..Intent::default() },
    };
    let timeout = Duration::from_secs([3, 3, 6, 9][world.rng.usize(..4)]);
    world.intent.timing = Timing::new(timeout, Duration::from_millis(world.rng.u64(300..1200)));
}

/// As the operator does: a member goes only when no record counts it.
fn scale(world: &mut World) {
    let records = world.members.iter().filter_map(|member| member.durable.record.as_ref()).chain(&world.lease);
    let counted = records.max_by_key(|record| (record.epoch, record.serial)).map(Record::members);
    for id in 0..MAX_MEMBERS {
        if id >= world.intent.replicas && counted.as_ref().is_some_and(|counted| !counted.contains(&id)) {
            world.members[id as usize].process = None;
        } else if world.members[id as usize].process.is_none() && (id < world.intent.replicas || counted.is_some()) {
            world.start(id);
        }
    }
}

pub fn repair(world: &mut World) {
    world.cut.clear();
    world.slowness = Duration::ZERO;
    for process in world.members.iter_mut().filter_map(|member| member.process.as_mut()) {
        process.thawing |= process.pause.take() == Some(Pause::WholePod);
        (process.fit, process.stalled, process.hand_over, process.force) = (true, false, None, false);
    }
    scale(world);
}

pub fn come_to_rest(world: &mut World, lost_volumes: bool) -> Result<(), Violation> {
    for _ in 0..3 {
        repair(world);
        world.run(Duration::from_secs(12))?;
    }
    if lost_volumes && world.primary().is_none() {
        let running = world.members.iter_mut().filter(|member| member.process.is_some());
        let best = running.max_by_key(|member| member.data.as_ref().map(|data| data.position()));
        if let Some(process) = best.and_then(|member| member.process.as_mut()) {
            (process.force, world.forced) = (true, true);
        }
        world.run(Duration::from_secs(20))?;
        repair(world);
    }
    // The operator moves the primary off a member that is to go.
    if let Some(id) = world.primary().filter(|id| *id >= world.intent.replicas)
        && let Some(process) = &mut world.members[id as usize].process
    {
        process.hand_over = Some(HandOver::To(None));
    }
    for _ in 0..2 {
        world.run(Duration::from_secs(8))?;
        repair(world);
    }
    let calls = world.lease_calls;
    world.run(Duration::from_secs(5))?;
    let streaming = world
        .members
        .iter()
        .filter_map(|member| member.local(world.time))
        .filter(|local| local.streaming.is_some())
        .count();
    let as_ordered = world.lease.as_ref().is_some_and(|record| {
        record.members() == (0..world.intent.replicas).collect()
            && record.roster.acks == world.intent.acks.min(world.intent.replicas - 1)
            && record.former.is_empty()
            && record.lagging.is_empty()
    });
    if world.primary().is_some()
        && as_ordered
        && streaming + 1 == world.intent.replicas as usize
        && world.lease_calls == calls
    {
        return Ok(());
    }
    let processes = world.members.iter().map(|member| member.process.as_ref());
    let states: Vec<_> = processes.map(|it| it.map(|it| (it.elector.duty(), it.elector.waits_for()))).collect();
    Err(Violation::Restless(format!("{:?}\n{:?}\n{states:?}", world.intent, world.lease)))
}

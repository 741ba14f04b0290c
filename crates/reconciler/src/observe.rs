//! Turns pods, reports and claims into what the planner and the status need.

mod cluster_state;
mod health;
pub(crate) mod member;
pub(crate) mod nodes;
mod observed;
mod peers;
pub(crate) mod planned;
mod pod_events;
mod primary;
mod restarts;
pub(crate) mod snapshot;
#[cfg(test)]
mod tests;
pub(crate) mod views;
pub(crate) mod watches;

use holdfast_plan::rollout::{self as plan, Hold, World};
use jiff::Timestamp;

pub use self::cluster_state::ClusterState;
pub use self::member::Member;
pub use self::nodes::{NodeView, dead_node_remedy};
pub use self::observed::{Observed, SetSize};
pub use self::snapshot::Children;
pub use self::views::{ClaimView, PodView, SetView, is_cordoned};
use crate::member_set::MemberSet;
use crate::set_spec::Topology;

/// `sets` are those of one replication group or workload, so there is at least one.
pub fn observe(sets: &[MemberSet], now: Timestamp) -> Observed {
    let spec = &sets[0].spec;
    let mut members: Vec<_> = sets.iter().flat_map(member::members).collect();
    let mut primary_witness = None;
    match spec.topology {
        Topology::Primary => primary_witness = primary::assess(&mut members, now),
        Topology::Peers(_) => peers::assess(&mut members, sets, now),
        Topology::Stateless => health::assess_stateless(&mut members, now),
    }

    let report = primary_witness.as_deref().and_then(PodView::live_report);
    let lacks_primary = members.iter().all(|member| !member.primary);
    let is_refused = sets.iter().any(|set| set.spec.is_refused());
    let awaits_turn = spec.part.as_ref().is_some_and(|part| part.awaits_turn);
    let holds = [(spec.annotations.paused, Hold::Paused), (is_refused, Hold::Refused), (awaits_turn, Hold::Turn)];
    let world = World {
        sets: sets.iter().map(|set| planned::set(set, &members, report, now)).collect(),
        budget: 1,
        hold: holds.into_iter().find_map(|(applies, hold)| applies.then_some(hold)),
        outside_window: spec.upkeep.deferral.is_some(),
        switching_over: members.iter().any(|it| (it.primary || lacks_primary) && it.is_switching_over(now)),
    };

    let stateful_sets = || world.sets.iter().flat_map(|set| &set.stateful_set);
    let revisions = (sets.iter().flat_map(|set| &set.children.pods).map(|pod| &pod.revision))
        .chain(stateful_sets().flat_map(|it| it.good.iter().chain([&it.template])))
        .chain(world.sets.iter().map(|set| &set.target));
    let pods = members.iter().filter_map(|member| member.pod.as_deref());
    let outdated = pods.filter(|pod| spec.has_agent() && pod.agent_image.as_ref() != Some(&spec.agent_image));
    Observed {
        sizes: sets.iter().zip(&world.sets).map(|(set, planned)| set_size(set, planned, &world)).collect(),
        configs_in_use: revisions.map(|revision| revision.config.clone()).filter(|name| !name.is_empty()).collect(),
        size: world.sets.iter().map(size).sum(),
        outdated_agents: outdated.map(|pod| pod.name.clone()).collect(),
        proved: stateful_sets().any(|stateful_set| stateful_set.good.is_some()),
        members,
        primary_witness,
        volume_locations: sets.iter().flat_map(|set| set.children.volume_locations.clone()).collect(),
        world,
    }
}

fn set_size(MemberSet { spec, children, .. }: &MemberSet, planned: &plan::MemberSet, world: &World) -> SetSize {
    // A pod that was scaled away still needs its RBAC while it stops.
    let last_pod = children.pods.iter().filter_map(|pod| views::ordinal(&pod.name, &spec.name)).max();
    SetSize {
        set: spec.name.clone(),
        first_number: spec.first_number,
        wanted: plan::wanted_count(world, planned),
        span: size(planned).max(last_pod.map_or(0, |last| last + 1)),
    }
}

fn size(set: &plan::MemberSet) -> u32 {
    set.replicas.max(set.members.len() as u32)
}

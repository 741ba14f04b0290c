//! Turns pods, reports and claims into what the planner and the status need.

mod group;
mod health;
mod loss;
mod observed;
mod peers;
mod restarts;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use holdfast_plan::rollout::{self as plan, Health, Hold, World};
use holdfast_protocol::{Action, Outcome, Report, Role};
use jiff::Timestamp;

pub(crate) use self::group::claim_need;
use self::group::group;
use self::health::health;
pub use self::observed::{Extent, Member, Observed};
use crate::{Children, Cluster, Desired, Part, PodView};

/// Starts the ids of our own requests. The time of asking follows.
pub(crate) const REQUEST_PREFIX: &str = "rollout-";

/// `parts` is never empty.
pub fn observe(parts: &[Part], now: Timestamp) -> Observed {
    let mut members: Vec<_> = parts.iter().flat_map(members).collect();
    let claimant = spokesman(&members);
    let loss = claimant.as_deref().and_then(|claimant| loss::witnessed(claimant, &members));
    let spokesman = claimant.clone().filter(|_| loss.is_none());
    let said = spokesman.as_deref().and_then(live_report);
    let primary = members.iter().find(|member| member.pod.is_some() && member.pod == spokesman);
    let primary =
        primary.zip(said).and_then(|(it, said)| if said.role == Role::Primary { Some(it.number) } else { said.leader });
    for member in &mut members {
        member.primary = primary == Some(member.number);
        let streams = said.is_some_and(|said| said.streaming.contains(&member.number));
        if member.unseen {
            member.health = Some(if member.primary || streams { Health::Healthy } else { Health::Lost });
        }
        let Some(pod) = member.pod.clone() else { continue };
        let follows = live_report(&pod).is_some_and(|report| matches!(report.role, Role::Standby | Role::Arbiter));
        let speaks = Some(&pod) == spokesman.as_ref();
        let (health, problem) = health(&pod, speaks || follows && streams, now);
        let loss = loss.clone().filter(|_| Some(&pod) == claimant.as_ref());
        (member.health, member.problem) = (Some(health), problem.or(loss));
    }

    if parts[0].desired.peers.is_some() {
        peers::judge(&mut members, parts, now);
    }

    let groups: Vec<_> = parts.iter().map(|part| group(part, &members, said, now)).collect();
    let sets = groups.iter().flat_map(|group| &group.set);
    let revisions = (parts.iter().flat_map(|part| &part.children.pods).map(|pod| &pod.revision))
        .chain(sets.clone().flat_map(|set| set.good.iter().chain([&set.template])))
        .chain(groups.iter().map(|group| &group.target));
    let configs_in_use = revisions.map(|revision| revision.config.clone()).filter(|name| !name.is_empty()).collect();
    let proved = sets.into_iter().any(|set| set.good.is_some());
    let Desired { agent_image, marks, .. } = &parts[0].desired;
    let pods = members.iter().filter_map(|member| member.pod.as_deref());
    let outdated = pods.filter(|pod| pod.agent_image.as_ref() != Some(agent_image));
    let handing_over =
        members.iter().any(|member| (member.primary || primary.is_none()) && is_handing_over(member, now));
    let refused = parts.iter().any(|part| part.desired.is_refused());
    let hold = marks.paused.then_some(Hold::Paused).or(refused.then_some(Hold::Refused));
    let world = World { groups, budget: 1, hold, handing_over };
    let size = |group: &plan::Group| group.replicas.max(group.members.len() as u32);
    let extents = parts.iter().zip(&world.groups).map(|(Part { desired, children, .. }, group)| {
        // A pod that was scaled away still needs its rights while it stops.
        let last_pod = children.pods.iter().filter_map(|pod| ordinal(&pod.name, &desired.name)).max();
        Extent {
            set: desired.name.clone(),
            first_number: desired.first_number,
            wanted: plan::electorate(&world, group),
            span: size(group).max(last_pod.map_or(0, |last| last + 1)),
        }
    });
    Observed {
        extents: extents.collect(),
        configs_in_use,
        size: world.groups.iter().map(size).sum(),
        outdated_agents: outdated.map(|pod| pod.name.clone()).collect(),
        proved,
        members,
        spokesman,
        homes: parts.iter().flat_map(|part| part.children.homes.clone()).collect(),
        world,
    }
}

/// Their roles and health are left blank.
fn members(Part { desired, children, cluster }: &Part) -> impl Iterator<Item = Member> {
    let count = match (cluster, &children.set) {
        (Cluster::Silent { members, .. }, _) => *members,
        (_, Some(set)) => set.replicas,
        (_, None) => members_without_set(desired, children),
    };
    (0..count).map(move |ordinal| {
        let name = format!("{}-{ordinal}", desired.name);
        let suffix = format!("-{name}");
        Member {
            id: desired.group.member(ordinal),
            number: desired.first_number + ordinal,
            unseen: matches!(cluster, Cluster::Silent { .. }),
            pod: children.pods.iter().find(|pod| pod.name == name).cloned(),
            claims: children.claims.iter().filter(|claim| claim.name.ends_with(&suffix)).cloned().collect(),
            name,
            ..Member::default()
        }
    })
}

/// The running claimant of the newest epoch, or a ready standby that follows a primary which we cannot see.
fn spokesman(members: &[Member]) -> Option<Arc<PodView>> {
    let is_unseen = |number: u32| members.iter().any(|member| member.unseen && member.number == number);
    let reports = members.iter().filter_map(|member| Some((member.pod.as_ref()?, member.report()?)));
    let informed = reports
        .filter(|(pod, report)| report.role == Role::Primary || pod.ready && report.leader.is_some_and(is_unseen));
    informed.max_by_key(|(_, report)| report.epoch).map(|(pod, _)| pod.clone())
}

/// Up to the last ordinal that has a pod or a claim in use.
fn members_without_set(desired: &Desired, children: &Children) -> u32 {
    let pods = children.pods.iter().filter(|pod| pod.gone_by.is_none()).map(|pod| &pod.name);
    let claims = children.claims.iter().filter(|claim| claim.bound && !claim.retired && !claim.deleting);
    let ordinals = pods.chain(claims.map(|claim| &claim.name)).filter_map(|name| ordinal(name, &desired.name));
    ordinals.max().map_or(0, |last| last + 1)
}

/// The ordinal in the name of a member's pod or claim. Names are anybody's to choose, so huge ones do not count.
pub(crate) fn ordinal(name: &str, database: &str) -> Option<u32> {
    let (stem, ordinal) = name.rsplit_once('-')?;
    ordinal.parse::<u8>().ok().filter(|_| stem.ends_with(database)).map(u32::from)
}

fn live_report(pod: &PodView) -> Option<&Report> {
    pod.report.as_ref().filter(|_| pod.running)
}

/// A request of ours holds things up until it is answered or too old, and for a short while after a refusal. Anybody
/// else's counts only while the agent says that it is at work on it.
pub(crate) fn is_handing_over(member: &Member, now: Timestamp) -> bool {
    let Some(request) = member.pod.as_ref().and_then(|pod| pod.request.as_ref()) else { return false };
    let answer = member.report().and_then(|report| report.answer.as_ref()).filter(|answer| answer.id == request.id);
    let outcome = answer.map(|answer| answer.outcome);
    let asked = request.id.strip_prefix(REQUEST_PREFIX).and_then(|seconds| seconds.parse::<i64>().ok());
    let patience = match outcome {
        Some(Outcome::Done) => return false,
        Some(Outcome::Failed) => 10,
        None => 90,
        Some(Outcome::Running) => 900,
    };
    matches!(request.action, Action::Switchover { .. } | Action::Promote | Action::Recover { .. })
        && asked.map_or(outcome == Some(Outcome::Running), |asked| now.as_second().saturating_sub(asked) < patience)
}

//! Turns pods, reports and claims into what the planner and the status need.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_plan::rollout::{self as plan, Claim, Config, GroupId, Health, Hindrance, Hold, Volume, World};
use holdfast_protocol::{Action, Outcome, Problem, Report, Role, reason};
use jiff::{SignedDuration, Timestamp};

use crate::homes::{Home, Homes};
use crate::stateful_set::Rendered;
use crate::views::UNSCHEDULABLE;
use crate::{Children, ClaimView, Desired, PodView, Published};

/// A member that shows no error counts as failing once it has been unready for this long.
const OVERDUE: SignedDuration = SignedDuration::from_mins(5);
/// How long Kubernetes may take to bind a claim, make a pod or finish stopping one.
const GRACE: SignedDuration = SignedDuration::from_secs(30);
/// Starts the ids of our own requests. The time of asking follows.
pub(crate) const REQUEST_PREFIX: &str = "rollout-";

#[derive(Clone, Debug)]
pub struct Observed {
    /// One for each ordinal that exists, in order.
    pub members: Vec<Member>,
    /// The configuration revisions that the bundle must hold, with the target's.
    pub configs_in_use: BTreeSet<String>,
    /// What to publish as `Bundle::replicas`. On a scale-in it drops only when members can be spared.
    pub bundle_replicas: u32,
    /// How many members there should be, or still are. A pod that was scaled away is none.
    pub size: u32,
    /// The pods `0..span` exist or are about to.
    pub span: u32,
    /// The pods whose agent is not the one that a new pod would get.
    pub outdated_agents: Vec<String>,
    /// Some member has been healthy since the StatefulSet was made.
    pub proved: bool,
    pub(crate) homes: Homes,
    pub(crate) world: World,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub ordinal: u32,
    pub name: String,
    pub pod: Option<Arc<PodView>>,
    pub claims: Vec<Arc<ClaimView>>,
    pub primary: bool,
    /// Absent when there is no pod.
    pub health: Option<Health>,
    /// What is wrong with it, in the words of the server or of Kubernetes.
    pub problem: Option<Problem>,
}

impl Observed {
    pub fn primary(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.primary)
    }

    /// Why the budget would refuse to evict a member from its cordoned node, whatever the rollout is doing.
    pub fn waiting_drain(&self) -> Option<String> {
        let is_up = |member: &Member| member.pod.as_ref().is_some_and(|pod| pod.ready && pod.gone_by.is_none());
        let planned = self.world.groups.iter().flat_map(|group| &group.members);
        let cordoned =
            self.members.iter().zip(planned).filter(|(_, it)| it.pod.as_ref().is_some_and(|pod| pod.cordoned));
        cordoned.map(|(member, _)| member).find_map(|member| {
            // No budget protects a pod that has not started, or is stopping already.
            let node = member.pod.as_ref().filter(|pod| pod.started && pod.gone_by.is_none())?.node.as_ref()?;
            let down = self.members.iter().find(|other| other.ordinal != member.ordinal && !is_up(other))?;
            Some(format!("{} cannot be evicted from {node} until {} is ready", member.name, down.name))
        })
    }

    /// Nothing is under way that time alone would end, so a watch will tell of the next change.
    pub(crate) fn is_still(&self) -> bool {
        let mut members = self.world.groups.iter().flat_map(|group| &group.members);
        !self.world.handing_over
            && members.all(|member| {
                (member.is_healthy() || member.is(Health::Failing))
                    && !matches!(member.volume, Volume::Doomed | Volume::Missing(Hindrance::Grace))
            })
    }

    /// The planner's world, given which bundle the agents have been offered.
    pub(crate) fn world(&self, published: &Published) -> World {
        let seen = self.primary().and_then(Member::report).is_some_and(|report| report.bundle == published.digest);
        let mut world = self.world.clone();
        for group in &mut world.groups {
            group.released = seen && published.replicas == group.replicas;
        }
        world
    }
}

impl Member {
    /// The agent's report, unless it is a leftover from a container that has ended.
    pub fn report(&self) -> Option<&Report> {
        self.pod.as_deref().and_then(live_report)
    }

    pub fn is_healthy(&self) -> bool {
        self.health == Some(Health::Healthy)
    }
}

pub fn observe(desired: &Desired, children: &Children, now: Timestamp) -> Observed {
    let rendered = desired.target.as_ref().map(|target| Rendered::new(desired, target));
    let members = members(desired, children, now);
    let primary = members.iter().find(|member| member.primary);
    let electors = primary.and_then(Member::report).map(|report| &report.members).filter(|set| !set.is_empty());
    let id = GroupId::default();
    let planned = members.iter().map(|member| plan::Member {
        id: id.member(member.ordinal),
        pod: member.pod.as_deref().zip(member.health).map(|(pod, health)| plan::Pod {
            revision: pod.revision.clone(),
            health,
            config: config(pod),
            primary: member.primary,
            initialized: pod.report.as_ref().is_some_and(|report| report.epoch > 0),
            cordoned: pod.node.as_ref().is_some_and(|node| children.cordoned.contains(node)),
            restart_requested: desired.marks.want_restart_of(pod),
        }),
        claim: rendered
            .as_ref()
            .map_or(Claim::Fine, |rendered| claim_need(member.claims.iter(), &member.name, rendered)),
        volume: volume(member, children.homes.get(&member.name), primary, now),
        counted: electors.is_none_or(|electors| electors.contains(&member.ordinal)),
    });
    let set = children.set.as_deref().map(|set| plan::Set {
        template: set.template.clone(),
        good: set.ledger.good.clone(),
        earlier: set.ledger.earlier.clone(),
        trial: set.ledger.trial,
        fresh: rendered.as_ref().is_some_and(|rendered| rendered.digest == set.ledger.rendered),
        claim_templates_fresh: rendered.as_ref().is_none_or(|rendered| rendered.claim_digests() == set.claims),
        synced: set.synced,
        aged: now.duration_since(set.ledger.changed) > GRACE,
        deleting: set.deleting,
    });
    let group = plan::Group {
        id,
        replicas: desired.target.as_ref().map_or(members.len() as u32, |target| target.replicas),
        target: desired.target.as_ref().map(|target| target.revision.clone()).unwrap_or_default(),
        ephemeral: desired.target.as_ref().is_some_and(|target| target.claims.is_empty()),
        set,
        members: planned.collect(),
        released: false,
    };
    let revisions = (children.pods.iter().map(|pod| &pod.revision))
        .chain(group.set.iter().flat_map(|set| set.good.iter().chain([&set.template])))
        .chain([&group.target]);
    let configs_in_use = revisions.map(|revision| revision.config.clone()).filter(|name| !name.is_empty()).collect();
    let pods = members.iter().filter_map(|member| member.pod.as_deref());
    let outdated = pods.filter(|pod| pod.agent_image.as_ref() != Some(&desired.agent_image));
    let handing_over =
        members.iter().any(|member| (member.primary || primary.is_none()) && is_handing_over(member, now));
    let hold = match (&desired.target, desired.marks.paused) {
        (_, true) => Some(Hold::Paused),
        (None, false) => Some(Hold::Refused),
        (Some(_), false) => None,
    };
    // A pod that was scaled away still needs its rights while it stops.
    let last_pod = children.pods.iter().filter_map(|pod| ordinal(&pod.name, &desired.name)).max();
    let size = group.replicas.max(members.len() as u32);
    let span = size.max(last_pod.map_or(0, |last| last + 1));
    let proved = group.set.as_ref().is_some_and(|set| set.good.is_some());
    let world = World { groups: vec![group], budget: 1, hold, handing_over };
    Observed {
        configs_in_use,
        bundle_replicas: plan::electorate(&world, &world.groups[0]),
        size,
        span,
        outdated_agents: outdated.map(|pod| pod.name.clone()).collect(),
        proved,
        members,
        homes: children.homes.clone(),
        world,
    }
}

fn members(desired: &Desired, children: &Children, now: Timestamp) -> Vec<Member> {
    let count = children.set.as_ref().map_or_else(|| members_without_set(desired, children), |set| set.replicas);
    let mut members: Vec<_> = (0..count)
        .map(|ordinal| {
            let name = format!("{}-{ordinal}", desired.name);
            let pod = children.pods.iter().find(|pod| pod.name == name).cloned();
            let suffix = format!("-{name}");
            let claims = children.claims.iter().filter(|claim| claim.name.ends_with(&suffix)).cloned().collect();
            Member { ordinal, name, pod, claims, primary: false, health: None, problem: None }
        })
        .collect();
    let claimants = members.iter().filter_map(|member| Some((member.ordinal, member.report()?)));
    let primary = claimants.filter(|(_, report)| report.role == Role::Primary).max_by_key(|(_, report)| report.epoch);
    let (primary, streaming) = primary.map(|(ordinal, report)| (ordinal, report.streaming.clone())).unzip();
    for member in &mut members {
        let Some(pod) = member.pod.as_deref() else { continue };
        member.primary = primary == Some(member.ordinal);
        let follows = live_report(pod).is_some_and(|report| report.role == Role::Standby)
            && streaming.as_ref().is_some_and(|streaming| streaming.contains(&member.ordinal));
        let (health, problem) = health(pod, member.primary || follows, now);
        (member.health, member.problem) = (Some(health), problem);
    }
    members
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

fn health(pod: &PodView, in_service: bool, now: Timestamp) -> (Health, Option<Problem>) {
    if let Some(gone_by) = pod.gone_by {
        if now.duration_since(gone_by) <= GRACE {
            return (Health::Stopping, None);
        }
        let message = "its pod should have stopped by now; bring its node back, or delete the node if it is gone";
        return (Health::Lost, Some(Problem::new("PodNotStopping", message)));
    }
    // These two are about the database as a whole, and no reason to replace the member that reports them.
    let own = |problem: &&Problem| ![reason::FAILOVER_BLOCKED, reason::COMMITS_BLOCKED].contains(&&*problem.reason);
    let reported = pod.report.as_ref().and_then(|report| report.problem.as_ref()).filter(own).cloned();
    if pod.ready && in_service {
        return (Health::Healthy, reported);
    }
    let unready_for = now.duration_since(pod.since);
    let obstacle = pod.obstacle.clone().filter(|obstacle| obstacle.reason != UNSCHEDULABLE || unready_for > GRACE);
    if let Some(problem) = reported.or(obstacle).filter(|_| !pod.ready) {
        return (Health::Failing, Some(problem));
    }
    if !pod.ready && unready_for > OVERDUE {
        // A long copy is nobody's fault. It still counts as failing, so that a corrected manifest can reach it.
        let busy = live_report(pod).is_some_and(|report| report.activity.is_some());
        let message = format!("it has been unready for over {OVERDUE:#}; see kubectl describe pod {}", pod.name);
        return (Health::Failing, (!busy).then(|| Problem::new("MemberUnready", message)));
    }
    (if pod.started { Health::Recovering } else { Health::Pending }, None)
}

fn volume(member: &Member, home: Option<&Home>, primary: Option<&Member>, now: Timestamp) -> Volume {
    let report = primary.and_then(Member::report);
    let streams = report.is_some_and(|report| report.streaming.contains(&member.ordinal));
    let bypassed = report.is_some_and(|report| report.bypassed.contains(&member.ordinal));
    // A primary that has yet to list its members says nothing of who streams either.
    let unlisted = report.is_some_and(|report| !report.members.contains(&member.ordinal));
    match home {
        Some(Home::Gone { .. }) if bypassed => Volume::Missing(Hindrance::Forced),
        Some(Home::Gone { .. }) if unlisted => Volume::Missing(Hindrance::UnknownData),
        Some(Home::Gone { due: None, .. }) => Volume::Missing(Hindrance::TurnedOff),
        Some(Home::Gone { .. }) if streams => Volume::Missing(Hindrance::Alive),
        Some(Home::Gone { due: Some(due), .. }) if now <= *due => Volume::Missing(Hindrance::Grace),
        Some(Home::Gone { .. }) => Volume::Lost,
        Some(Home::Vanished) => Volume::Doomed,
        _ if member.claims.iter().any(|claim| claim.deleting) => Volume::Doomed,
        Some(Home::Cordoned { .. }) => Volume::Cordoned,
        None => Volume::Reachable,
    }
}

fn config(pod: &PodView) -> Config {
    let Some(report) = live_report(pod) else { return Config::Loading };
    if report.config != pod.revision.config {
        let refused = report.problem.as_ref().is_some_and(|problem| problem.reason == reason::CONFIG_REFUSED);
        if refused { Config::Refused } else { Config::Loading }
    } else if report.pending_restart.is_empty() {
        Config::Loaded
    } else {
        Config::NeedsRestart
    }
}

pub(crate) fn claim_need<'a>(
    claims: impl Iterator<Item = &'a Arc<ClaimView>>,
    member: &str,
    rendered: &Rendered,
) -> Claim {
    let needs: Vec<_> = claims.map(|claim| rendered.need(claim, member)).collect();
    [Claim::Misfit, Claim::Small, Claim::Growing].into_iter().find(|need| needs.contains(need)).unwrap_or_default()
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
    matches!(request.action, Action::Switchover { .. } | Action::Promote)
        && asked.map_or(outcome == Some(Outcome::Running), |asked| now.as_second().saturating_sub(asked) < patience)
}

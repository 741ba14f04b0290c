//! Turns pods, reports and claims into what the planner and the status need.

mod health;
mod peers;
mod restarts;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_plan::rollout::{self as plan, Claim, GroupId, Health, Hindrance, Hold, MemberId, Volume, World};
use holdfast_protocol::{Action, Outcome, Problem, Report, Role};
use jiff::Timestamp;

use self::health::{GRACE, config, health, volume};
use crate::homes::Homes;
use crate::stateful_set::Rendered;
use crate::{Children, ClaimView, Cluster, Desired, Part, PodView, Published};

/// Starts the ids of our own requests. The time of asking follows.
pub(crate) const REQUEST_PREFIX: &str = "rollout-";

#[derive(Clone, Debug)]
pub struct Observed {
    /// One for each ordinal that exists, in order, part after part.
    pub members: Vec<Member>,
    /// One for each part.
    pub extents: Vec<Extent>,
    /// The configuration revisions that the bundle must hold, with the target's.
    pub configs_in_use: BTreeSet<String>,
    /// How many members there should be, or still are. A pod that was scaled away is none.
    pub size: u32,
    /// The pods whose agent is not the one that a new pod would get.
    pub outdated_agents: Vec<String>,
    /// Some member has been healthy since the StatefulSet was made.
    pub proved: bool,
    /// The pod that speaks for the primary: its own, unless its cluster does not answer.
    spokesman: Option<Arc<PodView>>,
    pub(crate) homes: Homes,
    pub(crate) world: World,
}

/// How many members one part has.
#[derive(Clone, Debug, Default)]
pub struct Extent {
    pub set: String,
    pub first_number: u32,
    /// How many the bundle should want. On a scale-in it drops only when members can be spared.
    pub wanted: u32,
    /// The pods `0..span` exist or are about to.
    pub span: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub id: MemberId,
    /// Its name in reports and requests.
    pub number: u32,
    /// Its cluster does not answer, so its health is what the others say.
    pub unseen: bool,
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

    /// The members are equals, with no primary.
    pub fn has_peers(&self) -> bool {
        self.world.groups.iter().any(|group| group.peers.is_some())
    }

    /// What the primary says of the members.
    pub fn primarys_report(&self) -> Option<&Report> {
        self.spokesman.as_deref().and_then(live_report)
    }

    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn of(&self, group: GroupId) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.id.group == group)
    }

    /// The pod of this number, which need not exist any more.
    pub fn name_of(&self, number: u32) -> String {
        let below = self.extents.iter().filter(|extent| extent.first_number <= number);
        let extent = below.max_by_key(|extent| extent.first_number);
        extent.map_or_else(|| number.to_string(), |extent| format!("{}-{}", extent.set, number - extent.first_number))
    }

    /// Why the budget would refuse to evict a member from its cordoned node, whatever the rollout is doing.
    pub fn waiting_drain(&self) -> Option<String> {
        let is_up = |member: &Member| match &member.pod {
            Some(pod) => pod.ready && pod.gone_by.is_none(),
            None => member.is_healthy(),
        };
        let planned = self.world.groups.iter().flat_map(|group| &group.members);
        let cordoned =
            self.members.iter().zip(planned).filter(|(_, it)| it.pod.as_ref().is_some_and(|pod| pod.cordoned));
        cordoned.map(|(member, _)| member).find_map(|member| {
            // No budget protects a pod that has not started, or is stopping already.
            let node = member.pod.as_ref().filter(|pod| pod.started && pod.gone_by.is_none())?.node.as_ref()?;
            let down = self.members.iter().find(|other| other.id != member.id && !is_up(other))?;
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
        let is_current = |report: &Report| report.bundle == published.digest;
        let seen = if self.has_peers() {
            // The same edit may have changed a roster, of which an earlier "stable" says nothing. Each agent checks that.
            let mut serving = self.members.iter().filter_map(Member::report).filter(|it| it.node.is_some()).peekable();
            serving.peek().is_none() || serving.any(is_current)
        } else {
            self.primarys_report().is_some_and(is_current)
        };
        let mut world = self.world.clone();
        for (group, wanted) in world.groups.iter_mut().zip(&published.replicas) {
            group.released = seen && *wanted == group.replicas;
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

/// `parts` is never empty.
pub fn observe(parts: &[Part], now: Timestamp) -> Observed {
    let mut members: Vec<_> = parts.iter().flat_map(members).collect();
    let spokesman = spokesman(&members);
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
        (member.health, member.problem) = (Some(health), problem);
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

fn group(part: &Part, members: &[Member], said: Option<&Report>, now: Timestamp) -> plan::Group {
    let Part { desired, children, .. } = part;
    let rendered = desired.target.as_ref().map(|target| Rendered::new(desired, target));
    // A part that is on its way out stays as it is.
    let last = children.set.as_ref().filter(|_| desired.is_retired());
    let last = last.map(|set| set.ledger.good.clone().unwrap_or_else(|| set.template.clone()));
    let target = desired.target.as_ref().map(|target| target.revision.clone()).or(last.clone()).unwrap_or_default();
    let peers = desired.peers.as_ref();
    let electors = said.map(|report| &report.members).filter(|set| !set.is_empty());
    let pod = |member: &Member| {
        let standing = plan::Pod { health: member.health?, primary: member.primary, ..plan::Pod::default() };
        let Some(pod) = member.pod.as_deref() else { return Some(plan::Pod { revision: target.clone(), ..standing }) };
        let mut planned = plan::Pod {
            revision: pod.revision.clone(),
            config: config(pod),
            passive: pod.report.as_ref().is_some_and(|report| report.passive),
            initialized: pod.report.as_ref().is_some_and(|report| {
                report.node.as_ref().map_or(report.epoch > 0, |node| node.holds_data || node.size > 1)
            }),
            cordoned: pod.node.as_ref().is_some_and(|node| children.cordoned.contains(node)),
            restart_requested: !desired.is_retired() && desired.marks.want_restart_of(pod),
            ..standing
        };
        if let Some(peers) = peers {
            restarts::classify(&mut planned, pod, peers, &target);
        }
        Some(planned)
    };
    let members = members.iter().filter(|member| member.id.group == desired.group).map(|member| plan::Member {
        id: member.id,
        pod: pod(member),
        claim: rendered
            .as_ref()
            .map_or(Claim::Fine, |rendered| claim_need(member.claims.iter(), &member.name, rendered)),
        volume: volume(member, children.homes.get(&member.name), said, now),
        counted: match peers {
            Some(_) => member.may_hold_data(),
            None => electors.is_none_or(|electors| electors.contains(&member.number)),
        },
    });
    let members: Vec<_> = members.collect();
    let set = children.set.as_deref().map(|set| plan::Set {
        template: set.template.clone(),
        good: set.ledger.good.clone().or(last.clone()),
        earlier: set.ledger.earlier.clone(),
        trial: set.ledger.trial,
        fresh: rendered.as_ref().map_or(desired.is_retired(), |rendered| rendered.digest == set.ledger.rendered),
        claim_templates_fresh: rendered.as_ref().is_none_or(|rendered| rendered.claim_digests() == set.claims),
        synced: set.synced,
        aged: now.duration_since(set.ledger.changed) > GRACE,
        deleting: set.deleting,
    });
    plan::Group {
        id: desired.group,
        replicas: desired.replicas().unwrap_or(members.len() as u32),
        target,
        ephemeral: desired.target.as_ref().is_some_and(|target| target.claims.is_empty()),
        set,
        members,
        released: false,
        unseen: matches!(part.cluster, Cluster::Silent { .. }),
        peers: peers.map(|peers| peers.batches),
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
    matches!(request.action, Action::Switchover { .. } | Action::Promote | Action::Recover { .. })
        && asked.map_or(outcome == Some(Outcome::Running), |asked| now.as_second().saturating_sub(asked) < patience)
}

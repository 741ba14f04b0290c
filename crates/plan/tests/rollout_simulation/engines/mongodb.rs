//! A replica set with arbiters, or in three clusters. The real rollout planner and the primary's real planner of
//! configurations run side by side, and meet only in the bundle and the reports.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use holdfast_plan::replica_set::{self, Listed, MAX_VOTERS, MemberConfig};
use holdfast_plan::rollout::{Action, GroupId, Health, Member, MemberId, Pod, Revision, Step, World};

use super::{Engine, Kubernetes, RUNS, Sabotage, assert_caught, survive_chaos};

const ARBITERS: GroupId = GroupId { cluster: 0, group: 1 };

#[derive(Clone, Debug, Default)]
struct ReplicaSet {
    sabotage: Option<Sabotage>,
    /// The manifest's `memberConfig`: a vote and a priority.
    options: BTreeMap<MemberId, (bool, f64)>,
    bundle: Vec<Listed>,
    /// The bundle as the agents have it.
    mounted: Vec<Listed>,
    seats: Vec<MemberConfig>,
    primary: Option<MemberId>,
    /// The members that have caught up, and in which life of their servers.
    ready: BTreeMap<MemberId, u64>,
    has_data: BTreeSet<MemberId>,
    switchover: Option<MemberId>,
}

fn number(member: MemberId) -> u32 {
    u32::from(member.group.cluster) * 1000 + u32::from(member.group.group) * 100 + member.ordinal
}

/// A seat's host is its member's number.
fn member_of(seat: &MemberConfig) -> MemberId {
    let number: u32 = seat.host.parse().unwrap();
    GroupId { cluster: (number / 1000) as u16, group: (number % 1000 / 100) as u16 }.member(number % 100)
}

fn find(list: &[Listed], member: MemberId) -> Option<&Listed> {
    list.iter().find(|listed| listed.seat.id == number(member))
}

impl ReplicaSet {
    fn seat(&self, member: MemberId) -> Option<&MemberConfig> {
        self.seats.iter().find(|seat| member_of(seat) == member)
    }

    fn is_ready(&self, kubernetes: &Kubernetes, member: MemberId) -> bool {
        kubernetes.running(member).is_some_and(|pod| self.ready.get(&member) == Some(&pod.life))
    }

    fn serving(&self, kubernetes: &Kubernetes) -> Option<MemberId> {
        self.primary.filter(|primary| self.is_ready(kubernetes, *primary))
    }

    fn has_majority(&self, kubernetes: &Kubernetes) -> bool {
        let voters = || self.seats.iter().filter(|seat| seat.votes);
        voters().filter(|seat| kubernetes.running(member_of(seat)).is_some()).count() * 2 > voters().count()
    }

    fn elect(&mut self, kubernetes: &Kubernetes, rng: &mut Rng) {
        let able = |seat: &&MemberConfig| {
            let member = member_of(seat);
            let is_up_to_date = if self.primary.is_some() {
                self.is_ready(kubernetes, member)
            } else {
                self.has_data.contains(&member)
            };
            seat.is_electable() && is_up_to_date && kubernetes.running(member).is_some()
        };
        // With a primary, this is a takeover by priority.
        let reigning = self.primary.and_then(|primary| self.seat(primary)).map_or(0.0, |seat| seat.priority);
        let candidates: Vec<_> = self.seats.iter().filter(able).filter(|seat| seat.priority > reigning).collect();
        if let Some(winner) = rng.choice(candidates).map(member_of).filter(|_| self.has_majority(kubernetes)) {
            self.primary = Some(winner);
            self.ready.insert(winner, kubernetes.pods[&winner].life);
        }
    }

    fn found(&mut self, kubernetes: &Kubernetes) {
        let seats = replica_set::initial_members(&self.mounted);
        if seats.iter().all(|seat| kubernetes.running(member_of(seat)).is_some()) {
            (self.has_data, self.seats) = (seats.iter().map(member_of).collect(), seats);
        }
    }

    /// What the primary's agent does.
    fn lead(&mut self, kubernetes: &Kubernetes, primary: MemberId) -> Result<(), String> {
        let health = |seat: &MemberConfig| match member_of(seat) {
            member if self.is_ready(kubernetes, member) => replica_set::Health::Healthy,
            member if kubernetes.running(member).is_some() => replica_set::Health::Joining,
            _ => replica_set::Health::Down,
        };
        let set = replica_set::Set {
            me: number(primary).to_string(),
            seats: self.seats.clone(),
            listed: self.mounted.clone(),
            health: self.seats.iter().map(|seat| (seat.host.clone(), health(seat))).collect(),
        };
        let asked = self.switchover.take().and_then(|to| set.successors().into_iter().find(|it| member_of(it) == to));
        match asked.map_or_else(|| replica_set::next(&set), replica_set::Next::HandOver) {
            replica_set::Next::HandOver(to) => {
                (self.seats, self.primary) = (set.favouring(&to), Some(member_of(&to)));
                Ok(())
            }
            replica_set::Next::Reconfigure(_) if self.sabotage == Some(Sabotage::ReconfigureAtOnce) => {
                self.install(kubernetes, replica_set::initial_members(&self.mounted))
            }
            replica_set::Next::Reconfigure(seats) => self.install(kubernetes, seats),
            replica_set::Next::Stranger => Err("the primary is not in the bundle".into()),
            replica_set::Next::Settled | replica_set::Next::Wait => Ok(()),
        }
    }

    fn install(&mut self, kubernetes: &Kubernetes, seats: Vec<MemberConfig>) -> Result<(), String> {
        let voters =
            |seats: &[MemberConfig]| seats.iter().filter(|seat| seat.votes).map(member_of).collect::<BTreeSet<_>>();
        let (before, after) = (voters(&self.seats), voters(&seats));
        // A server refuses a configuration whose majority does not answer. Only a lone voter may lean on that.
        if before.len() == 1 && after.iter().any(|it| it.group == ARBITERS && kubernetes.running(*it).is_none()) {
            return Ok(());
        }
        self.seats = seats;
        self.ready.retain(|member, _| self.seats.iter().any(|seat| member_of(seat) == *member));
        if before.symmetric_difference(&after).count() > 1 || after.len() > MAX_VOTERS {
            return Err(format!("changed more votes than a server allows, from {before:?}"));
        }
        let stays = self.primary.and_then(|primary| self.seat(primary)).is_some_and(MemberConfig::is_electable);
        if stays && self.has_majority(kubernetes) { Ok(()) } else { Err("a configuration cost the primary".into()) }
    }

    fn describe(&self, kubernetes: &Kubernetes, member: &mut Member, primary: Option<MemberId>) {
        let (id, seat) = (member.id, self.seat(member.id));
        let listed = find(&self.mounted, id);
        let awaits_vote = listed.is_some_and(|it| it.wanted && it.seat.votes) && seat.is_none_or(|seat| !seat.votes);
        let streams = primary.is_some() && self.is_ready(kubernetes, id) && (primary == Some(id) || !awaits_vote);
        member.counted = primary.is_none() || seat.is_some() && self.sabotage != Some(Sabotage::IgnoreSeats);
        let is_unreachable = kubernetes.silent == Some(id.group.cluster);
        if is_unreachable {
            member.pod =
                Some(Pod { revision: kubernetes.template.revision.clone(), health: Health::Lost, ..Pod::default() });
        }
        let Some(pod) = &mut member.pod else { return };
        if streams || is_unreachable && self.sabotage == Some(Sabotage::TrustSilentClusters) {
            pod.health = Health::Healthy;
        }
        pod.primary = match self.sabotage {
            Some(Sabotage::IgnoreWhoIsPrimary) => primary.is_some() && id == MemberId::default(),
            _ => primary == Some(id),
        };
        pod.passive = !is_unreachable && listed.is_some_and(|listed| !listed.seat.is_electable());
        pod.initialized = !is_unreachable && kubernetes.running(id).is_some() && self.has_data.contains(&id);
    }
}

impl Engine for ReplicaSet {
    fn new(kubernetes: &mut Kubernetes, rng: &mut Rng, sabotage: Option<Sabotage>) -> Self {
        let clusters = [0, 1, 2].map(|cluster| GroupId { cluster, group: 0 });
        let groups = if rng.bool() { &clusters[..] } else { &[clusters[0], ARBITERS] };
        kubernetes.replicas = groups.iter().map(|id| (*id, 0)).collect();
        Self { sabotage, ..Self::default() }
    }

    fn resize(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) {
        if kubernetes.replicas.contains_key(&ARBITERS) {
            let members = rng.choice([1, 2, 3, 3, 4, 5, 8]).unwrap();
            kubernetes.replicas = [(GroupId::default(), members), (ARBITERS, rng.u32(..members.min(3)))].into();
        } else {
            let largest = rng.u16(..3);
            for (id, replicas) in &mut kubernetes.replicas {
                *replicas = rng.u32(if id.cluster == largest { 2 } else { 0 }..4);
            }
        }
        let options = [(true, 1.0), (true, 1.0), (true, 1.0), (true, 2.0), (true, 0.0), (false, 0.0)];
        let (holders, is_plain) = (kubernetes.wanted().filter(|member| member.group != ARBITERS), rng.bool());
        let choose = |(index, member)| (member, options[if index == 0 || is_plain { 0 } else { rng.usize(..6) }]);
        self.options = holders.enumerate().map(choose).collect();
    }

    /// Every change of a setting takes a new pod.
    fn reconfigure(revision: &mut Revision, serial: usize, _: &mut Rng) {
        *revision = Revision { pod: format!("{}.{serial}", revision.pod), config: format!("plain{serial}") };
    }

    fn progress(&mut self, kubernetes: &mut Kubernetes, rng: &mut Rng) -> Result<(), String> {
        self.primary = self.serving(kubernetes).filter(|_| self.has_majority(kubernetes));
        match (rng.u8(..8), self.primary) {
            (0, _) => self.mounted.clone_from(&self.bundle),
            (1, _) if self.seats.is_empty() => self.found(kubernetes),
            (1, _) => self.elect(kubernetes, rng),
            (2 | 3, Some(primary)) => self.lead(kubernetes, primary)?,
            (2 | 3, None) => self.switchover = None,
            (_, Some(_)) => {
                let member = member_of(rng.choice(&self.seats).unwrap());
                if let Some(pod) = kubernetes.running(member) {
                    self.ready.insert(member, pod.life);
                    self.has_data.insert(member);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn world(&self, kubernetes: &Kubernetes) -> World {
        let mut world = World { switching_over: self.switchover.is_some(), ..kubernetes.world() };
        let is_seen = |member: &MemberId| kubernetes.silent != Some(member.group.cluster);
        let has_witness = self.ready.keys().any(|member| is_seen(member) && self.is_ready(kubernetes, *member));
        let primary = self.serving(kubernetes).filter(|_| has_witness);
        for group in &mut world.sets {
            if kubernetes.silent == Some(group.id.cluster) {
                let listed = self.bundle.iter().map(|it| member_of(&it.seat)).filter(|id| id.group == group.id);
                (group.unreachable, group.stateful_set) = (true, None);
                group.members = listed.map(|id| Member { id, ..Member::default() }).collect();
            }
            group.released = self.sabotage == Some(Sabotage::IgnoreSeats);
            group.members.iter_mut().for_each(|member| self.describe(kubernetes, member, primary));
        }
        world.sets.retain(|group| group.replicas > 0 || !group.members.is_empty());
        world
    }

    /// As the operator's roster deals the votes.
    fn publish(&mut self, kubernetes: &Kubernetes, seen: &World, wanted: &[u32]) {
        let mut members = Vec::new();
        for (group, &wanted) in seen.sets.iter().zip(wanted) {
            for id in (0..group.replicas.max(group.members.len() as u32)).map(|ordinal| group.id.member(ordinal)) {
                let (earlier, is_leaving) = (find(&self.bundle, id), id.ordinal >= group.replicas);
                let kept = earlier.filter(|_| is_leaving).map(|it| (it.seat.votes, it.seat.priority));
                let (votes, priority) = kept.or(self.options.get(&id).copied()).unwrap_or((true, 1.0));
                let arbiter = id.group == ARBITERS;
                let was_wanted = earlier.is_some_and(|it| it.wanted);
                let may_join = was_wanted
                    || !is_leaving && (!arbiter || self.seats.is_empty() || kubernetes.running(id).is_some());
                let seat = MemberConfig {
                    id: number(id),
                    host: number(id).to_string(),
                    arbiter,
                    votes,
                    priority,
                    ..MemberConfig::default()
                };
                members.push((is_leaving, Listed { seat, wanted: id.ordinal < wanted && may_join }));
            }
        }
        members.sort_by_key(|(is_leaving, it)| (!it.seat.arbiter, *is_leaving, it.seat.id % 100, it.seat.id));
        let (mut left, mut lowest) = (MAX_VOTERS, f64::MAX);
        for (is_leaving, Listed { seat, wanted }) in &mut members {
            seat.votes = *wanted && left > 0 && (seat.arbiter || seat.votes);
            left -= usize::from(seat.votes);
            seat.priority = if seat.is_electable() { seat.priority } else { 0.0 };
            if *is_leaving {
                seat.priority = seat.priority.min(lowest);
            } else if seat.is_electable() {
                lowest = lowest.min(seat.priority);
            }
        }
        self.bundle = members.into_iter().map(|(_, listed)| listed).collect();
    }

    fn has_latest_bundle(&self) -> bool {
        self.primary.is_some() && self.mounted == self.bundle
    }

    fn judge(&self, kubernetes: &Kubernetes, step: &Step) -> Result<(), &'static str> {
        if step.action == Action::Remove && step.members.iter().any(|member| self.seat(*member).is_some()) {
            return Err("removed a member that has a seat");
        }
        let mut stopped =
            step.members.iter().filter(|it| kubernetes.running(**it).is_some() && self.seat(**it).is_some());
        let Some(&member) = stopped.next().filter(|_| step.action == Action::Restart) else { return Ok(()) };
        let mut others = self.seats.iter().filter(|seat| member_of(seat) != member);
        if stopped.next().is_some()
            || others.clone().any(|seat| seat.votes && !self.is_ready(kubernetes, member_of(seat)))
        {
            return Err("stopped a member while a voter was down");
        }
        let could_follow = |seat: &MemberConfig| {
            seat.is_electable() && find(&self.mounted, member_of(seat)).is_some_and(|it| it.seat.is_electable())
        };
        if self.serving(kubernetes) == Some(member) && others.any(could_follow) {
            return Err("restarted the primary without a switchover");
        }
        Ok(())
    }

    fn follow(&mut self, step: &Step) {
        if let Action::Switchover { to } = step.action {
            self.switchover = Some(to);
        }
    }

    fn is_as_wanted(&self, kubernetes: &Kubernetes) -> bool {
        let outline = |seats: &[MemberConfig]| -> BTreeMap<_, _> {
            seats.iter().map(|seat| (member_of(seat), (seat.votes, seat.priority))).collect()
        };
        let seats = outline(&self.seats);
        seats.keys().copied().eq(kubernetes.wanted()) && seats == outline(&replica_set::initial_members(&self.bundle))
    }
}

#[test]
fn a_replica_set_keeps_its_voters_and_ends_as_a_fresh_create_would() {
    holdfast_test_support::simulate(RUNS, |seed| survive_chaos::<ReplicaSet>(seed, None));
}

#[test]
fn a_planner_that_is_careless_of_seats_is_caught() {
    assert_caught::<ReplicaSet>(&[
        (Sabotage::IgnoreSeats, "removed a member that has a seat"),
        (Sabotage::TrustSilentClusters, "stopped a member while a voter was down"),
        (Sabotage::SkipLiveRead, "stopped a member while a voter was down"),
        (Sabotage::IgnoreWhoIsPrimary, "restarted the primary without a switchover"),
        (Sabotage::ReconfigureAtOnce, "changed more votes than a server allows"),
    ]);
}

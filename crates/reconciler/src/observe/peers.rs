//! How members are doing where there is no primary.
//!
//! No node is healthy alone. For a moment after one stops, the rest still call the old cluster stable, so all of them
//! must report one cluster key: a new pod can only report a key that is newer than the stop.

use holdfast_plan::rollout::Health;
use holdfast_protocol::aerospike::Node;
use holdfast_protocol::{Problem, reason};
use jiff::{SignedDuration, Timestamp};

use super::health::{OVERDUE, health};
use super::member::Member;
use super::views::PodView;
use crate::member_set::MemberSet;
use crate::reason::Reason;

/// How long a node may take to join the cluster that the others have formed.
pub(super) const JOINING: SignedDuration = SignedDuration::from_secs(60);

pub(super) fn assess(members: &mut [Member], sets: &[MemberSet], now: Timestamp) {
    let is_current = |member: &Member| {
        let set = sets.iter().find(|set| set.spec.group == member.id.group);
        let target = set.and_then(|set| set.spec.target.as_ref());
        target.zip(member.pod.as_ref()).is_some_and(|(target, pod)| target.revision == pod.revision)
    };
    sets.iter().for_each(|set| mark_ignored(members, set, now));
    assess_with(members, is_current, now);
    // The reports may be older than the edit, and a restart must not overtake the copies that the same edit asks for.
    let lacks_factor =
        |node: &Node| sets.iter().flat_map(|set| set.spec.peers()).any(|it| node.lacks_factor(&it.replication_factors));
    if members.iter().filter_map(Member::node).any(lacks_factor) {
        members
            .iter_mut()
            .filter(|member| member.is_healthy())
            .for_each(|member| member.health = Some(Health::Recovering));
    }
}

/// A member that an unproved revision may have broken is never ignored, or a bad edit would go on to the next.
fn mark_ignored(members: &mut [Member], MemberSet { spec, children, .. }: &MemberSet, now: Timestamp) {
    let Some((peers, set)) = spec.peers().zip(children.set.as_ref()) else { return };
    let proved = [set.record.good.as_ref(), set.record.earlier.as_ref()];
    let is_ignorable = |pod: &PodView| match peer_health(pod, false, false, now).0 {
        Health::Failing => proved.contains(&Some(&pod.revision)),
        health => health == Health::Lost,
    };
    let down = members.iter_mut().filter(|it| it.id.group == spec.group && it.pod.as_deref().is_some_and(is_ignorable));
    down.take(peers.ignorable).for_each(|member| member.ignored = true);
}

/// Kubelets see the end of a migration one by one. The last pod must not look worse off than the rest for that, or it
/// would restart out of turn and with no batch.
fn assess_with(members: &mut [Member], is_current: impl Fn(&Member) -> bool, now: Timestamp) {
    let counted = || members.iter().filter(|member| !member.ignored);
    let is_restarting = counted().flat_map(|member| &member.pod).any(|pod| pod.is_restarting());
    // The agents expect no newcomer that has yet to start. If they miss any other member, they do not say "stable".
    let started = || counted().filter(|member| member.has_started());
    let awaits_probe = (started().filter(|member| is_current(member)).flat_map(|member| &member.pod))
        .any(|pod| !pod.ready && !pod.agent_ready && now.duration_since(pod.since) <= OVERDUE);
    let stable = !is_restarting && !awaits_probe && form_one_cluster(started(), |node| node.stable);
    let outsider = outsider(members);
    for (index, member) in members.iter_mut().enumerate() {
        let Some(pod) = member.pod.as_deref() else { continue };
        // Nor may a probe or a sidecar that fails on an outdated pod hold up the edit that repairs it.
        let ready = pod.ready || !is_current(member);
        let (health, problem) = peer_health(pod, stable && ready && !member.ignored, outsider == Some(index), now);
        (member.health, member.problem) = (Some(health), problem);
    }
}

/// `Failing` lets the planner replace a pod at any time, so it is never said of a server that may hold the only copy.
fn peer_health(pod: &PodView, stable: bool, outside: bool, now: Timestamp) -> (Health, Option<Problem>) {
    let report = pod.report.as_ref().filter(|_| pod.running && pod.gone_by.is_none());
    if !pod.running || pod.gone_by.is_some() {
        return health(pod, false, now);
    }
    let problem = report.and_then(|report| report.problem.clone());
    let answers = report.is_some_and(|report| report.node.is_some());
    // An agent that is still trying to reach its server says so, and that server may be merely slow.
    let busy = !answers && report.is_some_and(|report| report.activity.is_some());
    let fatal = [reason::SERVER_FAILED, reason::INITIALIZATION_FAILED, reason::CONFIG_REFUSED];
    let is_down = !answers && !busy && problem.as_ref().is_some_and(|it| fatal.contains(&it.reason.as_str()));
    if stable {
        (Health::Healthy, problem)
    } else if is_down {
        (Health::Failing, problem)
    } else if outside && now.duration_since(pod.since) > JOINING {
        // Reading its data may take hours, and is nobody's fault.
        let message = format!("the other nodes have formed a cluster without it; see kubectl logs {}", pod.name);
        (Health::Failing, problem.or((!busy).then(|| Problem::new(Reason::NotInCluster.as_str(), message))))
    } else {
        (Health::Recovering, problem)
    }
}

/// These members, and no others, are in one cluster.
pub(super) fn form_one_cluster<'a>(members: impl Iterator<Item = &'a Member> + Clone, test: fn(&Node) -> bool) -> bool {
    let size = members.clone().count();
    let is_staying = |member: &Member| member.pod.as_ref().is_some_and(|pod| pod.gone_by.is_none());
    let mut nodes = members.map(|member| member.node().filter(|_| is_staying(member)));
    let Some(Some(first)) = nodes.clone().next() else { return false };
    nodes.all(|node| node.is_some_and(|node| node.key == first.key && node.size as usize == size && test(node)))
}

/// The one member that all the others have formed a cluster without. Of two that are apart, it is the newer.
fn outsider(members: &[Member]) -> Option<usize> {
    let is_outside = |index: &usize| {
        let others = members.iter().enumerate().filter(|(other, _)| other != index);
        form_one_cluster(others.map(|(_, member)| member), |node| node.migrating == 0)
    };
    (0..members.len()).filter(is_outside).max_by_key(|&index| members[index].pod.as_ref().map(|pod| pod.created))
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{Action, Report, Request};

    use super::*;

    /// Each word is a node's cluster key and size, then any of `*` stable and ready, `m` migrating, `x` stopping.
    /// `r` was asked to restart its server, `-` does not answer, and `!` could not start. Later ones are newer.
    /// `p` has yet to pass its probe, `s` has an unready sidecar, and `o` is outdated.
    /// The answer has each health's initial.
    fn assessed(words: &str, seconds: i64) -> String {
        let member = |(word, index): (&str, i64)| {
            let (key, size) = (word[..1].to_owned(), word.get(1..2).and_then(|size| size.parse().ok()));
            let (stable, migrating) = (word.contains('*'), word.contains('m').into());
            let report = Report {
                node: size.map(|size| Node { key, size, stable, migrating, ..Node::default() }),
                problem: (word == "!").then(|| Problem::new(reason::CONFIG_REFUSED, "line 7")),
                ..Report::default()
            };
            let pod = PodView {
                report: Some(report),
                request: word
                    .contains('r')
                    .then(|| Request { id: "1".into(), action: Action::RestartServer { batch: Vec::new() } }),
                running: true,
                ready: stable && !word.contains(['p', 's']),
                agent_ready: stable && !word.contains('p'),
                created: Timestamp::from_second(index).unwrap(),
                gone_by: word.contains('x').then_some(Timestamp::MAX),
                ..PodView::default()
            };
            Member { name: word.into(), pod: Some(pod.into()), ..Member::default() }
        };
        let mut members: Vec<_> = words.split(' ').zip(0..).map(member).collect();
        assess_with(&mut members, |member| !member.name.contains('o'), Timestamp::from_second(seconds).unwrap());
        members.iter().map(|member| format!("{:?}", member.health.unwrap()).remove(0)).collect()
    }

    #[test]
    fn only_one_key_from_every_node_is_stable() {
        for (case, nodes, seconds, want) in [
            ("at rest", "A3* A3* A3*", 0, "HHH"),
            ("survivors lag behind a stop", "A3* A3* A3*x", 0, "RRS"),
            ("survivors lag behind a restart", "A3* A3* B3*", 0, "RRR"),
            ("a server is about to restart", "A3* A3* A3*r", 0, "RRR"),
            ("survivors lag behind a removal", "A3* A3*", 0, "RR"),
            ("one is still migrating", "B3* B3m B3*", 0, "RRR"),
            ("a kubelet lags", "B3* B3*p B3*", 0, "RRR"),
            ("it lags on an outdated pod", "B3*o B3*po B3*", 9999, "HHH"),
            ("a probe keeps failing", "B3* B3*p B3*", 9999, "HRH"),
            ("a sidecar fails", "B3* B3*s B3*", 0, "HRH"),
            ("it fails on an outdated pod", "B3*o B3*so B3*o", 0, "HHH"),
            ("one does not answer", "A3* A3* -", 0, "RRR"),
            ("a long migration fails nobody", "B3m B3m B3m", 9999, "RRR"),
            ("nor does a slow answer during one", "B3m B3m -", 9999, "RRR"),
            ("a refused start", "B2m B2m !", 0, "RRF"),
            ("one is joining", "B2 B2 C1", 5, "RRR"),
            ("one cannot join", "B2 B2 C1", 9999, "RRF"),
            ("its copies are still needed", "B2m B2m C1", 9999, "RRR"),
            ("two stand apart", "B1 C1", 9999, "RF"),
        ] {
            assert_eq!(assessed(nodes, seconds), want, "{case}");
        }
    }
}

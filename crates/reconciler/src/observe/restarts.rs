//! Whether a peer takes its target live, with a new server in the same pod, or only with a new pod.

use holdfast_plan::rollout::{self as plan, Health, Revision};
use holdfast_protocol::aerospike::reason::WAITING;

use super::views::PodView;
use crate::set_spec::Peers;

pub(super) fn classify(planned: &mut plan::Pod, pod: &PodView, peers: &Peers, target: &Revision) {
    let needs_new_pod = planned.restart_requested || peers.evictees.contains(&pod.uid);
    planned.restart_requested = needs_new_pod || peers.restartees.contains(&pod.uid);
    let Some(report) = pod.live_report() else { return };
    let is_live = |config: &String| *config == target.config || peers.reloadable.contains(config);
    let fits_pod = |config: &String| *config == target.config || peers.restartable.contains(config);
    if report.config.is_empty() || pod.is_restarting() {
        // A server that is held up starts on whatever is assigned by then. One that is on its way is judged once there.
        let assigned = &pod.revision.config;
        let is_held_up =
            planned.health == Health::Failing || report.activity.as_ref().is_some_and(|it| it.reason == WAITING);
        planned.cannot_reload =
            if pod.is_restarting() && !is_held_up { !is_live(assigned) } else { !fits_pod(assigned) };
        return;
    }
    planned.cannot_reload = !is_live(&report.config);
    // With a restart pending, the report does not say what the server was started on.
    planned.reusable = !needs_new_pod
        && pod.revision.pod == target.pod
        && fits_pod(&report.config)
        && report.pending_restart.is_empty()
        && report.node.as_ref().is_some_and(|node| node.restartable);
}

#[cfg(test)]
mod tests {
    use holdfast_plan::rollout::Batches;
    use holdfast_protocol::aerospike::Node;
    use holdfast_protocol::{Action, Answer, Outcome, Problem, Report, Request};

    use super::*;

    fn class(config: &str, change: fn(&mut PodView, &mut Report)) -> &'static str {
        let set = |words: &str| words.split(' ').map(String::from).collect();
        let peers = Peers {
            batches: Batches { restarts: 1, removals: 1 },
            reloadable: set("live"),
            restartable: set("live static"),
            evictees: set("evictee"),
            restartees: set("restartee"),
            replication_factors: [].into(),
            discarded_classes: [].into(),
            ignorable: 0,
            drains_wait: false,
            fragile: false,
            retired: false,
        };
        let revision = |config: &str| Revision { pod: "p".into(), config: config.into() };
        let node = Some(Node { restartable: true, ..Node::default() });
        let mut report = Report { config: config.into(), node, ..Report::default() };
        let mut pod = PodView { revision: revision(config), running: true, ..PodView::default() };
        change(&mut pod, &mut report);
        pod.report = Some(report);
        let mut planned = plan::Pod::default();
        classify(&mut planned, &pod, &peers, &revision("target"));
        match (planned.cannot_reload || planned.restart_requested, planned.reusable) {
            (false, _) => "no restart",
            (true, true) => "new server",
            (true, false) => "new pod",
        }
    }

    fn ask(pod: &mut PodView, _: &mut Report) {
        pod.request = Some(Request { id: "1".into(), action: Action::RestartServer { batch: Vec::new() } });
    }

    #[test]
    fn a_pod_is_kept_only_where_a_new_server_is_known_to_be_enough() {
        assert_eq!(class("live", |_, _| {}), "no restart");
        assert_eq!(class("static", |_, _| {}), "new server");
        assert_eq!(class("layout", |_, _| {}), "new pod");
        assert_eq!(class("target", |pod, _| pod.uid = "restartee".into()), "new server");
        assert_eq!(class("static", |pod, _| pod.uid = "evictee".into()), "new pod");
        assert_eq!(class("static", |pod, _| pod.revision.pod = "old".into()), "new pod");
        assert_eq!(class("static", |_, report| report.pending_restart.push("x".into())), "new pod");
        assert_eq!(class("static", |_, report| report.node = Some(Node::default())), "new pod", "an earlier agent");
        assert_eq!(class("static", |_, report| *report = Report::default()), "no restart", "its server is down");
        assert_eq!(class("layout", |_, report| *report = Report::default()), "new pod");
    }

    #[test]
    fn a_server_is_asked_again_only_once_it_has_answered() {
        let assigned = |pod: &mut PodView, report: &mut Report| {
            ask(pod, report);
            pod.revision.config = "target".into();
        };
        assert_eq!(class("static", assigned), "no restart");
        assert_eq!(class("static", ask), "new pod", "a revert waits, as no pod is replaced meanwhile");
        let held_up = |pod: &mut PodView, report: &mut Report| {
            ask(pod, report);
            report.activity = Some(Problem::new(WAITING, "for a label"));
        };
        assert_eq!(class("static", held_up), "no restart");
        let answer = |pod: &mut PodView, report: &mut Report| {
            ask(pod, report);
            report.answer = Some(Answer { id: "1".into(), outcome: Outcome::Done, message: String::new() });
        };
        assert_eq!(class("static", answer), "new server");
    }
}

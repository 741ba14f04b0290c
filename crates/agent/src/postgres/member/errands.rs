//! Work with an end: the operator's requests, and leaving when the pod is told to stop.

use std::time::Duration;

use holdfast_plan::election::{Duty, HandOver};
use holdfast_protocol::{Action, Request};

use super::account::explain;
use super::situation::Situation;
use crate::request::{self, LastRequest};

/// How long the checkpoint before a hand-over may take. Clients write meanwhile.
const PREPARATION: Duration = Duration::from_secs(60);
const PREPARATION_TO_EXIT: Duration = Duration::from_secs(5);
/// How long the primary tries to reach the Lease, before it stops and again to release it.
const TO_BEGIN: Duration = Duration::from_secs(3);
const TO_FINISH: Duration = Duration::from_secs(60);
/// After releasing the Lease, a leaving primary stays this long to tell its peers.
const FAREWELL: Duration = Duration::from_secs(1);

/// What the errands ask of the elector and the supervisor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demands {
    pub checkpoint: bool,
    pub hand_over: Option<HandOver>,
    pub force: bool,
    pub rebuild: Option<String>,
    /// The member is about to go, and must not be elected.
    pub leaving: bool,
    pub exit: bool,
}

#[derive(Default)]
pub struct Errands {
    pub last: LastRequest,
    task: Option<Task>,
    departure: Option<Task>,
}

struct Task {
    action: Action,
    since: Duration,
    epoch: u64,
    term: u64,
    ordered: Option<Duration>,
    stopped: Option<Duration>,
}

type Verdict = Option<Result<String, String>>;

impl Errands {
    pub fn new(mut last: LastRequest) -> Self {
        last.fail_if_interrupted();
        Self { last, ..Self::default() }
    }

    pub fn depart(&mut self, situation: &Situation) {
        self.departure.get_or_insert_with(|| Task::new(Action::Switchover { to: None }, situation));
    }

    pub fn pursue(&mut self, request: Option<&Request>, situation: &Situation) -> Demands {
        let mut demands = Demands::default();
        if let Some(departure) = &mut self.departure {
            let Situation { now, elector, .. } = *situation;
            let can_hand_over =
                elector.status().word.claims && elector.record().is_some_and(|it| it.members().len() > 1);
            demands.exit = (departure.ordered.is_none() && !can_hand_over)
                || departure.hand_over(HandOver::Leaving, situation, &mut demands).is_some()
                || departure.stopped.is_some_and(|at| {
                    now > at
                        + if elector.record().is_some_and(|it| it.released.is_some()) { FAREWELL } else { TO_BEGIN }
                });
            demands.leaving = demands.exit || departure.ordered.is_some();
            return demands;
        }
        if let Some(request) = self.last.pending(request) {
            self.last.accept(request);
            self.task = Some(Task::new(request.action.clone(), situation));
            if let Some(objection) = objection(&request.action, situation) {
                self.finish(Err(objection));
            }
        }
        let Some(task) = &mut self.task else { return demands };
        let verdict = match task.action {
            Action::Switchover { to } => task.hand_over(HandOver::To(to), situation, &mut demands),
            Action::Promote => task.promote(situation, &mut demands),
            _ => {
                demands.rebuild = self.last.answer().map(|answer| answer.id);
                task.rebuild(situation, &demands)
            }
        };
        verdict.into_iter().for_each(|verdict| self.finish(verdict));
        if self.task.is_some() { demands } else { Demands::default() }
    }

    fn finish(&mut self, verdict: Result<String, String>) {
        self.task = None;
        self.last.finish(verdict);
    }
}

fn objection(action: &Action, situation: &Situation) -> Option<String> {
    let Situation { pod, elector, replicas, .. } = situation;
    let (name, word) = (pod.name(), elector.status().word);
    match *action {
        Action::Switchover { .. } if !word.serving => Some(format!("{name} is not the primary")),
        Action::Switchover { to } if elector.successor(Some(HandOver::To(to)), *replicas).is_none() => Some(match to {
            Some(to) => format!("{} is not a healthy standby that has caught up", pod.name_of(to)),
            None => "no standby is healthy and has caught up".into(),
        }),
        Action::Promote if word.claims => Some(format!("{name} is the primary already")),
        Action::Promote if word.hears_primary => Some("the primary is alive; use a switchover instead".into()),
        Action::Rebuild if word.claims => Some(format!("{name} is the primary; switch over first")),
        Action::Rebuild if !word.hears_primary || !matches!(elector.duty(), Duty::Follow { .. }) => {
            Some("there is no primary to copy from".into())
        }
        Action::Recover { .. } => Some("Postgres has no such command; use `promote`".into()),
        Action::RestartServer { .. } | Action::Unknown => Some(request::UNSUPPORTED.into()),
        _ => None,
    }
}

impl Task {
    fn new(action: Action, situation: &Situation) -> Self {
        let (epoch, term) = situation.elector.record().map_or((0, 0), |record| (record.epoch, record.term));
        Self { action, since: situation.now, epoch, term, ordered: None, stopped: None }
    }

    fn hand_over(&mut self, order: HandOver, situation: &Situation, demands: &mut Demands) -> Verdict {
        let Situation { now, pod, elector, observed, .. } = *situation;
        let record = elector.record()?;
        let (to, preparation) = match order {
            HandOver::To(to) => (to, PREPARATION),
            HandOver::Leaving => (None, PREPARATION_TO_EXIT),
        };
        if elector.status().word.position.is_some() {
            self.stopped.get_or_insert(now);
        }
        if record.term != self.term {
            let new = pod.name_of(record.primary);
            return match elector.duty() {
                _ if record.primary == pod.ordinal => Some(Err(format!("no standby took over, so {new} leads again"))),
                Duty::Follow { .. } if to.is_some_and(|to| to != record.primary) => {
                    Some(Err(format!("{new} took over instead, as the chosen standby fell behind or did not answer")))
                }
                Duty::Follow { .. } => Some(Ok(format!("{new} is the primary"))),
                _ => (now > self.ordered.unwrap_or(self.since) + TO_FINISH)
                    .then(|| Err(format!("{new} was elected, but does not serve yet"))),
            };
        }
        demands.checkpoint = true;
        if observed.checkpointed || observed.news.is_none() || now > self.since + preparation {
            self.ordered.get_or_insert(now);
        }
        let ordered = self.ordered?;
        demands.hand_over = Some(order);
        if elector.durable().refused < record.epoch && now > ordered + TO_BEGIN {
            let cause = match elector.successor(Some(order), situation.replicas) {
                Some(_) => "the API server is out of reach",
                None => "the standby is out of reach, behind, or lacks a copy of a logical slot",
            };
            return Some(Err(format!("{cause}, so the primary serves on")));
        }
        (now > ordered + TO_FINISH).then(|| Err("no standby has taken over yet".into()))
    }

    fn promote(&self, situation: &Situation, demands: &mut Demands) -> Verdict {
        let Situation { now, pod, elector, .. } = *situation;
        let word = elector.status().word;
        demands.force = true;
        if word.serving {
            Some(Ok(format!("{} is the primary", pod.name())))
        } else if word.claims || elector.duty() == Duty::Initialize {
            None
        } else if word.hears_primary || elector.record().is_some_and(|record| record.epoch > self.epoch) {
            Some(Err("another member is the primary".into()))
        } else {
            let cause = elector.waits_for().map(|wait| explain(wait, pod).message);
            (now > self.since + TO_FINISH).then(|| Err(cause.unwrap_or("it could not take over".into())))
        }
    }

    fn rebuild(&self, situation: &Situation, demands: &Demands) -> Verdict {
        let Situation { pod, elector, observed, .. } = *situation;
        if observed.rebuilt == demands.rebuild {
            observed.local.streaming.map(|_| Ok(format!("{} streams from a fresh copy", pod.name())))
        } else {
            let is_lost = elector.record().is_some_and(|record| record.term != self.term);
            is_lost.then(|| Err("the primary changed during the copy".into()))
        }
    }
}

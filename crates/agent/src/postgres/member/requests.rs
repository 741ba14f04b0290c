//! The operator's requests, and the switchover when the pod is told to stop.

use std::time::Duration;

use holdfast_plan::election::{Duty, HandOver};
use holdfast_plan::pooler::LONGEST_DRAIN;
use holdfast_protocol::{Action, Request};

use super::inputs::Inputs;
use super::report::explain;
use crate::request::{self, LastRequest};

/// How long the checkpoint before a hand-over may take. Clients write meanwhile.
const PREPARATION: Duration = Duration::from_secs(60);
const PREPARATION_TO_EXIT: Duration = Duration::from_secs(5);
/// How long the primary tries to reach the Lease, before it stops and again to release it.
const TO_BEGIN: Duration = Duration::from_secs(3);
const TO_FINISH: Duration = Duration::from_secs(60);
/// After releasing the Lease, a leaving primary stays this long to tell its peers.
const LINGER: Duration = Duration::from_secs(1);

/// What the requests ask of the elector and the supervisor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestEffects {
    pub checkpoint: bool,
    /// Poolers are to hold their clients back.
    pub pause: bool,
    pub hand_over: Option<HandOver>,
    pub force: bool,
    pub rebuild: Option<String>,
    /// The member is about to go, and must not be elected.
    pub leaving: bool,
    pub exit: bool,
}

#[derive(Default)]
pub struct Requests {
    pub last: LastRequest,
    task: Option<Task>,
    shutdown: Option<Task>,
}

struct Task {
    action: Action,
    since: Duration,
    epoch: u64,
    term: u64,
    paused: Option<Duration>,
    ordered: Option<Duration>,
    stopped: Option<Duration>,
}

type Verdict = Option<Result<String, String>>;

impl Requests {
    pub fn new(mut last: LastRequest) -> Self {
        last.fail_if_interrupted();
        Self { last, ..Self::default() }
    }

    pub fn begin_shutdown(&mut self, inputs: &Inputs) {
        self.shutdown.get_or_insert_with(|| Task::new(Action::Switchover { to: None }, inputs));
    }

    pub fn advance(&mut self, request: Option<&Request>, inputs: &Inputs) -> RequestEffects {
        let mut effects = RequestEffects::default();
        if let Some(shutdown) = &mut self.shutdown {
            let Inputs { now, elector, .. } = *inputs;
            let can_hand_over =
                elector.status().state.claims && elector.record().is_some_and(|it| it.members().len() > 1);
            effects.exit = if shutdown.ordered.is_none() && !can_hand_over {
                !elector.status().state.serving || shutdown.drain(inputs, &mut effects)
            } else {
                shutdown.hand_over(HandOver::Leaving, inputs, &mut effects).is_some()
                    || shutdown.stopped.is_some_and(|at| {
                        now > at
                            + if elector.record().is_some_and(|it| it.released.is_some()) { LINGER } else { TO_BEGIN }
                    })
            };
            effects.leaving = effects.exit || shutdown.ordered.is_some();
            return effects;
        }
        if let Some(request) = self.last.pending(request) {
            self.last.accept(request);
            self.task = Some(Task::new(request.action.clone(), inputs));
            if let Some(refusal) = refusal(&request.action, inputs) {
                self.finish(Err(refusal));
            }
        }
        let Some(task) = &mut self.task else { return effects };
        let verdict = match task.action {
            Action::Switchover { to } => task.hand_over(HandOver::To(to), inputs, &mut effects),
            Action::Promote => task.promote(inputs, &mut effects),
            _ => {
                effects.rebuild = self.last.answer().map(|answer| answer.id);
                task.rebuild(inputs, &effects)
            }
        };
        verdict.into_iter().for_each(|verdict| self.finish(verdict));
        if self.task.is_some() { effects } else { RequestEffects::default() }
    }

    fn finish(&mut self, verdict: Result<String, String>) {
        self.task = None;
        self.last.finish(verdict);
    }
}

fn refusal(action: &Action, inputs: &Inputs) -> Option<String> {
    let Inputs { pod, elector, replicas, .. } = inputs;
    let (name, state) = (pod.name(), elector.status().state);
    match *action {
        Action::Switchover { .. } if !state.serving => Some(format!("{name} is not the primary")),
        Action::Switchover { to } if elector.successor(Some(HandOver::To(to)), *replicas).is_none() => Some(match to {
            Some(to) => format!("{} is not a healthy standby that has caught up", pod.name_of(to)),
            None => "no standby is healthy and has caught up".into(),
        }),
        Action::Promote if state.claims => Some(format!("{name} is the primary already")),
        Action::Promote if state.hears_primary => Some("the primary is alive; use a switchover instead".into()),
        Action::Rebuild if state.claims => Some(format!("{name} is the primary; switch over first")),
        Action::Rebuild if !state.hears_primary || !matches!(elector.duty(), Duty::Follow { .. }) => {
            Some("there is no primary to copy from".into())
        }
        Action::Recover { .. } => Some("Postgres has no such command; use `promote`".into()),
        Action::RestartServer { .. } | Action::Unknown => Some(request::UNSUPPORTED.into()),
        _ => None,
    }
}

impl Task {
    fn new(action: Action, inputs: &Inputs) -> Self {
        let (epoch, term) = inputs.elector.record().map_or((0, 0), |record| (record.epoch, record.term));
        Self { action, since: inputs.now, epoch, term, paused: None, ordered: None, stopped: None }
    }

    /// Has the poolers pause, and says whether the wait for their transactions is over.
    fn drain(&mut self, inputs: &Inputs, effects: &mut RequestEffects) -> bool {
        effects.pause = true;
        let since = *self.paused.get_or_insert(inputs.now);
        inputs.is_drained || inputs.now > since + LONGEST_DRAIN
    }

    fn hand_over(&mut self, order: HandOver, inputs: &Inputs, effects: &mut RequestEffects) -> Verdict {
        let Inputs { now, pod, elector, observed, .. } = *inputs;
        let record = elector.record()?;
        let (to, preparation) = match order {
            HandOver::To(to) => (to, PREPARATION),
            _ => (None, PREPARATION_TO_EXIT),
        };
        if elector.status().state.position.is_some() {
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
        effects.checkpoint = true;
        let is_down = observed.primary_state.is_none();
        let is_prepared = self.paused.is_some() || observed.checkpointed || is_down || now > self.since + preparation;
        if is_prepared && (self.drain(inputs, effects) || is_down) {
            self.ordered.get_or_insert(now);
        }
        let ordered = self.ordered?;
        effects.hand_over = Some(order);
        if elector.durable().refused < record.epoch && now > ordered + TO_BEGIN {
            let cause = match elector.successor(Some(order), inputs.replicas) {
                Some(_) => "the API server is out of reach",
                None => "the standby is out of reach, behind, or lacks a copy of a logical slot",
            };
            return Some(Err(format!("{cause}, so the primary serves on")));
        }
        (now > ordered + TO_FINISH).then(|| Err("no standby has taken over yet".into()))
    }

    fn promote(&self, inputs: &Inputs, effects: &mut RequestEffects) -> Verdict {
        let Inputs { now, pod, elector, .. } = *inputs;
        let state = elector.status().state;
        effects.force = true;
        if state.serving {
            Some(Ok(format!("{} is the primary", pod.name())))
        } else if state.claims || elector.duty() == Duty::Initialize {
            None
        } else if state.hears_primary || elector.record().is_some_and(|record| record.epoch > self.epoch) {
            Some(Err("another member is the primary".into()))
        } else {
            let cause = elector.waits_for().map(|wait| explain(wait, pod).message);
            (now > self.since + TO_FINISH).then(|| Err(cause.unwrap_or("it could not take over".into())))
        }
    }

    fn rebuild(&self, inputs: &Inputs, effects: &RequestEffects) -> Verdict {
        let Inputs { pod, elector, observed, .. } = *inputs;
        if observed.rebuilt == effects.rebuild {
            observed.local.streaming.map(|_| Ok(format!("{} streams from a fresh copy", pod.name())))
        } else {
            let is_lost = elector.record().is_some_and(|record| record.term != self.term);
            is_lost.then(|| Err("the primary changed during the copy".into()))
        }
    }
}

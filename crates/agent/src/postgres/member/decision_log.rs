//! One log line for each decision of the election, with the inputs that it was made from. No I/O.

use holdfast_plan::election::{Actions, Duty, Elector, LeaseCall, Record, Version, Wait};
use serde_json::json;

#[derive(Default)]
pub struct DecisionLog {
    state: Option<(Duty, Option<Wait>)>,
    /// The last change to the Lease that was logged. It is sent again until the API server answers.
    proposal: Option<(Option<Version>, Record)>,
}

impl DecisionLog {
    /// Call it after each tick. Renewals and retries are not new decisions.
    pub fn describe(&mut self, elector: &Elector, actions: &Actions) -> Option<String> {
        let mut decisions = Vec::new();
        let state = (elector.duty(), elector.waits_for().cloned());
        if self.state.as_ref() != Some(&state) {
            decisions.push(format!("duty={:?}", state.0));
            decisions.extend(state.1.iter().map(|wait| format!("waiting_for={wait:?}")));
            self.state = Some(state);
        }
        if let Some(LeaseCall::Swap { expected, record }) = &actions.lease {
            let proposal = (*expected, substance(record));
            let is_renewal = elector.record().is_some_and(|known| substance(known) == proposal.1);
            if !is_renewal && self.proposal.as_ref() != Some(&proposal) {
                decisions.push(format!("proposed={}", json!(record)));
                self.proposal = Some(proposal);
            }
        }
        (!decisions.is_empty()).then(|| {
            format!(
                "election: {} members={} record={}",
                decisions.join(" "),
                json!(elector.member_states()),
                json!(elector.record())
            )
        })
    }
}

/// Without what differs between two attempts at the same write.
fn substance(record: &Record) -> Record {
    Record { serial: 0, history: Vec::new(), ..record.clone() }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use holdfast_plan::election::{Durable, Intent, LeaseOutcome, LocalState, Position, Settled};

    use super::*;

    #[test]
    fn a_decision_is_logged_once_with_its_inputs_however_often_it_is_retried() {
        let settled = Settled { refused: 0, position: Position { term: 0, timeline: 1, offset: 4242 } };
        let local = LocalState { identity: Some(7), fit: true, settled: Some(settled), ..LocalState::default() };
        let intent = Intent { replicas: 1, ..Intent::default() };
        let mut elector = Elector::new(0, Durable::default(), Duration::ZERO);
        let mut log = DecisionLog::default();
        let mut lines = Vec::new();
        let mut writes = 0;
        for tick in 0..200 {
            let now = Duration::from_millis(100 * tick);
            let actions = elector.tick(now, tick as i64, &local, &intent);
            lines.extend(log.describe(&elector, &actions));
            match actions.lease {
                Some(LeaseCall::Read) => elector.lease_answered(now, LeaseOutcome::Found(None)),
                Some(LeaseCall::Swap { .. }) => {
                    writes += 1;
                    elector.lease_answered(now, if writes < 5 { LeaseOutcome::Unknown } else { LeaseOutcome::Swapped });
                }
                None => {}
            }
        }
        let count = |text: &str| lines.iter().filter(|line| line.contains(text)).count();
        assert!(writes >= 5 && lines.len() <= 4, "{writes} writes: {lines:#?}");
        assert_eq!(["waiting_for=Lease", "proposed=", "duty=Lead"].map(count), [1, 1, 1], "{lines:#?}");
        let proposal = lines.iter().find(|line| line.contains("proposed=")).unwrap();
        assert!(proposal.contains(r#""offset":4242"#) && proposal.ends_with("record=null"), "{proposal}");
    }
}

//! Carries out each of the operator's requests at most once, and keeps its answer.

use holdfast_protocol::{Answer, Outcome, Request};
use serde::{Deserialize, Serialize};

pub const UNSUPPORTED: &str = "this agent does not know that request; restart the pod for a later one";

/// An engine whose requests must not be repeated after a restart stores this on the volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LastRequest(Option<Answer>);

impl LastRequest {
    /// For a request that needs no more work.
    pub fn done(request: Option<&Request>) -> Self {
        Self(request.map(|request| answer(request, Outcome::Done)))
    }

    pub fn answer(&self) -> Option<Answer> {
        self.0.clone()
    }

    pub fn is_running(&self) -> bool {
        self.0.as_ref().is_some_and(|answer| answer.outcome == Outcome::Running)
    }

    /// The pod's request, unless it has been accepted already.
    pub fn pending<'a>(&self, request: Option<&'a Request>) -> Option<&'a Request> {
        request.filter(|request| self.0.as_ref().is_none_or(|answer| answer.id != request.id))
    }

    pub fn accept(&mut self, request: &Request) {
        tracing::info!("request {:?}: {:?}", request.id, request.action);
        self.0 = Some(answer(request, Outcome::Running));
    }

    /// Either message is for the user.
    pub fn finish(&mut self, result: Result<String, String>) {
        let Some(answer) = &mut self.0 else { return };
        answer.outcome = if result.is_ok() { Outcome::Done } else { Outcome::Failed };
        answer.message = result.unwrap_or_else(|message| message);
        tracing::info!("request {:?} has ended: {:?}: {}", answer.id, answer.outcome, answer.message);
    }

    /// Call it on what an earlier agent stored.
    pub fn fail_if_interrupted(&mut self) {
        if self.is_running() {
            self.finish(Err("the agent restarted before it had finished".into()));
        }
    }
}

fn answer(request: &Request, outcome: Outcome) -> Answer {
    Answer { id: request.id.clone(), outcome, message: String::new() }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Action;

    use super::*;

    #[test]
    fn a_restart_fails_only_an_unfinished_request_and_repeats_none() {
        let [first, second] = ["1", "2"].map(|id| Request { id: id.into(), action: Action::Promote });
        for (is_finished, want) in [(false, Outcome::Failed), (true, Outcome::Done)] {
            let mut last = LastRequest::default();
            last.accept(last.pending(Some(&first)).unwrap());
            if is_finished {
                last.finish(Ok("done".into()));
            }
            last.fail_if_interrupted();
            assert_eq!(last.answer().unwrap().outcome, want);
            assert_eq!(last.pending(Some(&first)), None);
            assert_eq!(last.pending(Some(&second)), Some(&second));
        }
    }
}

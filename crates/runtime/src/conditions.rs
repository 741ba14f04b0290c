use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::shorten;

const LONGEST_MESSAGE: usize = 2048;

/// Builds a status's conditions anew. Each keeps its time while its truth is unchanged, so that equal observations
/// give an equal status, which needs no write.
pub struct Conditions<'a> {
    previous: &'a [Condition],
    generation: Option<i64>,
    now: Timestamp,
    built: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        // The API keeps whole seconds.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        Self { previous, generation, now, built: Vec::new() }
    }

    pub fn was_true(&self, kind: &str) -> bool {
        self.previous.iter().any(|condition| condition.type_ == kind && condition.status == "True")
    }

    pub fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.previous.iter().find(|condition| condition.type_ == kind && condition.status == status);
        self.built.push(Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: shorten(message, LONGEST_MESSAGE),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(Time(self.now), |condition| condition.last_transition_time.clone()),
        });
    }

    pub fn finish(self) -> Vec<Condition> {
        self.built
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready(previous: &[Condition], second: i64, holds: bool, message: &str) -> Vec<Condition> {
        let mut conditions = Conditions::new(previous, Some(1), Timestamp::from_second(second).unwrap());
        conditions.set("Ready", holds, "Reason", message);
        conditions.finish()
    }

    #[test]
    fn the_time_moves_only_when_the_truth_does() {
        let first = ready(&[], 10, true, "one");
        assert_eq!(ready(&first, 20, true, "one"), first);
        assert_eq!(ready(&first, 20, true, "two")[0].last_transition_time.0.as_second(), 10);
        assert_eq!(ready(&first, 20, false, "one")[0].last_transition_time.0.as_second(), 20);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let message = &ready(&[], 0, true, &"é".repeat(5000))[0].message;
        assert!(message.len() <= LONGEST_MESSAGE && message.ends_with("é…"));
    }
}

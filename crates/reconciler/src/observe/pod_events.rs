//! Why a pod is not made, or does not get its volumes or its network. Kubernetes says that only in events.

use std::sync::Arc;

use holdfast_protocol::Problem;
use holdfast_runtime::{Deadline, Result, shorten};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};

use super::nodes::dead_node_remedy;
use crate::{Children, PodView};

const SHORT: SignedDuration = SignedDuration::from_secs(30);
/// A volume that has just left another node takes a while to detach.
const LONG: SignedDuration = SignedDuration::from_mins(2);
/// The reasons of the events that count, each with the age up to which a pod may meet it in passing.
const REASONS: [(&str, SignedDuration); 7] = [
    ("FailedCreate", SignedDuration::ZERO),
    ("ProvisioningFailed", SHORT),
    ("FailedMount", SHORT),
    ("FailedMapVolume", SHORT),
    ("FailedCreatePodSandBox", SHORT),
    ("NetworkNotReady", LONG),
    (NOT_ATTACHED, LONG),
];
const NOT_ATTACHED: &str = "FailedAttachVolume";
/// Kubernetes thins out an object's events to one in five minutes.
const REPEATED_WITHIN: SignedDuration = SignedDuration::from_mins(6);
const LONGEST_MESSAGE: usize = 1024;

impl Children {
    /// Fills in `creation_failure` and the pods' `obstacle`. It makes no request unless a pod is missing or overdue.
    /// Returns the obstacles that it found, each with the name of its pod or StatefulSet.
    pub async fn read_obstacles(
        &mut self,
        client: &Client,
        namespace: &str,
        now: Timestamp,
    ) -> Result<Vec<(String, Problem)>> {
        let (events, mut found) = (Api::<Event>::namespaced(client.clone(), namespace), Vec::new());
        if let Some(set) = self.set.as_ref().filter(|set| self.pods.len() < set.replicas as usize)
            && now.duration_since(set.record.changed) > SHORT
        {
            self.creation_failure = lasting(&events_of(&events, &set.uid).await?, SignedDuration::MAX);
            found.extend(self.creation_failure.clone().map(|failure| (set.name.clone(), failure)));
        }
        for index in 0..self.pods.len() {
            let Some(obstacle) = self.obstacle_of(&events, &self.pods[index], now).await? else { continue };
            found.push((self.pods[index].name.clone(), obstacle.clone()));
            Arc::make_mut(&mut self.pods[index]).obstacle = Some(obstacle);
        }
        Ok(found)
    }

    async fn obstacle_of(&self, events: &Api<Event>, pod: &PodView, now: Timestamp) -> Result<Option<Problem>> {
        let age = now.duration_since(pod.created);
        if pod.started || pod.sandboxed || pod.gone_by.is_some() || age <= SHORT {
            return Ok(None);
        }
        for claim in self.claims_of(&pod.name).filter(|claim| !claim.bound) {
            // A claim that waits is also told again and again that it does.
            let mut warnings = events_of(events, &claim.uid).await?;
            warnings.retain(is_warning);
            if let Some(Problem { reason, message }) = lasting(&warnings, age) {
                let reason = pod.obstacle.as_ref().map_or(reason, |scheduling| scheduling.reason.clone());
                return Ok(Some(Problem { reason, message: format!("claim {}: {message}", claim.name) }));
            }
        }
        if pod.obstacle.is_some() {
            return Ok(None);
        }
        Ok(lasting(&events_of(events, &pod.uid).await?, age))
    }
}

async fn events_of(events: &Api<Event>, uid: &str) -> Result<Vec<Event>> {
    match events.list(&ListParams::default().fields(&format!("involvedObject.uid={uid}"))).deadline().await {
        // An account that an earlier release made in a member cluster lacks the right.
        Err(error) if error.code() == Some(403) => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}

fn is_warning(event: &Event) -> bool {
    event.type_.as_deref() == Some("Warning")
}

/// A failure that counts at this age, and that no ordinary event has followed.
fn lasting(events: &[Event], age: SignedDuration) -> Option<Problem> {
    let second = |event: &Event| {
        let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
        let precise = repeated.or(event.event_time.as_ref()).map(|time| time.0);
        precise.max(event.last_timestamp.as_ref().map(|time| time.0)).map(Timestamp::as_second)
    };
    // Failures that take turns must not each change the status, so the first to have begun is described.
    let progress = events.iter().filter(|event| !is_warning(event)).map(second).max();
    let counts = |event: &&Event| {
        REASONS.iter().any(|(reason, patience)| event.reason.as_deref() == Some(reason) && age > *patience)
    };
    let current: Vec<_> = events.iter().filter(counts).filter(|event| Some(second(event)) >= progress).collect();
    let newest = current.iter().filter_map(|event| second(event)).max().unwrap_or_default();
    let repeats = |event: &&Event| second(event).is_none_or(|second| newest - second <= REPEATED_WITHIN.as_secs());
    let event = current.into_iter().filter(repeats).min_by_key(|event| &event.metadata.name)?;
    let (reason, mut message) = (event.reason.as_deref()?, shorten(event.message.as_deref()?, LONGEST_MESSAGE));
    if reason == NOT_ATTACHED {
        message += &format!(". If a dead node still holds the volume, {}", dead_node_remedy(None));
    }
    Some(Problem::new(reason, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pod::typed;

    /// Each event is its reason, and the second at which it last happened. They first happened in this order.
    fn told(events: &[(&str, i64)], age: i64) -> Option<String> {
        let event = |(index, &(reason, second)): (usize, &(&str, i64))| {
            let kind = if reason.starts_with("Failed") { "Warning" } else { "Normal" };
            let (metadata, time) = (json!({"name": index.to_string()}), Timestamp::from_second(second).unwrap());
            typed(json!({"metadata": metadata, "type": kind, "reason": reason, "message": "", "lastTimestamp": time}))
        };
        let events: Vec<_> = events.iter().enumerate().map(event).collect();
        lasting(&events, SignedDuration::from_secs(age)).map(|problem| problem.reason)
    }

    #[test]
    fn a_volume_that_does_not_attach_names_the_taint_that_frees_it() {
        for (reason, is_named) in [(NOT_ATTACHED, true), ("FailedMount", false)] {
            let event = typed(json!({"metadata": {}, "type": "Warning", "reason": reason, "message": "In use"}));
            let message = lasting(&[event], SignedDuration::MAX).unwrap().message;
            assert_eq!((message.starts_with("In use"), message.contains("/out-of-service=")), (true, is_named));
        }
    }

    #[test]
    fn only_a_failure_that_lasts_is_told() {
        for (case, events, age, want) in [
            ("a missing ConfigMap", &[("Scheduled", 0), ("FailedMount", 0)][..], 31, Some("FailedMount")),
            ("it came, and the image is large", &[("FailedMount", 8), ("Pulling", 9)], 31, None),
            ("a volume changes nodes", &[("FailedAttachVolume", 1)], 60, None),
            ("it never does", &[("FailedAttachVolume", 1)], 121, Some("FailedAttachVolume")),
            ("two by turns", &[("FailedAttachVolume", 200), ("FailedMount", 240)], 250, Some("FailedAttachVolume")),
            (
                "one has ended",
                &[("FailedMount", 10), ("FailedCreatePodSandBox", 900)],
                950,
                Some("FailedCreatePodSandBox"),
            ),
            ("the pod's status tells of it", &[("FailedScheduling", 1)], 31, None),
        ] {
            assert_eq!(told(events, age).as_deref(), want, "{case}");
        }
    }
}

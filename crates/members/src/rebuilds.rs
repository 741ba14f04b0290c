//! The fleet-wide cap on rebuilds: a list of slots in one Lease, which every replica changes by compare-and-swap.
//!
//! Nobody gives a slot back. Whoever wants one looks at the holders' pods, and drops those that are done. So a replica
//! that dies, or hands a database on, leaves nothing to clean up.

use std::time::Duration;

use holdfast_runtime::{Deadline, Error, FIELD_MANAGER, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::{PodView, SetView, marks};

/// After this a member that is not copying loses its slot, so that it cannot hold up the fleet for ever.
const PATIENCE: SignedDuration = SignedDuration::from_hours(1);

/// How members are rebuilt whose volume went with its node. The default rebuilds none.
#[derive(Clone, Debug, Default)]
pub struct Rebuilds {
    /// How many at once, in all databases.
    pub limit: usize,
    /// For how long the node must have been gone.
    pub grace: Duration,
    /// The Lease that holds the slots, in the operator's own namespace.
    pub lease: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub namespace: String,
    pub database: String,
    pub ordinal: u32,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// It has no pod, no node or no volume yet, or it fails.
    Waiting,
    Copying,
    /// It is ready, or no longer a member.
    Over,
}

impl Rebuilds {
    pub(crate) fn due(&self, gone_since: Timestamp) -> Option<Timestamp> {
        gone_since.checked_add(self.grace).ok().filter(|_| self.limit > 0)
    }

    /// Takes a slot, or else names the members that hold them all.
    pub(crate) async fn admit(&self, client: &Client, wanted: Slot) -> Result<Result<(), Vec<String>>> {
        let leases = Api::<Lease>::default_namespaced(client.clone());
        let mut lease = leases.get_opt(&self.lease).deadline().await?.unwrap_or_default();
        let listed = marks::annotation(&lease.metadata, marks::REBUILDS).and_then(|it| serde_json::from_str(&it).ok());
        let listed: Vec<Slot> = listed.unwrap_or_default();
        let mut slots = Vec::new();
        for slot in listed.into_iter().filter(|slot| slot.holder() != wanted.holder()) {
            if is_held(slot.stage(client).await?, wanted.since.duration_since(slot.since)) {
                slots.push(slot);
            }
        }
        if slots.len() >= self.limit {
            return Ok(Err(slots.iter().map(Slot::holder).collect()));
        }
        slots.push(wanted);
        lease.metadata.name = Some(self.lease.clone());
        lease.annotations_mut().insert(marks::REBUILDS.into(), serde_json::to_string(&slots)?);
        let options = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        match lease.metadata.resource_version {
            Some(_) => leases.replace(&self.lease, &options, &lease).deadline().await?,
            None => leases.create(&options, &lease).deadline().await?,
        };
        Ok(Ok(()))
    }
}

impl Slot {
    fn pod(&self) -> String {
        format!("{}-{}", self.database, self.ordinal)
    }

    fn holder(&self) -> String {
        format!("{}/{}", self.namespace, self.pod())
    }

    async fn stage(&self, client: &Client) -> Result<Stage> {
        // A namespace that is no longer served is as good as gone.
        let is_absent = |error: &Error| matches!(error.code(), Some(403 | 404));
        match Api::<Pod>::namespaced(client.clone(), &self.namespace).get(&self.pod()).deadline().await {
            Ok(pod) => return Ok(stage_of(&PodView::from(&pod))),
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(error),
        }
        match Api::<StatefulSet>::namespaced(client.clone(), &self.namespace).get(&self.database).deadline().await {
            Ok(set) if self.ordinal < SetView::from(&set).replicas => Ok(Stage::Waiting),
            Err(error) if !is_absent(&error) => Err(error),
            _ => Ok(Stage::Over),
        }
    }
}

fn stage_of(pod: &PodView) -> Stage {
    match &pod.report {
        _ if pod.ready => Stage::Over,
        Some(report) if pod.running && report.problem.is_none() => Stage::Copying,
        _ => Stage::Waiting,
    }
}

fn is_held(stage: Stage, age: SignedDuration) -> bool {
    match stage {
        Stage::Waiting => age < PATIENCE,
        Stage::Copying => true,
        Stage::Over => false,
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{Problem, Report};

    use super::*;

    #[test]
    fn a_slot_is_held_until_its_member_is_ready_but_not_for_ever_by_one_that_is_stuck() {
        let running = |problem| PodView {
            running: true,
            report: Some(Report { problem, ..Report::default() }),
            ..PodView::default()
        };
        for (case, pod, want) in [
            ("cannot be scheduled", PodView::default(), [true, false]),
            ("copies", running(None), [true, true]),
            ("fails to copy", running(Some(Problem::new("CopyFailed", ""))), [true, false]),
            ("has died", PodView { running: false, ..running(None) }, [true, false]),
            ("is ready", PodView { ready: true, ..running(None) }, [false, false]),
        ] {
            let held = [59, 61].map(|minutes| is_held(stage_of(&pod), SignedDuration::from_mins(minutes)));
            assert_eq!(held, want, "{case}");
        }
    }
}

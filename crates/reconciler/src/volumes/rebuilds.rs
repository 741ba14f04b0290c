//! The fleet-wide cap on rebuilds: a list of slots in one Lease, which every replica changes by compare-and-swap.
//!
//! Nobody gives a slot back. Whoever wants one looks at the holders, and drops those that are done. So a replica
//! that dies, or hands a database on, leaves nothing to clean up.

use std::time::Duration;

use holdfast_runtime::{Deadline, Error, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::volumes::location::VolumeLocation;
use crate::{ClaimView, Cluster, Member, MemberSet, Observed, PodView, Rebuilds, SetSpec, SetView, annotations};

/// After this a member that is not copying loses its slot, so that it cannot hold up the fleet for ever.
const PATIENCE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Slot {
    namespace: String,
    database: String,
    ordinal: u32,
    claim: String,
    /// The uid of the claim that is given up. It tells one rebuild of a member from the next.
    lost_uid: String,
    since: Timestamp,
}

pub(crate) enum Admission {
    /// This rebuild has a slot from an earlier attempt. Trying again does not prolong it.
    Held,
    Open(Vacancy),
    Full(Queue),
}

/// The Lease as it was read, with the wanted slot added.
pub(crate) struct Vacancy(Box<Lease>);

pub(crate) struct Queue {
    /// The members that hold every slot.
    pub holders: Vec<String>,
    /// For how long none of the slots has changed hands.
    pub unmoved: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// It has no pod, no node or no volume yet, or it fails.
    Waiting,
    Copying,
    /// It has its copy, or is no longer a member.
    Over,
}

impl Rebuilds {
    /// Slots are counted in the operator's own cluster, so members elsewhere are rebuilt only by hand.
    pub(crate) fn of(&self, member_set: &MemberSet) -> Self {
        Self { limit: if matches!(member_set.cluster, Cluster::Own) { self.limit } else { 0 }, ..self.clone() }
    }

    pub(crate) fn due(&self, gone_since: Timestamp) -> Option<Timestamp> {
        gone_since.checked_add(self.grace).ok().filter(|_| self.limit > 0)
    }

    /// Whether there is a slot for this rebuild. It writes nothing.
    pub(crate) async fn ask(&self, client: &Client, wanted: Slot) -> Result<Admission> {
        let leases = Api::<Lease>::default_namespaced(client.clone());
        let lease = leases.get_opt(&self.lease).deadline().await?.unwrap_or_default();
        let listed = annotations::annotation(&lease.metadata, annotations::REBUILDS)
            .and_then(|it| serde_json::from_str(&it).ok());
        let listed: Vec<Slot> = listed.unwrap_or_default();
        let mut held = Vec::new();
        for slot in listed {
            if is_held(slot.stage(client).await?, wanted.since.duration_since(slot.since)) {
                held.push(slot);
            }
        }
        self.admission(lease, held, wanted)
    }

    fn admission(&self, mut lease: Lease, mut held: Vec<Slot>, wanted: Slot) -> Result<Admission> {
        if held.iter().any(|slot| slot.lost_uid == wanted.lost_uid) {
            return Ok(Admission::Held);
        }
        held.retain(|slot| slot.holder() != wanted.holder());
        if held.len() >= self.limit {
            let youngest = held.iter().map(|slot| wanted.since.duration_since(slot.since)).min();
            let unmoved = youngest.and_then(|age| age.try_into().ok()).unwrap_or_default();
            return Ok(Admission::Full(Queue { holders: held.iter().map(Slot::holder).collect(), unmoved }));
        }
        held.push(wanted);
        lease.metadata.name = Some(self.lease.clone());
        lease.annotations_mut().insert(annotations::REBUILDS.into(), serde_json::to_string(&held)?);
        Ok(Admission::Open(Vacancy(Box::new(lease))))
    }
}

impl Vacancy {
    /// Fails with a conflict if somebody else has taken a slot since.
    pub async fn take(self, client: &Client) -> Result<()> {
        let (leases, lease) = (Api::<Lease>::default_namespaced(client.clone()), &*self.0);
        let options = holdfast_runtime::posting();
        match lease.metadata.resource_version {
            Some(_) => leases.replace(&lease.name_any(), &options, lease).deadline().await.map(drop),
            None => leases.create(&options, lease).deadline().await.map(drop),
        }
    }
}

impl Slot {
    /// Absent unless the member's volume went with its node.
    pub fn wanted_by(spec: &SetSpec, observed: &Observed, member: &Member, now: Timestamp) -> Option<Self> {
        let VolumeLocation::Gone { claims, .. } = observed.volume_locations.get(&member.name)? else { return None };
        let lost = member.claims.iter().find(|claim| claims.contains(&claim.uid))?;
        Some(Self {
            namespace: spec.namespace.clone(),
            database: spec.name.clone(),
            ordinal: member.id.ordinal,
            claim: lost.name.clone(),
            lost_uid: lost.uid.clone(),
            since: now,
        })
    }

    fn pod(&self) -> String {
        format!("{}-{}", self.database, self.ordinal)
    }

    fn holder(&self) -> String {
        format!("{}/{}", self.namespace, self.pod())
    }

    /// A server has run on the new claim. Unlike a pod's readiness that stays true, so a finished slot cannot revive.
    fn is_fulfilled_by(&self, claim: &ClaimView) -> bool {
        claim.uid != self.lost_uid && claim.data_format.is_some()
    }

    async fn stage(&self, client: &Client) -> Result<Stage> {
        // A namespace that is no longer served is as good as gone.
        let is_absent = |error: &Error| matches!(error.code(), Some(403 | 404));
        let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &self.namespace);
        match claims.get(&self.claim).deadline().await {
            Ok(claim) if self.is_fulfilled_by(&ClaimView::from(&claim)) => return Ok(Stage::Over),
            Err(error) if !is_absent(&error) => return Err(error),
            _ => {}
        }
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

    fn slot(database: &str, lost_uid: &str, second: i64) -> Slot {
        let since = Timestamp::from_second(second).unwrap();
        Slot { namespace: "ns".into(), database: database.into(), lost_uid: lost_uid.into(), since, ..Slot::default() }
    }

    #[test]
    fn a_rebuild_takes_one_slot_and_trying_again_does_not_renew_it() {
        let (rebuilds, wanted) = (Rebuilds { limit: 2, ..Rebuilds::default() }, slot("a", "a2", 100));
        let ask = |held: &[Slot]| rebuilds.admission(Lease::default(), held.to_vec(), wanted.clone()).unwrap();
        let other = slot("b", "b1", 10);
        assert!(matches!(ask(&[other.clone(), slot("a", "a2", 50)]), Admission::Held));

        let Admission::Open(Vacancy(lease)) = ask(&[other.clone(), slot("a", "a1", 50)]) else {
            panic!("the slot of the member's earlier rebuild is taken over");
        };
        let listed: Vec<Slot> = serde_json::from_str(&lease.annotations()[annotations::REBUILDS]).unwrap();
        assert_eq!(listed, [other.clone(), wanted.clone()]);

        let Admission::Full(queue) = ask(&[other, slot("c", "c1", 70)]) else { panic!("both slots are held") };
        assert_eq!((queue.holders.join(" "), queue.unmoved.as_secs()), ("ns/b-0 ns/c-0".into(), 30));
    }

    #[test]
    fn only_data_on_a_new_claim_ends_a_rebuild_for_good() {
        for (uid, format, want) in [("lost", Some("17"), false), ("new", None, false), ("new", Some("17"), true)] {
            let claim = ClaimView { uid: uid.into(), data_format: format.map(String::from), ..ClaimView::default() };
            assert_eq!(slot("a", "lost", 0).is_fulfilled_by(&claim), want, "{uid} {format:?}");
        }
    }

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

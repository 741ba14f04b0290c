//! Leader election among the operator's replicas, on one Lease.
//!
//! No clocks are compared. A candidate waits until the Lease has stood unchanged for its duration by the candidate's
//! own clock, and the leader gives up well before that, counting from when it sent its last successful renewal.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Deadline, Result};

const LEASE_SECONDS: i32 = 15;
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
    renewed: Instant,
}

impl Election {
    /// No two live processes may share an `identity`.
    pub fn new(client: Client, namespace: &str, name: &str, identity: &str) -> Self {
        let api = Api::namespaced(client, namespace);
        Self { api, name: name.into(), identity: identity.into(), seen: None, renewed: Instant::now() }
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        while self.attempt().await != Some(true) {
            sleep(PERIOD).await;
        }
    }

    /// Renews the Lease, and returns when this replica must stop acting as the leader.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(PERIOD).await;
                self.attempt().await
            };
            if matches!(timeout_at(deadline, renewal).await, Err(_) | Ok(Some(false))) {
                return;
            }
        }
    }

    /// Lets another replica take over at once. Call it only after the leader's work has stopped.
    pub async fn release(&self) {
        let release = async {
            // A renewal that was cancelled in flight can still land, and conflict with the first try.
            loop {
                let Some(mut lease) = self.api.get_opt(&self.name).deadline().await? else { return Ok(()) };
                if holder(&lease) != Some(&self.identity) {
                    return Ok(());
                }
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.api.replace(&self.name, &PostParams::default(), &lease).deadline().await {
                    Err(error) if error.is_conflict() => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if let Err(error) = timeout(ATTEMPT_DEADLINE, release).await.unwrap_or(Err(crate::Error::Deadline)) {
            tracing::warn!(%error, "the Lease was not released, so the next leader will wait for it to expire");
        }
    }

    /// Whether this replica holds the Lease, if that could be found out.
    async fn attempt(&mut self) -> Option<bool> {
        let sent = Instant::now();
        match timeout(ATTEMPT_DEADLINE, self.claim()).await {
            Ok(Ok(true)) => {
                self.renewed = sent;
                return Some(true);
            }
            Ok(Ok(false)) => return Some(false),
            Ok(Err(error)) if error.is_conflict() => {}
            Ok(Err(error)) => tracing::warn!(%error, lease = self.name, "leader election failed and will be retried"),
            Err(_) => tracing::warn!(lease = self.name, "leader election timed out and will be retried"),
        }
        None
    }

    async fn claim(&mut self) -> Result<bool> {
        let current = self.api.get_opt(&self.name).deadline().await?;
        if let Some(lease) = &current
            && self.seen.as_ref().is_none_or(|(seen, _)| seen != lease)
        {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        // Judging by what was last seen means that deleting the Lease does not cut its holder's term short.
        if self.seen.as_ref().is_some_and(|(seen, since)| !may_claim(seen, &self.identity, since.elapsed())) {
            return Ok(false);
        }
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(claimed(&lease, &self.identity, Timestamp::now()));
        let written = if exists {
            self.api.replace(&self.name, &PostParams::default(), &lease).deadline().await?
        } else {
            self.api.create(&PostParams::default(), &lease).deadline().await?
        };
        self.seen = Some((written, Instant::now()));
        Ok(true)
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

fn may_claim(lease: &Lease, identity: &str, unchanged_for: Duration) -> bool {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(LEASE_SECONDS);
    holder(lease).is_none_or(|holder| holder == identity) || unchanged_for.as_secs() >= seconds.unsigned_abs().into()
}

fn claimed(lease: &Lease, identity: &str, now: Timestamp) -> LeaseSpec {
    let mut spec = lease.spec.clone().unwrap_or_default();
    if holder(lease) != Some(identity) {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    LeaseSpec { renew_time: Some(MicroTime(now)), lease_duration_seconds: Some(LEASE_SECONDS), ..spec }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held_by(identity: &str) -> Lease {
        // A renewal time long past: another machine's clock must not matter.
        Lease { spec: Some(claimed(&Lease::default(), identity, Timestamp::UNIX_EPOCH)), ..Lease::default() }
    }

    #[test]
    fn a_held_lease_is_taken_only_after_standing_still_for_its_duration() {
        for (case, lease, seconds, want) in [
            ("released", held_by(""), 0, true),
            ("our own", held_by("me"), 0, true),
            ("freshly seen", held_by("other"), 0, false),
            ("its holder has only just given up", held_by("other"), RENEW_DEADLINE.as_secs(), false),
            ("expired", held_by("other"), 15, true),
        ] {
            assert_eq!(may_claim(&lease, "me", Duration::from_secs(seconds)), want, "{case}");
        }
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let transitions = |identity| claimed(&held_by("me"), identity, Timestamp::UNIX_EPOCH).lease_transitions;
        assert_eq!((transitions("me"), transitions("other")), (Some(0), Some(1)));
    }
}

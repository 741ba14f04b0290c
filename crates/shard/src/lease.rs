//! One index's Lease. No clocks are compared: it has expired once we have seen it stand still for its duration.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tokio::time::Instant;

use crate::names;

pub(crate) struct Claim {
    api: Api<Lease>,
    configuration: String,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
}

impl Claim {
    pub fn new(api: Api<Lease>, configuration: &str, index: usize, identity: &str) -> Self {
        let name = names::lease(configuration, index);
        Self { api, configuration: configuration.into(), name, identity: identity.into(), seen: None }
    }

    /// Takes the Lease if it is free, and returns how often it has been taken.
    pub async fn acquire(&mut self, seconds: u16) -> kube::Result<Option<u32>> {
        let current = self.api.get_opt(&self.name).await?;
        if let Some(lease) = current.as_ref().filter(|&lease| self.seen.as_ref().is_none_or(|seen| seen.0 != *lease)) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        // Judging by what was last seen means that deleting the Lease does not cut its holder's term short.
        if self.seen.as_ref().is_some_and(|(lease, since)| !is_free(lease, &self.identity, since.elapsed())) {
            return Ok(None);
        }
        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.labels_mut().insert(names::LEASE_LABEL.into(), self.configuration.clone());
        let spec = lease.spec.get_or_insert_default();
        let transitions = spec.lease_transitions.unwrap_or_default().saturating_add(1);
        spec.holder_identity = Some(self.identity.clone());
        spec.acquire_time = Some(MicroTime(jiff::Timestamp::now()));
        spec.lease_transitions = Some(transitions);
        spec.lease_duration_seconds = Some(seconds.into());
        self.write(lease).await?;
        Ok(Some(transitions.unsigned_abs()))
    }

    /// Returns whether the Lease is still ours.
    pub async fn renew(&self) -> kube::Result<bool> {
        let Some(lease) = self.ours().await? else { return Ok(false) };
        self.write(lease).await.map(|()| true)
    }

    pub async fn release(&self) -> kube::Result<()> {
        // A renewal that was cancelled in flight can still land, and conflict with the first try.
        while let Some(mut lease) = self.ours().await? {
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.write(lease).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }

    async fn ours(&self) -> kube::Result<Option<Lease>> {
        Ok(self.api.get_opt(&self.name).await?.filter(|lease| holder(lease) == Some(&self.identity)))
    }

    async fn write(&self, mut lease: Lease) -> kube::Result<()> {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(jiff::Timestamp::now()));
        match lease.metadata.resource_version {
            Some(_) => self.api.replace(&self.name, &PostParams::default(), &lease).await.map(drop),
            None => self.api.create(&PostParams::default(), &lease).await.map(drop),
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

fn is_free(lease: &Lease, identity: &str, unchanged_for: Duration) -> bool {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default();
    holder(lease).is_none_or(|holder| holder == identity) || unchanged_for.as_secs() >= seconds.unsigned_abs().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_process_of_the_same_pod_waits_like_any_other() {
        for (holder, seconds, want) in [("", 0, true), ("a_1", 0, true), ("a_2", 14, false), ("a_2", 15, true)] {
            let lease = serde_json::json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 15}});
            let lease = serde_json::from_value(lease).unwrap();
            assert_eq!(is_free(&lease, "a_1", Duration::from_secs(seconds)), want, "{holder} after {seconds} s");
        }
    }
}

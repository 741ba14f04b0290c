//! Finding this pod's index, and holding its Lease.

use std::pin::pin;
use std::time::Duration;

use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use crate::lease::Claim;
use crate::term::{Moment, Term};

const POLL: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(5);
const DEFAULT_LEASE_SECONDS: u16 = 15;

/// One pod's part in a `ShardConfiguration`.
pub struct Shard {
    client: Client,
    configuration: String,
    pod: String,
    /// Unique to this process: a pod's name can be in use twice when a node is cut off.
    identity: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Place {
    index: usize,
    lease_seconds: u16,
}

impl Shard {
    /// `pod` is this pod's name. Its namespace is the client's default one.
    pub fn new(client: Client, configuration: &str, pod: &str) -> Self {
        let identity = format!("{pod}_{:016x}", fastrand::u64(..));
        Self { client, configuration: configuration.into(), pod: pod.into(), identity }
    }

    /// Runs `work` once for each term, until `stop` or `work` completes.
    ///
    /// `work` must start its watches anew each time, because objects may have left between two terms. Its future is
    /// dropped when the term ends. Reconciles that are under way get what is left of the term to finish.
    pub async fn run<F: Future<Output = ()>>(self, stop: impl Future<Output = ()>, mut work: impl FnMut(Term) -> F) {
        let mut stop = pin!(stop);
        loop {
            let (place, claim, term) = tokio::select! {
                biased;
                () = &mut stop => return,
                acquired = self.acquire() => acquired,
            };
            tracing::info!(shard = place.index, "holding the shard's Lease");
            // Also ends the term if this future is dropped, for the sake of reconciles in other tasks.
            let ending = Ending(&term);
            let mut working =
                Box::pin(work(term.clone()).instrument(tracing::info_span!("shard", index = place.index)));
            let (stopping, returned) = tokio::select! {
                biased;
                () = term.expired() => (false, false),
                () = self.hold(place, &claim, &term) => (false, false),
                () = &mut stop => (true, false),
                () = &mut working => (true, true),
            };
            let finished = tokio::select! {
                biased;
                () = term.expired() => false,
                () = term.wind_down() => true,
                () = &mut working, if !returned => false,
            };
            drop((ending, working));
            // A reconcile that was cut short may have a request on its way, so the next holder must wait.
            let released = finished && matches!(timeout(CALL_DEADLINE, claim.release()).await, Ok(Ok(())));
            tracing::info!(shard = place.index, released, "no longer holding the shard's Lease");
            if stopping {
                return;
            }
        }
    }

    async fn acquire(&self) -> (Place, Claim, Term) {
        let (mut candidate, mut told) = (None, String::new());
        loop {
            let reason = match timeout(CALL_DEADLINE, self.try_acquire(&mut candidate)).await {
                Ok(Ok(Ok(acquired))) => return acquired,
                Ok(Ok(Err(reason))) => reason.to_owned(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the API server did not answer".to_owned(),
            };
            if reason != told {
                tracing::info!(configuration = self.configuration, reason, "waiting for a shard");
                told = reason;
            }
            sleep(POLL).await;
        }
    }

    async fn try_acquire(
        &self,
        candidate: &mut Option<(usize, Claim)>,
    ) -> kube::Result<Result<(Place, Claim, Term), &'static str>> {
        let place = match self.place().await? {
            Ok(place) => place,
            Err(reason) => return Ok(Err(reason)),
        };
        let leases = Api::default_namespaced(self.client.clone());
        let mut claim = match candidate.take() {
            Some((index, claim)) if index == place.index => claim,
            _ => Claim::new(leases, &self.configuration, place.index, &self.identity),
        };
        let sent = Moment::now();
        let Some(number) = claim.acquire(place.lease_seconds).await? else {
            *candidate = Some((place.index, claim));
            return Ok(Err("its Lease has another holder"));
        };
        // The last third of the Lease is left for requests on their way, and for clocks that run at other rates.
        let length = Duration::from_secs(place.lease_seconds.into()) * 2 / 3;
        Ok(Ok((place, claim, Term::new(self.client.clone(), &self.configuration, place.index, number, sent, length))))
    }

    /// Renews the Lease, and returns when this pod has lost it or its place.
    async fn hold(&self, place: Place, claim: &Claim, term: &Term) {
        let period = Duration::from_secs(place.lease_seconds.into()) / 5;
        loop {
            sleep(period).await;
            let renewal = async {
                if self.place().await? != Ok(place) {
                    return Ok(false);
                }
                let sent = Moment::now();
                let is_ours = claim.renew().await?;
                if is_ours {
                    term.extend(sent)
                } else {
                    term.end()
                }
                Ok::<_, kube::Error>(is_ours)
            };
            match timeout(CALL_DEADLINE, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => return,
                Ok(Err(error)) => tracing::warn!(shard = place.index, %error, "the shard's Lease was not renewed"),
                Err(_) => tracing::warn!(shard = place.index, "renewing the shard's Lease timed out"),
            }
        }
    }

    async fn place(&self) -> kube::Result<Result<Place, &'static str>> {
        let kind = GroupVersionKind::gvk("operator.k8s.appscode.com", "v1alpha1", "ShardConfiguration");
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::from_gvk(&kind));
        Ok(match api.get_opt(&self.configuration).await?.filter(|found| found.metadata.deletion_timestamp.is_none()) {
            Some(found) => place_in(&found.data, self.client.default_namespace(), &self.pod),
            None => Err("the ShardConfiguration does not exist"),
        })
    }
}

struct Ending<'a>(&'a Term);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.end();
    }
}

fn place_in(configuration: &Value, namespace: &str, pod: &str) -> Result<Place, &'static str> {
    let handoff = &configuration["spec"]["safeHandoff"];
    if !handoff.is_object() {
        return Err("the ShardConfiguration lacks spec.safeHandoff; add `safeHandoff: {}`");
    }
    let seconds = handoff["leaseSeconds"].as_u64().and_then(|seconds| seconds.try_into().ok());
    let controllers = configuration["status"]["controllers"].as_array().into_iter().flatten();
    let index = controllers
        .filter(|controller| controller["namespace"] == namespace)
        .find_map(|controller| controller["pods"].as_array()?.iter().position(|name| name == pod))
        .ok_or("the ShardConfiguration's status does not list this pod")?;
    Ok(Place { index, lease_seconds: seconds.unwrap_or(DEFAULT_LEASE_SECONDS) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_has_a_place_only_in_its_own_namespace_and_with_safe_handoff() {
        let status = json!({"controllers": [{"namespace": "ops", "pods": ["a", "b"]}]});
        let safe = json!({"spec": {"safeHandoff": {}}, "status": status});
        assert_eq!(place_in(&safe, "ops", "b"), Ok(Place { index: 1, lease_seconds: 15 }));
        assert!(place_in(&safe, "other", "b").is_err() && place_in(&safe, "ops", "c").is_err());
        assert!(place_in(&json!({"spec": {}, "status": status}), "ops", "b").unwrap_err().contains("safeHandoff"));
    }
}

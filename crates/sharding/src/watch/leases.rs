//! Reading, seizing and removing the shards' Leases.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use holdfast_runtime::{Deadline, Result};
use holdfast_shard::names;
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ListParams, Patch};
use kube::runtime::watcher;
use kube::{Api, Client};
use serde_json::json;

use super::{Updates, snapshots};
use crate::handoff::{Holder, Lease};
use crate::placement::Index;

/// No pod can have this name.
const MANAGER: &str = "holdfast.dev/manager";

#[derive(Clone)]
pub struct LeaseApi {
    api: Api<coordination::Lease>,
    configuration: String,
    pub seconds: u16,
}

impl LeaseApi {
    pub fn new(client: Client, namespace: &str, configuration: &str, seconds: u16) -> Self {
        Self { api: Api::namespaced(client, namespace), configuration: configuration.into(), seconds }
    }

    pub fn watch(&self) -> Updates<BTreeMap<Index, Lease>> {
        let configuration = self.configuration.clone();
        let trim = move |lease: coordination::Lease| {
            let (name, spec) = (lease.metadata.name?, lease.spec.unwrap_or_default());
            let index: Index = name.rsplit('-').next()?.parse().ok()?;
            let holder = match spec.holder_identity.as_deref() {
                None | Some("") => Holder::Released,
                Some(MANAGER) => Holder::Manager,
                Some(_) => Holder::Shard,
            };
            let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into());
            let lease = Lease { holder, version: lease.metadata.resource_version?, duration };
            (name == names::lease(&configuration, index.into())).then_some((index, lease))
        };
        let config = watcher::Config::default().labels(&self.selector());
        snapshots(self.api.clone(), config, trim).map_ok(|leases| leases.into_values().collect()).boxed()
    }

    /// Succeeds only if the Lease still has this version or, given none, still does not exist.
    pub async fn seize(&self, index: Index, version: Option<String>) -> Result<()> {
        let name = names::lease(&self.configuration, index.into());
        let lease = json!({
            "metadata": {"name": name, "resourceVersion": version, "labels": {names::LEASE_LABEL: self.configuration}},
            "spec": {
                "holderIdentity": MANAGER,
                "leaseDurationSeconds": self.seconds,
                "renewTime": MicroTime(jiff::Timestamp::now()),
            },
        });
        match version {
            Some(_) => self.api.patch(&name, &Default::default(), &Patch::Merge(lease)).deadline().await.map(drop),
            None => self.api.create(&Default::default(), &serde_json::from_value(lease)?).deadline().await.map(drop),
        }
    }

    pub async fn remove_all(&self) -> Result<()> {
        for lease in self.api.list_metadata(&ListParams::default().labels(&self.selector())).deadline().await? {
            let (name, uid) = (lease.metadata.name.unwrap_or_default(), lease.metadata.uid.unwrap_or_default());
            holdfast_runtime::delete_exactly(&self.api, &name, &uid).await?;
        }
        Ok(())
    }

    fn selector(&self) -> String {
        format!("{}={}", names::LEASE_LABEL, self.configuration)
    }
}

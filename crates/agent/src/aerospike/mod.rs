//! Aerospike. There is no primary: each agent runs its own server, and asks every node whether the cluster is stable.

mod access;
mod admin;
mod claims;
mod clearing;
mod cold_start;
mod conf;
mod dial;
mod drain;
mod drift;
mod duties;
mod first_use;
mod metrics;
mod nodes;
mod quiesce;
mod reload;
mod restart;
mod reuse;
mod roster;
mod running;
mod stability;
mod supervisor;
#[cfg(test)]
mod tests;
mod tls;
mod usage;
mod wire;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::LiveStatus;
use holdfast_protocol::aerospike::{Bundle, HOST_IP_VARIABLE};
use holdfast_protocol::layout::{AGENT_IN_POD, TOOLS_DIR};
use tokio::sync::watch;

use crate::cluster::Cluster;
use crate::metrics::Cache;
use crate::pod::Pod;
use crate::reporter::{self, Publication};
use crate::{child, mounts, status};

type Mounted = mounts::Mounted<Bundle>;
type Mounts = mounts::Mounts<Bundle>;

/// No member has a role, so no pod gets this.
const ROLE_LABEL: &str = "holdfast.dev/role";
const LAST_REPORT: Duration = Duration::from_millis(500);

/// Where this member runs.
struct Place {
    pod: String,
    namespace: String,
    address: IpAddr,
    host: Option<IpAddr>,
    tools: PathBuf,
    /// The program, and its first arguments.
    server: Vec<String>,
}

pub async fn run() -> Result<()> {
    let mut termination = std::pin::pin!(child::termination()?);
    let pod = Pod::from_environment()?;
    let host = std::env::var(HOST_IP_VARIABLE).ok().and_then(|text| text.parse().ok());
    let place = Place {
        pod: pod.name(),
        namespace: pod.namespace.clone(),
        address: pod.address,
        host,
        tools: TOOLS_DIR.into(),
        server: vec!["asd".into()],
    };

    let (live, mut statuses) = watch::channel(LiveStatus::default());
    let (dialer, dialers) = watch::channel(None);
    let (cache, address) = (Arc::new(Cache::default()), pod.address);
    status::serve(statuses.clone(), move || {
        let (cache, dialer) = (cache.clone(), dialers.borrow().clone());
        async move { cache.get(metrics::render(dialer, address)).await }
    })
    .await?;
    let cluster = Cluster::new(pod);
    let (publication, publications) = watch::channel(Publication::default());
    let reporting = tokio::spawn(reporter::run(cluster.clone(), ROLE_LABEL, publications));
    tokio::spawn(async move {
        while statuses.changed().await.is_ok() {
            publication.send_modify(|publication| publication.report = statuses.borrow().report.clone());
        }
    });

    let mounts = tokio::select! {
        mounts = mounts::watch::<Bundle>() => mounts,
        () = &mut termination => return Ok(()),
    };
    // The agent was installed before any other container of the pod ran.
    let since = std::fs::metadata(AGENT_IN_POD).and_then(|it| it.modified()).context(AGENT_IN_POD)?;
    let spared = clearing::Spared { mounts: clearing::mount_points()?, since };
    let volumes = first_use::Volumes { claims: cluster, pod: place.pod.clone(), notes: TOOLS_DIR.into(), spared };
    supervisor::Supervisor::new(place, mounts, volumes, live, dialer).run(termination).await;
    let _ = tokio::time::timeout(LAST_REPORT, reporting).await;
    Ok(())
}

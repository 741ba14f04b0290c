//! Aerospike. There is no primary: each agent runs its own server, and asks every node whether the cluster is stable.

mod access;
mod admin;
mod claims;
mod clearing;
mod cold_start;
mod conf;
mod coordinator;
mod dial;
mod drain;
mod drift;
mod first_use;
mod metrics;
mod networks;
mod nodes;
mod quiesce;
mod reload;
mod replication_factor;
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
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use holdfast_protocol::aerospike::{Bundle, ENGINE, HOST_IP_VARIABLE, Member, NETWORK_STATUS_DIR, NETWORK_STATUS_FILE};
use holdfast_protocol::layout::{AGENT_IN_POD, TOOLS_DIR};
use tokio::sync::watch;

use crate::agent::{Agent, Engine};
use crate::metrics::Cache;
use crate::mounts;
use crate::reporter::RoleLabel;

type Mounted = mounts::Mounted<Bundle>;
type Mounts = mounts::Mounts<Bundle>;

pub const AGENT: Engine = Engine { name: ENGINE, fenced: None, hidden_variables: &[], run: || Box::pin(run()) };

/// Where this member runs.
struct Environment {
    pod: String,
    namespace: String,
    address: IpAddr,
    host: Option<IpAddr>,
    tools: PathBuf,
    /// The program, and its first arguments.
    server: Vec<String>,
}

impl Environment {
    /// The pod's addresses on the secondary networks that this configuration uses.
    fn networks(&self, text: &str) -> Result<networks::Networks> {
        let status = std::fs::read_to_string(Path::new(NETWORK_STATUS_DIR).join(NETWORK_STATUS_FILE));
        networks::resolve(text, &status.unwrap_or_default(), &self.namespace)
    }

    /// The file for this member, but for its seeds. Fails while a value is missing.
    fn fill(&self, text: &str, member: &Member) -> Result<String> {
        conf::fill(&networks::expand(text, &self.networks(text)?), member, self.address, self.host)
    }
}

async fn run() -> Result<()> {
    let mut agent = Agent::new()?;
    let pod = agent.pod.clone();
    let host = std::env::var(HOST_IP_VARIABLE).ok().and_then(|text| text.parse().ok());
    let env = Environment {
        pod: pod.name(),
        namespace: pod.namespace.clone(),
        address: pod.address,
        host,
        tools: TOOLS_DIR.into(),
        server: vec!["asd".into()],
    };

    let (dialer, dialers) = watch::channel(None);
    let cache = Cache::default();
    let metrics = move || {
        let cache = cache.clone();
        let dialer = dialers.borrow().clone();
        async move { cache.get(metrics::render(dialer, pod.address)).await }
    };
    agent.serve(RoleLabel::NONE, metrics).await?;
    let Some(mounts) = agent.shutdown.or_complete(mounts::watch::<Bundle>()).await else { return Ok(()) };
    // The agent was installed before any other container of the pod ran.
    let since = std::fs::metadata(AGENT_IN_POD).and_then(|it| it.modified()).context(AGENT_IN_POD)?;
    let spared = clearing::Spared { mounts: clearing::mount_points()?, since };
    let volumes =
        first_use::Volumes { claims: agent.api.clone(), pod: env.pod.clone(), notes: TOOLS_DIR.into(), spared };
    supervisor::Supervisor::new(env, mounts, volumes, agent.status.clone(), dialer)
        .run(agent.shutdown.requested())
        .await;
    agent.finish().await;
    Ok(())
}

//! MongoDB replica sets. The servers replicate and elect by themselves. Each agent talks to its own server alone, and
//! decides from what that reports, so it can be restarted at any point.

mod arbiter;
mod backup;
mod bundle_serial;
mod configuration;
mod coordinators;
mod data;
mod drift;
mod exporter;
mod feature_version;
mod health;
mod job;
mod member;
mod metrics;
pub mod monitor;
mod report;
mod requests;
mod router;
mod running;
mod server;
mod session;
mod settings;
mod sharding;
mod state;
mod switchover;
mod tasks;
#[cfg(test)]
mod tests;
mod tls;
mod users;
mod version;
mod view;

use std::path::{Path, PathBuf};

use anyhow::Result;
use holdfast_protocol::Role;
use holdfast_protocol::layout::TOOLS_DIR;
use holdfast_protocol::mongodb::{
    ARBITER, Bundle, CA_FILE, ENGINE, JOURNAL_DIR, PRIMARY, ROLE_LABEL, ROUTER, SECONDARY, TRUST_DIR,
};
use tokio::sync::watch;

use crate::agent::{Agent, Engine};
use crate::backup::DesiredBackups;
use crate::mounts;
use crate::reporter::RoleLabel;
use exporter::Exporter;

type Mounted = mounts::Mounted<Bundle>;
type Mounts = mounts::Mounts<Bundle>;

pub const AGENT: Engine = Engine { name: ENGINE, fenced: None, hidden_variables: &[], run: || Box::pin(run()) };
const ROLES: RoleLabel = RoleLabel {
    key: ROLE_LABEL,
    values: &[(Role::Primary, PRIMARY), (Role::Standby, SECONDARY), (Role::Arbiter, ARBITER), (Role::Router, ROUTER)],
    is_exclusive: false,
};

/// What surrounds the server, apart from its data.
#[derive(Clone)]
struct Environment {
    program: PathBuf,
    /// For the files that the agent renders.
    files: PathBuf,
    journal: PathBuf,
    bind: &'static str,
    ipv6: bool,
}

impl Environment {
    fn in_pod(ipv6: bool) -> Self {
        let files = Path::new(TOOLS_DIR).join(ENGINE);
        Self { program: "mongod".into(), files, journal: JOURNAL_DIR.into(), bind: "*", ipv6 }
    }

    fn settings_file(&self) -> PathBuf {
        self.files.join("mongod.conf")
    }

    fn key_file(&self) -> PathBuf {
        self.files.join("keyfile")
    }

    fn certificate_file(&self) -> PathBuf {
        self.files.join("server.pem")
    }

    fn ca_file(&self) -> PathBuf {
        self.files.join(TRUST_DIR).join(CA_FILE)
    }
}

async fn run() -> Result<()> {
    let mut agent = Agent::new()?;
    let Some(mounts) = agent.shutdown.or_complete(mounts::watch::<Bundle>()).await else { return Ok(()) };
    let session = watch::Sender::new(None);
    let source = backup::BackupSource::new(mounts.clone(), session.subscribe());
    let wanted = DesiredBackups::follow(mounts.clone(), |bundle| &bundle.backups);
    let backups = crate::backup::start(wanted, source.clone(), source.clone());
    let exporter = Exporter {
        backups: backups.clone(),
        mounts: mounts.clone(),
        live: agent.status.subscribe(),
        session: session.subscribe(),
        cache: Default::default(),
    };
    let metrics_port = mounts.borrow().config.metrics_port;
    let unprotected = exporter.clone();
    agent.serve(ROLES, move || unprotected.clone().unprotected()).await?;
    if let Some(port) = metrics_port {
        exporter.serve(port).await?;
    }
    let links = member::Links { mounts, live: agent.status.clone(), session, backups, source };
    let env = Environment::in_pod(agent.pod.address.is_ipv6());
    if links.mounts.borrow().config.is_router() {
        router::run(Environment { program: "mongos".into(), ..env }, links, agent.shutdown.requested()).await;
    } else {
        member::run(env, agent.pod.name(), links, agent.shutdown.requested()).await;
    }
    agent.finish().await;
    Ok(())
}

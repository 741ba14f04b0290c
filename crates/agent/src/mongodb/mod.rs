//! MongoDB replica sets. The servers replicate and elect by themselves. Each agent talks to its own server alone, and
//! decides from what that reports, so it can be restarted at any point.

mod account;
mod arbiter;
mod backup;
mod configuration;
mod data;
mod drift;
mod duties;
mod exporter;
mod feature_version;
mod job;
mod member;
mod memory;
mod metrics;
mod recency;
mod requests;
mod running;
mod server;
mod session;
mod settings;
mod standing;
mod succession;
#[cfg(test)]
mod tests;
mod tls;
mod users;
mod view;

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::LiveStatus;
use holdfast_protocol::layout::TOOLS_DIR;
use holdfast_protocol::mongodb::{Bundle, ENGINE, JOURNAL_DIR, ROLE_LABEL};
use tokio::sync::watch;

use crate::backup::Wanted;
use crate::cluster::Cluster;
use crate::pod::Pod;
use crate::reporter::{self, Publication};
use crate::{child, mounts, status};
use exporter::Exporter;

type Mounted = mounts::Mounted<Bundle>;
type Mounts = mounts::Mounts<Bundle>;

const LAST_REPORT: Duration = Duration::from_millis(500);

/// What surrounds the server, apart from its data.
#[derive(Clone)]
struct Site {
    program: PathBuf,
    /// For the files that the agent renders.
    files: PathBuf,
    journal: PathBuf,
    bind: &'static str,
    ipv6: bool,
}

impl Site {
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

    fn authority_file(&self) -> PathBuf {
        self.files.join("ca.crt")
    }
}

pub async fn run() -> Result<()> {
    let pod = Pod::from_environment()?;
    let mut termination = pin!(child::termination()?);
    let mounts = tokio::select! {
        mounts = mounts::watch::<Bundle>() => mounts,
        () = &mut termination => return Ok(()),
    };
    let (live, session) = (watch::Sender::new(LiveStatus::default()), watch::Sender::new(None));
    let source = backup::Link::new(mounts.clone(), session.subscribe());
    let wanted = Wanted::follow(mounts.clone(), |bundle| &bundle.backups);
    let backups = crate::backup::start(wanted, source.clone(), source.clone());
    let exporter = Exporter {
        backups: backups.clone(),
        mounts: mounts.clone(),
        live: live.subscribe(),
        session: session.subscribe(),
        cache: Default::default(),
    };
    let metrics_port = mounts.borrow().config.metrics_port;
    let unprotected = exporter.clone();
    status::serve(live.subscribe(), move || unprotected.clone().unprotected()).await?;
    if let Some(port) = metrics_port {
        exporter.serve(port).await?;
    }
    let (publication, published) = watch::channel(Publication::default());
    let reporting = tokio::spawn(reporter::run(Cluster::new(pod.clone()), ROLE_LABEL, published));

    let links = member::Links { mounts, live, publication, session, backups, source };
    member::run(Site::in_pod(pod.address.is_ipv6()), pod.name(), links, termination).await;
    let _ = tokio::time::timeout(LAST_REPORT, reporting).await;
    Ok(())
}

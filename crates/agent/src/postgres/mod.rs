//! Postgres. The [`member`] takes part in the election and speaks for the pod, and must never wait. The
//! [`supervisor`] does the slow work of bringing the server in line with the member's duty.

mod backup;
mod collation;
mod configuration;
mod control;
mod data;
mod history;
mod image;
mod initialize;
mod kubedb;
mod member;
mod metrics;
mod paths;
mod server;
mod settings;
mod sql;
mod supervisor;
mod wal;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::postgres::{Config, ROLE_LABEL};
use holdfast_protocol::{Bundle, LiveStatus, Sensitive};
use tokio::sync::watch;

use crate::backup::Wanted;
use crate::cluster::Cluster;
use crate::metrics::Cache;
use crate::pod::Pod;
use crate::processes::Family;
use crate::reporter::{self, Publication};
use crate::watchdog::Fence;
use crate::{mounts, peers, status};
pub use backup::replay::{FETCH, fetch};

type Mounted = mounts::Mounted<Bundle<Config>>;
type Mounts = mounts::Mounts<Bundle<Config>>;

pub const SERVER: Family = Family { program: "postgres", directory: paths::DATA };
/// Users set these for their own `psql`, and libpq would apply them to replication too.
pub const CLIENT_VARIABLES: &[&str] =
    &["PGPASSWORD", "PGSERVICE", "PGOPTIONS", "PGHOSTADDR", "PGPORT", "PGSSLROOTCERT", "PGTARGETSESSIONATTRS"];
const SCRATCH_SERVER: Family = Family { program: "postgres", directory: paths::SCRATCH };
const SUPERUSER: &str = "postgres";
const REPLICATION_ROLE: &str = "holdfast_replication";
const LAST_REPORT: Duration = Duration::from_millis(500);

impl Mounted {
    /// Commits wait for a standby only while there is one.
    fn is_adaptive(&self) -> bool {
        self.bundle.adaptive_sync && self.config.synchronous.is_none()
    }
}

fn replication_password(bundle: &Bundle<Config>) -> Sensitive {
    peers::derive(&bundle.peer_key, REPLICATION_ROLE)
}

pub async fn run() -> Result<()> {
    image::ensure_user_has_name()?;
    let pod = Pod::from_environment()?;
    let fence = Fence::connect(SERVER)?;
    let cluster = Cluster::new(pod.clone());
    let mounts = mounts::watch::<Bundle<Config>>().await;
    let memory = member::Memory::open().await?;

    let (wishes, wishes_receiver) = watch::channel(supervisor::Wishes::default());
    let (supervisor, observed) = supervisor::Supervisor::new(pod.clone(), fence.clone(), mounts.clone()).await;
    let [log, copies] = [(); 2].map(|()| backup::Postgres::new(mounts.clone(), observed.clone()));
    let backups = crate::backup::start(Wanted::follow(mounts.clone(), |bundle| &bundle.backups), log, copies);

    let (live, live_receiver) = watch::channel(LiveStatus::default());
    let (cache, latest, watched) = (Arc::new(Cache::default()), mounts.clone(), backups.clone());
    status::serve(live_receiver, move || {
        let (cache, mounted, backups) = (cache.clone(), latest.borrow().clone(), watched.clone());
        async move {
            let mut text = cache.get(metrics::render(&mounted.bundle.username)).await;
            backups.metrics(&mut text);
            text
        }
    })
    .await?;
    // It has a thread of its own, as it waits for the disk.
    let runtime = tokio::runtime::Handle::current();
    let supervising = tokio::task::spawn_blocking(move || runtime.block_on(supervisor.run(wishes_receiver)));
    let (publication, publication_receiver) = watch::channel(Publication::default());
    let reporting = tokio::spawn(reporter::run(cluster.clone(), ROLE_LABEL, publication_receiver));

    let links = member::Links { mounts, observed, wishes, publication, live, backups: backups.clone() };
    member::run(pod, cluster, fence, memory, links).await?;
    supervising.await?;
    let _ = tokio::join!(tokio::time::timeout(LAST_REPORT, reporting), backups.flush());
    Ok(())
}

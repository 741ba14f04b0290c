//! Postgres. The [`member`] takes part in the election and speaks for the pod, and must never wait. The
//! [`supervisor`] does the slow work of bringing the server in line with the member's duty.

mod access;
mod backup;
mod collation;
mod comparison;
mod configuration;
mod control;
mod data;
mod history;
mod image;
mod initialize;
mod kubedb;
mod member;
mod messages;
mod metrics;
mod paths;
mod programs;
mod psql;
mod server;
mod settings;
mod slots;
mod source;
mod sql;
mod standby_cluster;
mod supervisor;
mod survey;
mod tuning;
mod upgrade;
mod verifier;
mod wal;

use anyhow::Result;
use holdfast_protocol::postgres::{Config, ENGINE, PRIMARY, ROLE_LABEL, STANDBY};
use holdfast_protocol::{Bundle, Role, Sensitive};
use tokio::sync::watch;

use crate::agent::{Agent, Engine};
use crate::backup::DesiredBackups;
use crate::metrics::Cache;
use crate::processes::Processes;
use crate::reporter::RoleLabel;
use crate::watchdog::Fence;
use crate::{mounts, peers};
pub use backup::replay::{FETCH, fetch};
pub use upgrade::carry::run as carry;

type Mounted = mounts::Mounted<Bundle<Config>>;
type Mounts = mounts::Mounts<Bundle<Config>>;

pub const AGENT: Engine =
    Engine { name: ENGINE, fenced: Some(SERVER), hidden_variables: CLIENT_VARIABLES, run: || Box::pin(run()) };
const ROLES: RoleLabel =
    RoleLabel { key: ROLE_LABEL, values: &[(Role::Primary, PRIMARY), (Role::Standby, STANDBY)], is_exclusive: true };
const SERVER: Processes = Processes { program: "postgres", directory: paths::DATA };
/// Users set these for their own `psql`, and libpq would apply them to replication too.
const CLIENT_VARIABLES: &[&str] =
    &["PGPASSWORD", "PGSERVICE", "PGOPTIONS", "PGHOSTADDR", "PGPORT", "PGSSLROOTCERT", "PGTARGETSESSIONATTRS"];
const SCRATCH_SERVER: Processes = Processes { program: "postgres", directory: paths::SCRATCH };
const SUPERUSER: &str = "postgres";
const REPLICATION_ROLE: &str = "holdfast_replication";

impl Mounted {
    /// Commits wait for a standby only while there is one.
    fn is_adaptive(&self) -> bool {
        self.bundle.adaptive_sync && self.config.synchronous.is_none()
    }
}

fn replication_password(bundle: &Bundle<Config>) -> Sensitive {
    peers::derive(&bundle.peer_key, REPLICATION_ROLE)
}

async fn run() -> Result<()> {
    image::ensure_user_has_name()?;
    let mut agent = Agent::new()?;
    kubedb::prepare_volume(&agent.pod)?;
    let fence = Fence::connect(SERVER)?;
    let opening = async {
        let mounts = mounts::watch::<Bundle<Config>>().await;
        let state_store = member::StateStore::open().await?;
        let supervisor = supervisor::Supervisor::new(agent.pod.clone(), fence.clone(), mounts.clone()).await;
        anyhow::Ok((mounts, state_store, supervisor))
    };
    let Some(opened) = agent.shutdown.or_complete(opening).await else { return Ok(()) };
    let (mounts, state_store, (supervisor, observed)) = opened?;

    let [log, base_backups] = [(); 2].map(|()| backup::Postgres::new(mounts.clone(), observed.clone()));
    let backups =
        crate::backup::start(DesiredBackups::follow(mounts.clone(), |bundle| &bundle.backups), log, base_backups);
    let sources = (Cache::default(), mounts.clone(), backups.clone());
    let metrics = move || {
        let (cache, mounts, backups) = sources.clone();
        async move {
            let mounted = mounts.borrow().clone();
            let mut text = cache.get(metrics::render(&mounted.bundle.username)).await;
            backups.metrics(&mut text);
            text
        }
    };
    agent.serve(ROLES, metrics).await?;

    // It has a thread of its own, as it waits for the disk.
    let (desired, desired_receiver) = watch::channel(messages::DesiredState::default());
    let runtime = tokio::runtime::Handle::current();
    let archive = backups.clone();
    let supervising = tokio::task::spawn_blocking(move || runtime.block_on(supervisor.run(desired_receiver, archive)));
    let admits_poolers = access::start(&agent, mounts.clone(), observed.clone());
    let live = agent.status.clone();
    let links = member::Links { mounts, observed, desired, live, backups: backups.clone(), admits_poolers };
    member::run(&mut agent, fence, state_store, links).await?;
    supervising.await?;
    tokio::join!(agent.finish(), backups.flush());
    Ok(())
}

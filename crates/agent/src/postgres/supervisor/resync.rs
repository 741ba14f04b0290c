//! Replacing a member's data with another server's: by a rewind, or by a fresh copy.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::instance::Instance;
use crate::postgres::comparison::{Divergence, Likeness};
use crate::postgres::control::Control;
use crate::postgres::data::{self, Data};
use crate::postgres::programs;
use crate::postgres::server::Server;
use crate::postgres::{SERVER, history, paths};
use crate::{files, program};

/// Says whether it worked. If not, the data is lost. The server must be stopped, and its files written.
///
/// A standby cluster gives its `divergence`. `finish` amends the data before it counts again.
pub async fn rewind(
    instance: &mut Instance,
    connection: &str,
    divergence: Option<Divergence>,
    finish: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    let mut rewind = programs::command("pg_rewind");
    rewind.args(["--target-pgdata", paths::DATA, "--source-server", connection]);
    // It may first run crash recovery, which with our settings keeps the WAL that the rewind then reads.
    if program::run(programs::command("pg_rewind").arg("--help")).await?.contains("--config-file") {
        rewind.args(["--config-file", paths::CONFIG]);
    }
    files::store(Path::new(paths::REWINDING), "")?;
    (instance.data, instance.data_is_stale) = (Data::Absent, true);
    instance.publish();
    files::remove(Path::new(paths::STANDBY_SIGNAL))?;
    let outcome = async {
        if let Some(divergence) = divergence.filter(|it| it.likeness != Likeness::None) {
            set_apart(divergence).await?;
        }
        program::run(&mut rewind).await
    };
    if let Err(error) = outcome.await {
        tracing::warn!("taking a fresh copy, as the rewind failed: {error:#}");
        return Ok(false);
    }
    finish()?;
    data::mark_standby(false)?;
    files::remove(Path::new(paths::REWINDING)).map(|()| true)
}

/// `pg_rewind` does nothing where the last timelines have one number, so a recovery that no client can reach begins
/// another. It then rewinds to the earlier of the first two switches that differ, so a twin's must be made to.
async fn set_apart(divergence: Divergence) -> Result<()> {
    let settings = [
        "archive_mode=off",
        "autovacuum=off",
        "hot_standby=off",
        "listen_addresses=",
        "max_logical_replication_workers=0",
        "recovery_min_apply_delay=0",
        "restore_command=exit 1",
        "wal_keep_size=1TB",
    ];
    files::store(&Path::new(paths::DATA).join("recovery.signal"), "")?;
    let mut server = Server::start_with(SERVER, &settings.map(String::from)).await?;
    let outcome = server.until_ready().await;
    server.stop(Duration::MAX).await;
    outcome?;
    if divergence.likeness == Likeness::Twins {
        let timeline = Control::read(paths::DATA).await?.checkpoint_timeline;
        history::shift_switch(Path::new(paths::WAL), timeline, divergence.fork)?;
    }
    Ok(())
}

/// Stops the server, and clears the scratch directory for a copy.
pub async fn make_room(instance: &mut Instance) -> Result<()> {
    instance.stop(true).await;
    data::clear_scratch().await?;
    instance.observed.usage.measure(paths::VOLUME);
    // The old data may yet be all that is left, so it stays until the copy is whole if there is room for both.
    if instance.data == Data::Absent || instance.observed.usage.available < instance.observed.usage.used * 2 {
        (instance.data, instance.data_is_stale) = (Data::Absent, true);
        instance.publish();
        data::discard().await?;
    }
    Ok(())
}

/// Copies a server into the scratch directory. Without a `slot`, a temporary one keeps the WAL meanwhile.
pub async fn base_backup(connection: &str, slot: Option<&str>) -> Result<()> {
    let mut copy = programs::command("pg_basebackup");
    copy.args(["--pgdata", paths::SCRATCH, "--dbname", connection, "--no-password"]);
    copy.args(["--checkpoint=fast", "--wal-method=stream", "--no-manifest"]);
    copy.args(slot.iter().flat_map(|slot| ["--slot", slot]));
    program::run(&mut copy).await.map(drop)
}

//! Copies of the source: a standby cluster's first data, or what replaces data that can no longer follow.

use std::path::Path;

use anyhow::Result;
use holdfast_protocol::reason;

use crate::postgres::backup::archive::{self, Archive};
use crate::postgres::control::{self, Control};
use crate::postgres::data;
use crate::postgres::settings::Upstream;
use crate::postgres::standby_cluster::{Origin, settings};
use crate::postgres::supervisor::instance::Instance;
use crate::postgres::supervisor::resync;
use crate::postgres::{paths, source};
use crate::{clock, files};

/// Nothing is touched unless the source answers and fits. A failure goes to the back-off, and a change of source ends
/// the attempt. Data that replaces earlier data keeps its `restore_id`, by which the election knows it.
pub async fn copy_source(instance: &mut Instance, origin: &Origin, restore_id: Option<u64>) -> Result<()> {
    let system = instance.data.system()?;
    let major = data::image_major().await?;
    let checked = origin.clone().inspect(None).await.and_then(|source| source.check(major, system));
    if let Err(problem) = checked {
        instance.backoff.fail(clock::now(), problem);
        return Ok(());
    }
    instance.backoff.problem.take_if(|problem| problem.reason != reason::COPY_FAILED);
    instance.begin("Copying", "taking a copy of the source's data");
    resync::make_room(instance).await?;
    let mut mounts = instance.mounts.clone();
    let outcome = tokio::select! {
        outcome = fetch(instance, origin) => outcome.and_then(|()| adapt(paths::SCRATCH, restore_id)),
        _ = mounts.wait_for(|later| Origin::of(&later.bundle).as_ref() != Some(origin)) => return Ok(()),
    };
    instance.observed.activity = None;
    instance.finish_scratch(outcome, reason::COPY_FAILED).map(drop)
}

async fn fetch(instance: &mut Instance, origin: &Origin) -> Result<()> {
    let backups = match origin {
        Origin::Server(server) => {
            let connection = Upstream::Source(source::connection(server)?).for_copying(&instance.pod);
            return resync::base_backup(&connection, None).await;
        }
        Origin::Backups(backups) => backups,
    };
    let (scratch, (_, restoration)) = (Path::new(paths::SCRATCH), Archive::open(backups).await?);
    restoration.unpack(scratch, |progress| instance.begin("Copying", &progress)).await?;
    let (size, extent) = (Control::read(paths::SCRATCH).await?.segment_bytes, &restoration.plan.copy.extent);
    // The last segment may be named after a later timeline, and counts only once it has a record of that.
    let end = extent.end.next_multiple_of(size).min(restoration.plan.end);
    archive::write_wal(&restoration, &scratch.join("pg_wal"), size, extent.start, end).await
}

/// Makes the source's files those of a member.
pub fn adapt(directory: &str, restore_id: Option<u64>) -> Result<()> {
    settings::cut_down(directory)?;
    restore_id.into_iter().try_for_each(|id| control::set_restore_id(directory, id))?;
    files::store(&Path::new(directory).join("standby.signal"), "")
}

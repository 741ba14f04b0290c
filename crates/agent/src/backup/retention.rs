//! The primary's agent looks at what the bucket really holds, and deletes what has expired.

use std::time::Duration;

use anyhow::Result;
use holdfast_archive::{Catalog, History, Incarnation, expired, incarnations};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use super::status::{ArchiveTarget, BackupStatus, Inventory};
use super::{Shared, for_each};

/// The pause between surveys, in multiples of the time that one takes: a large bucket is listed less often.
const IDLE_FACTOR: u32 = 100;
/// Bounds the memory after the retention has been cut short.
const EXPIRED_AT_ONCE: usize = 50_000;
const AT_REST: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(3600));
/// While a base backup, or the bucket's return, is awaited.
const WAITING: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(20));

pub async fn run(shared: &Shared) {
    let target = |status: &BackupStatus| status.archiving.as_ref()?.target.clone();
    for_each(shared.status.subscribe(), target, async |target| {
        let Some(target) = target else { return };
        loop {
            let began = Instant::now();
            let outcome = enforce_retention(shared, &target).await;
            let (least, most) = if matches!(outcome, Ok(true)) { AT_REST } else { WAITING };
            let failure = outcome.err().map(|error| format!("{error:#}"));
            shared.status.send_modify(|status| {
                status.archiving.iter_mut().for_each(|archiving| archiving.upkeep_failure.clone_from(&failure));
            });
            sleep((began.elapsed() * IDLE_FACTOR).clamp(least, most)).await;
        }
    })
    .await;
}

/// Says whether the present can be restored, so that no copy is awaited.
async fn enforce_retention(shared: &Shared, target: &ArchiveTarget) -> Result<bool> {
    let ArchiveTarget { history, origin, .. } = target;
    // Someone may have emptied the bucket.
    history.ensure_origin(origin.clone()).await?;
    let now = Timestamp::now();
    let keep = SignedDuration::from_secs(target.keep_seconds.try_into().unwrap_or(i64::MAX));
    let cutoff = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
    let mut room = 0..EXPIRED_AT_ONCE;
    let catalog = history.catalog_with(|chunk| chunk.time < cutoff && room.next().is_some()).await?;
    let own = Incarnation { id: history.id.clone(), origin: origin.clone(), last_seen: now };
    let (others, unreadable) = incarnations(&history.bucket, &history.path).await?;
    let others = others.into_iter().filter(|incarnation| incarnation.id != own.id);
    let (earlier, mut other_databases): (Vec<Incarnation>, Vec<Incarnation>) =
        others.partition(|incarnation| incarnation.is_continued_by(&own));
    // A shard that left and joined again has two. The config servers' folder shows a path that is shared.
    other_databases.retain(|_| !target.is_shard);

    let expired = expired(&catalog, cutoff, now);
    let mut inventory = inventory(catalog, &expired.base_backups, &other_databases, target.secrets.as_ref());
    inventory.damage = inventory.damage.or(unreadable.first().map(|(_, damage)| damage.to_string()));
    let is_open = inventory.window.is_some_and(|window| window.is_open);
    shared.status.send_modify(|status| {
        let archiving = status.archiving.as_mut().filter(|archiving| archiving.target.as_ref() == Some(target));
        archiving.into_iter().for_each(|archiving| archiving.inventory = Some(inventory.clone()));
    });
    for id in &expired.base_backups {
        history.delete_base_backup(id).await?;
    }
    history.delete(expired.chunks.iter().map(|chunk| chunk.name()).chain(expired.heads)).await?;
    // A restore to the wrong moment can be done again for as long as backups are kept, however old its source was.
    for incarnation in
        earlier.into_iter().filter(|incarnation| is_open && incarnation.last_seen.max(origin.created) < cutoff)
    {
        tracing::info!("deleting the expired history {}", incarnation.id);
        History { id: incarnation.id, ..history.clone() }.delete_all().await?;
    }
    Ok(is_open && !inventory.lacks_secrets)
}

fn inventory(
    mut catalog: Catalog,
    expired: &[String],
    other_databases: &[Incarnation],
    secrets: Option<&String>,
) -> Inventory {
    catalog.base_backups.retain(|copy| !expired.contains(&copy.id));
    catalog.damaged.retain(|(id, ..)| !expired.contains(id));
    let newest = catalog.usable_base_backups().pop();
    Inventory {
        window: catalog.windows().pop(),
        oldest_copy: catalog.base_backups.first().map(|copy| copy.finished),
        newest_copy: newest.map(|copy| copy.finished),
        lacks_secrets: secrets.is_some() && newest.and_then(|copy| copy.secrets.as_ref()) != secrets,
        damage: catalog.damaged.pop().map(|(.., how)| how),
        other_databases: other_databases.iter().map(|incarnation| incarnation.id.clone()).collect(),
    }
}

//! The primary's agent looks at what the bucket really holds, and deletes what has expired.

use std::time::Duration;

use anyhow::Result;
use holdfast_archive::{Catalog, History, Life, expired, lives};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use super::account::{Account, Survey, Tenure};
use super::{Shared, for_each};

/// The pause between surveys, in multiples of the time that one takes: a large bucket is listed less often.
const IDLE_FACTOR: u32 = 100;
/// Bounds the memory after the retention has been cut short.
const EXPIRED_AT_ONCE: usize = 50_000;
const AT_REST: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(3600));
/// While a base copy, or the bucket's return, is awaited.
const WAITING: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(20));

pub async fn run(shared: &Shared) {
    let tenure = |account: &Account| account.shipping.as_ref()?.tenure.clone();
    for_each(shared.account.subscribe(), tenure, async |tenure| {
        let Some(tenure) = tenure else { return };
        loop {
            let began = Instant::now();
            let outcome = look_after(shared, &tenure).await;
            let (least, most) = if matches!(outcome, Ok(true)) { AT_REST } else { WAITING };
            let failure = outcome.err().map(|error| format!("{error:#}"));
            shared.account.send_modify(|account| {
                account.shipping.iter_mut().for_each(|shipping| shipping.upkeep_failure.clone_from(&failure));
            });
            sleep((began.elapsed() * IDLE_FACTOR).clamp(least, most)).await;
        }
    })
    .await;
}

/// Says whether the present can be restored, so that no copy is awaited.
async fn look_after(shared: &Shared, tenure: &Tenure) -> Result<bool> {
    let Tenure { history, origin, .. } = tenure;
    // Someone may have emptied the bucket.
    history.keep_origin(origin.clone()).await?;
    let now = Timestamp::now();
    let keep = SignedDuration::from_secs(tenure.keep_seconds.try_into().unwrap_or(i64::MAX));
    let cutoff = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
    let mut room = 0..EXPIRED_AT_ONCE;
    let catalog = history.catalog_with(|chunk| chunk.time < cutoff && room.next().is_some()).await?;
    let own = Life { id: history.id.clone(), origin: origin.clone(), last_seen: now };
    let (others, unreadable) = lives(&history.bucket, &history.path).await?;
    let others = others.into_iter().filter(|life| life.id != own.id);
    let (earlier, strangers): (Vec<Life>, Vec<Life>) = others.partition(|life| life.is_continued_by(&own));

    let expired = expired(&catalog, cutoff, now);
    let mut survey = survey(catalog, &expired.copies, &strangers, tenure.secrets.as_ref());
    survey.damage = survey.damage.or(unreadable.first().map(|(_, damage)| damage.to_string()));
    let is_open = survey.window.is_some_and(|window| window.is_open);
    shared.account.send_modify(|account| {
        let shipping = account.shipping.as_mut().filter(|shipping| shipping.tenure.as_ref() == Some(tenure));
        shipping.into_iter().for_each(|shipping| shipping.survey = Some(survey.clone()));
    });
    for id in &expired.copies {
        history.delete_copy(id).await?;
    }
    history.delete(expired.chunks.iter().map(|chunk| chunk.name()).chain(expired.heads)).await?;
    // A restore to the wrong moment can be done again for as long as backups are kept, however old its source was.
    for life in earlier.into_iter().filter(|life| is_open && life.last_seen.max(origin.created) < cutoff) {
        tracing::info!("deleting the expired history {}", life.id);
        History { id: life.id, ..history.clone() }.delete_all().await?;
    }
    Ok(is_open && !survey.lacks_secrets)
}

fn survey(mut catalog: Catalog, expired: &[String], strangers: &[Life], secrets: Option<&String>) -> Survey {
    catalog.copies.retain(|copy| !expired.contains(&copy.id));
    catalog.damaged.retain(|(id, ..)| !expired.contains(id));
    let newest = catalog.usable_copies().pop();
    Survey {
        window: catalog.windows().pop(),
        oldest_copy: catalog.copies.first().map(|copy| copy.finished),
        newest_copy: newest.map(|copy| copy.finished),
        lacks_secrets: secrets.is_some() && newest.and_then(|copy| copy.secrets.as_ref()) != secrets,
        damage: catalog.damaged.pop().map(|(.., how)| how),
        strangers: strangers.iter().map(|life| life.id.clone()).collect(),
    }
}

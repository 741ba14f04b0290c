//! The histories that share a path, and which of them a restore means.

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::backup::{Backups, HISTORY_SEPARATOR, Restore};
use jiff::{SignedDuration, Timestamp};

use crate::bucket::Bucket;
use crate::catalog::{Catalog, Plan, newest};
use crate::history::{History, is_id};
use crate::model::{ORIGIN, Origin};
use crate::seal::Key;

/// Clocks differ, and members learn of a new key one by one.
const OVERLAP: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Life {
    pub id: String,
    pub origin: Origin,
    /// When it last shipped its log.
    pub last_seen: Timestamp,
}

impl Life {
    /// The same database, which had stopped by the time that `later` began.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        self.origin.lineage == later.origin.lineage
            && self.origin.created < later.origin.created
            && self.last_seen.duration_since(later.origin.created) <= OVERLAP
    }
}

pub async fn lives(bucket: &Bucket, path: &str) -> Result<Vec<Life>> {
    let mut lives = Vec::new();
    for id in bucket.folders(path).await?.into_iter().filter(|name| is_id(name)) {
        let history = History { bucket: bucket.clone(), path: path.into(), id, key: None };
        let heads = history.heads().await?;
        match history.record::<Origin>(ORIGIN).await? {
            Some(origin) => {
                let last_seen = newest(&heads).map_or(origin.created, |head| head.time.max(origin.created));
                lives.push(Life { id: history.id, origin, last_seen });
            }
            // Some stores keep a folder after its last object.
            None if heads.is_empty() => {}
            None => return Err(history.damaged(ORIGIN, "is missing")),
        }
    }
    Ok(lives)
}

/// `None` means that the database may start empty.
pub async fn choose(bucket: &Bucket, engine: &str, backups: &Backups) -> Result<Option<(History, Plan)>> {
    let Restore { from, to } = &backups.restore;
    let source = from.as_deref().unwrap_or(&backups.path);
    let (path, named) = source.split_once(HISTORY_SEPARATOR).map_or((source, None), |(path, id)| (path, Some(id)));
    let target = to.as_deref().map(str::parse).transpose().context("holdfast.dev/restore-to is not a time")?;
    let history =
        |path: &str, life: &Life| History { bucket: bucket.clone(), path: path.into(), id: life.id.clone(), key: None };
    if named.is_none() && (to.is_some() || path != backups.path) {
        for life in lives(bucket, &backups.path).await?.iter().filter(|life| life.origin.restore == backups.restore) {
            ensure!(
                history(&backups.path, life).catalog().await?.copies.is_empty(),
                "this restore was done at {:.0}, and the database has backups of its own since; remove the \
                 annotations holdfast.dev/restore-from and restore-to to get its latest moment, or end \
                 restore-from with {HISTORY_SEPARATOR}HISTORY to restore again",
                life.origin.created
            );
        }
    }
    let mut found = Vec::new();
    for life in lives(bucket, path).await?.into_iter().filter(|life| named.is_none_or(|id| id == life.id)) {
        let catalog = history(path, &life).catalog().await?;
        found.push((life, catalog));
    }
    found.retain(|(_, catalog)| !catalog.copies.is_empty() || !catalog.damaged.is_empty());
    if found.is_empty() {
        ensure!(backups.restore == Restore::default(), "{source} holds no backup; correct holdfast.dev/restore-from");
        return Ok(None);
    }
    let (life, plan) = pick(&found, target).with_context(|| format!("in {path}"))?;
    ensure!(
        life.origin.engine == engine,
        "{path} holds backups of {}; set another holdfast.dev/backup-path",
        life.origin.engine
    );
    let key = backups.key.as_ref().map(Key::new).filter(|_| life.origin.key_id.is_some());
    ensure!(
        key.as_ref().map(Key::id) == life.origin.key_id,
        "{path}{HISTORY_SEPARATOR}{} is encrypted with a key that the policy does not name; set its encryption.secretName",
        life.id
    );
    Ok(Some((History { key, ..history(path, life) }, plan)))
}

fn pick(found: &[(Life, Catalog)], target: Option<Timestamp>) -> Result<(&Life, Plan)> {
    let is_over = |life: &Life| found.iter().any(|(later, _)| life.is_continued_by(later));
    let candidates = found.iter().filter(|(life, _)| target.is_some() || !is_over(life));
    let mut plans: Vec<(&Life, Result<Plan>)> =
        candidates.map(|(life, catalog)| (life, catalog.plan(target))).collect();
    if target.is_some() && plans.iter().any(|(_, plan)| plan.is_ok()) {
        plans.retain(|(_, plan)| plan.is_ok());
    }
    let stories = plans.iter().map(|(life, plan)| match plan {
        Ok(_) => format!("{} (begun at {:.0})", life.id, life.origin.created),
        Err(error) => format!("{} ({error})", life.id),
    });
    let stories = stories.collect::<Vec<_>>().join(", ");
    let is_ambiguous = plans.iter().any(|(_, plan)| plan.is_ok());
    match <[_; 1]>::try_from(plans) {
        Ok([(life, plan)]) => Ok((life, plan?)),
        Err(_) if is_ambiguous => bail!(
            "several databases have backups: {stories}; name one, as in holdfast.dev/restore-from: \
             PATH{HISTORY_SEPARATOR}HISTORY"
        ),
        Err(_) => bail!("no history will do: {stories}"),
    }
}

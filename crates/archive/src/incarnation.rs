//! The histories that share a path, and which of them a restore means.

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::backup::{Backups, HISTORY_SEPARATOR, Restore};
use jiff::{SignedDuration, Timestamp};

use crate::bucket::Bucket;
use crate::catalog::{Catalog, Plan, newest};
use crate::history::{Damaged, History, is_id};
use crate::model::{ORIGIN, Origin};
use crate::seal::Key;

/// Clocks differ, and members learn of a new key one by one.
const OVERLAP: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Incarnation {
    pub id: String,
    pub origin: Origin,
    /// When it last archived its WAL or oplog.
    pub last_seen: Timestamp,
}

impl Incarnation {
    /// The same database, which had stopped by the time that `later` began.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        (self.origin.lineage == later.origin.lineage || later.origin.ancestors.contains(&self.origin.lineage))
            && self.origin.created < later.origin.created
            && self.last_seen.duration_since(later.origin.created) <= OVERLAP
    }
}

/// The histories in a path, and the ids of those that cannot be read with what is wrong.
pub async fn incarnations(bucket: &Bucket, path: &str) -> Result<(Vec<Incarnation>, Vec<(String, Damaged)>)> {
    let (mut incarnations, mut damaged) = (Vec::new(), Vec::new());
    for id in bucket.folders(path).await?.into_iter().filter(|name| is_id(name)) {
        let history = History { bucket: bucket.clone(), path: path.into(), id, key: None };
        match incarnation(&history).await {
            Ok(incarnation) => incarnations.extend(incarnation),
            Err(error) => damaged.push((history.id, error.downcast()?)),
        }
    }
    Ok((incarnations, damaged))
}

async fn incarnation(history: &History) -> Result<Option<Incarnation>> {
    let heads = history.heads().await?;
    match history.record::<Origin>(ORIGIN).await? {
        Some(origin) => {
            let last_seen = newest(&heads).map_or(origin.created, |head| head.time.max(origin.created));
            Ok(Some(Incarnation { id: history.id.clone(), origin, last_seen }))
        }
        // Some stores keep a folder after its last object.
        None if heads.is_empty() => Ok(None),
        None => Err(history.damaged(ORIGIN, "is missing")),
    }
}

/// `None` means that the database may start empty.
pub async fn choose(bucket: &Bucket, engine: &str, backups: &Backups) -> Result<Option<(History, Plan)>> {
    let Restore { from, to } = &backups.restore;
    let source = from.as_deref().unwrap_or(&backups.path);
    let (path, named) = source.split_once(HISTORY_SEPARATOR).map_or((source, None), |(path, id)| (path, Some(id)));
    let target = to.as_deref().map(str::parse).transpose().context("holdfast.dev/restore-to is not a time")?;
    let history = |path: &str, incarnation: &Incarnation| History {
        bucket: bucket.clone(),
        path: path.into(),
        id: incarnation.id.clone(),
        key: None,
    };
    if to.is_some() || source != backups.path {
        let (own, _) = incarnations(bucket, &backups.path).await?;
        for incarnation in own.iter().filter(|incarnation| incarnation.origin.restore == backups.restore) {
            ensure!(
                history(&backups.path, incarnation).catalog().await?.base_backups.is_empty(),
                "this restore was done at {:.0}, and the database has backups of its own since; remove the \
                 annotations holdfast.dev/restore-from and restore-to to get its latest moment, or set restore-from \
                 and another holdfast.dev/backup-path to restore again",
                incarnation.origin.created
            );
        }
    }
    let (incarnations, damaged) = incarnations(bucket, path).await?;
    if let Some((_, damage)) = damaged.into_iter().find(|(id, _)| named.is_none_or(|named| named == id)) {
        return Err(damage.into());
    }
    let mut found = Vec::new();
    for incarnation in incarnations.into_iter().filter(|incarnation| named.is_none_or(|id| id == incarnation.id)) {
        let catalog = history(path, &incarnation).catalog().await?;
        found.push((incarnation, catalog));
    }
    if found.is_empty() {
        ensure!(backups.restore == Restore::default(), "{source} holds no backup; correct holdfast.dev/restore-from");
        return Ok(None);
    }
    let (incarnation, outline) = pick(&found, target).with_context(|| format!("in {path}"))?;
    ensure!(
        incarnation.origin.engine == engine,
        "{path} holds backups of {}; set another holdfast.dev/backup-path",
        incarnation.origin.engine
    );
    let key = backups.key.as_ref().map(Key::new).filter(|_| incarnation.origin.key_id.is_some());
    ensure!(
        key.as_ref().map(Key::id) == incarnation.origin.key_id,
        "{path}{HISTORY_SEPARATOR}{} is encrypted with a key that the policy does not give; its \
         encryption.secretName must name a Secret that holds the very key of these backups",
        incarnation.id
    );
    let history = History { key, ..history(path, incarnation) };
    let plan = history.catalog_with(|chunk| chunk.end > outline.copy.extent.start).await?.plan(target)?;
    Ok(Some((history, plan)))
}

fn pick(found: &[(Incarnation, Catalog)], target: Option<Timestamp>) -> Result<(&Incarnation, Plan)> {
    // A later incarnation without a base backup ends nothing: nobody can have it back, and the earlier one is not its
    // latest moment.
    let is_over = |incarnation: &Incarnation| {
        found.iter().any(|(later, it)| incarnation.is_continued_by(later) && !it.base_backups.is_empty())
    };
    let candidates = found.iter().filter(|(incarnation, _)| target.is_some() || !is_over(incarnation));
    let mut plans: Vec<(&Incarnation, Result<Plan>)> =
        candidates.map(|(incarnation, catalog)| (incarnation, catalog.plan(target))).collect();
    // One that never had a base backup is past once a later one has.
    let is_past = |incarnation: &Incarnation| {
        found.iter().any(|(later, it)| incarnation.last_seen < later.origin.created && !it.base_backups.is_empty())
    };
    plans.retain(|(incarnation, _)| {
        !is_past(incarnation)
            || found.iter().any(|(it, catalog)| it.id == incarnation.id && !catalog.base_backups.is_empty())
    });
    if target.is_some() && plans.iter().any(|(_, plan)| plan.is_ok()) {
        plans.retain(|(_, plan)| plan.is_ok());
    }
    let stories = plans.iter().map(|(incarnation, plan)| match plan {
        Ok(_) => format!("{} (begun at {:.0})", incarnation.id, incarnation.origin.created),
        Err(error) => format!("{} ({error})", incarnation.id),
    });
    let stories = stories.collect::<Vec<_>>().join(", ");
    let is_ambiguous = plans.iter().any(|(_, plan)| plan.is_ok());
    match <[_; 1]>::try_from(plans) {
        Ok([(incarnation, Ok(plan))]) => Ok((incarnation, plan)),
        Ok([(incarnation, Err(error))]) if target.is_none() => bail!(
            "{} cannot be restored, as {error}; set holdfast.dev/restore-to, or another holdfast.dev/backup-path to start empty",
            incarnation.id
        ),
        Ok([(_, Err(error))]) => Err(error),
        Err(_) if is_ambiguous => bail!(
            "several databases have backups: {stories}; name one, as in holdfast.dev/restore-from: \
             PATH{HISTORY_SEPARATOR}HISTORY"
        ),
        Err(_) => bail!("no history will do: {stories}"),
    }
}

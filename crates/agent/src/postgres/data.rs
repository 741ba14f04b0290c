//! The data directory: what it holds, and the only code that replaces or removes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use holdfast_plan::election::{Fork, Position};

use super::comparison::{Relation, compare};
use super::control::{self, Control};
use super::history::{self, Timeline};
use super::programs;
use super::settings::{ARCHIVE_SLOT, SLOT_PREFIX};
use super::{collation, kubedb, paths};
use crate::{clock, files, program};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    /// There is none, or only what an interrupted rewind left.
    Absent,
    Whole {
        control: Control,
        major: u32,
    },
    /// There is something that cannot be read. It is kept.
    Unreadable(String),
}

impl Data {
    pub async fn inspect() -> Self {
        let names = files::names(Path::new(paths::DATA));
        if Path::new(paths::REWINDING).exists()
            || names.is_ok_and(|names| names.iter().all(|name| name == "lost+found"))
        {
            return Self::Absent;
        }
        Self::open().await.unwrap_or_else(|error| Self::Unreadable(format!("{error:#}")))
    }

    async fn open() -> Result<Self> {
        restore_control_file()?;
        let major = check_image(paths::DATA).await?;
        collation::adopt().await?;
        kubedb::set_aside_settings(paths::DATA)?;
        Ok(Self::Whole { control: Control::read(paths::DATA).await?, major })
    }

    /// Zero unless the data can be used.
    pub fn major(&self) -> u32 {
        if let Self::Whole { major, .. } = self { *major } else { 0 }
    }

    /// The system identifier, if the data can be used.
    pub fn system(&self) -> Result<Option<u64>> {
        let Self::Whole { control, .. } = self else { return Ok(None) };
        Ok(Some(control.identity ^ control::restore_id(paths::DATA)?))
    }

    /// Unreadable data belongs to no database that we know, which keeps it from being replaced or taken for none.
    pub fn identity(&self) -> Option<u64> {
        match self {
            Self::Absent => None,
            Self::Whole { control, .. } => Some(control.identity),
            Self::Unreadable(_) => Some(0),
        }
    }
}

/// `pg_upgrade` renames it once the new data shares the old files. No server writes to those before the swap.
pub fn restore_control_file() -> Result<()> {
    let control = Path::new(paths::DATA).join("global/pg_control");
    let renamed = control.with_extension("old");
    if !control.exists() && renamed.exists() { files::rename(&renamed, &control) } else { Ok(()) }
}

/// Returns the data's major version, if the image can run it.
pub async fn check_image(directory: &str) -> Result<u32> {
    let stored = std::fs::read_to_string(Path::new(directory).join("PG_VERSION"));
    let stored = stored.with_context(|| format!("{directory} is not a data directory that this user can read"))?;
    programs::select(stored.trim().parse().unwrap_or(0));
    check_major(stored.trim()).await?;
    collation::check_note(directory).await?;
    Ok(stored.trim().parse()?)
}

pub async fn image_major() -> Result<u32> {
    let version = program::run(programs::command("postgres").arg("--version")).await?;
    Ok(version.split(|it: char| !it.is_ascii_digit()).find(|part| !part.is_empty()).unwrap_or_default().parse()?)
}

pub async fn check_major(stored: &str) -> Result<()> {
    let major = image_major().await?;
    ensure!(major.to_string() == stored, "the data is of Postgres {stored}, but the image has Postgres {major}");
    Ok(())
}

pub fn last_fork(lineage: &[Timeline]) -> Fork {
    match lineage {
        [.., parent, last] => Fork { start: last.start, parent: parent.id, parent_start: parent.start },
        _ => Fork::default(),
    }
}

/// Makes the server start as a standby. One that is about to lead again keeps the WAL that the bucket lacks.
pub fn mark_standby(will_lead: bool) -> Result<()> {
    if !Path::new(paths::STANDBY_SIGNAL).exists() {
        files::store(Path::new(paths::STANDBY_SIGNAL), "")?;
    }
    // Slots from its time as the primary would keep the WAL for ever.
    let slots = Path::new(paths::DATA).join("pg_replslot");
    let ours = files::names(&slots)?.into_iter().filter(|name| name.starts_with(SLOT_PREFIX));
    ours.filter(|name| !will_lead || name != ARCHIVE_SLOT).try_for_each(|name| files::remove(&slots.join(name)))
}

/// The timelines after `current` that the member has heard of, and that the primary does not descend from.
pub fn stray_timelines(current: u32, theirs: &[Timeline]) -> Result<Vec<u32>> {
    let wal = Path::new(paths::WAL);
    let is_theirs =
        |id: &u32| history::lineage(wal, *id).is_ok_and(|it| it.last().is_some_and(|it| theirs.contains(it)));
    Ok(history::known(wal)?.into_iter().filter(|id| *id > current && !is_theirs(id)).collect())
}

/// The later timelines that the member has heard of, and that lack a part of its WAL. That ends at `position`.
pub fn forked_timelines(lineage: &[Timeline], position: Position) -> Result<Vec<u32>> {
    let wal = Path::new(paths::WAL);
    let continues = |id: &u32| {
        history::lineage(wal, *id)
            .is_ok_and(|it| compare((lineage, position.offset), (&it, u64::MAX)) == Relation::Continues)
    };
    Ok(history::known(wal)?.into_iter().filter(|id| *id > position.timeline && !continues(id)).collect())
}

/// The member has no record of its own on these, so nothing is lost.
pub fn forget_timelines(timelines: &[u32]) -> Result<()> {
    let wal = Path::new(paths::WAL);
    let prefixes: Vec<String> = timelines.iter().map(|id| format!("{id:08X}")).collect();
    // In reverse, a timeline's segments go before its history.
    for name in files::names(wal)?.iter().rev().filter(|name| prefixes.iter().any(|it| name.starts_with(it))) {
        files::remove(&wal.join(name))?;
    }
    Ok(())
}

/// Removes what an earlier attempt left, so that the scratch directory can be used.
pub async fn clear_scratch() -> Result<()> {
    super::SCRATCH_SERVER.kill_all().await;
    throw_away(paths::SCRATCH)?;
    empty_trash().await
}

/// Frees the space of a directory that was given up, without waiting for it.
pub fn abandon(directory: &str) -> Result<()> {
    throw_away(directory)?;
    tokio::spawn(empty_trash());
    Ok(())
}

pub async fn discard() -> Result<()> {
    throw_away(paths::DATA)?;
    empty_trash().await
}

/// Makes this directory the data directory.
pub fn adopt(directory: &str) -> Result<()> {
    throw_away(paths::DATA)?;
    files::remove(Path::new(paths::REWINDING))?;
    files::rename(Path::new(directory), Path::new(paths::DATA))
}

/// A deletion cannot be cancelled once it runs, so it only ever works on a name that nothing else will have.
fn throw_away(directory: &str) -> Result<()> {
    if !Path::new(directory).exists() {
        return Ok(());
    }
    files::rename(Path::new(directory), Path::new(&format!("{}.{}", paths::TRASH, clock::now().as_nanos())))
}

async fn empty_trash() -> Result<()> {
    let all = files::names(Path::new(paths::VOLUME))?.into_iter().map(|name| format!("{}/{name}", paths::VOLUME));
    let trash: Vec<String> = all.filter(|path| path.starts_with(paths::TRASH)).collect();
    tokio::task::spawn_blocking(move || trash.iter().try_for_each(|path| files::remove(Path::new(path)))).await?
}

//! Wipes a device or a data file that has left one namespace, before another uses it.
//!
//! The claim records whose records each holds. Nothing is wiped until a start has been made without it, so a namespace
//! that is merely misspelt destroys nothing, and one that returns finds its data.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::{Config, InitMethod, STORES_ANNOTATION, Volume, reason};
use serde::{Deserialize, Serialize};

use super::clearing::{self, Progress, Spared};
use super::first_use::{Claims, Volumes};
use crate::files;

/// The key of a device. That of a file is its path within the volume.
const DEVICE: &str = ".";

/// The namespace that is to use each store.
pub type Wanted = BTreeMap<String, String>;
type Record = BTreeMap<String, Use>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Use {
    UsedBy(String),
    LeftBy(String),
    /// It may be half cleared, so not even its last namespace can have it as it is.
    Wiping,
}

pub fn stores_on(volume: &Volume, config: &Config) -> Wanted {
    let key = |path: &str| {
        let holders = config.volumes.iter().filter(|it| Path::new(path).starts_with(&it.path));
        holders.max_by_key(|it| it.path.len()).filter(|innermost| innermost.name == volume.name)?;
        let within = Path::new(path).strip_prefix(&volume.path).ok()?.components().collect::<PathBuf>();
        Some(if volume.block { DEVICE.into() } else { within.to_str()?.to_owned() })
    };
    config.stores().into_iter().filter_map(|(path, namespace)| Some((key(path)?, namespace.into()))).collect()
}

impl<C: Claims> Volumes<C> {
    /// Makes the volume fit for these namespaces, and records that they use it.
    pub async fn assign(
        &self,
        volume: &Volume,
        wanted: &Wanted,
        mut progress: impl FnMut(u64) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if self.noted(volume).is_some_and(|record| record == settled(volume, &record, wanted)) {
            return Ok(());
        }
        // The note must never be older than the claim.
        remove(&self.stores_note(volume))?;
        let name = self.claim(volume);
        let claim = self.claims.read(&name).await.with_context(|| format!("reading the claim {name}"))?;
        let mut record: Record = serde_json::from_str(claim.stores.as_deref().unwrap_or("{}"))
            .with_context(|| format!("the annotation {STORES_ANNOTATION} of the claim {name} is damaged; remove it"))?;
        let write = async |record: &Record| {
            let text = serde_json::to_string(record)?;
            self.claims
                .record_stores(&name, &claim.uid, &text)
                .await
                .with_context(|| format!("marking the claim {name}"))
        };

        let dirty = dirty(volume, &record, wanted)?;
        if !dirty.is_empty() {
            record.extend(dirty.iter().map(|store| (store.clone(), Use::Wiping)));
            write(&record).await?;
            tracing::info!("wiping {} of the claim {name}", dirty.join(", "));
            let (owned, spared) = (volume.clone(), self.spared.clone());
            let work = move || dirty.iter().try_for_each(|store| wipe(&owned, store, &spared, &mut progress));
            tokio::task::spawn_blocking(work).await?.with_context(|| format!("wiping volume {}", volume.name))?;
        }
        let next = settled(volume, &record, wanted);
        if next != record {
            write(&next).await?;
        }
        files::update(&self.stores_note(volume), &serde_json::to_string(&next)?).map(drop)
    }

    pub fn unused_files(&self, volumes: &[Volume]) -> Option<Problem> {
        let mut unused = Vec::new();
        for volume in volumes.iter().filter(|volume| !volume.block) {
            let left = self.noted(volume).into_iter().flatten().filter(|(_, it)| !matches!(it, Use::UsedBy(_)));
            let paths = left.map(|(store, _)| path(volume, &store)).filter(|path| path.exists());
            unused.extend(paths.map(|path| path.display().to_string()));
        }
        let unused = (!unused.is_empty()).then(|| unused.join(" "))?;
        let message = format!(
            "a data file that is in no namespace is kept, in case the edit is reverted; to free the room, run kubectl \
             exec {} -- rm {unused}",
            self.pod
        );
        Some(Problem::new(reason::FILE_KEPT, message))
    }

    fn noted(&self, volume: &Volume) -> Option<Record> {
        serde_json::from_str(&fs::read_to_string(self.stores_note(volume)).ok()?).ok()
    }

    fn stores_note(&self, volume: &Volume) -> PathBuf {
        self.notes.join(format!("stores-{}", volume.name))
    }
}

/// The stores to wipe first.
fn dirty(volume: &Volume, record: &Record, wanted: &Wanted) -> Result<Vec<String>> {
    let mut dirty = Vec::new();
    for (store, namespace) in wanted {
        let path = path(volume, store);
        match record.get(store) {
            None => {}
            Some(Use::UsedBy(last) | Use::LeftBy(last)) if last == namespace => {}
            // Somebody has deleted the file.
            Some(_) if !path.exists() => {}
            Some(Use::UsedBy(last)) => bail!(
                "{} holds the records of {last}, so {namespace} cannot use it; to have it wiped, let a rollout take it \
                 out of {last} first",
                path.display()
            ),
            Some(_) if volume.wipe == Some(InitMethod::None) => {
                bail!("{} must be wiped for {namespace}, but its wipeMethod is none; choose another", path.display())
            }
            Some(_) => dirty.push(store.clone()),
        }
    }
    Ok(dirty)
}

/// The record once the server starts.
fn settled(volume: &Volume, record: &Record, wanted: &Wanted) -> Record {
    let present = record.iter().filter(|(store, _)| path(volume, store).exists());
    let left = present.map(|(store, last)| match last {
        Use::UsedBy(namespace) => (store.clone(), Use::LeftBy(namespace.clone())),
        other => (store.clone(), other.clone()),
    });
    left.chain(wanted.iter().map(|(store, namespace)| (store.clone(), Use::UsedBy(namespace.clone())))).collect()
}

fn wipe(volume: &Volume, store: &str, spared: &Spared, progress: Progress) -> Result<()> {
    if volume.block {
        let init = volume.wipe.unwrap_or(InitMethod::Dd);
        return clearing::clear(&Volume { init, ..volume.clone() }, spared, progress);
    }
    remove(&path(volume, store))?;
    progress(100)?;
    Ok(rustix::fs::syncfs(File::open(&volume.path)?)?)
}

fn path(volume: &Volume, store: &str) -> PathBuf {
    if volume.block { PathBuf::from(&volume.path) } else { Path::new(&volume.path).join(store) }
}

fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("deleting {}", file.display()))
        }
        _ => Ok(()),
    }
}

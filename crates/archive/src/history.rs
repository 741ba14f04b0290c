//! The folder of one incarnation of one database.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bucket::Bucket;
use crate::catalog::{Catalog, newest};
use crate::model::{
    BASE_BACKUPS, Chunk, HEADS, Head, LOG, MANIFEST, Manifest, ORIGIN, Origin, PART, SECRETS, in_base_backup, left_at,
};
use crate::seal::{self, Key};

const AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct History {
    pub bucket: Bucket,
    pub path: String,
    pub id: String,
    /// For the data. Records are never encrypted, so that anyone can tell what there is.
    pub key: Option<Key>,
}

/// An object that is there but cannot be read, as opposed to a bucket that cannot be reached.
#[derive(Debug)]
pub struct Damaged(pub String);

impl std::fmt::Display for Damaged {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Damaged {}

#[derive(Default)]
struct BaseBackupFolder {
    parts: u64,
    has_secrets: bool,
    has_manifest: bool,
    written: Timestamp,
}

impl History {
    /// Another key begins another history, so that one key opens all of each.
    pub fn of(bucket: Bucket, path: &str, incarnation: &str, key: Option<Key>) -> Self {
        Self { bucket, path: path.into(), id: id_of(incarnation, key.as_ref()), key }
    }

    pub fn is_of(&self, incarnation: &str) -> bool {
        self.id == id_of(incarnation, self.key.as_ref())
    }

    /// The same folder, through the same client.
    pub fn is_same(&self, other: &Self) -> bool {
        self.bucket.is_same(&other.bucket) && (&self.path, &self.id) == (&other.path, &other.id)
    }

    /// Returns the size that it has in the bucket.
    pub async fn put(&self, name: &str, content: Vec<u8>) -> Result<u64> {
        let (bound, key) = (self.bound(name), self.key.clone());
        let object = tokio::task::spawn_blocking(move || seal::seal(&bound, &content, key.as_ref())).await??;
        let size = object.len() as u64;
        self.bucket.put(&self.locate(name), object).await.map(|()| size)
    }

    pub async fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.read(name, self.key.clone()).await?.ok_or_else(|| self.damaged(name, "is missing"))
    }

    pub async fn put_record(&self, name: &str, record: &impl Serialize) -> Result<()> {
        self.bucket.put(&self.locate(name), seal::seal(&self.bound(name), &serde_json::to_vec(record)?, None)?).await
    }

    pub async fn record<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json = self.read(name, None).await?;
        json.map(|json| {
            serde_json::from_slice(&json).map_err(|error| self.damaged(name, format!("is corrupt: {error}")))
        })
        .transpose()
    }

    /// Fails if a head that cannot be read may be the latest.
    pub async fn heads(&self) -> Result<Vec<Head>> {
        let (heads, damaged) = self.heads_and_damage().await?;
        let is_continued = |id: u64| heads.iter().any(|head| left_at(&head.branches, id).is_some());
        damaged.into_iter().find(|(id, _)| !is_continued(*id)).map_or(Ok(heads), |(_, damage)| Err(damage.into()))
    }

    pub async fn heads_and_damage(&self) -> Result<(Vec<Head>, Vec<(u64, Damaged)>)> {
        let names = self.bucket.list(&self.locate(HEADS))?.try_filter(|entry| std::future::ready(is_id(&entry.name)));
        let reads = names.map_ok(async |entry| Ok((self.record(&format!("{HEADS}/{}", entry.name)).await, entry.name)));
        let (mut heads, mut damaged) = (Vec::new(), Vec::new());
        for (read, name) in reads.try_buffered(AT_ONCE).try_collect::<Vec<_>>().await? {
            match read {
                Ok(head) => heads.extend::<Option<Head>>(head),
                Err(error) => damaged.push((u64::from_str_radix(&name, 16)?, error.downcast()?)),
            }
        }
        Ok((heads, damaged))
    }

    /// Puts the origin there unless one can be read, and returns the one that stands.
    pub async fn ensure_origin(&self, origin: Origin) -> Result<Origin> {
        match self.record(ORIGIN).await {
            Ok(Some(found)) => Ok(found),
            Err(error) if !error.is::<Damaged>() => Err(error),
            _ => self.put_record(ORIGIN, &origin).await.map(|()| origin),
        }
    }

    /// The ids of the base backups that have been begun.
    pub async fn base_backups(&self) -> Result<Vec<String>> {
        self.bucket.folders(&self.locate(BASE_BACKUPS)).await
    }

    /// With each unbroken row of chunks as one, so that years of WAL or oplog take no more memory than a day's.
    pub async fn catalog(&self) -> Result<Catalog> {
        self.catalog_with(|_| false).await
    }

    /// The chunks that are `wanted` stand as they are in the bucket. The WAL or oplog is read last, so that it has all
    /// that the head and the manifests promise.
    pub async fn catalog_with(&self, mut wanted: impl FnMut(&Chunk) -> bool) -> Result<Catalog> {
        let mut folders: BTreeMap<String, BaseBackupFolder> = BTreeMap::new();
        let mut entries = self.bucket.list(&self.locate(BASE_BACKUPS))?;
        while let Some(entry) = entries.try_next().await? {
            let Some((id, file)) = entry.name.split_once('/') else { continue };
            let folder = folders.entry(id.into()).or_default();
            folder.parts += u64::from(file.starts_with(PART));
            folder.has_secrets |= file == SECRETS;
            folder.has_manifest |= file == MANIFEST;
            folder.written = folder.written.max(entry.written);
        }
        let mut catalog = Catalog::default();
        for (id, folder) in folders {
            match self.manifest(&id, &folder).await {
                Ok(Some(manifest)) => catalog.base_backups.push(manifest),
                Ok(None) => catalog.unfinished.push((id, folder.written)),
                Err(error) => catalog.damaged.push((id, folder.written, error.downcast::<Damaged>()?.0)),
            }
        }
        catalog.base_backups.sort_by_key(|copy| copy.finished);
        let heads = self.heads().await?;
        catalog.head = newest(&heads).cloned();
        catalog.old_heads = heads.into_iter().filter(|head| Some(head) != catalog.head.as_ref()).collect();
        let mut entries = self.bucket.list(&self.locate(LOG))?;
        let mut row: Option<Chunk> = None;
        while let Some(entry) = entries.try_next().await? {
            let Some(chunk) = Chunk::parse(&format!("{LOG}/{}", entry.name)) else { continue };
            match &mut row {
                _ if wanted(&chunk) => catalog.chunks.extend(row.take().into_iter().chain([chunk])),
                Some(row) if (row.branch, row.end) == (chunk.branch, chunk.start) => {
                    (row.end, row.time) = (chunk.end, row.time.max(chunk.time));
                }
                row => catalog.chunks.extend(row.replace(chunk)),
            }
        }
        catalog.chunks.extend(row);
        catalog.chunks.sort_unstable();
        Ok(catalog)
    }

    /// Only the chunks that start at `position` or later and may lead to `head`, which is cheap however long the log is.
    pub async fn log_from(&self, head: &Head, position: u64) -> Result<Catalog> {
        let mut chunks = Vec::new();
        for branch in head.branches.iter().filter(|it| crate::model::left_at(&head.branches, it.id) > Some(position)) {
            let mut entries =
                self.bucket.list_after(&self.locate(LOG), &format!("{:016x}-{position:016x}", branch.id))?;
            while let Some(entry) = entries.try_next().await? {
                match Chunk::parse(&format!("{LOG}/{}", entry.name)) {
                    Some(chunk) if chunk.branch != branch.id => break,
                    chunk => chunks.extend(chunk),
                }
            }
        }
        chunks.sort_unstable();
        Ok(Catalog { head: Some(head.clone()), chunks, ..Catalog::default() })
    }

    async fn manifest(&self, id: &str, folder: &BaseBackupFolder) -> Result<Option<Manifest>> {
        let name = in_base_backup(id, MANIFEST);
        let manifest = if folder.has_manifest { self.record::<Manifest>(&name).await? } else { None };
        match manifest {
            Some(it) if folder.parts < it.parts || (it.secrets.is_some() && !folder.has_secrets) => {
                Err(self.damaged(&name, "lists objects that are missing"))
            }
            manifest => Ok(manifest),
        }
    }

    pub async fn delete(&self, names: impl IntoIterator<Item = String>) -> Result<()> {
        let deletions = stream::iter(names).map(async |name| self.bucket.delete(&self.locate(&name)).await);
        deletions.buffered(AT_ONCE).try_collect().await
    }

    /// The manifest goes first, so that half a base backup is never taken for a whole one.
    pub async fn delete_base_backup(&self, id: &str) -> Result<()> {
        self.delete([in_base_backup(id, MANIFEST)]).await?;
        self.delete_under(&format!("{BASE_BACKUPS}/{id}")).await
    }

    /// The origin goes last, so that a deletion that is cut short is taken up again.
    pub async fn delete_all(&self) -> Result<()> {
        for id in self.base_backups().await? {
            self.delete_base_backup(&id).await?;
        }
        self.delete_under(LOG).await?;
        self.delete_under(HEADS).await?;
        self.delete([ORIGIN.into()]).await
    }

    async fn delete_under(&self, folder: &str) -> Result<()> {
        let folder = self.locate(folder);
        let entries = self.bucket.list(&folder)?;
        entries
            .try_for_each_concurrent(AT_ONCE, async |it| self.bucket.delete(&format!("{folder}/{}", it.name)).await)
            .await
    }

    async fn read(&self, name: &str, key: Option<Key>) -> Result<Option<Vec<u8>>> {
        let Some(object) = self.bucket.get(&self.locate(name)).await? else { return Ok(None) };
        let bound = self.bound(name);
        let opening = tokio::task::spawn_blocking(move || seal::open(&bound, object.into(), key.as_ref()));
        opening.await.context("opening an object")?.map(Some).map_err(|error| self.damaged(name, error))
    }

    pub fn locate(&self, name: &str) -> String {
        format!("{}/{}", self.path, self.bound(name))
    }

    /// Without the path, so that a history can be moved.
    fn bound(&self, name: &str) -> String {
        format!("{}/{name}", self.id)
    }

    pub(crate) fn damaged(&self, name: &str, how: impl std::fmt::Display) -> anyhow::Error {
        anyhow!(Damaged(format!("the object {} {how}", self.locate(name))))
    }
}

fn id_of(incarnation: &str, key: Option<&Key>) -> String {
    let seed = format!("{incarnation}\n{}", key.map(Key::id).unwrap_or_default());
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, seed.as_bytes()).as_ref()[..8])
}

pub fn is_id(name: &str) -> bool {
    name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

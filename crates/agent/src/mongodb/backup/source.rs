//! What the shared loops ask of the server.

use anyhow::{Context, Result};
use holdfast_archive::{BaseBackupWriter, Extent};
use holdfast_protocol::mongodb::ENGINE;
use holdfast_protocol::mongodb::sharding::ClusterRole;
use mongodb::bson::doc;

use super::oplog::{self, Entry};
use super::progress::Progress;
use super::{BRANCH, BackupSource, RestoreOrigin, base_backup};
use crate::backup::{Identity, Piece, Source, Tip};
use crate::mongodb::configuration::{self, Configuration};
use crate::mongodb::session::Session;
use crate::mongodb::view::State;

impl BackupSource {
    /// `None` unless the server is in a replica set. The member's own report says why not.
    async fn progress(&self) -> Option<(Session, Progress)> {
        let session = self.session().ok()?;
        let progress = Progress::read(&session).await.ok()?;
        Some((session, progress))
    }
}

impl Source for BackupSource {
    const ENGINE: &str = ENGINE;

    fn is_shard(&self) -> bool {
        self.mounts.borrow().config.cluster_role == Some(ClusterRole::Shard)
    }

    async fn identity(&mut self) -> Result<Option<Identity>> {
        let serves = |(_, progress): &(Session, Progress)| matches!(progress.state, State::Primary | State::Secondary);
        let Some((session, _)) = self.progress().await.filter(serves) else { return Ok(None) };
        let incarnation = configuration::set_id(Configuration::read(&session).await?.document());
        let incarnation = incarnation.context("the replica set's configuration has no replicaSetId")?;
        let lineage =
            RestoreOrigin::read(&session).await?.map_or(incarnation.clone(), |restore_origin| restore_origin.lineage);
        Ok(Some(Identity { lineage, ancestors: Vec::new(), incarnation }))
    }

    async fn tip(&mut self) -> Result<Option<Tip>> {
        // Until it has committed a write of its own, a new primary may know of less than its predecessor archived.
        let leads = |(_, it): &(Session, Progress)| it.state == State::Primary && it.committed.term == it.term;
        let Some((session, progress)) = self.progress().await.filter(leads) else { return Ok(None) };
        let time = jiff::Timestamp::from_millisecond(progress.settled_at(&Configuration::read(&session).await?))?;
        Ok(Some(Tip { branches: vec![BRANCH], position: progress.committed.position, time }))
    }

    async fn begin(&mut self) -> Result<u64> {
        Ok(Progress::read(&self.session()?).await?.committed.position)
    }

    /// The entry at `from` is gone if the oplog has moved past it, or if a forced recovery went on without it.
    async fn read(&mut self, from: u64, to: u64, limit: usize) -> Result<Option<Piece>> {
        let range = doc! { "ts": { "$gte": oplog::timestamp(from), "$lte": oplog::timestamp(to) } };
        let mut entries = self.session()?.oplog(range).await?;
        if !entries.advance().await? || Entry::read(entries.current())?.optime.position != from {
            return Ok(None);
        }
        let mut piece = Piece { end: from, bytes: Vec::new() };
        while piece.bytes.len() < limit && entries.advance().await? {
            let entry = Entry::read(entries.current())?;
            if entry.begins_feature_change() {
                // The earlier base backups cannot go past this. A gap says so, and brings on a new one.
                return Ok(Some(piece).filter(|piece| piece.end != from));
            }
            piece.bytes.extend_from_slice(entry.raw.as_bytes());
            piece.end = entry.optime.position;
        }
        Ok(Some(piece))
    }

    async fn copy(&mut self, sink: &mut BaseBackupWriter) -> Result<Extent> {
        base_backup::take(self, sink).await
    }
}

//! Brings a base backup forward. The archived entries are put into its oplog, and the server applies them as it would
//! after a crash. That is done in rounds, so that the volume never holds much of the oplog.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::mongodb::Config;
use mongodb::Database;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Document, RawArrayBuf, RawDocument, RawDocumentBuf, doc, rawdoc};

use super::oplog::{self, Entry, OpTime};
use super::scratch::{Mode, Scratch};
use crate::mongodb::Environment;
use crate::mongodb::session::{documents, text};

/// Each round starts the server twice.
const ROUND_BYTES: usize = if cfg!(test) { 12 << 20 } else { 512 << 20 };
const BATCH_BYTES: usize = 2 << 20;
/// `insert` refuses a document over 16 MiB, which an entry can be.
const LARGEST_INSERT: usize = 15 << 20;
/// Without its configuration, a server would finish the indexes that the oplog has yet to commit or abort.
const CONFIGURATION: &str = "system.replset";
const APPLIED: &str = "replset.minvalid";
const TRUNCATION: &str = "replset.oplogTruncateAfterPoint";

pub struct Replay<'a> {
    env: &'a Environment,
    config: &'a Config,
    data: &'a Path,
    /// The replica set's configuration when it was copied.
    pub origin: Document,
    /// The last entry that the data holds.
    pub applied: OpTime,
    round: Option<Round>,
}

struct Round {
    server: Scratch,
    last: OpTime,
    bytes: usize,
}

impl<'a> Replay<'a> {
    /// Makes the base backup whole at `end`, and drops whatever its oplog holds beyond that.
    pub async fn begin(env: &'a Environment, config: &'a Config, data: &'a Path, end: u64) -> Result<Self> {
        let server = Scratch::start(env, config, data, Mode::Edit).await?;
        let local = server.local();
        let origin = local.collection::<Document>(CONFIGURATION).find_one(doc! {}).await?;
        let origin = origin.context("the base backup is not of a replica set")?;
        let applied = Entry::read(&last_entry(&local, end).await?)?.optime;
        ensure!(applied.position == end, "the base backup's oplog does not reach its end");
        let point = doc! { "_id": "oplogTruncateAfterPoint", "oplogTruncateAfterPoint": oplog::timestamp(end) };
        replace_all(&local, TRUNCATION, point).await?;
        server.stop().await?;
        Scratch::start(env, config, data, Mode::Replay).await?.stop().await?;
        Ok(Self { env, config, data, origin, applied, round: None })
    }

    pub async fn append(&mut self, mut entries: &[Entry<'_>]) -> Result<()> {
        while let Some(first) = entries.first() {
            let mut bytes = first.raw.as_bytes().len();
            let fits = |entry: &&Entry| {
                let fits = bytes + entry.raw.as_bytes().len() <= BATCH_BYTES;
                bytes += if fits { entry.raw.as_bytes().len() } else { 0 };
                fits
            };
            let batch;
            (batch, entries) = entries.split_at(1 + entries[1..].iter().take_while(fits).count());
            let mut round = match self.round.take() {
                Some(round) => round,
                None => self.open_round().await?,
            };
            let raw: Vec<&RawDocument> = batch.iter().map(|entry| entry.raw).collect();
            insert(&round.server, &raw).await?;
            (round.last, round.bytes) = (batch[batch.len() - 1].optime, round.bytes + bytes);
            if round.bytes < ROUND_BYTES {
                self.round = Some(round);
            } else {
                self.close_round(round).await?;
            }
        }
        Ok(())
    }

    /// Gives a server on the result.
    pub async fn finish(mut self) -> Result<Scratch> {
        if let Some(round) = self.round.take() {
            self.close_round(round).await?;
        }
        self.reopen().await
    }

    async fn reopen(&self) -> Result<Scratch> {
        let server = Scratch::start(self.env, self.config, self.data, Mode::Edit).await?;
        let marks = server.local().collection::<Document>(APPLIED).find_one(doc! {}).await?;
        // A server that had nothing to apply leaves no mark.
        let reached = marks.and_then(|marks| OpTime::at(&marks, "begin")).unwrap_or(self.applied);
        ensure!(reached == self.applied, "mongod did not apply its oplog to the end");
        Ok(server)
    }

    async fn open_round(&self) -> Result<Round> {
        let server = self.reopen().await?;
        let (local, last) = (server.local(), last_entry(&server.local(), self.applied.position).await?);
        // The server reads a prepared transaction's entries again when it commits.
        let transactions = server.client.database("config").collection::<Document>("transactions");
        let prepared = transactions.find_one(doc! { "state": { "$in": ["prepared", "inProgress"] } }).await?;
        if !Entry::read(&last)?.leaves_transaction_open() && prepared.is_none() {
            // An oplog can be dropped only with its database. Outside a replica set, its size does not limit it.
            local.drop().await?;
            local.run_command(doc! { "create": oplog::COLLECTION, "capped": true, "size": 1_i64 << 40 }).await?;
            replace_all(&local, CONFIGURATION, self.origin.clone()).await?;
            insert(&server, &[&*last]).await?;
        }
        let marks = doc! { "ts": oplog::timestamp(1), "t": -1_i64, "begin": self.applied.document() };
        replace_all(&local, APPLIED, marks).await?;
        Ok(Round { server, last: self.applied, bytes: 0 })
    }

    async fn close_round(&mut self, round: Round) -> Result<()> {
        round.server.stop().await?;
        Scratch::start(self.env, self.config, self.data, Mode::Replay).await?.stop().await?;
        self.applied = round.last;
        Ok(())
    }
}

/// It reads backwards, as a forward read would wait for a replica set to make new entries visible.
async fn last_entry(local: &Database, up_to: u64) -> Result<RawDocumentBuf> {
    let (entries, filter) = (local.collection(oplog::COLLECTION), doc! { "ts": { "$lte": oplog::timestamp(up_to) } });
    entries.find_one(filter).sort(doc! { "$natural": -1 }).await?.context("the base backup's oplog is empty")
}

async fn replace_all(local: &Database, collection: &str, document: Document) -> Result<()> {
    let collection = local.collection::<Document>(collection);
    collection.delete_many(doc! {}).await?;
    collection.insert_one(document).await?;
    Ok(())
}

async fn insert(server: &Scratch, entries: &[&RawDocument]) -> Result<()> {
    let reply = match entries {
        [entry] if entry.as_bytes().len() > LARGEST_INSERT => {
            let mut named = rawdoc! { "_id": ObjectId::new() };
            for field in entry.iter() {
                let (key, value) = field?;
                if key.as_str() != "_id" {
                    named.append(key, value);
                }
            }
            let command = rawdoc! { "applyOps": [{ "op": "i", "ns": "local.oplog.rs", "o": named }] };
            server.client.database("admin").run_raw_command(command).await?
        }
        _ => {
            let mut list = RawArrayBuf::new();
            entries.iter().for_each(|entry| list.push(*entry));
            server.local().run_raw_command(rawdoc! { "insert": oplog::COLLECTION, "documents": list }).await?
        }
    };
    let refusal = documents(&reply, "writeErrors").next().map(|error| text(error, "errmsg"));
    refusal.map_or(Ok(()), |refusal| Err(anyhow::anyhow!("mongod refused an oplog entry: {refusal}")))
}

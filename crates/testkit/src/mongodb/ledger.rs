//! A client that writes all the time to a sharded cluster: transactions that span its shards, and plain inserts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{FutureExt, TryStreamExt};
use jiff::Timestamp;
use mongodb::bson::{Document, doc};
use mongodb::{Client, Collection};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Deployment, run_command};
use crate::wait_for;

const INTERVAL: Duration = Duration::from_millis(150);
/// The driver sets no limit on a write through a router that has vanished.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Entries {
    /// By number, with the time of the acknowledgement. Odd ones are transactions.
    pub acknowledged: BTreeMap<i64, Timestamp>,
    pub failed: Vec<String>,
}

/// It stops when this is dropped.
pub struct Ledger {
    entries: Arc<Mutex<Entries>>,
    task: JoinSet<()>,
}

fn collection(client: &Client, name: &str) -> Collection<Document> {
    client.database("bank").collection(name)
}

/// It posts to each account, under new ids at each attempt, so that a repeat shows as well as a loss.
async fn transact(client: &Client, number: i64) -> Result<()> {
    let mut session = client.start_session().await?;
    let done = session
        .start_transaction()
        .and_run(collection(client, "postings"), move |session, postings| {
            let all: Vec<_> =
                (0..Ledger::ACCOUNTS).map(|account| doc! {"account": account, "number": number}).collect();
            async move { postings.insert_many(all).session(session).await.map(drop) }.boxed()
        })
        .await;
    Ok(done?)
}

async fn write(client: Client, entries: Arc<Mutex<Entries>>) {
    for number in 1.. {
        let write = async {
            match number % 2 {
                1 => transact(&client, number).await,
                _ => Ok(collection(&client, "notes").insert_one(doc! {"number": number}).await.map(drop)?),
            }
        };
        match timeout(WRITE_TIMEOUT, write).await.map_err(Into::into).flatten() {
            Ok(()) => drop(entries.lock().unwrap().acknowledged.insert(number, Timestamp::now())),
            Err(error) => {
                entries.lock().unwrap().failed.push(format!("{:.0} {number}: {error:.300}", Timestamp::now()))
            }
        }
        sleep(INTERVAL).await;
    }
}

impl Ledger {
    /// Each has a chunk of its own.
    pub const ACCOUNTS: i32 = 4;

    /// The accounts take turns on the first two shards, and the unsharded notes are on the second.
    pub async fn start(database: &Deployment<'_>) -> Self {
        let (client, name) = (database.connect().await, &database.name);
        let admin = async |command| run_command(&client, "admin", command).await.unwrap();
        admin(doc! {"enableSharding": "bank", "primaryShard": format!("{name}-1")}).await;
        admin(doc! {"shardCollection": "bank.postings", "key": {"account": 1}}).await;
        client.database("bank").create_collection("notes").await.unwrap();
        // The server would merge neighbours that meet on one shard.
        admin(doc! {"configureCollectionBalancing": "bank.postings", "enableAutoMerger": false}).await;
        for account in 1..Self::ACCOUNTS {
            admin(doc! {"split": "bank.postings", "middle": {"account": account}}).await;
        }
        for account in [0, 2] {
            database.command(Self::migration(account, &format!("{name}-0"))).await;
        }
        let mut ledger = Self { entries: Arc::default(), task: JoinSet::new() };
        ledger.task.spawn(write(client, ledger.entries.clone()));
        ledger.wait_for_writes().await;
        ledger
    }

    /// The command that moves an account to a shard.
    pub fn migration(account: i32, to: &str) -> Document {
        doc! {"moveChunk": "bank.postings", "find": {"account": account}, "to": to}
    }

    /// Waits for one more of each kind.
    pub async fn wait_for_writes(&self) {
        let before = self.entries().acknowledged.len();
        wait_for("more writes", async || {
            let now = self.entries();
            ensure!(now.acknowledged.len() > before + 2, "the last failure is {:?}", now.failed.last());
            Ok(())
        })
        .await;
    }

    pub fn entries(&self) -> Entries {
        self.entries.lock().unwrap().clone()
    }

    /// The failures since the last call.
    pub fn take_failures(&self) -> Vec<String> {
        std::mem::take(&mut self.entries.lock().unwrap().failed)
    }

    pub async fn finish(mut self) -> Entries {
        self.wait_for_writes().await;
        self.task.shutdown().await;
        self.entries()
    }
}

impl Entries {
    /// Asserts that no write is torn or doubled, and that all those acknowledged before `until` are there. Returns the
    /// numbers that are.
    pub async fn assert_kept(&self, client: &Client, until: Timestamp) -> BTreeSet<i64> {
        let mut found: BTreeMap<i64, Vec<i32>> = BTreeMap::new();
        for name in ["postings", "notes"] {
            let all = collection(client, name).find(doc! {"number": {"$exists": true}}).await.unwrap();
            for entry in all.try_collect::<Vec<_>>().await.unwrap() {
                found.entry(entry.get_i64("number").unwrap()).or_default().push(entry.get_i32("account").unwrap_or(0));
            }
        }
        for (number, accounts) in &mut found {
            accounts.sort_unstable();
            let whole: Vec<_> = (0..if number % 2 == 1 { Ledger::ACCOUNTS } else { 1 }).collect();
            assert_eq!(*accounts, whole, "the write {number} is torn or doubled");
        }
        let due = self.acknowledged.iter().filter(|(_, time)| **time < until);
        let lost: Vec<_> = due.clone().filter(|(number, _)| !found.contains_key(number)).collect();
        assert!(lost.is_empty() && due.clone().count() > 0, "lost: {lost:?}");
        println!("all {} writes that were acknowledged before {until:.0} are there", due.count());
        found.into_keys().collect()
    }
}

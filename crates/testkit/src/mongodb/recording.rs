//! A client that writes all the time as an application should: at majority, and with retryable writes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Role;
use mongodb::bson::{Document, doc};
use mongodb::event::EventHandler;
use mongodb::event::command::CommandEvent;
use mongodb::options::WriteConcern;
use mongodb::{Client, Collection};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::ReplicaSet;
use crate::write_log::{WriteLog, next_id};
use crate::{Ack, Term, Writes, wait_for};

const WRITE_INTERVAL: Duration = Duration::from_millis(100);
/// The driver sets no limit on a write to a primary that has vanished. This one outlasts an election.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// A running client. It stops when this is dropped.
pub struct Recording {
    log: WriteLog,
    task: JoinSet<()>,
}

fn collection(client: &Client) -> Collection<Document> {
    client.database("test").collection("recorded_writes")
}

async fn stored(client: &Client) -> Result<HashSet<u64>> {
    let ids = collection(client).distinct("_id", doc! {}).await?;
    ids.iter().map(|id| Ok(id.as_i64().context("an id that is no number")? as u64)).collect()
}

impl Recording {
    /// Waits for the acknowledgement of a write that is sent from now on and that `wanted` picks.
    pub async fn wait_for_write(&self, what: &str, wanted: impl Fn(&Ack) -> bool) -> Ack {
        self.log.wait_for_write(what, wanted).await
    }

    /// Sees one more write through, stops the client, and looks up every acknowledged write on the primary.
    pub async fn finish(mut self, set: &ReplicaSet<'_>) -> Writes {
        self.wait_for_write("a last write", |_| true).await;
        self.task.shutdown().await;
        let writes = self.log.check_against(&set.stored_writes().await);
        let (acknowledged, gap) = (writes.acks.len(), writes.longest_gap(|_| true));
        println!(
            "{acknowledged} writes were acknowledged, with a gap of {gap:.2?}; these failed: {:#?}",
            writes.failed
        );
        writes
    }
}

/// `answered` holds the primary and the term of the latest answer. Writes go one by one, so that is this write's.
async fn write(client: Client, answered: Arc<Mutex<Option<Term>>>, log: WriteLog) {
    let name: Arc<str> = "driver".into();
    loop {
        let (id, sent) = (next_id(), Instant::now());
        let insert = async {
            timeout(WRITE_TIMEOUT, collection(&client).insert_one(doc! {"_id": id as i64})).await??;
            answered.lock().unwrap().take().context("an acknowledgement without an answer")
        };
        match insert.await {
            Ok(term) => log.acknowledge(Ack { id, client: name.clone(), term, sent, acknowledged: Instant::now() }),
            Err(error) => log.fail(&name, &error),
        }
        sleep(WRITE_INTERVAL).await;
    }
}

impl ReplicaSet<'_> {
    /// Starts a recording client on the connection string as it is now, and waits until it writes.
    pub async fn record(&self) -> Recording {
        let mut options = wait_for("a login through the connection string", async || {
            let options = self.options(&self.connection_string().await?).await?;
            stored(&Client::with_options(options.clone())?).await?;
            Ok(options)
        })
        .await;
        options.server_selection_timeout = Some(WRITE_TIMEOUT);
        (options.write_concern, options.retry_writes) = (Some(WriteConcern::majority()), Some(true));
        let answered = Arc::<Mutex<Option<Term>>>::default();
        let latest = answered.clone();
        options.command_event_handler = Some(EventHandler::callback(move |event| {
            if let CommandEvent::Succeeded(event) = event
                && event.command_name == "insert"
            {
                let election = event.reply.get_object_id("electionId").map(|id| id.to_hex()).unwrap_or_default();
                *latest.lock().unwrap() = Some(Term(format!("{} {election}", event.connection.address).into()));
            }
        }));
        let mut recording = Recording { log: WriteLog::default(), task: JoinSet::new() };
        recording.task.spawn(write(Client::with_options(options).expect("a client"), answered, recording.log.clone()));
        recording.wait_for_write("a first write", |_| true).await;
        recording
    }

    /// The ids of the recorded writes that the primary holds.
    pub async fn stored_writes(&self) -> HashSet<u64> {
        wait_for("the stored writes", async || stored(&self.connect().await?).await).await
    }

    /// Waits until every member but the arbiters holds the primary's recorded writes. Finish the recording first.
    pub async fn wait_in_step(&self) {
        wait_for("all members to hold the same writes", async || {
            let wanted = stored(&self.connect().await?).await?;
            for member in self.members().await?.iter().filter(|member| member.report.role != Role::Arbiter) {
                let found = stored(&self.connect_to(member).await?).await.with_context(|| member.name.clone())?;
                ensure!(found == wanted, "{} has {}, and the primary {}", member.name, found.len(), wanted.len());
            }
            Ok(())
        })
        .await;
    }
}

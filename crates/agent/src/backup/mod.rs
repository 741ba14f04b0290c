//! Backups, for any engine that has a [`Source`]. They run on a thread of their own, so that neither a slow bucket nor
//! a large copy delays an election.

mod account;
mod copier;
mod keeper;
pub mod restore;
mod shipper;
mod source;
#[cfg(test)]
mod tests;
mod unpack;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_archive::{Bucket, History, Key};
use holdfast_protocol::backup::Backups;
use holdfast_protocol::layout::{COPY_FILE, POD_INFO_DIR};
use holdfast_protocol::{Bundled, LiveStatus};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};

use crate::mounts::Mounts;
use account::Account;
pub use source::{Identity, Piece, Source, Tip};

/// How long a stop waits for the last of the log to be shipped.
const FLUSH: Duration = Duration::from_secs(5);

/// What the operator asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub backups: Option<Backups>,
    /// The id of a base copy to take.
    pub copy: Option<String>,
}

impl Wanted {
    pub fn follow<B: Bundled<Config: Send + Sync> + Send + Sync + 'static>(
        mut mounts: Mounts<B>,
        backups: fn(&B) -> &Option<Backups>,
    ) -> watch::Receiver<Self> {
        let read = move |mounts: &mut Mounts<B>| {
            let order = std::fs::read_to_string(Path::new(POD_INFO_DIR).join(COPY_FILE)).unwrap_or_default();
            let backups = backups(&mounts.borrow_and_update().bundle).clone();
            Self { backups, copy: Some(order.trim().to_owned()).filter(|id| !id.is_empty()) }
        };
        let (sender, receiver) = watch::channel(read(&mut mounts));
        tokio::spawn(async move {
            while mounts.changed().await.is_ok() {
                let wanted = read(&mut mounts);
                sender.send_if_modified(|known| std::mem::replace(known, wanted) != *known);
            }
        });
        receiver
    }

    fn usable(&self) -> Option<Backups> {
        self.backups.clone().filter(|backups| backups.storage.is_some())
    }
}

#[derive(Clone)]
pub struct Handle {
    wanted: watch::Receiver<Wanted>,
    account: watch::Receiver<Account>,
    flushes: mpsc::Sender<oneshot::Sender<()>>,
}

/// How a history is reached. Tests put a bucket in memory here.
type Opener = dyn Fn(&Backups, Duration) -> Result<Bucket> + Send;

/// The two sources are for the log and for base copies.
pub fn start<S: Source>(wanted: watch::Receiver<Wanted>, log: S, copies: S) -> Handle {
    let (handle, work) = prepare(wanted, log, copies, Box::new(open_bucket));
    std::thread::spawn(move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(work()),
        Err(error) => tracing::error!("backups cannot start: {error}"),
    });
    handle
}

fn prepare<S: Source>(
    wanted: watch::Receiver<Wanted>,
    log: S,
    copies: S,
    open: Box<Opener>,
) -> (Handle, impl AsyncFnOnce() + Send) {
    let (account, (flushes, flush_requests)) = (watch::Sender::default(), mpsc::channel(2));
    let handle = Handle { wanted: wanted.clone(), account: account.subscribe(), flushes: flushes.clone() };
    let work = async move || {
        let shared = Shared { wanted, account, open, flushes };
        tokio::join!(shipper::run(&shared, log, flush_requests), keeper::run(&shared), copier::run(&shared, copies));
    };
    (handle, work)
}

impl Handle {
    pub fn add_to(&self, live: &mut LiveStatus) {
        self.account.borrow().add_to(live, Timestamp::now());
    }

    pub fn metrics(&self, text: &mut String) {
        self.account.borrow().metrics(text, Timestamp::now());
    }

    /// Ships what is left of the log, if this member has any to ship and the bucket is quick.
    pub async fn flush(&self) {
        if self.wanted.borrow().usable().is_some() {
            flush(&self.flushes).await;
        }
    }
}

async fn flush(flushes: &mpsc::Sender<oneshot::Sender<()>>) {
    let (done, flushed) = oneshot::channel();
    if flushes.try_send(done).is_ok() {
        let _ = tokio::time::timeout(FLUSH, flushed).await;
    }
}

struct Shared {
    wanted: watch::Receiver<Wanted>,
    account: watch::Sender<Account>,
    open: Box<Opener>,
    flushes: mpsc::Sender<oneshot::Sender<()>>,
}

impl Shared {
    fn history(&self, backups: &Backups, identity: &Identity, patience: Duration) -> Result<History> {
        let key = backups.key.as_ref().map(Key::new);
        Ok(History::of((self.open)(backups, patience)?, &backups.path, &identity.life, key))
    }
}

/// Tells whether a copy has the secrets as they are now.
fn secrets_digest(backups: &Backups) -> Option<String> {
    let key = Key::new(backups.key.as_ref().filter(|_| !backups.secrets.is_empty())?);
    Some(key.digest(&serde_json::to_vec(&backups.secrets).ok()?))
}

fn open_bucket(backups: &Backups, patience: Duration) -> Result<Bucket> {
    let storage = backups.storage.as_ref().context(
        "its backup policy cannot be used, so nobody can tell whether it has backups to restore; mend the \
         BackupPolicy, or remove the annotation holdfast.dev/backup-policy",
    )?;
    Bucket::open(storage, patience)
}

/// Runs `work` afresh for each value that `select` gives.
async fn for_each<T, V: PartialEq + Clone>(
    mut receiver: watch::Receiver<T>,
    select: impl Fn(&T) -> Option<V>,
    mut work: impl AsyncFnMut(Option<V>),
) {
    loop {
        let value = select(&receiver.borrow_and_update());
        let working = async {
            work(value.clone()).await;
            std::future::pending().await
        };
        tokio::select! {
            () = working => {}
            changed = receiver.wait_for(|next| select(next) != value) => if changed.is_err() { return },
        }
    }
}

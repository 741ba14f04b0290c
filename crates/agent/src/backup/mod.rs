//! Backups, for any engine that has a [`Source`]. They run on a thread of their own, so that neither a slow bucket nor
//! a large base backup delays an election.

mod archiver;
mod base_backup;
pub mod restore;
mod retention;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod unpack;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_archive::{Bucket, History, Key};
use holdfast_protocol::backup::Backups;
use holdfast_protocol::layout::{BASE_BACKUP_FILE, POD_INFO_DIR};
use holdfast_protocol::{Bundled, LiveStatus};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};

use crate::mounts::Mounts;
pub use source::{Identity, Piece, Source, Tip};
use status::BackupStatus;

pub use unpack::Unpacker;

/// How long a stop waits for the last of the WAL or oplog to be archived.
const FLUSH: Duration = Duration::from_secs(5);

/// What the operator asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DesiredBackups {
    pub backups: Option<Backups>,
    /// The id of a base backup to take.
    pub copy: Option<String>,
}

impl DesiredBackups {
    pub fn follow<B: Bundled<Config: Send + Sync> + Send + Sync + 'static>(
        mut mounts: Mounts<B>,
        backups: fn(&B) -> &Option<Backups>,
    ) -> watch::Receiver<Self> {
        let read = move |mounts: &mut Mounts<B>| {
            let order = std::fs::read_to_string(Path::new(POD_INFO_DIR).join(BASE_BACKUP_FILE)).unwrap_or_default();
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
    wanted: watch::Receiver<DesiredBackups>,
    status: watch::Receiver<BackupStatus>,
    flushes: mpsc::Sender<oneshot::Sender<()>>,
}

/// How a history is reached. Tests put a bucket in memory here.
type Opener = dyn Fn(&Backups, Duration) -> Result<Bucket> + Send;

/// The two sources are for the WAL or oplog and for base backups.
pub fn start<S: Source>(wanted: watch::Receiver<DesiredBackups>, log: S, base_backups: S) -> Handle {
    let (handle, work) = prepare(wanted, log, base_backups, Box::new(open_bucket));
    std::thread::spawn(move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(work()),
        Err(error) => tracing::error!("backups cannot start: {error}"),
    });
    handle
}

fn prepare<S: Source>(
    wanted: watch::Receiver<DesiredBackups>,
    log: S,
    base_backups: S,
    open: Box<Opener>,
) -> (Handle, impl AsyncFnOnce() + Send) {
    let (status, (flushes, flush_requests)) = (watch::Sender::default(), mpsc::channel(2));
    let handle = Handle { wanted: wanted.clone(), status: status.subscribe(), flushes: flushes.clone() };
    let work = async move || {
        let shared = Shared { wanted, status, open, flushes };
        tokio::join!(
            archiver::run(&shared, log, flush_requests),
            retention::run(&shared),
            base_backup::run(&shared, base_backups)
        );
    };
    (handle, work)
}

impl Handle {
    pub fn add_to(&self, live: &mut LiveStatus) {
        self.status.borrow().add_to(live, Timestamp::now());
    }

    pub fn metrics(&self, text: &mut String) {
        self.status.borrow().metrics(text, Timestamp::now());
    }

    /// Archives what is left of the WAL or oplog, if this member has any to archive and the bucket is quick.
    pub async fn flush(&self) {
        if self.wanted.borrow().usable().is_some() {
            flush(&self.flushes).await;
        }
    }

    /// Returns once the bucket has more than this position, or at once if the database has no backups.
    pub async fn flush_past(&self, position: u64) {
        let is_archived = || self.status.borrow().archiving.as_ref().is_some_and(|it| it.end > position);
        while self.wanted.borrow().backups.is_some() && !is_archived() {
            tokio::join!(self.flush(), tokio::time::sleep(Duration::from_millis(20)));
        }
    }

    /// Why the database has backups that do not keep up.
    pub fn trouble(&self) -> Option<String> {
        match self.wanted.borrow().backups.as_ref()?.storage {
            Some(_) => self.status.borrow().archiving.as_ref()?.trouble(Timestamp::now()),
            None => Some("its BackupPolicy cannot be used".into()),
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
    wanted: watch::Receiver<DesiredBackups>,
    status: watch::Sender<BackupStatus>,
    open: Box<Opener>,
    flushes: mpsc::Sender<oneshot::Sender<()>>,
}

impl Shared {
    fn history(&self, backups: &Backups, identity: &Identity, time_limit: Duration) -> Result<History> {
        let key = backups.key.as_ref().map(Key::new);
        Ok(History::of((self.open)(backups, time_limit)?, &backups.path, &identity.incarnation, key))
    }
}

/// Tells whether a base backup has the secrets as they are now.
fn secrets_digest(backups: &Backups) -> Option<String> {
    let key = Key::new(backups.key.as_ref().filter(|_| !backups.secrets.is_empty())?);
    Some(key.digest(&serde_json::to_vec(&backups.secrets).ok()?))
}

fn open_bucket(backups: &Backups, time_limit: Duration) -> Result<Bucket> {
    let storage = backups.storage.as_ref().context(
        "its backup policy cannot be used, so nobody can tell whether it has backups to restore; repair the \
         BackupPolicy, or remove the annotation holdfast.dev/backup-policy",
    )?;
    Bucket::open(storage, time_limit)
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

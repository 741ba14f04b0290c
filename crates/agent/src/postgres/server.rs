//! The running server's processes.

use std::collections::VecDeque;
use std::fs::{File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use holdfast_protocol::postgres::{PORT, SOCKET_DIR};
use rustix::process::{Pid, Signal};
use tokio::process::Child;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::control::Control;
use super::paths::{self, GROUP_ACCESS_FILE};
use super::programs;
use super::settings::USUAL_SEGMENT;
use crate::child::Exit;
use crate::processes::{self, Processes};
use crate::{clock, files, program};

const KEPT_LINES: usize = 6;
const MAX_LINE: u64 = 4096;
/// After its last checkpoint the server waits for its standbys, and one that has stalled would hold up the others.
pub const FOR_STANDBYS: Duration = Duration::from_secs(1);
const IMMEDIATE_STOP: Duration = Duration::from_millis(500);
/// Longer than a connection to the primary takes to fail.
const RECENT: Duration = Duration::from_secs(8);

pub struct Server {
    child: Child,
    family: Processes,
    log: JoinHandle<VecDeque<String>>,
    receiver_error: Arc<Mutex<Option<(String, Duration)>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Ready,
}

impl Server {
    /// Each setting is `name=value`.
    pub async fn start_with(family: Processes, settings: &[String]) -> Result<Self> {
        family.kill_all().await;
        let data = Path::new(family.directory);
        // The kubelet opens the directory to the pod's group on each mount, which the server refuses.
        let mode = if data.join(GROUP_ACCESS_FILE).exists() { 0o750 } else { 0o700 };
        std::fs::set_permissions(data, Permissions::from_mode(mode))
            .with_context(|| format!("{} must belong to the user that the pod runs as", data.display()))?;
        // The process ids in these come from an earlier container, and may be in use again.
        files::remove(&data.join("postmaster.pid"))?;
        files::remove(&Path::new(SOCKET_DIR).join(format!(".s.PGSQL.{PORT}.lock")))?;
        let mut command = programs::command("postgres");
        command.args(["-D", family.directory, "-c", &format!("config_file={}", paths::CONFIG)]).current_dir(data);
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        // The files for a new database are written before the size of its segments is known.
        if family.directory == paths::SCRATCH {
            let segment = Control::read(paths::SCRATCH).await?.segment_bytes;
            let sizes = [("min", 2), ("max", 4)].map(|(end, count)| format!("--{end}_wal_size={}B", count * segment));
            command.args(sizes.iter().filter(|_| segment > USUAL_SEGMENT));
        }
        let child = command.stdin(Stdio::null()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true).spawn();
        let mut child = child.context("cannot run postgres; check that the image has it on PATH")?;
        let pipe = File::from(child.stderr.take().context("the server has no log")?.into_owned_fd()?);
        let receiver_error = Arc::default();
        let shared = Arc::clone(&receiver_error);
        Ok(Self { child, family, log: tokio::task::spawn_blocking(move || forward(pipe, &shared)), receiver_error })
    }

    /// What its WAL receiver has just said of a failure.
    pub fn receiver_error(&self) -> Option<String> {
        self.receiver_error.lock().ok()?.clone().filter(|(_, at)| clock::since(*at) < RECENT).map(|(error, _)| error)
    }

    pub fn phase(&self) -> Phase {
        let text = std::fs::read_to_string(Path::new(self.family.directory).join("postmaster.pid")).unwrap_or_default();
        match text.lines().nth(7).map(str::trim) {
            Some("ready") => Phase::Ready,
            _ => Phase::Starting,
        }
    }

    pub async fn until_ready(&mut self) -> Result<()> {
        while self.phase() != Phase::Ready {
            if let Some(cause) = self.failure().await {
                bail!("{cause}");
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub fn is_replaying(&self) -> bool {
        !self.family.titled("startup").is_empty()
    }

    pub fn receivers(&self) -> Vec<Pid> {
        self.family.titled("walreceiver")
    }

    /// Says whether it could. A postmaster with no children yet may have no handler either, and die of the signal.
    pub fn reload(&self) -> bool {
        let has_children = self.family.members().len() > 1;
        if has_children {
            self.signal(Signal::HUP);
        }
        has_children
    }

    /// The server clears a request that is older than its replay, so wait for [`Self::is_replaying`].
    pub fn promote(&self) -> Result<()> {
        std::fs::write(Path::new(self.family.directory).join("promote"), "").context("asking the server to promote")?;
        self.signal(Signal::USR1);
        Ok(())
    }

    pub async fn ended(&mut self) {
        let _ = self.child.wait().await;
    }

    /// If the server has ended, clears up after it and says why it did.
    pub async fn failure(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        self.family.kill_all().await;
        let lines = timeout(IMMEDIATE_STOP, &mut self.log).await.ok().and_then(Result::ok).unwrap_or_default();
        Some(Exit { status, cause: program::error_message(lines.iter().map(String::as_str)) }.to_string())
    }

    /// Begins a clean stop, and after a `grace` ends these processes, which it would otherwise wait for.
    pub async fn dismiss(&self, senders: &[Pid], grace: Duration) {
        self.signal(Signal::INT);
        let left = || self.family.members().into_iter().filter(|pid| senders.contains(pid));
        let began = clock::now();
        while clock::since(began) < grace && left().next().is_some() {
            sleep(Duration::from_millis(10)).await;
        }
        left().for_each(|pid| processes::send(pid, Signal::TERM));
    }

    /// Tries a clean stop for this long, and then stops at once.
    pub async fn stop(&mut self, time_limit: Duration) {
        self.stop_waiting(time_limit, FOR_STANDBYS).await;
    }

    /// The same, and after its last checkpoint it waits `for_standbys` to take the rest of the WAL.
    pub async fn stop_waiting(&mut self, time_limit: Duration, for_standbys: Duration) {
        if !time_limit.is_zero() {
            self.signal(Signal::INT);
            let directory = self.family.directory;
            let checkpointed = async {
                sleep(FOR_STANDBYS).await;
                while !Control::read(directory).await.is_ok_and(|control| control.is_shut_down) {
                    sleep(FOR_STANDBYS).await;
                }
                sleep(for_standbys).await;
            };
            tokio::select! {
                _ = self.child.wait() => {}
                _ = timeout(time_limit, checkpointed) => {}
            }
        }
        self.family.signal(Signal::QUIT);
        let _ = timeout(IMMEDIATE_STOP, self.child.wait()).await;
        self.family.kill_all().await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            processes::send(pid, signal);
        }
    }
}

/// Copies the server's log to the container's, and returns the last lines that could explain an exit.
fn forward(log: File, receiver_error: &Mutex<Option<(String, Duration)>>) -> VecDeque<String> {
    const RECEIVER: [&str; 3] =
        ["could not connect to the primary", "could not start WAL streaming", "from WAL stream"];
    // Every way of ending logs these, and so does each client that comes at a bad time.
    const NOISE: [&str; 3] = ["the database system is", "terminating", "could not connect to the primary"];
    let (mut log, mut line, mut kept) = (BufReader::new(log), Vec::new(), VecDeque::new());
    while (&mut log).take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let _ = std::io::stderr().write_all(&line);
        let text = String::from_utf8_lossy(&line);
        if RECEIVER.iter().any(|mark| text.contains(mark))
            && let Ok(mut last) = receiver_error.lock()
        {
            *last = program::error_message(text.lines()).map(|error| (error, clock::now()));
        }
        let explains = ["FATAL:  ", "PANIC:  ", "was terminated by"].iter().any(|mark| text.contains(mark));
        if (explains || !text.contains(":  ")) && !text.starts_with('\t') && !NOISE.iter().any(|it| text.contains(it)) {
            kept.push_back(text.into_owned());
            kept.drain(..kept.len().saturating_sub(KEPT_LINES));
        }
        line.clear();
    }
    kept
}

//! The container's first process. It starts the agent, reaps orphans, and stops a writable server whose time has run
//! out, so that fencing does not depend on the agent being awake.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

use crate::clock;
use crate::processes::{self, Processes};
use crate::shutdown::Shutdown;

/// The argument that tells the agent that its standard input leads to a watchdog.
pub const GUARDED: &str = "--guarded";
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// How long a server may take to obey SIGQUIT.
const KILL_AFTER: Duration = Duration::from_millis(500);

/// The arguments are those of an [`Engine`](crate::agent::Engine).
pub async fn run(engine: &str, server: Option<Processes>, hidden: &[&str]) -> Result<ExitCode> {
    let mut shutdown = Shutdown::listen()?;
    let mut child_ended = signal(SignalKind::child())?;
    process::set_child_subreaper(Some(process::getpid()))?;
    raise_open_files();
    let (socket, agents_end) = UnixDatagram::pair()?;
    socket.set_nonblocking(true)?;
    let mut agent = Command::new(std::env::current_exe()?);
    for variable in hidden {
        agent.env_remove(variable);
    }
    let agent = agent.args([engine, GUARDED]).stdin(OwnedFd::from(agents_end)).spawn().context("starting the agent")?;
    let agent = Pid::from_child(&agent);

    let mut guard = server.map(Guard::new);
    let mut checks = tokio::time::interval(CHECK_EVERY);
    checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = shutdown.requested() => processes::send(agent, Signal::TERM),
            _ = child_ended.recv() => {}
            _ = checks.tick(), if guard.is_some() => {}
        }
        if let Some(guard) = &mut guard {
            let mut message = [0; 8];
            while socket.recv(&mut message).is_ok() {
                guard.deadline = Duration::from_millis(u64::from_le_bytes(message));
            }
            guard.enforce();
        }
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == agent {
                if let Some(server) = server {
                    server.signal(Signal::KILL);
                }
                return Ok(if status.exit_status() == Some(0) { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
        }
    }
}

/// containerd 2 starts a container with a soft limit of 1,024 open files. Under that, mongod aborts at about 500 collections.
fn raise_open_files() {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    if let Err(error) = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit of open files: {error}");
    }
}

/// Stops the server once the deadline has passed. The watchdog and the agent each have one.
struct Guard {
    server: Processes,
    deadline: Duration,
    expired_at: Option<Duration>,
}

impl Guard {
    fn new(server: Processes) -> Self {
        Self { server, deadline: Duration::MAX, expired_at: None }
    }

    fn enforce(&mut self) {
        let now = clock::now();
        if now < self.deadline {
            self.expired_at = None;
            return;
        }
        let is_first = self.expired_at.is_none();
        let overdue = now >= *self.expired_at.get_or_insert(now) + KILL_AFTER;
        if self.server.signal(if overdue { Signal::KILL } else { Signal::QUIT }) && is_first {
            tracing::warn!("stopping the server at once: it may no longer accept writes");
        }
    }
}

/// The agent's end of the watchdog.
#[derive(Clone)]
pub struct Fence(Arc<Mutex<FenceState>>);

struct FenceState {
    guard: Guard,
    socket: UnixDatagram,
    sent: Duration,
    writable: bool,
    writable_until: Option<Duration>,
}

impl Fence {
    pub fn connect(server: Processes) -> Result<Self> {
        let socket = UnixDatagram::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true).context("the agent must be started by its watchdog")?;
        let guard = Guard::new(server);
        let state = FenceState { sent: guard.deadline, guard, socket, writable: false, writable_until: None };
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    /// Set before the server may accept a write, and cleared once its last process has gone.
    pub fn set_writable(&self, writable: bool) {
        self.change(|state| state.writable = writable);
    }

    pub fn set_writable_until(&self, until: Option<Duration>) {
        self.change(|state| state.writable_until = until);
    }

    fn change(&self, change: impl FnOnce(&mut FenceState)) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut state);
        let deadline = if state.writable { state.writable_until.unwrap_or_default() } else { Duration::MAX };
        let millis = u64::try_from(deadline.as_millis()).unwrap_or(u64::MAX);
        if deadline != state.sent && state.socket.send(&millis.to_le_bytes()).is_ok() {
            state.sent = deadline;
        }
        state.guard.deadline = deadline;
        state.guard.enforce();
    }
}

//! Finds a server's processes, also those that have outlived their parent.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// The processes of one program that work in one directory.
#[derive(Clone, Copy, Debug)]
pub struct Processes {
    pub program: &'static str,
    pub directory: &'static str,
}

impl Processes {
    pub fn members(self) -> Vec<Pid> {
        let directory = fs::canonicalize(self.directory).unwrap_or_else(|_| self.directory.into());
        let belongs = |process: &Path| {
            fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == directory)
                && fs::read_to_string(process.join("comm")).is_ok_and(|name| name.trim_end() == self.program)
        };
        (fs::read_dir("/proc").into_iter().flatten().flatten())
            .filter_map(|entry| Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry.path())))
            .filter_map(|(pid, process)| belongs(&process).then_some(pid))
            .collect()
    }

    /// The members with this word in their titles.
    pub fn titled(self, word: &str) -> Vec<Pid> {
        let has_word = |pid: &Pid| {
            let title = fs::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero())).unwrap_or_default();
            title.split(|byte| matches!(byte, b' ' | 0)).any(|part| part == word.as_bytes())
        };
        self.members().into_iter().filter(has_word).collect()
    }

    /// Says whether there was any to signal.
    pub fn signal(self, signal: Signal) -> bool {
        let members = self.members();
        members.iter().for_each(|pid| send(*pid, signal));
        !members.is_empty()
    }

    /// Returns once none is left. Postgres's backends outlive a postmaster that was killed, and may still commit.
    pub async fn kill_all(self) {
        while self.signal(Signal::KILL) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

/// A process that has just ended needs no signal.
pub fn send(pid: Pid, signal: Signal) {
    let _ = kill_process(pid, signal);
}

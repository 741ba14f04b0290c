//! The agent's log. A container's log can stall, and neither pings nor fencing may wait for it.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

const WAITING_LINES: usize = 256;
const LAST_LINES: Duration = Duration::from_millis(200);

enum Entry {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

/// Drops lines when too many are waiting.
#[derive(Clone)]
pub struct Log(SyncSender<Entry>);

impl Log {
    pub fn start() -> Self {
        let (sender, entries) = mpsc::sync_channel(WAITING_LINES);
        std::thread::spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Line(line) => drop(io::stderr().write_all(&line)),
                    Entry::Flush(done) => drop(done),
                }
            }
        });
        let log = Self(sender);
        let writer = log.clone();
        tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(false).with_target(false).init();
        log
    }

    pub fn finish(self) {
        let (done, written) = mpsc::sync_channel(0);
        let _ = self.0.try_send(Entry::Flush(done));
        let _ = written.recv_timeout(LAST_LINES);
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Entry::Line(line.to_vec()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The agent's log. A container's log can stall, and neither pings nor fencing may wait for it.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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
        log.clone().subscriber().init();
        log
    }

    fn subscriber(self) -> impl Subscriber {
        // The bucket's client logs each of its retries without naming the bucket. Whoever called it logs the outcome.
        let targets = Targets::new().with_default(Level::INFO).with_target("object_store", Level::WARN);
        tracing_subscriber::fmt()
            .with_writer(move || self.clone())
            .with_ansi(false)
            .with_target(false)
            .finish()
            .with(targets)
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

#[cfg(test)]
mod tests {
    use holdfast_archive::Bucket;
    use holdfast_protocol::backup::Storage;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_bucket_that_is_down_costs_one_line_that_names_it() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move { while listener.accept().await.is_ok() {} });
        let (bucket, credentials) = ("vault".into(), Some(Default::default()));
        let storage = Storage { endpoint: Some(endpoint.clone()), bucket, credentials, ..Storage::default() };

        let (sender, entries) = mpsc::sync_channel(WAITING_LINES);
        let _logging = Log(sender).subscriber().set_default();
        let error = Bucket::open(&storage, Duration::from_secs(1)).unwrap().get("head").await.unwrap_err();
        tracing::warn!("{error:#}");
        let lines = entries.try_iter().filter_map(|entry| match entry {
            Entry::Line(line) => String::from_utf8(line).ok(),
            Entry::Flush(_) => None,
        });
        let lines: Vec<_> = lines.collect();
        let named = format!("the bucket vault at {endpoint} is out of reach");
        assert!(lines.len() == 1 && lines[0].contains(&named), "{lines:?}");
    }
}

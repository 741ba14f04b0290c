//! The agent's log. A container's log can stall, and neither pings nor fencing may wait for it.

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use tracing::{Level, Subscriber};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Further lines are dropped.
const WAITING_LINES: usize = 256;
const LAST_LINES: Duration = Duration::from_millis(200);

pub struct Log(WorkerGuard);

impl Log {
    pub fn start() -> Self {
        let (log, subscriber) = Self::to(std::io::stderr());
        subscriber.init();
        log
    }

    fn to(output: impl Write + Send + 'static) -> (Self, impl Subscriber) {
        let (writer, guard) =
            NonBlockingBuilder::default().lossy(true).buffered_lines_limit(WAITING_LINES).finish(output);
        // The bucket's client logs each of its retries without naming the bucket. Whoever called it logs the outcome.
        let targets = Targets::new().with_default(Level::INFO).with_target("object_store", Level::WARN);
        let subscriber = tracing_subscriber::fmt().with_writer(writer).with_ansi(false).with_target(false).finish();
        (Self(guard), subscriber.with(targets))
    }

    /// Flushes on another thread: when the queue is full the guard prints to stdout, which may have stalled too.
    pub fn finish(self) {
        let (done, flushed) = mpsc::channel::<()>();
        std::thread::spawn(move || drop((self.0, done)));
        let _ = flushed.recv_timeout(LAST_LINES);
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

        let (reader, writer) = std::io::pipe().unwrap();
        let (log, subscriber) = Log::to(writer);
        let _logging = subscriber.set_default();
        let error = Bucket::open(&storage, Duration::from_secs(1)).unwrap().get("head").await.unwrap_err();
        tracing::warn!("{error:#}");
        log.finish();
        let text = std::io::read_to_string(reader).unwrap();
        let lines: Vec<_> = text.lines().collect();
        let named = format!("the bucket vault at {endpoint} is out of reach");
        assert!(lines.len() == 1 && lines[0].contains(&named), "{lines:?}");
    }

    #[test]
    fn a_stalled_log_holds_up_neither_a_line_nor_the_exit() {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let (log, subscriber) = Log::to(writer);
        let _logging = subscriber.set_default();
        // Far more than the pipe and the queue hold together.
        let sent = 10 * WAITING_LINES;
        (0..sent).for_each(|number| tracing::warn!("{number:4000}"));
        log.finish();
        let mut start = [0; 100];
        std::io::Read::read_exact(&mut reader, &mut start).unwrap();
        assert!(String::from_utf8_lossy(&start).contains("WARN"));
    }
}

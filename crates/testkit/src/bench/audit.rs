//! Follows the audit log, which shows an operator's progress at no cost to the API server.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use crate::Lab;

/// A stage has ended when nothing has been written for this long.
pub const QUIET: Duration = Duration::from_secs(5);
pub const STUCK: Duration = Duration::from_secs(240);

pub struct Tail {
    file: BufReader<File>,
    /// May hold the start of a line that is still being written.
    line: String,
}

/// It is searched and not parsed, so that the benchmark takes little CPU from what it measures.
pub struct Request<'a>(&'a str);

impl Tail {
    pub fn from_now() -> Self {
        let mut file = BufReader::new(File::open(Lab::dir().join("log/audit.log")).unwrap());
        file.seek(SeekFrom::End(0)).unwrap();
        Self { file, line: String::new() }
    }

    /// Waits a moment, then shows each request that is new.
    pub async fn poll(&mut self, mut see: impl FnMut(Request<'_>)) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            see(Request(&self.line));
            self.line.clear();
        }
    }
}

impl Request<'_> {
    pub fn is_write(&self) -> bool {
        !["get\"", "list\"", "watch\""].iter().any(|verb| self.starts("verb", verb))
    }

    /// Made by any service account of this namespace.
    pub fn is_from(&self, namespace: &str) -> bool {
        self.starts("username", &format!("system:serviceaccount:{namespace}:"))
    }

    /// Empty if it has no such field.
    pub fn text(&self, field: &str) -> &str {
        let rest = self.0.split_once(&format!(r#""{field}":""#)).map(|(_, rest)| rest);
        rest.and_then(|rest| rest.split('"').next()).unwrap_or_default()
    }

    pub fn starts(&self, field: &str, prefix: &str) -> bool {
        self.0.contains(&format!(r#""{field}":"{prefix}"#))
    }
}

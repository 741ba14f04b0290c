//! The official client, writing numbered records and remembering which were acknowledged.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use super::Cluster;
use super::client::{CLIENT, python};
use crate::run;

/// As in the client.
const FIRST_RECORDS: usize = 2000;

pub struct Writer {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Writer {
    /// Returns once enough records are written for each pair of nodes to share some.
    pub async fn start(cluster: &Cluster<'_>) -> Self {
        let mut child = Command::new(python())
            .args(["-c", CLIENT, "write", &cluster.hosts().await])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("the client starts; run `lab/lab install aerospike`");
        let (mut output, mut line) = (BufReader::new(child.stdout.take().expect("stdout is piped")), String::new());
        output.read_line(&mut line).await.expect("the client's first line");
        assert_eq!(line.trim(), "loaded", "the client could not write its first records");
        Self { child, output }
    }

    /// Stops writing, and returns the numbers of the acknowledged records, one to a line.
    pub async fn stop(mut self) -> String {
        drop(self.child.stdin.take());
        let mut acknowledged = String::new();
        self.output.read_to_string(&mut acknowledged).await.expect("the client's list");
        assert!(self.child.wait().await.expect("the client ends").success(), "the client failed");
        acknowledged
    }

    /// How many of these records the cluster lacks.
    pub async fn missing(cluster: &Cluster<'_>, acknowledged: &str) -> usize {
        let missing = run(&[&python(), "-c", CLIENT, "missing", &cluster.hosts().await], acknowledged).await.success();
        missing.parse().expect("a count")
    }

    pub async fn delete(cluster: &Cluster<'_>, numbers: &str) {
        run(&[&python(), "-c", CLIENT, "delete", &cluster.hosts().await], numbers).await.success();
    }

    /// Writes this many further records, of 100 kB each.
    pub async fn add_ballast(cluster: &Cluster<'_>, count: u32) {
        run(&[&python(), "-c", CLIENT, "ballast", &cluster.hosts().await], &count.to_string()).await.success();
    }

    /// Stops writing, and checks that every acknowledged record is there.
    pub async fn verify(self, cluster: &Cluster<'_>) {
        let acknowledged = self.stop().await;
        let (count, missing) = (acknowledged.lines().count(), Self::missing(cluster, &acknowledged).await);
        println!("{}: {missing} of {count} acknowledged records are missing", cluster.lab.namespace);
        assert!(count > FIRST_RECORDS, "nothing was acknowledged after the first records");
        assert_eq!(missing, 0, "of {count} acknowledged records");
    }
}

//! A connection to a server's service port, and the info protocol.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

pub const DEADLINE: Duration = Duration::from_secs(3);
const VERSION: u8 = 2;
const INFO: u8 = 1;
const MAX_FRAME: u64 = 8 << 20;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

/// It must be dropped after a call that failed or was cancelled.
pub struct Connection {
    stream: Box<dyn Stream>,
    /// The common name of the client certificate that the server was shown.
    pub certificate_name: Option<String>,
    /// The login lacks the agents' roles, as on a cluster that does not know them yet.
    pub is_stranger: bool,
}

impl Connection {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), certificate_name: None, is_stranger: false }
    }

    pub async fn send(&mut self, kind: u8, body: &[u8]) -> Result<()> {
        let frame = [&[VERSION, kind], &(body.len() as u64).to_be_bytes()[2..], body].concat();
        let sending = async {
            self.stream.write_all(&frame).await?;
            self.stream.flush().await
        };
        Ok(timeout(DEADLINE, sending).await.context("the server does not read")??)
    }

    pub async fn receive(&mut self) -> Result<(u8, Vec<u8>)> {
        let receiving = async {
            let header = self.stream.read_u64().await?;
            let ([version, kind, ..], length) = (header.to_be_bytes(), header & 0xffff_ffff_ffff);
            ensure!(version == VERSION && length <= MAX_FRAME, "the reply is not in Aerospike's protocol");
            let mut body = vec![0; length as usize];
            self.stream.read_exact(&mut body).await?;
            Ok((kind, body))
        };
        timeout(DEADLINE, receiving).await.context("the server did not answer in time")?
    }

    /// The value of each command, which may be a [refusal](is_error).
    pub async fn info<const N: usize>(&mut self, commands: [&str; N]) -> Result<[String; N]> {
        ensure!(commands.iter().all(|it| !it.contains(['\n', '\t'])), "a command holds a line break or a tab");
        self.send(INFO, (commands.join("\n") + "\n").as_bytes()).await?;
        let (kind, body) = self.receive().await?;
        ensure!(kind == INFO, "the server wants a login");
        let body = String::from_utf8_lossy(&body);
        let values: BTreeMap<&str, &str> = body.lines().filter_map(|line| line.split_once('\t')).collect();
        let is_logged_out =
            body.lines().any(|line| matches!(line.rsplit('\t').next().and_then(error_code), Some("66" | "80")));
        ensure!(!is_logged_out, "the server wants a login");
        ensure!(commands.iter().all(|it| values.contains_key(it)), "the server's reply is incomplete");
        Ok(commands.map(|command| values[command].to_owned()))
    }
}

pub fn is_error(value: &str) -> bool {
    value.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error"))
}

pub fn error_code(value: &str) -> Option<&str> {
    value.split(':').nth(1).filter(|_| is_error(value))
}

/// A reply of the form `key=value;key=value`.
pub struct Pairs<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Pairs<'a> {
    pub fn new(reply: &'a str) -> Self {
        Self::split(reply, ';')
    }

    pub fn split(reply: &'a str, separator: char) -> Self {
        Self(reply.split(separator).filter_map(|pair| pair.split_once('=')).collect())
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().map(|(key, value)| (*key, *value))
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    pub fn is(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn ask_node(reply: &[u8]) -> Result<[String; 1]> {
        let (ours, mut theirs) = tokio::io::duplex(256);
        theirs.write_all(reply).await.unwrap();
        theirs.shutdown().await.unwrap();
        let outcome = Connection::new(ours).info(["node"]).await;
        let mut sent = Vec::new();
        theirs.read_to_end(&mut sent).await.unwrap();
        assert_eq!(sent, b"\x02\x01\0\0\0\0\0\x05node\n");
        outcome
    }

    #[tokio::test]
    async fn only_a_whole_reply_to_the_command_counts() {
        assert_eq!(ask_node(b"\x02\x01\0\0\0\0\0\x08node\tA0\n").await.unwrap(), ["A0"]);
        for (reply, cause) in [
            (&b"\x02\x01\0\0\0\0\0\0"[..], "incomplete"),
            (b"\x02\x01\0\0\0\0\0\x08node\tA", "eof"),
            (b"\x02\x01\xff\0\0\0\0\0", "not in Aerospike's protocol"),
            (b"HTTP/1.1 400", "not in Aerospike's protocol"),
            (b"\x02\x01\0\0\0\0\0\x0cERROR:80:no\n", "wants a login"),
        ] {
            let error = ask_node(reply).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_fuzzed_reply_is_refused_or_answers_the_command() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        holdfast_test_support::fuzz_within(2 * MAX_FRAME, &[b"\x02\x01\0\0\0\0\0\x11node\tA0\nbuild\t8.1"], |reply| {
            let mut connection =
                Connection::new(tokio::io::join(std::io::Cursor::new(reply.to_vec()), tokio::io::sink()));
            let answer = runtime.block_on(connection.info(["node"]));
            answer
                .inspect(|[node]| {
                    assert!(String::from_utf8_lossy(&reply[8..]).contains("node\t") && !node.contains('\n'))
                })
                .is_ok()
        });
    }
}

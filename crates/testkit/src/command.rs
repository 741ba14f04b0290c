use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const DEADLINE: Duration = Duration::from_secs(600);

/// What a finished command did.
#[derive(Clone, Debug)]
#[must_use = "check how the command ended"]
pub struct Output {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its trimmed standard output, if it succeeded.
    pub fn result(self) -> anyhow::Result<String> {
        anyhow::ensure!(self.code == Some(0), "{self}");
        Ok(self.stdout.trim().to_owned())
    }

    /// Its trimmed standard output. Panics if it failed.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "{self}");
        self.stdout.trim().to_owned()
    }

    /// All that it printed. Panics if it succeeded.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.code != Some(0), "expected a failure, but {self}");
        self.stdout + &self.stderr
    }
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` ended with {:?}:\n{}{}", self.command, self.code, self.stdout, self.stderr)
    }
}

/// Runs a program and its arguments, with `input` on its standard input.
pub async fn run(words: &[&str], input: &str) -> Output {
    let command = words.join(" ");
    let mut child = Command::new(words[0])
        .args(&words[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start `{command}`: {error}"));
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // A command may end without reading its input; its own status says whether that is a failure.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let (_, output) = tokio::time::timeout(DEADLINE, async { tokio::join!(feed, child.wait_with_output()) })
        .await
        .unwrap_or_else(|_| panic!("`{command}` did not end within {DEADLINE:?}"));
    let output = output.unwrap_or_else(|error| panic!("cannot wait for `{command}`: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { command, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

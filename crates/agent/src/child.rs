//! A server that is one process and needs no fencing. The [`watchdog`](crate::watchdog) reaps what it leaves behind.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::processes;

const KEPT_ERRORS: usize = 3;
const MAX_LINE: u64 = 64 * 1024;
const MAX_MESSAGE: usize = 600;
const LAST_LINES: Duration = Duration::from_millis(500);

/// What a line of the log says that could explain an exit, without time stamps or secrets.
pub type ErrorParser = fn(&str) -> Option<String>;

/// How a server ended.
pub struct Exit {
    pub status: ExitStatus,
    /// From its log. A server that was killed, or crashed, gives none.
    pub cause: Option<String>,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cause {
            Some(cause) => formatter.write_str(cause),
            None => write!(formatter, "it ended with {}", self.status),
        }
    }
}

/// Killed when dropped.
pub struct Child {
    process: tokio::process::Child,
    errors: Option<oneshot::Receiver<VecDeque<String>>>,
}

impl Child {
    /// Both of its outputs go to the container's log, without the values of the fields named in `secrets`.
    pub fn start(mut command: Command, error_message: ErrorParser, secrets: &'static [&'static str]) -> Result<Self> {
        let name = command.as_std().get_program().to_string_lossy().into_owned();
        let (log, output) = std::io::pipe()?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0).kill_on_drop(true);
        let process =
            command.spawn().with_context(|| format!("cannot run {name}; check that the image has it on PATH"))?;
        let (sender, errors) = oneshot::channel();
        std::thread::spawn(move || sender.send(forward(log, error_message, secrets)));
        Ok(Self { process, errors: Some(errors) })
    }

    pub async fn ended(&mut self) {
        let _ = self.process.wait().await;
    }

    /// If it has ended, says why.
    pub async fn failure(&mut self) -> Option<Exit> {
        let status = self.process.try_wait().ok()??;
        let errors = match self.errors.take() {
            Some(errors) => timeout(LAST_LINES, errors).await.ok().and_then(Result::ok).unwrap_or_default(),
            None => VecDeque::new(),
        };
        Some(Exit { status, cause: summary(errors.into()) })
    }

    pub fn has_succeeded(&mut self) -> bool {
        self.process.try_wait().ok().flatten().is_some_and(|status| status.success())
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.process.id().and_then(|id| Pid::from_raw(id as i32)) {
            processes::send(pid, signal);
        }
    }

    /// Asks for a clean stop, and kills it if that takes longer than `time_limit`.
    pub async fn stop(&mut self, time_limit: Duration) {
        self.signal(Signal::TERM);
        if timeout(time_limit, self.ended()).await.is_err() {
            let _ = self.process.kill().await;
        }
        if let Some(errors) = self.errors.take() {
            let _ = timeout(LAST_LINES, errors).await;
        }
    }
}

pub fn summary(errors: Vec<String>) -> Option<String> {
    (!errors.is_empty()).then(|| errors.join("; ").chars().take(MAX_MESSAGE).collect())
}

fn forward(log: PipeReader, error_message: ErrorParser, secrets: &[&str]) -> VecDeque<String> {
    let (mut log, mut line, mut kept) = (BufReader::new(log), Vec::new(), VecDeque::new());
    let mut is_whole = true;
    while (&mut log).take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        secrets.iter().for_each(|field| conceal(&mut line, field));
        let _ = std::io::stdout().write_all(&line);
        // The rest of a long line could be taken for anything.
        let said = is_whole.then(|| error_message(String::from_utf8_lossy(&line).trim_end())).flatten();
        if let Some(said) = said.filter(|said| !kept.contains(said)) {
            kept.push_back(said);
            kept.drain(..kept.len().saturating_sub(KEPT_ERRORS));
        }
        is_whole = line.ends_with(b"\n");
        line.clear();
    }
    kept
}

/// Overwrites each value of this field, which is in base64.
fn conceal(line: &mut [u8], field: &str) {
    let mut rest = line;
    while let Some(start) = rest.windows(field.len()).position(|window| window == field.as_bytes()) {
        rest = &mut rest[start + field.len()..];
        let value = rest.iter_mut().skip_while(|byte| b"\\\": ".contains(byte));
        value.take_while(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).for_each(|byte| *byte = b'*');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn failure_of(script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let mut child = Child::start(command, |line| line.strip_prefix("bad: ").map(Into::into), &["key"]).unwrap();
        child.ended().await;
        child.failure().await.unwrap().to_string()
    }

    #[tokio::test]
    async fn an_exit_is_explained_by_the_last_errors_on_either_output() {
        assert_eq!(failure_of("echo bad: a; echo fine; echo bad: b >&2; echo bad: a").await, "a; b");
        assert_eq!(failure_of("exit 3").await, "it ended with exit status: 3");
    }

    #[tokio::test]
    async fn a_secret_field_loses_its_value() {
        let said = failure_of(r#"printf '%s\n' 'bad: {"key":"a+/=","n":"{ key: \"b1\" }"} key'"#).await;
        assert_eq!(said, r#"{"key":"****","n":"{ key: \"**\" }"} key"#);
    }
}

//! Runs a program to its end.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{ExitStatus, Output, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use crate::files;

const MAX_MESSAGE: usize = 600;
const LAST_ERRORS: u64 = 64 << 10;

/// The program ran and failed, as opposed to one that could not be started.
#[derive(Debug)]
pub struct Failed {
    program: String,
    pub cause: String,
}

impl std::fmt::Display for Failed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.program, self.cause)
    }
}

impl std::error::Error for Failed {}

/// Ends whatever the program forked if the caller stops waiting.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Returns the program's output, or fails with its error message.
pub async fn run(command: &mut Command) -> Result<String> {
    let output = output(command).await?;
    check(command, output.status, &output.stderr)?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// However it ends.
pub async fn output(command: &mut Command) -> Result<Output> {
    wait_for(command.stdout(Stdio::piped()).stderr(Stdio::piped())).await
}

/// For a program that may leave a daemon behind, which would hold a pipe open for ever. Its errors pass through a file.
pub async fn run_with_daemons(command: &mut Command, errors: &Path) -> Result<()> {
    let file = File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(errors);
    let mut file = file.with_context(|| format!("writing {}", errors.display()))?;
    files::remove(errors)?;
    let status = wait_for(command.stdout(Stdio::null()).stderr(file.try_clone()?)).await?.status;
    let mut text = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LAST_ERRORS)))?;
    file.read_to_end(&mut text)?;
    check(command, status, &text)
}

async fn wait_for(command: &mut Command) -> Result<Output> {
    let child = command.stdin(Stdio::null()).process_group(0).spawn();
    let child = child.with_context(|| format!("cannot run {}; check that the image has it on PATH", name(command)))?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let output = child.wait_with_output().await?;
    group.0 = None;
    Ok(output)
}

pub fn check(command: &Command, status: ExitStatus, errors: &[u8]) -> Result<()> {
    if status.success() {
        return Ok(());
    }
    let cause = error_message(String::from_utf8_lossy(errors).lines()).unwrap_or_else(|| status.to_string());
    Err(Failed { program: name(command), cause }.into())
}

fn name(command: &Command) -> String {
    Path::new(command.as_std().get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The lines that say what went wrong, without time stamps, which would make a report differ on each attempt, and
/// without the statements that caused it, which may hold secrets.
pub fn error_message<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    const SEVERE: [&str; 4] = ["FATAL:  ", "PANIC:  ", "ERROR:  ", "error: "];
    let lines: Vec<&str> = lines.filter(|line| !line.trim().is_empty()).collect();
    let after = |line: &&'a str, marks: &[&str]| marks.iter().find_map(|mark| Some(line.split_once(mark)?.1.trim()));
    let mut parts: Vec<&str> = lines.iter().filter_map(|line| after(line, &SEVERE)).collect();
    // The server logs what is wrong with each setting, and then only that its configuration has errors.
    if parts.last().is_some_and(|part| part.ends_with("contains errors")) {
        parts = lines.iter().filter_map(|line| after(line, &["LOG:  ", "HINT:  "])).collect();
        parts.retain(|part| !part.starts_with("skipping missing configuration file"));
    }
    parts.dedup();
    let text = if parts.is_empty() { lines.last()?.trim().to_owned() } else { parts.join("; ") };
    Some(text.chars().take(MAX_MESSAGE).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_message_keeps_the_cause_and_nothing_else() {
        for (output, wanted) in [
            ("12:00 [7] LOG:  starting\n12:00 [7] FATAL:  could not access file \"x\"", "could not access file \"x\""),
            ("1 LOG:  unknown parameter \"x\"\n1 FATAL:  file \"f\" contains errors", "unknown parameter \"x\""),
            ("LOG:  skipping missing configuration file \"a\"\nLOG:  bad\nFATAL:  file contains errors", "bad"),
            ("psql:a.sql:1: ERROR:  no such role\nLINE 1: ALTER ROLE a PASSWORD 'hunter2'", "no such role"),
            ("working\ngzip: a.gz: not in gzip format\n\n", "gzip: a.gz: not in gzip format"),
        ] {
            assert_eq!(error_message(output.lines()).as_deref(), Some(wanted));
        }
    }

    #[test]
    fn a_fuzzed_log_gives_a_short_error_message_or_none() {
        holdfast_test_support::fuzz_text(&["1 LOG:  unknown parameter\n1 FATAL:  file contains errors\n"], |text| {
            error_message(text.lines())
                .inspect(|error_message| assert!(error_message.chars().count() <= MAX_MESSAGE))
                .is_some()
        });
    }
}

//! Runs a program to its end.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

const MAX_MESSAGE: usize = 600;

/// Ends whatever the program forked if the caller stops waiting.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Returns the program's output, or fails with its complaint.
pub async fn run(command: &mut Command) -> Result<String> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn();
    let child = child.with_context(|| format!("cannot run {name}; check that the image has it on PATH"))?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let output = child.wait_with_output().await?;
    group.0 = None;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&output.stderr);
        bail!("{name}: {}", complaint(text.lines()).unwrap_or_else(|| output.status.to_string()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The lines that say what went wrong, without time stamps, which would make a report differ on each attempt, and
/// without the statements that caused it, which may hold secrets.
pub fn complaint<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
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
    fn a_complaint_keeps_the_cause_and_nothing_else() {
        for (output, wanted) in [
            ("12:00 [7] LOG:  starting\n12:00 [7] FATAL:  could not access file \"x\"", "could not access file \"x\""),
            ("1 LOG:  unknown parameter \"x\"\n1 FATAL:  file \"f\" contains errors", "unknown parameter \"x\""),
            ("LOG:  skipping missing configuration file \"a\"\nLOG:  bad\nFATAL:  file contains errors", "bad"),
            ("psql:a.sql:1: ERROR:  no such role\nLINE 1: ALTER ROLE a PASSWORD 'hunter2'", "no such role"),
            ("working\ngzip: a.gz: not in gzip format\n\n", "gzip: a.gz: not in gzip format"),
        ] {
            assert_eq!(complaint(output.lines()).as_deref(), Some(wanted));
        }
    }

    #[test]
    fn a_fuzzed_log_gives_a_short_complaint_or_none() {
        holdfast_trials::fuzz_text(&["1 LOG:  unknown parameter\n1 FATAL:  file contains errors\n"], |text| {
            complaint(text.lines()).inspect(|complaint| assert!(complaint.chars().count() <= MAX_MESSAGE)).is_some()
        });
    }
}

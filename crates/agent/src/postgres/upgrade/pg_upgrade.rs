//! Runs `pg_upgrade`, and finds out in its own words why it failed.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use holdfast_protocol::postgres::{PORT, SOCKET_DIR};
use tokio::process::Command;

use crate::postgres::control::{self, Control};
use crate::postgres::programs::{self, Carried};
use crate::postgres::settings::HOLDS_BACK;
use crate::postgres::{SERVER, data, paths};
use crate::processes::Processes;
use crate::{files, program};

/// Of the servers that only an upgrade talks to.
pub const PRIVATE_PORT: &str = "50432";
const SKIPS_SYNC: u32 = 15;
const MOST_JOBS: usize = 4;
const MAX_MESSAGE: usize = 600;

/// What a rehearsal leaves for the upgrade itself.
#[derive(Clone)]
pub struct PgUpgrade {
    pub next: &'static Carried,
    pub old_major: u32,
    pub owner: String,
}

impl PgUpgrade {
    /// Compares the running server with this empty directory.
    pub async fn check(&self, directory: &str) -> Result<()> {
        run(self.command(directory)?.args(["--check", "--old-port", &PORT.to_string()]), directory).await
    }

    /// The old server must have stopped cleanly. Returns the new data's identity.
    pub async fn link(&self, old: Control) -> Result<u64> {
        let jobs = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_JOBS);
        let mut command = self.command(paths::UPGRADED)?;
        command.args(["--link", &format!("--jobs={jobs}"), "--old-port", PRIVATE_PORT]);
        command.args(["--old-options", &options(paths::DATA, self.old_major, "old")?]);
        command.args((self.next.major >= SKIPS_SYNC).then_some("--no-sync"));
        let outcome = run(&mut command, paths::UPGRADED).await;
        data::restore_control_file().and(outcome)?;

        let (old_data, new_data) = (Path::new(paths::DATA), Path::new(paths::UPGRADED));
        super::inherit_files(paths::UPGRADED)?;
        let ancestors = std::fs::read_to_string(old_data.join(paths::ANCESTORS_FILE)).unwrap_or_default();
        let system = old.identity ^ control::restore_id(paths::DATA)?;
        std::fs::write(new_data.join(paths::ANCESTORS_FILE), format!("{ancestors}{system}\n"))?;
        std::fs::write(new_data.join(Path::new(paths::ANALYZE).strip_prefix(old_data)?), "")?;
        Ok(Control::read_with(self.next.command("pg_controldata"), paths::UPGRADED).await?.identity)
    }

    fn command(&self, directory: &str) -> Result<Command> {
        let mut command = self.next.command("pg_upgrade");
        command.arg("--old-bindir").arg(programs::image_bin()?).arg("--new-bindir").arg(&self.next.bin);
        command.args(["--old-datadir", paths::DATA, "--new-datadir", directory, "--username", &self.owner]);
        command.args(["--socketdir", SOCKET_DIR, "--new-port", PRIVATE_PORT]);
        command.args(["--new-options", &options(directory, self.next.major, "new")?]).current_dir(paths::UPGRADE);
        Ok(command)
    }
}

/// The options of a server that runs on this directory with the member's settings, but alone and beside the real one.
pub fn options(directory: &str, major: u32, name: &str) -> Result<String> {
    // Postgres 17.0 to 17.5 refuses an upgrade with a limit on what slots keep.
    let mut text = format!(
        "include '{}'\ndata_directory = '{directory}'\nmax_slot_wal_keep_size = -1\nsynchronous_standby_names = ''\n",
        paths::CONFIG
    );
    if major >= HOLDS_BACK {
        text += "synchronized_standby_slots = ''\n";
    }
    let file = Path::new(paths::UPGRADE).join(format!("{name}.conf"));
    files::update(&file, &text)?;
    // On the command line, they outrank `ALTER SYSTEM`.
    let common = [
        "default_transaction_read_only=off",
        "huge_pages=off",
        "log_destination=stderr",
        "log_statement=none",
        "logging_collector=off",
        // An extension's worker would write to tables behind the standbys' backs, and to files that both versions share.
        "max_worker_processes=0",
        "shared_buffers=64MB",
        "ssl=off",
    ];
    let new = ["archive_mode=off", "fsync=off", "wal_keep_size=0"].into_iter().filter(|_| directory != paths::DATA);
    Ok(common
        .into_iter()
        .chain(new)
        .fold(format!("-c config_file={}", file.display()), |all, it| format!("{all} -c {it}")))
}

/// Those that an interrupted `pg_upgrade` has left. The old one is given time, to keep its unlogged tables.
pub async fn stop_servers() {
    let _ = program::run(Command::new("pg_ctl").args(["stop", "--mode=fast", "--timeout=10", "-D", paths::DATA])).await;
    SERVER.kill_all().await;
    Processes { directory: paths::UPGRADED, ..SERVER }.kill_all().await;
}

async fn run(command: &mut Command, directory: &str) -> Result<()> {
    let output = program::output(command).await?;
    if output.status.success() {
        return Ok(());
    }
    // Before version 15 its files are in the folder that it runs in.
    let runs = Path::new(directory).join("pg_upgrade_output.d");
    let runs = files::names(&runs)?.into_iter().map(|name| runs.join(name));
    let folders: Vec<PathBuf> = runs.flat_map(|run| [run.join("log"), run]).chain([paths::UPGRADE.into()]).collect();
    let read = |extension: &str| -> String {
        let all = folders.iter().flat_map(|it| files::names(it).into_iter().flatten().map(move |name| it.join(name)));
        let wanted = all.filter(|path| path.extension().is_some_and(|it| it == extension));
        wanted.filter_map(|path| std::fs::read_to_string(path).ok()).collect()
    };
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Err(anyhow!("pg_upgrade: {}", explain(&printed, &read("txt"), &read("log"))))
}

/// It prints each step with `ok`, then the one that failed, and leaves the details in lists and logs.
fn explain(printed: &str, lists: &str, logs: &str) -> String {
    let lines: Vec<&str> = printed.lines().map(str::trim).collect();
    let passed =
        lines.iter().rposition(|line| line.ends_with(" ok") || line.starts_with("---")).map_or(0, |last| last + 1);
    let is_noise = |line: &&str| line.contains(paths::UPGRADE) || line.starts_with("Failure, exiting");
    let errors = logs.lines().filter(|line| ["ERROR:  ", "FATAL:  "].iter().any(|mark| line.contains(mark)));
    let details = program::error_message(errors).filter(|_| lists.is_empty()).unwrap_or_else(|| lists.into());
    let said = lines[passed..].iter().copied().filter(|line| !is_noise(line));
    let words: Vec<&str> = [details.as_str()].into_iter().chain(said).flat_map(str::split_whitespace).collect();
    words.join(" ").chars().take(MAX_MESSAGE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = "Performing Consistency Checks\n---\nChecking cluster versions    ok\n\
        Checking for presence of required libraries   fatal\n\nYour installation references loadable libraries\n    \
        /var/pv/holdfast.upgrade/data/pg_upgrade_output.d/1/loadable_libraries.txt\nFailure, exiting\n";

    #[test]
    fn a_failure_begins_with_the_servers_words() {
        assert_eq!(
            explain(PRINTED, "could not load library \"vector\"\nIn database: shop\n", "x FATAL:  unrelated"),
            "could not load library \"vector\" In database: shop Checking for presence of required libraries fatal Your \
             installation references loadable libraries"
        );
        assert!(
            explain("Restoring\n*failure*", "", "LOG:  a\n1 ERROR:  out of memory\nSTATEMENT:  secret")
                .starts_with("out of memory Restoring")
        );
    }

    #[test]
    fn fuzzed_output_gives_one_short_line() {
        holdfast_test_support::fuzz_text(&[PRINTED], |text| {
            let words = explain(text, "", text);
            assert!(words.chars().count() <= MAX_MESSAGE && !words.contains('\n'));
            !words.is_empty()
        });
    }
}

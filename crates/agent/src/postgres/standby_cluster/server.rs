//! Questions to a source's server.

use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::source::Source;
use jiff::Timestamp;
use tokio::process::Command;
use tokio::time::timeout;

use super::{Log, SourceState};
use crate::postgres::control::{RESTORE_ID_FILE, parse_lsn};
use crate::postgres::{history, psql, source};
use crate::program;

const DEADLINE: Duration = Duration::from_secs(20);

/// It needs no right but replication.
pub async fn inspect(source: &Source) -> Result<SourceState> {
    let (connection, time) = (source::connection(source)? + " replication=true", Timestamp::now());
    let mut identify = psql::command(&connection, "IDENTIFY_SYSTEM");
    identify.args(["--command", "SHOW server_version_num", "--command", "SHOW transaction_read_only"]);
    let answer = ask(&mut identify).await?;
    let Identity { system, timeline, offset, major, is_writable } =
        parse_identity(&answer).context("the server's answer cannot be read")?;
    let file = match timeline {
        1 => String::new(),
        _ => ask(&mut psql::command(&connection, &format!("TIMELINE_HISTORY {timeline}"))).await?,
    };
    let lineage = history::parse(file.split_once('|').map_or("", |(_, content)| content), timeline);
    let log = Log::Server { lineage: lineage.context("its timeline history cannot be read")?, is_writable };
    Ok(SourceState { system, major, offset, time, log })
}

/// The timeline of its last checkpoint, and its [restore id](crate::postgres::control::restore_id). This needs the
/// rights that `pg_rewind` does.
pub async fn prepare_rewind(source: &Source) -> Result<(u32, u64)> {
    let query = format!(
        "SELECT timeline_id, coalesce(encode(pg_read_binary_file('{RESTORE_ID_FILE}', 0, 64, true), 'escape'), '0') \
         FROM pg_control_checkpoint()"
    );
    let answer = ask(&mut psql::command(&source::connection(source)?, &query)).await?;
    let (timeline, restore_id) = answer.trim().split_once('|').context("the server's answer cannot be read")?;
    Ok((timeline.parse()?, restore_id.parse()?))
}

async fn ask(psql: &mut Command) -> Result<String> {
    timeout(DEADLINE, program::run(psql)).await.context("the server does not answer")?
}

#[derive(Debug, PartialEq)]
struct Identity {
    system: u64,
    timeline: u32,
    offset: u64,
    major: u32,
    is_writable: bool,
}

fn parse_identity(answer: &str) -> Option<Identity> {
    let [system, timeline, offset, _, version, read_only] = answer.trim().split(['|', '\n']).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(Identity {
        system: system.parse().ok()?,
        timeline: timeline.parse().ok().filter(|timeline| *timeline > 0)?,
        offset: parse_lsn(offset)?,
        major: version.parse::<u32>().ok()? / 10_000,
        is_writable: read_only != "on",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = "7590|3|1/2F|\n170004\noff\n";

    #[test]
    fn an_answer_is_read_whole_or_not_at_all() {
        let identity = Identity { system: 7590, timeline: 3, offset: 1 << 32 | 0x2F, major: 17, is_writable: true };
        assert_eq!(parse_identity(ANSWER), Some(identity));
        holdfast_test_support::fuzz_text(&[ANSWER], |text| {
            parse_identity(text).inspect(|identity| assert!(identity.timeline > 0)).is_some()
        });
    }
}

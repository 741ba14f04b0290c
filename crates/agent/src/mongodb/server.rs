//! The running server, and what it was started with.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::Bundle;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::process::Command;

use super::backup::install;
use super::drift::Drift;
use super::session::Session;
use super::tls::Tls;
use super::version::{self, Version};
use super::{Environment, Mounted, data, settings};
use crate::child::{self, Child};
use crate::files::write_private;

const TO_CONNECT: Duration = Duration::from_secs(1);
const LOG_TAIL: u64 = 256 * 1024;
/// A server logs a slow write in full, and the agent sets a user's SCRAM keys with one.
const SECRET_FIELDS: [&str; 2] = ["storedKey", "serverKey"];

pub struct Server {
    pub child: Child,
    pub version: Version,
    pub started_with: Arc<Mounted>,
    pub tls: Option<Tls>,
    pub drift: Drift,
    /// This member filled its volume from a backup.
    pub was_restored: bool,
    /// The user's log file, and its length before this server wrote to it.
    log: Option<(PathBuf, u64)>,
}

impl Server {
    pub async fn start(env: &Environment, mounted: Arc<Mounted>) -> Result<Self> {
        let Mounted { bundle, config, .. } = &*mounted;
        let version = version::read(env).await?;
        let (data, journal) = (PathBuf::from(&config.data_dir), config.separate_journal.then(|| env.journal.clone()));
        let prepare = move || {
            install::settle(&data)?;
            data::place_journal(&data, journal.as_deref())?;
            install::was_restored(&data)
        };
        let was_restored = !config.is_router() && tokio::task::spawn_blocking(prepare).await??;

        fs::create_dir_all(&env.files).with_context(|| format!("making {}", env.files.display()))?;
        ensure!(!bundle.keys.is_empty(), "the operator has sent no key for the members to know each other by");
        let list: String = keys(bundle).iter().map(|key| format!("- {}\n", Value::from(key.expose()))).collect();
        write_private(&env.key_file(), &list)?;
        let tls = config.tls.then(|| Tls::install(env, bundle)).transpose()?;
        let settings = settings::render(env, bundle, config, version);
        write_private(&env.settings_file(), &format!("{settings:#}"))?;

        let log = settings["systemLog"]["path"].as_str().map(PathBuf::from).map(|path| {
            let appends = settings["systemLog"]["logAppend"] == true;
            let length = fs::metadata(&path).ok().filter(|_| appends).map_or(0, |file| file.len());
            (path, length)
        });
        let mut command = Command::new(&env.program);
        command.arg("--config").arg(env.settings_file());
        let child = Child::start(command, error_message, &SECRET_FIELDS)?;
        Ok(Self { child, version, started_with: mounted, tls, drift: Drift::new(&settings), was_restored, log })
    }

    /// There is none until the server listens. The driver would notice that later than this does.
    pub async fn connect(&self) -> Option<Session> {
        let Mounted { bundle, config, .. } = &*self.started_with;
        self.is_listening().await.then_some(())?;
        let opened = Session::open(config.port, keys(bundle).first()?, config.tls);
        opened.inspect_err(|error| tracing::warn!("cannot make a client: {error}")).ok()
    }

    pub async fn is_listening(&self) -> bool {
        let probe = TcpStream::connect((Ipv4Addr::LOCALHOST, self.started_with.config.port));
        matches!(tokio::time::timeout(TO_CONNECT, probe).await, Ok(Ok(_)))
    }

    pub fn pending_restart(&self, mounted: &Mounted) -> Vec<String> {
        let mut pending =
            self.tls.as_ref().map(|tls| tls.pending_restart(&mounted.bundle, self.version)).unwrap_or_default();
        if keys(&mounted.bundle) != keys(&self.started_with.bundle) {
            pending.push("security.keyFile");
        }
        if mounted.revision != self.started_with.revision {
            pending.push("mongod.conf");
        }
        pending.into_iter().map(Into::into).collect()
    }

    /// If the server has ended, says why.
    pub async fn failure(&mut self) -> Option<String> {
        let exit = self.child.failure().await?;
        Some(
            self.log.as_ref().and_then(|(path, start)| error_in_file(path, *start)).unwrap_or_else(|| exit.to_string()),
        )
    }
}

/// A server ignores white space in its keys.
fn keys(bundle: &Bundle) -> Vec<Sensitive> {
    bundle.keys.iter().map(|key| Sensitive::new(key.expose().split_whitespace().collect::<String>())).collect()
}

/// The password of the agents' user on routers. During a rotation, the first key is the one that every server still has.
pub fn router_key(bundle: &Bundle) -> Sensitive {
    keys(bundle).into_iter().next().unwrap_or_default()
}

pub fn error_in_file(path: &Path, start: u64) -> Option<String> {
    let (mut file, mut tail) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(start.max(file.metadata().ok()?.len().saturating_sub(LOG_TAIL)))).ok()?;
    file.take(LOG_TAIL).read_to_end(&mut tail).ok()?;
    let tail = String::from_utf8_lossy(&tail);
    let last = tail.lines().rev().filter(|line| line.starts_with("{\"t\":")).find_map(error_message);
    child::summary(last.into_iter().collect())
}

/// Of a log entry's attributes, only the error is taken: others may hold a command, a time or an address in memory.
pub fn error_message(line: &str) -> Option<String> {
    const NOISE: [&str; 5] = ["Fatal assertion", "aborting after", "Writing fatal message", "BACKTRACE", "Frame"];
    if !line.starts_with('{') {
        // Before it has a log, the server objects to its options in plain text.
        return (!line.is_empty() && !line.starts_with("try '")).then(|| line.to_owned());
    }
    if !line.contains(r#""s":"F""#) && !line.contains(r#""s":"E""#) {
        return None;
    }
    let entry: Value = serde_json::from_str(line).ok()?;
    let message = entry["msg"].as_str()?.trim();
    let places = ["/error/errmsg", "/error", "/status/errmsg", "/reason", "/message/msg"];
    match places.iter().find_map(|place| entry["attr"].pointer(place)?.as_str()) {
        Some(cause) => Some(format!("{message}: {cause}")),
        None => (!NOISE.iter().any(|noise| message.contains(noise))).then(|| message.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_message_keeps_the_cause_and_nothing_else() {
        for (line, want) in [
            ("Unrecognized option: foo", Some("Unrecognized option: foo")),
            ("try 'mongod --help' for more information", None),
            (r#"{"t":1,"s":"F","msg":"Init","attr":{"error":{"code":2,"errmsg":"Unknown"}}}"#, Some("Init: Unknown")),
            (r#"{"t":1,"s":"E","msg":"Ending","attr":{"error":"No path","cmd":"hunter2"}}"#, Some("Ending: No path")),
            (r#"{"t":1,"s":"F","msg":"Fatal assertion","attr":{"msgid":1}}"#, None),
            (r#"{"t":1,"s":"I","msg":"Slow query"}"#, None),
        ] {
            assert_eq!(error_message(line).as_deref(), want);
        }
    }
}

//! One run of PgBouncer.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::process::Command;
use tokio::time::sleep;

use super::console::Console;
use super::settings::MAIN_FILE;
use crate::child::Child;
use crate::{clock, files};

const TO_START: Duration = Duration::from_secs(20);
/// How long a pause waits for logins to the server.
const FOR_LOGINS: Duration = Duration::from_millis(200);
const BRIEFLY: Duration = Duration::from_millis(1);

pub type Files = Vec<(&'static str, String)>;

pub struct Server {
    pub child: Child,
    /// It stays open, as PgBouncer takes no new one while it shuts down.
    console: Console,
    directory: &'static str,
    files: Files,
    /// While it is paused: whether that was planned.
    pause: Option<bool>,
}

impl Server {
    pub async fn start(directory: &'static str, files: Files) -> Result<Self> {
        std::fs::create_dir_all(directory).with_context(|| format!("making {directory}"))?;
        write(directory, &files)?;
        let mut command = Command::new("pgbouncer");
        command.arg(Path::new(directory).join(MAIN_FILE));
        let (mut child, started) = (Child::start(command, error_message, &[])?, clock::now());
        loop {
            if let Some(exit) = child.failure().await {
                bail!("{exit}");
            }
            match Console::open(directory).await {
                Ok(console) => return Ok(Self { child, console, directory, files, pause: None }),
                Err(error) if clock::since(started) > TO_START => return Err(error.context("it does not answer")),
                Err(_) => sleep(10 * BRIEFLY).await,
            }
        }
    }

    pub async fn configure(&mut self, files: Files) -> Result<()> {
        if files != self.files {
            write(self.directory, &files)?;
            self.console.run("RELOAD").await?;
            self.files = files;
        }
        Ok(())
    }

    /// From now on no transaction begins. If `is_planned`, sessions end as soon as they are between two.
    pub async fn pause(&mut self, is_planned: bool) -> Result<()> {
        if self.pause >= Some(is_planned) {
            return Ok(());
        }
        // A pause cuts a login short. PgBouncer takes that for a failure, and turns clients away until the next one.
        let since = clock::now();
        while is_planned && self.is_logging_in().await? && clock::since(since) < FOR_LOGINS {}
        // The command would keep the console busy until the last transaction has ended.
        self.child.signal(Signal::USR1);
        while !self.console.is_paused().await? {
            sleep(BRIEFLY).await;
        }
        self.pause = Some(is_planned);
        if is_planned {
            self.console.run("RECONNECT").await?;
        }
        tracing::info!("holding clients back");
        Ok(())
    }

    pub async fn resume(&mut self) -> Result<()> {
        if self.pause.take().is_some() {
            self.console.run("RESUME").await?;
            tracing::info!("letting clients through");
        }
        Ok(())
    }

    /// Stops listening, and has it end once no transaction is left.
    pub async fn shut_down(&mut self) -> Result<()> {
        self.pause(true).await?;
        self.child.signal(Signal::INT);
        Ok(())
    }

    pub async fn is_logging_in(&self) -> Result<bool> {
        Ok(self.console.servers_in(&["sv_login"]).await? > 0)
    }

    pub async fn is_drained(&self) -> Result<bool> {
        Ok(self.console.servers_in(&["sv_active", "sv_tested"]).await? == 0)
    }

    /// Whether it answers.
    pub async fn probe(&self) -> Result<()> {
        self.console.is_paused().await.map(drop)
    }

    /// Disconnects the clients that wait for a server at another address, which may never answer. Nothing is sent again.
    pub async fn abandon_all_but(&self, address: IpAddr) -> Result<()> {
        let servers = self.console.show("SERVERS").await?;
        let is_elsewhere = |link: &str| {
            servers
                .iter()
                .any(|it| it.text("ptr") == link && it.text("addr").parse().is_ok_and(|at: IpAddr| at != address))
        };
        for client in self.console.show("CLIENTS").await?.iter().filter(|client| is_elsewhere(client.text("link"))) {
            // It may have left meanwhile.
            let _ = self.console.run(&format!("KILL_CLIENT {}", client.number("id"))).await;
        }
        Ok(())
    }
}

fn write(directory: &str, files: &Files) -> Result<()> {
    files.iter().try_for_each(|(name, text)| files::update(&Path::new(directory).join(name), text).map(drop))
}

fn error_message(line: &str) -> Option<String> {
    [" ERROR ", " FATAL "].iter().find_map(|mark| Some(line.split_once(mark)?.1.into()))
}

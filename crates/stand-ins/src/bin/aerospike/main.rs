//! Plays an Aerospike server, `asd`: its configuration file, its info and admin protocols, and whole-record puts, gets
//! and deletes.
//!
//! Nodes form a cluster over their heartbeat and fabric ports, in a protocol of their own. As with the real one, the
//! port opens before the node has joined, survivors are slow to notice a stop, migrations take time, and records are
//! lost without a word if all their copies stop. Deleted records stay on the disk, and return with a restart.
//!
//! It is Enterprise Edition unless `STAND_IN_EDITION` is `community`. `STAND_IN_BUILD` sets its version.

mod admin;
mod cluster;
mod conf;
mod disk;
mod info;
mod metadata;
mod net;
mod records;
mod service;
mod settings;
mod xdr;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use conf::Section;

pub struct Node {
    conf: Section,
    enterprise: bool,
    build: String,
    state: Mutex<State>,
}

pub struct State {
    settings: settings::Settings,
    cluster: cluster::Cluster,
    metadata: metadata::Metadata,
    namespaces: BTreeMap<String, records::Namespace>,
    centres: BTreeMap<String, xdr::Centre>,
}

impl Node {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_secured(&self) -> bool {
        self.conf.all("security").next().is_some()
    }
}

/// Orders the changes of all nodes, which share a machine's clock.
fn stamp() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn log(level: &str, message: impl std::fmt::Display) {
    eprintln!("{} GMT: {level} (as): (stand-in:0) {message}", stamp() / 1_000_000_000);
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log("CRITICAL", format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    let mut termination = signal(SignalKind::terminate())?;
    let path = std::env::args().skip_while(|argument| argument != "--config-file").nth(1);
    let text = std::fs::read_to_string(path.context("usage: aerospike --config-file FILE")?)?;
    let enterprise = std::env::var("STAND_IN_EDITION").ok().is_none_or(|edition| edition != "community");
    let conf = Section::parse(&text)?;
    let settings = settings::Settings::read(&conf, enterprise)?;
    let namespaces = conf.all("namespace").map(|it| Ok((it.name.clone(), records::Namespace::open(it)?)));
    let state = State {
        settings,
        metadata: metadata::Metadata::open(&conf)?,
        namespaces: namespaces.collect::<Result<_>>()?,
        cluster: cluster::Cluster::new(&conf)?,
        centres: xdr::centres(&conf),
    };
    let build = std::env::var("STAND_IN_BUILD").unwrap_or_else(|_| "8.1.2.0".into());
    let node = Arc::new(Node { conf, enterprise, build, state: Mutex::new(state) });

    net::listen(&node, "heartbeat", cluster::hear).await?;
    net::listen(&node, "fabric", records::serve).await?;
    net::listen(&node, "service", service::serve).await?;
    tokio::spawn(cluster::run(node.clone()));
    tokio::spawn(records::migrate(node.clone()));
    tokio::spawn(xdr::ship(node.clone()));
    log("INFO", "service ready");

    termination.recv().await;
    let state = node.state();
    for (name, namespace) in &state.namespaces {
        namespace.save()?;
        let how = if state.cluster.is_quiesced() { "quiesced" } else { "not quiesced" };
        log("INFO", format!("{{{name}}} stopped, {how}"));
    }
    Ok(())
}

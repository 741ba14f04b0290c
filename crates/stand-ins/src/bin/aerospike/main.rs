//! Plays an Aerospike server, `asd`: its configuration file, its info and admin protocols, and whole-record puts, gets
//! and deletes.
//!
//! Nodes form a cluster over their heartbeat and fabric ports, in a protocol of their own. As with the real one, the
//! port opens before the node has joined, survivors are slow to notice a stop, migrations take time, and records are
//! silently lost if all their copies stop. Deleted records stay on the disk, and return with a restart.
//!
//! It is Enterprise Edition unless `STAND_IN_EDITION` is `community` or `federal`. `STAND_IN_BUILD` sets its version.

mod admin;
mod arguments;
mod cluster;
mod conf;
mod datacenter;
mod disk;
mod heartbeat;
mod info;
mod log;
mod metadata;
mod namespace;
mod net;
mod node;
mod records;
mod service;
mod settings;
mod xdr;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use conf::Section;
use log::log;
use node::{Node, State};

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
    let edition = std::env::var("STAND_IN_EDITION").unwrap_or_default();
    let (enterprise, federal) = (edition != "community", edition == "federal");
    let conf = Section::parse(&text)?;
    let settings = settings::Settings::read(&conf, enterprise)?;
    let namespaces = conf.all("namespace").map(|it| Ok((it.name.clone(), namespace::Namespace::open(it)?)));
    let state = State {
        settings,
        metadata: metadata::Metadata::open(&conf)?,
        namespaces: namespaces.collect::<Result<_>>()?,
        cluster: cluster::Cluster::new(&conf)?,
        datacenters: datacenter::from_conf(&conf),
    };
    let build = std::env::var("STAND_IN_BUILD").unwrap_or_else(|_| "8.1.2.0".into());
    let node = Arc::new(Node { conf, enterprise, federal, build, state: Mutex::new(state) });

    net::listen(&node.conf, &node, "heartbeat", heartbeat::serve).await?;
    net::listen(&node.conf, &node, "fabric", records::serve).await?;
    net::listen(&node.conf, &node, "service", service::serve).await?;
    tokio::spawn(heartbeat::run(node.clone()));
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

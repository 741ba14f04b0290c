//! Ships writes to other clusters. What is queued is lost at a stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::datacenter::Datacenter;
use crate::net::{self, Connection};
use crate::node::{Node, State};
use crate::{admin, metadata};

pub fn enqueue(state: &mut State, namespace: &str, message: &[u8]) {
    let mut message = message.to_vec();
    message[1] |= net::SHIPPED;
    for datacenter in state.datacenters.values_mut().filter(|datacenter| datacenter.namespaces.contains(namespace)) {
        datacenter.queue.push_back((Instant::now(), message.clone()));
    }
}

pub async fn ship(node: Arc<Node>) {
    let mut hashes = BTreeMap::new();
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let due = |(name, datacenter): (&String, &Datacenter)| {
            datacenter.queue.front().map(|_| (name.clone(), datacenter.destination.clone()))
        };
        let datacenters: Vec<_> = node.state().datacenters.iter().filter_map(due).collect();
        for (name, destination) in datacenters {
            for address in &destination.addresses {
                if let Ok(connection) = open(&node, address, &destination.settings, &mut hashes).await {
                    let _ = drain(&node, &name, connection).await;
                    break;
                }
            }
        }
    }
}

async fn open(
    node: &Node,
    address: &str,
    settings: &BTreeMap<String, String>,
    hashes: &mut BTreeMap<Vec<u8>, String>,
) -> Result<Connection> {
    let [host, port, ref name @ ..] = address.split(':').collect::<Vec<_>>()[..] else { bail!("bad address") };
    let tls = settings.get("tls-name").map(String::as_str).zip(name.first().copied());
    let mut connection = net::connect(&node.conf, (host, port.parse::<u16>()?), tls).await?;
    if let Some(user) = settings.get("auth-user") {
        let path = settings.get("auth-password-file").context("no password")?.clone();
        let password = std::fs::read(&path)?;
        if !hashes.contains_key(&password) {
            hashes.insert(password.clone(), tokio::task::spawn_blocking(move || metadata::hash_file(&path)).await??);
        }
        let fields =
            [net::field(admin::USER, user.as_bytes()), net::field(admin::CREDENTIAL, hashes[&password].as_bytes())];
        let reply = connection.call(net::ADMIN, &admin::message(0, admin::LOGIN, &fields)).await?;
        ensure!(matches!(reply.get(1), Some(&(0 | admin::NOT_ENABLED))), "login refused");
    }
    Ok(connection)
}

async fn drain(node: &Node, name: &str, mut connection: Connection) -> Result<()> {
    loop {
        let next = node.state().datacenters.get(name).and_then(|datacenter| datacenter.queue.front().cloned());
        let Some((_, message)) = next else { return Ok(()) };
        ensure!(connection.call(net::MESSAGE, &message).await?.get(net::RESULT_BYTE) == Some(&0), "write refused");
        if let Some(datacenter) = node.state().datacenters.get_mut(name) {
            datacenter.queue.pop_front();
            datacenter.shipped += 1;
        }
    }
}

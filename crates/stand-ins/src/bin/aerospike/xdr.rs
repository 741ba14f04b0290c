//! Ships writes to other clusters. What is queued is lost at a stop.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::conf::Section;
use crate::info::Arguments;
use crate::net::{self, Link};
use crate::{Node, State, admin, metadata, service};

#[derive(Clone, Default, PartialEq)]
struct Destination {
    /// `host:port[:tls-name]`
    addresses: BTreeSet<String>,
    settings: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Centre {
    destination: Destination,
    namespaces: BTreeSet<String>,
    queue: VecDeque<(Instant, Vec<u8>)>,
    shipped: u64,
}

impl Centre {
    pub fn statistics(&self) -> String {
        let lag = self.queue.front().map_or(0, |(at, _)| at.elapsed().as_secs());
        format!("lag={lag};in_queue={};in_progress=0;success={};abandoned=0", self.queue.len(), self.shipped)
    }

    pub fn describe(&self) -> String {
        let joined = |names: &BTreeSet<String>| Vec::from_iter(names.iter().cloned()).join(",");
        let settings: String = self.destination.settings.iter().map(|(key, value)| format!("{key}={value};")).collect();
        let (addresses, namespaces) = (joined(&self.destination.addresses), joined(&self.namespaces));
        format!("{settings}node-address-port={addresses};namespaces={namespaces}")
    }
}

pub fn centres(conf: &Section) -> BTreeMap<String, Centre> {
    let centre = |dc: &Section| Centre {
        destination: Destination {
            addresses: dc.each("node-address-port").map(|words| words.join(":")).collect(),
            settings: (dc.entries.iter().filter(|entry| entry.key != "node-address-port"))
                .map(|entry| (entry.key.clone(), entry.words[0].clone()))
                .collect(),
        },
        namespaces: dc.all("namespace").map(|namespace| namespace.name.clone()).collect(),
        ..Centre::default()
    };
    conf.at(&["xdr"]).all("dc").map(|dc| (dc.name.clone(), centre(dc))).collect()
}

/// Says whether the change was taken.
pub fn set(centres: &mut BTreeMap<String, Centre>, arguments: &Arguments) -> bool {
    let Some(name) = arguments.get("dc") else { return true };
    let action = arguments.get("action");
    let Some(centre) = centres.get_mut(name) else {
        return action == Some("create") && centres.insert(name.into(), Centre::default()).is_none();
    };
    match (action, arguments.get("node-address-port"), arguments.get("namespace")) {
        (Some("delete"), ..) => centres.remove(name).is_some(),
        (Some("add"), Some(address), _) => centre.destination.addresses.insert(address.into()),
        (Some("remove"), Some(address), _) => centre.destination.addresses.remove(address),
        (Some("add"), _, Some(namespace)) => centre.namespaces.insert(namespace.into()),
        (Some("remove"), _, Some(namespace)) => centre.namespaces.remove(namespace),
        (None, _, Some(namespace)) => centre.namespaces.contains(namespace),
        (None, _, None) => {
            centre.destination.settings.extend(arguments.setting().map(|(key, value)| (key.into(), value.into())));
            true
        }
        _ => false,
    }
}

pub fn enqueue(state: &mut State, namespace: &str, message: &[u8]) {
    let mut message = message.to_vec();
    message[1] |= service::SHIPPED;
    for centre in state.centres.values_mut().filter(|centre| centre.namespaces.contains(namespace)) {
        centre.queue.push_back((Instant::now(), message.clone()));
    }
}

pub async fn ship(node: Arc<Node>) {
    let mut hashes = BTreeMap::new();
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let due = |(name, centre): (&String, &Centre)| {
            centre.queue.front().map(|_| (name.clone(), centre.destination.clone()))
        };
        let centres: Vec<_> = node.state().centres.iter().filter_map(due).collect();
        for (name, destination) in centres {
            for address in &destination.addresses {
                if let Ok(link) = open(&node, address, &destination.settings, &mut hashes).await {
                    let _ = drain(&node, &name, link).await;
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
) -> Result<Link> {
    let [host, port, ref name @ ..] = address.split(':').collect::<Vec<_>>()[..] else { bail!("bad address") };
    let tls = settings.get("tls-name").map(String::as_str).zip(name.first().copied());
    let mut link = net::connect(&node.conf, (host, port.parse::<u16>()?), tls).await?;
    if let Some(user) = settings.get("auth-user") {
        let path = settings.get("auth-password-file").context("no password")?.clone();
        let password = std::fs::read(&path)?;
        if !hashes.contains_key(&password) {
            hashes.insert(password.clone(), tokio::task::spawn_blocking(move || metadata::hash_file(&path)).await??);
        }
        let fields =
            [net::field(admin::USER, user.as_bytes()), net::field(admin::CREDENTIAL, hashes[&password].as_bytes())];
        let reply = link.call(net::ADMIN, &admin::message(0, admin::LOGIN, &fields)).await?;
        ensure!(matches!(reply.get(1), Some(&(0 | admin::NOT_ENABLED))), "login refused");
    }
    Ok(link)
}

async fn drain(node: &Node, name: &str, mut link: Link) -> Result<()> {
    loop {
        let next = node.state().centres.get(name).and_then(|centre| centre.queue.front().cloned());
        let Some((_, message)) = next else { return Ok(()) };
        ensure!(link.call(net::MESSAGE, &message).await?.get(service::RESULT_BYTE) == Some(&0), "write refused");
        if let Some(centre) = node.state().centres.get_mut(name) {
            centre.queue.pop_front();
            centre.shipped += 1;
        }
    }
}

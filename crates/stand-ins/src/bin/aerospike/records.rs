//! Which nodes own a record, and how it gets to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cluster::Peer;
use crate::namespace::{Namespace, Record, Records};
use crate::net::{self, Connection};
use crate::node::{Node, State};

pub const PARTITIONS: u64 = 4096;
/// Beside `migrate-sleep` for each record.
const SHORTEST_MIGRATION: Duration = Duration::from_secs(1);
const BATCH: usize = 500;

/// A namespace's share of the current view.
pub struct Layout<'a> {
    /// With their racks.
    nodes: Vec<(&'a Peer, u64)>,
    pub copies: usize,
    pub unavailable: u64,
}

impl<'a> Layout<'a> {
    pub fn of(state: &'a State, name: &str) -> Self {
        let view = &state.cluster.view;
        let mut nodes: Vec<_> = view.members.iter().filter_map(|it| Some((it, *it.racks.get(name)?))).collect();
        let (copies, mut unavailable) =
            (nodes.iter().find_map(|(it, _)| it.factors.get(name)).map_or(0, |it| *it as usize), 0);
        if state.settings.get(&format!("namespace/{name}"), "strong-consistency") == "true" {
            let listed = view.rosters.get(name).into_iter().flat_map(|roster| roster.split(','));
            let roster: Vec<u64> =
                listed.filter_map(|it| u64::from_str_radix(it.split('@').next()?, 16).ok()).collect();
            nodes.retain(|(peer, _)| roster.contains(&peer.id));
            if roster.len() - nodes.len() >= copies || nodes.len() < copies {
                (nodes, unavailable) = (Vec::new(), PARTITIONS);
            }
        }
        Self { copies: copies.min(nodes.len()), nodes, unavailable }
    }

    pub fn has(&self, node: u64) -> bool {
        self.nodes.iter().any(|(peer, _)| peer.id == node)
    }

    /// The master comes first. Copies go to different racks while there are any, and to quiesced nodes last.
    pub fn owners(&self, partition: u64) -> Vec<&'a Peer> {
        let mix = |value: u64| (value ^ (value >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (mut left, mut owners) = (self.nodes.clone(), Vec::<(&Peer, u64)>::new());
        while owners.len() < self.copies {
            let is_taken = |rack: u64| owners.iter().any(|(_, taken)| *taken == rack);
            left.sort_by_key(|(peer, rack)| (peer.quiesced, is_taken(*rack), mix(mix(mix(peer.id) ^ partition))));
            owners.push(left.remove(0));
        }
        owners.into_iter().map(|(peer, _)| peer).collect()
    }

    pub fn owners_of(&self, digest: &str) -> Vec<&'a Peer> {
        let start = digest.get(..4).and_then(|start| u16::from_str_radix(start, 16).ok()).unwrap_or(0);
        self.owners(u64::from(start.swap_bytes()) % PARTITIONS)
    }
}

#[derive(Serialize, Deserialize)]
struct Call {
    /// A node refuses calls from another view, so nothing arrives behind its own migration.
    key: u64,
    namespace: String,
    put: Records,
    get: Option<String>,
}

fn answer(state: &mut State, call: Call) -> Result<Option<Record>> {
    ensure!(call.key == state.cluster.view.key, "another view");
    let Some(namespace) = state.namespaces.get_mut(&call.namespace) else { return Ok(None) };
    for (digest, record) in call.put {
        if record.1 == 0 {
            namespace.deletes += 1;
            namespace.deleted.extend(namespace.records.remove_entry(&digest));
        } else if namespace.records.get(&digest).is_none_or(|held| *held < record) {
            namespace.records.insert(digest, record);
        }
    }
    Ok(call.get.and_then(|digest| namespace.records.get(&digest).cloned()))
}

pub async fn serve(node: Arc<Node>, mut connection: Connection) -> Result<()> {
    let call = serde_json::from_slice(&connection.receive().await?.1)?;
    let found = answer(&mut node.state(), call)?;
    connection.send(net::OWN, &serde_json::to_vec(&found)?).await
}

async fn call(node: &Node, peer: &Peer, call: Call) -> Result<Option<Record>> {
    if peer.id == node.state().cluster.me.id {
        return answer(&mut node.state(), call);
    }
    let mut connection = net::connect_peer(&node.conf, "fabric", peer.fabric).await?;
    Ok(serde_json::from_slice(&connection.call(net::OWN, &serde_json::to_vec(&call)?).await?)?)
}

/// Succeeds once every owner has the record.
pub async fn put(node: &Node, namespace: &str, digest: &str, record: Record) -> Result<()> {
    let (key, owners) = {
        let state = node.state();
        (state.cluster.view.key, Vec::from_iter(Layout::of(&state, namespace).owners_of(digest).into_iter().cloned()))
    };
    ensure!(!owners.is_empty(), "unavailable");
    for owner in &owners {
        let put = [(digest.into(), record.clone())].into();
        call(node, owner, Call { key, namespace: namespace.into(), put, get: None }).await?;
    }
    Ok(())
}

/// Asks every node, as the record may be on its way.
pub async fn get(node: &Node, namespace: &str, digest: &str) -> Result<Option<Record>> {
    let view = node.state().cluster.view.clone();
    ensure!(Layout::of(&node.state(), namespace).copies > 0, "unavailable");
    let mut newest = None;
    for member in &view.members {
        let asking = Call { key: view.key, namespace: namespace.into(), put: Records::new(), get: Some(digest.into()) };
        newest = newest.max(call(node, member, asking).await?);
    }
    Ok(newest)
}

fn migration_time(state: &State) -> Duration {
    let sleep = |(name, it): (&String, &Namespace)| {
        state.settings.of_namespace(name, "migrate-sleep") * it.records.len() as u64
    };
    let delay = state.settings.get("service", "migrate-fill-delay").parse().ok().filter(|_| state.cluster.fills);
    SHORTEST_MIGRATION
        + Duration::from_secs(delay.unwrap_or(0))
        + Duration::from_micros(state.namespaces.iter().map(sleep).sum())
}

pub fn partitions_remaining(state: &State) -> u64 {
    let left = 1.0 - state.cluster.formed.elapsed().div_duration_f64(migration_time(state));
    if state.cluster.is_migrating() { ((left * PARTITIONS as f64) as u64).max(1) } else { 0 }
}

pub async fn migrate(node: Arc<Node>) {
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let is_due = |state: &State| !state.cluster.sent && state.cluster.formed.elapsed() > migration_time(state);
        if is_due(&node.state()) {
            // It is tried again, unless the view changes first.
            let _ = send_all(&node).await;
        }
    }
}

async fn send_all(node: &Node) -> Result<()> {
    let (mut batches, mut foreign) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let view = {
        let state = node.state();
        for (name, namespace) in &state.namespaces {
            let layout = Layout::of(&state, name);
            for (digest, record) in &namespace.records {
                let owners = layout.owners_of(digest);
                if !owners.is_empty() && owners.iter().all(|owner| owner.id != state.cluster.me.id) {
                    foreign.push((name.clone(), digest.clone()));
                }
                for owner in owners.iter().filter(|owner| owner.id != state.cluster.me.id) {
                    batches.entry((owner.id, name.clone())).or_default().push((digest.clone(), record.clone()));
                }
            }
        }
        state.cluster.view.clone()
    };
    for ((id, namespace), records) in batches {
        let Some(owner) = view.members.iter().find(|member| member.id == id) else { continue };
        for batch in records.chunks(BATCH) {
            let put = batch.iter().cloned().collect();
            call(node, owner, Call { key: view.key, namespace: namespace.clone(), put, get: None }).await?;
        }
    }
    let mut state = node.state();
    ensure!(state.cluster.view.key == view.key, "another view");
    for (name, digest) in foreign {
        state.namespaces.entry(name).or_default().records.remove(&digest);
    }
    state.cluster.sent = true;
    Ok(())
}

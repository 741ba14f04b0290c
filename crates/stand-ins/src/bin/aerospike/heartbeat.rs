//! Heartbeats, through which the node with the highest id hands out its view of the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinHandle;

use crate::cluster::{Heartbeat, Peer, View};
use crate::log::timestamp;
use crate::net::{self, Connection};
use crate::node::{Node, State};

const INTERVAL: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(2);
/// A node listens for this long before it forms a cluster.
const SETTLING: Duration = Duration::from_millis(1500);

pub async fn run(node: Arc<Node>) {
    let mut senders: BTreeMap<SocketAddr, JoinHandle<Result<()>>> = BTreeMap::new();
    loop {
        senders.retain(|_, sender| !sender.is_finished());
        for address in step(&mut node.state()) {
            senders.entry(address).or_insert_with(|| tokio::spawn(send_to(node.clone(), address)));
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Forms a cluster if that is due. Returns whom to send heartbeats to.
fn step(State { cluster, metadata, settings, .. }: &mut State) -> BTreeSet<SocketAddr> {
    let factor = |name: &String| (name.clone(), settings.of_namespace(name, "replication-factor"));
    cluster.me.factors = cluster.me.racks.keys().map(factor).collect();
    cluster.heard.retain(|_, (at, _)| at.elapsed() < TIMEOUT);
    let beats = || cluster.heard.values().map(|(_, beat)| beat);
    let known = beats().flat_map(|beat| beat.knows.iter().chain([&beat.from.heartbeat]));
    let addresses = known.chain(&cluster.seeds).copied().filter(|it| *it != cluster.me.heartbeat).collect();
    let members: Vec<Peer> = beats().map(|beat| &beat.from).chain([&cluster.me]).cloned().collect();
    let lives = |peers: &[Peer]| peers.iter().map(|peer| (peer.id, peer.boot)).collect::<Vec<_>>();
    let newest = beats().map(|beat| beat.generation).max().unwrap_or(0);
    let is_due = lives(&members) != lives(&cluster.view.members) || newest > cluster.view.generation;
    let mut factors = BTreeMap::new();
    let agree =
        members.iter().flat_map(|peer| &peer.factors).all(|(name, it)| *factors.entry(name).or_insert(it) == it);
    if agree && cluster.leads() && cluster.started.elapsed() > SETTLING && (is_due || cluster.must_recluster) {
        let generation = newest.max(cluster.view.generation) + 1;
        cluster.adopt(View { key: timestamp() & 0xffff_ffff_ffff, generation, members, rosters: metadata.rosters() });
        cluster.must_recluster = false;
    }
    addresses
}

async fn send_to(node: Arc<Node>, address: SocketAddr) -> Result<()> {
    let mut connection = net::connect_peer(&node.conf, "heartbeat", address).await?;
    loop {
        let beat = beat(&node.state());
        // The answer spreads news in both directions, and shows that the other side is still there.
        let answer = connection.call(net::OWN, &serde_json::to_vec(&beat)?).await?;
        receive(&mut node.state(), serde_json::from_slice(&answer)?);
        tokio::time::sleep(INTERVAL * 2).await;
    }
}

pub async fn serve(node: Arc<Node>, mut connection: Connection) -> Result<()> {
    loop {
        let theirs = serde_json::from_slice(&connection.receive().await?.1)?;
        receive(&mut node.state(), theirs);
        let ours = beat(&node.state());
        connection.send(net::OWN, &serde_json::to_vec(&ours)?).await?;
    }
}

fn beat(State { cluster, metadata, .. }: &State) -> Heartbeat {
    let is_needed = cluster.leads() && cluster.heard.values().any(|(_, beat)| beat.key != cluster.view.key);
    Heartbeat {
        cluster: cluster.name.clone(),
        from: cluster.me.clone(),
        knows: cluster.heard.values().map(|(_, beat)| beat.from.heartbeat).collect(),
        key: cluster.view.key,
        generation: cluster.view.generation,
        view: is_needed.then(|| cluster.view.clone()),
        sent: cluster.sent,
        metadata: metadata.items.clone(),
    }
}

fn receive(State { cluster, metadata, .. }: &mut State, mut beat: Heartbeat) {
    if beat.cluster != cluster.name || beat.from.id == cluster.me.id {
        return;
    }
    metadata.merge(std::mem::take(&mut beat.metadata));
    let is_principal = cluster.heard.keys().chain([&cluster.me.id]).all(|id| *id <= beat.from.id);
    let has_us = |view: &View| view.members.iter().any(|it| (it.id, it.boot) == (cluster.me.id, cluster.me.boot));
    let is_news = |view: &View| view.key != cluster.view.key && view.generation >= cluster.view.generation;
    if let Some(view) = beat.view.take().filter(|view| is_principal && has_us(view) && is_news(view)) {
        cluster.adopt(view);
    }
    cluster.heard.insert(beat.from.id, (Instant::now(), beat));
}

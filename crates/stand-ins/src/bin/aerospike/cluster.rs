//! Heartbeats, and the view of the cluster that the node with the highest id hands out.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use crate::conf::Section;
use crate::metadata::Items;
use crate::net::{self, Link};
use crate::{Node, State, stamp};

const INTERVAL: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(2);
/// A node listens for this long before it forms a cluster.
const SETTLING: Duration = Duration::from_millis(1500);

#[derive(Clone, Serialize, Deserialize)]
pub struct Peer {
    pub id: u64,
    /// Differs after a restart.
    pub boot: u64,
    pub heartbeat: SocketAddr,
    pub fabric: SocketAddr,
    /// For clients, by the ending of the info command: `clear-std`, `tls-alt` and so on.
    pub access: BTreeMap<String, String>,
    pub tls_name: String,
    pub quiesced: bool,
    /// Its namespaces, and its rack in each.
    pub racks: BTreeMap<String, u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct View {
    pub key: u64,
    pub generation: u64,
    pub members: Vec<Peer>,
    pub rosters: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Beat {
    cluster: String,
    from: Peer,
    knows: Vec<SocketAddr>,
    key: u64,
    generation: u64,
    /// From the principal, while some node lacks it.
    view: Option<View>,
    sent: bool,
    metadata: Items,
}

pub struct Cluster {
    pub me: Peer,
    pub view: View,
    pub formed: Instant,
    /// Our records have gone to their owners in this view.
    pub sent: bool,
    pub must_recluster: bool,
    /// This view has nodes make up for one that is gone or quiesced, which `migrate-fill-delay` holds back.
    pub fills: bool,
    pub seeds: BTreeSet<SocketAddr>,
    pub alumni: BTreeMap<u64, Peer>,
    name: String,
    pub started: Instant,
    heard: BTreeMap<u64, (Instant, Beat)>,
}

impl Cluster {
    pub fn new(conf: &Section) -> Result<Self> {
        let [service, heartbeat, fabric] = ["service", "heartbeat", "fabric"].map(|part| conf.at(&["network", part]));
        let mut access = BTreeMap::new();
        for (kind, tls) in [("clear", ""), ("tls", "tls-")] {
            let Some(port) = service.port(&format!("{tls}port")) else { continue };
            for (which, alternate) in [("std", ""), ("alt", "alternate-")] {
                let address = service.get(&format!("{tls}{alternate}access-address")).map(String::from);
                let address = address.or_else(|| alternate.is_empty().then(|| net::own_address(service).to_string()));
                let port = service.port(&format!("{tls}{alternate}access-port")).unwrap_or(port);
                access.extend(address.map(|address| (format!("{kind}-{which}"), format!("{address}:{port}"))));
            }
        }
        let rack = |namespace: &Section| namespace.get("rack-id").and_then(|it| it.parse().ok()).unwrap_or(0);
        let me = Peer {
            id: u64::from_str_radix(conf.at(&["service"]).get("node-id").context("must configure 'node-id'")?, 16)?,
            boot: stamp(),
            heartbeat: net::endpoint(heartbeat),
            fabric: net::endpoint(fabric),
            access,
            tls_name: service.get("tls-name").unwrap_or_default().into(),
            quiesced: false,
            racks: conf.all("namespace").map(|namespace| (namespace.name.clone(), rack(namespace))).collect(),
        };
        let key =
            if heartbeat.port("tls-port").is_some() { "tls-mesh-seed-address-port" } else { "mesh-seed-address-port" };
        let seed = |words: &[String]| Some(SocketAddr::new(words[0].parse().ok()?, words.get(1)?.parse().ok()?));
        Ok(Self {
            me,
            view: View::default(),
            formed: Instant::now(),
            sent: false,
            must_recluster: false,
            fills: false,
            seeds: heartbeat.each(key).filter_map(seed).collect(),
            alumni: BTreeMap::new(),
            name: conf.at(&["service"]).get("cluster-name").unwrap_or_default().into(),
            started: Instant::now(),
            heard: BTreeMap::new(),
        })
    }

    pub fn principal(&self) -> u64 {
        self.view.members.iter().map(|member| member.id).max().unwrap_or(0)
    }

    pub fn others(&self) -> impl Iterator<Item = &Peer> {
        self.view.members.iter().filter(|member| member.id != self.me.id)
    }

    pub fn is_quiesced(&self) -> bool {
        self.view.members.iter().any(|member| member.id == self.me.id && member.quiesced)
    }

    pub fn is_migrating(&self) -> bool {
        let has_sent = |peer: &Peer| self.heard.get(&peer.id).is_some_and(|(_, it)| it.key == self.view.key && it.sent);
        self.view.key != 0 && !(self.sent && self.others().all(has_sent))
    }

    fn adopt(&mut self, view: View) {
        self.alumni.extend(view.members.iter().filter(|it| it.id != self.me.id).map(|it| (it.id, it.clone())));
        self.fills = view.members.len() < self.view.members.len() || view.members.iter().any(|it| it.quiesced);
        (self.view, self.formed, self.sent) = (view, Instant::now(), false);
    }

    fn leads(&self) -> bool {
        self.heard.keys().all(|id| *id < self.me.id)
    }
}

pub async fn run(node: Arc<Node>) {
    let mut speakers: BTreeMap<SocketAddr, JoinHandle<Result<()>>> = BTreeMap::new();
    loop {
        speakers.retain(|_, speaker| !speaker.is_finished());
        for address in step(&mut node.state()) {
            speakers.entry(address).or_insert_with(|| tokio::spawn(speak(node.clone(), address)));
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Forms a cluster if that is due. Returns whom to send heartbeats to.
fn step(State { cluster, metadata, .. }: &mut State) -> BTreeSet<SocketAddr> {
    cluster.heard.retain(|_, (at, _)| at.elapsed() < TIMEOUT);
    let beats = || cluster.heard.values().map(|(_, beat)| beat);
    let known = beats().flat_map(|beat| beat.knows.iter().chain([&beat.from.heartbeat]));
    let addresses = known.chain(&cluster.seeds).copied().filter(|it| *it != cluster.me.heartbeat).collect();
    let members: Vec<Peer> = beats().map(|beat| &beat.from).chain([&cluster.me]).cloned().collect();
    let lives = |peers: &[Peer]| peers.iter().map(|peer| (peer.id, peer.boot)).collect::<Vec<_>>();
    let newest = beats().map(|beat| beat.generation).max().unwrap_or(0);
    let is_due = lives(&members) != lives(&cluster.view.members) || newest > cluster.view.generation;
    if cluster.leads() && cluster.started.elapsed() > SETTLING && (is_due || cluster.must_recluster) {
        let generation = newest.max(cluster.view.generation) + 1;
        cluster.adopt(View { key: stamp() & 0xffff_ffff_ffff, generation, members, rosters: metadata.rosters() });
        cluster.must_recluster = false;
    }
    addresses
}

async fn speak(node: Arc<Node>, address: SocketAddr) -> Result<()> {
    let mut link = net::connect_peer(&node.conf, "heartbeat", address).await?;
    loop {
        let beat = beat(&node.state());
        // The answer spreads news in both directions, and shows that the other side is still there.
        let answer = link.call(net::OWN, &serde_json::to_vec(&beat)?).await?;
        take(&mut node.state(), serde_json::from_slice(&answer)?);
        tokio::time::sleep(INTERVAL * 2).await;
    }
}

pub async fn hear(node: Arc<Node>, mut link: Link) -> Result<()> {
    loop {
        let theirs = serde_json::from_slice(&link.receive().await?.1)?;
        take(&mut node.state(), theirs);
        let ours = beat(&node.state());
        link.send(net::OWN, &serde_json::to_vec(&ours)?).await?;
    }
}

fn beat(State { cluster, metadata, .. }: &State) -> Beat {
    let is_needed = cluster.leads() && cluster.heard.values().any(|(_, beat)| beat.key != cluster.view.key);
    Beat {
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

fn take(State { cluster, metadata, .. }: &mut State, mut beat: Beat) {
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

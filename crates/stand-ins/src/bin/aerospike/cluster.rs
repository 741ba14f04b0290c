//! What a node knows of its cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::conf::Section;
use crate::log::timestamp;
use crate::metadata::Items;
use crate::net;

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
    /// Its replication factors. Nodes that differ in one form no new view.
    pub factors: BTreeMap<String, u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct View {
    pub key: u64,
    pub generation: u64,
    pub members: Vec<Peer>,
    pub rosters: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub cluster: String,
    pub from: Peer,
    pub knows: Vec<SocketAddr>,
    pub key: u64,
    pub generation: u64,
    /// From the principal, while some node lacks it.
    pub view: Option<View>,
    pub sent: bool,
    pub metadata: Items,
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
    pub name: String,
    pub started: Instant,
    pub heard: BTreeMap<u64, (Instant, Heartbeat)>,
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
            boot: timestamp(),
            heartbeat: net::endpoint(heartbeat),
            fabric: net::endpoint(fabric),
            access,
            tls_name: service.get("tls-name").unwrap_or_default().into(),
            quiesced: false,
            racks: conf.all("namespace").map(|namespace| (namespace.name.clone(), rack(namespace))).collect(),
            factors: BTreeMap::new(),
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

    pub fn adopt(&mut self, view: View) {
        self.alumni.extend(view.members.iter().filter(|it| it.id != self.me.id).map(|it| (it.id, it.clone())));
        self.fills = view.members.len() < self.view.members.len() || view.members.iter().any(|it| it.quiesced);
        (self.view, self.formed, self.sent) = (view, Instant::now(), false);
    }

    pub fn leads(&self) -> bool {
        self.heard.keys().all(|id| *id < self.me.id)
    }
}

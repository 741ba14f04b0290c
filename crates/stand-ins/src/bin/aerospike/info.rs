//! The info protocol.

use std::net::SocketAddr;

use base64::Engine;

use crate::admin::{self, Session};
use crate::arguments::Arguments;
use crate::cluster::Peer;
use crate::datacenter;
use crate::node::{Node, State};
use crate::records::{self, Layout, PARTITIONS};

const ENTERPRISE: [&str; 9] =
    ["quiesce", "quiesce-undo", "roster", "roster-set", "revive", "racks", "rack-ids", "peers-tls-std", "get-stats"];
const PRIVILEGED: [&str; 10] = [
    "quiesce",
    "quiesce-undo",
    "recluster",
    "revive",
    "roster-set",
    "set-config",
    "log-set",
    "tip",
    "tip-clear",
    "services-alumni-reset",
];
const OK: &str = "ok";
const ENTERPRISE_ONLY: &str = "ERROR:25:enterprise only";
const NO_NAMESPACE: &str = "ERROR:20:namespace not found on node";
const UNSTABLE: &str = "ERROR:7:unstable cluster";

/// An error is a whole reply too.
type Reply = Result<String, String>;

fn namespace_of<'a>(arguments: &Arguments<'a>, state: &State) -> Result<&'a str, String> {
    let name = arguments.get("id").map_or_else(|| arguments.need("namespace"), Ok)?;
    if state.namespaces.contains_key(name) { Ok(name) } else { Err(NO_NAMESPACE.into()) }
}

pub fn answer(node: &Node, session: &Session, request: &str) -> String {
    let mut reply = String::new();
    for command in request.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (name, arguments) = command.split_once(':').unwrap_or((command, ""));
        let arguments = Arguments(arguments.split(';').filter_map(|pair| pair.split_once('=')).collect());
        let value = match session.needs(node, if PRIVILEGED.contains(&name) { &admin::SYSTEM_ADMINS } else { &[] }) {
            Err(admin::NOT_AUTHENTICATED) => "ERROR:80:not authenticated".into(),
            Err(code) => format!("ERROR:{code}:role violation"),
            Ok(()) if !node.enterprise && ENTERPRISE.contains(&name) => ENTERPRISE_ONLY.into(),
            Ok(()) => {
                let state = &mut *node.state();
                let outcome = if PRIVILEGED.contains(&name) { change } else { read };
                outcome(node, state, name, &arguments).unwrap_or_else(|error| error)
            }
        };
        reply.extend([command, "\t", &value, "\n"]);
    }
    reply
}

fn read(node: &Node, state: &mut State, name: &str, arguments: &Arguments) -> Reply {
    let (state, cluster) = (&*state, &state.cluster);
    let edition = format!("Aerospike {} Edition", if node.enterprise { "Enterprise" } else { "Community" });
    Ok(match name {
        "status" => OK.into(),
        "node" => format!("{:X}", cluster.me.id),
        "build" => node.build.clone(),
        "edition" => edition,
        "version" => format!("{edition} build {}", node.build),
        "features" => "batch-any;blob-bits;cdt-list;cdt-map;cluster-stable;float;geo;peers;pquery;replicas".into(),
        "cluster-name" => state.settings.get("service", "cluster-name").into(),
        "namespaces" => join(node.conf.all("namespace").map(|namespace| namespace.name.clone()), ";"),
        "logs" => "0:stderr".into(),
        "partitions" => PARTITIONS.to_string(),
        "peers-generation" | "partition-generation" | "rebalance-generation" => cluster.view.generation.to_string(),
        "services" => join(cluster.others().filter_map(|peer| peer.access.get("clear-std").cloned()), ";"),
        "services-alumni" => {
            join(cluster.alumni.values().filter_map(|peer| peer.access.get("clear-std").cloned()), ";")
        }
        "replicas" => join(state.namespaces.keys().map(|name| replicas(state, name)), ";"),
        "latencies" => {
            let kinds = "read write udf batch-sub-read batch-sub-write batch-sub-udf pi-query si-query".split(' ');
            let each =
                state.namespaces.keys().flat_map(|name| kinds.clone().map(move |it| format!("{{{name}}}-{it}:")));
            format!("batch-index:;{}", join(each, ";"))
        }
        "statistics" => statistics(state),
        "cluster-stable" => stable(state, arguments)?,
        "roster" => {
            let name = namespace_of(arguments, state)?;
            let node = |peer: &Peer| match *peer.racks.get(name)? {
                0 => Some(format!("{:X}", peer.id)),
                rack => Some(format!("{:X}@{rack}", peer.id)),
            };
            let observed = join(cluster.view.members.iter().rev().filter_map(node), ",");
            let [roster, pending] = [cluster.view.rosters.get(name).cloned(), state.metadata.get("roster", name)]
                .map(|list| list.unwrap_or_else(|| "null".into()));
            format!("roster={roster}:pending_roster={pending}:observed_nodes={observed}")
        }
        "get-stats" => state.datacenters.get(arguments.need("dc")?).ok_or("ERROR::DC-not-found")?.statistics(),
        "get-config" => match (arguments.need("context")?, arguments.get("dc")) {
            ("xdr", _) if !node.enterprise => String::new(),
            ("xdr", None) => format!("dcs={}", join(state.datacenters.keys().cloned(), ",")),
            ("xdr", Some(dc)) => state.datacenters.get(dc).ok_or("ERROR::DC-not-found")?.describe(),
            ("namespace", _) => state.settings.list(&format!("namespace/{}", namespace_of(arguments, state)?)),
            (context, _) => state.settings.list(context),
        },
        _ => match name.split_once(['/', '-']) {
            Some(("namespace", name)) => namespace(state, name).unwrap_or_else(|| "type=unknown".into()),
            Some(("service", kind)) => cluster.me.access.get(kind).cloned().unwrap_or_default(),
            Some(("peers", kind)) => peers(node, state, kind, cluster.others()),
            Some(("alumni", kind)) => peers(node, state, kind, cluster.alumni.values()),
            _ => return Err("ERROR:4:unrecognized command".into()),
        },
    })
}

fn change(node: &Node, state: &mut State, name: &str, arguments: &Arguments) -> Reply {
    let cluster = &mut state.cluster;
    match name {
        "quiesce" | "quiesce-undo" => cluster.me.quiesced = name == "quiesce",
        "recluster" if cluster.principal() == cluster.me.id => cluster.must_recluster = true,
        "recluster" => return Ok("ignored-by-non-principal".into()),
        "services-alumni-reset" => cluster.alumni = cluster.others().map(|peer| (peer.id, peer.clone())).collect(),
        "tip" => {
            let (host, port) = (arguments.need("host")?.parse(), arguments.need("port")?.parse());
            let seed = host.ok().zip(port.ok()).map(|(host, port)| SocketAddr::new(host, port));
            seed.filter(|seed| cluster.seeds.insert(*seed)).ok_or("ERROR::unknown")?;
        }
        "tip-clear" => {
            let seeds: Vec<SocketAddr> = arguments.need("host-port-list")?.split(',').flat_map(str::parse).collect();
            let cleared = seeds.iter().filter(|seed| cluster.seeds.remove(seed)).count();
            if cleared == 0 || cleared < seeds.len() {
                return Err(format!("ERROR::{cleared} cleared, {} not found", seeds.len() - cleared));
            }
        }
        "roster-set" => {
            let name = namespace_of(arguments, state)?;
            state.metadata.put("roster", name, arguments.need("nodes")?);
        }
        "log-set" if arguments.get("id") != Some("0") => return Err("ERROR:4:bad parameter".into()),
        "set-config" => {
            let mut set =
                |context: &str| arguments.setting().is_some_and(|(key, it)| state.settings.set(context, key, it));
            let is_taken = match arguments.need("context")? {
                "xdr" | "security" if !node.enterprise => return Err(ENTERPRISE_ONLY.into()),
                context @ ("service" | "network" | "security") => set(context),
                "xdr" => datacenter::set(&mut state.datacenters, arguments),
                "namespace" => {
                    let context = format!("namespace/{}", namespace_of(arguments, state)?);
                    let (key, value) = arguments.setting().unwrap_or_default();
                    arguments.get("set").is_some() || state.settings.set(&context, key, value)
                }
                _ => return Err("ERROR:4:invalid context".into()),
            };
            is_taken.then_some(()).ok_or("ERROR:4:invalid set-config parameter")?;
        }
        _ => {}
    }
    Ok(OK.into())
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}

fn peers<'a>(node: &Node, state: &State, kind: &str, peers: impl Iterator<Item = &'a Peer>) -> String {
    let is_tls = kind.starts_with("tls");
    let port = node.conf.at(&["network", "service"]).port(if is_tls { "tls-port" } else { "port" }).unwrap_or(0);
    let entry = |peer: &Peer| {
        Some(format!("[{:X},{},[{}]]", peer.id, if is_tls { &peer.tls_name } else { "" }, peer.access.get(kind)?))
    };
    format!("{},{port},[{}]", state.cluster.view.generation, join(peers.filter_map(entry), ","))
}

fn statistics(state: &State) -> String {
    let (view, principal) = (&state.cluster.view, state.cluster.principal());
    let (size, key, joined) = (view.members.len(), view.key, view.key != 0);
    let objects: usize = state.namespaces.values().map(|namespace| namespace.records.len()).sum();
    format!(
        "cluster_size={size};cluster_key={key:X};cluster_principal={principal:X};cluster_integrity={joined};\
         cluster_is_member={joined};objects={objects};migrate_allowed={joined};uptime={};\
         migrate_partitions_remaining={}",
        state.cluster.started.elapsed().as_secs(),
        records::partitions_remaining(state)
    )
}

fn stable(state: &State, arguments: &Arguments) -> Reply {
    let view = &state.cluster.view;
    let size = arguments.get("size").map(str::parse::<usize>).transpose().map_err(|_| "ERROR:4:bad size")?;
    let ignore = arguments.get("ignore-migrations").unwrap_or("false").parse::<bool>();
    let ignore = ignore.map_err(|_| "ERROR:4:bad ignore migrations")?;
    if view.key == 0 {
        return Err(UNSTABLE.into());
    }
    if size.is_some_and(|size| size != view.members.len()) {
        return Err("ERROR:7:cluster not specified size".into());
    }
    arguments.get("namespace").map(|_| namespace_of(arguments, state)).transpose()?;
    let is_whole = state.namespaces.keys().all(|name| Layout::of(state, name).unavailable == 0);
    if ignore || (is_whole && !state.cluster.is_migrating()) {
        Ok(format!("{:X}", view.key))
    } else {
        Err(UNSTABLE.into())
    }
}

fn namespace(state: &State, name: &str) -> Option<String> {
    let (held, layout, cluster) = (state.namespaces.get(name)?, Layout::of(state, name), &state.cluster);
    let place = |digest: &String| layout.owners_of(digest).iter().position(|owner| owner.id == cluster.me.id);
    let places: Vec<usize> = held.records.keys().filter_map(place).collect();
    let (members, masters) = (&cluster.view.members, places.iter().filter(|place| **place == 0).count());
    let remaining = records::partitions_remaining(state);
    let storage = |key: &str| state.settings.of_namespace(name, &format!("storage-engine.{key}"));
    let (used, total) = (held.used_bytes(), storage("data-size").max(storage("filesize")));
    let figures = [
        ("data_used_bytes", used.to_string()),
        ("data_total_bytes", total.to_string()),
        ("stop_writes", (total > 0 && used * 100 >= total * storage("stop-writes-used-pct")).to_string()),
        ("client_delete_success", held.deletes.to_string()),
        ("ns_cluster_size", members.iter().filter(|peer| peer.racks.contains_key(name)).count().to_string()),
        ("effective_replication_factor", layout.copies.to_string()),
        ("objects", held.records.len().to_string()),
        ("master_objects", masters.to_string()),
        ("prole_objects", (places.len() - masters).to_string()),
        ("dead_partitions", "0".into()),
        ("unavailable_partitions", layout.unavailable.to_string()),
        ("pending_quiesce", cluster.me.quiesced.to_string()),
        ("effective_is_quiesced", (cluster.is_quiesced() && layout.has(cluster.me.id)).to_string()),
        ("nodes_quiesced", members.iter().filter(|peer| peer.quiesced).count().to_string()),
        ("migrate_tx_partitions_remaining", (remaining / 2).to_string()),
        ("migrate_rx_partitions_remaining", remaining.div_ceil(2).to_string()),
        ("client_read_success", held.reads.to_string()),
        ("client_write_success", held.writes.to_string()),
    ];
    let figures = figures.into_iter().map(|(key, value)| format!("{key}={value}"));
    Some(join(figures.chain([state.settings.list(&format!("namespace/{name}"))]), ";"))
}

/// For each copy, a bitmap of the partitions that this node has.
fn replicas(state: &State, name: &str) -> String {
    let layout = Layout::of(state, name);
    let mut bitmaps = vec![[0_u8; PARTITIONS as usize / 8]; layout.copies.max(1)];
    for partition in 0..PARTITIONS {
        if let Some(place) = layout.owners(partition).iter().position(|owner| owner.id == state.cluster.me.id) {
            bitmaps[place][partition as usize / 8] |= 0x80 >> (partition % 8);
        }
    }
    let encoded = bitmaps.iter().map(|bitmap| base64::engine::general_purpose::STANDARD.encode(bitmap));
    format!("{name}:0,{},{}", bitmaps.len(), join(encoded, ","))
}

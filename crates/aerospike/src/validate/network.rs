//! Ports, addresses, and the lines of `aerospike.conf` that Holdfast owns.

use std::collections::BTreeSet;

use holdfast_protocol::aerospike::placeholder;
use holdfast_protocol::layout::STATUS_PORT;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;

use super::{Advertised, Ports};
use crate::api::spec::{AddressKind, ClusterSpec};
use crate::conf::{Lookup, Section};

pub fn check_load_balancer(spec: &ClusterSpec, ports: &Ports, findings: &mut Findings) {
    const FIELD: &str = "spec.seedsFinderServices.loadBalancer";
    let Some(given) = &spec.seeds_finder_services.load_balancer else { return };
    findings.annotations(&format!("{FIELD}.annotations"), &given.annotations);
    given.port.and_then(|port| findings.port(&format!("{FIELD}.port"), port));
    if let Some(target) =
        given.target_port.filter(|target| ports.for_clients().all(|(_, port)| i32::from(port) != *target))
    {
        let message = format!("the server does not serve clients on {target}; use its service port");
        findings.refuse(format!("{FIELD}.targetPort"), message);
    }
    if let Some(name) = given.port_name.as_ref().filter(|name| !is_dns_label(name)) {
        let message = format!("{name:?} is no name; use lower-case letters, digits and inner dashes");
        findings.refuse(format!("{FIELD}.portName"), message);
    }
    if let Some(policy) =
        given.external_traffic_policy.as_ref().filter(|it| !["Local", "Cluster"].contains(&it.as_str()))
    {
        findings
            .refuse(format!("{FIELD}.externalTrafficPolicy"), format!("{policy:?} is unknown; use Local or Cluster"));
    }
}

pub fn check_channels(conf: &mut Section, findings: &mut Findings) {
    let network = conf.ensure("network");
    for (key, port) in [("service", 3000), ("fabric", 3001), ("heartbeat", 3002)] {
        let channel = network.ensure(key);
        if channel.get("port").or(channel.get("tls-port")).is_none() {
            findings.refuse(&channel.field, format!("has no port; add `port: {port}`, or a tls-port"));
        }
    }
    let mut taken = BTreeSet::from([STATUS_PORT]);
    for channel in network.children.iter().filter(|channel| Ports::CHANNELS.contains(&channel.key.as_str())) {
        for line in ["port", "tls-port"].into_iter().filter_map(|key| channel.line(key)) {
            match line.value.parse::<u16>().ok().filter(|port| *port >= 1024) {
                None => {
                    findings.refuse(&line.field, format!("{} is no port for the server; use 1024 to 65535", line.value))
                }
                Some(port) if !taken.insert(port) => {
                    findings.refuse(&line.field, format!("{port} is in use; choose another"))
                }
                Some(_) => {}
            }
        }
        match channel.line("tls-name") {
            Some(name) if network.all("tls").all(|tls| tls.name() != name.value) => {
                findings.refuse(&name.field, format!("{} is not in network.tls; add it there", name.value));
            }
            None if channel.line("tls-port").is_some() => {
                findings.refuse(&channel.field, "has a tls-port but no tls-name; name an entry of network.tls");
            }
            _ => {}
        }
    }
}

/// Adds what Holdfast decides. A manifest that went through Aerospike's operator holds its stand-ins for these.
pub fn complete(conf: &mut Section, name: &str, spec: &ClusterSpec, findings: &mut Findings) {
    let service = conf.ensure("service");
    own(service, "cluster-name", Some(name), name, findings);
    own(service, "node-id", Some(placeholder::NODE_ID), "ENV_NODE_ID", findings);

    let network = conf.ensure("network");
    let heartbeat = network.ensure("heartbeat");
    own(heartbeat, "mode", Some("mesh"), "mesh", findings);
    for key in ["mesh-seed-address-port", "tls-mesh-seed-address-port", "multicast-group"] {
        own(heartbeat, key, None, "", findings);
    }
    heartbeat.add(placeholder::SEEDS, "");
    if spec.pod_spec.host_network {
        // The node's other interfaces may not be reachable from the rest.
        for key in ["heartbeat", "fabric"] {
            let channel = network.ensure(key);
            for (port, address) in [("port", "address"), ("tls-port", "tls-address")] {
                if channel.get(port).is_some() && channel.get(address).is_none() {
                    channel.add(address, placeholder::POD_IP);
                }
            }
        }
    }

    let (policy, fabric) = (&spec.aerospike_network_policy, network.ensure("fabric"));
    for (port, address, kind, names) in [
        ("port", "address", policy.fabric, &policy.custom_fabric_network_names),
        ("tls-port", "tls-address", policy.tls_fabric, &policy.custom_tls_fabric_network_names),
    ] {
        if fabric.get(port).is_some() && kind == Some(AddressKind::CustomInterface) {
            names.iter().for_each(|name| fabric.add(address, placeholder::network(name)));
        }
    }

    let service = network.ensure("service");
    for advertised in Advertised::all(policy) {
        let Advertised { prefix, port, kind, networks } = advertised;
        let listening = service.get(&port.replace("service", "port")).map(String::from);
        let addresses = match (advertised.address_lookup(), kind) {
            _ if listening.is_none() => Vec::new(),
            (Some(lookup), _) => vec![lookup.placeholder()],
            (None, AddressKind::CustomInterface) => networks.iter().map(|name| placeholder::network(name)).collect(),
            (None, AddressKind::Pod) => vec![placeholder::POD_IP.into()],
            (None, _) => vec![placeholder::HOST_IP.into()],
        };
        let mapped = advertised.is_on_host() && spec.pod_spec.multi_pod_per_host;
        let number =
            listening.clone().map(|number| if mapped { Lookup::NodePort(port.into()).placeholder() } else { number });
        let key = format!("{prefix}-address");
        own(service, &key, None, &format!("<{key}>"), findings);
        addresses.iter().for_each(|address| service.add(&key, address));
        own(service, &format!("{prefix}-port"), number.as_deref(), &listening.unwrap_or_default(), findings);
    }
    if service.get("tls-port").is_some() {
        admit_agents(service, spec, findings);
    }
}

fn own(section: &mut Section, key: &str, value: Option<&str>, tolerated: &str, findings: &mut Findings) {
    for line in section.remove(key).into_iter().filter(|line| line.value != tolerated) {
        findings.refuse(line.field, "Holdfast sets this for each node; remove it");
    }
    if let Some(value) = value {
        section.add(key, value);
    }
}

fn admit_agents(service: &mut Section, spec: &ClusterSpec, findings: &mut Findings) {
    const KEY: &str = "tls-authenticate-client";
    let names: Vec<_> = service.lines.iter().filter(|line| line.key == KEY).map(|line| line.value.clone()).collect();
    let ours = spec.operator_client_cert.as_ref().map_or("", |cert| &cert.tls_client_name);
    if names.is_empty() {
        service.add(KEY, "any");
    } else if names.iter().any(|name| ["any", "false"].contains(&name.as_str())) {
        if names.len() > 1 {
            findings.refuse(format!("{}.{KEY}", service.field), "mixes any or false with names; give one or the other");
        }
    } else if ours.is_empty() || !ours.chars().all(|c| c.is_ascii_alphanumeric() || "-._*@".contains(c)) {
        let message = format!("the server admits only the names in {KEY}; give the one in the agents' certificate");
        findings.refuse("spec.operatorClientCert.tlsClientName", message);
    } else if names.iter().all(|name| name != ours) {
        service.add(KEY, ours);
    }
}

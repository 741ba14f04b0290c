//! Addresses and Services.

use std::net::IpAddr;

use holdfast_runtime::findings::Findings;
use kube::api::ObjectMeta;

use super::given;
use crate::address::{self, host_and_port};
use crate::api::ACCESS_LIST;
use crate::api::spec::{ConnectivitySpec, ServiceType};

/// The ranges that the internet does not route, from which clusters take their pods' addresses.
const PRIVATE: &str = "10.0.0.0/8,100.64.0.0/10,127.0.0.0/8,172.16.0.0/12,192.168.0.0/16,198.18.0.0/15,240.0.0.0/4";

pub fn access_list(metadata: &ObjectMeta, findings: &mut Findings) -> Vec<String> {
    let text = metadata.annotations.as_ref().and_then(|it| it.get(ACCESS_LIST)).map_or(PRIVATE, String::as_str);
    let networks: Vec<String> = text.split(',').map(|network| network.trim().into()).collect();
    let is_network = |network: &String| {
        let (address, bits) = network.split_once('/').unwrap_or((network, "32"));
        let most = address.parse::<IpAddr>().map(|address| if address.is_ipv4() { 32 } else { 128 });
        most.is_ok_and(|most| bits.parse::<u8>().is_ok_and(|bits| bits <= most))
    };
    if networks.len() > 50 || !networks.iter().all(is_network) {
        let message = format!("{text:?} is no list of networks; write up to 50, as in 10.0.0.0/8,192.0.2.7");
        findings.refuse(format!("metadata.annotations.{ACCESS_LIST}"), message);
    }
    networks
}

/// It can have no path or query, so the operator calls nothing there but Ops Manager's own routes.
pub fn url(text: &str, findings: &mut Findings) -> Option<String> {
    let url = text.trim_end_matches('/');
    let host = url.strip_prefix("https://").or(url.strip_prefix("http://")).and_then(host_and_port);
    let is_local = |host: &str| host.parse().map_or(host.eq_ignore_ascii_case("localhost"), address::is_local);
    // Not quoted, as it may hold a password.
    let message = match host {
        None => "is no plain address; write https://HOST or https://HOST:PORT, with no user, path or query",
        Some((host, _)) if is_local(host) => "is a loopback or link-local address; give Ops Manager's own address",
        Some(_) => return Some(url.into()),
    };
    findings.refuse("spec.opsManagerURL", message);
    None
}

pub fn connectivity(field: &str, spec: &Option<ConnectivitySpec>, findings: &mut Findings) -> Option<ConnectivitySpec> {
    let mut spec = spec.clone()?;
    let at = |key: &str| format!("{field}.{key}");
    if spec.type_.is_none() {
        findings.refuse(at("type"), "is required; use LoadBalancer, NodePort or ClusterIP");
    }
    spec.port = spec.port.filter(|port| *port != 0 && findings.port(&at("port"), *port).is_some());
    findings.annotations(&at("annotations"), &spec.annotations);
    let is_inner = spec.type_ == Some(ServiceType::ClusterIp);
    if is_inner {
        let policy = spec.external_traffic_policy.take();
        findings.ignore_if_set(at("externalTrafficPolicy"), &policy, "a ClusterIP Service has no external traffic");
        findings.ignore_if_set(at("port"), &spec.port.take(), "a ClusterIP Service has the application's own port");
    }
    if spec.type_ != Some(ServiceType::LoadBalancer) {
        findings.ignore_if_set(at("loadBalancerIP"), &spec.load_balancer_ip.take(), "the type is not LoadBalancer");
    }
    let cluster_ip = given(&spec.cluster_ip).filter(|address| !is_inner || *address != "None");
    for (key, address) in [("loadBalancerIP", given(&spec.load_balancer_ip)), ("clusterIP", cluster_ip)] {
        if let Some(address) = address.filter(|address| address.parse::<IpAddr>().is_err()) {
            findings
                .refuse(at(key), format!("{address:?} is no IP address; write one such as 192.0.2.7, or remove it"));
        }
    }
    Some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_url_has_no_user_path_or_query() {
        holdfast_test_support::fuzz_text(&["https://om.example.com:8443/", "http://[2001:db8::1]"], |text| {
            let Some(url) = url(text, &mut Findings::default()) else { return false };
            assert!(!url.split_once("://").unwrap().1.contains(['@', '/', '?', '#']));
            true
        });
    }
}

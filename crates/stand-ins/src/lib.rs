//! Servers that play the part of products which tests cannot have. Each is a binary in `src/bin`.

use std::net::IpAddr;

use ipnet::IpNet;

/// Whether an entry of an allowlist, a CIDR block or one address, has this address. `None` if it is neither.
pub fn network_contains(network: &str, address: IpAddr) -> Option<bool> {
    let network = network.parse().ok().or_else(|| network.parse::<IpAddr>().ok().map(IpNet::from))?;
    Some(network.contains(&address))
}

//! The pod's addresses on secondary networks, which a plugin such as Multus lists in an annotation.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result};
use holdfast_protocol::aerospike::{NETWORK_STATUS_ANNOTATION, placeholder};
use serde::Deserialize;

/// By the names that the configuration uses.
pub type Networks = BTreeMap<String, Vec<IpAddr>>;

#[derive(Deserialize)]
struct Attachment {
    name: String,
    #[serde(default)]
    ips: Vec<IpAddr>,
}

/// Those that `text` needs. `status` is the annotation, and `namespace` the pod's. Fails while one has no address.
pub fn resolve(text: &str, status: &str, namespace: &str) -> Result<Networks> {
    let resolve_one = |name: &str| {
        let attachments: Vec<Attachment> = match status.trim() {
            "" => Vec::new(),
            json => serde_json::from_str(json)
                .with_context(|| format!("the annotation {NETWORK_STATUS_ANNOTATION} cannot be read"))?,
        };
        let full = |name: &str| if name.contains('/') { name.to_owned() } else { format!("{namespace}/{name}") };
        let addresses: Vec<_> =
            attachments.into_iter().filter(|it| full(&it.name) == full(name)).flat_map(|it| it.ips).collect();
        anyhow::ensure!(
            !addresses.is_empty(),
            "the annotation {NETWORK_STATUS_ANNOTATION} has no address for the network {name}; check the network plugin \
             and the network's address management"
        );
        Ok((name.to_owned(), addresses))
    };
    text.lines().filter_map(|line| Some(split(line)?.1)).map(resolve_one).collect()
}

pub fn expand(text: &str, networks: &Networks) -> String {
    let mut expanded = String::new();
    for line in text.lines() {
        match split(line).and_then(|(key, name)| Some((key, networks.get(name)?))) {
            Some((key, addresses)) => expanded.extend(addresses.iter().map(|address| format!("{key} {address}\n"))),
            None => expanded.extend([line, "\n"]),
        }
    }
    expanded
}

/// A line's key, and the network that is its value.
fn split(line: &str) -> Option<(&str, &str)> {
    let (key, word) = line.rsplit_once(' ')?;
    Some((key, placeholder::network_name(word)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "  access-address {{network:fast}}\n  address {{network:infra/slow}}\n  port {{a-node-port}}\n";
    const STATUS: &str = r#"[{"name": "pods", "ips": ["10.0.0.1"], "default": true}, {"name": "other/fast", "ips": ["10.9.9.9"]},
        {"name": "shop/fast", "ips": ["192.0.2.1", "2001:db8::1"]}, {"name": "infra/slow", "ips": ["192.0.2.2"]}]"#;

    #[test]
    fn a_network_becomes_a_line_for_each_of_its_addresses() {
        let want =
            "  access-address 192.0.2.1\n  access-address 2001:db8::1\n  address 192.0.2.2\n  port {{a-node-port}}\n";
        assert_eq!(expand(TEXT, &resolve(TEXT, STATUS, "shop").unwrap()), want);
    }

    #[test]
    fn a_network_with_no_address_is_waited_for() {
        for (status, cause) in [
            ("", "no address for the network fast"),
            (r#"[{"name": "shop/fast"}]"#, "no address for the network fast"),
            (r#"[{"name": "shop/fast", "ips": ["1 }"]}]"#, "cannot be read"),
        ] {
            let error = resolve(TEXT, status, "shop").unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        assert!(resolve("port 1\n", "not JSON", "shop").unwrap().is_empty());
    }

    #[test]
    fn a_fuzzed_status_is_refused_or_leaves_no_network_unfilled() {
        holdfast_test_support::fuzz_text(&[STATUS], |status| {
            resolve(TEXT, status, "shop")
                .inspect(|networks| assert!(!expand(TEXT, networks).contains("network:")))
                .is_ok()
        });
    }
}

//! The other names by which clients outside the cluster know the members.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_subdomain;

use crate::model::MemberOptions;
use crate::validate::fits;

const MAX_KIB: usize = 64;

type Horizons = BTreeMap<String, String>;

/// Adds the members' horizons to their `options`, and returns the arbiters'.
pub fn read(
    field: &str,
    given: &[Horizons],
    has_tls: bool,
    (members, arbiters): (u32, u32),
    options: &mut Vec<MemberOptions>,
    findings: &mut Findings,
) -> Vec<Horizons> {
    let (members, all) = (members as usize, (members + arbiters) as usize);
    if given.iter().all(Horizons::is_empty) || !fits(field, &given, MAX_KIB, findings) {
        return Vec::new();
    }
    if !has_tls {
        findings.refuse(field, "the server tells horizons apart by the name in the TLS handshake; turn TLS on");
    }
    if given.len() < all {
        let arbiters = if arbiters > 0 { ", arbiters included" } else { "" };
        let cause = format!("has {} entries for {all} members{arbiters}", given.len());
        findings.refuse(field, format!("{cause}; give each member one, in the order of their pods"));
        return Vec::new();
    }
    if given.len() > all {
        findings.ignore(format!("{field}[{all}]"), format!("only the first {all} entries have a member"));
    }
    let mut addresses = BTreeSet::new();
    for (index, horizons) in given[..all].iter().enumerate() {
        check(&format!("{field}[{index}]"), horizons, &given[0], &mut addresses, findings);
    }
    options.resize_with(members, MemberOptions::default);
    options.iter_mut().zip(given).for_each(|(options, horizons)| options.horizons.clone_from(horizons));
    given[members..all].to_vec()
}

fn check(
    field: &str,
    horizons: &Horizons,
    first: &Horizons,
    addresses: &mut BTreeSet<String>,
    findings: &mut Findings,
) {
    if !horizons.keys().eq(first.keys()) {
        let (own, first): (Vec<_>, Vec<_>) = (horizons.keys().collect(), first.keys().collect());
        findings.refuse(field, format!("has the horizons {own:?}, and the first entry {first:?}; give all the same"));
    }
    let mut hosts = BTreeSet::new();
    for (name, address) in horizons {
        let address = address.to_ascii_lowercase();
        let (host, port) = address.rsplit_once(':').unwrap_or((&address, "27017"));
        let is_name = is_dns_subdomain(host) && host.parse::<Ipv4Addr>().is_err();
        let message = if name.is_empty() || name == "__default" || name.contains(char::is_control) {
            format!("{name:?} cannot name a horizon; use a word such as external")
        } else if !is_name || !matches!(port.parse::<u16>(), Ok(1..)) {
            format!("{address:?} is no DNS name and port; write one such as db-0.example.com:27017")
        } else if !hosts.insert(host.to_owned()) {
            format!("{host} is in two horizons of this member, which only the name tells apart; use another")
        } else if !addresses.insert(format!("{host}:{port}")) {
            format!("{address} is another member's too; give each member its own name or port")
        } else {
            continue;
        };
        findings.refuse(format!("{field}.{name}"), message);
    }
}

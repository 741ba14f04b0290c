//! The members' certificate, and the stages by which a running set takes up TLS.

use holdfast_members::Refusal;
use holdfast_members::certificates::{Provided, provided};
use holdfast_protocol::mongodb::{Bundle, TlsMode};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::place::Place;
use crate::model::{KeyRef, ReplicaSet, Tls};

/// `authority` is the content of the CA's key, if it exists.
pub fn members_files(
    wanted: &ReplicaSet,
    tls: &Tls,
    places: &[Place],
    previous: &Bundle,
    secret: Option<&Secret>,
    authority: Option<&[u8]>,
    now: Timestamp,
) -> Result<Provided, Refusal> {
    let Some(authority) = authority else {
        let (KeyRef { field, name, key }, kind) =
            (&tls.authority, if tls.authority_in_secret { "Secret" } else { "ConfigMap" });
        let message =
            format!("{field}: there is no {kind} {name} with the key {key}; create it with the CA's certificate");
        return Err(Refusal::waiting("CertificatePending", message));
    };
    let hosts = places.iter().flat_map(|Place { set, identity, .. }| {
        (0..set.replicas(wanted)).filter_map(|ordinal| set.host(wanted, identity.key.namespace(), ordinal))
    });
    let hosts: Vec<_> = hosts.collect();
    // Members that are leaving load it too, and the others copy from them until they have left.
    let leavers = places.iter().filter(|place| !place.children.pods.is_empty()).flat_map(|Place { set, .. }| {
        set.listed_in(previous).filter(|(ordinal, member)| member.wanted && *ordinal >= set.replicas(wanted))
    });
    let leavers = leavers.filter_map(|(_, member)| Some(member.host.rsplit_once(':')?.0));
    let hosts: Vec<_> = hosts.iter().map(String::as_str).chain(leavers).collect();
    files(&format!("{}.security.tls", wanted.flavour.field()), &tls.secret, secret, Some(authority), &hosts, now)
}

pub fn files(
    field: &str,
    name: &str,
    secret: Option<&Secret>,
    authority: Option<&[u8]>,
    hosts: &[&str],
    now: Timestamp,
) -> Result<Provided, Refusal> {
    let Some(secret) = secret else {
        let message = format!("{field}: Secret {name} does not exist; create it with the keys tls.crt and tls.key");
        return Err(Refusal::waiting("CertificatePending", message));
    };
    provided(secret, authority, hosts, now).map_err(|cause| {
        Refusal::new("InvalidCertificate", format!("{field}: Secret {name} cannot be used: {cause}; issue it again"))
    })
}

pub fn goal(tls: &Tls) -> TlsMode {
    if tls.optional { TlsMode::Prefer } else { TlsMode::Require }
}

/// Members must all take TLS before any dials with it, and all dial with it before any demands it.
///
/// `plain` says that some member runs without TLS or could come back so, and `applied` that all have `current`.
pub fn next_mode(current: Option<TlsMode>, goal: TlsMode, plain: bool, applied: bool) -> TlsMode {
    match current {
        _ if plain => TlsMode::Allow,
        Some(current) if current < goal && !applied => current,
        Some(TlsMode::Allow) => TlsMode::Prefer,
        _ => goal,
    }
}

#[cfg(test)]
mod tests {
    use TlsMode::*;

    use super::*;

    #[test]
    fn no_stage_is_skipped_on_a_running_set() {
        for (current, goal, plain, applied, want) in [
            (None, Require, false, false, Require),
            (None, Require, true, true, Allow),
            (Some(Allow), Require, false, false, Allow),
            (Some(Allow), Require, false, true, Prefer),
            (Some(Prefer), Require, false, false, Prefer),
            (Some(Prefer), Require, false, true, Require),
            (Some(Require), Prefer, false, false, Prefer),
        ] {
            assert_eq!(next_mode(current, goal, plain, applied), want, "{current:?} to {goal:?}");
        }
    }
}

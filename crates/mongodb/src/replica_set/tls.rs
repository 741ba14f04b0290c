//! The members' certificate, and the stages by which a running set turns TLS on.

use holdfast_protocol::TlsFiles;
use holdfast_protocol::mongodb::{Bundle, TlsMode};
use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::tls::{Provided, provided};
use holdfast_reconciler::{Attempt, Inputs, Issue, Reason};

use super::set::SetState;
use crate::model::{KeyRef, ReplicaSet, Tls};

/// The members' certificate, checked against every host that will load it.
pub fn member_files(
    inputs: &Inputs,
    model: &ReplicaSet,
    tls: &Tls,
    sets: &[SetState],
    previous: &Bundle,
) -> Attempt<Provided> {
    let ca = ca(inputs, tls)?;
    let hosts = sets.iter().flat_map(|SetState { layout, identity, .. }| {
        (0..layout.replicas(model)).filter_map(|ordinal| layout.host(model, identity.key.namespace(), ordinal))
    });
    let hosts: Vec<_> = hosts.collect();
    // Members that are leaving load it too, and the others copy from them until they have left.
    let leavers = sets.iter().filter(|set| !set.children.pods.is_empty()).flat_map(|SetState { layout, .. }| {
        layout.listed_in(previous).filter(|(ordinal, member)| member.wanted && *ordinal >= layout.replicas(model))
    });
    let leavers = leavers.filter_map(|(_, member)| Some(member.host.rsplit_once(':')?.0));
    let hosts: Vec<_> = hosts.iter().map(String::as_str).chain(leavers).collect();
    files(inputs, &format!("{}.security.tls", model.kind.field()), &tls.secret, Some(ca), &hosts)
}

fn ca<'a>(inputs: &'a Inputs, tls: &Tls) -> Attempt<&'a [u8]> {
    let KeyRef { field, name, key } = &tls.ca;
    let (kind, ca) = if tls.ca_in_secret {
        ("Secret", inputs.secret(name)?.and_then(|secret| value_of(secret, key)))
    } else {
        ("ConfigMap", inputs.config_map(name)?.and_then(|found| Some(found.data.as_ref()?.get(key)?.as_bytes())))
    };
    ca.ok_or_else(|| {
        let message =
            format!("{field}: there is no {kind} {name} with the key {key}; create it with the CA's certificate");
        Issue::waiting(Reason::CertificatePending, message).into()
    })
}

pub fn files(inputs: &Inputs, field: &str, name: &str, ca: Option<&[u8]>, hosts: &[&str]) -> Attempt<Provided> {
    let Some(secret) = inputs.secret(name)? else {
        let message = format!("{field}: Secret {name} does not exist; create it with the keys tls.crt and tls.key");
        return Err(Issue::waiting(Reason::CertificatePending, message).into());
    };
    provided(secret, ca, hosts, inputs.now).map_err(|cause| {
        let message = format!("{field}: Secret {name} cannot be used: {cause}; issue it again");
        Issue::new(Reason::InvalidCertificate, message).into()
    })
}

/// The members' files, once every member accepts TLS and so clients may use it.
pub fn in_force(bundle: &Bundle) -> Option<&TlsFiles> {
    bundle.tls.as_ref().filter(|_| bundle.tls_mode > TlsMode::Allow)
}

pub fn goal(tls: &Tls) -> TlsMode {
    if tls.optional { TlsMode::Prefer } else { TlsMode::Require }
}

/// Members must all accept TLS before any dials with it, and all dial with it before any demands it.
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

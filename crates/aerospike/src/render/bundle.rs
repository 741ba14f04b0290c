//! What the agents are told. Where the manifest is refused, the previous bundle's part stays.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdfast_members::secrets::{random_text, value_of};
use holdfast_members::{Identity, Member as Observation, Observed, Refusal};
use holdfast_protocol::aerospike::{Access, Bundle, CustomRole, Member, User, placeholder};
use holdfast_protocol::{Sensitive, TlsFiles, VERSION};
use k8s_openapi::api::core::v1::Secret;

use super::{Racks, configs};
use crate::api::spec::{AccessControl, SecretCerts};
use crate::validate::{Cluster, Source, is_blocked, node_id};

/// The server's limit.
const MAX_PASSWORD_BYTES: usize = 63;

/// The Secrets that a manifest names, where they exist.
pub type Found = BTreeMap<String, Arc<Secret>>;

/// What the bundle takes from Secrets.
#[derive(Default)]
pub struct Credentials {
    access: Option<Access>,
    client_tls: Option<TlsFiles>,
}

/// Each Secret that must exist, with a field that names it.
pub fn secret_names(cluster: &Cluster) -> BTreeMap<&str, &str> {
    let mut names = BTreeMap::new();
    for volume in cluster.racks.iter().flat_map(|rack| &rack.volumes) {
        let Source::Pod(source) = &volume.source else { continue };
        let required = source.secret.as_ref().filter(|secret| secret.optional != Some(true));
        names.extend(
            required.and_then(|secret| secret.secret_name.as_deref()).map(|name| (name, volume.field.as_str())),
        );
    }
    let users = cluster.spec.aerospike_access_control.iter().flat_map(|access| &access.users);
    names.extend(users.map(|user| (user.secret_name.as_str(), "spec.aerospikeAccessControl.users")));
    if let Some(source) = certificates(cluster) {
        let authorities = source.ca_certs_source.iter().map(|it| &it.secret_name);
        names.extend(authorities.chain([&source.secret_name]).map(|name| (name.as_str(), "spec.operatorClientCert")));
    }
    names.remove("");
    names
}

fn certificates(cluster: &Cluster) -> Option<&SecretCerts> {
    cluster.spec.operator_client_cert.as_ref()?.secret_cert_source.as_ref()
}

pub fn credentials(cluster: &Cluster, found: &Found) -> Result<Credentials, Refusal> {
    if let Some((name, field)) = secret_names(cluster).into_iter().find(|(name, _)| !found.contains_key(*name)) {
        return Err(Refusal::waiting("SecretMissing", format!("{field}: Secret {name} does not exist; create it")));
    }
    Ok(Credentials {
        access: cluster.spec.aerospike_access_control.as_ref().map(|given| access(given, found)).transpose()?,
        client_tls: certificates(cluster).map(|source| client_tls(source, found)).transpose()?,
    })
}

fn text<'a>(found: &'a Found, field: &str, secret: &str, key: &str) -> Result<&'a str, Refusal> {
    let value = found.get(secret).and_then(|secret| str::from_utf8(value_of(secret, key)?).ok());
    let missing =
        || Refusal::new("InvalidSecret", format!("{field}: Secret {secret} has no text under the key {key}; add it"));
    value.filter(|value| !value.is_empty()).ok_or_else(missing)
}

fn access(given: &AccessControl, found: &Found) -> Result<Access, Refusal> {
    let mut users = Vec::new();
    for (index, user) in given.users.iter().enumerate() {
        let (field, secret) = (format!("spec.aerospikeAccessControl.users[{index}].secretName"), &user.secret_name);
        let password = (!secret.is_empty()).then(|| text(found, &field, secret, "password")).transpose()?;
        if password.is_some_and(|it| it.len() > MAX_PASSWORD_BYTES || it.contains(char::is_control)) {
            let rule = format!("use up to {MAX_PASSWORD_BYTES} bytes, with no newline");
            return Err(Refusal::new(
                "InvalidSecret",
                format!("{field}: the password in Secret {secret} cannot be used; {rule}"),
            ));
        }
        users.push(User { name: user.name.clone(), password: password.map(Sensitive::new), roles: user.roles.clone() });
    }
    let roles = given.roles.iter().map(|role| CustomRole {
        name: role.name.clone(),
        privileges: role.privileges.clone(),
        allowlist: role.whitelist.clone(),
        read_quota: role.read_quota,
        write_quota: role.write_quota,
    });
    Ok(Access { users, roles: roles.collect(), ..Access::default() })
}

fn client_tls(source: &SecretCerts, found: &Found) -> Result<TlsFiles, Refusal> {
    const FIELD: &str = "spec.operatorClientCert.secretCertSource";
    let file = |key: &str| if key.is_empty() { Ok("") } else { text(found, FIELD, &source.secret_name, key) };
    let mut ca = file(&source.ca_certs_filename)?.to_owned();
    if let Some(secret) = source.ca_certs_source.as_ref().map(|it| &it.secret_name) {
        for key in found.get(secret).into_iter().flat_map(|secret| secret.data.iter().flat_map(BTreeMap::keys)) {
            ca += &format!("{}\n", text(found, FIELD, secret, key)?);
        }
    }
    let key = Sensitive::new(file(&source.client_key_filename)?);
    Ok(TlsFiles { certificate: file(&source.client_cert_filename)?.into(), key, ca })
}

/// Its digest is left blank, and its members keep the addresses that they had.
pub fn assemble(
    identity: &Identity,
    previous: Option<&Bundle>,
    accepted: Option<(&Cluster, Credentials)>,
    racks: &Racks,
    observed: &Observed,
    leaving: &BTreeSet<String>,
) -> Bundle {
    let mut bundle = Bundle { version: VERSION, ..previous.cloned().unwrap_or_default() };
    // A server that refused its assigned configuration still runs the one that it reports.
    let reports = || racks.values().flat_map(|children| &children.pods).flat_map(|pod| &pod.report);
    bundle
        .configs
        .retain(|revision, _| observed.configs_in_use.contains(revision) || reports().any(|it| it.config == *revision));
    let cluster = accepted.as_ref().map(|(cluster, _)| *cluster);
    let member = |seen: &Observation| {
        let rack = racks.keys().nth(seen.id.group.group.into()).copied().unwrap_or_default();
        let known = previous.and_then(|previous| previous.members.iter().find(|member| member.pod == seen.name));
        let known = known.cloned().unwrap_or_default();
        let node_id = node_id(rack, seen.id.ordinal);
        let wanted = cluster.and_then(|cluster| Some((cluster, cluster.racks.iter().find(|it| it.id == rack)?)));
        Member {
            pod: seen.name.clone(),
            host: format!("{}.{}.{}.svc", seen.name, identity.name(), identity.key.namespace()),
            off_roster: wanted
                .map_or(known.off_roster, |(cluster, rack)| rack.off_roster || is_blocked(&cluster.spec, &node_id)),
            leaving: leaving.contains(&seen.name),
            node_id,
            ..known
        }
    };
    // No pod is ready until every listed node has joined, so a newcomer that may never be scheduled is left out.
    let is_expected = |seen: &&Observation| {
        let listed = previous.filter(|_| observed.proved).map(|previous| &previous.members);
        seen.has_started() || listed.is_none_or(|listed| listed.iter().any(|member| member.pod == seen.name))
    };
    bundle.members = observed.members.iter().filter(is_expected).map(member).collect();
    if let Some((cluster, Credentials { access, client_tls })) = accepted {
        for (revision, config) in configs(cluster) {
            bundle.configs.entry(revision).or_insert(config);
        }
        let done = observed.members.iter().filter_map(Observation::report).any(|report| {
            report.node.as_ref().is_some_and(|node| node.coordinator)
                && report.bundle == bundle.digest
                && report.problem.is_none()
        });
        bundle.access = access.map(|access| succeed(bundle.access.take(), access, done));
        bundle.client_tls = client_tls;
    }
    bundle
}

/// What the manifest no longer has is listed until the cluster has dropped it, which `done` says.
fn succeed(old: Option<Access>, new: Access, done: bool) -> Access {
    let Some(old) = old else { return Access { agent_password: random_text(43), ..new } };
    let dropped = |pending: Vec<String>, before: Vec<&String>, now: BTreeSet<&String>| {
        let names = pending.into_iter().filter(|_| !done).chain(before.into_iter().cloned());
        names.filter(|name| !now.contains(name)).collect::<BTreeSet<_>>().into_iter().collect()
    };
    Access {
        agent_password: old.agent_password,
        dropped_users: dropped(
            old.dropped_users,
            old.users.iter().map(|it| &it.name).collect(),
            new.users.iter().map(|it| &it.name).collect(),
        ),
        dropped_roles: dropped(
            old.dropped_roles,
            old.roles.iter().map(|it| &it.name).collect(),
            new.roles.iter().map(|it| &it.name).collect(),
        ),
        ..new
    }
}

/// The names of the placeholders that the operator must fill for this member.
pub fn asked_values<'a>(bundle: &'a Bundle, member: &Observation) -> BTreeSet<&'a str> {
    let assigned = member.pod.as_ref().map(|pod| &pod.revision.config);
    let revisions = assigned.into_iter().chain(member.report().map(|report| &report.config));
    let words = revisions.filter_map(|revision| bundle.configs.get(revision)).flat_map(|it| it.text.split_whitespace());
    let agents = [placeholder::NODE_ID, placeholder::POD_IP, placeholder::HOST_IP, placeholder::SEEDS];
    words.filter(|word| !agents.contains(word)).filter_map(|word| word.strip_prefix("{{")?.strip_suffix("}}")).collect()
}

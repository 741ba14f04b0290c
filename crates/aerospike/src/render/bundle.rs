//! What the agents are told. Where the manifest is refused, the previous bundle's part stays.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::aerospike::{Access, Bundle, CustomRole, Member, User};
use holdfast_protocol::{Sensitive, TlsFiles, VERSION};
use holdfast_reconciler::secrets::{random_text, value_of};
use holdfast_reconciler::{Attempt, Identity, Inputs, Issue, Member as ObservedMember, Observed, Reason};
use k8s_openapi::api::core::v1::Secret;

use super::config::{configs, fixed_without_factors};
use crate::api::spec::{AccessControl, SecretCerts};
use crate::names::set_name;
use crate::node_id;
use crate::racks::{Racks, running_revisions};
use crate::validate::{Cluster, Edition, is_blocked};

/// The server's limit.
const MAX_PASSWORD_BYTES: usize = 63;

/// The Secrets that a manifest names, by name.
type Secrets<'a> = BTreeMap<&'a str, &'a Secret>;

/// What the bundle takes from Secrets.
#[derive(Default)]
pub struct Credentials {
    access: Option<Access>,
    client_tls: Option<TlsFiles>,
}

/// What other parts of the rendering have decided for the bundle.
#[derive(Default)]
pub struct Decisions {
    /// The pods that are to hand over their records.
    pub leaving: BTreeSet<String>,
    pub replication_factors: BTreeMap<String, u32>,
    pub node_letters: BTreeMap<String, char>,
}

pub fn credentials(cluster: &Cluster, inputs: &Inputs) -> Attempt<Credentials> {
    let found = &mut Secrets::new();
    for (name, field) in cluster.secrets() {
        let missing =
            || Issue::waiting(Reason::SecretMissing, format!("{field}: Secret {name} does not exist; create it"));
        found.insert(name, inputs.secret(name)?.ok_or_else(missing)?);
    }
    Ok(Credentials {
        access: cluster
            .spec
            .aerospike_access_control
            .as_ref()
            .map(|given| access(cluster, given, found))
            .transpose()?,
        client_tls: cluster.client_certificates().map(|source| client_tls(source, found)).transpose()?,
    })
}

fn text<'a>(found: &Secrets<'a>, field: &str, secret: &str, key: &str) -> Result<&'a str, Issue> {
    let value = found.get(secret).and_then(|secret| str::from_utf8(value_of(secret, key)?).ok());
    let missing = || {
        Issue::new(Reason::InvalidSecret, format!("{field}: Secret {secret} has no text under the key {key}; add it"))
    };
    value.filter(|value| !value.is_empty()).ok_or_else(missing)
}

fn access(cluster: &Cluster, given: &AccessControl, found: &Secrets) -> Result<Access, Issue> {
    let mut users = Vec::new();
    for (index, user) in given.users.iter().enumerate() {
        let (field, secret) = (format!("spec.aerospikeAccessControl.users[{index}].secretName"), &user.secret_name);
        let password = (!secret.is_empty()).then(|| text(found, &field, secret, "password")).transpose()?;
        if password.is_some_and(|it| it.len() > MAX_PASSWORD_BYTES || it.contains(char::is_control)) {
            let rule = format!("use up to {MAX_PASSWORD_BYTES} bytes, with no newline");
            return Err(Issue::new(
                Reason::InvalidSecret,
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
    let certificates_only = cluster.image.edition == Edition::Federal;
    Ok(Access { users, roles: roles.collect(), certificates_only, ..Access::default() })
}

fn client_tls(source: &SecretCerts, found: &Secrets) -> Result<TlsFiles, Issue> {
    const FIELD: &str = "spec.operatorClientCert.secretCertSource";
    let file = |key: &str| if key.is_empty() { Ok("") } else { text(found, FIELD, &source.secret_name, key) };
    let mut ca = file(&source.ca_certs_filename)?.to_owned();
    if let Some(secret) = source.ca_certs_source.as_ref().map(|it| &it.secret_name) {
        for key in found.get(secret.as_str()).into_iter().flat_map(|secret| secret.data.iter().flat_map(BTreeMap::keys))
        {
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
    Decisions { leaving, replication_factors, node_letters }: Decisions,
) -> Bundle {
    let mut bundle =
        Bundle { version: VERSION, replication_factors, node_letters, ..previous.cloned().unwrap_or_default() };
    // A server that refused its assigned configuration still runs the one that it reports.
    let running = running_revisions(racks);
    bundle.configs.retain(|revision, _| observed.configs_in_use.contains(revision) || running.contains(&**revision));
    // An earlier release stored none.
    for config in bundle.configs.values_mut().filter(|config| config.fixed_without_factors.is_empty()) {
        config.fixed_without_factors = fixed_without_factors(&config.text);
    }
    let cluster = accepted.as_ref().map(|(cluster, _)| *cluster);
    let member = |seen: &ObservedMember| {
        let rack = racks.keys().nth(seen.id.group.group.into()).cloned().unwrap_or_default();
        let known = previous.and_then(|previous| previous.members.iter().find(|member| member.pod == seen.name));
        let known = known.cloned().unwrap_or_default();
        let letter = bundle.node_letters.get(&set_name(identity.name(), &rack)).copied().unwrap_or(node_id::PLAIN);
        let node_id = node_id::format(rack.id, letter, seen.id.ordinal);
        let wanted = cluster.and_then(|cluster| Some((cluster, cluster.rack(&rack)?)));
        Member {
            pod: seen.name.clone(),
            host: format!("{}.{}.{}.svc", seen.name, identity.name(), identity.key.namespace()),
            off_roster: wanted
                .map_or(known.off_roster, |(cluster, rack)| rack.off_roster || is_blocked(&cluster.spec, &node_id)),
            leaving: leaving.contains(&seen.name),
            ignored: seen.ignored,
            node_id,
            ..known
        }
    };
    // No pod is ready until every listed node has joined, so a newcomer that may never be scheduled is left out.
    // So is any while a factor changes: it could start on the old one, unknown to the agent that sets the new.
    let is_changing =
        observed.members.iter().filter_map(ObservedMember::node).any(|it| it.lacks_factor(&bundle.replication_factors));
    let is_expected = |seen: &&ObservedMember| {
        let listed = previous.filter(|_| observed.proved).map(|previous| &previous.members);
        seen.has_started() && !is_changing
            || listed.is_none_or(|listed| listed.iter().any(|member| member.pod == seen.name))
    };
    bundle.members = observed.members.iter().filter(is_expected).map(member).collect();
    if let Some((cluster, Credentials { access, client_tls })) = accepted {
        for (revision, config) in configs(cluster) {
            bundle.configs.entry(revision).or_insert(config);
        }
        let done = observed.members.iter().filter_map(ObservedMember::report).any(|report| {
            report.node.as_ref().is_some_and(|node| node.coordinator)
                && report.bundle == bundle.digest
                && report.problem.is_none()
        });
        bundle.access = access.map(|access| next_access(bundle.access.take(), access, done));
        bundle.client_tls = client_tls;
    }
    bundle
}

/// What the manifest no longer has is listed until the cluster has dropped it, which `done` says.
fn next_access(old: Option<Access>, new: Access, done: bool) -> Access {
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

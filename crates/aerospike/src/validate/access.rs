//! Users, roles, and the certificate that the agents show.

use std::collections::BTreeSet;
use std::net::IpAddr;

use holdfast_protocol::aerospike::{AGENT_USER, PRIVILEGES, is_scoped};
use holdfast_runtime::findings::Findings;
use serde_json::json;

use super::Rack;
use crate::api::spec::{AccessControl, AuthMode, ClientCert, ClusterSpec, RoleSpec, UserSpec};

const FIELD: &str = "spec.aerospikeAccessControl";
const MAX_NAME_BYTES: usize = 63;
/// The admin protocol counts a user's roles and a role's privileges in one byte.
const MAX_LISTED: usize = 255;
/// The Secret that takes them to the agents holds no more.
const MAX_BYTES: usize = 1 << 20;

pub fn check(spec: &ClusterSpec, namespace: Option<&str>, racks: &[Rack], findings: &mut Findings) {
    match (racks[0].conf.child("security"), &spec.aerospike_access_control) {
        (Some(security), Some(access)) => check_access(access, security.is_on("enable-quotas"), racks, findings),
        (Some(_), None) => findings.refuse(FIELD, "is required when security is on; add the user admin"),
        (None, Some(_)) => {
            let message = "has no effect while security is off; add `security: {}` to spec.aerospikeConfig, which needs Enterprise Edition";
            findings.refuse(FIELD, message);
        }
        (None, None) => {}
    }
    if let Some(cert) = &spec.operator_client_cert {
        check_cert(cert, namespace, findings);
    }
}

/// Federal Edition accepts no password, from users or from the agents.
pub fn check_federal(spec: &ClusterSpec, rack: &Rack, findings: &mut Findings) {
    const WHY: &str = "Federal Edition accepts no password";
    let Some(access) = &spec.aerospike_access_control else { return };
    for (index, _) in access.users.iter().enumerate().filter(|(_, user)| user.auth_mode != Some(AuthMode::PkiOnly)) {
        findings.refuse(format!("{FIELD}.users[{index}].authMode"), format!("{WHY}; use PKIOnly, with no secretName"));
    }
    let service = rack.conf.child("network").and_then(|network| network.child("service"));
    if !service.is_some_and(|it| it.get("tls-port").is_some() && it.get("tls-authenticate-client") != Some("false")) {
        let message = format!("{WHY}; add a tls-port, with a tls-authenticate-client other than false");
        findings.refuse("spec.aerospikeConfig.network.service", message);
    }
    let source = spec.operator_client_cert.as_ref().and_then(|cert| cert.secret_cert_source.as_ref());
    if source.is_none_or(|source| source.client_cert_filename.is_empty()) {
        let message = format!("{WHY}; give a client certificate with the common name admin");
        findings.refuse("spec.operatorClientCert.secretCertSource.clientCertFilename", message);
    }
}

fn check_access(access: &AccessControl, quotas: bool, racks: &[Rack], findings: &mut Findings) {
    let users = access.users.iter().map(|user| json!({"name": user.name, "roles": user.roles}));
    let roles = access.roles.iter().map(|role| json!([role.name, role.privileges, role.whitelist]));
    if users.chain(roles).map(|entry| entry.to_string().len()).sum::<usize>() > MAX_BYTES {
        return findings.refuse(FIELD, "takes more than the 1 MiB of the agents' Secret; remove users or roles");
    }
    findings.ignore_if_set(format!("{FIELD}.adminPolicy"), &access.admin_policy, "the agents' timeouts are fixed");
    let mut roles: BTreeSet<&str> = PRIVILEGES.iter().map(|(name, _)| *name).collect();
    for (index, role) in access.roles.iter().enumerate() {
        let field = format!("{FIELD}.roles[{index}]");
        check_name(&field, &role.name, &mut roles, findings);
        check_role(&field, role, quotas, racks, findings);
    }
    let mut users = BTreeSet::from([AGENT_USER]);
    for (index, user) in access.users.iter().enumerate() {
        let field = format!("{FIELD}.users[{index}]");
        check_name(&field, &user.name, &mut users, findings);
        check_user(&field, user, &roles, findings);
    }
    let is_admin = |user: &UserSpec| {
        user.name == "admin" && ["sys-admin", "user-admin"].iter().all(|role| user.roles.iter().any(|has| has == role))
    };
    if !access.users.iter().any(is_admin) {
        let message =
            "the server's own admin would keep its well-known password; list admin, with sys-admin and user-admin";
        findings.refuse(format!("{FIELD}.users"), message);
    }
}

fn check_name<'a>(field: &str, name: &'a str, taken: &mut BTreeSet<&'a str>, findings: &mut Findings) {
    let field = format!("{field}.name");
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(|c: char| ":;".contains(c) || c.is_control()) {
        findings.refuse(field, format!("{name:?} is no name; use 1 to {MAX_NAME_BYTES} bytes, with no ':' or ';'"));
    } else if !taken.insert(name) {
        findings.refuse(field, format!("{name} is predefined or listed already; choose another name"));
    }
}

fn check_user(field: &str, user: &UserSpec, roles: &BTreeSet<&str>, findings: &mut Findings) {
    let secret = format!("{field}.secretName");
    match (user.auth_mode == Some(AuthMode::PkiOnly), user.secret_name.is_empty()) {
        (true, false) => findings.refuse(secret, "a PKIOnly user has no password; remove this"),
        (false, true) => findings.refuse(secret, "is required; name a Secret with the key password"),
        (false, false) => findings.object_name(&secret, &user.secret_name),
        (true, true) => {}
    }
    if user.roles.len() > MAX_LISTED {
        findings.refuse(format!("{field}.roles"), format!("has too many; use up to {MAX_LISTED}"));
    }
    for (index, role) in user.roles.iter().enumerate().filter(|(_, role)| !roles.contains(role.as_str())) {
        findings
            .refuse(format!("{field}.roles[{index}]"), format!("there is no role {role:?}; add it to {FIELD}.roles"));
    }
}

fn check_role(field: &str, role: &RoleSpec, quotas: bool, racks: &[Rack], findings: &mut Findings) {
    if !(1..=MAX_LISTED).contains(&role.privileges.len()) {
        findings
            .refuse(format!("{field}.privileges"), format!("must have 1 to {MAX_LISTED} entries, such as read.test"));
    }
    for (index, privilege) in role.privileges.iter().enumerate() {
        let mut parts = privilege.splitn(3, '.');
        let (name, namespace, set) = (parts.next().unwrap_or_default(), parts.next(), parts.next());
        let exists = |name: &str| racks.iter().flat_map(Rack::namespaces).any(|it| it.0.name() == name);
        let message = match (PRIVILEGES.iter().find(|(known, _)| *known == name), namespace) {
            (None, _) => format!("{name:?} is unknown; use one of {}", PRIVILEGES.map(|(name, _)| name).join(", ")),
            (Some((_, code)), Some(_)) if !is_scoped(*code) => {
                format!("{name} covers the whole cluster; remove the scope")
            }
            (_, Some(namespace)) if !exists(namespace) => {
                format!("there is no namespace {namespace:?}; correct the name")
            }
            _ if set.is_some_and(|set| set.is_empty() || set.len() > MAX_NAME_BYTES) => {
                format!("names no set; use 1 to {MAX_NAME_BYTES} bytes")
            }
            _ => continue,
        };
        findings.refuse(format!("{field}.privileges[{index}]"), message);
    }
    for (index, range) in role.whitelist.iter().enumerate().filter(|(_, range)| !is_range(range)) {
        findings.refuse(
            format!("{field}.whitelist[{index}]"),
            format!("{range:?} is no address; write it like 10.0.0.0/8"),
        );
    }
    if !quotas && role.read_quota.max(role.write_quota) > 0 {
        findings.refuse(field, "has a quota; set spec.aerospikeConfig.security.enable-quotas to true");
    }
}

fn is_range(text: &str) -> bool {
    let (address, bits) = text.split_once('/').unwrap_or((text, "0"));
    let (address, bits) = (address.parse::<IpAddr>(), bits.parse::<u8>());
    address.ok().zip(bits.ok()).is_some_and(|(address, bits)| bits <= if address.is_ipv4() { 32 } else { 128 })
}

fn check_cert(cert: &ClientCert, namespace: Option<&str>, findings: &mut Findings) {
    if cert.cert_path_in_operator.is_some() {
        let message = "the agents call the servers, and cannot read the operator's files; use secretCertSource";
        findings.refuse("spec.operatorClientCert.certPathInOperator", message);
    }
    let Some(source) = &cert.secret_cert_source else { return };
    let field = "spec.operatorClientCert.secretCertSource";
    let authorities = source.ca_certs_source.iter();
    let authorities = authorities.map(|it| (format!("{field}.caCertsSource"), &it.secret_name, &it.secret_namespace));
    for (field, name, elsewhere) in authorities.chain([(field.into(), &source.secret_name, &source.secret_namespace)]) {
        findings.object_name(&format!("{field}.secretName"), name);
        if !elsewhere.is_empty() && namespace.is_some_and(|own| own != elsewhere) {
            findings
                .refuse(format!("{field}.secretNamespace"), "another namespace's Secrets are not read; copy it here");
        }
    }
    if source.ca_certs_source.is_some() && !source.ca_certs_filename.is_empty() {
        findings.refuse(field, "has both caCertsFilename and caCertsSource; remove one");
    }
    if source.client_cert_filename.is_empty() != source.client_key_filename.is_empty() {
        findings.refuse(field, "has only one of clientCertFilename and clientKeyFilename; give both");
    }
}

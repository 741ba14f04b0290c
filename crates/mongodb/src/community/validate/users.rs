//! Users, and the Secrets that are made for them.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::mongodb::Name;
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use serde_json::Value;

use crate::community::api::{CommunitySpec, UserSpec};
use crate::model::{Connection, Login, ReplicaSet, User};
use crate::validate::roles::{self, EXTERNAL};
use crate::validate::{self, X509, fits, non_empty, secret_name};

pub const MAX_USERS: usize = 200;
const FIELD: &str = "spec.users";
const MAX_KIB: usize = 192;
const MAX_OPTIONS_KIB: usize = 4;
const SCRAM_ENDING: &str = "-scram-credentials";

type Options = BTreeMap<String, String>;

pub fn read(
    set: &str,
    namespace: Option<&str>,
    spec: &CommunitySpec,
    mechanisms: &[String],
    findings: &mut Findings,
) -> Vec<User> {
    if spec.users.len() > MAX_USERS {
        findings.refuse(FIELD, format!("lists {} users, and the limit is {MAX_USERS}; remove some", spec.users.len()));
        return Vec::new();
    }
    if !fits(FIELD, &spec.users, MAX_KIB, findings) {
        return Vec::new();
    }
    let shared = options("spec", spec.additional_connection_string_config.as_ref(), findings);
    let mut names = BTreeSet::new();
    let mut users = Vec::new();
    for (index, given) in spec.users.iter().enumerate() {
        let field = format!("{FIELD}[{index}]");
        let name = Name { db: non_empty(&given.db).unwrap_or("admin").into(), name: given.name.clone() };
        roles::check_name(&format!("{field}.name"), &name.name, findings);
        if !names.insert(name.clone()) {
            let message = format!("{:?} appears twice in {}; merge the entries", name.name, name.db);
            findings.refuse(format!("{field}.name"), message);
            continue;
        }
        let stem = secret_name(&format!("{set}-{}-{}", name.db, name.name));
        users.push(User {
            roles: roles::references(&field, &given.roles, findings),
            login: login(&field, given, &name, &stem, mechanisms, findings),
            connection: Some(connection(&field, given, &stem, namespace, &shared, findings)),
            name,
        });
    }
    users
}

fn login(
    field: &str,
    given: &UserSpec,
    name: &Name,
    stem: &str,
    mechanisms: &[String],
    findings: &mut Findings,
) -> Option<Login> {
    let is_external = name.db == EXTERNAL;
    if !mechanisms.iter().any(|mechanism| (mechanism == X509) == is_external) {
        let mode = if is_external { "X509" } else { "SCRAM" };
        let remedy = format!("add {mode} to spec.security.authentication.modes");
        findings.refuse(format!("{field}.db"), format!("a user in {} could not log in; {remedy}", name.db));
    }
    let (password_field, scram_field) =
        (format!("{field}.passwordSecretRef"), format!("{field}.scramCredentialsSecretName"));
    if is_external {
        const WHY: &str = "a user in $external logs in with a certificate";
        findings.ignore_if_set(password_field, &given.password_secret_ref, WHY);
        findings.ignore_if_set(scram_field, &given.scram_credentials_secret_name, WHY);
        return None;
    }
    roles::check_home(&format!("{field}.db"), &name.db, findings);
    let password =
        validate::password(&password_field, &given.password_secret_ref.clone().unwrap_or_default(), findings);
    let scram_secret = format!("{}{SCRAM_ENDING}", non_empty(&given.scram_credentials_secret_name).unwrap_or(stem));
    findings.object_name(&scram_field, &scram_secret);
    Some(Login { password, generated: false, scram_secret })
}

fn connection(
    field: &str,
    given: &UserSpec,
    stem: &str,
    own_namespace: Option<&str>,
    shared: &Options,
    findings: &mut Findings,
) -> Connection {
    let secret = non_empty(&given.connection_string_secret_name).unwrap_or(stem);
    findings.object_name(&format!("{field}.connectionStringSecretName"), secret);
    let namespace = non_empty(&given.connection_string_secret_namespace).filter(|it| Some(*it) != own_namespace);
    if let Some(namespace) = namespace.filter(|namespace| !is_dns_label(namespace)) {
        let message = format!("{namespace:?} is no namespace; use lower-case letters, digits and inner dashes");
        findings.refuse(format!("{field}.connectionStringSecretNamespace"), message);
    }
    let annotations = given.connection_string_secret_annotations.clone();
    findings.annotations(&format!("{field}.connectionStringSecretAnnotations"), &annotations);
    let own = options(field, given.additional_connection_string_config.as_ref(), findings);
    let mut options = shared.clone();
    // Drivers read an option's name in any case.
    options.retain(|key, _| !own.keys().any(|own| own.eq_ignore_ascii_case(key)));
    options.extend(own);
    Connection { secret: secret.into(), namespace: namespace.map(str::to_owned), annotations, options }
}

fn options(field: &str, given: Option<&Embedded>, findings: &mut Findings) -> Options {
    let field = format!("{field}.additionalConnectionStringConfig");
    let mut options = Options::new();
    for (key, value) in given.filter(|it| fits(&field, it, MAX_OPTIONS_KIB, findings)).into_iter().flat_map(|it| &it.0)
    {
        let field = format!("{field}.{key}");
        match value {
            _ if ["replicaSet", "ssl", "tls"].iter().any(|ours| ours.eq_ignore_ascii_case(key)) => {
                findings.ignore(field, "it follows from the replica set");
            }
            _ if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) => {
                findings.refuse(field, "is no name of an option; write one such as readPreference");
            }
            Value::Array(_) | Value::Object(_) => findings.refuse(field, "takes one value; write it as in a URL"),
            Value::String(text) => _ = options.insert(key.clone(), text.clone()),
            value => _ = options.insert(key.clone(), value.to_string()),
        }
    }
    options
}

/// A Secret that is written for a user must serve nothing else.
pub fn check_secret_names(set: &ReplicaSet, findings: &mut Findings) {
    let logins = set.users.iter().filter_map(|user| user.login.as_ref());
    let passwords = logins.map(|login| &login.password).chain(set.prometheus.iter().map(|it| &it.password));
    let ca = set.tls.iter().filter(|tls| tls.ca_in_secret).map(|tls| &tls.ca);
    let certificates = set.tls.iter().map(|tls| &tls.secret).chain(set.prometheus.iter().flat_map(|it| &it.tls_secret));
    let mut uses: BTreeMap<(Option<&str>, String), String> = passwords
        .chain(ca)
        .map(|read| (read.name.clone(), read.field.clone()))
        .chain(certificates.map(|name| (name.clone(), "a certificate".into())))
        .chain(["keyfile", "bundle"].map(|ending| (format!("{}-{ending}", set.name), "the replica set".into())))
        .map(|(name, user)| ((None, name), user))
        .collect();
    for (index, user) in set.users.iter().enumerate() {
        let scram = user.login.iter().map(|login| ("scramCredentialsSecretName", None, &login.scram_secret));
        let connection =
            user.connection.iter().map(|it| ("connectionStringSecretName", it.namespace.as_deref(), &it.secret));
        for (key, namespace, name) in scram.chain(connection) {
            let field = format!("{FIELD}[{index}].{key}");
            if let Some(other) = uses.insert((namespace, name.clone()), field.clone()) {
                findings.refuse(field, format!("the Secret {name} already serves {other}; set another name here"));
            }
        }
    }
}

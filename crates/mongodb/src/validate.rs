//! The checks that the kinds share. They are pure, and go on past errors wherever they can.

pub mod claims;
pub mod config;
pub mod external;
pub mod horizons;
pub mod members;
pub mod pod_spec;
pub mod roles;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod workload;

use holdfast_protocol::layout::{PEER_PORT, STATUS_PORT};
use holdfast_protocol::mongodb::Config;
use holdfast_runtime::findings::Findings;
pub use holdfast_runtime::syntax::MAX_STATEFUL_SET_CHARS;
use holdfast_runtime::syntax::{is_dns_label, is_dns_subdomain};
use serde::Serialize;

use crate::model::{FeatureVersion, KeyRef, Prometheus, Series, Version};
use crate::spec::{PrometheusSpec, SecretKeyRef};

pub const MAX_SERVICE_CHARS: usize = 63;
pub const DEFAULT_CLUSTER_DOMAIN: &str = "cluster.local";
pub const NO_MONGODB_AGENT: &str = "Holdfast's agent runs in place of MongoDB's";
pub const X509: &str = "MONGODB-X509";
const DEFAULT_METRICS_PORT: u16 = 9216;

/// Checks that the resource's name leaves room for the longest endings that its StatefulSets and Services add.
pub fn name(name: &str, stateful_set_ending: &str, service_ending: &str, findings: &mut Findings) {
    let limit = (MAX_STATEFUL_SET_CHARS - stateful_set_ending.len()).min(MAX_SERVICE_CHARS - service_ending.len());
    if name.len() > limit || !is_service_name(name) {
        let rule = format!("use up to {limit} lower-case letters, digits and inner dashes, a letter first");
        findings.refuse("metadata.name", format!("{name:?} cannot name Services and pods; {rule}"));
    }
}

fn is_service_name(name: &str) -> bool {
    is_dns_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase())
}

/// The name that the manifest gives the headless Service, if any.
pub fn service(field: &str, name: &str, findings: &mut Findings) -> Option<String> {
    let name = non_empty(name)?;
    if !is_service_name(name) {
        let rule = format!("use up to {MAX_SERVICE_CHARS} lower-case letters, digits and inner dashes, a letter first");
        findings.refuse(field, format!("{name:?} cannot name a Service; {rule}"));
    }
    Some(name.into())
}

pub fn domain(field: &str, domain: &str, findings: &mut Findings) {
    // A host name has 253 characters, and its other labels need the rest.
    const MAX_CHARS: usize = 128;
    if domain.len() > MAX_CHARS || !is_dns_subdomain(domain) {
        let rule = format!("use up to {MAX_CHARS} lower-case letters, digits, '-' and '.', with no dot at the end");
        findings.refuse(field, format!("{domain:?} is no domain; {rule}"));
    }
}

pub fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// `text` if it is a valid name, or else its letters and digits, in lower case, with dashes between.
pub fn secret_name(text: &str) -> String {
    if is_dns_subdomain(text) {
        return text.into();
    }
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("-").to_ascii_lowercase();
    name[..name.len().min(253)].trim_end_matches('-').into()
}

/// Everything that the agents need travels in one Secret, which holds a mebibyte.
pub fn fits(field: &str, value: &impl Serialize, max_kib: usize, findings: &mut Findings) -> bool {
    let kib = serde_json::to_vec(value).map_or(0, |json| json.len().div_ceil(1024));
    if kib > max_kib {
        findings.refuse(field, format!("takes {kib} KiB, and the limit is {max_kib} KiB; shorten it"));
    }
    kib <= max_kib
}

pub fn version(field: &str, text: &str, findings: &mut Findings) -> Option<Version> {
    text.parse::<Version>().map_err(|error| findings.refuse(format!("{field}.version"), error.to_string())).ok()
}

pub fn feature_version(field: &str, text: &str, version: Option<&Version>, findings: &mut Findings) -> FeatureVersion {
    let field = format!("{field}.featureCompatibilityVersion");
    match (text, text.parse::<Series>()) {
        ("", _) => {}
        ("AlwaysMatchVersion", _) => return FeatureVersion::AlwaysMatchVersion,
        (_, Err(error)) => findings.refuse(field, format!("{error}, or AlwaysMatchVersion")),
        (_, Ok(series)) => match version.filter(|version| !version.opens(series)) {
            None => return FeatureVersion::Pinned(series),
            Some(version @ Version { series: own, .. }) => {
                let remedy = format!("use {own} or {}, and upgrade one major release at a time", own.previous());
                findings.refuse(field, format!("MongoDB {version} cannot run at {series}; {remedy}"));
            }
        },
    }
    FeatureVersion::Unchanged
}

/// Checks a reference that must be given.
pub fn required_name(field: &str, name: &str, what: &str, findings: &mut Findings) {
    match name {
        "" => findings.refuse(field, format!("is required; name {what}")),
        name => findings.object_name(field, name),
    }
}

pub fn password(field: &str, given: &SecretKeyRef, findings: &mut Findings) -> KeyRef {
    required_name(&format!("{field}.name"), &given.name, "the Secret that holds the password", findings);
    let key = non_empty(&given.key).unwrap_or("password");
    if key.len() > 253 || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        let message = format!("{key:?} is no key of a Secret; use letters, digits, '-', '_' and '.'");
        findings.refuse(format!("{field}.key"), message);
    }
    KeyRef { field: field.into(), name: given.name.clone(), key: key.into() }
}

/// Sets the metrics' port in `config`, and returns the rest.
pub fn prometheus(
    field: &str,
    given: Option<&PrometheusSpec>,
    config: &mut Config,
    findings: &mut Findings,
) -> Option<Prometheus> {
    const MAX_CHARS: usize = 256;
    let given = given?;
    let at = |key: &str| format!("{field}.prometheus.{key}");
    config.metrics_port = match given.port {
        None | Some(0) => Some(DEFAULT_METRICS_PORT),
        Some(port) => findings.port(&at("port"), port),
    };
    if let Some(port) = config.metrics_port.filter(|port| [config.port, PEER_PORT, STATUS_PORT].contains(port)) {
        findings.refuse(at("port"), format!("the server or its agent listens on {port}; choose another port"));
    }
    let username = &given.username;
    if !(1..=MAX_CHARS).contains(&username.len()) || username.contains(|c: char| c == ':' || c.is_control()) {
        let message =
            format!("{username:?} cannot be sent in HTTP; give a name of 1 to {MAX_CHARS} bytes, with no colon");
        findings.refuse(at("username"), message);
    }
    let path = non_empty(&given.metrics_path).unwrap_or("/metrics");
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c));
    if !path.starts_with('/') || !is_plain || path.len() > MAX_CHARS {
        findings.refuse(at("metricsPath"), format!("{path:?} is no path of a URL; write one such as /metrics"));
    }
    let tls_secret = given.tls_secret_key_ref.as_ref().map(|secret| {
        required_name(&at("tlsSecretKeyRef.name"), &secret.name, "a Secret with tls.crt and tls.key", findings);
        findings.ignore_if_set(at("tlsSecretKeyRef.key"), &secret.key, "the keys tls.crt and tls.key are read");
        secret.name.clone()
    });
    let password = password(&at("passwordSecretRef"), &given.password_secret_ref, findings);
    Some(Prometheus { username: username.clone(), password, path: path.into(), tls_secret })
}

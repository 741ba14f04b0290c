//! Validation of a `BackupPolicy` and of a `Backup`.

use holdfast_runtime::findings::Findings;
use serde_json::Value;

use super::api::{BackupSpec, DATABASE_KINDS, ONE_LOGIN, PolicySpec, S3Spec};
use super::schedule::Schedule;

const DAY: u64 = 24 * 3600;
const LONGEST_RETENTION: u64 = 3660 * DAY;
/// A prefix, a path and the names under them must fit S3's 1,024 bytes.
const LONGEST_PATH: usize = 400;

pub struct Policy {
    /// Its prefix has no slash at either end.
    pub s3: S3Spec,
    pub schedule: Schedule,
    pub keep_seconds: u64,
    pub key_secret: Option<String>,
}

pub fn check_policy(name: &str, spec: Value, findings: &mut Findings) {
    findings.object_name("metadata.name", name);
    Policy::read(spec, findings);
}

pub fn check_backup(spec: Value, findings: &mut Findings) {
    let Some(BackupSpec { database }) = findings.decode("spec", spec) else { return };
    if !DATABASE_KINDS.contains(&database.kind.as_str()) {
        let message = format!("{:?} has no backups; use {}", database.kind, DATABASE_KINDS.join(" or "));
        findings.refuse("spec.database.kind", message);
    }
    findings.object_name("spec.database.name", &database.name);
}

impl Policy {
    pub fn read(spec: Value, findings: &mut Findings) -> Option<Self> {
        let earlier = findings.errors.len();
        let PolicySpec { storage, schedule, time_zone, retention, encryption } = findings.decode("spec", spec)?;
        let s3 = read_s3(storage.s3, findings);
        let key_secret = encryption.map(|encryption| encryption.secret_name);
        key_secret.iter().for_each(|name| findings.object_name("spec.encryption.secretName", name));
        let retention = retention.as_deref().unwrap_or("14d");
        let keep_seconds = seconds(retention);
        if keep_seconds.is_none() {
            let remedy = "write a whole number and w, d, h or s, such as 14d, up to 3660d";
            findings.refuse("spec.retention", format!("{retention:?} is no retention; {remedy}"));
        }
        let schedule =
            Schedule::read(schedule.as_deref().unwrap_or("0 2 * * *"), time_zone.as_deref().unwrap_or("UTC"));
        let schedule = schedule.map_err(|(field, cause)| findings.refuse(format!("spec.{field}"), cause)).ok()?;
        (findings.errors.len() == earlier).then_some(Self { s3, schedule, keep_seconds: keep_seconds?, key_secret })
    }

    /// Where a path under the prefix is in the bucket.
    pub fn locate(&self, path: &str) -> String {
        self.s3.prefix.as_ref().map_or_else(|| path.into(), |prefix| format!("{prefix}/{path}"))
    }
}

fn read_s3(mut s3: S3Spec, findings: &mut Findings) -> S3Spec {
    let field = |name: &str| format!("spec.storage.s3.{name}");
    if !(3..=63).contains(&s3.bucket.len()) || !is_name(&s3.bucket) {
        let remedy = "give the name alone, in 3 to 63 letters, digits, '-', '_' and '.'";
        findings.refuse(field("bucket"), format!("{:?} is no bucket's name; {remedy}", s3.bucket));
    }
    let prefix = s3.prefix.take().filter(|prefix| !prefix.trim_matches('/').is_empty());
    s3.prefix = prefix.and_then(|prefix| read_path(&field("prefix"), &prefix, findings));
    if let Some(region) = s3.region.as_ref().filter(|region| region.len() > 63 || !is_name(region)) {
        findings.refuse(field("region"), format!("{region:?} is no region; write it like eu-central-1"));
    }
    s3.endpoint = s3.endpoint.map(|endpoint| endpoint.trim_end_matches('/').into());
    // It is not quoted, as it may hold a password.
    if s3.endpoint.as_deref().is_some_and(|endpoint| !is_endpoint(endpoint)) {
        let remedy = "write it like https://s3.example.com:9000, with no login and no query";
        findings.refuse(field("endpoint"), format!("it is no server's URL; {remedy}"));
    }
    if s3.credentials_secret.is_some() == s3.workload_identity {
        findings.refuse("spec.storage.s3", format!("it needs one way to log in; {ONE_LOGIN}"));
    }
    for (name, secret) in [("credentialsSecret", &s3.credentials_secret), ("caSecret", &s3.ca_secret)] {
        secret.iter().for_each(|secret| findings.object_name(&field(name), secret));
    }
    if s3.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) {
        findings.ignore_if_set(field("caSecret"), &s3.ca_secret.take(), "the endpoint does not use HTTPS");
    }
    s3
}

/// Returns it with no slash at either end.
pub(super) fn read_path(field: &str, text: &str, findings: &mut Findings) -> Option<String> {
    let path = text.trim_matches('/');
    let is_valid = path.len() <= LONGEST_PATH && path.split('/').all(is_name);
    if !is_valid {
        let remedy = format!("join names of letters, digits, '-', '_' and '.' with '/', in up to {LONGEST_PATH} bytes");
        findings.refuse(field, format!("{text:?} is no path in a bucket; {remedy}"));
    }
    is_valid.then(|| path.into())
}

/// It needs no escaping in a URL, and cannot lead out of its folder.
pub(super) fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) && text.chars().any(|c| c != '.')
}

fn is_endpoint(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")) else { return false };
    let mut sets = rest.split('/');
    let authority = sets.next().unwrap_or_default();
    let (host, port) = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).unwrap_or((authority, "443"));
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => is_name(host),
    };
    let is_port = is_name(port) && port.parse::<u16>().is_ok_and(|port| port > 0);
    url.len() <= LONGEST_PATH && is_host && is_port && sets.all(is_name)
}

/// There is no `m`: somebody who meant months would lose all but the last minutes.
fn seconds(text: &str) -> Option<u64> {
    let units = [('w', 7 * DAY), ('d', DAY), ('h', 3600), ('s', 1)];
    let (number, unit) = units.into_iter().find_map(|(letter, unit)| Some((text.strip_suffix(letter)?, unit)))?;
    let number: u64 = number.parse().ok().filter(|_| !number.starts_with(['0', '+']))?;
    number.checked_mul(unit).filter(|seconds| *seconds <= LONGEST_RETENTION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_endpoint_holds_no_login_and_a_retention_is_in_range() {
        holdfast_test_support::fuzz_text(
            &["https://s3.example.com:9000/a", "http://[2001:db8::1]", "14d", "2w"],
            |text| {
                assert!(!is_endpoint(text) || !text.contains(['@', '?', '#', ' ']));
                assert!(seconds(text).is_none_or(|seconds| (1..=LONGEST_RETENTION).contains(&seconds)));
                is_endpoint(text) || seconds(text).is_some()
            },
        );
    }
}

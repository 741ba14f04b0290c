//! The user's server settings. The server judges their values; this checks only what it cannot.

use std::collections::BTreeSet;

use holdfast_protocol::postgres::MANAGED_SETTINGS;
use holdfast_protocol::tuning::{Profile, StorageKind, Tuning};
use holdfast_runtime::findings::{Finding, Findings, Invalid};

use super::Configuration;
use super::hba::{self, HBA_KEY};
use crate::api::spec::{NameRef, PostgresSpec, StreamingMode, TuningSpec};

/// The key of the settings, in the Secret and in `inline`.
pub const CONFIG_KEY: &str = "user.conf";
/// For the Secret and for `inline`, each. Several revisions must fit in one Secret of 1 MiB.
pub const MAX_CONFIG_BYTES: usize = 64 * 1024;
const PROFILES: [(&str, Profile); 5] = [
    ("web", Profile::Web),
    ("oltp", Profile::Oltp),
    ("dw", Profile::Warehouse),
    ("mixed", Profile::Mixed),
    ("desktop", Profile::Desktop),
];
const STORAGE_KINDS: [(&str, StorageKind); 3] =
    [("ssd", StorageKind::Ssd), ("hdd", StorageKind::Hdd), ("san", StorageKind::San)];

/// All of the user's settings. It has no `Debug`, as they may hold passwords.
pub struct UserConf {
    /// Later lines win.
    pub text: String,
    /// Earlier rules win.
    pub hba_rules: Vec<String>,
    /// The Secret's settings that Holdfast overrides. Those of `inline` are in the database's own list.
    pub ignored: Vec<Finding>,
}

impl Configuration {
    /// Joins the settings and the rules, given the values of [`CONFIG_KEY`] and [`HBA_KEY`] in the Secret.
    pub fn user_conf(&self, secret: Option<&[u8]>, hba: Option<&[u8]>) -> Result<UserConf, Invalid> {
        const FIELD: &str = "spec.configuration.secretName";
        let mut findings = Findings::default();
        let from_secret = settings(FIELD, secret.unwrap_or_default(), self.synchronous, &mut findings);
        let hba = text_of(FIELD, HBA_KEY, hba.unwrap_or_default(), &mut findings);
        let hba_rules = [self.inline_hba.clone(), hba::rules(FIELD, &hba, self.requires_tls, &mut findings)].concat();
        if !findings.errors.is_empty() {
            return Err(Invalid(findings.errors));
        }
        Ok(UserConf {
            text: format!("{}{from_secret}{}", self.max_connections, self.inline),
            hba_rules,
            ignored: findings.ignored,
        })
    }
}

/// The Secret that either of the two fields names.
pub fn secret_name(newer: &str, older: Option<&NameRef>, findings: &mut Findings) -> Option<String> {
    let older = older.map_or("", |older| &older.name);
    if !older.is_empty() && !newer.is_empty() && older != newer {
        findings.ignore("spec.configSecret", "spec.configuration.secretName wins");
    }
    let names = [("spec.configuration.secretName", newer), ("spec.configSecret.name", older)];
    let (field, name) = names.into_iter().find(|(_, name)| !name.is_empty())?;
    findings.object_name(field, name);
    Some(name.into())
}

pub fn configuration(spec: &PostgresSpec, findings: &mut Findings) -> Configuration {
    const INLINE: &str = "spec.configuration.inline";
    let given = spec.configuration.clone().unwrap_or_default();
    let secret_name = secret_name(&given.secret_name, spec.config_secret.as_ref(), findings);
    for key in given.inline.keys().filter(|key| ![CONFIG_KEY, HBA_KEY].contains(&key.as_str())) {
        let remedy = format!("put settings under {CONFIG_KEY}, and rules for who may connect under {HBA_KEY}");
        findings.refuse(INLINE, format!("the key {key:?} is unknown; {remedy}"));
    }
    let requires_tls = spec.tls.is_some();
    let hba = text_of(INLINE, HBA_KEY, given.inline.get(HBA_KEY).map(String::as_bytes).unwrap_or_default(), findings);
    let inline_hba = hba::rules(INLINE, &hba, requires_tls, findings);
    let inline = given.inline.get(CONFIG_KEY).map(String::as_bytes).unwrap_or_default();
    let synchronous = spec.streaming_mode == Some(StreamingMode::Synchronous);
    let inline = settings(INLINE, inline, synchronous, findings);

    let tuning = tuning(&given.tuning.unwrap_or_default(), findings);
    let max_connections =
        tuning.max_connections.map(|count| format!("max_connections = {count}\n")).unwrap_or_default();
    let tuning = Some(tuning).filter(|tuning| tuning.profile.is_some() || tuning.storage.is_some());
    Configuration { secret_name, tuning, max_connections, inline, inline_hba, synchronous, requires_tls }
}

fn tuning(given: &TuningSpec, findings: &mut Findings) -> Tuning {
    let [profile, storage, connections] =
        ["profile", "storageType", "maxConnections"].map(|name| format!("spec.configuration.tuning.{name}"));
    if given.disable_auto_tune {
        const OFF: &str = "disableAutoTune turns it off";
        findings.ignore_if_set(profile, &given.profile, OFF);
        findings.ignore_if_set(storage, &given.storage_type, OFF);
        given.max_connections.iter().for_each(|_| findings.ignore(&*connections, OFF));
        return Tuning::default();
    }
    if let Some(count) = given.max_connections.filter(|count| *count < 1) {
        findings.refuse(connections, format!("{count} admits nobody; use a positive number"));
    }
    Tuning {
        profile: one_of(profile, &given.profile, &PROFILES, findings),
        storage: one_of(storage, &given.storage_type, &STORAGE_KINDS, findings),
        max_connections: given.max_connections.and_then(|count| count.try_into().ok()),
    }
}

/// An unknown word is not refused, because databases that have one are running.
fn one_of<T: Copy>(field: String, given: &Option<String>, known: &[(&str, T)], findings: &mut Findings) -> Option<T> {
    let given = given.as_deref().filter(|word| !word.is_empty())?;
    let found = known.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)).map(|(_, value)| *value);
    if found.is_none() {
        let words: Vec<_> = known.iter().map(|(word, _)| *word).collect();
        findings.ignore(field, format!("{given:?} is unknown; use one of {}", words.join(", ")));
    }
    found
}

/// A file's text, with no byte order mark and with line feeds. Findings never quote it.
pub fn text_of(field: &str, key: &str, bytes: &[u8], findings: &mut Findings) -> String {
    if bytes.len() > MAX_CONFIG_BYTES {
        let cause = format!("{key} has {} bytes, and the limit is {MAX_CONFIG_BYTES}", bytes.len());
        findings.refuse(field, format!("{cause}; remove comments and defaults"));
        return String::new();
    }
    let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) else {
        findings.refuse(field, format!("{key} is not UTF-8 text; save it as UTF-8"));
        return String::new();
    };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The text as the server wants it, with each line ended.
fn settings(field: &str, bytes: &[u8], synchronous: bool, findings: &mut Findings) -> String {
    let text = text_of(field, CONFIG_KEY, bytes, findings);
    let name = |line: &str| line.trim_start().split([' ', '\t', '=', '\'']).next().map(str::to_ascii_lowercase);
    let managed: BTreeSet<String> =
        text.lines().filter_map(name).filter(|name| MANAGED_SETTINGS.contains(&name.as_str())).collect();
    for name in managed {
        findings.ignore(format!("{field}[{name}]"), "Holdfast manages this setting");
    }
    if synchronous && text.lines().filter_map(name).any(|name| name == "synchronous_commit") {
        findings
            .ignore(format!("{field}[synchronous_commit]"), "spec.synchronousReplicationConfig.commitLevel decides");
    }
    text.lines().flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_settings_are_refused_or_become_whole_lines() {
        holdfast_test_support::fuzz(&["\u{feff}work_mem = '8MB' # more\r\nport 1\rsynchronous_commit=off"], |bytes| {
            let mut findings = Findings::default();
            let text = settings("conf", bytes, true, &mut findings);
            assert!(!text.contains(['\r', '\0']) && (text.is_empty() || text.ends_with('\n')));
            findings.errors.is_empty()
        });
    }
}

//! Checks of the small languages in manifests: names, labels, sizes and durations.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::findings::Findings;
use crate::quantity;

/// Lower-case letters, digits and inner dashes.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-") && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// The rule for most objects' names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, "-")) && text == text.to_ascii_lowercase()
}

fn is_word(text: &str, inner: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(c))
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.")
}

fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_value(name),
        None => is_label_value(text),
    }
}

/// Kubernetes' own limit, on the keys and values of one object.
pub const MAX_ANNOTATIONS_BYTES: usize = 256 << 10;
/// A StatefulSet's name and an 11-character suffix must fit in a label's value.
pub const MAX_STATEFUL_SET_CHARS: usize = 52;
const MIN_VOLUME_BYTES: u64 = 1 << 20;
const WORD_RULE: &str = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

impl Findings {
    /// Checks a reference to another object.
    pub fn object_name(&mut self, field: &str, name: &str) {
        if name.contains("://") {
            // It is not quoted, as it may hold a password.
            self.refuse(field, "is a URL; give the name of an object");
        } else if !is_dns_subdomain(name) {
            self.refuse(field, format!("{name:?} is no object's name; use lower-case letters, digits, '-' and '.'"));
        }
    }

    pub fn labels(&mut self, field: &str, labels: &BTreeMap<String, String>) {
        for (key, value) in labels {
            if !is_key(key) {
                self.refuse(field, format!("{key:?} is no label key; after an optional DNS prefix, {WORD_RULE}"));
            } else if !value.is_empty() && !is_label_value(value) {
                self.refuse(format!("{field}.{key}"), format!("{value:?} is no label value; {WORD_RULE}"));
            }
        }
    }

    pub fn annotations(&mut self, field: &str, annotations: &BTreeMap<String, String>) {
        let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        if bytes > MAX_ANNOTATIONS_BYTES {
            return self
                .refuse(field, format!("take {bytes} bytes, and the limit is {MAX_ANNOTATIONS_BYTES}; shorten them"));
        }
        for key in annotations.keys().filter(|key| !is_key(&key.to_ascii_lowercase())) {
            self.refuse(field, format!("{key:?} is no annotation key; after an optional DNS prefix, {WORD_RULE}"));
        }
    }

    /// Checks a user's labels and annotations, and takes out and reports the keys that Holdfast sets.
    pub fn metadata(
        &mut self,
        field: &str,
        labels: &mut BTreeMap<String, String>,
        annotations: &mut BTreeMap<String, String>,
        is_our_label: impl Fn(&str) -> bool,
    ) {
        self.labels(&format!("{field}.labels"), labels);
        self.annotations(&format!("{field}.annotations"), annotations);
        for (kind, entries) in [("labels", labels), ("annotations", annotations)] {
            entries.retain(|key, _| {
                let ours = key.starts_with("holdfast.dev/") || (kind == "labels" && is_our_label(key));
                if ours {
                    self.ignore(format!("{field}.{kind}.{key}"), "Holdfast sets this key");
                }
                !ours
            });
        }
    }

    /// Reads the size of a volume, in bytes.
    pub fn volume_size(&mut self, field: &str, size: &str) -> Option<u64> {
        let message = match quantity::bytes(size) {
            None | Some(0) => format!("{size:?} is no size; write a positive quantity such as 10Gi"),
            // Kubernetes itself writes 1.2Gi in thousandths, so only a small amount is a slip.
            Some(bytes @ MIN_VOLUME_BYTES..) => return Some(bytes),
            Some(_) if size.ends_with('m') => format!("{size} is thousandths of a byte; write Mi for mebibytes"),
            Some(bytes) => format!("{size} is only {bytes} bytes; write at least 1Mi, with a unit, such as 10Gi"),
        };
        self.refuse(field, message);
        None
    }

    /// Reads a duration as Go writes it.
    pub fn duration(&mut self, field: &str, text: &str) -> Option<Duration> {
        parse_duration(text).map_err(|message| self.refuse(field, message)).ok()
    }

    /// The same for a field without which the database can run.
    pub fn duration_or_ignore(&mut self, field: &str, text: &str) -> Option<Duration> {
        parse_duration(text).map_err(|message| self.ignore(field, message)).ok()
    }

    pub fn port(&mut self, field: &str, port: i32) -> Option<u16> {
        let valid = u16::try_from(port).ok().filter(|port| *port > 0);
        if valid.is_none() {
            self.refuse(field, format!("{port} is no port; use 1 to 65535"));
        }
        valid
    }
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative());
    let message =
        || format!("{text:?} is no duration; write it with h, m and s, such as 90s, 1h30m, or 720h for 30 days");
    parsed.map(Duration::from).ok_or_else(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_duration_is_read_or_named() {
        holdfast_test_support::fuzz_text(&["1h30m", "1.5s", "2562047h", "100ms"], |text| {
            let mut findings = Findings::default();
            let duration = findings.duration("wait", text);
            assert_eq!(duration.is_none(), findings.errors.len() == 1);
            duration.is_some()
        });
    }

    #[test]
    fn a_fuzzed_name_or_key_holds_only_what_kubernetes_allows() {
        holdfast_test_support::fuzz_text(&["db-1", "app.kubernetes.io/Part_of", "a.b"], |text| {
            let is_valid = is_key(text) || is_dns_subdomain(text);
            assert!(!is_dns_label(text) || is_dns_subdomain(text) && is_key(text));
            assert!(
                !is_valid || text.len() <= 317 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
            );
            is_valid
        });
    }

    #[test]
    fn a_size_without_its_unit_is_refused() {
        for (size, want) in [("2", "only 2 bytes"), ("500m", "thousandths"), ("2GB", "no size"), ("0", "no size")] {
            let mut findings = Findings::default();
            assert!(
                findings.volume_size("size", size).is_none() && findings.errors[0].message.contains(want),
                "{size}"
            );
        }
        for size in ["1Mi", "2147483648", "1288490188800m"] {
            assert_eq!(Findings::default().volume_size("size", size), quantity::bytes(size));
        }
    }

    #[test]
    fn annotations_past_the_limit_are_refused() {
        for (bytes, errors) in [(MAX_ANNOTATIONS_BYTES, 0), (MAX_ANNOTATIONS_BYTES + 1, 1)] {
            let mut findings = Findings::default();
            findings.annotations("notes", &[("a".into(), "b".repeat(bytes - 1))].into());
            assert_eq!(findings.errors.len(), errors);
        }
    }
}

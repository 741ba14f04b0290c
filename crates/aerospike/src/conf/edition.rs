//! What Community Edition lacks. It refuses to start on these keys, even with a neutral value.

use holdfast_runtime::findings::Findings;

use super::Section;

const MAX_NAMESPACES: usize = 2;
const SECTIONS: [&str; 5] = ["security", "xdr", "tls", "index-type", "sindex-type"];
const KEYS: [&str; 14] = [
    "active-rack",
    "auto-revive",
    "commit-to-device",
    "conflict-resolve-writes",
    "disable-mrt-writes",
    "disallow-expunge",
    "feature-key-file",
    "ignore-migrate-fill-delay",
    "migrate-fill-delay",
    "mrt-duration",
    "prefer-uniform-balance",
    "rack-id",
    "serialize-tomb-raider",
    "stay-quiesced",
];
const PREFIXES: [&str; 8] =
    ["compression", "encryption", "secrets-", "strong-consistency", "tls-", "tomb-raider-", "vault-", "xdr-"];

pub const NEEDS_ENTERPRISE: &str =
    "needs Enterprise Edition, and spec.image is a Community image; use an Enterprise image, or remove it";

pub fn check_community(root: &Section, findings: &mut Findings) {
    check(root, findings);
    if let Some(extra) = root.all("namespace").nth(MAX_NAMESPACES) {
        findings.refuse(&extra.field, format!("a third namespace {NEEDS_ENTERPRISE}"));
    }
}

fn check(section: &Section, findings: &mut Findings) {
    if SECTIONS.contains(&section.key.as_str()) || section.key == "storage-engine" && section.name() == "pmem" {
        return findings.refuse(&section.field, NEEDS_ENTERPRISE);
    }
    for line in &section.lines {
        if KEYS.contains(&line.key.as_str()) || PREFIXES.iter().any(|prefix| line.key.starts_with(prefix)) {
            findings.refuse(&line.field, NEEDS_ENTERPRISE);
        }
    }
    section.children.iter().for_each(|child| check(child, findings));
}

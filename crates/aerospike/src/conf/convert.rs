//! From `aerospikeConfig` to the server's sections. The format has no quoting, so what it cannot hold is refused.

use std::collections::BTreeSet;

use holdfast_runtime::findings::Findings;
use serde_json::{Map, Value};

use super::words::{self, Shape};
use super::{Line, Section, TYPED};

/// Lists of maps, with the key of the section that each item becomes.
const NAMED: [(&str, &str); 4] = [("namespaces", "namespace"), ("sets", "set"), ("tls", "tls"), ("dcs", "dc")];
/// Lists of values whose lines take the singular.
const PLURAL: [&str; 19] = [
    "access-addresses",
    "addresses",
    "alternate-access-addresses",
    "devices",
    "feature-key-files",
    "files",
    "ignore-bins",
    "ignore-sets",
    "mesh-seed-address-ports",
    "mounts",
    "multicast-groups",
    "node-address-ports",
    "role-query-patterns",
    "ship-bins",
    "ship-sets",
    "tls-access-addresses",
    "tls-addresses",
    "tls-alternate-access-addresses",
    "tls-mesh-seed-address-ports",
];
const REPEATED: [&str; 4] = ["report-data-op", "report-data-op-role", "report-data-op-user", "tls-authenticate-client"];
const SYSLOG_KEYS: [&str; 3] = ["facility", "path", "tag"];
const MAX_DEPTH: usize = 6;

pub fn convert(field: &str, config: &Map<String, Value>, findings: &mut Findings) -> Section {
    let mut root = Section::new("", None, field);
    let mut config = config.clone();
    let sinks = config.remove("logging");
    fill(&mut root, &config, &[], 0, findings);
    for line in &root.lines {
        findings.refuse(&line.field, "is outside any section; move it under service, network or a namespace");
    }
    logging(root.ensure("logging"), sinks.unwrap_or_default(), findings);
    root
}

fn fill(section: &mut Section, map: &Map<String, Value>, header: &[&str], depth: usize, findings: &mut Findings) {
    if depth > MAX_DEPTH {
        return findings
            .refuse(&section.field, "is nested deeper than any section of the server's; check the indentation");
    }
    for (key, value) in sorted(map).filter(|(key, _)| !header.contains(&key.as_str())) {
        let field = format!("{}.{key}", section.field);
        if !words::is_key(key) {
            findings.refuse(field, "is no setting's name; use lower-case letters, digits and dashes");
            continue;
        }
        match value {
            Value::Object(inner) => section.children.extend(subsection(key, inner, &field, depth, findings)),
            Value::Array(items) => list(section, key, items, &field, depth, findings),
            scalar if is_unset(key, scalar) => {}
            _ if TYPED.contains(&key.as_str()) => findings.refuse(field, "is a value; write it as `type: VALUE` below"),
            _ if PLURAL.contains(&key.as_str()) || NAMED.iter().any(|(plural, _)| plural == key) => {
                findings.refuse(field, "is a value where a list belongs; start each item with a dash");
            }
            scalar => section.lines.extend(line(key, scalar, &field, findings)),
        }
    }
}

fn sorted(map: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    entries.into_iter()
}

fn subsection(
    key: &str,
    map: &Map<String, Value>,
    field: &str,
    depth: usize,
    findings: &mut Findings,
) -> Option<Section> {
    if PLURAL.contains(&key) || NAMED.iter().any(|(plural, _)| *plural == key) {
        findings.refuse(field, "is a map where a list belongs; start each item with a dash");
        return None;
    }
    if TYPED.contains(&key) {
        return headed(key, "type", map, field, depth, findings);
    }
    let mut section = Section::new(key, None, field);
    fill(&mut section, map, &[], depth + 1, findings);
    // An empty `security` is what turns security on.
    (key == "security" || !section.lines.is_empty() || !section.children.is_empty()).then_some(section)
}

/// A section whose header holds the value of the key `by`.
fn headed(
    key: &str,
    by: &str,
    map: &Map<String, Value>,
    field: &str,
    depth: usize,
    findings: &mut Findings,
) -> Option<Section> {
    let name = header_word(by, map, field, findings)?;
    if name.contains([';', ':', '=']) {
        let message = format!("{name:?} would be misread in the server's commands; leave out ';', ':' and '='");
        findings.refuse(format!("{field}.{by}"), message);
    }
    let mut section = Section::new(key, Some(&name), field);
    fill(&mut section, map, &[by], depth + 1, findings);
    Some(section)
}

fn header_word(by: &str, map: &Map<String, Value>, field: &str, findings: &mut Findings) -> Option<String> {
    let field = format!("{field}.{by}");
    let Some(value) = map.get(by).filter(|value| !is_unset(by, value)) else {
        findings.refuse(field, "is required, as it goes in the section's header; add it");
        return None;
    };
    words::text(value, Shape::Word).map_err(|message| findings.refuse(field, message)).ok()
}

fn list(section: &mut Section, key: &str, items: &[Value], field: &str, depth: usize, findings: &mut Findings) {
    let items = items.iter().enumerate().map(|(index, item)| (format!("{field}[{index}]"), item));
    if let Some((_, singular)) = NAMED.iter().find(|(plural, _)| *plural == key) {
        let mut names = BTreeSet::new();
        for (field, item) in items {
            let Some(child) =
                item_map(item, &field, findings).and_then(|map| headed(singular, "name", map, &field, depth, findings))
            else {
                continue;
            };
            if !names.insert(child.name.clone()) {
                let message = format!("{} is already in this list; merge the entries, or rename one", child.name());
                findings.refuse(format!("{field}.name"), message);
            }
            section.children.push(child);
        }
        return;
    }
    let singular = match key {
        _ if REPEATED.contains(&key) => key,
        _ if !PLURAL.contains(&key) => {
            return findings.refuse(field, "is a list that Holdfast cannot spell for the server; give a single value");
        }
        _ if key.ends_with("addresses") => &key[..key.len() - 2],
        _ => &key[..key.len() - 1],
    };
    for (field, item) in items.filter(|(_, item)| !is_unset(key, item)) {
        section.lines.extend(line(singular, item, &field, findings));
    }
}

fn item_map<'a>(item: &'a Value, field: &str, findings: &mut Findings) -> Option<&'a Map<String, Value>> {
    if !item.is_object() {
        findings.refuse(field, "is a value where fields belong; write `name: VALUE`");
    }
    item.as_object()
}

fn line(key: &str, value: &Value, field: &str, findings: &mut Findings) -> Option<Line> {
    let value = words::text(value, Shape::of(key)).map_err(|message| findings.refuse(field, message)).ok()?;
    Some(Line { key: key.into(), value, field: field.into() })
}

/// The ways in which manifests say "leave it out".
fn is_unset(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() || text == "null",
        Value::Number(number) => number.as_f64() == Some(0.0) && key.split('-').any(|word| word == "port"),
        Value::Bool(flag) => !flag && key.starts_with("enable-benchmarks-"),
        _ => false,
    }
}

fn logging(section: &mut Section, sinks: Value, findings: &mut Findings) {
    if !sinks.is_null() && !sinks.is_array() {
        findings.refuse(&section.field, "must be a list of sinks; start each with `- name:`");
    }
    let mut seen = BTreeSet::new();
    for (index, item) in sinks.as_array().into_iter().flatten().enumerate() {
        let field = format!("{}[{index}]", section.field);
        let Some(sink) = item_map(item, &field, findings).and_then(|map| sink(map, &field, findings)) else { continue };
        if !seen.insert((sink.key.clone(), sink.name.clone())) {
            findings.refuse(format!("{field}.name"), "this sink is already in the list; merge the entries");
        }
        section.children.push(sink);
    }
    // The agent reads the server's own words from the console.
    if section.child("console").is_none() {
        let mut console = Section::new("console", None, &section.field);
        console.add("context", "any info");
        section.children.push(console);
    }
}

fn sink(map: &Map<String, Value>, field: &str, findings: &mut Findings) -> Option<Section> {
    let name = header_word("name", map, field, findings)?;
    let mut sink = match name.as_str() {
        "console" | "syslog" => Section::new(&name, None, field),
        path => Section::new("file", Some(path), field),
    };
    let mut levels: Vec<_> = sorted(map).filter(|(key, value)| *key != "name" && !is_unset(key, value)).collect();
    // `any` sets every context, so it must not follow one.
    levels.sort_by_key(|(key, _)| *key != "any");
    for (key, value) in levels {
        let field = format!("{field}.{key}");
        if !words::is_key(&key.replace('_', "-")) {
            findings.refuse(field, "is no logging context; use lower-case letters, digits, '-' and '_'");
        } else if name == "syslog" && SYSLOG_KEYS.contains(&key.as_str()) {
            sink.lines.extend(line(key, value, &field, findings));
        } else if let Some(level) = line("context", value, &field, findings) {
            sink.lines.push(Line { value: format!("{key} {}", level.value), ..level });
        }
    }
    Some(sink)
}

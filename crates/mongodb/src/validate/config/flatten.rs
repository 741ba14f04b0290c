//! Nested and dotted keys, brought to one form.

use std::collections::BTreeMap;

use holdfast_runtime::findings::Findings;
use serde_json::{Map, Value};

/// The deepest of mongod's own options has six.
const MAX_DEPTH: usize = 10;
const PARAMETERS: &str = "setParameter";
/// With these, a configuration file runs a program or calls a URL.
const EXPANSIONS: [&str; 3] = ["__exec", "__rest", "configExpand"];

/// Each value by its dotted path.
pub type Flat = BTreeMap<String, Value>;

pub fn flatten(field: &str, given: &Map<String, Value>, findings: &mut Findings) -> Flat {
    let mut flat = Flat::new();
    for (key, value) in given {
        visit(field, key.clone(), value, &mut flat, findings);
    }
    for path in flat.keys() {
        let parents = path.match_indices('.').map(|(end, _)| &path[..end]);
        if let Some(parent) = parents.take(segments(path).len() - 1).find(|parent| flat.contains_key(*parent)) {
            let message = format!("has a value, and also holds {path}; remove one of them");
            findings.refuse(format!("{field}.{parent}"), message);
        }
    }
    flat
}

/// A parameter's own name may contain dots.
fn segments(path: &str) -> Vec<&str> {
    match path.split_once('.') {
        Some((PARAMETERS, name)) => vec![PARAMETERS, name],
        _ => path.split('.').collect(),
    }
}

fn visit(field: &str, path: String, value: &Value, flat: &mut Flat, findings: &mut Findings) {
    let at = format!("{field}.{path}");
    let is_parameter = matches!(segments(&path)[..], [PARAMETERS, _]);
    let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if path.split('.').any(|part| EXPANSIONS.contains(&part)) {
        return findings.refuse(at, "expansion directives are not run; write the value itself");
    }
    if path.split('.').count() > MAX_DEPTH || !path.split('.').all(is_word) {
        return findings.refuse(at, "is no name of a mongod option; write one such as storage.directoryPerDB");
    }
    let value = match value {
        Value::Object(fields) if !is_parameter || fields.keys().any(|key| EXPANSIONS.contains(&key.as_str())) => {
            return fields.iter().for_each(|(key, value)| visit(field, format!("{path}.{key}"), value, flat, findings));
        }
        // The server takes a parameter's document as JSON text.
        Value::Object(_) => value.to_string().into(),
        Value::Array(_) if is_parameter => {
            return findings.refuse(at, "a parameter cannot be a list; join the values with commas");
        }
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            return findings.refuse(at, "a list of options holds only plain values; remove the dashes");
        }
        _ if path == PARAMETERS => return findings.refuse(at, "needs fields; write indented `name: value` lines"),
        value => value.clone(),
    };
    if let Some(other) = flat.insert(path, value.clone()).filter(|other| *other != value) {
        findings.refuse(at, format!("is set twice, to {other} and to {value}; remove the nested or the dotted one"));
    }
}

/// As in `mongod.conf`.
pub fn nest(flat: Flat) -> Map<String, Value> {
    let mut root = Value::Object(Map::new());
    for (path, value) in flat {
        let mut node = &mut root;
        for segment in segments(&path) {
            // Only a manifest that is refused has a value where a section belongs.
            if !node.is_object() {
                *node = Map::new().into();
            }
            node = &mut node[segment];
        }
        *node = value;
    }
    root.as_object_mut().map(std::mem::take).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_options_are_the_same_nested_and_flat() {
        let sample = r#"{"net.tls": {"mode": "a"}, "net": {"port": 1}, "setParameter": {"a.b": {"c": 1}}, "x.y": [1]}"#;
        holdfast_test_support::fuzz(&[sample], |bytes| {
            let (Ok(given), mut findings) = (serde_json::from_slice(bytes), Findings::default()) else { return false };
            let flat = flatten("", &given, &mut findings);
            let again = flatten("", &nest(flat.clone()), &mut Findings::default());
            assert!(!findings.errors.is_empty() || again == flat);
            findings.errors.is_empty()
        });
    }
}

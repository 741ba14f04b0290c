//! What the last release names, hashes and serializes. Additions pass; a change or a removal fails, because it would
//! restart pods on an upgrade, orphan objects, or keep old and new agents from understanding each other.

mod messages;
mod objects;

use std::collections::BTreeSet;

use serde_json::Value;

/// One line of `path = value` for each leaf.
fn leaves(path: &str, value: &Value) -> BTreeSet<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (format!("{path}.{name}"), field)).collect(),
        Value::Array(items) => items.iter().map(|item| (format!("{path}[]"), item)).collect(),
        leaf => return [format!("{path} = {leaf}")].into(),
    };
    children.into_iter().flat_map(|(path, child)| leaves(&path, child)).collect()
}

//! A rack's overrides.

use std::collections::HashMap;

use serde_json::{Map, Value};

/// Maps merge by key and lists of maps by `name`. Anything else is replaced.
pub fn merge(base: &mut Map<String, Value>, overrides: &Map<String, Value>) {
    for (key, new) in overrides {
        match (base.get_mut(key), new) {
            (Some(Value::Object(old)), Value::Object(new)) if !is_another_medium(key, old, new) => merge(old, new),
            (Some(Value::Array(old)), Value::Array(new)) if is_named(old) && is_named(new) => merge_named(old, new),
            _ => drop(base.insert(key.clone(), new.clone())),
        }
    }
}

/// The settings of one kind of storage mean nothing to another.
fn is_another_medium(key: &str, old: &Map<String, Value>, new: &Map<String, Value>) -> bool {
    let swaps = |from: &str, to: &str| old.contains_key(from) && new.contains_key(to);
    let retyped = new.get("type").is_some_and(|kind| old.get("type") != Some(kind));
    super::TYPED.contains(&key) && (retyped || swaps("files", "devices") || swaps("devices", "files"))
}

fn is_named(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(|item| item.get("name").is_some())
}

fn merge_named(base: &mut Vec<Value>, overrides: &[Value]) {
    let mut places: HashMap<_, _> =
        base.iter().map(|old| old["name"].clone()).enumerate().rev().map(|(index, name)| (name, index)).collect();
    for new in overrides {
        let place = *places.entry(new["name"].clone()).or_insert(base.len());
        match (base.get_mut(place), new) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(old, new),
            _ => base.push(new.clone()),
        }
    }
}

//! Whether an object still holds what we applied, told from the object alone.
//!
//! The API server records which fields each manager set, and takes a field away from us when somebody else changes or
//! removes it. So our fields of the live object equal the desired object exactly when an apply would change nothing.
//! That needs no memory of earlier applies, and is blind to defaults and to what others add.

use kube::core::DynamicObject;
use serde_json::{Map, Value};

use crate::FIELD_MANAGER;
use crate::digest::fingerprint;

/// The fingerprint of an object that we have never applied.
pub(crate) const NONE: u64 = 0;

/// A fingerprint of the fields that we have applied to this object.
pub(crate) fn applied(live: &DynamicObject) -> u64 {
    let mut entries = live.metadata.managed_fields.iter().flatten();
    let ours = entries
        .find(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER) && entry.operation.as_deref() == Some("Apply"));
    let Some(fields) = ours.and_then(|entry| entry.fields_v1.as_ref()) else { return NONE };
    let mut fields = extract(&serde_json::to_value(live).unwrap_or_default(), &fields.0);
    prune(&mut fields);
    fingerprint(&fields)
}

/// What [`applied`] gives once this object has been applied.
pub(crate) fn wanted(desired: &Value) -> u64 {
    let mut fields = desired.clone();
    if let Some(object) = fields.as_object_mut() {
        object.retain(|name, _| name != "apiVersion" && name != "kind");
    }
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| name != "name" && name != "namespace");
    }
    prune(&mut fields);
    fingerprint(&fields)
}

/// Drops fields that are null or empty, which the API server does not store.
pub(crate) fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(fields) => fields.retain(|_, field| {
            prune(field);
            !(field.is_null()
                || field.as_array().is_some_and(Vec::is_empty)
                || field.as_object().is_some_and(Map::is_empty))
        }),
        _ => {}
    }
}

/// The part of `value` that a `FieldsV1` tree names. A leaf of the tree stands for a whole value.
fn extract(value: &Value, tree: &Value) -> Value {
    let Some(tree) = tree.as_object().filter(|tree| !tree.is_empty()) else { return value.clone() };
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(name, field)| Some((name.clone(), extract(field, tree.get(&format!("f:{name}"))?))))
            .collect(),
        Value::Array(items) => items
            .iter()
            .filter_map(|item| Some(extract(item, tree.iter().find(|(path, _)| selects(path, item))?.1)))
            .collect(),
        _ => value.clone(),
    }
}

/// A list's item is named by some of its fields (`k:`) or by its value (`v:`).
fn selects(path: &str, item: &Value) -> bool {
    match path.split_once(':').map(|(prefix, json)| (prefix, serde_json::from_str(json))) {
        Some(("k", Ok(Value::Object(keys)))) => keys.iter().all(|(name, value)| item.get(name) == Some(value)),
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn desired() -> Value {
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "db", "namespace": "demo", "labels": {"app": "db"}},
            "spec": {"selector": {"role": "primary"}, "ports": [{"port": 5432, "protocol": "TCP"}]},
        })
    }

    fn live(edit: impl Fn(&mut Value)) -> DynamicObject {
        let mut live = desired();
        live["metadata"]["managedFields"] = json!([{"manager": "holdfast", "operation": "Apply", "fieldsV1": {
            "f:metadata": {"f:labels": {"f:app": {}}},
            "f:spec": {
                "f:selector": {},
                "f:ports": {r#"k:{"port":5432,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:protocol": {}}},
            },
        }}]);
        edit(&mut live);
        serde_json::from_value(live).unwrap()
    }

    #[test]
    fn defaults_and_additions_by_others_are_not_drift() {
        let live = live(|live| {
            live["metadata"]["labels"]["team"] = json!("payments");
            live["spec"]["clusterIP"] = json!("10.0.0.1");
            live["spec"]["ports"] =
                json!([{"port": 1, "protocol": "TCP"}, {"port": 5432, "protocol": "TCP", "nodePort": 3}]);
        });
        assert_eq!(applied(&live), wanted(&desired()));
    }

    #[test]
    fn a_changed_or_lost_field_is_drift() {
        let edits: [fn(&mut Value); 4] = [
            |live| live["spec"]["selector"]["extra"] = json!("x"),
            |live| live["spec"]["ports"][0]["port"] = json!(1),
            |live| live["metadata"]["labels"] = json!({}),
            |live| live["metadata"]["managedFields"] = json!([]),
        ];
        for (index, edit) in edits.into_iter().enumerate() {
            assert_ne!(applied(&live(edit)), wanted(&desired()), "edit {index}");
        }
    }

    #[test]
    fn a_field_that_is_no_longer_wanted_needs_an_apply() {
        let mut desired = desired();
        desired["metadata"]["labels"] = json!({});
        assert_ne!(applied(&live(|_| {})), wanted(&desired));
    }
}

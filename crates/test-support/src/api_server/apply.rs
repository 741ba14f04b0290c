//! Server-side apply, always forced. Every list is atomic, and other writes take no field away from a manager.

use serde_json::{Value, json};

pub fn apply(object: &mut Value, applied: &Value, manager: &str) {
    let mut managers = object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    for earlier in managers.extract_if(.., |entry| entry["manager"] == manager) {
        remove(object, &earlier["fieldsV1"]);
    }
    json_patch::merge(object, applied);

    let mut owned = applied.clone();
    let identity = json!({"name": null, "namespace": null, "uid": null, "resourceVersion": null});
    json_patch::merge(&mut owned, &json!({"apiVersion": null, "kind": null, "metadata": identity}));
    managers
        .push(json!({"manager": manager, "operation": "Apply", "fieldsType": "FieldsV1", "fieldsV1": fields(&owned)}));
    object["metadata"]["managedFields"] = managers.into();
}

/// As a `FieldsV1` tree.
fn fields(value: &Value) -> Value {
    let entries = value.as_object().into_iter().flatten();
    entries.map(|(name, field)| (format!("f:{name}"), fields(field))).collect()
}

fn remove(value: &mut Value, tree: &Value) {
    let Some(entries) = value.as_object_mut() else { return };
    entries.retain(|name, field| {
        let Some(subtree) = tree.get(format!("f:{name}")) else { return true };
        remove(field, subtree);
        field.as_object().is_some_and(|rest| !rest.is_empty())
    });
}

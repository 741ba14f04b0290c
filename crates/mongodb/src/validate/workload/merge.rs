//! Laying one part of a StatefulSet over another.

use std::collections::HashMap;

use serde_json::Value;

/// Lists whose items are merged one by one, with the field that names an item. Any other list is replaced.
const NAMED_LISTS: [(&str, &str); 8] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("volumes", "name"),
    ("env", "name"),
    ("imagePullSecrets", "name"),
    ("volumeMounts", "mountPath"),
    ("ports", "containerPort"),
    ("hostAliases", "ip"),
];

/// Items of `base` keep their places, so a field's path in `base` is also its path in the result.
pub fn merge(base: &mut Value, over: &Value) {
    let (Value::Object(fields), Value::Object(over)) = (&mut *base, over) else {
        return base.clone_from(over);
    };
    for (key, value) in over.iter().filter(|(_, value)| !value.is_null()) {
        let id = NAMED_LISTS.iter().find(|(list, _)| list == key).map(|(_, id)| *id);
        match (fields.entry(key).or_insert(Value::Null), value, id) {
            (Value::Array(items), Value::Array(more), Some(id)) => {
                let inherited: HashMap<_, _> =
                    items.iter().enumerate().rev().map(|(index, it)| (it[id].clone(), index)).collect();
                for item in more {
                    match inherited.get(&item[id]).map(|&index| &mut items[index]) {
                        Some(known) if key.ends_with("ontainers") => merge(known, item),
                        // A volume or a variable has one source, so two must not be mixed.
                        Some(known) => known.clone_from(item),
                        None => items.push(item.clone()),
                    }
                }
            }
            (field, value, _) => merge(field, value),
        }
    }
}

//! Files made from the Rust types. `UPDATE_GENERATED=1` writes them anew instead of comparing them.

use std::fs;

use serde_json::Value;

use crate::{holdfast, repository};

const INTRODUCTION: &str = "\
# Field reference

Generated from the CRDs by `UPDATE_GENERATED=1 scripts/cargo-static test --test offline`. `kubectl explain` shows the
same text. A field of the type `embedded` holds one of Kubernetes' own types, or is not acted on: the API server stores
it unchecked, and `holdfast check` and the operator check what they act on.
";

fn assert_current(path: &str, want: &str) {
    let file = repository().join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&file, want).unwrap();
    }
    let is_current = fs::read_to_string(file).is_ok_and(|text| text == want);
    assert!(is_current, "{path} is out of date; run UPDATE_GENERATED=1 scripts/cargo-static test --test offline");
}

fn crds() -> String {
    let (succeeded, text) = holdfast(&repository(), &["crds"]);
    assert!(succeeded, "{text}");
    text
}

#[test]
fn the_chart_holds_the_binarys_crds() {
    assert_current("charts/holdfast/files/crds.yaml", &crds());
}

#[test]
fn the_chart_installs_this_version() {
    let chart: Value =
        serde_saphyr::from_str(&fs::read_to_string(repository().join("charts/holdfast/Chart.yaml")).unwrap()).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_reference_describes_every_field() {
    let definitions: Vec<Value> = serde_saphyr::from_str_multiple(&crds()).unwrap();
    let mut page = INTRODUCTION.to_owned();
    for crd in definitions.iter().filter(|definition| definition["kind"] == "CustomResourceDefinition") {
        let (spec, version) = (&crd["spec"], &crd["spec"]["versions"][0]);
        let schema = &version["schema"]["openAPIV3Schema"];
        let [kind, group, version] = [&spec["names"]["kind"], &spec["group"], &version["name"]].map(text);
        page += &format!("\n## {kind} ({group}/{version})\n\n{}\n", text(&schema["description"]));
        for older in spec["versions"].as_array().into_iter().flatten().skip(1) {
            page += &format!("\n`{group}/{}` is served too, with the same fields.\n", text(&older["name"]));
        }
        for part in ["spec", "status"] {
            section(part, &schema["properties"][part], &mut page);
        }
    }
    assert_current("docs/reference/fields.md", &page);
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A table of an object's fields, then a section for each field that has fields.
fn section(path: &str, schema: &Value, page: &mut String) {
    if let Some(items) = schema.get("items") {
        return section(&format!("{path}[]"), items, page);
    }
    // Conditions are Kubernetes' own type.
    let Some(fields) = schema["properties"].as_object().filter(|_| path != "status.conditions[]") else { return };
    *page += &format!("\n### `{path}`\n\n| Field | Type | Meaning |\n| --- | --- | --- |\n");
    for (name, field) in fields {
        let meaning = text(&field["description"]);
        assert!(!meaning.is_empty(), "{path}.{name} has no doc comment");
        let is_required =
            schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into()));
        *page +=
            &format!("| `{name}` | {}{} | {meaning} |\n", type_of(field), if is_required { ", required" } else { "" });
    }
    for (name, field) in fields {
        section(&format!("{path}.{name}"), field, page);
    }
}

fn type_of(field: &Value) -> String {
    if let Some(values) = field["enum"].as_array() {
        return values.iter().map(|value| format!("`{}`", text(value))).collect::<Vec<_>>().join(", ");
    }
    match text(&field["type"]) {
        "array" => format!("list of {}", type_of(&field["items"])),
        "object" if field.get("additionalProperties").is_some() => {
            format!("map of {}", type_of(&field["additionalProperties"]))
        }
        "object" if field.get("properties").is_none() => "embedded".into(),
        "integer" if field.get("maximum").is_some() => format!("integer, {} to {}", field["minimum"], field["maximum"]),
        "" if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        other => other.into(),
    }
}

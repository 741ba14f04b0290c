//! What must hold for any manifest that fits its schema.

use std::time::Instant;

use serde_json::Value;

use crate::{naming, report, soak_steps};

const QUICK: u64 = 160;
/// At least one in so many must be accepted.
const FAIR_SHARE: u64 = 6;

/// `reconcile` gives everything that a manifest comes to, or why it is refused. Its answer must be the same each time,
/// and name no object and no label that the API server would refuse.
pub fn try_manifests(manifest: impl Fn(u64) -> Value, reconcile: impl Fn(&Value) -> Result<Value, String>) {
    let (start, count, mut accepted) = (Instant::now(), QUICK.max(soak_steps() / 200), 0);
    for seed in 0..count {
        let mut manifest = manifest(seed);
        manifest["metadata"]["namespace"] = "n".repeat(63).into();
        let attempt = || {
            let outcome = reconcile(&manifest);
            assert!(outcome == reconcile(&manifest), "a second look gave another answer");
            match &outcome {
                Ok(objects) => check_objects(objects),
                Err(refusal) => assert!(!refusal.is_empty(), "it is refused with no cause"),
            }
            accepted += u64::from(outcome.is_ok());
        };
        naming(|| format!("seed {seed}: {}", abridged(&manifest)), attempt);
    }
    report(&format!("{count} manifests, {accepted} accepted,"), start);
    assert!(accepted * FAIR_SHARE >= count, "only {accepted} of {count} get past validation");
    assert!(accepted < count, "none is refused");
}

fn check_objects(value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(check_objects),
        Value::Object(fields) => {
            if let Some(metadata) = fields.get("metadata") {
                check_metadata(value["kind"].as_str().unwrap_or_default(), metadata);
            }
            fields.values().for_each(check_objects);
        }
        _ => {}
    }
}

fn check_metadata(kind: &str, metadata: &Value) {
    let is_word = |text: &str, longest: usize, inner: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
        text.len() <= longest && has_plain_ends && text.chars().all(|c| is_plain(c) || inner.contains(c))
    };
    // A StatefulSet's name and an 11-character suffix must fit in a label's value.
    let (longest, inner) = match kind {
        "StatefulSet" => (52, "-"),
        "Service" => (63, "-"),
        _ => (253, "-."),
    };
    if let Some(name) = metadata["name"].as_str() {
        assert!(is_word(name, longest, inner) && name == name.to_lowercase(), "{name:?} cannot name a {kind}");
    }
    let entries = |key: &str| metadata[key].as_object().into_iter().flatten();
    for (key, value) in entries("labels") {
        let value = value.as_str().expect("a label's value is text");
        assert!(value.is_empty() || is_word(value, 63, "-_."), "{value:?} is no value for the label {key}");
    }
    for (key, _) in entries("labels").chain(entries("annotations")) {
        assert!(is_word(key.split_once('/').map_or(key, |(_, name)| name), 63, "-_."), "{key:?} is no key");
    }
    let bytes: usize = entries("annotations").map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    assert!(bytes <= 257 << 10, "a {kind} has {bytes} bytes of annotations");
}

/// Short enough to read.
fn abridged(value: &Value) -> Value {
    match value {
        Value::String(text) if text.len() > 70 => format!("{text:.20}… ({} bytes)", text.len()).into(),
        Value::Array(items) if items.len() > 4 => {
            items.iter().take(2).map(abridged).chain([format!("… ({} items)", items.len()).into()]).collect()
        }
        Value::Array(items) => items.iter().map(abridged).collect(),
        Value::Object(fields) => fields.iter().take(30).map(|(key, it)| (format!("{key:.70}"), abridged(it))).collect(),
        _ => value.clone(),
    }
}

//! Decoding part of a manifest, with an error for each wrong type and each unknown field.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_path_to_error::Segment;

use super::reader::{Notes, Reader, explain};
use super::spelling::{nearest, unknown_field};
use super::{Finding, Findings};

/// The most that an API server takes in one request.
const MAX_SPEC_BYTES: usize = 3 << 20;
/// Serde stops at a value that cannot be read, so each one costs another pass.
const MAX_PASSES: usize = 50;

impl Findings {
    /// Decodes the value at `field`, and refuses wrong types and unknown fields. A null counts as absent.
    ///
    /// After a refusal it returns the rest, so that validation can go on. That must not be acted on.
    pub fn decode<T: Serialize + DeserializeOwned>(&mut self, field: &str, mut value: Value) -> Option<T> {
        drop_nulls(&mut value);
        if field == "spec" && value.to_string().len() > MAX_SPEC_BYTES {
            let limit = MAX_SPEC_BYTES >> 20;
            self.refuse(field, format!("is larger than the {limit} MiB that an API server takes; shorten it"));
            return None;
        }
        for _ in 0..MAX_PASSES {
            let notes = RefCell::default();
            let reader = Reader { value: &value, field: field.into(), notes: &notes };
            let outcome = serde_path_to_error::deserialize::<_, T>(reader);
            let mut notes: Notes = notes.into_inner();
            notes.slips.drain(..).for_each(|(field, message)| self.refuse_unreadable(&field, message));
            match outcome {
                Ok(decoded) => {
                    self.refuse_unknown(field, &value, &json!(decoded), &notes);
                    return Some(decoded);
                }
                Err(error) => {
                    let path: Vec<_> = error.path().iter().cloned().collect();
                    self.refuse_unreadable(&join(field, &path), explain(&error.inner().to_string()));
                    let discarded = discard(&mut value, &path)?;
                    self.unreadable.insert(join(field, &path[..discarded]));
                }
            }
        }
        self.errors.push(Finding::new(field, "may have more errors; correct these, and check again"));
        None
    }

    /// Kubernetes' own types skip unknown fields, so these are found by comparing with what was decoded.
    fn refuse_unknown(&mut self, field: &str, given: &Value, known: &Value, notes: &Notes) {
        match (given, known) {
            _ if given == known => {}
            (Value::Object(given), Value::Object(known)) => {
                for (key, value) in given {
                    let inner = format!("{field}.{key}");
                    match known.get(key) {
                        Some(known) => self.refuse_unknown(&inner, value, known, notes),
                        None => self.refuse(inner, unknown_field(meant(field, key, known, notes).as_deref())),
                    }
                }
            }
            (Value::Array(given), Value::Array(known)) => {
                for (index, (given, known)) in given.iter().zip(known).enumerate() {
                    self.refuse_unknown(&format!("{field}[{index}]"), given, known, notes);
                }
            }
            _ => {}
        }
    }
}

/// The nearest name at this level, or else the same name one level out or in, as after a slip in indentation.
fn meant(field: &str, key: &str, known: &Map<String, Value>, notes: &Notes) -> Option<String> {
    // A struct with a flattened part does not tell serde its names.
    let names = match notes.structs.get(field) {
        Some(names) => names.to_vec(),
        None => known.keys().map(String::as_str).collect(),
    };
    if let Some(name) = nearest(key, names.iter().copied()) {
        return Some(name.into());
    }
    let outer = field.rsplit_once('.').map(|(outer, _)| outer.to_owned());
    let mut levels = outer.into_iter().chain(names.iter().map(|name| format!("{field}.{name}")));
    let level = levels.find(|level| notes.structs.get(level).is_some_and(|names| names.contains(&key)))?;
    Some(format!("{level}.{key}"))
}

fn join(field: &str, path: &[Segment]) -> String {
    path.iter().fold(field.into(), |outer, segment| match segment {
        Segment::Seq { index } => format!("{outer}[{index}]"),
        other => format!("{outer}.{other}"),
    })
}

/// Takes out the value at `path`, or else the nearest around it, and returns the length of that one's path.
fn discard(value: &mut Value, path: &[Segment]) -> Option<usize> {
    let (first, rest) = path.split_first()?;
    let inner = match first {
        Segment::Seq { index } => value.get_mut(index)?,
        Segment::Map { key } => value.get_mut(key)?,
        _ => return None,
    };
    if let Some(length) = discard(inner, rest) {
        return Some(length + 1);
    }
    match first {
        Segment::Map { key } => _ = value.as_object_mut()?.remove(key),
        // The later items must keep their indexes, so this one is emptied: as fields, and then as text.
        _ if *inner == "" => return None,
        _ => *inner = if *inner == json!({}) { "".into() } else { json!({}) },
    }
    Some(1)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Container;

    use super::*;
    use crate::findings::Invalid;

    fn decode(value: Value) -> (Option<Container>, Vec<Finding>) {
        let mut findings = Findings::default();
        (findings.decode("c", value), findings.errors)
    }

    #[test]
    fn decoding_names_the_field_the_cause_and_the_remedy() {
        for (value, want) in [
            (json!({"name": "a", "resources": {"limits": {"cpu": 1}}, "env": null}), ""),
            (json!({"name": "a", "resorces": {}}), "c.resorces: unknown field; did you mean resources?"),
            (json!({"colour": 1}), "c.colour: unknown field; check its spelling and indentation"),
            (json!({"resources": {}, "limits": {}}), "c.limits: unknown field; did you mean c.resources.limits?"),
            (json!({"resources": {"image": "a"}}), "c.resources.image: unknown field; did you mean c.image?"),
            (json!({"env": [{"name": "A", "valu": "1"}]}), "c.env[0].valu: unknown field"),
            (json!({"env": [{"name": "A", "value": 1}]}), "c.env[0].value: integer `1` where text belongs; put"),
            (json!({"ports": [{"containerPort": "80"}]}), "c.ports[0].containerPort: string \"80\" where a number"),
            (json!({"env": {"name": "A"}}), "c.env: map where a list belongs"),
            (json!({"resources": [{}]}), "c.resources: a list where fields belong"),
        ] {
            let got = Invalid(decode(value).1).to_string();
            assert!(got.starts_with(want) && got.is_empty() == want.is_empty(), "{got:?} is not {want:?}");
        }
    }

    #[test]
    fn no_error_hides_another() {
        let (container, errors) = decode(json!({
            "name": "kept", "args": ["a", {"b": 1}, [], 2], "command": "run", "env": ["A=1", {"name": 1, "valu": ""}],
            "resources": {"limits": {"cpu": true}}, "stdin": "true", "tty": "perhaps",
        }));
        let mut fields: Vec<_> = errors.iter().map(|error| &error.field[2..]).collect();
        fields.sort();
        let want = "args[1] args[2] args[3] command env[0] env[1].name env[1].valu resources.limits.cpu stdin tty";
        assert_eq!((fields.join(" ").as_str(), container.unwrap().name.as_str()), (want, "kept"));
    }

    #[test]
    fn only_values_that_cannot_be_read_at_all_are_limited() {
        let errors = |value: Value| decode(json!({"env": vec![json!({"value": value}); 1000]})).1;
        assert_eq!(errors(json!(1)).len(), 1000);
        let unreadable = errors(json!([]));
        assert!(unreadable.len() == MAX_PASSES + 1 && unreadable[MAX_PASSES].message.contains("more errors"));
    }

    #[test]
    fn a_fuzzed_value_is_refused_unless_serde_reads_it_the_same() {
        let sample = r#"{"name": "a", "args": ["1"], "tty": true, "ports": [{"containerPort": 80}], "resources": {}}"#;
        holdfast_test_support::fuzz_text(&[sample], |text| {
            let Ok(mut value) = serde_json::from_str::<Value>(text) else { return false };
            let (container, errors) = decode(value.clone());
            drop_nulls(&mut value);
            assert!(!errors.is_empty() || container == Some(serde_json::from_value(value).unwrap()));
            errors.is_empty()
        });
    }

    #[test]
    fn a_spec_past_the_limit_is_refused() {
        // Two quotes make it JSON.
        let decode =
            |bytes: usize| Findings::default().decode::<String>("spec", "a".repeat(bytes - 2).into()).is_some();
        assert_eq!([MAX_SPEC_BYTES, MAX_SPEC_BYTES + 1].map(decode), [true, false]);
    }
}

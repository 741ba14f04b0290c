//! What validation has to say about a manifest, field by field.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Messages quote the user's values and end up in conditions and events, which have size limits.
const MAX_FIELD_CHARS: usize = 200;
const MAX_MESSAGE_CHARS: usize = 500;
const MAX_LISTED: usize = 20;
/// The most that an API server takes in one request.
const MAX_SPEC_BYTES: usize = 3 << 20;

/// A remark on one field. An error's message gives the cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Finding {
    pub field: String,
    pub message: String,
}

impl Finding {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: shorten(field.into(), MAX_FIELD_CHARS), message: shorten(message.into(), MAX_MESSAGE_CHARS) }
    }
}

/// Cuts out the middle, where a quoted value stands, so that the remedy at the end survives.
fn shorten(text: String, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text;
    }
    text.chars().take(limit / 2).chain(['…']).chain(text.chars().skip(length - limit / 2)).collect()
}

/// Why a manifest is refused. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid(pub Vec<Finding>);

impl fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed: Vec<String> = self.0.iter().take(MAX_LISTED).map(Finding::to_string).collect();
        formatter.write_str(&listed.join(". "))?;
        match self.0.len() - listed.len() {
            0 => Ok(()),
            more => write!(formatter, ". And {more} more"),
        }
    }
}

/// Collects every finding, so that one attempt shows all that there is to correct.
#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Finding>,
    /// Fields that are accepted but not acted on.
    pub ignored: Vec<Finding>,
}

impl Findings {
    pub fn refuse(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(Finding::new(field, message));
    }

    pub fn ignore(&mut self, field: impl Into<String>, why: impl Into<String>) {
        self.ignored.push(Finding::new(field, why));
    }

    /// Reports `value` as ignored unless it is empty, false or absent.
    pub fn ignore_if_set(&mut self, field: impl Into<String>, value: &impl Serialize, why: &str) {
        if serde_json::to_value(value).is_ok_and(|value| is_set(&value)) {
            self.ignore(field, why);
        }
    }

    /// Decodes the value at `field`, and refuses wrong types and unknown fields. A null counts as absent.
    ///
    /// Kubernetes' own types skip unknown fields, so these are found by encoding the result again and comparing.
    pub fn decode<T: Serialize + DeserializeOwned>(&mut self, field: &str, mut value: Value) -> Option<T> {
        drop_nulls(&mut value);
        if field == "spec" && value.to_string().len() > MAX_SPEC_BYTES {
            self.refuse(
                field,
                format!("is larger than the {} MiB that an API server takes; shorten it", MAX_SPEC_BYTES >> 20),
            );
            return None;
        }
        match serde_path_to_error::deserialize::<_, T>(&value) {
            Ok(decoded) => {
                self.refuse_unknown(field, &value, &serde_json::to_value(&decoded).unwrap_or_default());
                Some(decoded)
            }
            Err(error) => {
                let path = error.path().to_string();
                let field = if path == "." { field.to_owned() } else { format!("{field}.{path}") };
                self.refuse(field, explain(&error.into_inner().to_string()));
                None
            }
        }
    }

    fn refuse_unknown(&mut self, field: &str, given: &Value, known: &Value) {
        match (given, known) {
            (Value::Object(given), Value::Object(known)) => {
                for (key, value) in given {
                    let field = format!("{field}.{key}");
                    match known.get(key) {
                        Some(known) => self.refuse_unknown(&field, value, known),
                        None => self.refuse(field, "unknown field; check its spelling and indentation, or remove it"),
                    }
                }
            }
            (Value::Array(given), Value::Array(known)) => {
                for (index, (given, known)) in given.iter().zip(known).enumerate() {
                    self.refuse_unknown(&format!("{field}[{index}]"), given, known);
                }
            }
            // Serde would read a list as a struct's fields, in order.
            (Value::Array(_), Value::Object(_)) => self.refuse(field, "a list where fields belong; remove the dashes"),
            _ => {}
        }
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
    }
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

/// Adds a remedy to serde's description of the cause.
fn explain(cause: &str) -> String {
    let Some((found, wanted)) = cause.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "))
    else {
        return cause.to_owned();
    };
    let is_text = found.starts_with("string");
    let is_scalar = ["boolean", "integer", "floating point"].iter().any(|kind| found.starts_with(kind));
    match wanted {
        "a string" | "string or map" if found.starts_with("boolean") => {
            format!("{found} where text belongs; YAML reads on, off, yes and no as booleans, so put it in quotes")
        }
        "a string" if is_scalar => format!("{found} where text belongs; put the value in quotes"),
        "i32" | "i64" | "u32" | "u64" if is_text => format!("{found} where a number belongs; write it without quotes"),
        "i32" | "i64" | "u32" | "u64" => format!("{found} where a whole number belongs"),
        "a boolean" if is_text => format!("{found} where true or false belongs; write it without quotes"),
        "a sequence" => format!("{found} where a list belongs; start each item with a dash"),
        "a string" | "string or map" | "Quantity" | "IntOrString" | "Time" => format!("{found} where text belongs"),
        "a boolean" => format!("{found} where true or false belongs"),
        // Serde names a struct by its type, which means nothing to the user.
        _ => format!("{found} where fields belong; write them as indented `name: value` lines"),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Container;
    use serde_json::json;

    use super::*;

    #[test]
    fn decoding_names_the_field_the_cause_and_the_remedy() {
        for (value, want) in [
            (json!({"name": "a", "resources": {"limits": {"cpu": 1}}, "env": null}), ""),
            (json!({"name": "a", "resorces": {}}), "c.resorces: unknown field; check its spelling"),
            (json!({"env": [{"name": "A", "valu": "1"}]}), "c.env[0].valu: unknown field"),
            (json!({"env": [{"name": "A", "value": 1}]}), "c.env[0].value: integer `1` where text belongs; put"),
            (json!({"ports": [{"containerPort": "80"}]}), "c.ports[0].containerPort: string \"80\" where a number"),
            (json!({"env": {"name": "A"}}), "c.env: map where a list belongs"),
        ] {
            let mut findings = Findings::default();
            findings.decode::<Container>("c", value);
            let got = Invalid(findings.errors).to_string();
            assert!(got.starts_with(want) && got.is_empty() == want.is_empty(), "{got:?} is not {want:?}");
        }
    }

    #[test]
    fn huge_input_gives_a_short_message_that_keeps_its_remedy() {
        let finding = Finding::new("f", format!("{} is wrong; mend it", "é".repeat(100_000)));
        assert!(finding.message.len() < 1100 && finding.message.ends_with("mend it"));
        assert!(Invalid(vec![Finding::new("f", "m"); 25]).to_string().ends_with("f: m. And 5 more"));
    }

    #[test]
    fn a_spec_past_the_limit_is_refused() {
        // Two quotes make it JSON.
        let decode =
            |bytes: usize| Findings::default().decode::<String>("spec", "a".repeat(bytes - 2).into()).is_some();
        assert_eq!([MAX_SPEC_BYTES, MAX_SPEC_BYTES + 1].map(decode), [true, false]);
    }
}

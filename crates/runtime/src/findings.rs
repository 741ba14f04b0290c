//! What validation has to say about a manifest, field by field.

mod decode;
mod reader;
mod spelling;

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

pub use self::spelling::{nearest, unknown_field};

/// Messages quote the user's values and end up in conditions and events, which have size limits.
const MAX_FIELD_CHARS: usize = 200;
const MAX_MESSAGE_CHARS: usize = 500;
const MAX_LISTED: usize = 20;

/// A remark on one field. An error's message gives the cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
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
    /// What works, but is probably not meant or should be written another way.
    pub warnings: Vec<Finding>,
    /// Fields that validation does not see as the user wrote them.
    unreadable: BTreeSet<String>,
}

impl Findings {
    pub fn refuse(&mut self, field: impl Into<String>, message: impl Into<String>) {
        let field = field.into();
        if !self.touches_unreadable(&field) {
            self.errors.push(Finding::new(field, message));
        }
    }

    /// Refuses a field that validation will go on without. Later errors in it, or around it, would only follow from that.
    pub fn refuse_unreadable(&mut self, field: &str, message: impl Into<String>) {
        self.refuse(field, message);
        self.unreadable.insert(field.into());
    }

    /// Whether all that has been decoded is as the user wrote it.
    pub fn is_readable(&self) -> bool {
        self.unreadable.is_empty()
    }

    fn touches_unreadable(&self, field: &str) -> bool {
        let mut outer = field.match_indices(['.', '[']).map(|(end, _)| &field[..end]).chain([field]);
        let has_inner = |separator: &str| {
            let prefix = format!("{field}{separator}");
            self.unreadable.range(prefix.clone()..).next().is_some_and(|inner| inner.starts_with(&prefix))
        };
        !self.is_readable() && (outer.any(|it| self.unreadable.contains(it)) || has_inner(".") || has_inner("["))
    }

    pub fn warn(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.warnings.push(Finding::new(field, message));
    }

    /// Adds the findings of a check that ran by itself.
    pub fn append(&mut self, other: Self) {
        other.errors.into_iter().for_each(|error| self.refuse(error.field, error.message));
        self.ignored.extend(other.ignored);
        self.warnings.extend(other.warnings);
        self.unreadable.extend(other.unreadable);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_field_causes_no_further_errors() {
        let mut findings = Findings::default();
        findings.refuse_unreadable("a.b[0].c", "is wrong");
        for field in ["a", "a.b", "a.b[0].c", "a.b[0].c.d", "a.b[0].cd", "a.b[1]", "a.bc"] {
            findings.refuse(field, "is missing");
        }
        let fields: Vec<_> = findings.errors.iter().map(|error| error.field.as_str()).collect();
        assert_eq!(fields, ["a.b[0].c", "a.b[0].cd", "a.b[1]", "a.bc"]);
    }

    #[test]
    fn huge_input_gives_a_short_message_that_keeps_its_remedy() {
        let finding = Finding::new("f", format!("{} is wrong; mend it", "é".repeat(100_000)));
        assert!(finding.message.len() < 1100 && finding.message.ends_with("mend it"));
        assert!(Invalid(vec![Finding::new("f", "m"); 25]).to_string().ends_with("f: m. And 5 more"));
    }
}

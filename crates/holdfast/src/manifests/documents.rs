//! Splitting a file into documents as kubectl does, so that a broken one hides no other.

use serde_json::Value;

use super::scalar;
use super::yaml::{self, Document, SyntaxError};

const SEPARATOR: &str = "---";

/// A document, and the text that it was read from.
pub struct Part<'a> {
    pub text: &'a str,
    pub first_line: usize,
    pub document: Result<Document, SyntaxError>,
}

pub fn split(text: &str) -> impl Iterator<Item = Part<'_>> {
    let mut ends = text.match_indices("\n---").map(|(index, _)| index + 1).chain([text.len()]);
    let (mut start, mut line) = (0, 1);
    let sections = std::iter::from_fn(move || {
        let (section, first_line) = (&text[start..ends.next()?], line);
        (start, line) = (start + section.len(), line + newlines(section));
        Some(read_section(section, first_line))
    });
    sections.flatten()
}

fn newlines(text: &str) -> usize {
    text.matches('\n').count()
}

/// A section has any number of JSON values, as jq prints them, and then at most one YAML document.
fn read_section(mut text: &str, mut first_line: usize) -> Vec<Part<'_>> {
    if let Some(rest) = text.strip_prefix(SEPARATOR) {
        let (remainder, body) = rest.split_once('\n').unwrap_or((rest, ""));
        if !remainder.trim().is_empty() && !remainder.trim().starts_with('#') {
            let cause = format!("only a comment may follow {SEPARATOR} on its line");
            return vec![Part { text, first_line, document: Err(SyntaxError { line: first_line, cause }) }];
        }
        (text, first_line) = (body, first_line + 1);
    }
    let mut parts = Vec::new();
    while let Some((value, length)) = leading_json(text) {
        let (json, rest) = text.split_at(length);
        let line = first_line + newlines(&json[..json.len() - json.trim_start().len()]);
        // JSON is nearly always YAML too, whose reader knows the lines of repeated keys.
        let as_yaml = value.get("kind").and_then(|_| yaml::read(json, first_line).ok());
        let warnings = as_yaml.map(|document| document.warnings).unwrap_or_default();
        parts.push(Part { text: json, first_line, document: Ok(Document { value, line, warnings }) });
        (text, first_line) = (rest, first_line + newlines(json));
    }
    parts.push(Part { text, first_line, document: yaml::read(text, first_line) });
    parts
}

fn leading_json(text: &str) -> Option<(Value, usize)> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut value = stream.next()?.ok()?;
    normalize_numbers(&mut value);
    Some((value, stream.byte_offset()))
}

fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = number.as_f64().map(scalar::float).unwrap_or_default(),
        Value::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {}
    }
}

impl Part<'_> {
    /// The number of the first line that passes the test.
    pub fn line_where(&self, test: impl Fn(&str) -> bool) -> Option<usize> {
        self.text.lines().position(test).map(|index| self.first_line + index)
    }

    /// The first line with a template's braces outside quotes and comments.
    pub fn template_line(&self) -> Option<usize> {
        self.line_where(|line| {
            let before = ["{{", "{%"].iter().filter_map(|braces| line.find(braces)).min().map(|start| &line[..start]);
            before.is_some_and(|before| !before.contains('#') && before.matches(['"', '\'']).count() % 2 == 0)
        })
    }
}

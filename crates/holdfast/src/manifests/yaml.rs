//! From the parser's events to the JSON that kubectl would send.
//!
//! serde-saphyr's own deserializer differs from kubectl in numbers, keys and merges, and cannot report a repeated key.

use std::borrow::Cow;
use std::collections::HashMap;

use holdfast_runtime::findings::Finding;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput};

use super::scalar;

/// As for JSON.
const MAX_DEPTH: usize = 128;
/// Anchors and aliases may copy this many nodes for each that is written out, and so many in all.
const MAX_COPIES_PER_NODE: usize = 100;
const MAX_COPIES: usize = 400_000;
/// Each costs another pass over the document.
const MAX_CRAMPED_COMMENTS: usize = 50;

pub struct Document {
    pub value: Value,
    pub line: usize,
    pub warnings: Vec<Finding>,
}

pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
}

pub fn warning(line: usize, message: impl Into<String>) -> Finding {
    Finding::new(format!("line {line}"), message)
}

/// Reads the first document of `text`, which starts on `first_line` of its file.
pub fn read(text: &str, first_line: usize) -> Result<Document, SyntaxError> {
    let mut text = Cow::from(text);
    // kubectl takes a comment that directly follows a quote or a bracket, which the specification forbids.
    let mut mended = 0;
    loop {
        let (error, at) = match parse(&text, first_line) {
            Ok(document) => return Ok(document),
            Err(failure) => failure,
        };
        let cramped = at.and_then(|at| text.char_indices().nth(at)).filter(|(_, found)| *found == '#');
        match cramped.filter(|(offset, _)| text[..*offset].ends_with(['"', '\'', ']', '}'])) {
            Some((offset, _)) if mended < MAX_CRAMPED_COMMENTS => text.to_mut().insert(offset, ' '),
            _ => return Err(error),
        }
        mended += 1;
    }
}

/// An error of the parser's comes with the index of its character.
fn parse(text: &str, first_line: usize) -> Result<Document, (SyntaxError, Option<usize>)> {
    let mut options = Options::default();
    options.emit_comments = false;
    let mut composer = Composer {
        events: Parser::new_from_str_with_options(text, options),
        first_line,
        line: first_line,
        failed_at: None,
        anchors: HashMap::new(),
        written: 0,
        copied: 0,
        warnings: Vec::new(),
    };
    composer.document().map_err(|cause| (SyntaxError { line: composer.line, cause }, composer.failed_at))
}

struct Composer<'a> {
    events: Parser<'a, StrInput<'a>>,
    first_line: usize,
    /// That of the latest event.
    line: usize,
    failed_at: Option<usize>,
    anchors: HashMap<usize, Value>,
    written: usize,
    copied: usize,
    warnings: Vec<Finding>,
}

impl<'a> Composer<'a> {
    /// The next event that starts or ends a node, or else the end of the stream.
    fn next(&mut self) -> Result<Event<'a>, String> {
        loop {
            let Some(next) = self.events.next() else { return Ok(Event::StreamEnd) };
            let line = next.as_ref().map_or_else(|error| error.marker().line(), |(_, span)| span.start.line());
            self.line = self.first_line + line.saturating_sub(1);
            self.failed_at = next.as_ref().err().map(|error| error.marker().index());
            match next.map_err(|error| error.info())?.0 {
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                event => return Ok(event),
            }
        }
    }

    fn document(&mut self) -> Result<Document, String> {
        let (first, line) = (self.next()?, self.line);
        let value = if first == Event::StreamEnd { Value::Null } else { self.node(first, 0)? };
        if self.next() != Ok(Event::StreamEnd) {
            let message = "kubectl ignores all from here to the next ---; check the indentation, or add a --- line";
            self.warnings.push(warning(self.line, message));
        }
        Ok(Document { value, line, warnings: std::mem::take(&mut self.warnings) })
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, String> {
        check_depth(depth)?;
        self.written += 1;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                self.written += text_weight(&text);
                match tag {
                    Some(tag) => {
                        scalar::tagged(&tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default(), &text)?
                    }
                    None if style == ScalarStyle::Plain => scalar::plain(&text)?,
                    None => text.into(),
                }
            }
            Event::SequenceStart(..) => self.sequence(depth)?,
            Event::MappingStart(..) => self.mapping(depth)?,
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or("an alias is inside its own anchor")?.clone();
                self.count_copy(&value, depth)?;
                value
            }
            _ => return Err("a value is missing".into()),
        };
        if let Some(anchor) = anchor {
            self.count_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        self.copied += weight(value, depth)?;
        if self.copied > MAX_COPIES.min(MAX_COPIES_PER_NODE * self.written) {
            return Err("its aliases expand to too much".into());
        }
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, String> {
        let mut fields = Map::new();
        // Where each key was written, unless a merge has replaced it.
        let mut lines = HashMap::new();
        loop {
            let (event, line) = (self.next()?, self.line);
            let is_merge = match &event {
                Event::MappingEnd => return Ok(fields.into()),
                Event::Scalar(text, ScalarStyle::Plain, _, tag) => {
                    text == "<<" && tag.as_ref().is_none_or(|tag| tag.suffix() == "merge")
                }
                _ => false,
            };
            let key = key_text(self.node(event, depth + 1)?)?;
            let event = self.next()?;
            let value = self.node(event, depth + 1)?;
            if is_merge {
                for (key, value) in merged(value)? {
                    if let Some(earlier) = lines.remove(&key).filter(|_| fields.get(&key) != Some(&value)) {
                        let message = format!("this merge replaces {key:?} of line {earlier}; put the merge first");
                        self.warnings.push(warning(line, message));
                    }
                    fields.insert(key, value);
                }
                continue;
            }
            if let Some(earlier) = lines.insert(key.clone(), line) {
                if depth == 0 && is_another_object(&key, &fields[&key], &value) {
                    self.line = line;
                    return Err(format!("a second {key} would replace the first object; put --- between two objects"));
                }
                let message = format!("the key {key:?} is also on line {earlier}, and the last one wins; keep one");
                self.warnings.push(warning(line, message));
            }
            fields.insert(key, value);
        }
    }
}

/// kubectl would silently apply only the second.
fn is_another_object(key: &str, earlier: &Value, later: &Value) -> bool {
    match key {
        "kind" => earlier != later,
        "metadata" => earlier["name"].is_string() && earlier["name"] != later["name"],
        _ => false,
    }
}

fn key_text(key: Value) -> Result<String, String> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        Value::Null => Err("a key is empty or null".into()),
        Value::Array(_) | Value::Object(_) => Err("a list or a map is used as a key".into()),
    }
}

/// The fields that `<<` brings in. Of several maps, the first wins.
fn merged(value: Value) -> Result<Map<String, Value>, String> {
    let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
    let mut fields = Map::new();
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err("<< takes a map, or a list of maps".into()) };
        fields.extend(source);
    }
    Ok(fields)
}

fn check_depth(depth: usize) -> Result<(), String> {
    if depth < MAX_DEPTH { Ok(()) } else { Err(format!("it is nested more than {MAX_DEPTH} deep")) }
}

/// Its size in nodes. Fails if it is too deep to stand at `depth`.
fn weight(value: &Value, depth: usize) -> Result<usize, String> {
    check_depth(depth)?;
    let inner: Result<usize, String> = match value {
        Value::String(text) => Ok(text_weight(text)),
        Value::Array(items) => items.iter().map(|item| weight(item, depth + 1)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, it)| Ok(1 + text_weight(key) + weight(it, depth + 1)?)).sum(),
        _ => Ok(0),
    };
    Ok(1 + inner?)
}

fn text_weight(text: &str) -> usize {
    text.len() / size_of::<Value>()
}

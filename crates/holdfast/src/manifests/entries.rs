//! What a file holds: objects, and parts that give none.

use std::path::{Path, PathBuf};

use holdfast_runtime::findings::Finding;
use serde_json::Value;

use super::documents::{self, Part};
use super::search::Origin;
use super::text::{MAX_FILE_MIB, Text};
use super::yaml::{SyntaxError, warning};
use crate::api_kind::ApiKind;

const TYPE_KEYS: [&str; 2] = ["apiVersion", "kind"];

pub struct Entry {
    pub path: PathBuf,
    /// Where its document starts. Absent for a whole file.
    pub line: Option<usize>,
    /// Whether the user named its file, which was otherwise found in a directory.
    pub is_named: bool,
    /// Whether its text names one of Holdfast's kinds or groups. Objects with no warning are not searched.
    pub names_ours: bool,
    pub warnings: Vec<Finding>,
    pub content: Content,
}

pub enum Content {
    /// It has a `kind` and an `apiVersion`.
    Object(Value),
    /// Why kubectl could not apply it.
    Unreadable(String),
    /// Which tool makes manifests of it.
    Unrendered(String),
}

impl Entry {
    /// Nothing is known of what it holds.
    pub fn inaccessible(path: PathBuf, cause: String) -> Self {
        let content = Content::Unreadable(cause);
        Self { path, line: None, is_named: false, names_ours: true, warnings: Vec::new(), content }
    }
}

/// Of a file that was found, what does not look like a manifest is left out: Helm values, workflows, lock files.
pub fn of(path: &Path, origin: &Origin, text: &Text, visit: &mut impl FnMut(Entry)) {
    let mut file = File { path, is_named: matches!(origin, Origin::Named), is_lossy: text.is_lossy, visit };
    let content = &text.content;
    // UTF-16 without a byte order mark is text but for these.
    let has_nul = content.contains('\0');
    if !file.is_named && !has_nul && !TYPE_KEYS.iter().any(|key| content.contains(key)) {
        return;
    }
    let whole = match origin {
        Origin::Chart(chart) if content.contains("{{") => {
            Content::Unrendered(format!("is a template; pipe `helm template {}` to -f -", chart.display()))
        }
        Origin::Patch(overlay) => {
            Content::Unrendered(format!("is a patch; pipe `kubectl kustomize {}` to -f -", overlay.display()))
        }
        _ if text.is_cut => Content::Unreadable(format!("is larger than {MAX_FILE_MIB} MiB; split it")),
        _ if has_nul => Content::Unreadable("is not UTF-8 text; save it as UTF-8".into()),
        _ => {
            let is_empty = |part: &Part<'_>| part.document.as_ref().is_ok_and(|it| it.value.is_null());
            let parts = documents::split(content).filter(|part| !is_empty(part));
            return parts.enumerate().for_each(|(index, part)| file.part(index + 1, part));
        }
    };
    file.no_object(None, &content.replace('\0', ""), whole);
}

struct File<'a, V> {
    path: &'a Path,
    is_named: bool,
    is_lossy: bool,
    visit: &'a mut V,
}

impl<V: FnMut(Entry)> File<'_, V> {
    fn add(&mut self, line: Option<usize>, names_ours: bool, warnings: Vec<Finding>, content: Content) {
        (self.visit)(Entry { path: self.path.into(), line, is_named: self.is_named, names_ours, warnings, content });
    }

    fn no_object(&mut self, line: Option<usize>, text: &str, content: Content) {
        let names_ours = names_ours(text);
        if self.is_named || names_ours || TYPE_KEYS.iter().all(|key| values_of(key, text).next().is_some()) {
            self.add(line, names_ours, Vec::new(), content);
        }
    }

    fn part(&mut self, number: usize, part: Part<'_>) {
        let lossy_line = self.is_lossy.then(|| part.line_where(|line| line.contains('\u{fffd}'))).flatten();
        let hint = no_break_space(&part).unwrap_or_default();
        let mut document = match part.document {
            Ok(document) => document,
            Err(ref error) => return self.no_object(Some(error.line), part.text, self.broken(&part, error)),
        };
        let line = Some(document.line);
        let message = "is not UTF-8, and kubectl replaces each such character; save the file as UTF-8";
        document.warnings.extend(lossy_line.map(|line| warning(line, message)));
        if document.value.is_array() {
            let message = "kubectl does not read a bare list; put --- between the objects, or use the kind List";
            document.warnings.push(warning(document.line, message));
        }
        let has_warnings_of_ours = !document.warnings.is_empty() && names_ours(part.text);
        for item in unpack(document.value) {
            if TYPE_KEYS.iter().all(|key| item[key].is_string()) {
                let warnings = std::mem::take(&mut document.warnings);
                self.add(line, has_warnings_of_ours, warnings, Content::Object(item));
                continue;
            }
            let names_ours = TYPE_KEYS.iter().filter_map(|key| item[key].as_str()).any(is_ours);
            // Helm values may have a `kind` too.
            if self.is_named || (names_ours && !(item["metadata"].is_null() && item["apiVersion"].is_null())) {
                let cause = format!("document {number} is not a Kubernetes object; it needs apiVersion and kind{hint}");
                self.add(line, names_ours, Vec::new(), Content::Unreadable(cause));
            }
        }
    }

    fn broken(&self, part: &Part<'_>, SyntaxError { line, cause }: &SyntaxError) -> Content {
        let template = part.template_line().filter(|first| first <= line);
        if template.is_some() && !self.is_named {
            return Content::Unrendered("is a template; render it, and pipe the result to -f -".into());
        }
        let hint = no_break_space(part);
        let hint = hint.or(template.map(|line| format!("; if line {line} is a template, render it first")));
        Content::Unreadable(format!("is not valid YAML or JSON: line {line}: {cause}{}", hint.unwrap_or_default()))
    }
}

/// Text copied from a web page has them, and nobody can see them.
fn no_break_space(part: &Part<'_>) -> Option<String> {
    part.line_where(|line| line.contains('\u{a0}')).map(|line| format!("; note the no-break space on line {line}"))
}

/// A list's items, or else the document itself. The items of a `PostgresList` need no kind of their own.
fn unpack(mut document: Value) -> Vec<Value> {
    let item_kind = document["kind"].as_str().map(|kind| kind.strip_suffix("List").unwrap_or(kind).to_owned());
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let mut items = match (&mut document, item_kind.is_some()) {
        (Value::Null, _) => Vec::new(),
        (Value::Array(items), _) => std::mem::take(items),
        (fields, true) => match fields.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            Some(Value::Null) if is_list => Vec::new(),
            _ => return vec![document],
        },
        _ => return vec![document],
    };
    if let Some(kind) = item_kind.filter(|kind| !kind.is_empty()) {
        for item in items.iter_mut().filter(|item| item.is_object() && TYPE_KEYS.iter().all(|key| item[key].is_null()))
        {
            (item["apiVersion"], item["kind"]) = (document["apiVersion"].clone(), kind.as_str().into());
        }
    }
    items.into_iter().flat_map(unpack).collect()
}

/// The word after each `KEY:` in text that may not parse.
fn values_of<'a>(key: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    let is_filler = |c: char| c.is_whitespace() || "\"'".contains(c);
    text.split(key).skip(1).filter_map(move |rest| {
        let value = rest.trim_start_matches(is_filler).strip_prefix(':')?.trim_start_matches(is_filler);
        value.split(|c: char| !c.is_alphanumeric() && !"./-".contains(c)).next()
    })
}

fn names_ours(text: &str) -> bool {
    TYPE_KEYS.iter().any(|key| values_of(key, text).any(is_ours))
}

/// For a kind or an apiVersion.
fn is_ours(name: &str) -> bool {
    let group = name.split('/').next().unwrap_or_default();
    let mut resources = ApiKind::all().map(ApiKind::resource);
    group == "holdfast.dev" || resources.any(|it| it.group == group || it.kind.eq_ignore_ascii_case(name))
}

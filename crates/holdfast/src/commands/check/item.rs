//! What `check` says of one object, or of a part of a file that gives none.

use std::fmt;
use std::path::PathBuf;

use holdfast_reconciler::commands::Remedy;
use holdfast_runtime::findings::Finding;
use serde::Serialize;

use crate::manifests::Manifest;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Valid,
    Refused,
    /// It works on a database under the original operator, and does nothing under Holdfast.
    NotActedOn,
    #[default]
    Skipped,
    Unchecked,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub path: String,
    pub line: Option<usize>,
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub verdict: Verdict,
    /// About all of it, where the findings are about its fields.
    pub message: Option<String>,
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub not_acted_on: Vec<Finding>,
    pub instead: Vec<Remedy>,
    /// The directory whose files kubectl would apply together with its own. Absent for the files that were named.
    #[serde(skip)]
    pub scope: Option<PathBuf>,
}

impl Item {
    pub fn about(self, manifest: &Manifest) -> Self {
        let metadata = |key| manifest.object["metadata"][key].as_str().filter(|it| !it.is_empty()).map(String::from);
        Self {
            api_version: Some(manifest.api_version().into()),
            kind: Some(manifest.kind().into()),
            namespace: metadata("namespace"),
            name: metadata("name"),
            ..self
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.as_deref().unwrap_or_default();
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let name = self.name.as_ref().map_or("with no name".into(), |name| format!("{namespace}{name}"));
        write!(out, "{}: ", self.path)?;
        match (self.verdict, &self.kind) {
            (Verdict::Unchecked, _) => write!(out, "not checked: it {message}"),
            (Verdict::Skipped, _) => write!(out, "skipped: {message}"),
            (_, None) => write!(out, "{message}"),
            (Verdict::Valid, Some(kind)) => write!(out, "{kind} {name}: valid"),
            (Verdict::Refused, Some(kind)) => write!(out, "{kind} {name}: refused"),
            (Verdict::NotActedOn, Some(kind)) => write!(out, "{kind} {name}: not acted on: {message}"),
        }?;
        match &self.instead[..] {
            [only] => write!(out, "; instead, {only}")?,
            all => all.iter().try_for_each(|remedy| write!(out, "\n  instead: {remedy}"))?,
        }
        for (label, all) in [("error", &self.errors), ("warning", &self.warnings), ("not acted on", &self.not_acted_on)]
        {
            all.iter().try_for_each(|finding| write!(out, "\n  {label}: {finding}"))?;
        }
        Ok(())
    }
}

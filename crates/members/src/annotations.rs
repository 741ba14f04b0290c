//! Which of Holdfast's annotations on a database are read.

use holdfast_runtime::findings::Findings;
use kube::core::ObjectMeta;

use crate::backups::is_about_backups;
use crate::marks::{DRAIN_TURNS, FOOTPRINT, PAUSED, RESTART};

/// Lists those that the kind does not read: a misspelt pause would otherwise pass for one. `own` are the kind's alone.
pub fn check_annotations(database: &ObjectMeta, own: &[&str], findings: &mut Findings) {
    let known = [&[PAUSED, RESTART], own].concat();
    let is_read = |key: &str| known.contains(&key) || is_about_backups(key) || [FOOTPRINT, DRAIN_TURNS].contains(&key);
    for (key, _) in database.annotations.iter().flatten() {
        if key.starts_with("holdfast.dev/") && !is_read(key) {
            let why = format!("this kind has no such annotation; use {}", known.join(" or "));
            findings.ignore(field(key), why);
        }
    }
}

/// How a finding names an annotation.
pub(crate) fn field(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

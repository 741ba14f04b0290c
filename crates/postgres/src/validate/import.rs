//! The annotations that ask for an import by dump and restore.

use holdfast_reconciler::backups::RESTORE_FROM_ANNOTATION;
use holdfast_runtime::findings::Findings;
use kube::ResourceExt;

use crate::api::Postgres;
use crate::api::spec::PostgresSpec;

pub const FROM: &str = "holdfast.dev/import-from";
pub const DATABASES: &str = "holdfast.dev/import-databases";
pub const JOBS: &str = "holdfast.dev/import-jobs";

const DEFAULT_JOBS: u32 = 4;
/// Each is a connection, to the source and to the new server.
const MAX_JOBS: u32 = 64;
const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub struct ImportRequest {
    /// The AppBinding that describes the source.
    pub binding: String,
    /// Empty means all.
    pub databases: Vec<String>,
    pub jobs: u32,
}

/// How a message names an annotation.
pub fn field(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

pub fn read(postgres: &Postgres, spec: &PostgresSpec, findings: &mut Findings) -> Option<ImportRequest> {
    let given = |key: &str| postgres.annotations().get(key).map(|value| value.trim());
    let Some(binding) = given(FROM) else {
        for key in [DATABASES, JOBS].into_iter().filter(|key| given(key).is_some()) {
            findings.refuse(field(key), format!("the database would start empty; name the source in {FROM}"));
        }
        return None;
    };
    findings.object_name(&field(FROM), binding);
    if postgres.metadata.name.as_deref() == Some(binding) {
        findings.refuse(field(FROM), "that is this database's own AppBinding; give the source's another name");
    }
    for (other, is_set) in [
        ("spec.remoteReplica", spec.remote_replica.is_some()),
        (RESTORE_FROM_ANNOTATION, given(RESTORE_FROM_ANNOTATION).is_some()),
    ] {
        if is_set {
            findings.refuse(field(FROM), format!("{other} also says where the data comes from; remove one of the two"));
        }
    }
    if spec.init.as_ref().is_some_and(|init| init.script.is_some() && !init.initialized) {
        findings.ignore("spec.init.script", "an imported database runs no init script");
    }
    let jobs =
        given(JOBS).map_or(Some(DEFAULT_JOBS), |text| text.parse().ok()).filter(|it| (1..=MAX_JOBS).contains(it));
    if jobs.is_none() {
        findings.refuse(field(JOBS), format!("write a whole number from 1 to {MAX_JOBS}, in quotes"));
    }
    let databases = given(DATABASES).map(databases).transpose().map_err(|why| findings.refuse(field(DATABASES), why));
    Some(ImportRequest { binding: binding.into(), databases: databases.ok()?.unwrap_or_default(), jobs: jobs? })
}

fn databases(list: &str) -> Result<Vec<String>, String> {
    let mut names: Vec<String> = Vec::new();
    for name in list.split(',').map(str::trim) {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(format!("{name:?} is not a database's name; write the names with commas between them"));
        } else if ["template0", "template1"].contains(&name) {
            return Err(format!("every server has its own {name}; remove it from the list"));
        } else if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use holdfast_runtime::findings::Invalid;
    use serde_json::{Value, json};

    use super::*;

    fn outcome(annotations: Value, spec: Value) -> String {
        let mut postgres = Postgres::new("demo", "db", Value::Null);
        postgres.metadata.annotations = serde_json::from_value(annotations).unwrap();
        let mut findings = Findings::default();
        let request = read(&postgres, &serde_json::from_value(spec).unwrap(), &mut findings);
        match request.filter(|_| findings.errors.is_empty() && findings.ignored.is_empty()) {
            Some(ImportRequest { binding, databases, jobs }) => format!("{binding} {databases:?} {jobs}"),
            None => Invalid([findings.errors, findings.ignored].concat()).to_string(),
        }
    }

    #[test]
    fn the_annotations_ask_for_an_import_or_say_what_is_wrong() {
        for (annotations, spec, want) in [
            (json!({FROM: "old"}), json!({}), "old [] 4"),
            (json!({FROM: "old", DATABASES: "a, my db,a", JOBS: "8"}), json!({}), r#"old ["a", "my db"] 8"#),
            (json!({DATABASES: "a"}), json!({}), "would start empty"),
            (json!({FROM: ""}), json!({}), "annotations[holdfast.dev/import-from]: "),
            (json!({FROM: "old", DATABASES: "a,"}), json!({}), "not a database's name"),
            (json!({FROM: "old", DATABASES: "template1"}), json!({}), "has its own"),
            (json!({FROM: "db"}), json!({}), "own AppBinding"),
            (json!({FROM: "old", JOBS: "0"}), json!({}), "from 1 to 64"),
            (json!({FROM: "old", RESTORE_FROM_ANNOTATION: "a/b"}), json!({}), "remove one of the two"),
            (json!({FROM: "old"}), json!({"remoteReplica": {}}), "remove one of the two"),
            (json!({FROM: "old"}), json!({"init": {"script": {}}}), "runs no init script"),
        ] {
            let got = outcome(annotations.clone(), spec);
            assert!(got.contains(want), "{annotations}: {got}");
        }
    }

    #[test]
    fn a_fuzzed_list_of_databases_reads_the_same_again() {
        holdfast_test_support::fuzz_text(&["orders, my db,billing"], |text| {
            databases(text).inspect(|names| assert_eq!(databases(&names.join(",")).as_ref(), Ok(names))).is_ok()
        });
    }
}

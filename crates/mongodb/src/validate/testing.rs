//! What the table tests of both kinds share.

use holdfast_runtime::findings::Findings;
use serde_json::Value;

use crate::model::ReplicaSet;

/// Validates a minimal spec, with the given fields replacing its own.
pub type Check = fn(Value, &mut Findings) -> Option<ReplicaSet>;

pub fn with(mut spec: Value, fields: Value) -> Value {
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    spec
}

/// The replica set, and the fields that are not acted on.
pub fn accepted(check: Check, fields: Value) -> (ReplicaSet, Vec<String>) {
    let mut findings = Findings::default();
    let set = check(fields.clone(), &mut findings).unwrap_or_else(|| panic!("{fields} gave {:?}", findings.errors));
    (set, findings.ignored.into_iter().map(|finding| finding.field).collect())
}

/// Each case must give exactly one error: on a field that ends as given, with a message that holds the words.
pub fn assert_refused<const N: usize>(check: Check, cases: [(Value, &str, &str); N]) {
    let mut failures = Vec::new();
    for (fields, field, words) in cases {
        let mut findings = Findings::default();
        let (set, errors) = (check(fields.clone(), &mut findings), findings.errors);
        if !matches!(&errors[..], [error] if set.is_none() && error.field.ends_with(field) && error.message.contains(words))
        {
            failures.push(format!("{fields:.300} gave {errors:?}, not {field}: {words}", fields = fields.to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Each claim's name and size.
pub fn sizes(set: &ReplicaSet, placement: usize) -> String {
    let size =
        |claim: Value| format!("{}={}", claim["metadata"]["name"], claim["spec"]["resources"]["requests"]["storage"]);
    let claims = set.placements[placement].workload.claims.iter().map(|claim| size(serde_json::json!(claim)));
    claims.collect::<Vec<_>>().join(" ").replace('"', "")
}

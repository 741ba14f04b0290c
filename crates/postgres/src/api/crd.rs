//! What a cluster needs before it can hold a `Postgres`.

use holdfast_runtime::crd::{API_LABEL, Definition, also_serve, object_schema, schema_of, service_name_schema};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::PostgresStatus;
use super::spec::PostgresSpec;
use super::{GROUP, PLURAL, POLICY_FIELDS, Postgres, VERSION, app_binding, catalog};
use crate::validate::{MAX_NAME_CHARS, MAX_REPLICAS};

/// The API's name in `run --apis`.
const API: &str = "postgres";
const OLDER_VERSION: &str = "v1alpha2";
const POLICY: &str = "postgres-do-not-terminate.holdfast.dev";

/// Mistakes that the API server can refuse by itself: the field, what must hold, and the message.
///
/// Changes of version and size are not among them. Only the volumes know what a valid change starts from.
const RULES: &[(&str, &str, &str)] = &[
    (
        ".storageType",
        "(self.?storageType.orValue('') == 'Ephemeral') == (oldSelf.?storageType.orValue('') == 'Ephemeral')",
        "cannot change, as the data would be left behind; create a new database instead",
    ),
    (".storage", "has(self.storage) || self.?storageType.orValue('') == 'Ephemeral'", "is required; request a size"),
    (
        ".deletionPolicy",
        "self.?deletionPolicy.orValue('') != 'Halt' || self.?storageType.orValue('') != 'Ephemeral'",
        "Halt keeps claims, and Ephemeral storage has none; use Delete",
    ),
    (
        ".halted",
        "!self.?halted.orValue(false) || self.?deletionPolicy.orValue('') != 'DoNotTerminate'",
        "DoNotTerminate forbids halting; set deletionPolicy to Halt first",
    ),
    (
        ".terminationPolicy",
        "self.?terminationPolicy.orValue('') != 'Halt' || self.?storageType.orValue('') != 'Ephemeral'",
        "Halt keeps claims, and Ephemeral storage has none; use Delete",
    ),
    (
        ".halted",
        "!self.?halted.orValue(false) || self.?terminationPolicy.orValue('') != 'DoNotTerminate'",
        "DoNotTerminate forbids halting; set terminationPolicy to Halt first",
    ),
    (
        ".halted",
        "!self.?halted.orValue(false) || self.?storageType.orValue('') != 'Ephemeral'",
        "halting would destroy Ephemeral data; delete the database if you mean that",
    ),
    (
        ".sslMode",
        "!has(self.sslMode) || self.sslMode in ['allow', 'prefer'] || has(self.tls) == (self.sslMode != 'disable')",
        "disable contradicts tls, and require or a stricter mode needs it; `tls: {}` uses Holdfast's own CA",
    ),
    (
        ".clientAuthMode",
        "has(self.tls) || self.?clientAuthMode.orValue('') != 'cert'",
        "cert needs TLS; add tls with an issuerRef, or `tls: {}` for Holdfast's own CA",
    ),
    (
        ".synchronousReplicationConfig",
        "!has(self.synchronousReplicationConfig) || self.?streamingMode.orValue('') == 'Synchronous'",
        "streaming is asynchronous; set streamingMode to Synchronous, or remove this",
    ),
    (
        ".replicas",
        "self.?streamingMode.orValue('') != 'Synchronous' || \
         self.?replicas.orValue(1) > self.?synchronousReplicationConfig.?numSyncReplicas.orValue(1)",
        "commits would wait for more standbys than there are; add members, or lower numSyncReplicas",
    ),
];

/// The CRD, then the admission policy that enforces `DoNotTerminate`, its binding, and the kinds that go with it.
pub fn definitions() -> Vec<Value> {
    vec![crd(), policy(), binding(), catalog::crd(API), app_binding::crd(API)]
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {API_LABEL: API}})
}

fn crd() -> Value {
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<Postgres>(&()),
        namespaced: true,
        short_names: &["pg"],
        categories: &["datastore", "kubedb", "appscode", "all"],
        columns: &[["Version", "string", ".spec.version"], ["Status", "string", ".status.phase"]],
        schema: schema(),
    };
    let mut crd = definition.to_value();
    also_serve(&mut crd, OLDER_VERSION);
    crd
}

fn schema() -> Value {
    let mut spec = schema_of::<PostgresSpec>();
    spec["required"] = json!(["version"]);
    spec["x-kubernetes-validations"] = RULES
        .iter()
        .map(|(path, rule, message)| json!({"fieldPath": path, "rule": rule, "message": message}))
        .collect();
    let fields = &mut spec["properties"];
    fields["replicas"]["minimum"] = 1.into();
    fields["replicas"]["maximum"] = MAX_REPLICAS.into();
    fields["synchronousReplicationConfig"]["properties"]["numSyncReplicas"]["minimum"] = 1.into();
    fields["serviceTemplates"]["items"]["required"] = json!(["alias"]);
    fields["tls"]["properties"]["certificates"]["items"]["required"] = json!(["alias"]);
    let description = "A Postgres database: one primary, and standbys that take over when it fails.";
    let mut schema = object_schema::<PostgresStatus>(description, spec);
    schema["properties"]["metadata"]["properties"]["name"] = service_name_schema(MAX_NAME_CHARS);
    schema
}

fn policy() -> Value {
    let validations = POLICY_FIELDS.map(|field| {
        json!({
            "expression": format!("!has(oldObject.spec.{field}) || oldObject.spec.{field} != 'DoNotTerminate'"),
            "message": format!("spec.{field} is DoNotTerminate; to delete the database, first set it to Halt, Delete or WipeOut"),
            "reason": "Forbidden",
        })
    });
    let versions = [VERSION, OLDER_VERSION];
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicy",
        "metadata": metadata(POLICY),
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {
                "resourceRules": [
                    {"apiGroups": [GROUP], "apiVersions": versions, "operations": ["DELETE"], "resources": [PLURAL]},
                ],
            },
            "validations": validations,
        },
    })
}

fn binding() -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": metadata(POLICY),
        "spec": {"policyName": POLICY, "validationActions": ["Deny"]},
    })
}

//! The `Postgres` resource of `kubedb.com/v1` and `v1alpha2`, and the kinds that go with it.

pub mod app_binding;
pub mod catalog;
mod crd;
mod enums;
pub mod spec;
mod status;

use holdfast_runtime::object::{Kind, Object};
use serde::Deserialize;
use serde_json::Value;

pub use crd::definitions;
pub use spec::{DeletionPolicy, MonitorAgent, ServiceAlias, SslMode};
pub use status::{PostgresStatus, RemoteReplicaStatus, SecretName};

pub const GROUP: &str = "kubedb.com";
pub const VERSION: &str = "v1";
pub const PLURAL: &str = "postgreses";

pub type Postgres = Object<PostgresKind>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PostgresKind;

impl Kind for PostgresKind {
    const GROUP: &str = GROUP;
    const VERSION: &str = VERSION;
    const KIND: &str = "Postgres";
    const PLURAL: &str = PLURAL;
    type Status = PostgresStatus;
}

/// The deletion policy's field in `v1`, and in `v1alpha2`.
pub(crate) const POLICY_FIELDS: [&str; 2] = ["deletionPolicy", "terminationPolicy"];

/// The policies that a spec states, each with its field. One that is unreadable keeps the data.
pub(crate) fn stated_policies(spec: &Value) -> impl Iterator<Item = (&'static str, DeletionPolicy)> {
    let stated = POLICY_FIELDS.into_iter().filter(|field| !spec[field].is_null());
    stated.map(|field| (field, DeletionPolicy::deserialize(&spec[field]).unwrap_or(DeletionPolicy::Halt)))
}

/// What a deletion removes: the least that either field allows. It holds for an invalid spec too.
pub fn deletion_policy(postgres: &Postgres) -> DeletionPolicy {
    let spec = postgres.spec.to_value();
    let policy = match stated_policies(&spec).map(|(_, policy)| policy).min() {
        // There are no claims to keep, and a kept bundle would be of a database that is gone.
        None if spec["storageType"] == "Ephemeral" => DeletionPolicy::Delete,
        stated => stated.unwrap_or_default(),
    };
    if spec["halted"] == true && policy != DeletionPolicy::DoNotTerminate { DeletionPolicy::Halt } else { policy }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_nonsensical_object_does_not_spoil_its_list() {
        let items = json!([
            {"metadata": {"name": "odd"}, "spec": {"replicas": "many"}, "status": {"conditions": 7}},
            {"metadata": {"name": "bare"}},
            {"metadata": {"name": "fine"}, "spec": {"version": "17.4"}},
        ]);
        let list: Vec<Postgres> = serde_json::from_value(items).unwrap();
        let want = json!({
            "apiVersion": "kubedb.com/v1", "kind": "Postgres", "metadata": {"name": "fine"}, "spec": {"version": "17.4"},
        });
        assert_eq!(serde_json::to_value(&list[2]).unwrap(), want);
    }

    #[test]
    fn the_deletion_policy_errs_towards_keeping_data() {
        use DeletionPolicy::*;
        for (spec, want) in [
            (json!({}), Halt),
            (json!({"storageType": "Ephemeral"}), Delete),
            (json!({"deletionPolicy": "Delete"}), Delete),
            (json!({"deletionPolicy": "WipeOut", "replicas": "broken"}), WipeOut),
            (json!({"deletionPolicy": "WipeOut", "halted": true}), Halt),
            (json!({"deletionPolicy": "DoNotTerminate", "halted": true}), DoNotTerminate),
            (json!({"deletionPolicy": "Shred"}), Halt),
            (json!({"terminationPolicy": "WipeOut"}), WipeOut),
            (json!({"terminationPolicy": "DoNotTerminate", "deletionPolicy": "WipeOut"}), DoNotTerminate),
            (json!({"terminationPolicy": "WipeOut", "deletionPolicy": "Delete"}), Delete),
            (json!({"terminationPolicy": "Pause", "deletionPolicy": "Delete"}), Halt),
        ] {
            assert_eq!(deletion_policy(&Postgres::new("demo", "pg", spec.clone())), want, "{spec}");
        }
    }
}

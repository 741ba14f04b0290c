//! The `Postgres` resource of `kubedb.com/v1`.

mod crd;
mod enums;
pub mod spec;
mod status;

use holdfast_runtime::object::{Kind, Object};
use serde::Deserialize;
use serde_json::Value;

pub use crd::definitions;
pub use spec::{DeletionPolicy, MonitorAgent, ServiceAlias, SslMode};
pub use status::{PostgresStatus, SecretName};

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

/// What a deletion removes. It holds for an invalid spec too, and keeps the data where the policy is unreadable.
pub fn deletion_policy(postgres: &Postgres) -> DeletionPolicy {
    let spec = postgres.spec.to_value();
    let policy = match &spec["deletionPolicy"] {
        // There are no claims to keep, and a kept bundle would be of a database that is gone.
        Value::Null if spec["storageType"] == "Ephemeral" => DeletionPolicy::Delete,
        Value::Null => DeletionPolicy::default(),
        policy => DeletionPolicy::deserialize(policy).unwrap_or(DeletionPolicy::Halt),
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
        ] {
            assert_eq!(deletion_policy(&Postgres::new("demo", "pg", spec.clone())), want, "{spec}");
        }
    }
}

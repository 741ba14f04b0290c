//! What is particular to a replica set that MongoDB's operator has run.

use holdfast_reconciler::takeover::{Inheritance, Original};

use super::keyfile;
use crate::model::ReplicaSet;

pub const ORIGINAL: Original = Original { name: "MongoDB's operator", domain: "mongodb.com", workloads: &[] };

/// The connection Secrets are not among them: they stay the resource's own, and are rewritten.
pub fn inheritance(model: &ReplicaSet) -> Inheritance {
    let mut secrets = vec![keyfile::secret_name(&model.name)];
    for login in model.users.iter().flat_map(|user| &user.login) {
        secrets.push(login.scram_secret.clone());
        secrets.extend(login.generated.then(|| login.password.name.clone()));
    }
    Inheritance { secrets, ..Inheritance::default() }
}

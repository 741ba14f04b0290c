//! What each `deletionPolicy` removes.

use holdfast_reconciler::deletion::remove_where;
use holdfast_reconciler::secrets::bundle_name;
use holdfast_reconciler::{Attempt, Deletion, Inputs, Issue, Reason, Teardown, lease_name, tls};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};

use crate::api::{DeletionPolicy, Postgres, deletion_policy, stated_policies};

pub fn plan(postgres: &Postgres, inputs: &Inputs) -> Attempt<Deletion> {
    let policy = deletion_policy(postgres);
    // The admission policy was not there to refuse the request, so the finalizer holds the database instead.
    if policy == DeletionPolicy::DoNotTerminate {
        let spec = postgres.spec.to_value();
        let protecting = stated_policies(&spec).filter(|(_, stated)| *stated == policy);
        let fields: Vec<_> = protecting.map(|(field, _)| format!("spec.{field}")).collect();
        let message = format!(
            "{}: DoNotTerminate holds back this database's deletion, and it keeps serving; set Halt, Delete or WipeOut \
             to let the deletion go on",
            fields.join(" and ")
        );
        return Ok(Deletion::Refused(Issue::new(Reason::DeletionRefused, message)));
    }
    let identity = &inputs.identity;
    let mut teardown = Teardown { stop: vec![(None, identity.clone())], ..Teardown::default() };
    if !inputs.own_cluster()?.running(identity).is_empty() {
        return Ok(Deletion::Proceed(teardown));
    }
    // The garbage collector would be too late for a new database of this name, which must not find an old record.
    let removals = &mut teardown.removals;
    removals.extend(remove_where::<Lease>(inputs, identity, |name, _| name == lease_name(identity))?);
    if policy != DeletionPolicy::Halt {
        let wipes = policy == DeletionPolicy::WipeOut;
        removals
            .extend(remove_where::<PersistentVolumeClaim>(inputs, identity, |it, _| identity.is_members_claim(it))?);
        // Before the Secrets, or cert-manager would issue them again.
        if wipes {
            removals.extend(tls::remove_certificates(inputs)?);
        }
        removals.extend(remove_where::<Secret>(inputs, identity, |name, secret| {
            name == bundle_name(identity) || wipes && identity.generated(secret)
        })?);
    }
    Ok(Deletion::Proceed(teardown))
}

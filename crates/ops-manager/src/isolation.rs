//! Keeps everybody away from a new Ops Manager until it has its first user.
//!
//! Meanwhile it has no Service, and a NetworkPolicy that admits nobody. Such a policy opens nothing that another closes.

use holdfast_reconciler::pod::typed;
use holdfast_reconciler::{Attempt, Desired, Inputs, Issue, ObjectRef, Reason, Record, Removal, catch};
use holdfast_runtime::{Error, owner_of};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::history::Access;
use crate::rest::RETRY;
use crate::workload::WorkloadSet;

/// `sets` are the application's, in the clusters that answer. Returns the access to record.
pub fn ensure(
    inputs: &Inputs,
    access: Access,
    sets: &[WorkloadSet],
    all_clusters_reached: bool,
    desired: &mut Desired,
) -> Attempt<Access> {
    let mut remains = !all_clusters_reached;
    for set in sets {
        match access {
            Access::Open => {}
            Access::Closed => isolate(inputs, set, desired)?,
            Access::Opening => {
                let Some(removal) = removal(inputs, set.placement.cluster.as_deref())? else { continue };
                desired.removals.push(removal);
                desired.requeue_after(RETRY);
                remains = true;
            }
        }
    }
    Ok(if access == Access::Opening && !remains { Access::Open } else { access })
}

fn isolate(inputs: &Inputs, set: &WorkloadSet, desired: &mut Desired) -> Attempt<()> {
    let cluster = set.placement.cluster.as_deref();
    let policy = policy(inputs, cluster);
    let name = policy.key.name().to_owned();
    let issue = match (catch(inputs.metadata(policy))?, cluster) {
        (Ok(Some(found)), _) if is_ours(inputs, found) => return Ok(()),
        (Ok(Some(_)), _) => Issue::from(&Error::NotOurs { kind: "NetworkPolicy".into(), name }),
        (Ok(None), _) => {
            let spec =
                json!({"podSelector": {"matchLabels": set.layout.service_selector()}, "policyTypes": ["Ingress"]});
            let policy = typed(json!({"metadata": set.layout.identity.owned(&name), "spec": spec}));
            desired.records.push(Record::NetworkPolicy(cluster.map(String::from), policy));
            return Ok(());
        }
        (Err(issue), Some(cluster)) if issue.reason == Reason::RequestRefused => {
            let remedy = format!("renew the operator's RBAC there with: kubectl holdfast clusters add {cluster}");
            Issue::new(issue.reason, format!("in the cluster {cluster}, {issue}; {remedy}"))
        }
        (Err(issue), _) => issue,
    };
    Err(issue.into())
}

/// Of the policy in one cluster, if that has it.
pub fn removal(inputs: &Inputs, cluster: Option<&str>) -> Attempt<Option<Removal>> {
    let policy = policy(inputs, cluster);
    let found = match catch(inputs.metadata(policy.clone()))? {
        // Without the permission, none was made.
        Err(issue) if issue.reason == Reason::RequestRefused => None,
        found => found?,
    };
    let found = found.filter(|found| is_ours(inputs, found) && found.deletion_timestamp.is_none());
    Ok(found.and_then(|found| Some(Removal::new(policy, found.uid.as_deref()?))))
}

fn policy(inputs: &Inputs, cluster: Option<&str>) -> ObjectRef {
    let resource = &inputs.identity.key;
    ObjectRef::new::<NetworkPolicy>(resource.sibling(&format!("{}-first-user", resource.name()))).in_cluster(cluster)
}

fn is_ours(inputs: &Inputs, policy: &ObjectMeta) -> bool {
    owner_of(policy).as_ref() == Some(&inputs.identity.key)
}

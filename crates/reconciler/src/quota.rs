//! A ResourceQuota on CPU refuses every pod that does not state what the quota counts.
//!
//! Our pods have no CPU limit by default, as one only throttles a server. They get one where they could not exist
//! without it. It is added after the revision is made, so it restarts nothing.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, LimitRange, PodTemplateSpec, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Resource;
use serde::de::DeserializeOwned;

use crate::{Attempt, Desired, Inputs, MemberSet, ObjectRef, annotations, catch};

/// Until then a new set's pods are taken to be on their way, so that a new database costs no request.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);
const CPU: &str = "cpu";
const DEFAULT_REQUEST: &str = "500m";
/// For a container that requests no CPU either.
const DEFAULT_LIMIT: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Demand {
    Request,
    /// Kubernetes derives a missing request from it.
    Limit,
}

impl Demand {
    /// As a quota spells it.
    fn name(self) -> &'static str {
        match self {
            Self::Request => "requests.cpu",
            Self::Limit => "limits.cpu",
        }
    }
}

/// Adds to each target what its namespace's quotas demand. They are read only for a set that lacks a pod, or that
/// already has such an addition.
pub(crate) fn satisfy(inputs: &Inputs, desired: &mut Desired) -> Attempt<()> {
    let members = desired.groups.iter_mut().flat_map(|group| &mut group.sets);
    let sets = members.chain(desired.workloads.iter_mut().flat_map(|workload| &mut workload.sets));
    for MemberSet { spec, children, cluster } in sets {
        let Some((target, set)) = spec.target.as_mut().zip(children.set.as_deref()) else { continue };
        // A proved set does not wait: withdrawing its trial restarts the clock, so the demand would come and go for ever.
        let is_overdue = set.is_proved() || inputs.now.duration_since(set.record.changed) > PATIENCE;
        let lacks_pod = children.pods.len() < set.replicas as usize && is_overdue;
        let added = set.added_for_quota.as_deref();
        let added = [Demand::Request, Demand::Limit].into_iter().find(|demand| Some(demand.name()) == added);
        if (lacks_pod || added.is_some())
            && let Some(demand) = catch(read_demand(inputs, cluster.name()))?.unwrap_or(added)
        {
            meet(demand, &mut target.template);
        }
    }
    Ok(())
}

fn read_demand(inputs: &Inputs, cluster: Option<&str>) -> Attempt<Option<Demand>> {
    let quotas = list(inputs, cluster)?;
    if demand(&quotas, &[]).is_none() {
        return Ok(None);
    }
    Ok(demand(&quotas, &list(inputs, cluster)?))
}

fn list<K: Resource<DynamicType = ()> + DeserializeOwned>(inputs: &Inputs, cluster: Option<&str>) -> Attempt<Vec<K>> {
    let listed = inputs.list(ObjectRef::new::<K>(inputs.identity.key.sibling("")).in_cluster(cluster))?;
    Ok(listed.iter().filter_map(|object| object.clone().try_parse().ok()).collect())
}

/// What the quotas count, and no LimitRange fills in. A quota whose scope may leave our pods out demands nothing.
fn demand(quotas: &[ResourceQuota], ranges: &[LimitRange]) -> Option<Demand> {
    let covers = |scope: &String| ["NotTerminating", "NotBestEffort"].contains(&scope.as_str());
    let specs = quotas.iter().filter_map(|quota| quota.spec.as_ref());
    let specs = specs.filter(|spec| spec.scope_selector.is_none() && spec.scopes.iter().flatten().all(covers));
    let counted: Vec<&str> = specs.flat_map(|spec| &spec.hard).flatten().map(|(name, _)| name.as_str()).collect();
    let items = ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
    let defaults = || items.clone().filter(|item| item.type_ == "Container");
    let gives_limit = defaults().flat_map(|item| &item.default).any(|amounts| amounts.contains_key(CPU));
    let gives_request = defaults().flat_map(|item| &item.default_request).any(|amounts| amounts.contains_key(CPU));
    if gives_limit {
        None
    } else if counted.contains(&Demand::Limit.name()) {
        Some(Demand::Limit)
    } else {
        let counts_requests = counted.contains(&Demand::Request.name()) || counted.contains(&CPU);
        (counts_requests && !gives_request).then_some(Demand::Request)
    }
}

/// The first container of each list is ours. The others are the user's to size.
fn meet(demand: Demand, template: &mut PodTemplateSpec) {
    let spec = template.spec.get_or_insert_default();
    let ours = spec.init_containers.iter_mut().flatten().take(1).chain(spec.containers.first_mut());
    if ours.map(|container| fill(demand, container)).filter(|is_changed| *is_changed).count() > 0 {
        let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
        annotations.insert(annotations::QUOTA.into(), demand.name().into());
    }
}

/// Returns whether the container lacked it. A limit equals the request, which takes the least from the quota.
fn fill(demand: Demand, container: &mut Container) -> bool {
    let mut resources = container.resources.clone().unwrap_or_default();
    let [request, limit] = [&resources.requests, &resources.limits].map(|it| it.as_ref()?.get(CPU).cloned());
    let (amounts, amount) = match (demand, request, limit) {
        (Demand::Limit, request, None) => (&mut resources.limits, request.unwrap_or(Quantity(DEFAULT_LIMIT.into()))),
        (Demand::Request, None, None) => (&mut resources.requests, Quantity(DEFAULT_REQUEST.into())),
        _ => return false,
    };
    amounts.get_or_insert_default().insert(CPU.into(), amount);
    container.resources = Some(resources);
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pod::typed;

    #[test]
    fn a_quota_demands_what_it_counts_and_no_limit_range_gives() {
        let limits = json!({"hard": {"limits.cpu": "8", "requests.cpu": "4"}});
        let scoped = |scope: &str| json!({"hard": {"limits.cpu": "8"}, "scopes": [scope]});
        let requests = json!({"hard": {"cpu": "4"}});
        for (quota, default, want) in [
            (&limits, "none", Some(Demand::Limit)),
            (&limits, "defaultRequest", Some(Demand::Limit)),
            (&limits, "default", None),
            (&requests, "none", Some(Demand::Request)),
            (&requests, "defaultRequest", None),
            (&scoped("NotTerminating"), "none", Some(Demand::Limit)),
            (&scoped("Terminating"), "none", None),
            (&json!({"hard": {"limits.memory": "8Gi"}}), "none", None),
        ] {
            let range = typed(json!({"spec": {"limits": [{"type": "Container", default: {"cpu": "2"}}]}}));
            assert_eq!(demand(&[typed(json!({"spec": quota}))], &[range]), want, "{quota} with {default}");
        }
    }

    #[test]
    fn only_what_our_own_containers_lack_is_added() {
        let cpu = |amount: &str| json!({"cpu": amount});
        for (demand, given, want) in [
            (Demand::Limit, json!({"requests": cpu("4")}), json!({"requests": cpu("4"), "limits": cpu("4")})),
            (Demand::Limit, json!({}), json!({"limits": cpu("1")})),
            (Demand::Limit, json!({"limits": cpu("8")}), json!({"limits": cpu("8")})),
            (Demand::Request, json!({}), json!({"requests": cpu("500m")})),
            (Demand::Request, json!({"limits": cpu("8")}), json!({"limits": cpu("8")})),
        ] {
            let containers = |resources| json!([{"name": "ours", "resources": resources}, {"name": "theirs"}]);
            let spec =
                |resources| json!({"containers": containers(resources), "initContainers": containers(resources)});
            let mut template: PodTemplateSpec = typed(json!({"spec": spec(&given)}));
            meet(demand, &mut template);
            assert_eq!((json!(template.spec), template.metadata.is_some()), (spec(&want), given != want));
        }
    }
}

//! Finds what there is of a replica set: its last bundle, and its StatefulSets in every cluster.

use holdfast_protocol::mongodb::Name;
use holdfast_reconciler::secrets::BundleSecret;
use holdfast_reconciler::{
    Attempt, Desired, Identity, Inputs, Issue, MemberSet, ObjectRef, Reason, RolloutAnnotations,
};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::ObjectMeta;

use super::checks;
use super::set::{SetState, active};
use super::stored::StoredBundle;
use crate::indexes::ClusterIndexes;
use crate::model::{ReplicaSet, ResourceKind};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kind: ResourceKind,
    /// The resource's.
    pub metadata: &'a ObjectMeta,
    /// Absent if the manifest is invalid or refused.
    pub model: Option<&'a ReplicaSet>,
    pub inputs: &'a Inputs,
}

pub struct State<'a> {
    /// The whole replica set's.
    pub identity: Identity,
    /// Absent if it is damaged or somebody else's, which is a refusal.
    pub secret: Option<BundleSecret<StoredBundle>>,
    pub previous: StoredBundle,
    /// Absent unless the manifest can be compared with what runs.
    pub model: Option<&'a ReplicaSet>,
    pub indexes: ClusterIndexes,
    /// Those of every cluster that has members or is to get some. Never empty.
    pub sets: Vec<SetState>,
    pub all_clusters_reached: bool,
}

impl<'a> State<'a> {
    /// Adds what it finds amiss to `desired`, and the indexes of new clusters.
    pub fn read(request: Request<'a>, desired: &mut Desired) -> Attempt<Self> {
        let Request { kind, metadata, model, inputs } = request;
        let identity = kind.identity(metadata, inputs.identity.owner.clone());
        let mut secret = desired.accept(BundleSecret::<StoredBundle>::read(inputs, &identity))?;
        let previous = secret.as_mut().and_then(|secret| secret.bundle.take()).unwrap_or_default();
        let model = model.filter(|_| !desired.is_refused());
        let model = model.filter(|model| desired.check(checks::topology(model, &previous)).is_some());
        let named: Vec<_> = model.into_iter().flat_map(ReplicaSet::clusters).collect();
        let indexes = indexes(request, &identity, &previous, &named, desired)?;

        let mut sets = Vec::new();
        for layout in kind.sets(identity.key.name(), &indexes) {
            let cluster = layout.cluster.as_deref();
            if cluster.is_some_and(|cluster| !named.contains(&cluster) && !previous.occupied.contains(cluster)) {
                continue;
            }
            let identity = kind.identity_of(&identity, &layout);
            sets.push(match inputs.cluster(cluster)? {
                Ok(state) => {
                    let children = state.children(&identity, &layout.name);
                    SetState { kind, layout, identity, cluster: state.location(), children }
                }
                Err(why) => {
                    let message =
                        format!("the cluster {} cannot be reached: {}", cluster.unwrap_or_default(), why.cause());
                    desired.issues.warnings.push(Issue::new(Reason::ClusterUnreachable, message));
                    SetState::unreachable(kind, layout, identity, &previous.bundle)
                }
            });
        }
        // Only the bundle says which clusters have members.
        let all_clusters_reached = secret.is_some() && sets.iter().all(SetState::is_reachable);
        if sets.is_empty() {
            let layout = kind.sets(identity.key.name(), &ClusterIndexes::default()).remove(0);
            sets.push(SetState::unreachable(kind, layout, identity.clone(), &Default::default()));
        }
        Ok(Self { identity, secret, previous, model, indexes, sets, all_clusters_reached })
    }

    /// For a caller that renders nothing, and so leaves the issues to `render`.
    pub fn peek(request: Request<'a>) -> Attempt<Self> {
        Self::read(request, &mut Desired::default())
    }
}

/// A name gets an index only once it is known to be a cluster's, so that a typo leaves no trace.
fn indexes(
    Request { kind, inputs, .. }: Request,
    identity: &Identity,
    previous: &StoredBundle,
    named: &[&str],
    desired: &mut Desired,
) -> Attempt<ClusterIndexes> {
    if named.is_empty() && !previous.spans_clusters {
        return Ok(ClusterIndexes::default());
    }
    let copy = ClusterIndexes(previous.indexes.clone());
    let config_map = inputs.config_map(&ClusterIndexes::config_map(identity.name()));
    let Some(config_map) = desired.accept(config_map)? else { return Ok(copy) };
    let Some(stored) = desired.check(ClusterIndexes::read(config_map)) else { return Ok(copy) };
    let stored = if stored.0.is_empty() { copy } else { stored };
    let mut refusal = None;
    for name in named.iter().filter(|name| !stored.0.contains_key(**name)) {
        refusal = refusal.or(inputs.cluster(Some(name))?.err().and_then(|why| why.refusal(kind.field(), name)));
    }
    let grown = refusal.map_or_else(|| stored.clone().with(named.iter().copied()), Err);
    let indexes = desired.check(grown).unwrap_or(stored);
    desired.records.extend(indexes.record(identity, config_map));
    Ok(indexes)
}

/// With those that `render` would give to new clusters.
pub fn cluster_indexes(request: Request) -> Attempt<ClusterIndexes> {
    Ok(State::peek(request)?.indexes)
}

/// Those that the agents have been told to keep.
pub fn users_in_use(request: Request) -> Attempt<Vec<Name>> {
    Ok(State::peek(request)?.previous.bundle.users.into_iter().map(|user| user.name).collect())
}

/// The StatefulSets as they are, with no target.
pub fn member_sets(request: Request) -> Attempt<Vec<MemberSet>> {
    let sets = State::peek(request)?.sets;
    Ok(active(&sets, None, &RolloutAnnotations::from(request.metadata), &request.inputs.images).1)
}

/// What each StatefulSet that has yet to be made would need.
pub fn claimed_names(request: Request) -> Attempt<Vec<ObjectRef>> {
    let State { identity, model, sets, .. } = State::peek(request)?;
    let mut names = Vec::new();
    for SetState { layout, .. } in sets.iter().filter(|set| set.is_reachable() && set.children.set.is_none()) {
        if model.map_or(!layout.arbiters, |model| layout.replicas(model) > 0) && layout.name.len() < 63 {
            let key = |name: &str| identity.key.sibling(name);
            let service = model.map(|model| ObjectRef::new::<Service>(key(&layout.service(model))));
            let all = [ObjectRef::new::<StatefulSet>(key(&layout.name)), ObjectRef::new::<Pod>(key(&layout.pod(0)))];
            names.extend(all.into_iter().chain(service).map(|name| name.in_cluster(layout.cluster.as_deref())));
        }
    }
    Ok(names)
}

/// Whether an object has the label that the original operator gives this resource's children.
pub fn is_foreign_child(kind: ResourceKind, resource: &str, child: &ObjectMeta) -> bool {
    child.labels.as_ref().and_then(|labels| labels.get(kind.owner_label())).is_some_and(|owner| owner == resource)
}

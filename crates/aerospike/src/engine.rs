//! Aerospike as an [`Engine`] of the shared reconciler.

use holdfast_protocol::aerospike::{Bundle, ENGINE};
use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attempt, BackupSupport, Deletion, Desired, Engine, Identity, MemberSet, ObjectRef, Request, SecretRef, Traits,
};
use holdfast_runtime::findings::Findings;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::ObjectMeta;

use crate::api::status::ClusterStatus;
use crate::api::{self, AerospikeCluster, ClusterKind};
use crate::names::RackKey;
use crate::render::sets::SetBuilder;
use crate::validate::Cluster;
use crate::{deletion, names, racks, render, status, validate};

const VENDOR_FINALIZER: &str = "asdb.aerospike.com/storage-finalizer";

impl Engine for ClusterKind {
    type Model = Cluster;
    type Facts = Option<Bundle>;

    const TRAITS: Traits = Traits {
        name: ENGINE,
        size_field: "its size in spec.storage.volumes",
        backups: BackupSupport::None,
        reads_config_maps: false,
        multi_cluster: false,
        network_policies: true,
        app_bindings: false,
    };

    fn validate(object: &AerospikeCluster, findings: &mut Findings) -> Option<Cluster> {
        validate::validate(object, findings)
    }

    /// It names no StatefulSet: which racks there are depends on the inputs.
    fn identity(object: &AerospikeCluster) -> Identity {
        names::identity(object, None::<RackKey>)
    }

    fn secrets(_: &AerospikeCluster, cluster: &Cluster) -> Vec<SecretRef> {
        cluster.secrets().into_keys().map(SecretRef::given).collect()
    }

    fn is_foreign_finalizer(finalizer: &str) -> bool {
        finalizer == VENDOR_FINALIZER
    }

    fn is_foreign_child(database: &str, child: &ObjectMeta) -> bool {
        let has = |(key, value)| child.labels.as_ref().is_some_and(|labels| labels.get(key) == Some(value));
        names::vendor_selector(database).iter().all(has)
    }

    fn claimed_names(request: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        if request.model.is_none() || request.inputs.has_finalizer {
            return Ok(Vec::new());
        }
        let (Identity { key, sets, .. }, _) = racks::read(request)?;
        let of_racks = sets.iter().flat_map(|set| {
            [ObjectRef::new::<StatefulSet>(key.sibling(set)), ObjectRef::new::<Pod>(key.sibling(&format!("{set}-0")))]
        });
        Ok([ObjectRef::new::<Service>(key.clone())].into_iter().chain(of_racks).collect())
    }

    fn member_sets(request: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        let Request { object, inputs, .. } = request;
        let (identity, racks) = &racks::read(request)?;
        Ok(SetBuilder {
            object,
            identity,
            cluster: None,
            bundle: None,
            images: &inputs.images,
            replication_factors: &[].into(),
        }
        .build(racks))
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Option<Bundle>> {
        render::render(request, desired)
    }

    fn describe_changes(_: Request<'_, Self>, _: &Option<Bundle>) -> Attempt<Vec<String>> {
        Ok(Vec::new())
    }

    fn deletion(request: Request<'_, Self>) -> Attempt<Deletion> {
        deletion::teardown(request).map(Deletion::Proceed)
    }

    fn status(
        object: &AerospikeCluster,
        _: Option<&Cluster>,
        bundle: &Option<Bundle>,
        outcome: &Outcome,
    ) -> ClusterStatus {
        status::summarize(object, bundle.as_ref(), outcome)
    }

    fn summary(status: &ClusterStatus) -> &Summary {
        &status.summary
    }

    fn phase(status: &ClusterStatus) -> &'static str {
        status::known_phase(&status.phase)
    }

    fn is_paused_by_spec(object: &AerospikeCluster) -> bool {
        api::is_paused(object)
    }
}

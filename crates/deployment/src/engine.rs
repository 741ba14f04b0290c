//! `MongoDB` as the reconciler sees it.

use holdfast_mongodb::footprint::Footprint;
use holdfast_mongodb::model::{Part, ResourceKind};
use holdfast_mongodb::replica_set;
use holdfast_mongodb::sharded_cluster::{self, shard_of};
use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attachment, Attempt, BackupSupport, Deletion, Desired, Engine, Identity, Inputs, Issue, MemberSet, ObjectRef,
    Reason, Request, SecretRef, Teardown, Traits,
};
use holdfast_runtime::findings::Findings;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use crate::api::{MongoDb, MongoDbKind, MongoDbStatus};
use crate::model::Deployment;
use crate::project;
use crate::status::{self, Facts, Parts};
use crate::users::{self, USERS};

pub const WHOLE: ResourceKind = ResourceKind::Deployment(Part::Whole);
const CONFIG_SERVERS: ResourceKind = ResourceKind::Deployment(Part::ConfigServers);

impl Engine for MongoDbKind {
    type Model = Deployment;
    type Facts = Facts;

    const TRAITS: Traits = Traits {
        name: WHOLE.engine(),
        size_field: WHOLE.size_field(),
        backups: BackupSupport::Data,
        reads_config_maps: true,
        multi_cluster: false,
        network_policies: false,
        app_bindings: false,
    };
    const ATTACHMENTS: &[Attachment] = &[USERS];

    fn validate(object: &MongoDb, findings: &mut Findings) -> Option<Deployment> {
        crate::validate::validate(object, findings)
    }

    fn complete(object: &MongoDb, model: &mut Deployment, inputs: &Inputs) -> Attempt<()> {
        if !replica_set::is_given(&object.spec.to_value()["clusterDomain"]) {
            let domain = replica_set::default_domain(inputs)?;
            model.templates_mut().into_iter().for_each(|part| part.cluster_domain.clone_from(&domain));
        }
        let lead = replica_set::Request { kind: model.lead().kind, metadata: &object.metadata, model: None, inputs };
        let mut in_use = replica_set::users_in_use(lead)?;
        in_use.retain(|user| *user != project::user_name());
        let objects = users::list(inputs, model.lead(), &in_use)?;
        users::assign(&objects, model.templates_mut()[0]);
        model.users = objects;
        project::complete(model, inputs)?;
        // Each later read would have the users' keys derived again. `render` reports one that fails.
        for secret in replica_set::secrets(model.lead()) {
            holdfast_reconciler::catch(inputs.secret(&secret.name))?.ok();
        }
        Ok(())
    }

    fn identity(object: &MongoDb) -> Identity {
        WHOLE.identity(&object.metadata, Some(object.as_owner()))
    }

    fn secrets(object: &MongoDb, model: &Deployment) -> Vec<SecretRef> {
        model.parts(&object.name_any()).iter().flat_map(replica_set::secrets).collect()
    }

    fn is_foreign_child(database: &str, child: &ObjectMeta) -> bool {
        replica_set::is_foreign_child(WHOLE, database, child)
    }

    fn claimed_names(request: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        match Shape::of(request)? {
            Shape::ReplicaSet(request) => replica_set::claimed_names(request),
            Shape::Sharded(request) => sharded_cluster::claimed_names(request),
        }
    }

    fn member_sets(request: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        match Shape::of(request)? {
            Shape::ReplicaSet(request) => replica_set::member_sets(request),
            Shape::Sharded(request) => sharded_cluster::member_sets(request),
        }
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Facts> {
        let Request { model, inputs, .. } = request;
        let shape = Shape::of(request)?;
        if model.is_some_and(|model| model.sharded().is_some() != matches!(shape, Shape::Sharded(_))) {
            let message = "spec.type: a sharded cluster and a replica set cannot become one another; put it back. To start \
                           afresh, delete the resource and its claims";
            return Err(Issue::new(Reason::TopologyChangeRefused, message).into());
        }
        let spec = model.and_then(|model| model.project.as_ref());
        if spec.map_or(Ok(false), |spec| project::is_awaited(spec, inputs, desired))? {
            return Ok(Facts::default());
        }
        // Connection Secrets stay in the database's namespace, so nothing is left elsewhere.
        let footprint = &mut Footprint::default();
        let parts = match shape {
            Shape::ReplicaSet(request) => {
                Parts::ReplicaSet(Box::new(replica_set::render(request, None, footprint, desired)?))
            }
            Shape::Sharded(request) => Parts::Sharded(Box::new(sharded_cluster::render(request, footprint, desired)?)),
        };
        if let Some(model) = model {
            desired.statuses = users::statuses(inputs, &model.users, parts.lead().map_or(&[], |lead| &lead.users));
            // So that their statuses can be told of the database's deletion.
            desired.finalizer = Some(!model.users.is_empty());
        }
        let mut synced = None;
        if let Some((model, spec)) = model.zip(spec).filter(|_| !desired.is_refused()) {
            synced = project::render(model, spec, &parts, inputs, desired)?;
        }
        Ok(Facts { parts, synced })
    }

    fn describe_changes(request: Request<'_, Self>, _: &Facts) -> Attempt<Vec<String>> {
        match Shape::of(request)? {
            Shape::ReplicaSet(request) => replica_set::describe_changes(request),
            Shape::Sharded(request) => sharded_cluster::describe_changes(request),
        }
    }

    fn deletion(request: Request<'_, Self>) -> Attempt<Deletion> {
        Ok(Deletion::Proceed(Teardown { statuses: users::orphaned(request.inputs)?, ..Teardown::default() }))
    }

    fn status(object: &MongoDb, model: Option<&Deployment>, facts: &Facts, outcome: &Outcome) -> MongoDbStatus {
        status::next(object, model, facts, outcome)
    }

    fn summary(status: &MongoDbStatus) -> &Summary {
        &status.summary
    }

    fn phase(status: &MongoDbStatus) -> &'static str {
        status.phase.as_str()
    }
}

/// The form that the database has: that of its StatefulSets or claims, and else the manifest's.
enum Shape<'a> {
    ReplicaSet(replica_set::Request<'a>),
    Sharded(sharded_cluster::Request<'a>),
}

impl<'a> Shape<'a> {
    fn of(Request { object, model, inputs }: Request<'a, MongoDbKind>) -> Attempt<Self> {
        let (metadata, cluster) = (&object.metadata, inputs.own_cluster()?);
        let exists = |kind: ResourceKind| {
            let identity = kind.identity(metadata, None);
            let children = cluster.children(&identity, identity.name());
            children.set.is_some() || children.claims.iter().any(|claim| claim.data_format.is_some() && !claim.deleting)
        };
        let has_shards = cluster.sets.iter().any(|set| shard_of(inputs.identity.key.name(), &set.name).is_some());
        let is_asked = || object.spec.to_value()["type"] == "ShardedCluster";
        Ok(if exists(CONFIG_SERVERS) || has_shards || !exists(WHOLE) && is_asked() {
            Self::Sharded(sharded_cluster::Request { metadata, model: model.and_then(Deployment::sharded), inputs })
        } else {
            let model = model.and_then(Deployment::replica_set);
            Self::ReplicaSet(replica_set::Request { kind: WHOLE, metadata, model, inputs })
        })
    }
}

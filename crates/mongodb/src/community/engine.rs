//! `MongoDBCommunity` as the reconciler sees it.

use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attempt, BackupSupport, Deletion, Desired, Engine, Identity, Inputs, MemberSet, ObjectRef, Request, SecretRef,
    Traits,
};
use holdfast_runtime::findings::Findings;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::api::{Community, CommunityStatus, MongoDbCommunity};
use crate::footprint::Footprint;
use crate::model::{ReplicaSet, ResourceKind};
use crate::replica_set::{self, Facts, Phase};

const KIND: ResourceKind = ResourceKind::Community;

impl Engine for Community {
    type Model = ReplicaSet;
    type Facts = Facts;

    const TRAITS: Traits = Traits {
        name: KIND.engine(),
        size_field: KIND.size_field(),
        backups: BackupSupport::Data,
        reads_config_maps: true,
        multi_cluster: false,
        network_policies: false,
        app_bindings: false,
    };

    fn validate(object: &MongoDbCommunity, findings: &mut Findings) -> Option<ReplicaSet> {
        super::validate::validate(object, findings)
    }

    fn complete(object: &MongoDbCommunity, model: &mut ReplicaSet, inputs: &Inputs) -> Attempt<()> {
        if !replica_set::is_given(&object.spec.to_value()["clusterDomain"]) {
            model.cluster_domain = replica_set::default_domain(inputs)?;
        }
        Ok(())
    }

    fn identity(object: &MongoDbCommunity) -> Identity {
        KIND.identity(&object.metadata, Some(object.as_owner()))
    }

    fn secrets(_: &MongoDbCommunity, model: &ReplicaSet) -> Vec<SecretRef> {
        replica_set::secrets(model)
    }

    fn is_foreign_child(database: &str, child: &ObjectMeta) -> bool {
        replica_set::is_foreign_child(KIND, database, child)
    }

    fn claimed_names(request: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        replica_set::claimed_names(request.into())
    }

    fn member_sets(request: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        replica_set::member_sets(request.into())
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Facts> {
        let mut footprint = Footprint::of(&request.object.metadata);
        let facts = replica_set::render(request.into(), None, &mut footprint, desired)?;
        footprint.render(request.inputs, desired)?;
        Ok(facts)
    }

    fn describe_changes(request: Request<'_, Self>, _: &Facts) -> Attempt<Vec<String>> {
        replica_set::describe_changes(request.into())
    }

    fn deletion(request: Request<'_, Self>) -> Attempt<Deletion> {
        Footprint::of(&request.object.metadata).teardown(request.inputs).map(Deletion::Proceed)
    }

    fn status(
        object: &MongoDbCommunity,
        model: Option<&ReplicaSet>,
        facts: &Facts,
        outcome: &Outcome,
    ) -> CommunityStatus {
        let previous = object.status.clone().unwrap_or_default();
        let summary = previous.summary.next(object.metadata.generation, outcome);
        let (phase, message) = Phase::of(&summary);
        let members = facts.members.iter().map(|(_, members)| members).sum();
        let reached = model.filter(|_| phase == Phase::Running && !outcome.paused);
        let uri = format!("mongodb://{}/?replicaSet={}", facts.hosts.join(","), object.name_any());
        CommunityStatus {
            phase,
            message,
            version: reached.map_or(previous.version, |model| model.version.to_string()),
            mongo_uri: if facts.hosts.is_empty() { previous.mongo_uri } else { uri },
            current_members: members,
            current_stateful_set_replicas: members,
            current_arbiters: facts.arbiters,
            current_stateful_set_arbiters_replicas: facts.arbiters,
            observed_generation: object.metadata.generation,
            summary,
        }
    }

    fn summary(status: &CommunityStatus) -> &Summary {
        &status.summary
    }

    fn phase(status: &CommunityStatus) -> &'static str {
        status.phase.as_str()
    }
}

impl<'a> From<Request<'a, Community>> for replica_set::Request<'a> {
    fn from(Request { object, model, inputs }: Request<'a, Community>) -> Self {
        Self { kind: KIND, metadata: &object.metadata, model, inputs }
    }
}

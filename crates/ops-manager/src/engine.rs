//! Ops Manager as an [`Engine`]. Its three parts are rendered in order, and each is still looked after while an earlier
//! one changes.

use std::time::Duration;

use holdfast_mongodb::footprint::Footprint;
use holdfast_mongodb::model::ResourceKind;
use holdfast_mongodb::replica_set::{self, Phase, is_given};
use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attempt, BackupSupport, Deletion, Desired, Engine, Identity, Inputs, MemberSet, ObjectRef, Record, Request,
    SecretRef, Traits, catch,
};
use holdfast_runtime::findings::Findings;
use kube::core::ObjectMeta;

use crate::api::{API, MongoDbOpsManager, OpsManager};
use crate::context::Context;
use crate::facts::{Facts, waiting_for_application};
use crate::history::History;
use crate::model::Installation;
use crate::status::OpsManagerStatus;
use crate::{application, blank, changes, files, isolation, keys, render, report, validate};

const DATABASE: ResourceKind = ResourceKind::ApplicationDatabase;

impl Engine for OpsManager {
    type Model = Installation;
    type Facts = Facts;

    const TRAITS: Traits = Traits {
        name: API,
        size_field: DATABASE.size_field(),
        backups: BackupSupport::DataAndSecrets,
        reads_config_maps: true,
        multi_cluster: true,
        network_policies: false,
        app_bindings: false,
    };

    fn validate(object: &MongoDbOpsManager, findings: &mut Findings) -> Option<Installation> {
        validate::validate(&object.metadata, object.spec.to_value(), findings)
    }

    fn complete(object: &MongoDbOpsManager, model: &mut Installation, inputs: &Inputs) -> Attempt<()> {
        model.database.monitor = crate::monitoring::monitor(inputs, model);
        let spec = object.spec.to_value();
        if is_given(&spec["clusterDomain"]) || is_given(&spec["clusterName"]) {
            return Ok(());
        }
        let domain = replica_set::default_domain(inputs)?;
        let listed = || spec["clusterSpecList"].as_array().into_iter().flatten();
        for placement in &mut model.placements {
            let entry = listed().find(|entry| entry["clusterName"].as_str() == placement.cluster.as_deref());
            if !entry.is_some_and(|entry| is_given(&entry["clusterDomain"])) {
                placement.domain.clone_from(&domain);
            }
        }
        model.database.cluster_domain.clone_from(&domain);
        model.cluster_domain = domain;
        Ok(())
    }

    fn identity(object: &MongoDbOpsManager) -> Identity {
        DATABASE.identity(&object.metadata, Some(object.as_owner()))
    }

    fn secrets(object: &MongoDbOpsManager, model: &Installation) -> Vec<SecretRef> {
        let application = files::secret_names(&render::identity(object), model).map(SecretRef::given);
        replica_set::secrets(&model.database).into_iter().chain(application).collect()
    }

    fn is_foreign_child(database: &str, child: &ObjectMeta) -> bool {
        replica_set::is_foreign_child(DATABASE, database, child)
    }

    fn claimed_names(request: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        replica_set::claimed_names(database_request(request))
    }

    fn member_sets(request: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        replica_set::member_sets(database_request(request))
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Facts> {
        let Request { object, inputs, .. } = request;
        let identity = &render::identity(object);
        let mut footprint = Footprint::of(&object.metadata);
        let Some((mut record, write_failure)) = desired.accept(History::read(inputs, identity))? else {
            desired.postpone_backups = true;
            let request = database_request(Request { model: None, ..request });
            let database = replica_set::render(request, None, &mut footprint, desired)?;
            footprint.render(inputs, desired)?;
            return Ok(Facts { database, ..Facts::default() });
        };
        desired.accept(record.value.observe_started(inputs, identity))?;
        if let Some(model) = request.model {
            desired.accept(record.value.check(inputs, identity, model))?;
        }
        let accepted = request.model.filter(|_| !desired.is_refused());

        let backup_secrets = keys::backup_secrets(inputs, identity, &object.metadata, &record.value)?;
        desired.postpone_backups = backup_secrets.is_none();
        let database_request = database_request(Request { model: accepted, ..request });
        let database = replica_set::render(database_request, backup_secrets, &mut footprint, desired)?;
        let mut facts = Facts { is_accepted: accepted.is_some(), ..Facts::default() };

        // Only clusters that the manifest was allowed to name can show that no data is left.
        let searchable = request.model.filter(|model| accepted.is_some() || !model.database.spans_clusters());
        let is_blank = match searchable.filter(|_| !record.value.is_deployed(identity)) {
            Some(model) => blank::is_blank(inputs, &object.metadata, &model.database, &database)?,
            None => false,
        };
        // A new resource that is refused leaves no record.
        if is_blank && (database.published || record.value != History::default()) {
            record.value = History { awaits_first_user: true, ..History::default() };
            if let Some(reset) = record.unsaved() {
                // Nothing could prove it blank later, so this one failure does keep the database from starting.
                if let Some(failure) = write_failure {
                    return Err(failure.into());
                }
                // It goes before the new gen.key, and the manifest is then checked against it.
                desired.records.push(Record::ConfigMap(reset.clone()));
                desired.requeue_after(Duration::ZERO);
                record.saved(reset);
            }
        }

        let clusters_before = record.value.clusters.clone();
        if let Some(model) = accepted {
            let is_database_running = Phase::of(&desired.expected_summary(inputs)?).0 == Phase::Running;
            let context = Context {
                inputs,
                identity,
                model,
                database: &database,
                is_database_running,
                is_database_blank: is_blank,
            };
            facts.application.warnings.clone_from(&model.warnings);
            let rendered = match write_failure.clone() {
                None => catch(application::render(context, &mut record.value, &mut facts, desired))?,
                Some(failure) => Err(failure),
            };
            if facts.application.check(rendered).is_none() {
                facts.backup.hold_up(waiting_for_application());
            }
        }
        desired.records.extend(record.unsaved().filter(|_| write_failure.is_none()).map(Record::ConfigMap));

        // The history may have been lost, so only the emptying of a cluster takes that out of the footprint.
        if record.value.is_deployed(identity) {
            footprint.application.retain(|cluster| !clusters_before.contains_key(cluster));
            footprint.application.extend(record.value.clusters.into_keys());
        }
        footprint.render(inputs, desired)?;
        Ok(Facts { database, ..facts })
    }

    fn describe_changes(request: Request<'_, Self>, _: &Facts) -> Attempt<Vec<String>> {
        let mut notes = replica_set::describe_changes(database_request(request))?;
        let Some(model) = request.model else { return Ok(notes) };
        let live = request.inputs.get::<MongoDbOpsManager>(None, request.inputs.identity.key.clone())?;
        if let Some(live) = live
            && let Ok(mut before) = holdfast_reconciler::validate(&live).0
        {
            Self::complete(&live, &mut before, request.inputs)?;
            notes.extend(changes::describe(&before, model));
        }
        notes.extend(model.warnings.iter().map(ToString::to_string));
        Ok(notes)
    }

    fn deletion(Request { object, inputs, .. }: Request<'_, Self>) -> Attempt<Deletion> {
        let mut teardown = Footprint::of(&object.metadata).teardown(inputs)?;
        for (cluster, _) in &teardown.stop {
            teardown.removals.extend(isolation::removal(inputs, cluster.as_deref())?);
        }
        Ok(Deletion::Proceed(teardown))
    }

    fn status(
        object: &MongoDbOpsManager,
        model: Option<&Installation>,
        facts: &Facts,
        outcome: &Outcome,
    ) -> OpsManagerStatus {
        report::status(object, model.filter(|_| facts.is_accepted), facts, outcome)
    }

    fn summary(status: &OpsManagerStatus) -> &Summary {
        &status.summary
    }

    fn phase(status: &OpsManagerStatus) -> &'static str {
        Phase::of(&status.summary).0.as_str()
    }
}

fn database_request(Request { object, model, inputs }: Request<'_, OpsManager>) -> replica_set::Request<'_> {
    replica_set::Request {
        kind: DATABASE,
        metadata: &object.metadata,
        model: model.map(|model| &model.database),
        inputs,
    }
}

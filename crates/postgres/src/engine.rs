//! Postgres, as the reconciler sees it.

use holdfast_protocol::postgres::ENGINE;
use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attachment, Attempt, BackupSupport, Catalog, Deletion, Desired, Engine, Identity, MemberSet, ObjectRef, Request,
    SecretRef, Traits,
};
use holdfast_runtime::findings::Findings;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::ObjectMeta;

use crate::api::PostgresStatus;
use crate::api::{GROUP, Postgres, PostgresKind, catalog};
use crate::render::{self, Facts};
use crate::status;
use crate::validate::{self, Database, MAX_NAME_CHARS};
use crate::{changes, deletion};

pub fn is_kubedbs_finalizer(finalizer: &str) -> bool {
    let domain = finalizer.split('/').next().unwrap_or_default();
    domain.strip_suffix(GROUP).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

impl Engine for PostgresKind {
    type Model = Database;
    type Facts = Facts;

    const TRAITS: Traits = Traits {
        name: ENGINE,
        size_field: render::SIZE_FIELD,
        backups: BackupSupport::Data,
        reads_config_maps: false,
        multi_cluster: false,
        network_policies: false,
        app_bindings: true,
    };

    const CATALOG: Option<&str> = Some(catalog::KIND);

    const ATTACHMENTS: &[Attachment] = render::ATTACHMENTS;

    fn validate(postgres: &Postgres, findings: &mut Findings) -> Option<Database> {
        validate::read(postgres, &Catalog::default(), findings)
    }

    fn validate_in(postgres: &Postgres, catalog: &Catalog, findings: &mut Findings) -> Option<Database> {
        validate::read(postgres, catalog, findings)
    }

    fn identity(postgres: &Postgres) -> Identity {
        render::identity(postgres)
    }

    fn secrets(postgres: &Postgres, database: &Database) -> Vec<SecretRef> {
        let auth = &database.auth_secret;
        let mut secrets = vec![SecretRef { name: auth.name.clone(), generated: !auth.externally_managed }];
        secrets.extend(database.configuration.secret_name.iter().map(SecretRef::given));
        let identity = render::identity(postgres);
        secrets
            .extend(render::certificate_requests(&identity, database, "").iter().flat_map(|it| it.secrets(&identity)));
        secrets
    }

    fn is_foreign_finalizer(finalizer: &str) -> bool {
        is_kubedbs_finalizer(finalizer)
    }

    fn is_foreign_child(database: &str, child: &ObjectMeta) -> bool {
        let label = |key| child.labels.as_ref().and_then(|labels| labels.get(key));
        render::kubedb_selector(database).iter().all(|(key, value)| label(key) == Some(value))
    }

    fn claimed_names(Request { inputs, .. }: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        let identity = &inputs.identity;
        // A name that no child can have is for validation to refuse.
        if inputs.has_finalizer || identity.name().len() > MAX_NAME_CHARS {
            return Ok(Vec::new());
        }
        let suffixed = |suffix| identity.key.sibling(&identity.suffixed(suffix));
        Ok(vec![
            ObjectRef::new::<Service>(identity.key.clone()),
            ObjectRef::new::<Service>(suffixed("pods")),
            ObjectRef::new::<StatefulSet>(identity.key.clone()),
            ObjectRef::new::<Pod>(suffixed("0")),
        ])
    }

    fn member_sets(Request { object, inputs, .. }: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        let spec = render::set_spec(object, &inputs.identity, &inputs.images, None);
        Ok(vec![MemberSet::new(spec, render::children(inputs)?)])
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Facts> {
        let facts = render::database(request, desired)?;
        if let Some((database, bundle)) = request.model.zip(facts.bundle.as_ref()).filter(|_| !desired.is_refused()) {
            render::publish_app_binding(database, bundle.tls.as_ref(), request.inputs, desired)?;
        }
        Ok(facts)
    }

    fn describe_changes(request: Request<'_, Self>, facts: &Facts) -> Attempt<Vec<String>> {
        changes::describe(request, facts)
    }

    fn deletion(Request { object, inputs, .. }: Request<'_, Self>) -> Attempt<Deletion> {
        deletion::plan(object, inputs)
    }

    fn status(postgres: &Postgres, database: Option<&Database>, facts: &Facts, outcome: &Outcome) -> PostgresStatus {
        let status = status::summarize(postgres, database.map(|database| database.auth_secret.name.clone()), outcome);
        // It outlasts the pod that reported it.
        let earlier = status.final_position.clone().filter(|_| database.is_none_or(|database| database.halted));
        PostgresStatus {
            remote_replica: facts.remote_replica.clone(),
            final_position: facts.final_position.clone().or(earlier),
            poolers: facts.poolers.clone(),
            ..status
        }
    }

    fn summary(status: &PostgresStatus) -> &Summary {
        &status.summary
    }

    fn phase(status: &PostgresStatus) -> &'static str {
        status::phase(&status.summary)
    }
}

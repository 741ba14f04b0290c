//! PgBouncer, as the reconciler and the commands see it.

use holdfast_postgres::api::DeletionPolicy;
use holdfast_postgres::kubedb;
use holdfast_postgres::validate::MAX_NAME_CHARS;
use holdfast_protocol::pooler::ENGINE;
use holdfast_reconciler::commands::{
    Commands, ImageFlag, ImageValue, Profile, Replication, SetInfo, SetInputs, member_count,
};
use holdfast_reconciler::deletion::remove_where;
use holdfast_reconciler::secrets::bundle_name;
use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attempt, BackupSupport, Deletion, Desired, Engine, Identity, Images, Issue, MemberSet, ObjectRef, Reason, Request,
    SecretRef, Teardown, Traits, tls,
};
use holdfast_runtime::findings::Findings;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec, Secret, Service};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{self, PgBouncer, PgBouncerKind, PgBouncerStatus};
use crate::render::{self, Facts};
use crate::validate::{self, Pooler};

impl Engine for PgBouncerKind {
    type Model = Pooler;
    type Facts = Facts;

    const TRAITS: Traits = Traits {
        name: ENGINE,
        size_field: "",
        backups: BackupSupport::None,
        reads_config_maps: false,
        multi_cluster: false,
        network_policies: false,
        app_bindings: false,
    };

    fn validate(object: &PgBouncer, findings: &mut Findings) -> Option<Pooler> {
        validate::read(object, findings)
    }

    fn identity(object: &PgBouncer) -> Identity {
        render::identity(object)
    }

    fn secrets(object: &PgBouncer, pooler: &Pooler) -> Vec<SecretRef> {
        let (identity, auth) = (render::identity(object), &pooler.auth_secret);
        let mut secrets = vec![SecretRef { name: auth.name.clone(), generated: !auth.externally_managed }];
        secrets.extend(pooler.config_secret.iter().map(SecretRef::given));
        secrets.extend(render::certificate_requests(&identity, pooler).iter().flat_map(|it| it.secrets(&identity)));
        secrets
    }

    fn is_foreign_finalizer(finalizer: &str) -> bool {
        kubedb::is_kubedbs_finalizer(finalizer)
    }

    fn is_foreign_child(name: &str, child: &ObjectMeta) -> bool {
        let label = |key| child.labels.as_ref().and_then(|labels| labels.get(key));
        kubedb::kubedb_labels::<Self>(name).iter().all(|(key, value)| label(key) == Some(value))
    }

    fn claimed_names(Request { inputs, .. }: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        let identity = &inputs.identity;
        if inputs.has_finalizer || identity.name().len() > MAX_NAME_CHARS {
            return Ok(Vec::new());
        }
        let (own, first) = (identity.key.clone(), identity.key.sibling(&identity.suffixed("0")));
        Ok(vec![
            ObjectRef::new::<Service>(own.clone()),
            ObjectRef::new::<StatefulSet>(own),
            ObjectRef::new::<Pod>(first),
        ])
    }

    fn member_sets(Request { object, inputs, .. }: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        Ok(vec![render::member_set(object, inputs, None)?])
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Facts> {
        render::pooler(request, desired)
    }

    fn describe_changes(_: Request<'_, Self>, facts: &Facts) -> Attempt<Vec<String>> {
        Ok(Vec::from_iter(facts.is_reconfigured.then(|| "every pod reloads its settings at once".into())))
    }

    fn deletion(Request { object, inputs, .. }: Request<'_, Self>) -> Attempt<Deletion> {
        let policy = DeletionPolicy::deserialize(&object.spec.to_value()["deletionPolicy"]).ok();
        if policy == Some(DeletionPolicy::DoNotTerminate) {
            let message = "spec.deletionPolicy: DoNotTerminate holds back this pooler's deletion, and it keeps serving; \
                           set Delete or WipeOut to let the deletion go on";
            return Ok(Deletion::Refused(Issue::new(Reason::DeletionRefused, message)));
        }
        let (identity, wipes) = (&inputs.identity, policy == Some(DeletionPolicy::WipeOut));
        // Before the Secrets, or cert-manager would issue them again.
        let mut removals = if wipes { tls::remove_certificates(inputs)? } else { Vec::new() };
        removals.extend(remove_where::<Secret>(inputs, identity, |name, secret| {
            name == bundle_name(identity) || wipes && identity.generated(secret)
        })?);
        Ok(Deletion::Proceed(Teardown { stop: vec![(None, identity.clone())], removals, ..Teardown::default() }))
    }

    fn status(object: &PgBouncer, _: Option<&Pooler>, _: &Facts, outcome: &Outcome) -> PgBouncerStatus {
        let generation = object.metadata.generation;
        let summary = object.status.clone().unwrap_or_default().summary.next(generation, outcome);
        PgBouncerStatus { phase: Some(kubedb::phase(&summary).into()), observed_generation: generation, summary }
    }

    fn summary(status: &PgBouncerStatus) -> &Summary {
        &status.summary
    }

    fn phase(status: &PgBouncerStatus) -> &'static str {
        kubedb::phase(&status.summary)
    }
}

impl Commands for PgBouncerKind {
    const PROFILE: Profile = Profile {
        image_flag: Some(ImageFlag {
            name: "pgbouncer-image",
            help: "Pin one PgBouncer version to a digest (1.24.0=sha256:...) or to another image; repeatable",
            value: ImageValue::Pin { parse_version: validate::parse_version, pins: |images| &mut images.pgbouncer },
        }),
        renamed_fields: &[
            ("terminationPolicy", "spec.deletionPolicy"),
            ("databases", "spec.database, which names one Postgres"),
        ],
        ..Profile::new("pb", Replication::None)
    };

    fn definitions() -> Vec<Value> {
        vec![api::crd()]
    }

    fn pod_templates(object: &PgBouncer, pooler: &Pooler, images: &Images) -> Vec<PodTemplateSpec> {
        vec![render::template(&render::identity(object), pooler, images)]
    }

    fn sets(object: &PgBouncer, _: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        let Identity { stem, selector, .. } = render::identity(object);
        let replicas = member_count(&object.spec.to_value()["replicas"]).unwrap_or(1);
        Ok(vec![SetInfo { name: stem, selector, replicas, ..SetInfo::default() }])
    }
}

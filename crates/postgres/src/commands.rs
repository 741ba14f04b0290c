//! What the binary's commands know about Postgres.

use holdfast_protocol::postgres::SOCKET_DIR;
use holdfast_reconciler::commands::{
    Commands, ImageFlag, ImageValue, Profile, Psql, Replication, SetInfo, SetInputs, member_count,
};
use holdfast_reconciler::takeover::Takeover;
use holdfast_reconciler::{Images, Issue};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::{self, Postgres, PostgresKind};
use crate::validate::{Database, POSTGRES_CONTAINER, Version};
use crate::{render, unserved};

impl Commands for PostgresKind {
    const TAKEOVER: Option<Takeover<Self>> = Some(crate::takeover::FROM_KUBEDB);
    const PROFILE: Profile = Profile {
        exclusive_fields: &["tls.certificates[].secretName", "serviceTemplates[].spec.ports[].nodePort"],
        init_script_fields: &["init.script"],
        image_flag: Some(ImageFlag {
            name: "postgres-image",
            help: "Pin one spec.version to a digest (17.4=sha256:...) or to another image; repeatable",
            value: ImageValue::Pin {
                parse_version: |text| Ok(text.parse::<Version>().map_err(|error| error.message)?.to_string()),
                pins: |images| &mut images.overrides,
            },
        }),
        psql: Some(Psql { container: POSTGRES_CONTAINER, socket_directory: SOCKET_DIR, username: "postgres" }),
        renamed_fields: &[
            ("databaseSecret", "spec.authSecret, with the Secret in `name`"),
            ("doNotPause", "spec.deletionPolicy: DoNotTerminate"),
            ("configSource", "spec.configuration.secretName, with the settings in a Secret under user.conf"),
            ("init.scriptSource", "spec.init.script"),
            ("serviceTemplate", "an entry of spec.serviceTemplates with the alias primary"),
            ("replicaServiceTemplate", "an entry of spec.serviceTemplates with the alias standby"),
            ("backupSchedule", "a BackupPolicy, named in the annotation holdfast.dev/backup-policy"),
            ("monitor.prometheus.labels", "spec.monitor.prometheus.serviceMonitor.labels"),
            ("monitor.prometheus.interval", "spec.monitor.prometheus.serviceMonitor.interval"),
            ("monitor.prometheus.port", "spec.monitor.prometheus.exporter.port"),
        ],
        older_names: &[("terminationPolicy", "deletionPolicy")],
        unserved: unserved::recognize,
        ..Profile::new("pg", Replication::Streaming)
    };

    fn definitions() -> Vec<Value> {
        api::definitions()
    }

    fn pod_templates(object: &Postgres, model: &Database, images: &Images) -> Vec<PodTemplateSpec> {
        vec![render::pod_template(object, model, images)]
    }

    fn sets(object: &Postgres, _: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        let name = object.name_any();
        let replicas = member_count(&object.spec.to_value()["replicas"]).unwrap_or(1);
        Ok(vec![SetInfo { selector: render::selector(&name), name, replicas, ..SetInfo::default() }])
    }
}

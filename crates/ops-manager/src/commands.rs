//! What the binary's commands know about Ops Manager. Those that name members act on its Application Database.

use holdfast_mongodb::indexes::ClusterIndexes;
use holdfast_mongodb::model::ResourceKind::ApplicationDatabase;
use holdfast_reconciler::commands::{
    Commands, ImageFlag, ImageValue, Profile, Replication, SetInfo, SetInputs, SetSource,
};
use holdfast_reconciler::takeover::Takeover;
use holdfast_reconciler::{Images, Issue};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::{self, MongoDbOpsManager, OpsManager};
use crate::model::Installation;
use crate::render;

impl Commands for OpsManager {
    const TAKEOVER: Option<Takeover<Self>> = Some(crate::takeover::FROM_MONGODB);
    const PROFILE: Profile = Profile {
        status_sections: &["applicationDatabase", "opsManager", "backup"],
        replicas_field: "applicationDatabase.members",
        mongosh_container: Some(ApplicationDatabase.container()),
        exclusive_fields: &["opsManagerURL"],
        image_flag: Some(ImageFlag {
            name: "ops-manager-image",
            help: "The repository of Ops Manager's image, whose tag is spec.version",
            value: ImageValue::Repository {
                env: "OPS_MANAGER_IMAGE_REPOSITORY",
                repository: |images| &mut images.ops_manager,
            },
        }),
        renamed_fields: &[
            ("podSpec", "spec.statefulSet.spec.template"),
            ("backup.podSpec", "spec.backup.statefulSet.spec.template"),
            ("applicationDatabase.podSpec.nodeAffinity", "spec.affinity.nodeAffinity in podSpec.podTemplate"),
            ("applicationDatabase.podSpec.podAffinity", "spec.affinity.podAffinity in podSpec.podTemplate"),
            (
                "applicationDatabase.podSpec.podAntiAffinityTopologyKey",
                "spec.affinity.podAntiAffinity in podSpec.podTemplate",
            ),
            ("applicationDatabase.security.tls.secretRef", "security.certsSecretPrefix"),
        ],
        unserved: crate::unserved::recognize,
        ..Profile::new("om", Replication::ReplicaSet)
    };

    fn definitions() -> Vec<Value> {
        api::definitions()
    }

    fn pod_templates(object: &MongoDbOpsManager, model: &Installation, images: &Images) -> Vec<PodTemplateSpec> {
        render::pod_templates(&object.metadata, model, images)
    }

    fn sets(object: &MongoDbOpsManager, inputs: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        let indexes = ClusterIndexes::read(inputs.config_map.as_ref())?;
        let spec = &object.spec.to_value()["applicationDatabase"];
        Ok(holdfast_mongodb::commands::sets(ApplicationDatabase, &object.name_any(), &indexes, spec))
    }

    fn set_source(database: &str) -> SetSource {
        SetSource::ConfigMap(ClusterIndexes::config_map(&ApplicationDatabase.stem(database)))
    }

    fn databases_of_set(set: &str) -> Vec<&str> {
        let without_index = set.rsplit_once('-').filter(|(_, index)| index.parse::<u16>().is_ok()).map(|it| it.0);
        Vec::from_iter(without_index.unwrap_or(set).strip_suffix("-db"))
    }

    fn member_clusters(spec: &Value) -> Vec<String> {
        let lists = [spec, &spec["applicationDatabase"]].into_iter().filter_map(|it| it["clusterSpecList"].as_array());
        lists.flatten().filter_map(|entry| entry["clusterName"].as_str()).map(String::from).collect()
    }
}

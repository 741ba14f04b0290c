//! The Ops Manager project, and the backup job in it.

use holdfast_mongodb::model::ReplicaSet;
use holdfast_mongodb::validate::required_name;
use holdfast_ops_manager::project::backup::{Backup, Kmip, Mode, kmip_secret};
use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_runtime::findings::Findings;
use serde_json::json;

use crate::api::{BackupSpec, MongoDbSpec};
use crate::model::Deployment;
use crate::project::ProjectSpec;

pub fn read(name: &str, spec: &MongoDbSpec, deployment: &Deployment, findings: &mut Findings) -> Option<ProjectSpec> {
    let given = [("opsManager", &spec.ops_manager), ("cloudManager", &spec.cloud_manager)];
    let mut given = given.into_iter().filter(|(_, project)| !project.config_map_ref.name.is_empty());
    let is_enabled = spec.backup.as_ref().is_some_and(|backup| backup.mode == Some(Mode::Enabled));
    let instead = format!("or use a BackupPolicy, through the annotation {POLICY_ANNOTATION}");
    let Some((key, project)) = given.next() else {
        if is_enabled {
            findings.refuse(
                "spec.backup.mode",
                format!("Ops Manager's backups need a project; set spec.opsManager, {instead}"),
            );
        }
        findings.ignore_if_set("spec.credentials", &spec.credentials, "no project is named");
        findings.ignore_if_set("spec.backup", &spec.backup, "no project is named");
        return None;
    };
    if given.next().is_some() {
        findings.refuse("spec.cloudManager", "spec.opsManager names a project too; keep one of the two");
    }
    let field = format!("spec.{key}.configMapRef.name");
    findings.object_name(&field, &project.config_map_ref.name);
    required_name("spec.credentials", &spec.credentials, "the Secret with an API key for the project", findings);
    if is_enabled && !deployment.parts(name).iter().filter(|part| !part.kind.is_routers()).all(may_be_enterprise) {
        let cause = format!("Ops Manager backs up only Enterprise servers, and {} is Community", spec.version);
        findings.refuse("spec.backup.mode", format!("{cause}; end spec.version in -ent, {instead}"));
    }
    Some(ProjectSpec {
        field,
        config_map: project.config_map_ref.name.clone(),
        credentials: spec.credentials.clone(),
        backup: spec.backup.as_ref().map(|given| backup(name, given, findings)),
    })
}

fn may_be_enterprise(part: &ReplicaSet) -> bool {
    holdfast_mongodb::validate::config::may_be_enterprise(part.kind, &part.version, &part.placements)
}

fn backup(name: &str, given: &BackupSpec, findings: &mut Findings) -> Backup {
    let why = "deleting the resource keeps its snapshots; first set spec.backup.mode to terminated";
    findings.ignore_if_set("spec.backup.autoTerminateOnDeletion", &given.auto_terminate_on_deletion, why);
    let kmip = given.encryption.kmip.iter().flat_map(|kmip| &kmip.client).next().map(|client| {
        let secret = kmip_secret(&client.client_certificate_prefix, name);
        findings
            .object_name("spec.backup.encryption.kmip.client.clientCertificatePrefix", &format!("{secret}-password"));
        Kmip { secret, password: None }
    });
    let mut schedule = json!(given.snapshot_schedule).as_object().cloned().unwrap_or_default();
    schedule.retain(|_, value| !value.is_null());
    Backup { mode: given.mode.unwrap_or_default(), schedule, labels: given.assignment_labels.clone(), kmip }
}

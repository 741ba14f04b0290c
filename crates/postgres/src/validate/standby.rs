//! `remoteReplica`, and the annotations that steer a promotion.

use holdfast_protocol::postgres::parse_lsn;
use holdfast_protocol::standby::{ACCEPT_LOSS_ANNOTATION, FINAL_POSITION_ANNOTATION};
use holdfast_reconciler::backups::{RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION};
use holdfast_runtime::findings::Findings;
use kube::core::ObjectMeta;

use super::StandbyCluster;
use crate::api::spec::PostgresSpec;

const FIELD: &str = "spec.remoteReplica.sourceRef";

pub fn standby_cluster(metadata: &ObjectMeta, spec: &PostgresSpec, findings: &mut Findings) -> StandbyCluster {
    let annotation = |key| metadata.annotations.as_ref().and_then(|all| all.get(key));
    let final_position = annotation(FINAL_POSITION_ANNOTATION).and_then(|text| {
        let position = parse_lsn(text.trim());
        if position.is_none() {
            let field = format!("metadata.annotations[{FINAL_POSITION_ANNOTATION}]");
            findings
                .refuse(field, format!("{text:?} is not a position in the WAL; write it as Postgres does: 0/3000060"));
        }
        position
    });
    let source = source(metadata, spec, findings);
    if source.is_some() {
        let script = spec.init.as_ref().and_then(|init| init.script.as_ref());
        findings.ignore_if_set("spec.init.script", &script, "a standby cluster's data comes from its source");
        let field = format!("metadata.annotations[{RESTORE_TO_ANNOTATION}]");
        findings.ignore_if_set(
            field,
            &annotation(RESTORE_TO_ANNOTATION),
            "a standby cluster follows to the latest moment",
        );
    }
    StandbyCluster {
        source,
        names_backups: annotation(RESTORE_FROM_ANNOTATION).is_some(),
        final_position,
        consent: annotation(ACCEPT_LOSS_ANNOTATION).cloned(),
    }
}

fn source(metadata: &ObjectMeta, spec: &PostgresSpec, findings: &mut Findings) -> Option<String> {
    let Some(remote) = &spec.remote_replica else {
        if spec.mode.as_deref() == Some("RemoteReplica") {
            findings.refuse("spec.mode", format!("RemoteReplica needs {FIELD}; add that, or remove both to promote"));
        }
        return None;
    };
    let given = remote.source_ref.clone().unwrap_or_default();
    if given.name.is_empty() {
        findings.refuse(format!("{FIELD}.name"), "is required; name the source's AppBinding");
    } else if Some(&given.name) == metadata.name.as_ref() {
        findings
            .refuse(format!("{FIELD}.name"), "that is this database's own AppBinding; give the source's another name");
    } else {
        findings.object_name(&format!("{FIELD}.name"), &given.name);
    }
    if !["", "AppBinding"].contains(&&*given.kind) {
        findings.refuse(format!("{FIELD}.kind"), "the source must be an AppBinding; remove the field");
    }
    if !given.namespace.is_empty() && metadata.namespace.as_ref().is_some_and(|own| *own != given.namespace) {
        let remedy = "copy the AppBinding and its Secret into this one, and set its clientConfig.service.namespace";
        findings
            .refuse(format!("{FIELD}.namespace"), format!("another namespace's credentials are not read; {remedy}"));
    }
    Some(given.name)
}

use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_test_support::nonsense::of_kind;
use holdfast_test_support::{fuzz_text, try_manifests};
use kube::core::ObjectMeta;
use serde_json::json;

use super::at;
use crate::backups::api::database_of;
use crate::backups::policy::Policy;
use crate::backups::schedule::Schedule;
use crate::backups::{
    BackupAnnotations, POLICY_ANNOTATION, RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION, check_backup, stamp,
};

#[test]
fn a_policy_is_refused_or_has_a_next_time_and_a_place() {
    try_manifests(of_kind("BackupPolicy"), |manifest| {
        let mut findings = Findings::default();
        let policy = Policy::read(manifest["spec"].clone(), &mut findings);
        let policy = policy.ok_or_else(|| Invalid(findings.errors).to_string())?;
        let next = policy.schedule.after(at(0)).filter(|next| *next > at(0)).expect("a time that is still to come");
        Ok(json!([stamp(next), stamp(at(-i64::try_from(policy.keep_seconds).unwrap())), policy.locate("db")]))
    });
}

#[test]
fn a_backup_is_refused_or_names_a_database() {
    try_manifests(of_kind("Backup"), |manifest| {
        let mut findings = Findings::default();
        check_backup(manifest["spec"].clone(), &mut findings);
        let database = database_of(&serde_json::from_value(manifest.clone()).unwrap()).expect("the schema sees to it");
        findings.errors.first().map_or(Ok(json!({"metadata": {"name": database.name}})), |it| Err(it.to_string()))
    });
}

#[test]
fn a_fuzzed_schedule_always_moves_forward() {
    fuzz_text(
        &["30 2 * * *", "*/15 1-5,9 L * *", "0 0 29 2 *", "5/15 * * JAN-MAR MON#2", "0 3 15W * *", "@daily"],
        |text| {
            let Ok(schedule) = Schedule::read(text, "America/Havana") else { return false };
            assert!(schedule.after(at(0)).is_none_or(|next| next > at(0)));
            true
        },
    );
}

#[test]
fn a_fuzzed_source_stays_inside_its_prefix() {
    let sample =
        format!("shop/postgres-db{}20260301 2026-03-01T14:30:00Z", holdfast_protocol::backup::HISTORY_SEPARATOR);
    fuzz_text(&[&*sample, "a/b latest"], |text| {
        let (from, to) = text.split_once(' ').unwrap_or((text, ""));
        let annotations = [(POLICY_ANNOTATION, "p"), (RESTORE_FROM_ANNOTATION, from), (RESTORE_TO_ANNOTATION, to)];
        let annotations = Some(annotations.map(|(key, value)| (key.into(), value.into())).into());
        let mut findings = Findings::default();
        let choice = BackupAnnotations::read(
            "Postgres",
            &ObjectMeta { annotations, ..Default::default() },
            false,
            &mut findings,
        );
        let from = choice.filter(|_| findings.errors.is_empty()).and_then(|choice| choice.restore.from);
        from.inspect(|from| assert!(from.split('/').all(|member_set| !["", ".", ".."].contains(&member_set)))).is_some()
    });
}

//! Bootstraps a database that has no data: from its backups, by an import, or else from `initdb`.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use holdfast_protocol::backup::{Backups, reason::RESTORE_FAILED, reason::RESTORING};
use holdfast_protocol::import::Import;
use holdfast_protocol::import::reason::{IMPORT_FAILED, IMPORTING};
use holdfast_protocol::postgres::ENGINE;
use holdfast_protocol::{Problem, reason};

use super::instance::{Instance, Progress};
use super::standby_leader;
use crate::backup::restore::{self, Pause};
use crate::postgres::backup::replay;
use crate::postgres::data::{self, Data};
use crate::postgres::settings::Managed;
use crate::postgres::standby_cluster::Origin;
use crate::postgres::{Mounted, initialize, paths};

pub async fn run(instance: &mut Instance, restore_pause: &mut Pause) -> Result<Progress> {
    if instance.data != Data::Absent
        || !instance.may_start()
        || restore_pause.holds(instance.mounted.bundle.backups.as_ref())
    {
        return Ok(Progress::UnderWay);
    }
    // Only the consent to a promotion lets a standby cluster that has no data start empty.
    if instance.mounted.bundle.standby.as_ref().is_some_and(|standby| !(standby.promote && standby.accepts_loss)) {
        if let Some(origin) = Origin::of(&instance.mounted.bundle) {
            standby_leader::copy_source(instance, &origin, None).await?;
        }
        return Ok(Progress::UnderWay);
    }
    data::clear_scratch().await?;
    instance.write_files(&Managed { data: paths::SCRATCH, private: true, ..Managed::default() })?;
    if let Some(backups) = instance.mounted.bundle.backups.clone() {
        let mut mounts = instance.mounts.clone();
        let began = Instant::now();
        let cancelled = mounts.wait_for(|later| restore::is_cancelled(&backups, later.bundle.backups.as_ref()));
        let restored = tokio::select! {
            restored = restore(instance, &backups) => restored,
            _ = cancelled => return Ok(Progress::UnderWay),
        };
        if !matches!(restored, Ok(false)) {
            instance.observed.activity = None;
            if restored.is_err() {
                *restore_pause = Pause::after_failure(&backups, began);
            }
            return instance.finish_scratch(restored.map(drop), RESTORE_FAILED);
        }
    }
    instance.backoff.problem.take_if(|problem| problem.reason == RESTORE_FAILED);
    if let Some(wanted) = instance.mounted.bundle.import.clone() {
        return import(instance, &wanted).await;
    }
    instance.backoff.problem.take_if(|problem| problem.reason == IMPORT_FAILED);
    instance.begin("Initializing", "running initdb and the init scripts");
    let outcome = initialize::run(&instance.mounted.bundle).await;
    instance.finish_scratch(outcome, reason::INITIALIZATION_FAILED)
}

/// Says whether there was anything to restore.
async fn restore(instance: &mut Instance, backups: &Backups) -> Result<bool> {
    let Some(restoration) = restore::choose(ENGINE, backups).await? else { return Ok(false) };
    let (is_clone, username) = (restoration.history.path != backups.path, instance.mounted.bundle.username.clone());
    let progress = |message: String| {
        instance.observed.activity = Some(Problem::new(RESTORING, message));
        instance.publish();
    };
    replay::run(restoration, &username, is_clone, progress).await.map(|()| true)
}

/// It starts again from the beginning if it fails, or if another import is asked for.
async fn import(instance: &mut Instance, wanted: &Import) -> Result<Progress> {
    let (mounted, mut mounts, began) = (instance.mounted.clone(), instance.mounts.clone(), Instant::now());
    instance.begin(IMPORTING, "reading the source's roles");
    let progress = |message: String| {
        (instance.observed.activity, instance.backoff.problem) = (Some(Problem::new(IMPORTING, message)), None);
        instance.observed.usage.measure(paths::VOLUME);
        instance.publish();
    };
    let outcome = tokio::select! {
        outcome = initialize::import(&mounted.bundle, wanted, progress) => outcome,
        _ = mounts.wait_for(|later| later.bundle.import.as_ref() != Some(wanted)) => return Ok(Progress::UnderWay),
    };
    let has_failed = outcome.is_err();
    instance.observed.activity = None;
    let outcome = outcome.map(|warning| instance.recent_warnings.add(warning));
    let progress = instance.finish_scratch(outcome, IMPORT_FAILED)?;
    if has_failed {
        data::clear_scratch().await?;
        instance.publish();
        // Each attempt reads all of the source again. An edit may be the remedy, so it ends the wait.
        let is_edited = |later: &Arc<Mounted>| later.bundle != mounted.bundle || later.revision != mounted.revision;
        let _ = tokio::time::timeout(restore::pause_after(began), mounts.wait_for(is_edited)).await;
    }
    Ok(progress)
}

//! The supervisor's part in a major upgrade: rehearsing, staging as the primary or as a standby, and the swap.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use holdfast_plan::upgrade::Rehearsal;
use holdfast_protocol::upgrade::Permit;

use super::instance::{Instance, Progress};
use crate::postgres::control::{Control, lsn_text};
use crate::postgres::data::Data;
use crate::postgres::messages::{DesiredState, Fitness, Offer, Rehearsed};
use crate::postgres::programs::Carried;
use crate::postgres::upgrade::rehearsal::{self, Passed};
use crate::postgres::upgrade::{self, room, transfer};
use crate::postgres::{collation, paths};
use crate::{backup, clock, files};

const RECHECK: Duration = Duration::from_secs(10);
/// How long a server may take to stop, and a standby to replay the last of the WAL.
const TO_STOP: Duration = Duration::from_secs(45);
/// How long the standbys get to receive that, and logical consumers to confirm it.
const TO_SEND: Duration = Duration::from_secs(3);
const TO_ARCHIVE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Upgrade {
    /// The upgrade and the configuration that the rehearsal is for, while the member leads.
    subject: Option<(u64, String)>,
    rehearsing: Option<(Duration, rehearsal::Running)>,
    passed: Option<Passed>,
    checked_at: Option<Duration>,
    /// The epoch in which the primary began to stage. That is tried once.
    begun: Option<u64>,
    /// `pg_upgrade` has been started, and has not ended.
    has_servers: bool,
}

impl Upgrade {
    /// Does what is due in any duty.
    pub async fn prepare(&mut self, instance: &mut Instance, desired: &DesiredState) -> Result<()> {
        if self.has_servers {
            upgrade::stop_servers().await;
            (self.has_servers, instance.data_is_stale) = (false, true);
        }
        if desired.upgrade.stage.is_none() {
            (instance.observed.upgrade.offer, instance.observed.upgrade.has_final_wal) = (None, false);
        }
        if desired.upgrade.swap && instance.observed.local.staged.is_some() {
            instance.stop(false).await;
            upgrade::swap()?;
            tracing::info!("the data is upgraded");
            (instance.observed.local.staged, instance.observed.local.settled, instance.data_is_stale) =
                (None, None, true);
        }
        Ok(())
    }

    /// Says whether this member could take part, and rehearses if it is to.
    pub async fn rehearse(
        &mut self,
        instance: &mut Instance,
        desired: &DesiredState,
        backups: &backup::Handle,
    ) -> Result<()> {
        let mounted = instance.mounted.clone();
        // A pod that has yet to get the new binaries is waited for, and is no obstacle.
        let order = mounted.bundle.upgrade.as_ref().filter(|_| Carried::find().is_some());
        let order = order.filter(|it| it.permit != Permit::Withdrawn && it.major > instance.data.major());
        let subject = order.filter(|_| instance.is_writable()).map(|order| (order.id, mounted.revision.clone()));
        if self.subject != subject {
            (self.subject, self.rehearsing, self.passed, instance.observed.upgrade.rehearsed) =
                (subject, None, None, None);
            if instance.observed.local.staged.is_none() {
                upgrade::discard()?;
            }
        }
        let (Some(order), Some(carried), Data::Whole { control, major }) =
            (order, Carried::find(), instance.data.clone())
        else {
            instance.observed.standby.upgrade = None;
            return Ok(());
        };
        let known = instance.observed.standby.upgrade.take().filter(|it| it.id == order.id);
        instance.observed.standby.upgrade = Some(match known {
            Some(known) if self.checked_at.is_some_and(|at| clock::since(at) < RECHECK) => known,
            known => {
                self.checked_at = Some(clock::now());
                let obstacle = check_fitness(instance, carried, order.major, control, backups)
                    .await
                    .err()
                    .map(|error| format!("{error:#}"));
                Fitness { id: order.id, obstacle, has_checksums: control.has_checksums, ..known.unwrap_or_default() }
            }
        });
        if let Some((began, running)) = self.rehearsing.take_if(|(_, running)| running.has_ended()) {
            let outcome =
                running.outcome().await.inspect_err(|error| tracing::warn!("the rehearsal failed: {error:#}"));
            let rehearsal = Rehearsal { began, took: clock::since(began), has_passed: outcome.is_ok() };
            let verdict = outcome.as_ref().map(|passed| passed.pause).map_err(|error| format!("{error:#}"));
            (self.passed, instance.observed.upgrade.rehearsed) = (outcome.ok(), Some(Rehearsed { rehearsal, verdict }));
        }
        let last = instance.observed.upgrade.rehearsed.as_ref().map(|it| it.rehearsal.began);
        let is_wanted = desired.upgrade.rehearse_after.is_some_and(|after| last <= Some(after));
        if let Some(next) =
            Carried::of(order.major).filter(|_| is_wanted && self.subject.is_some() && self.rehearsing.is_none())
        {
            tracing::info!("rehearsing the upgrade to Postgres {}", next.major);
            self.rehearsing =
                Some((clock::now(), rehearsal::Running::start(next, control, major, mounted.bundle.username.clone())));
        }
        Ok(())
    }

    /// The primary's part. A failure is told to the member, which then gives the attempt up.
    pub async fn stage(&mut self, instance: &mut Instance, epoch: u64, backups: &backup::Handle) -> Progress {
        let outcome = match self.begun.replace(epoch) {
            Some(begun) if begun == epoch && instance.observed.local.staged.is_some() => Ok(()),
            Some(begun) if begun == epoch => Err(anyhow!("it lost its authority as the primary")),
            _ => self.upgrade_data(instance, epoch, backups).await,
        };
        note(instance, epoch, outcome)
    }

    async fn upgrade_data(&mut self, instance: &mut Instance, epoch: u64, backups: &backup::Handle) -> Result<()> {
        let (passed, began) =
            (self.passed.take().context("the configuration changed after the rehearsal")?, clock::now());
        instance.begin("Upgrading", "running pg_upgrade");
        instance.stop_waiting(TO_STOP, TO_SEND, TO_SEND).await;
        let control = Control::read(paths::DATA).await?;
        ensure!(control.is_shut_down, "its server did not stop cleanly");
        let offer = Offer { epoch, address: instance.pod.address, checkpoint: control.checkpoint, catalog: None };
        (instance.observed.upgrade.offer, instance.observed.upgrade.has_final_wal) = (Some(offer), true);
        instance.publish();
        // The swap deletes this WAL, and a restore to the old version is the only way back after it.
        let archived = tokio::time::timeout(TO_ARCHIVE, backups.flush_past(control.checkpoint)).await;
        instance.observed.upgrade.has_final_wal = false;
        instance.publish();
        archived.ok().context("the last of the WAL did not reach the bucket")?;

        self.has_servers = true;
        let identity = passed.upgrade.link(control).await?;
        self.has_servers = false;
        tracing::info!("pg_upgrade has ended, {:.1?} after the stop began", clock::since(began));
        if instance.mounted.bundle.replicas > 1 {
            let catalog = Some(transfer::pack(identity, &instance.mounted.bundle.peer_key)?);
            instance.observed.upgrade.offer = Some(Offer { catalog, ..offer });
            instance.publish();
        }
        upgrade::mark_staged(identity)?;
        instance.observed.local.staged = Some(identity);
        Ok(())
    }
}

/// A standby's part.
pub async fn follow(instance: &mut Instance, offer: Offer) -> Progress {
    let outcome = if has_failed(instance, offer.epoch) { Ok(()) } else { take_catalog(instance, offer).await };
    note(instance, offer.epoch, outcome)
}

async fn take_catalog(instance: &mut Instance, offer: Offer) -> Result<()> {
    instance.begin("Upgrading", "taking the primary's new catalog");
    let began = clock::now();
    while instance.running.is_some() && instance.probe().await?.0.replayed <= offer.checkpoint {
        ensure!(clock::since(began) < TO_STOP, "it has not replayed the primary's last checkpoint");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    instance.stop_within(TO_STOP).await;
    let Some(catalog) = offer.catalog.filter(|it| instance.observed.local.staged != Some(it.identity)) else {
        return Ok(());
    };
    // Its last restartpoint has put every page on disk as the primary has it.
    let reached = Control::read(paths::DATA).await?.checkpoint;
    ensure!(
        reached == offer.checkpoint,
        "it stopped at {}, and the primary at {}",
        lsn_text(reached),
        lsn_text(offer.checkpoint)
    );
    instance.observed.local.staged = None;
    upgrade::discard()?;
    transfer::fetch(offer.address, catalog, &instance.mounted.bundle.peer_key).await?;
    upgrade::inherit_files(paths::UPGRADED)?;
    // It has no unlogged tables, which a start as a stopped primary would keep.
    files::store(&Path::new(paths::UPGRADED).join("standby.signal"), "")?;
    upgrade::mark_staged(catalog.identity)?;
    instance.observed.local.staged = Some(catalog.identity);
    Ok(())
}

fn has_failed(instance: &Instance, epoch: u64) -> bool {
    instance.observed.standby.upgrade.as_ref().is_some_and(|fitness| fitness.has_failed_in(epoch))
}

fn note(instance: &mut Instance, epoch: u64, outcome: Result<()>) -> Progress {
    if let Some(error) = outcome.err().filter(|_| !has_failed(instance, epoch)) {
        tracing::warn!("the upgrade failed: {error:#}");
        instance.observed.standby.upgrade.get_or_insert_default().failure = Some((epoch, format!("{error:#}")));
    }
    Progress::UnderWay
}

async fn check_fitness(
    instance: &Instance,
    next: &Result<Carried, String>,
    major: u32,
    control: Control,
    backups: &backup::Handle,
) -> Result<()> {
    let next = next.as_ref().map_err(|cause| anyhow!("the new binaries cannot be copied: {cause}"))?;
    ensure!(next.major == major, "the new image has Postgres {}, and not {major}; correct the image", next.major);
    collation::check_upgrade(&next.libraries).await?;
    ensure!(instance.observed.apply_delay.is_zero(), "its replay is delayed; remove recovery_min_apply_delay");
    if let Some(cause) = backups.trouble() {
        bail!("the old version's last commits must reach the bucket, so first repair the backups: {cause}");
    }
    room::check(instance.observed.usage, control.segment_bytes)
}

//! One reconcile's writes for a database's backups.
//!
//! A Backup is `Running` before its pod gets the order, and has ended before the order goes. So each write can be the last.

use std::sync::Arc;
use std::time::Duration;

use holdfast_protocol::Problem;
use holdfast_protocol::layout::COPY_ANNOTATION;
use holdfast_runtime::object::Kind;
use holdfast_runtime::{Deadline, Event, Next, Result, delete_exactly, patching, posting};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use super::agenda::{Calendar, Order, surplus};
use super::api::{Phase, TRIGGER_LABEL, backup_of};
use super::catalog::{Catalog, Record};
use super::choice::POLICY_ANNOTATION;
use super::copies::Scene;
use super::schedule::Schedule;
use super::settings::{Cargo, has_data};
use super::standing::{BackupsStatus, Standing, trouble};
use super::{parse_time, stamp};
use crate::{Observed, Part, Turn};

/// A monotonic timer stands still while its machine sleeps, so look at the calendar now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// An agent that says nothing wakes nobody.
const WHILE_RUNNING: Duration = Duration::from_secs(30);

/// Which members can take a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sources {
    #[default]
    Any,
    Primary,
    /// A copy stops the member's writes, so a Backup waits for a standby.
    Standby,
}

impl<K: Kind> Turn<'_, K> {
    /// Looks after the database's Backups, and says in the outcome how they stand. `parts` name the pods' clusters,
    /// and may be left out for the database's own. A write that fails holds up nothing else.
    pub async fn keep_backups(&mut self, observed: &Observed, parts: &[Part], sources: Sources) -> Result<()> {
        let Some(catalog) = self.catalog else { return Ok(()) };
        let arrangement = match self.arrangement.take() {
            None => self.arrange().await?,
            arranged => arranged,
        };
        let (key, summary) = (self.key.clone(), self.summary());
        let refusal = arrangement.as_ref().and_then(|arrangement| arrangement.verdict.as_ref().err());
        let status = arrangement.as_ref().map(|it| summary.backups.clone().unwrap_or_default().under(it));
        let never_usable = status.as_ref().is_none_or(|status| status.location.is_empty());
        let blocker = refusal.filter(|_| !has_data(&summary));
        let objection = match refusal {
            Some(refusal) => (never_usable || blocker.is_some()).then(|| refusal.to_string()),
            None => never_usable.then(|| {
                format!(
                    "{} {} has no backup policy; name one in its annotation {POLICY_ANNOTATION}",
                    K::KIND,
                    key.name()
                )
            }),
        };
        let scene = Scene { members: &observed.members, sources, objection, now: self.now };

        let mut records = catalog.records(&key);
        let mut result = self.follow(catalog, &scene, &mut records).await;
        if result.is_ok() {
            result = self.place_orders(catalog, &scene, parts, &records).await;
        }
        for record in surplus(&records, scene.archive()) {
            result = result.and(delete_exactly(&catalog.api(&key), &record.name, &record.uid).await);
        }
        // The others were for an earlier database of this name.
        let born = self.object.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        records.retain(|record| record.created >= born || !record.status.phase.has_ended());
        let last = records.iter().map(Arc::as_ref).rfind(|record| record.status.phase.has_ended());
        let mut status = status.map(|status| status.seen_in(&scene, summary.primary.as_deref(), last));
        let may_copy = scene.objection.is_none() && self.cargo != Some(Cargo::Awaited);
        if let Some(status) = status.as_mut().filter(|_| result.is_ok() && may_copy) {
            result = self.keep_schedule(catalog, &scene, &records, status).await;
        }

        let mut refused = None;
        if let Err(error) = result {
            self.next = Next::Retry;
            if !error.is_stale() {
                tracing::warn!(%error, "a request for a backup failed");
            }
            refused =
                (error.is_lasting() && !error.is_stale()).then(|| Problem::new("RequestRefused", error.to_string()));
        }
        self.outcome.backups = status.map(|status| Standing {
            trouble: refused.or_else(|| trouble(&scene, refusal, &status, last)),
            blocker: blocker.cloned(),
            status,
        });
        Ok(())
    }

    async fn follow(&mut self, catalog: &Catalog<K>, scene: &Scene<'_>, records: &mut [Arc<Record>]) -> Result<()> {
        let next = scene.advance(records);
        for (record, status) in records.iter_mut().zip(next) {
            if status.phase == Phase::Running {
                self.look_again(WHILE_RUNNING);
            }
            if status == record.status {
                continue;
            }
            *record = catalog.write(&self.key, record, &status).await?;
            if status.phase == Phase::Succeeded {
                let note = format!(
                    "Backup {} copied {} from {} in {}",
                    record.name, status.size, status.member, status.duration
                );
                self.runtime.announce(&self.object.object_ref(&()), Event::normal("BackupSucceeded", note)).await;
            }
            if status.phase.has_ended() {
                self.look_again(Duration::ZERO);
            }
        }
        Ok(())
    }

    /// Leaves an order on the pod of the Backup that runs, and on no other.
    async fn place_orders(
        &self,
        catalog: &Catalog<K>,
        scene: &Scene<'_>,
        parts: &[Part],
        records: &[Arc<Record>],
    ) -> Result<()> {
        let own = self.client();
        for member in scene.members {
            let Some(pod) = member.pod.as_deref() else { continue };
            let wanted = records.iter().find(|it| it.status.phase == Phase::Running && it.status.member_uid == pod.uid);
            let id = wanted.map(|record| &record.uid);
            let part = parts.iter().find(|part| part.desired.group == member.id.group);
            let Some(client) = part.map_or(Some(&own), |part| part.client(&own)).filter(|_| pod.copy.as_ref() != id)
            else {
                continue;
            };
            // A cache that lags, as after a move between shards, must not order a finished copy again.
            if let Some(record) = wanted {
                let live = catalog.api(&self.key).get_metadata(&record.name).deadline().await?;
                if live.resource_version().as_ref() != Some(&record.version) {
                    continue;
                }
            }
            let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid, "annotations": {COPY_ANNOTATION: id}}}));
            let pods = Api::<Pod>::namespaced(client.clone(), self.key.namespace());
            match pods.patch_metadata(&pod.name, &patching(), &patch).deadline().await {
                // The pod's change wakes us.
                Err(error) if crate::advance::is_outdated(&error) => {}
                result => drop(result?),
            }
        }
        Ok(())
    }

    async fn keep_schedule(
        &mut self,
        catalog: &Catalog<K>,
        scene: &Scene<'_>,
        records: &[Arc<Record>],
        status: &mut BackupsStatus,
    ) -> Result<()> {
        let (life, schedule) =
            (self.object.uid().unwrap_or_default(), Schedule::read(&status.schedule, &status.time_zone).ok());
        let promised = parse_time(&status.next_backup_time);
        let calendar = Calendar { life: &life, schedule: schedule.as_ref(), promised, now: self.now };
        let agenda = calendar.agenda(records, scene.archive());
        if let Some(Order { trigger, suffix }) = agenda.order {
            let mut backup = backup_of(self.key.namespace(), K::KIND, self.key.name());
            backup.metadata.name = Some(format!("{}-{suffix}", self.key.name()));
            backup.metadata.labels = Some([(TRIGGER_LABEL.into(), trigger.into())].into());
            backup.metadata.owner_references = Some(vec![self.object.as_owner()]);
            match catalog.api(&self.key).create(&posting(), &backup).deadline().await {
                Err(error) if error.is_conflict() => {}
                created => catalog.backups.record(&created?),
            }
        }
        status.next_backup_time = agenda.next.map(stamp);
        if let Some(wake) = agenda.wake {
            self.look_again(wake.duration_since(self.now).unsigned_abs().min(LONGEST_WAIT));
        }
        Ok(())
    }
}

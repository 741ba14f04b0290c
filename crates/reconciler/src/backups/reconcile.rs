//! One reconcile's writes for a database's backups.
//!
//! A Backup is `Running` before its pod gets the order, and has ended before the order goes. So each write can be the last.

use std::sync::Arc;
use std::time::Duration;

use holdfast_protocol::Problem;
use holdfast_protocol::layout::BASE_BACKUP_ANNOTATION;
use holdfast_runtime::{Deadline, Event, Key, Next, Result, delete_exactly, patching, posting};
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::api::{Phase, TRIGGER_LABEL, backup_of};
use super::cache::BackupCache;
use super::due::{Calendar, Order, surplus};
use super::lifecycle::{BackupContext, BackupGroup};
use super::schedule::Schedule;
use super::status::{BackupsOutcome, BackupsStatus, trouble};
use super::view::BackupView;
use super::{parse_time, stamp};
use crate::annotations::POLICY_ANNOTATION;
use crate::database::Database;
use crate::{Clients, Inputs, MemberSet};

/// A monotonic timer stands still while its machine sleeps, so look at the calendar now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// An agent that says nothing wakes nobody.
const WHILE_RUNNING: Duration = Duration::from_secs(30);

pub(crate) struct BackupReconcile<'a> {
    pub cache: &'a BackupCache,
    pub clients: &'a Clients,
    pub database: &'a dyn Database,
    pub reference: &'a ObjectReference,
    pub inputs: &'a Inputs,
    pub sets: &'a [MemberSet],
    pub groups: &'a [BackupGroup<'a>],
    /// No base backup is scheduled for now.
    pub postpone: bool,
}

impl BackupReconcile<'_> {
    /// Looks after the database's Backups, and says how they stand. A write that fails holds up nothing else.
    pub async fn run(&self) -> (Option<BackupsOutcome>, Next) {
        let (cache, key, config) = (self.cache, self.key(), self.inputs.backups.config.as_deref());
        let summary = self.database.summary().cloned().unwrap_or_default();
        let refusal = config.and_then(|config| config.verdict.as_ref().err());
        let mut next = Next::Rest;
        let status = config.map(|it| summary.backups.clone().unwrap_or_default().under(it));
        let never_usable = status.as_ref().is_none_or(|status| status.location.is_empty());
        let blocker = refusal.filter(|_| !self.inputs.backups.has_data);
        let objection = match refusal {
            Some(refusal) => (never_usable || blocker.is_some()).then(|| refusal.to_string()),
            None => never_usable.then(|| {
                format!(
                    "{} {} has no backup policy; name one in its annotation {POLICY_ANNOTATION}",
                    cache.databases.kind,
                    key.name()
                )
            }),
        };
        let context = BackupContext::new(self.groups.to_vec(), objection, self.inputs.now);

        let mut records = cache.records(key);
        let mut result = self.follow(&context, &mut records, &mut next).await;
        if result.is_ok() {
            result = self.place_orders(&context, &records).await;
        }
        for record in surplus(&records, context.archive()) {
            result = result.and(delete_exactly(&cache.api(key), &record.name, &record.uid).await);
        }
        // The others were for an earlier database of this name.
        let born = self.database.metadata().creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        records.retain(|record| record.created >= born || !record.status.phase.has_ended());
        let last = records.iter().map(Arc::as_ref).rfind(|record| record.status.phase.has_ended());
        let mut status = status.map(|status| status.seen_in(&context, summary.primary.as_deref(), last));
        let may_copy = context.objection.is_none() && !self.postpone;
        if let Some(status) = status.as_mut().filter(|_| result.is_ok() && may_copy) {
            result = self.schedule(&context, &records, status, &mut next).await;
        }

        let mut refused = None;
        if let Err(error) = result {
            next = Next::Retry;
            if !error.is_stale() {
                tracing::warn!(%error, "a request for a backup failed");
            }
            refused =
                (error.is_lasting() && !error.is_stale()).then(|| Problem::new("RequestRefused", error.to_string()));
        }
        let outcome = status.map(|status| BackupsOutcome {
            trouble: refused.or_else(|| trouble(&context, refusal, &status, last)),
            blocker: blocker.cloned(),
            status,
        });
        (outcome, next)
    }

    fn key(&self) -> &Key {
        &self.inputs.identity.key
    }

    async fn follow(
        &self,
        context: &BackupContext<'_>,
        records: &mut [Arc<BackupView>],
        next: &mut Next,
    ) -> Result<()> {
        let (cache, statuses) = (self.cache, context.advance(records));
        for (record, status) in records.iter_mut().zip(statuses) {
            if status.phase == Phase::Running {
                *next = next.or(Next::After(WHILE_RUNNING));
            }
            if status == record.status {
                continue;
            }
            *record = cache.write(self.key(), record, &status).await?;
            if status.phase == Phase::Succeeded {
                let note = format!(
                    "Backup {} copied {} from {} in {}",
                    record.name, status.size, status.member, status.duration
                );
                cache.runtime.announce(self.reference, Event::normal("BackupSucceeded", note)).await;
            }
            if status.phase.has_ended() {
                *next = next.or(Next::After(Duration::ZERO));
            }
        }
        Ok(())
    }

    /// Leaves an order on the pod of the Backup that runs, and on no other.
    async fn place_orders(&self, context: &BackupContext<'_>, records: &[Arc<BackupView>]) -> Result<()> {
        let cache = self.cache;
        for member in context.members() {
            let Some(pod) = member.pod.as_deref() else { continue };
            let wanted = records.iter().find(|it| it.status.phase == Phase::Running && it.status.member_uid == pod.uid);
            let id = wanted.map(|record| &record.uid);
            let set = self.sets.iter().find(|set| set.children.pods.iter().any(|it| it.uid == pod.uid));
            let Some(client) = set.and_then(|set| self.clients.of(&set.cluster)).filter(|_| pod.copy.as_ref() != id)
            else {
                continue;
            };
            // A cache that lags, as after a move between shards, must not order a finished copy again.
            if let Some(record) = wanted {
                let live = cache.api(self.key()).get_metadata(&record.name).deadline().await?;
                if live.resource_version().as_ref() != Some(&record.version) {
                    continue;
                }
            }
            let patch =
                Patch::Merge(json!({"metadata": {"uid": pod.uid, "annotations": {BASE_BACKUP_ANNOTATION: id}}}));
            let pods = Api::<Pod>::namespaced(client.clone(), self.key().namespace());
            match pods.patch_metadata(&pod.name, &patching(), &patch).deadline().await {
                // The pod's change wakes us.
                Err(error) if crate::execute::rollout::is_outdated(&error) => {}
                result => drop(result?),
            }
        }
        Ok(())
    }

    async fn schedule(
        &self,
        context: &BackupContext<'_>,
        records: &[Arc<BackupView>],
        status: &mut BackupsStatus,
        next: &mut Next,
    ) -> Result<()> {
        let cache = self.cache;
        let (life, schedule) = (self.database.as_owner().uid, Schedule::read(&status.schedule, &status.time_zone).ok());
        let promised = parse_time(&status.next_backup_time);
        let calendar = Calendar { life: &life, schedule: schedule.as_ref(), promised, now: self.inputs.now };
        let due = calendar.due(records, context.archive());
        if let Some(Order { trigger, suffix }) = due.order {
            let mut backup = backup_of(self.key().namespace(), &cache.databases.kind, self.key().name());
            backup.metadata.name = Some(format!("{}-{suffix}", self.key().name()));
            backup.metadata.labels = Some([(TRIGGER_LABEL.into(), trigger.into())].into());
            backup.metadata.owner_references = Some(vec![self.database.as_owner()]);
            match cache.api(self.key()).create(&posting(), &backup).deadline().await {
                Err(error) if error.is_conflict() => {}
                created => cache.backups.record(&created?),
            }
        }
        status.next_backup_time = due.next.map(stamp);
        if let Some(wake) = due.wake {
            *next = next.or(Next::After(wake.duration_since(self.inputs.now).unsigned_abs().min(LONGEST_WAIT)));
        }
        Ok(())
    }
}

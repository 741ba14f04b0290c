//! One reconcile of one database, for every engine: observe, render, take one step, and say in the status what it saw.

mod caches;
mod network_policies;
mod object;
mod tasks;
mod teardown;
mod writes;

use std::time::Duration;

use futures::FutureExt;
use holdfast_runtime::{Event, Key, Lean, Next, Result, Tally};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Secret;

use self::caches::Reader;
pub(crate) use self::caches::Shared;
use self::object::{DatabaseObject, FOREGROUND};
use crate::backups::{self, BackupGroup, BackupReconcile, BackupSource};
use crate::database::{Database, NextStatus};
use crate::deletion::{Deletion, FINALIZER};
use crate::desired::{Desired, Task, TaskClients};
use crate::engine::BackupSupport;
use crate::execute::Progress;
use crate::execute::rollout::Rollout;
use crate::group::{ReplicationGroup, Workload};
use crate::inputs::{Inputs, Need};
use crate::issue::{Issue, Issues};
use crate::maintenance;
use crate::member_set::{Cluster, MemberSet, Published};
use crate::object_ref::Removal;
use crate::observe::observe;
use crate::ownership::{self, Ownership};
use crate::secrets::bundle_name;
use crate::source::{self, Abort, Source, resolve};
use crate::status::condition::{self, PROVISIONED, PROVISIONING_STARTED};
use crate::status::{self, Outcome, Summary, WorkloadOutcome};
use crate::volumes::data_format;

/// Objects that are not ours are not watched, so their going wakes nobody.
const FOREIGN_POLL: Duration = Duration::from_secs(30);
/// Until a database is first ready, its progress waits this long after a change, as the next would often replace it.
const STATUS_DELAY: SignedDuration = SignedDuration::from_secs(1);

pub(crate) async fn run(shared: &Shared, database: &mut dyn Database) -> Result<Next> {
    if database.is_released() {
        return Ok(Next::Rest);
    }
    let mut inputs = database.inputs(shared.images.clone());
    inputs.operator_namespace = shared.runtime.client().default_namespace().into();
    let key = inputs.identity.key.clone();
    let outcome = Outcome {
        now: inputs.now,
        paused: inputs.paused,
        size_field: database.traits().size_field,
        issues: database.issues(),
        ..Outcome::default()
    };
    let backs_up_secrets = database.traits().backups == BackupSupport::DataAndSecrets;
    let reader = shared.reader(&key);
    let mut context = ReconcileContext {
        shared,
        reader: &reader,
        key: key.clone(),
        object: DatabaseObject::new(shared, database),
        inputs,
        outcome,
        presumed_absent: Vec::new(),
        sets: Vec::new(),
        backup_sources: Vec::new(),
        postpone_backups: backs_up_secrets,
        has_just_written_set: false,
    };
    let next = match shared.clusters.unless_lost(&key, context.reconcile()).await {
        Some(Ok(()) | Err(Abort::Connecting)) => reader.next(),
        Some(Err(Abort::Failed(error))) => return Err(error),
        None => Next::Retry,
    };
    drop(context);
    drop(reader);
    if !next.is_soon() {
        shared.rest(&key);
    }
    Ok(next)
}

struct ReconcileContext<'a> {
    shared: &'a Shared,
    reader: &'a Reader<'a>,
    key: Key,
    object: DatabaseObject<'a>,
    inputs: Inputs,
    outcome: Outcome,
    /// Secrets that were not read, because creating them shows whether they exist.
    presumed_absent: Vec<Need>,
    /// Those of all groups.
    sets: Vec<MemberSet>,
    /// One for each group.
    backup_sources: Vec<BackupSource>,
    postpone_backups: bool,
    has_just_written_set: bool,
}

impl ReconcileContext<'_> {
    async fn reconcile(&mut self) -> Result<(), Abort> {
        self.reader.fetch(Need::Cluster { name: None, live: false }, &mut self.inputs).await?;
        let database = &*self.object.database;
        match resolve(self.reader, &mut self.inputs, |inputs| ownership::check(database, inputs)).await? {
            Ok(Ownership::Ours) => {}
            Ok(Ownership::Foreign(issue)) => return Ok(self.cede(issue).await?),
            Ok(Ownership::NameTaken(issue)) => {
                self.outcome.issues.refuse(issue);
                self.reader.requeue(Next::After(FOREIGN_POLL));
            }
            Err(issue) => self.outcome.issues.refuse(issue),
        }
        self.read_policies().await?;
        let result = if self.object.database.is_deleted() { self.delete().await } else { self.converge().await };
        match result {
            Err(Abort::Failed(error)) => self.refuse_on_failure(Err(error))?,
            result => result?,
        }
        if self.object.database.is_released() { Ok(()) } else { self.report().await }
    }

    /// Leaves the database to another operator: an event, and no status.
    async fn cede(&mut self, issue: Issue) -> Result<()> {
        if self.object.database.is_deleted() {
            return self.object.edit(Some(false), &[]).await;
        }
        if self.object.database.foreign_finalizer().is_none() {
            self.reader.requeue(Next::After(FOREIGN_POLL));
        }
        self.shared.runtime.count(&self.key, None);
        let event = Event::warning(issue.reason.as_str(), issue.message);
        self.shared.runtime.publish_once(&self.object.reference(), event).await
    }

    async fn read_policies(&mut self) -> Result<(), Abort> {
        let database = &*self.object.database;
        let configure = |inputs: &Inputs| {
            let mut issues = self.outcome.issues.clone();
            let backups = backups::configure(database, &self.shared.resource.kind, inputs, &mut issues)?;
            let maintenance = maintenance::configure(database.metadata(), inputs, &mut issues)?;
            Ok((backups, maintenance, issues))
        };
        match resolve(self.reader, &mut self.inputs, configure).await? {
            Ok(configured) => (self.inputs.backups, self.inputs.maintenance, self.outcome.issues) = configured,
            Err(issue) => self.outcome.issues.refuse(issue),
        }
        Ok(())
    }

    async fn delete(&mut self) -> Result<(), Abort> {
        let mut live = self.inputs.clone();
        live.live = true;
        let database = &*self.object.database;
        // The members are read first: once they are gone, nothing makes a claim that a later list could miss.
        let deletion = |inputs: &Inputs| inputs.own_cluster().and_then(|_| database.deletion(inputs));
        match resolve(self.reader, &mut live, deletion).await? {
            Err(issue) => self.outcome.issues.refusal = Some(issue),
            Ok(Deletion::Refused(_)) if database.has_finalizer(FOREGROUND) => {}
            Ok(Deletion::Refused(issue)) => {
                self.converge().await?;
                self.outcome.issues.refusal = Some(issue);
            }
            Ok(Deletion::Proceed(plan)) => {
                self.record_last_data_formats().await?;
                teardown::run(self.reader, &mut self.object, &mut live, plan, &mut self.outcome).await?;
            }
        }
        Ok(())
    }

    async fn converge(&mut self) -> Result<(), Abort> {
        self.read_secrets().await?;
        let before = self.outcome.issues.clone();
        let desired = self.render_and_store(&before).await?;
        let Desired { objects, removals, groups, workloads, tasks, statuses, activity, issues, next, .. } = desired;
        (self.outcome.issues, self.outcome.activity) = (issues, activity);
        (self.outcome.started, self.postpone_backups) = (!groups.is_empty(), desired.postpone_backups);
        self.reader.requeue(next);

        let sets = groups.iter().flat_map(|group| &group.sets).chain(workloads.iter().flat_map(|it| &it.sets));
        let is_unowned = |set: &MemberSet| set.spec.target.as_ref().is_some_and(|target| target.owner.is_none());
        if sets.into_iter().any(|set| set.cluster != Cluster::Own || is_unowned(set)) {
            let marked = teardown::ensure_owner_marker(self.reader, &self.object, &self.inputs.identity).await;
            self.refuse_on_failure(marked)?;
        }
        writes::sync(self.reader, &self.key, &objects, &mut self.outcome.issues.refusal).await?;
        if !removals.is_empty() {
            let removals = self.confirm_removals(&before).await?;
            let removed = writes::remove(self.reader, &self.object.reference(), removals).await;
            self.refuse_on_failure(removed)?;
        }
        for group in groups {
            self.advance_group(group).await?;
        }
        for workload in workloads {
            self.advance_workload(workload).await?;
        }
        let written = writes::set_statuses(self.reader, statuses).await;
        self.refuse_on_failure(written)?;
        Ok(tasks.into_iter().try_for_each(|task| self.start(task))?)
    }

    /// Reads the Secrets that the manifest names, but for those that a new database is about to generate.
    async fn read_secrets(&mut self) -> Result<(), Abort> {
        if self.outcome.issues.refusal.is_some() {
            return Ok(());
        }
        let bundle = bundle_name(&self.inputs.identity);
        let is_blank = resolve(self.reader, &mut self.inputs, |inputs| {
            let own = inputs.own_cluster()?;
            Ok(own.sets.is_empty() && own.pods.is_empty() && own.claims.is_empty() && inputs.secret(&bundle)?.is_none())
        });
        let is_new = is_blank.await? == Ok(true) && self.object.database.summary().is_none();
        for secret in self.object.database.secrets() {
            let need = Need::Secret(self.key.sibling(&secret.name));
            if self.inputs.has(&need) {
                continue;
            }
            if is_new && secret.generated {
                self.inputs.provide(need.clone(), None::<Secret>);
                self.presumed_absent.push(need);
            } else {
                self.reader.fetch(need, &mut self.inputs).await?;
            }
        }
        Ok(())
    }

    /// Renders, and writes the finalizer, the annotations and the records. The result rests only on what is stored.
    async fn render_and_store(&mut self, issues: &Issues) -> Result<Desired, Abort> {
        let (mut issues, bundle) =
            (issues.clone(), Need::Secret(self.key.sibling(&bundle_name(&self.inputs.identity))));
        'render: loop {
            let desired = source::render(self.reader, &mut self.inputs, self.object.database, issues.clone()).await?;
            let records: Vec<_> = desired.records.iter().map(|record| record.need()).collect();
            if self.presumed_absent.iter().any(|need| !records.contains(need)) {
                self.stop_presuming(|need| !records.contains(need));
                continue;
            }
            self.object.edit(desired.finalizer, &Vec::from_iter(desired.annotations.clone())).await?;
            self.inputs.has_finalizer = self.object.database.has_finalizer(FINALIZER);
            for (record, need) in desired.records.iter().zip(records) {
                let is_presumed = self.presumed_absent.contains(&need);
                match self.reader.write(record, &mut self.inputs).await {
                    Ok(()) => self.presumed_absent.retain(|presumed| *presumed != need),
                    // It may exist. A quota is checked first, so any failure can hide that.
                    Err(_) if is_presumed => {
                        self.stop_presuming(|_| true);
                        continue 'render;
                    }
                    Err(error) if self.inputs.has_failed(&need) => return Err(error.into()),
                    failed => {
                        let Err(issue) = self.reader.tolerate(failed)? else { continue };
                        // The stored bundle may still do for what runs.
                        if need == bundle && issues.refusal.is_none() {
                            issues.refuse(issue);
                        } else {
                            self.inputs.fail(need, issue);
                        }
                        continue 'render;
                    }
                }
            }
            return Ok(desired);
        }
    }

    fn stop_presuming(&mut self, which: impl Fn(&Need) -> bool) {
        self.presumed_absent.extract_if(.., |need| which(need)).for_each(|need| self.inputs.forget(&need));
    }

    /// The removals that the live object and live reads of its children call for.
    async fn confirm_removals(&mut self, issues: &Issues) -> Result<Vec<Removal>, Abort> {
        self.record_last_data_formats().await?;
        if !self.object.is_current().await? {
            self.reader.requeue(Next::Retry);
            return Ok(Vec::new());
        }
        let mut live = self.inputs.clone();
        live.live = true;
        Ok(source::render(self.reader, &mut live, self.object.database, issues.clone()).await?.removals)
    }

    async fn advance_group(&mut self, group: ReplicationGroup) -> Result<()> {
        let ReplicationGroup { sets, observed, published, objects, backup_source } = group;
        self.sets.extend(sets.iter().cloned());
        self.backup_sources.push(backup_source);
        self.outcome.groups.push(observed);
        let may_step = writes::sync(self.reader, &self.key, &objects, &mut self.outcome.issues.refusal).await?;
        let recorded = self.record_data_formats(&sets).await;
        self.refuse_on_failure(recorded)?;
        if may_step {
            match self.step(sets, &published).await? {
                Ok(progress) => self.outcome.activity.add(progress),
                Err(issue) => self.outcome.issues.refuse(issue),
            }
        }
        Ok(())
    }

    async fn advance_workload(&mut self, Workload { name, mut sets, objects }: Workload) -> Result<()> {
        let mut outcome = WorkloadOutcome { name, progress: None, failure: None };
        for dependents in objects.chunks(1) {
            if !writes::sync(self.reader, &self.key, dependents, &mut outcome.failure).await? {
                let name = dependents[0].cluster.as_deref();
                let cluster = name.filter(|_| !self.reader.cluster(name).is_ok_and(|cluster| cluster.is_own));
                sets.iter_mut().filter(|set| set.cluster.name() == cluster).for_each(|set| set.spec.target = None);
            }
        }
        match self.step(sets, &Published::default()).await? {
            Ok(progress) => {
                progress.failure.iter().for_each(|issue| issue.clone().record_in(&mut outcome.failure));
                outcome.progress = Some(progress);
            }
            Err(issue) => issue.record_in(&mut outcome.failure),
        }
        self.outcome.workloads.push(outcome);
        Ok(())
    }

    async fn step(&mut self, sets: Vec<MemberSet>, published: &Published) -> Result<Result<Progress, Issue>> {
        let (reader, object) = (self.reader, &self.object);
        let has_written = std::sync::atomic::AtomicBool::new(false);
        let rollout = Rollout {
            clients: &reader.clients(),
            rebuilds: &self.shared.rebuilds,
            published,
            is_alive: &|| object.is_alive().boxed(),
            on_write: &|cluster, set| {
                reader
                    .cluster(cluster.name())
                    .iter()
                    .for_each(|cluster| cluster.watches.sets.record(&Lean(set.clone())));
                has_written.store(true, std::sync::atomic::Ordering::Relaxed);
            },
            now: jiff::Timestamp::now(),
        };
        let mut progress = reader.tolerate(rollout.advance(sets).await)?;
        if let Ok(progress) = &mut progress {
            if let Some((reason, note)) = progress.event.take() {
                self.shared.runtime.announce(&object.reference(), Event::normal(reason, note)).await;
            }
            reader.requeue(progress.requeue.map_or(Next::Rest, Next::After));
        }
        self.has_just_written_set |= has_written.into_inner();
        Ok(progress)
    }

    fn start(&self, Task { name, inputs, cluster, run }: Task) -> Result<()> {
        let (runtime, key) = (self.shared.runtime.clone(), self.key.clone());
        let cluster = self.reader.cluster(cluster.as_deref())?.runtime.client();
        let work = run(TaskClients { own: runtime.client(), cluster });
        let again = self.shared.tasks.ensure(&self.key, name, inputs, work, move || runtime.wake(&key));
        self.reader.requeue(Next::After(again));
        Ok(())
    }

    /// Before members are stopped: their claims outlive them, and should say what they hold.
    async fn record_last_data_formats(&mut self) -> Result<(), Abort> {
        let sets = self.member_sets().await?;
        let recorded = self.record_data_formats(&sets).await;
        Ok(self.refuse_on_failure(recorded)?)
    }

    async fn record_data_formats(&self, sets: &[MemberSet]) -> Result<()> {
        for set in sets.iter().filter(|set| !set.children.pods.is_empty()) {
            data_format::record(&*self.reader.cluster(set.cluster.name())?, set).await?;
        }
        Ok(())
    }

    /// The members as they are. None if they cannot be found, which is then the refusal.
    async fn member_sets(&mut self) -> Result<Vec<MemberSet>, Abort> {
        let database = &*self.object.database;
        let sets = resolve(self.reader, &mut self.inputs, |inputs| database.member_sets(inputs)).await?;
        Ok(sets.map_err(|issue| self.outcome.issues.refuse(issue)).unwrap_or_default())
    }

    fn refuse_on_failure(&mut self, result: Result<()>) -> Result<()> {
        self.reader.tolerate(result)?.unwrap_or_else(|issue| self.outcome.issues.refuse(issue));
        Ok(())
    }

    /// Counts the database and, if its status has changed, writes that and publishes the events that follow from it.
    async fn report(&mut self) -> Result<(), Abort> {
        if self.outcome.groups.is_empty() {
            self.sets = self.member_sets().await?;
            let groups = self.sets.chunk_by(|one, other| one.spec.part == other.spec.part);
            self.outcome.groups.extend(groups.map(|sets| observe(sets, self.inputs.now)));
        }
        self.outcome.started |= self.object.database.has_finalizer(FINALIZER);
        let (runtime, reference) = (&self.shared.runtime, self.object.reference());
        if let Some(cache) = &self.shared.backups {
            let sources = self.backup_sources.iter().copied().chain(std::iter::repeat(BackupSource::default()));
            let groups = self.outcome.groups.iter().zip(sources).filter(|(group, _)| !group.is_stateless());
            let groups: Vec<_> =
                groups.map(|(group, source)| BackupGroup { members: &group.members, source }).collect();
            let backups = BackupReconcile {
                cache,
                clients: &self.reader.clients(),
                database: self.object.database,
                reference: &reference,
                inputs: &self.inputs,
                sets: &self.sets,
                groups: &groups,
                postpone: self.postpone_backups,
            };
            let (outcome, next) = backups.run().await;
            self.outcome.backups = outcome;
            self.reader.requeue(next);
        }

        let NextStatus { changed, summary, phase } = self.object.database.status(&self.outcome)?;
        let stalled = summary.holds(condition::STALLED).is_some();
        let is_pending = stalled
            || summary.holds(condition::MAINTENANCE_PENDING).or(summary.holds(condition::RECONCILING)).is_some();
        if let Some(time) = self.inputs.maintenance.changes_at.filter(|_| is_pending) {
            self.reader.requeue(Next::After(time.duration_since(self.inputs.now).unsigned_abs()));
        }
        let backups = summary.condition(condition::BACKED_UP).map(backups::state);
        runtime.count(&self.key, Some(Tally { phase, stalled, backups }));
        let Some(status) = changed else { return Ok(()) };
        let previous = self.object.database.summary().cloned();
        if self.is_changing(previous.as_ref()) && summary.holds(condition::RECONCILING).is_some() {
            self.reader.requeue(Next::After(STATUS_DELAY.unsigned_abs()));
            return Ok(());
        }
        self.object.write_status(status).await?;
        for event in status::events(&previous.unwrap_or_default(), &summary) {
            runtime.publish(&reference, event).await;
        }
        Ok(())
    }

    /// Whether a database that has never been ready has just had its StatefulSet written, or a pod made or readied.
    fn is_changing(&self, previous: Option<&Summary>) -> bool {
        let age = |time| self.inputs.now.duration_since(time).abs();
        let children = || self.sets.iter().map(|set| &set.children);
        let set_changed = self.has_just_written_set
            || children().flat_map(|it| &it.set).any(|set| age(set.record.changed) < STATUS_DELAY);
        // A pod's times are rounded down to a second.
        let pod_changed = children().flat_map(|it| &it.pods).any(|pod| age(pod.since) < 2 * STATUS_DELAY);
        // The end of a stall is news to whoever has just mended it.
        let is_provisioning = |it: &Summary| {
            it.holds(PROVISIONING_STARTED).is_some() && it.holds(PROVISIONED).or(it.holds(condition::STALLED)).is_none()
        };
        previous.is_none_or(is_provisioning) && (set_changed || pod_changed)
    }
}

//! What an engine asks for. The reconciler acts on the fields of [`Desired`] in the order in which they are declared.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use holdfast_runtime::{Key, Next};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::Client;

use crate::attachment::StatusUpdate;
use crate::dependents::{DependentKind, Dependents};
use crate::execute::expected_progress;
use crate::group::{ReplicationGroup, Workload};
use crate::inputs::{Attempt, Inputs, Need, catch};
use crate::issue::{Issue, Issues};
use crate::object_ref::Removal;
use crate::object_ref::{ClusterName, ObjectRef};
use crate::quota;
use crate::status::{Activity, Outcome, Summary};

#[derive(Default)]
pub struct Desired {
    /// Whether the database is to have our finalizer. Absent to leave that as it is.
    pub finalizer: Option<bool>,
    /// Our annotations on the database, to set or to remove.
    pub annotations: BTreeMap<&'static str, Option<String>>,
    /// Written in order. If one fails, nothing after it is acted on: `render` is called again, and reading that
    /// record then gives the failure as an issue.
    pub records: Vec<Record>,
    /// One that fails is reported, and holds up nothing else.
    pub objects: Vec<Dependents>,
    /// Each is carried out only if `render` asks for it again on live reads.
    pub removals: Vec<Removal>,
    pub groups: Vec<ReplicationGroup>,
    pub workloads: Vec<Workload>,
    pub tasks: Vec<Task>,
    /// Those that differ from the stored ones.
    pub statuses: Vec<StatusUpdate>,
    /// For a database that has no groups because it is halted, or is stopping for that.
    pub activity: Activity,
    /// No base backup is scheduled meanwhile, as it would lack its secrets.
    pub postpone_backups: bool,
    pub issues: Issues,
    /// For the preview.
    pub notes: Vec<String>,
    pub next: Next,
}

impl Desired {
    /// Turns an issue into the refusal, so that rendering can go on.
    pub fn accept<T>(&mut self, attempt: Attempt<T>) -> Attempt<Option<T>> {
        Ok(self.check(catch(attempt)?))
    }

    /// The same for a verdict that needs no input.
    pub fn check<T>(&mut self, verdict: Result<T, Issue>) -> Option<T> {
        verdict.map_err(|issue| self.issues.refuse(issue)).ok()
    }

    /// As [`accept`](Self::accept), for an input that may be on its way. A preview notes the wait, and shows the steps
    /// that would follow it.
    pub fn await_input<T>(&mut self, inputs: &Inputs, attempt: Attempt<T>) -> Attempt<Option<T>> {
        match catch(attempt)? {
            Err(issue) if inputs.dry_run && issue.temporary => self.notes.push(issue.message),
            verdict => return Ok(self.check(verdict)),
        }
        Ok(None)
    }

    /// What the status would say of the groups that have been rendered so far, if no step were taken.
    pub fn expected_summary(&mut self, inputs: &Inputs) -> Attempt<Summary> {
        // Without what a quota adds, a template that has it would look out of date for ever.
        self.complete(inputs)?;
        let mut outcome = Outcome {
            now: inputs.now,
            started: inputs.has_finalizer || !self.groups.is_empty(),
            paused: inputs.paused,
            issues: self.issues.clone(),
            groups: self.groups.iter().map(|group| group.observed.clone()).collect(),
            activity: self.activity.clone(),
            ..Outcome::default()
        };
        self.groups.iter().for_each(|group| outcome.activity.add(expected_progress(group, inputs.now)));
        Ok(Summary::default().next(None, &outcome))
    }

    /// Adds to the sets what no engine decides.
    pub(crate) fn complete(&mut self, inputs: &Inputs) -> Attempt<()> {
        inputs.maintenance.apply(self);
        quota::satisfy(inputs, self)
    }

    /// Stops the members, and then removes what only a running database needs.
    pub fn halt(&mut self, inputs: &Inputs) -> Attempt<()> {
        let cluster = inputs.own_cluster()?;
        let running = cluster.running(&inputs.identity);
        self.finalizer = Some(true);
        if running.is_empty() {
            let kinds = [DependentKind::Service, DependentKind::Budget, DependentKind::ServiceMonitor];
            self.objects.extend(kinds.map(|kind| Dependents::new(kind, [])));
            self.activity = Activity::Halted;
        } else {
            self.removals = cluster.stop(&inputs.identity);
            self.activity = Activity::stopping("Halting", &running);
        }
        Ok(())
    }

    pub fn is_refused(&self) -> bool {
        self.issues.refusal.is_some()
    }

    pub fn requeue_after(&mut self, delay: Duration) {
        self.next = self.next.or(Next::After(delay));
    }
}

/// State that must never be overwritten from a stale read, such as a generated password or a bundle.
///
/// It is created if it has no resource version, and otherwise replaces exactly that version.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Secret(Secret),
    ConfigMap(ConfigMap),
    /// Only ever created, as member clusters let us neither watch nor patch one. [`Inputs::metadata`] reads it.
    NetworkPolicy(ClusterName, NetworkPolicy),
}

impl Record {
    /// What reads it.
    pub(crate) fn need(&self) -> Need {
        match self {
            Self::Secret(secret) => Need::Secret(Key::of(&secret.metadata)),
            Self::ConfigMap(config_map) => Need::ConfigMap(Key::of(&config_map.metadata)),
            Self::NetworkPolicy(cluster, policy) => Need::Metadata(
                ObjectRef::new::<NetworkPolicy>(Key::of(&policy.metadata)).in_cluster(cluster.as_deref()),
            ),
        }
    }
}

/// A conversation with a server's own API. It runs apart from the reconcile, one of each name at a time, and wakes the
/// database when it ends. It starts unless the last result for the same inputs still holds.
pub struct Task {
    pub name: &'static str,
    /// A digest of what the result depends on.
    pub inputs: String,
    /// The cluster whose client it needs, besides the operator's own.
    pub cluster: ClusterName,
    pub run: Box<dyn FnOnce(TaskClients) -> BoxFuture<'static, TaskResult> + Send + Sync>,
}

pub struct TaskClients {
    pub own: Client,
    pub cluster: Client,
}

pub struct TaskResult {
    pub value: Arc<dyn Any + Send + Sync>,
    pub holds_for: Duration,
}

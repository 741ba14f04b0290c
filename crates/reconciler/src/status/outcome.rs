//! What a reconcile saw and did. The status is made of this alone.

use holdfast_protocol::Problem;
use jiff::Timestamp;

use crate::backups::BackupsOutcome;
use crate::execute::Progress;
use crate::issue::{Issue, Issues};
use crate::observe::{Observed, dead_node_remedy};

#[derive(Clone, Default)]
pub struct Outcome {
    pub now: Timestamp,
    /// Holdfast has taken the database on.
    pub started: bool,
    pub paused: bool,
    /// Where the manifest gives the size of a member's volume.
    pub size_field: &'static str,
    pub issues: Issues,
    /// One for each replication group. Where none was rendered, there is one with the members as they are.
    pub groups: Vec<Observed>,
    /// That of the group which is furthest from its manifest.
    pub activity: Activity,
    pub workloads: Vec<WorkloadOutcome>,
    /// Absent for a database that wants no backups.
    pub backups: Option<BackupsOutcome>,
    /// For one whose backups another tool takes: what that has, or what is wrong.
    pub other_backups: Option<Result<String, Problem>>,
}

#[derive(Clone, Default)]
pub enum Activity {
    #[default]
    None,
    Running(Progress),
    Stopping {
        reason: &'static str,
        message: String,
    },
    Halted,
}

impl Activity {
    /// Takes in one more group's progress.
    pub(crate) fn add(&mut self, progress: Progress) {
        if !matches!(self, Self::Running(known) if known.state >= progress.state) {
            *self = Self::Running(progress);
        }
    }

    /// `running` names the StatefulSets and pods that have yet to go.
    pub fn stopping(reason: &'static str, running: &[String]) -> Self {
        let message =
            format!("waiting for {} to stop. If a node is dead, {}", running.join(", "), dead_node_remedy(None));
        Self::Stopping { reason, message }
    }
}

#[derive(Clone)]
pub struct WorkloadOutcome {
    pub name: &'static str,
    /// Absent if no step could be planned.
    pub progress: Option<Progress>,
    /// A request for it that failed, or why one of its pods cannot start.
    pub failure: Option<Issue>,
}

impl Outcome {
    pub fn workload(&self, name: &str) -> Option<&WorkloadOutcome> {
        self.workloads.iter().find(|workload| workload.name == name)
    }
}

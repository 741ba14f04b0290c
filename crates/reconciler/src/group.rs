//! What one rollout covers.

use crate::backups::BackupSource;
use crate::dependents::Dependents;
use crate::member_set::{MemberSet, Published};
use crate::observe::Observed;

/// Members that replicate one set of data, under one rollout: at most one primary, one bundle and one budget.
pub struct ReplicationGroup {
    /// Never empty.
    pub sets: Vec<MemberSet>,
    /// What [`observe`](crate::observe()) makes of the sets.
    pub observed: Observed,
    pub published: Published,
    /// If a [required](Dependents::required) one fails, the group takes no step.
    pub objects: Vec<Dependents>,
    /// A Backup copies each group that holds data, one after the other.
    pub backup_source: BackupSource,
}

/// Pods that hold no replicated data and have no agent, under one rollout.
pub struct Workload {
    /// Finds its [outcome](crate::status::Outcome::workload).
    pub name: &'static str,
    /// Never empty. One with no target stays as it is.
    pub sets: Vec<MemberSet>,
    /// A failure here is the workload's own, and no refusal of the database.
    pub objects: Vec<Dependents>,
}

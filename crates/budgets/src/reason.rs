//! The reasons of events and conditions, and of the obstacles that `drain-check` reports.

// Events on a workload.
pub const INVALID_CONFIGURATION: &str = "InvalidConfiguration";
pub const ANNOTATION_ACCEPTED: &str = "AnnotationAccepted";
pub const BELOW_MINIMUM: &str = "BelowMinimum";
pub const FINALIZER_NOT_REMOVED: &str = "FinalizerNotRemoved";
pub const MAINTENANCE_WINDOW_IGNORED: &str = "MaintenanceWindowIgnored";
pub const OVERRIDE_REQUIRES_ANNOTATION: &str = "OverrideRequiresAnnotation";
pub const OVERRIDE_REQUIRES_REASON: &str = "OverrideRequiresReason";
pub const PDB_CREATED: &str = "PDBCreated";
pub const PDB_CREATION_FAILED: &str = "PDBCreationFailed";
pub const PDB_DELETED: &str = "PDBDeleted";
pub const PDB_DELETION_FAILED: &str = "PDBDeletionFailed";
pub const PDB_UPDATE_FAILED: &str = "PDBUpdateFailed";
pub const PDB_UPDATED: &str = "PDBUpdated";
pub const PDB_WITHDRAWN: &str = "PDBWithdrawn";
pub const PODS_NOT_SELECTABLE: &str = "PodsNotSelectable";
pub const POLICY_CONFLICT: &str = "PolicyConflict";
pub const POLICY_ENFORCED: &str = "PolicyEnforced";

pub fn skipped(kind: &str) -> String {
    format!("{kind}Skipped")
}

pub fn unmanaged(kind: &str) -> String {
    format!("{kind}Unmanaged")
}

// Events on a policy.
pub const POLICY_APPLIED: &str = "PolicyApplied";
pub const POLICY_REMOVED: &str = "PolicyRemoved";
pub const POLICY_UPDATED: &str = "PolicyUpdated";

// A policy's conditions.
pub const BUDGET_WOULD_OVERLAP: &str = "BudgetWouldOverlap";
pub const COMPONENTS_MATCHED: &str = "ComponentsMatched";
pub const FIGURE_ALLOWS_NO_EVICTION: &str = "FigureAllowsNoEviction";
pub const NAMESPACE_NOT_TRUSTED: &str = "NamespaceNotTrusted";
pub const NO_COMPONENTS_MATCHED: &str = "NoComponentsMatched";
pub const NOT_ACTED_ON: &str = "NotActedOn";
pub const POLICY_INVALID: &str = "PolicyInvalid";
pub const POLICY_VALID: &str = "PolicyValid";
pub const WINDOW_OPEN: &str = "WindowOpen";
pub const WRITE_FAILED: &str = "WriteFailed";

// Obstacles to a drain.
pub const BUDGET_ALLOWS_NONE: &str = "BudgetAllowsNone";
pub const BUDGET_BROKEN: &str = "BudgetBroken";
pub const BUDGET_EXHAUSTED: &str = "BudgetExhausted";
pub const BUDGET_NOT_PROCESSED: &str = "BudgetNotProcessed";
pub const DATABASE_DEGRADED: &str = "DatabaseDegraded";
pub const NO_CONTROLLER: &str = "NoController";
pub const SEVERAL_BUDGETS: &str = "SeveralBudgets";
pub const STUCK_TERMINATING: &str = "StuckTerminating";
pub const UNHEALTHY_PODS_PROTECTED: &str = "UnhealthyPodsProtected";

//! The reconciler that every database engine shares.
//!
//! ```text
//! object ─▶ validate ─▶ model ─┐
//!   Secrets, children ─▶ Inputs ┴─▶ render ─▶ Desired ─▶ plan ─▶ one Step ─▶ execute ─▶ status, events, metrics
//! ```
//!
//! An [`Engine`] supplies the pure functions. This crate owns the order of a reconcile, its error policy, the preview,
//! deletion, and the check for another operator.

pub mod annotations;
mod attachment;
pub mod backups;
mod catalog;
pub mod clusters;
pub mod commands;
mod controller;
mod database;
pub mod deletion;
mod dependents;
mod desired;
mod engine;
mod execute;
mod group;
mod identity;
mod inputs;
mod issue;
pub mod maintenance;
mod member_set;
mod object_ref;
mod observe;
mod ownership;
pub mod pod;
mod preview;
mod quota;
mod reason;
mod reconcile;
pub mod secrets;
mod set_spec;
mod settings;
mod source;
mod stateful_set;
pub mod status;
pub mod takeover;
pub mod tls;
mod volumes;

pub use annotations::{RolloutAnnotations, check_annotations};
pub use attachment::{Attached, Attachment, Content, StatusUpdate};
pub use catalog::Catalog;
pub use clusters::Clients;
pub use controller::{Reconciler, run};
pub use deletion::{Deletion, FINALIZER, Teardown};
pub use dependents::{AgentRbac, DependentKind, Dependents, account_name, lease_name};
pub use desired::{Desired, Record, Task, TaskClients, TaskResult};
pub use engine::{BackupSupport, Engine, Request, Traits, validate, validate_in};
pub use execute::{DryRun, Progress, State, StepDescription, dry_run, expected_progress};
pub use group::{ReplicationGroup, Workload};
pub use holdfast_plan::rollout::{Batches, GroupId, Health, MemberId};
pub use identity::{Identity, selector_text};
pub use inputs::{Attempt, Inputs, Interrupt, Need, SecretRef, catch};
pub use issue::{Issue, Issues};
pub use member_set::{Cluster, MemberSet, Published};
pub use object_ref::Removal;
pub use object_ref::{ClusterName, ObjectRef};
pub use observe::{
    Children, ClaimView, ClusterState, Member, NodeView, Observed, PodView, SetSize, SetView, dead_node_remedy,
    is_cordoned, observe,
};
pub use preview::{Preview, preview};
pub use reason::Reason;
pub use set_spec::{Part, Peers, Revision, SetSpec, Target, Topology};
pub use settings::{Images, Platform, Rebuilds, Settings};
pub use stateful_set::last_good_template;
pub use volumes::unmanaged_claims;

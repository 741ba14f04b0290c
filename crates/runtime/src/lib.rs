//! Kubernetes plumbing shared by every controller.

mod access;
mod apply;
mod cache;
mod conditions;
mod controller;
mod digest;
mod error;
mod events;
mod fields;
mod key;
mod lean;
mod metrics;
mod packed;
mod queue;
mod recent_events;
mod referred;
mod share;
mod store;
mod watch;
mod writes;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use access::is_allowed;
pub use apply::{Applied, Applier};
pub use cache::Cache;
pub use conditions::Conditions;
pub use controller::Runtime;
pub use digest::digest;
pub use error::{Deadline, Error, Result};
pub use events::Event;
pub use holdfast_shard::Term;
pub use key::{DATABASE_LABEL, ENGINE_LABEL, Key, owner_of};
use kube::api::{PatchParams, PostParams};
pub use lean::Lean;
pub use metrics::{Metrics, Tally};
pub use packed::Packed;
pub use queue::Next;
pub use referred::{ConfigMapReader, ConfigMaps, SecretReader, Secrets};
pub use watch::Watched;
pub use writes::{delete_exactly, delete_with_grace, put};

pub const FIELD_MANAGER: &str = "holdfast";

/// Names us as the manager of the fields that a patch sets.
pub fn patching() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() }
}

/// The same for a creation or a replacement.
pub fn posting() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

/// One reconcile's panic must not stop the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Cuts text to at most `bytes`, marking the cut.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))])
}

pub mod crd;
pub mod findings;
pub mod leader;
pub mod moment;
pub mod object;
pub mod quantity;
pub mod server;
pub mod syntax;
pub mod window;
pub mod zone;

//! What the tasks share: how long a result holds, and how a failed request is reported.

use std::sync::Arc;
use std::time::Duration;

use holdfast_reconciler::{Issue, TaskResult};
use holdfast_runtime::Error;

/// How often Ops Manager is asked whether somebody else has changed something.
const POLL: Duration = Duration::from_secs(30);
/// How soon to look again at what should pass by itself.
pub const RETRY: Duration = Duration::from_secs(3);

pub fn result(value: impl Send + Sync + 'static, should_retry: bool) -> TaskResult {
    TaskResult { value: Arc::new(value), holds_for: if should_retry { RETRY } else { POLL } }
}

pub fn request_failed(error: Error) -> Issue {
    Issue::from(&error)
}

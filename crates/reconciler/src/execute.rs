//! From the planner's steps to requests, and to words.

pub(crate) mod describe;
mod dry_run;
mod housekeeping;
mod progress;
pub(crate) mod rollout;
pub(crate) mod spread;
pub(crate) mod step;

pub use self::describe::StepDescription;
pub use self::dry_run::{DryRun, dry_run};
pub use self::progress::{Progress, State};
pub use self::rollout::expected_progress;

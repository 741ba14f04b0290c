//! The client of Ops Manager's REST API, and the tasks that use it. They run apart from the reconciles, so a slow or
//! dead Ops Manager holds up nothing but its own answer.

mod backup_sync;
mod client;
mod first_user;
mod project_sync;
mod resolver;
mod task;
mod tunnel;

pub use self::backup_sync::{BackupConfig, BackupSync, Daemon};
pub use self::client::{Administrator, Endpoint};
pub use self::first_user::FirstUser;
pub use self::project_sync::ProjectSync;
pub use self::task::RETRY;

//! `MongoDBOpsManager`: an Application Database, then the application, then its Backup Daemons and stores.

pub mod api;
mod client;
mod controller;
mod history;
mod model;
mod preview;
mod remote;
mod render;
pub mod status;
mod stores;
mod tunnel;
mod validate;
mod versions;

pub use self::api::{API, MongoDbOpsManager, OpsManager, definitions};
pub(crate) use self::controller::end_isolation;
pub use self::controller::run;
pub use self::preview::{pod_templates, preview, secrets};
pub use self::validate::{ACCESS_LIST, check};

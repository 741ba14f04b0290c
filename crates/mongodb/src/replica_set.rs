//! A replica set, whichever kind of resource describes it. Each public function serves one of an engine's.

mod bundle;
mod changes;
mod checks;
pub(crate) mod connection;
mod dependents;
mod domain;
mod drains;
mod feature_version;
mod keyfile;
mod members;
pub(crate) mod membership;
mod metrics;
mod pod;
mod quorum;
mod removals;
mod render;
mod scram;
mod services;
mod set;
mod state;
mod status;
mod stored;
pub mod takeover;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod tls;
mod users;

pub use self::changes::describe_changes;
pub use self::connection::escape;
pub use self::domain::{default_domain, is_given};
pub use self::pod::pod_templates;
pub(crate) use self::render::render_part;
pub use self::render::{render, secrets};
pub use self::state::{Request, claimed_names, cluster_indexes, is_foreign_child, member_sets, users_in_use};
pub use self::status::{Facts, Phase, UserState};

//! What database engines share: pods, volumes, certificates and rollouts.

mod act;
mod advance;
pub mod certificates;
mod chores;
mod desired;
mod explain;
mod foresee;
mod formats;
mod homes;
mod identity;
pub mod marks;
mod observe;
mod rebuilds;
mod refusal;
pub mod secrets;
mod snapshot;
mod stateful_set;
mod support;
mod teardown;
mod views;
mod watches;

pub use advance::{Progress, State, advance};
pub use desired::{Desired, Marks, Published, Revision, Target};
pub use explain::Told;
pub use foresee::{Foresight, foresee};
pub use holdfast_plan::rollout::Health;
pub use identity::Identity;
pub use observe::{Member, Observed, observe};
pub use rebuilds::Rebuilds;
pub use refusal::Refusal;
pub use snapshot::Children;
pub use support::{Support, account_name, lease_name};
pub use teardown::{Removal, Teardown};
pub use views::{ClaimView, PodView, SetView, is_cordoned};
pub use watches::Watches;

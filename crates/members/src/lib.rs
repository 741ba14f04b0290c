//! What database engines share: pods, volumes, certificates and rollouts.

mod act;
mod advance;
mod chores;
mod desired;
mod explain;
mod foresee;
pub mod marks;
mod observe;
mod snapshot;
mod stateful_set;
mod views;

pub use advance::{Progress, State, advance};
pub use desired::{Desired, Marks, Published, Revision, Target};
pub use explain::Told;
pub use foresee::{Foresight, foresee};
pub use holdfast_plan::rollout::Health;
pub use observe::{Member, Observed, observe};
pub use snapshot::Children;
pub use views::{ClaimView, PodView, SetView, is_cordoned};

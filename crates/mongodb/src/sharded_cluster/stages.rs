//! A shard's way into the cluster and out of it. Each stage is stored before anything is done for it.

use holdfast_protocol::mongodb::sharding::{Remains, Stage};

/// What the config servers said of a shard, after they were told its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Unknown,
    Absent,
    Serving,
    Draining(Remains),
}

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub stage: Option<Stage>,
    pub is_wanted: bool,
    pub listing: Listing,
    pub is_healthy: bool,
    /// It has no StatefulSet, pod, claim or bundle.
    pub is_gone: bool,
}

/// Absent for a shard that is forgotten.
pub fn next(Shard { stage, is_wanted, listing, is_healthy, is_gone }: Shard) -> Option<Stage> {
    use Stage::*;
    let is_listed = matches!(listing, Listing::Serving | Listing::Draining(_));
    let is_empty = listing == Listing::Absent || listing == Listing::Draining(Remains::default());
    Some(match stage {
        Some(Removing) if listing == Listing::Absent => Removed,
        Some(Removing) => Removing,
        // Its old volumes would keep it from joining again.
        Some(Removed) if !is_listed && !is_gone => Removed,
        Some(Removed) if !is_listed && !is_wanted => return None,
        Some(Draining) if !is_wanted && is_empty => Removing,
        _ if !is_wanted => Draining,
        Some(Serving) => Serving,
        Some(Draining) if is_listed => Serving,
        _ if is_healthy => Serving,
        // Until the config servers say whether it has ever joined.
        Some(Draining) if listing == Listing::Unknown => Serving,
        _ => Starting,
    })
}

#[cfg(test)]
mod tests {
    use super::Stage::*;
    use super::*;

    #[test]
    fn a_shard_stops_only_once_the_cluster_is_seen_without_it() {
        let full = Listing::Draining(Remains { databases: 1, ..Remains::default() });
        let empty = Listing::Draining(Remains::default());
        for (stage, is_wanted, listing, is_healthy, is_gone, want) in [
            (None, true, Listing::Absent, false, true, Some(Starting)),
            (Some(Starting), true, Listing::Absent, true, false, Some(Serving)),
            (Some(Serving), true, Listing::Serving, false, false, Some(Serving)),
            (Some(Serving), false, Listing::Absent, true, false, Some(Draining)),
            (None, false, Listing::Unknown, true, false, Some(Draining)),
            (Some(Draining), false, full, true, false, Some(Draining)),
            (Some(Draining), false, Listing::Unknown, true, false, Some(Draining)),
            (Some(Draining), true, empty, false, false, Some(Serving)),
            (Some(Draining), false, empty, true, false, Some(Removing)),
            (Some(Removing), true, empty, true, false, Some(Removing)),
            (Some(Removing), false, Listing::Unknown, true, false, Some(Removing)),
            (Some(Removing), true, Listing::Absent, true, false, Some(Removed)),
            (Some(Removed), true, Listing::Absent, true, false, Some(Removed)),
            (Some(Removed), true, Listing::Absent, false, true, Some(Starting)),
            (Some(Removed), false, Listing::Absent, false, true, None),
            (Some(Removed), false, Listing::Serving, false, false, Some(Draining)),
        ] {
            let shard = Shard { stage, is_wanted, listing, is_healthy, is_gone };
            assert_eq!(next(shard), want, "{shard:?}");
        }
    }
}

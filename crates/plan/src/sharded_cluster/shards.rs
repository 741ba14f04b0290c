//! From the shards that a cluster has, and those that it should have, to its next change.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Serve,
    /// It stays listed once it is empty, so that it can serve again.
    Drain,
    Remove,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    /// By replica set.
    pub shards: BTreeMap<String, Listed>,
    pub balancer: Balancer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balancer {
    pub is_stopped: bool,
    /// We stopped it, and so are to start it again.
    pub is_held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    /// In the cluster. A restored shard keeps that of its origin.
    pub name: String,
    /// How many databases it is the primary shard of.
    pub databases: usize,
    /// Present while it is draining.
    pub holdings: Option<Holdings>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    /// Of sharded collections. The balancer moves them.
    pub chunks: u64,
    pub jumbo_chunks: u64,
    /// Unsharded ones that can move while they take writes, which they cannot along with their database.
    pub collections: Vec<String>,
    pub databases: Vec<String>,
}

/// Shards go by their names in the cluster, but for one that is to be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    StopBalancer,
    StartBalancer,
    Add { set: String },
    StartDraining { shard: String },
    StopDraining { shard: String },
    MoveCollection { collection: String, to: String },
    MoveDatabase { database: String, to: String },
    Remove { shard: String },
}

impl Change {
    /// It copies data, and may take hours.
    pub fn is_move(&self) -> bool {
        matches!(self, Self::MoveCollection { .. } | Self::MoveDatabase { .. })
    }
}

/// The changes that are due, most urgent first. One that is refused need not hold up the others.
pub fn next(cluster: &Cluster, goals: &[(String, Goal)], stop_balancer: bool) -> Vec<Change> {
    let mut changes = Vec::new();
    match cluster.balancer {
        Balancer { is_stopped: false, .. } if stop_balancer => changes.push(Change::StopBalancer),
        Balancer { is_held: true, .. } if !stop_balancer => changes.push(Change::StartBalancer),
        _ => {}
    }
    let serving =
        || goals.iter().filter(|(_, goal)| *goal == Goal::Serve).map(|(set, _)| (set, cluster.shards.get(set)));
    for (set, listed) in serving() {
        match listed {
            Some(Listed { name, holdings: Some(_), .. }) => changes.push(Change::StopDraining { shard: name.clone() }),
            // Servers of two versions are not to exchange data or metadata.
            None if !stop_balancer => changes.push(Change::Add { set: set.clone() }),
            _ => {}
        }
    }
    let staying = serving().filter_map(|(_, listed)| listed).filter(|listed| listed.holdings.is_none());
    let Some(emptiest) = staying.min_by_key(|listed| listed.databases).filter(|_| !stop_balancer) else {
        return changes;
    };
    let leaving = goals.iter().filter(|(_, goal)| *goal != Goal::Serve);
    for (listed, goal) in leaving.filter_map(|(set, goal)| Some((cluster.shards.get(set)?, *goal))) {
        changes.extend(empty(listed, goal, &emptiest.name));
    }
    changes
}

fn empty(listed: &Listed, goal: Goal, to: &str) -> Option<Change> {
    let (shard, to) = (listed.name.clone(), to.to_owned());
    let Some(holdings) = &listed.holdings else { return Some(Change::StartDraining { shard }) };
    // A database's primary shard must not change while its chunks still move.
    if holdings.chunks > 0 {
        return None;
    }
    match (holdings.collections.first().cloned(), holdings.databases.first().cloned()) {
        (Some(collection), _) => Some(Change::MoveCollection { collection, to }),
        (None, Some(database)) => Some(Change::MoveDatabase { database, to }),
        (None, None) => (goal == Goal::Remove).then_some(Change::Remove { shard }),
    }
}

#[cfg(test)]
mod tests {
    use super::Goal::*;
    use super::*;

    /// The shard `a` serves. `b` is listed if it has a state.
    fn changes(b: Option<Option<Holdings>>, goal: Goal, balancer: (bool, bool), stop: bool) -> Vec<Change> {
        let listed = |name: &str, holdings| (name.to_owned(), Listed { name: name.into(), databases: 0, holdings });
        let shards = [listed("a", None)].into_iter().chain(b.map(|holdings| listed("b", holdings))).collect();
        let cluster = Cluster { shards, balancer: Balancer { is_stopped: balancer.0, is_held: balancer.1 } };
        next(&cluster, &[("a".into(), Serve), ("b".into(), goal)], stop)
    }

    fn holding(chunks: u64, collections: &[&str], databases: &[&str]) -> Option<Option<Holdings>> {
        let [collections, databases] = [collections, databases].map(|it| it.iter().map(|it| (*it).into()).collect());
        Some(Some(Holdings { chunks, jumbo_chunks: 0, collections, databases }))
    }

    #[test]
    fn a_shard_leaves_only_once_it_is_empty_and_can_turn_back_until_then() {
        let (shard, to) = (|| "b".to_owned(), || "a".to_owned());
        for (b, goal, want) in [
            (None, Serve, Some(Change::Add { set: shard() })),
            (None, Drain, None),
            (Some(None), Drain, Some(Change::StartDraining { shard: shard() })),
            (holding(1, &["d.c"], &["d"]), Remove, None),
            (holding(0, &["d.c"], &["d"]), Drain, Some(Change::MoveCollection { collection: "d.c".into(), to: to() })),
            (holding(0, &[], &["d"]), Remove, Some(Change::MoveDatabase { database: "d".into(), to: to() })),
            (holding(0, &[], &[]), Drain, None),
            (holding(0, &[], &[]), Remove, Some(Change::Remove { shard: shard() })),
            (holding(1, &[], &["d"]), Serve, Some(Change::StopDraining { shard: shard() })),
        ] {
            assert_eq!(changes(b.clone(), goal, (false, false), false), Vec::from_iter(want), "{b:?} to {goal:?}");
        }
    }

    #[test]
    fn only_a_balancer_that_we_stopped_is_started() {
        for (balancer, stop, want) in [
            ((false, false), true, Some(Change::StopBalancer)),
            ((true, false), true, None),
            ((true, false), false, None),
            ((true, true), false, Some(Change::StartBalancer)),
            ((false, true), true, Some(Change::StopBalancer)),
        ] {
            assert_eq!(changes(Some(None), Serve, balancer, stop), Vec::from_iter(want), "{balancer:?}, {stop}");
        }
    }

    #[test]
    fn nothing_joins_or_moves_during_an_upgrade() {
        for (b, goal) in [(None, Serve), (Some(None), Drain), (holding(0, &[], &["d"]), Remove)] {
            assert_eq!(changes(b, goal, (true, true), true), []);
        }
    }
}

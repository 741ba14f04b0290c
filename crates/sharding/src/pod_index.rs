//! Which pod has which index. The number of shards is what the workload asks for, not how many pods it has just now.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

/// Kubernetes' own limit on nodes, and so on a DaemonSet. The status lists every shard.
pub const MAX_SHARDS: usize = 5000;
/// A surge pod that has run this long without turning ready is taken to be waiting for an index.
const SURGE_TIMEOUT: SignedDuration = SignedDuration::from_secs(20);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub ready: bool,
    pub created: Timestamp,
    /// The hash of its template.
    pub revision: String,
    /// Since when all its containers have run.
    pub running_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub size: usize,
    /// A StatefulSet's first ordinal.
    pub first_ordinal: Option<u64>,
    /// Without those that are terminating.
    pub pods: BTreeMap<String, Pod>,
}

impl Workload {
    /// The list of pods that follows `previous`. A pod that stays within the size never changes its index.
    pub fn assign_indexes(&self, name: &str, previous: &[String]) -> Vec<String> {
        if let Some(first) = self.first_ordinal {
            return (first..).take(self.size).map(|ordinal| format!("{name}-{ordinal}")).collect();
        }
        let mut indexes = previous[..previous.len().min(self.size)].to_vec();
        let listed: std::collections::HashSet<_> = indexes.iter().collect();
        let mut unlisted: Vec<_> = self.pods.keys().filter(|pod| !listed.contains(pod)).cloned().collect();
        unlisted.sort_by_key(|pod| !self.is_ready(pod));
        let mut unlisted = unlisted.into_iter();
        for (slot, pod) in indexes.iter_mut().filter(|slot| !self.pods.contains_key(*slot)).zip(&mut unlisted) {
            *slot = pod;
        }
        indexes.extend(unlisted.take(self.size - indexes.len()));
        indexes
    }

    /// Gives a waiting surge pod the index of a pod that it is to replace.
    ///
    /// Operators built on KubeDB's library start only once they are listed, while a rolling update frees an index only
    /// once they have started. Listing them past the end would change their index later, with no event to tell them.
    pub fn assign_surge_pods(&self, indexes: &mut [String], now: Timestamp) {
        let is_waiting = |pod: &Pod| !pod.ready && pod.running_since.is_some_and(|since| since + SURGE_TIMEOUT <= now);
        for (name, surge) in self.pods.iter().filter(|(_, pod)| self.first_ordinal.is_none() && is_waiting(pod)) {
            let is_outdated = |pod: &Pod| pod.revision != surge.revision && pod.created < surge.created;
            if !indexes.contains(name)
                && let Some(slot) = indexes.iter_mut().find(|slot| self.pods.get(*slot).is_some_and(is_outdated))
            {
                slot.clone_from(name);
            }
        }
    }

    pub fn is_ready(&self, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|pod| pod.ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survivors_keep_their_index() {
        for (case, previous, pods, size, want) in [
            ("first", "", "cab", 3, "abc"),
            ("replaced", "abc", "acd", 3, "adc"),
            ("gone, with no successor yet", "abc", "ac", 3, "abc"),
            ("a surge pod waits", "abc", "abcd", 3, "abc"),
            ("grown, with one pod still to come", "cb", "abc", 4, "cba"),
            ("shrunk, so the last fills the gap", "abc", "bc", 2, "cb"),
            ("zero", "abc", "abc", 0, ""),
        ] {
            let workload = Workload {
                size,
                first_ordinal: None,
                pods: pods.chars().map(|pod| (pod.into(), Pod::default())).collect(),
            };
            let previous: Vec<String> = previous.chars().map(String::from).collect();
            assert_eq!(workload.assign_indexes("x", &previous).concat(), want, "{case}");
        }
    }

    #[test]
    fn a_surge_pod_that_waits_for_an_index_gets_an_outdated_pods() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let pod = |revision: &str, created, ready| Pod {
            ready,
            created: at(created),
            revision: revision.into(),
            running_since: Some(at(created)),
        };
        for (case, third, now, want) in [
            ("waiting", pod("new", 10, false), 30, "ac"),
            ("still starting", pod("new", 10, false), 29, "ab"),
            ("ready without an index", pod("new", 10, true), 30, "ab"),
            ("not running", Pod { running_since: None, ..pod("new", 10, false) }, 30, "ab"),
            ("one that has made room", pod("old", 0, false), 30, "ab"),
        ] {
            let pods = [("a".into(), pod("new", 5, true)), ("b".into(), pod("old", 0, true)), ("c".into(), third)];
            let mut indexes = ["a", "b"].map(String::from);
            Workload { size: 2, first_ordinal: None, pods: pods.into() }.assign_surge_pods(&mut indexes, at(now));
            assert_eq!(indexes.concat(), want, "{case}");
        }
    }

    #[test]
    fn a_stateful_set_is_listed_by_ordinal_whether_or_not_its_pods_exist() {
        let workload = Workload { size: 2, first_ordinal: Some(9), ..Workload::default() };
        assert_eq!(workload.assign_indexes("x", &[]), ["x-9", "x-10"]);
    }
}

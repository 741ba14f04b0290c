//! Which pod has which index. The number of shards is what the workload asks for, not how many pods it has just now.

use std::collections::BTreeMap;

/// Kubernetes' own limit on nodes, and so on a DaemonSet. The status lists every shard.
pub const MAX_SHARDS: usize = 5000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub size: usize,
    /// A StatefulSet's first ordinal.
    pub first_ordinal: Option<u64>,
    /// Whether each pod is ready, leaving out those that are ending.
    pub pods: BTreeMap<String, bool>,
}

impl Workload {
    /// The list of pods that follows `previous`. A pod that stays within the size never changes its index.
    pub fn seat(&self, name: &str, previous: &[String]) -> Vec<String> {
        if let Some(first) = self.first_ordinal {
            return (first..).take(self.size).map(|ordinal| format!("{name}-{ordinal}")).collect();
        }
        let mut seats = previous[..previous.len().min(self.size)].to_vec();
        let seated: std::collections::HashSet<_> = seats.iter().collect();
        let mut newcomers: Vec<_> = self.pods.keys().filter(|pod| !seated.contains(pod)).cloned().collect();
        newcomers.sort_by_key(|pod| !self.is_ready(pod));
        let mut newcomers = newcomers.into_iter();
        for (seat, pod) in seats.iter_mut().filter(|seat| !self.pods.contains_key(*seat)).zip(&mut newcomers) {
            *seat = pod;
        }
        seats.extend(newcomers.take(self.size - seats.len()));
        seats
    }

    pub fn is_ready(&self, pod: &str) -> bool {
        self.pods.get(pod) == Some(&true)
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
            let workload =
                Workload { size, first_ordinal: None, pods: pods.chars().map(|pod| (pod.into(), true)).collect() };
            let previous: Vec<String> = previous.chars().map(String::from).collect();
            assert_eq!(workload.seat("x", &previous).concat(), want, "{case}");
        }
    }

    #[test]
    fn a_stateful_set_is_listed_by_ordinal_whether_or_not_its_pods_exist() {
        let workload = Workload { size: 2, first_ordinal: Some(9), ..Workload::default() };
        assert_eq!(workload.seat("x", &[]), ["x-9", "x-10"]);
    }
}

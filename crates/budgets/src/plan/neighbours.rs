//! How the workloads of a namespace relate: whose pods a selector catches, and who owns whom.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::Absence;
use crate::api::Requirement;
use crate::selector::Selector;
use crate::workload::{POD_NAME, VARIES, Workload};

/// Owner references can form a cycle.
const DEEPEST_NESTING: usize = 8;
const MOST_PODS_NAMED: u32 = 1000;

/// Workloads are known by their position.
pub(super) struct Neighbours<'a> {
    workloads: &'a [Arc<Workload>],
    by_name: HashMap<&'a str, Vec<usize>>,
    by_pod_label: HashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Neighbours<'a> {
    pub fn new(workloads: &'a [Arc<Workload>]) -> Self {
        let mut known = Self { workloads, by_name: HashMap::new(), by_pod_label: HashMap::new() };
        for (index, workload) in workloads.iter().enumerate() {
            known.by_name.entry(workload.key.name()).or_default().push(index);
            workload.pods.iter().for_each(|label| known.by_pod_label.entry(label).or_default().push(index));
        }
        known
    }

    pub fn find(&self, owner: &OwnerReference) -> Option<usize> {
        let mut namesakes = self.by_name.get(&*owner.name)?.iter().copied();
        namesakes.find(|&index| self.workloads[index].kind.is(&owner.api_version, &owner.kind))
    }

    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        let parent = |&index: &usize| self.find(self.workloads[index].parent.as_ref()?);
        std::iter::successors(Some(index), parent).skip(1).take(DEEPEST_NESTING)
    }

    /// Tries only the workloads that meet the selector's rarest requirement.
    pub fn selected_by(&self, selector: &Selector) -> Vec<usize> {
        let having = |label| self.by_pod_label.get(&label).map_or(&[][..], Vec::as_slice);
        let listed = selector.expressions.iter().filter(|expression| expression.operator == "In");
        let choices = (selector.labels.iter().map(|label| vec![having(label)]))
            .chain(listed.map(|it| it.values.iter().map(|value| having((&*it.key, &**value))).collect()));
        let mut candidates = match choices.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(lists) => lists.concat(),
            None => (0..self.workloads.len()).collect(),
        };
        candidates.retain(|&index| selector.matches(&self.workloads[index].pods));
        candidates
    }

    /// A workload's selector, narrowed until it catches no other's pods but those of its own parts.
    pub fn selector_for(&self, index: usize) -> Result<Selector, Absence> {
        let own = &self.workloads[index];
        let mut selector = own.selector.clone().ok_or(Absence::NoSelector)?;
        let is_within = |inner: usize, outer: usize| self.ancestors(inner).any(|ancestor| ancestor == outer);
        for other in self.selected_by(&selector) {
            let sibling = &self.workloads[other];
            if other == index || !selector.matches(&sibling.pods) || is_within(other, index) || is_within(index, other)
            {
                continue;
            }
            match distinction(own, sibling) {
                Some(requirement) => selector.expressions.push(requirement),
                None if sibling.replicas == 0 => {}
                None => return Err(Absence::Twin(sibling.to_string())),
            }
        }
        Ok(selector)
    }
}

/// What holds for `own`'s pods and not for `sibling`'s. Those that a change of template cannot outdate come first.
fn distinction(own: &Workload, sibling: &Workload) -> Option<Requirement> {
    let mut selected = sibling.selector.iter().flat_map(|selector| selector.labels.iter());
    if let Some((key, value)) = selected.find(|(key, value)| own.pods.get(key) != Some(value)) {
        return Some(Requirement::new(key, "NotIn", &[value]));
    }
    if own.is_stateful_set() && own.replicas <= MOST_PODS_NAMED {
        let ordinals = own.first_ordinal..own.first_ordinal.saturating_add(own.replicas);
        let values = ordinals.map(|ordinal| format!("{}-{ordinal}", own.key.name())).collect();
        return Some(Requirement { values, ..Requirement::new(POD_NAME, "In", &[]) });
    }
    let only_ours = own.pods.iter().find(|(key, _)| sibling.pods.get(key).is_none());
    let only_theirs = sibling.pods.iter().find(|(key, _)| own.pods.get(key).is_none());
    let differing = own.pods.iter().find(|(key, value)| *value != VARIES && sibling.pods.get(key) != Some(value));
    (only_ours.map(|(key, _)| Requirement::new(key, "Exists", &[])))
        .or(only_theirs.map(|(key, _)| Requirement::new(key, "DoesNotExist", &[])))
        .or(differing.map(|(key, value)| Requirement::new(key, "In", &[value])))
}

//! How the workloads of a namespace relate: whose pods a selector catches, and who owns whom.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::absence::Absence;
use crate::api::Requirement;
use crate::selector::Selector;
use crate::workload::{POD_NAME, VARIES, Workload};

/// Owner references can form a cycle.
const MAX_NESTING: usize = 8;
const MAX_PODS_NAMED: u32 = 1000;

/// Workloads are known by their position.
pub(super) struct WorkloadIndex<'a> {
    workloads: &'a [Arc<Workload>],
    by_name: HashMap<&'a str, Vec<usize>>,
    by_pod_label: HashMap<(&'a str, &'a str), Vec<usize>>,
    rolling: Vec<usize>,
}

impl<'a> WorkloadIndex<'a> {
    pub fn new(workloads: &'a [Arc<Workload>]) -> Self {
        let rolling = (0..workloads.len()).filter(|&index| workloads[index].is_rolling).collect();
        let mut known = Self { workloads, by_name: HashMap::new(), by_pod_label: HashMap::new(), rolling };
        for (index, workload) in workloads.iter().enumerate() {
            known.by_name.entry(workload.key.name()).or_default().push(index);
            workload.pods.iter().for_each(|label| known.by_pod_label.entry(label).or_default().push(index));
        }
        known
    }

    pub fn find(&self, owner: &OwnerReference) -> Option<usize> {
        let mut same_name = self.by_name.get(&*owner.name)?.iter().copied();
        same_name.find(|&index| self.workloads[index].kind.is(&owner.api_version, &owner.kind))
    }

    fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        let parent = |&index: &usize| self.find(self.workloads[index].parent.as_ref()?);
        std::iter::successors(Some(index), parent).skip(1).take(MAX_NESTING)
    }

    /// The owners, direct or not, whose selectors catch a workload's pods.
    pub fn selecting_owners(&self, part: usize) -> impl Iterator<Item = usize> {
        let catches = move |selector: &Selector| selector.matches(&self.workloads[part].pods);
        self.ancestors(part).filter(move |&owner| self.workloads[owner].selector.as_ref().is_some_and(catches))
    }

    /// The workloads that would share pods with a budget. A part's pods are those of its selecting owners too.
    pub fn reached_by(&self, selector: &Selector) -> Vec<usize> {
        self.selected_by(selector)
            .into_iter()
            .flat_map(|it| std::iter::once(it).chain(self.selecting_owners(it)))
            .collect()
    }

    /// Tries only the workloads that meet the selector's rarest requirement.
    fn selected_by(&self, selector: &Selector) -> Vec<usize> {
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
    /// `current` is the selector of its budget.
    pub fn selector_for(&self, index: usize, current: Option<&Selector>) -> Result<Selector, Absence> {
        let own = &self.workloads[index];
        let mut selector = own.selector.clone().ok_or(Absence::NoSelector)?;
        let is_within = |inner: usize, outer: usize| inner == outer || self.ancestors(inner).any(|it| it == outer);
        let (ours, others): (Vec<_>, Vec<_>) =
            self.selected_by(&selector).into_iter().partition(|&it| is_within(it, index));
        let keeps_our_pods =
            |it: &Requirement| ours.iter().chain([&index]).all(|&part| it.holds(&self.workloads[part].pods));
        for other in others {
            let sibling = &self.workloads[other];
            if !selector.matches(&sibling.pods) || is_within(index, other) {
                continue;
            }
            match distinguishing_requirement(own, sibling, keeps_our_pods) {
                Some(requirement) => selector.expressions.push(requirement),
                None if sibling.replicas == 0 => {}
                None => return Err(Absence::SameLabels(sibling.to_string())),
            }
        }
        // No template shows the labels of a sibling's old pods, so what kept them out stays until they are gone.
        for earlier in current.iter().flat_map(|current| &current.expressions) {
            if !selector.expressions.contains(earlier) && self.has_rolling_sibling(index) {
                let names_pods = earlier.key == POD_NAME && earlier.operator == "In";
                let kept = if names_pods { pod_names(own) } else { Some(earlier.clone()).filter(keeps_our_pods) };
                let kept = kept.filter(|kept| !selector.expressions.contains(kept));
                selector.expressions.extend(kept);
            }
        }
        Ok(selector)
    }

    /// Whether another workload may have old pods that this one's selector catches.
    fn has_rolling_sibling(&self, index: usize) -> bool {
        let selector = |index: usize| self.workloads[index].selector.as_ref();
        let mut pairs =
            self.rolling.iter().filter(|&&it| it != index).filter_map(|&it| selector(index).zip(selector(it)));
        pairs.any(|(ours, theirs)| !ours.contradicts(theirs))
    }
}

/// What holds for `own`'s pods and not for `sibling`'s. Those that a change of template cannot outdate come first.
fn distinguishing_requirement(
    own: &Workload,
    sibling: &Workload,
    keeps_our_pods: impl Fn(&Requirement) -> bool,
) -> Option<Requirement> {
    let selected = sibling.selector.iter().flat_map(|selector| selector.labels.iter());
    let lasting = selected.map(|(key, value)| Requirement::new(key, "NotIn", &[value])).find(&keeps_our_pods);
    lasting.or_else(|| pod_names(own)).or_else(|| {
        let present = own.pods.iter().map(|(key, _)| Requirement::new(key, "Exists", &[]));
        let absent = sibling.pods.iter().map(|(key, _)| Requirement::new(key, "DoesNotExist", &[]));
        let fixed = own.pods.iter().filter(|(_, value)| *value != VARIES);
        let equal = fixed.map(|(key, value)| Requirement::new(key, "In", &[value]));
        present.chain(absent).chain(equal).find(|it| !it.holds(&sibling.pods) && keeps_our_pods(it))
    })
}

fn pod_names(own: &Workload) -> Option<Requirement> {
    (own.is_stateful_set() && (1..=MAX_PODS_NAMED).contains(&own.replicas)).then(|| {
        let ordinals = own.first_ordinal..own.first_ordinal.saturating_add(own.replicas);
        let values = ordinals.map(|ordinal| format!("{}-{ordinal}", own.key.name())).collect();
        Requirement { values, ..Requirement::new(POD_NAME, "In", &[]) }
    })
}

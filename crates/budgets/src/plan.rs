//! One namespace's budgets: which each workload should have, so that no pod is under two, and the writes to get there.

mod absence;
#[cfg(test)]
mod tests;
mod workload_index;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdfast_runtime::{Event, digest};
use jiff::Timestamp;

pub use self::absence::Absence;
use self::workload_index::WorkloadIndex;
use crate::budget::{Budget, Draft, Origin, Wanted};
use crate::limit::Limit;
use crate::policy::Policy;
use crate::reason;
use crate::resolve::{Resolution, resolve};
use crate::selector::{Labels, Selector};
use crate::workload::Workload;

/// Leaves room for a suffix within the limit on names.
const MAX_NAME_PREFIX: usize = 180;

/// All that a plan depends on.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub workloads: &'a [Arc<Workload>],
    pub budgets: &'a [Arc<Budget>],
    pub policies: &'a [Arc<Policy>],
    /// The labels of the pods under each [unexplained](Plan::unexplained) budget, by its name.
    pub pods: &'a HashMap<String, Vec<Labels>>,
    pub literal: bool,
    pub now: Timestamp,
}

#[derive(Debug)]
pub struct Plan {
    pub outcomes: Vec<Outcome>,
    /// Our budgets that have no workload.
    pub orphans: Vec<Arc<Budget>>,
    /// Others' budgets that match no template. They may select by labels that pods get later.
    pub unexplained: Vec<Arc<Budget>>,
}

#[derive(Debug)]
pub struct Outcome {
    pub workload: Arc<Workload>,
    pub resolution: Resolution,
    pub wanted: Result<Wanted, Absence>,
    /// Our budgets for it. All but the first are duplicates.
    pub current: Vec<Arc<Budget>>,
    /// Another of our budgets still selects its pods, and must be narrowed before this one is made.
    pub(crate) is_held: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Create(&'a Wanted),
    Update(&'a Budget, &'a Wanted),
    Delete(&'a Budget),
}

pub fn plan(scene: Scene) -> Plan {
    let related = WorkloadIndex::new(scene.workloads);
    let mut current = vec![Vec::new(); scene.workloads.len()];
    let (mut covering, mut held) = (HashMap::new(), HashSet::new());
    let (mut orphans, mut unexplained) = (Vec::new(), Vec::new());
    for budget in scene.budgets {
        let selected = budget.selector.as_ref().map(|selector| related.reached_by(selector)).unwrap_or_default();
        let owner = match &budget.origin {
            Origin::For(owner) => related.find(owner),
            Origin::Orphan => {
                selected.iter().copied().find(|&it| names(&scene.workloads[it]).any(|name| name == budget.key.name()))
            }
            Origin::Foreign => None,
        };
        match owner {
            Some(owner) => current[owner].push(budget.clone()),
            None if budget.origin == Origin::Orphan => orphans.push(budget.clone()),
            // This includes ours for a workload that is gone, which the garbage collector is about to delete.
            None => {
                if selected.is_empty() && budget.origin == Origin::Foreign && budget.selector.is_some() {
                    unexplained.push(budget.clone());
                }
                covering.extend(selected.into_iter().map(|index| (index, budget.key.name())));
                continue;
            }
        }
        held.extend(selected.into_iter().filter(|&index| Some(index) != owner));
    }
    let resolutions: Vec<_> = (scene.workloads.iter().zip(&mut current))
        .map(|(workload, current)| {
            current.sort_by_cached_key(|budget| {
                names(workload).position(|name| name == budget.key.name()).unwrap_or(usize::MAX)
            });
            let policies = if workload.part_of().is_some() { &[] } else { scene.policies };
            resolve(workload, policies, current.first().and_then(|budget| budget.class), scene.now)
        })
        .collect();
    unexplained.retain(|_| resolutions.iter().any(|resolution| resolution.terms.is_some()));

    // The pods that a workload's budget would select if no owner had a claim on them.
    let claim = |index: usize| -> Result<Selector, Absence> {
        let (workload, resolution) = (&scene.workloads[index], &resolutions[index]);
        if let Some(owner) = workload.part_of() {
            return Err(Absence::PartOf(owner.into()));
        }
        let terms = resolution.terms.ok_or(Absence::Unmanaged)?;
        let takes_one = resolution.policy().is_some_and(|policy| policy.spec.enforce_min_replicas == Some(false));
        if workload.terminating {
            return Err(Absence::Terminating);
        } else if workload.replicas < if takes_one { 1 } else { 2 } {
            return Err(Absence::TooSmall);
        } else if let Some(name) = covering.get(&index) {
            return Err(Absence::Covered(name.to_string()));
        }
        let selector = related.selector_for(index, current[index].first().and_then(|it| it.selector.as_ref()))?;
        let has_our_pods =
            |name: &&str| scene.pods.get(*name).is_some_and(|pods| pods.iter().any(|pod| selector.matches(pod)));
        match unexplained.iter().map(|budget| budget.key.name()).find(has_our_pods) {
            Some(name) => Err(Absence::Covered(name.into())),
            None if terms.window.open => Err(Absence::Window),
            None => Ok(selector),
        }
    };
    let claims: Vec<_> = (0..scene.workloads.len()).map(claim).collect();
    // A part must not undo its owner's window. Where the owner has no budget for another reason, the part needs its own.
    let prevails: Vec<_> = claims.iter().map(|claim| matches!(claim, Ok(_) | Err(Absence::Window))).collect();

    let mut taken: HashSet<_> = scene.budgets.iter().map(|budget| budget.key.name().to_owned()).collect();
    let mut want = |index: usize,
                    claim: Result<Selector, Absence>,
                    resolution: &Resolution,
                    current: Option<&Arc<Budget>>| {
        let workload = &scene.workloads[index];
        if let Some(owner) = related.selecting_owners(index).filter(|&owner| prevails[owner]).last() {
            return Err(Absence::PartOf(scene.workloads[owner].to_string()));
        }
        let (selector, terms) = (claim?, resolution.terms.ok_or(Absence::Unmanaged)?);
        let blocks = terms.limit.evictions(workload.replicas) == 0;
        let name = match current {
            Some(budget) => budget.key.name().into(),
            None => names(workload).find(|name| taken.insert(name.clone())).unwrap_or_else(|| unique_name(workload)),
        };
        let limit = if blocks && !scene.literal { Limit::ONE_AT_A_TIME } else { terms.limit };
        Ok(Wanted { name, limit, unhealthy_pods: terms.unhealthy_pods, selector })
    };
    let outcomes = (resolutions.into_iter().zip(current).zip(claims).enumerate())
        .map(|(index, ((resolution, current), claim))| Outcome {
            workload: scene.workloads[index].clone(),
            wanted: want(index, claim, &resolution, current.first()),
            is_held: held.contains(&index),
            resolution,
            current,
        })
        .collect();
    Plan { outcomes, orphans, unexplained }
}

/// The names that a workload's budget may take, the best first.
fn names(workload: &Workload) -> impl Iterator<Item = String> {
    (0..3).map(|choice| match choice {
        0 => format!("{}-pdb", name_prefix(workload)),
        1 => format!("{}-{}-pdb", name_prefix(workload), workload.kind.resource.kind.to_lowercase()),
        _ => unique_name(workload),
    })
}

fn unique_name(workload: &Workload) -> String {
    format!("{}-{}-pdb", name_prefix(workload), digest(&(&workload.kind.resource.group, workload.to_string())))
}

fn name_prefix(workload: &Workload) -> &str {
    let name = workload.key.name();
    name[..name.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-'])
}

impl Outcome {
    /// An existing budget is changed in place, so that its pods are never without one.
    pub fn steps(&self) -> Vec<Step<'_>> {
        let (first, kept) = match (self.draft(), self.current.first()) {
            (Some(draft), Some(budget)) => {
                ((!draft.is_met_by(budget)).then_some(Step::Update(budget, draft.wanted)), 1)
            }
            (Some(draft), None) => (Some(Step::Create(draft.wanted)), 0),
            (None, _) => (None, 0),
        };
        first.into_iter().chain(self.current.iter().skip(kept).map(|budget| Step::Delete(budget))).collect()
    }

    /// Whether its class's limit would have allowed no eviction.
    pub fn is_relaxed(&self) -> bool {
        self.draft().is_some_and(|draft| draft.wanted.limit != draft.terms.limit)
    }

    pub fn notices(&self) -> Vec<Event> {
        let kind = &self.workload.kind.resource.kind;
        let absence = self.wanted.as_ref().err().and_then(|absence| {
            let note = format!("no budget: {absence}");
            Some(match absence {
                Absence::Unmanaged => Event::normal(reason::unmanaged(kind), note),
                Absence::TooSmall => Event::normal(reason::skipped(kind), note),
                Absence::Covered(_) => Event::normal(reason::PDB_WITHDRAWN, note),
                Absence::SameLabels(_) | Absence::NoSelector => Event::warning(reason::PODS_NOT_SELECTABLE, note),
                Absence::Terminating | Absence::Window | Absence::PartOf(_) => return None,
            })
        });
        self.resolution.notices.iter().cloned().chain(absence).collect()
    }

    pub(crate) fn draft(&self) -> Option<Draft<'_>> {
        let (wanted, terms) = (self.wanted.as_ref().ok()?, self.resolution.terms.as_ref()?);
        Some(Draft { wanted, workload: &self.workload, terms, policy: self.resolution.policy() })
    }
}

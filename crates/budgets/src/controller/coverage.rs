//! Lists the pods under other people's budgets that match no workload's template.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use holdfast_runtime::Next;
use kube::Client;
use tokio::time::Instant;

use crate::breaker::is_overload;
use crate::budget::Budget;
use crate::change::hash;
use crate::selector::Labels;

/// Kubernetes recounts only one of a pod's budgets, so a count of none can be wrong for good.
const RECOUNT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);

/// Both by the budget's name.
#[derive(Default)]
pub(super) struct Coverage {
    pub pods: HashMap<String, Vec<Labels>>,
    readings: HashMap<String, Reading>,
}

struct Reading {
    /// A hash of the budget as it was then.
    state: u64,
    again: Option<Instant>,
}

pub(super) struct Refresh {
    /// The plan is outdated.
    pub has_changed: bool,
    /// The API server did not answer, so a new budget might overlap one of these.
    pub is_unknown: bool,
    pub next: Next,
}

impl Coverage {
    pub async fn refresh(&mut self, client: &Client, unexplained: &[Arc<Budget>]) -> Refresh {
        let names: HashSet<_> = unexplained.iter().map(|budget| budget.key.name()).collect();
        self.pods.retain(|name, _| names.contains(&**name));
        self.readings.retain(|name, _| names.contains(&**name));
        let mut has_changed = false;
        for budget in unexplained {
            let (name, state) = (budget.key.name(), hash((&budget.selector, budget.expected_pods)));
            let is_fresh = |it: &Reading| it.state == state && it.again.is_none_or(|again| Instant::now() < again);
            if self.readings.get(name).is_some_and(is_fresh) {
                continue;
            }
            let is_doubtful = match budget.pods(client).await {
                Ok(pods) => {
                    has_changed |= self.pods.insert(name.into(), pods).unwrap_or_default() != self.pods[name];
                    budget.expected_pods == 0
                }
                Err(error) => {
                    tracing::warn!(%error, budget = name, "cannot tell which pods a budget covers");
                    if is_overload(&error) {
                        return Refresh { has_changed, is_unknown: true, next: Next::After(RETRY) };
                    }
                    true
                }
            };
            self.readings.insert(name.into(), Reading { state, again: is_doubtful.then(|| Instant::now() + RECOUNT) });
        }
        let again = self.readings.values().filter_map(|reading| reading.again).min();
        let next = again.map_or(Next::Rest, |again| Next::After(again.saturating_duration_since(Instant::now())));
        Refresh { has_changed, is_unknown: false, next }
    }
}

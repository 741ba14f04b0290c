//! What `explain` prints. The fields are those of `-o json`.

use std::fmt;
use std::sync::Arc;

use holdfast_budgets::api::UnhealthyPods;
use holdfast_budgets::budget::{Budget, Wanted};
use holdfast_budgets::plan::{Outcome, Step};
use holdfast_budgets::policy::Policy;
use holdfast_budgets::resolve::{Decision, Standing};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::inventory::Inventory;
use crate::output::table;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    kind: String,
    namespace: String,
    name: String,
    replicas: u32,
    policy: Option<String>,
    class: Option<&'static str>,
    class_because: Option<&'static str>,
    function: Option<&'static str>,
    budget: Option<BudgetSpec>,
    no_budget_because: Option<String>,
    relaxed_from: Option<String>,
    window_open: bool,
    window_until: Option<Timestamp>,
    policies: Vec<Candidate>,
    notices: Vec<String>,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Candidate {
    name: String,
    priority: i32,
    enforcement: &'static str,
    class: &'static str,
    result: String,
}

/// A budget's spec.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BudgetSpec {
    name: String,
    #[serde(flatten)]
    limit: Value,
    #[serde(skip)]
    figure: String,
    /// While all pods are healthy.
    evictions: Option<u32>,
    unhealthy_pod_eviction_policy: UnhealthyPods,
    selector: Option<String>,
}

#[derive(Serialize)]
pub struct Change {
    action: &'static str,
    namespace: String,
    workload: Option<String>,
    before: Option<BudgetSpec>,
    after: Option<BudgetSpec>,
    reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    trusted_namespaces: Vec<String>,
    literal: bool,
    operator: Option<String>,
}

impl Explanation {
    pub fn of(outcome: &Outcome, policies: &[Arc<Policy>]) -> Self {
        let Outcome { workload, resolution, wanted, .. } = outcome;
        let winner = resolution.policy().map(|policy| policy.id.clone());
        let terms = resolution.terms;
        let selecting = resolution.contenders.iter().map(|(policy, standing)| {
            let result = match standing {
                Standing::Won => "won",
                Standing::LowerPriority => "lost: its priority is lower",
                Standing::LostTie => "lost: its priority is the same, and its name sorts later",
                Standing::Overruled => "lost: a trusted namespace's policy that limits overrides comes first",
                Standing::OtherFunction => "lost: another policy is meant for the workload's function",
            };
            (policy, result.to_owned())
        });
        let miss =
            |policy: &Policy| Some(format!("does not apply: {}", policy.miss(workload, resolution.selected_as)?));
        let others = policies.iter().filter_map(|policy| Some((policy, miss(policy)?)));
        let candidate = |(policy, result): (&Arc<Policy>, String)| Candidate {
            name: policy.id.clone(),
            priority: policy.spec.priority,
            enforcement: policy.spec.enforcement.name(),
            class: policy.spec.availability_class.name(),
            result,
        };
        let mistakes = resolution
            .policy()
            .into_iter()
            .flat_map(|it| it.findings.errors.iter().map(|error| format!("{}: {error}", it.id)));
        Self {
            kind: workload.kind.resource.kind.clone(),
            namespace: workload.key.namespace().into(),
            name: workload.key.name().into(),
            replicas: workload.replicas,
            policy: winner,
            class: terms.map(|terms| terms.class.name()),
            class_because: terms.map(|_| match resolution.decision {
                Decision::NoPolicy | Decision::Overridden | Decision::MeetsMinimum => "the workload's own",
                Decision::NoAnnotation => "the policy's",
                Decision::BelowMinimum => "the policy's minimum, in place of the workload's",
                _ => "the policy's, which allows no override here",
            }),
            function: terms.map(|terms| terms.function.name()),
            budget: wanted.as_ref().ok().map(|wanted| BudgetSpec::wanted(wanted, workload.replicas)),
            no_budget_because: wanted.as_ref().err().map(ToString::to_string),
            relaxed_from: terms.filter(|_| outcome.is_relaxed()).map(|terms| terms.limit.to_string()),
            window_open: terms.is_some_and(|terms| terms.window.open),
            window_until: terms.and_then(|terms| terms.window.until),
            policies: selecting.chain(others).map(candidate).collect(),
            notices: resolution.notices.iter().map(|notice| notice.note.clone()).chain(mistakes).collect(),
            changes: Change::all_of(outcome),
        }
    }

    pub fn text(&self) -> String {
        let budget = self.budget.as_ref();
        let class = (self.class.zip(self.class_because).zip(self.function))
            .map(|((class, because), function)| format!("{class} ({because}), sized for the function {function}"));
        let window = if self.window_open { "open until" } else { "next opens at" };
        let fields = [
            ("Replicas:", Some(self.replicas.to_string())),
            ("Policy:", Some(self.policy.clone().unwrap_or("none".into()))),
            ("Class:", class),
            ("Budget:", budget.map(|it| format!("{}: {it}, {}", it.name, it.unhealthy_pod_eviction_policy.name()))),
            ("Budget:", self.no_budget_because.as_ref().map(|why| format!("none: {why}"))),
            ("Selector:", budget.and_then(|budget| budget.selector.clone())),
            ("Relaxed:", self.relaxed_from.as_ref().map(|limit| format!("{limit} would allow no eviction"))),
            ("Window:", self.window_until.map(|time| format!("{window} {time}"))),
        ];
        let notices = self.notices.iter().map(|notice| ("Notice:", Some(notice.clone())));
        let changes =
            self.changes.iter().map(|change| ("Change:", Some(format!("{} {}", change.action, change.name()))));
        let mut lines = vec![format!("{} {}/{}", self.kind, self.namespace, self.name)];
        lines.extend(
            fields
                .into_iter()
                .chain(notices)
                .chain(changes)
                .filter_map(|(label, text)| Some(format!("{label:9} {}", text?))),
        );
        if !self.policies.is_empty() {
            let row = |it: &Candidate| {
                [&it.name, &it.priority.to_string(), it.enforcement, it.class, &it.result].map(String::from)
            };
            let header = ["POLICY", "PRIORITY", "ENFORCEMENT", "CLASS", "RESULT"];
            lines.push(format!("\n{}", table(header, self.policies.iter().map(row))));
        }
        lines.join("\n")
    }
}

impl BudgetSpec {
    fn wanted(wanted: &Wanted, replicas: u32) -> Self {
        let (field, amount) = wanted.limit.field();
        Self {
            name: wanted.name.clone(),
            limit: json!({field: amount}),
            figure: wanted.limit.to_string(),
            evictions: Some(wanted.limit.evictions(replicas)),
            unhealthy_pod_eviction_policy: wanted.unhealthy_pods,
            selector: Some(wanted.selector.to_string()),
        }
    }

    fn live(budget: &Budget, replicas: Option<u32>) -> Self {
        Self {
            name: budget.key.name().into(),
            limit: budget.limit.map(|limit| limit.field()).map_or(json!({}), |(field, amount)| json!({field: amount})),
            figure: budget.limit.map_or("no figure".into(), |limit| limit.to_string()),
            evictions: budget.limit.zip(replicas).map(|(limit, replicas)| limit.evictions(replicas)),
            unhealthy_pod_eviction_policy: budget.unhealthy_pods,
            selector: budget.selector.as_ref().map(ToString::to_string),
        }
    }
}

impl fmt::Display for BudgetSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.figure)?;
        self.evictions.map_or(Ok(()), |count| write!(formatter, " ({count} may go)"))
    }
}

impl Change {
    pub fn all_of(outcome: &Outcome) -> Vec<Self> {
        let Outcome { workload, resolution, .. } = outcome;
        let source = resolution.policy().map_or("its annotation", |policy| &policy.id);
        let change = |step| {
            let (action, before, after) = match step {
                Step::Create(wanted) => ("create", None, Some(wanted)),
                Step::Update(budget, wanted) => ("update", Some(budget), Some(wanted)),
                Step::Delete(budget) => ("delete", Some(budget), None),
            };
            let reason = match (&outcome.wanted, before, after) {
                (Err(absence), ..) => absence.to_string(),
                (Ok(kept), _, None) => format!("it duplicates {}", kept.name),
                (_, Some(before), Some(after)) => {
                    let parts = [
                        ("figure", before.limit != Some(after.limit)),
                        ("selector", before.selector.as_ref() != Some(&after.selector)),
                        ("unhealthy pods", before.unhealthy_pods != after.unhealthy_pods),
                    ];
                    let parts: Vec<_> = parts.iter().filter(|(_, differs)| *differs).map(|(part, _)| *part).collect();
                    format!("{source}; changes {}", if parts.is_empty() { "metadata".into() } else { parts.join(", ") })
                }
                _ => source.into(),
            };
            Self {
                action,
                namespace: workload.key.namespace().into(),
                workload: Some(format!("{}/{}", workload.kind.resource.kind, workload.key.name())),
                before: before.map(|budget| BudgetSpec::live(budget, Some(workload.replicas))),
                after: after.map(|wanted| BudgetSpec::wanted(wanted, workload.replicas)),
                reason,
            }
        };
        outcome.steps().into_iter().map(change).collect()
    }

    pub fn of_orphan(budget: &Budget) -> Self {
        let namespace = budget.key.namespace().into();
        let before = Some(BudgetSpec::live(budget, None));
        Self { action: "delete", namespace, workload: None, before, after: None, reason: "its workload is gone".into() }
    }

    fn name(&self) -> &str {
        self.before.as_ref().or(self.after.as_ref()).map_or("", |spec| &spec.name)
    }
}

pub fn changes(changes: &[Change], workloads: usize) -> String {
    let summary = format!("Workloads: {workloads}. Budgets that would change: {}.", changes.len());
    if changes.is_empty() {
        return summary;
    }
    let spec = |spec: &Option<BudgetSpec>| spec.as_ref().map_or("-".into(), BudgetSpec::to_string);
    let row = |it: &Change| {
        [it.action, &it.namespace, it.name(), &spec(&it.before), &spec(&it.after), &it.reason].map(String::from)
    };
    format!("{}\n\n{summary}", table(["ACTION", "NAMESPACE", "BUDGET", "NOW", "THEN", "WHY"], changes.iter().map(row)))
}

pub fn settings(Inventory { settings, operator, .. }: &Inventory) -> Settings {
    let operator = operator.as_ref().map(ToString::to_string);
    Settings { trusted_namespaces: settings.trusted.clone(), literal: settings.literal, operator }
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = self.operator.as_ref().map(|operator| format!(" of {operator}")).unwrap_or_default();
        let trusted =
            if self.trusted_namespaces.is_empty() { "no namespace".into() } else { self.trusted_namespaces.join(", ") };
        write!(
            formatter,
            "Settings{source}: trusts {trusted}; {} figures",
            if self.literal { "literal" } else { "drainable" }
        )
    }
}

//! The metrics, under PDB Operator's names. Gauges are worked out at each scrape, so no series outlives its object.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_runtime::{Key, lock};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::plan::{Absence, Outcome};
use crate::resolve::{Decision, Standing};
use crate::status::Report;

const BUCKETS: [f64; 8] = [0.001, 0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0];
/// Each counter's name, labels and help.
const COUNTERS: [(&str, &[&str], &str); 12] = [
    ("pdbs_created", &["namespace", "availability_class", "workload_function"], "Budgets created"),
    ("pdbs_updated", &["namespace", "availability_class"], "Budgets changed"),
    ("pdbs_deleted", &["namespace", "reason"], "Budgets deleted"),
    ("reconciliation_errors", &["controller", "error_type"], "Failed writes"),
    ("retry_attempts", &["operation", "error_type", "attempt"], "Failed writes that will be tried again"),
    ("retry_success_after_retry", &["operation", "attempts_required"], "Writes that succeeded after failing"),
    ("cache_hits", &["cache_type"], "Reads of the policies, all of which come from the cache"),
    ("multi_policy_matches", &["namespace", "policy_count"], "Decisions among several policies"),
    ("policy_tie_breaks", &["namespace", "resolution_method"], "Decisions between equal priorities"),
    ("enforcement_decisions", &["enforcement_mode", "decision", "namespace"], "Decisions on whose class counts"),
    ("override_attempts", &["result", "reason", "namespace"], "Decisions on a workload's own class"),
    ("circuit_breaker_transitions", &["state"], "Openings and closings of the circuit breaker"),
];

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Metrics {
    counters: [Family<Labels, Counter>; COUNTERS.len()],
    durations: Family<[(&'static str, &'static str); 2], Histogram>,
    pub(crate) snapshot: Arc<Mutex<Snapshot>>,
}

/// What the controller last saw.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub reports: BTreeMap<Key, Arc<Report>>,
    pub policies: Vec<Key>,
    pub is_breaker_open: bool,
}

#[derive(Debug)]
struct Gauges(Arc<Mutex<Snapshot>>);

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            counters: Default::default(),
            durations: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            snapshot: Arc::default(),
        };
        let registry = registry.sub_registry_with_prefix("pdb_operator");
        for ((name, _, help), counter) in COUNTERS.iter().zip(&metrics.counters) {
            registry.register(*name, *help, counter.clone());
        }
        registry.register("reconciliation_duration_seconds", "Time taken by a reconcile", metrics.durations.clone());
        registry.register_collector(Box::new(Gauges(metrics.snapshot.clone())));
        metrics
    }

    /// Adds one to a counter of `COUNTERS`, given the values of its labels.
    pub(crate) fn count(&self, name: &str, values: &[&str]) {
        let index = COUNTERS.iter().position(|(known, ..)| *known == name).expect("a listed counter");
        let labels = COUNTERS[index].1.iter().zip(values).map(|(key, value)| (*key, value.to_string())).collect();
        self.counters[index].get_or_create(&labels).inc();
    }

    pub(crate) fn reconciled(&self, controller: &'static str, succeeded: bool, took: Duration) {
        let labels = [("controller", controller), ("result", if succeeded { "success" } else { "error" })];
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(crate) fn decided(&self, Outcome { workload, resolution, .. }: &Outcome) {
        let (namespace, contenders) = (workload.key.namespace(), &resolution.contenders);
        let Some(policy) = resolution.policy() else { return };
        let (decision, attempt) = match resolution.decision {
            Decision::NoPolicy | Decision::NoAnnotation => ("policy-no-annotation", None),
            Decision::Strict => ("policy-wins", Some(("blocked", "strict-enforcement"))),
            Decision::MeetsMinimum => ("annotation-accepted", Some(("accepted", "meets-minimum"))),
            Decision::BelowMinimum => ("minimum-enforced", Some(("rejected", "below-minimum"))),
            Decision::OverrideForbidden => ("policy-wins", Some(("blocked", "override-not-allowed"))),
            Decision::LacksAnnotation => ("policy-wins", Some(("blocked", "missing-required-annotation"))),
            Decision::LacksReason => ("policy-wins", Some(("blocked", "missing-reason"))),
            Decision::Overridden => ("annotation-wins", Some(("accepted", "advisory-mode"))),
        };
        self.count("enforcement_decisions", &[policy.spec.enforcement.name(), decision, namespace]);
        if let Some((result, reason)) = attempt {
            self.count("override_attempts", &[result, reason, namespace]);
        }
        if contenders.len() > 1 {
            self.count("multi_policy_matches", &[namespace, &contenders.len().to_string()]);
        }
        if contenders.iter().any(|(_, standing)| *standing == Standing::LostTie) {
            self.count("policy_tie_breaks", &[namespace, "alphabetical"]);
        }
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = lock(&self.0);
        let outcomes =
            || snapshot.reports.values().flat_map(|report| report.outcomes.iter().map(move |it| (report, it)));
        // Sums the values of equal labels.
        let mut gauge = |name: &str, help: &str, series: Vec<(Vec<(&str, &str)>, bool)>| {
            let mut sums = BTreeMap::<_, i64>::new();
            series.into_iter().for_each(|(labels, value)| *sums.entry(labels).or_default() += i64::from(value));
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            sums.iter().try_for_each(|(labels, sum)| match labels.is_empty() {
                true => family.encode_gauge(sum),
                false => family.encode_family(labels)?.encode_gauge(sum),
            })
        };
        for (name, kind) in [
            ("deployments_managed", Some("Deployment")),
            ("statefulsets_managed", Some("StatefulSet")),
            ("workloads_managed", None),
        ] {
            let of_kind = outcomes().filter(|(_, Outcome { workload, .. })| {
                Some(&*workload.kind.resource.kind).filter(|_| workload.kind.is_built_in()) == kind
            });
            let series = of_kind.filter_map(|(_, it)| {
                let class = it.current.first()?.class?.name();
                Some((vec![("namespace", it.workload.key.namespace()), ("availability_class", class)], true))
            });
            gauge(name, "Workloads that have a budget", series.collect())?;
        }
        let (mut compliance, mut windows) = (Vec::new(), Vec::new());
        for (report, Outcome { workload, resolution, wanted, current, .. }) in outcomes() {
            let Some(terms) = resolution.terms else { continue };
            let mut labels = vec![("namespace", workload.key.namespace()), ("deployment", workload.key.name())];
            labels.extend(Some(("kind", &*workload.kind.resource.kind)).filter(|(_, kind)| *kind != "Deployment"));
            windows.extend(terms.window.until.map(|_| (labels.clone(), terms.window.open)));
            let (reason, complies) = match wanted {
                Ok(_) if current.is_empty() => ("creation_failed", false),
                _ if report.failures.contains_key(&workload.uid) => ("update_failed", false),
                Ok(_) => ("managed", true),
                Err(Absence::Window) => ("maintenance_window", true),
                Err(Absence::Covered(_) | Absence::PartOf(_)) => ("other_budget", true),
                Err(Absence::TooSmall) => ("insufficient_replicas", false),
                Err(Absence::SameLabels(_) | Absence::NoSelector) => ("pods_not_selectable", false),
                Err(Absence::Unmanaged | Absence::Terminating) => continue,
            };
            labels.push(("reason", reason));
            compliance.push((labels, complies));
        }
        gauge("compliance_status", "Whether a workload is protected as its class asks", compliance)?;
        gauge("maintenance_window_active", "Whether a workload's window is open", windows)?;
        let policies = snapshot.policies.iter().map(|policy| (vec![("namespace", policy.namespace())], true));
        gauge("policies_active", "Policies, by their own namespace", policies.collect())?;
        gauge("circuit_breaker_open", "Whether writes are held back", vec![(Vec::new(), snapshot.is_breaker_open)])?;
        gauge("info", "The operator's version", vec![(vec![("version", env!("CARGO_PKG_VERSION"))], true)])
    }
}

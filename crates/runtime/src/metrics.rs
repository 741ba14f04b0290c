use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::{Key, lock};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// The operator's metrics. No label holds an object's name, so their number does not grow with the fleet.
#[derive(Clone)]
pub struct Metrics {
    reconciles: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    queue_depth: Family<Labels<1>, Gauge>,
    watch_errors: Family<[(&'static str, String); 1], Counter>,
    databases: Family<Labels<2>, Gauge>,
    stalled: Family<Labels<1>, Gauge>,
    backups: Family<Labels<2>, Gauge>,
    standings: Arc<Mutex<HashMap<(&'static str, Key), Tally>>>,
}

/// How a database is counted.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub phase: &'static str,
    pub stalled: bool,
    /// The state of its backups, if it asks for any.
    pub backups: Option<&'static str>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            reconciles: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8))),
            queue_depth: Family::default(),
            watch_errors: Family::default(),
            databases: Family::default(),
            stalled: Family::default(),
            backups: Family::default(),
            standings: Arc::default(),
        };
        let registry = registry.sub_registry_with_prefix("holdfast");
        registry.register("reconciles", "Reconciles, by result", metrics.reconciles.clone());
        registry.register("reconcile_duration_seconds", "Time taken by a reconcile", metrics.durations.clone());
        registry.register("queue_depth", "Objects waiting for a reconcile", metrics.queue_depth.clone());
        registry.register("watch_errors", "Failed lists and watches", metrics.watch_errors.clone());
        registry.register("databases", "Databases, by phase", metrics.databases.clone());
        registry.register("databases_stalled", "Databases that need a person", metrics.stalled.clone());
        registry.register(
            "databases_with_backups",
            "Databases that ask for backups, by state",
            metrics.backups.clone(),
        );
        metrics
    }

    pub(crate) fn reconciled(&self, controller: &'static str, result: &'static str, took: Duration) {
        self.reconciles.get_or_create(&[("controller", controller), ("result", result)]).inc();
        self.durations.get_or_create(&[("controller", controller)]).observe(took.as_secs_f64());
    }

    pub(crate) fn queued(&self, controller: &'static str, depth: usize) {
        self.queue_depth.get_or_create(&[("controller", controller)]).set(depth as i64);
    }

    pub(crate) fn watch_failed(&self, kind: &str) {
        self.watch_errors.get_or_create(&[("kind", kind.to_owned())]).inc();
    }

    pub(crate) fn count_none(&self, controller: &'static str) {
        let counted: Vec<_> = lock(&self.standings).keys().filter(|(by, _)| *by == controller).cloned().collect();
        counted.iter().for_each(|(_, key)| self.count(controller, key, None));
    }

    pub(crate) fn count(&self, controller: &'static str, key: &Key, tally: Option<Tally>) {
        let mut standings = lock(&self.standings);
        let before = match tally {
            Some(tally) => standings.insert((controller, key.clone()), tally),
            None => standings.remove(&(controller, key.clone())),
        };
        for (tally, change) in [(before, -1), (tally, 1)] {
            let Some(Tally { phase, stalled, backups }) = tally else { continue };
            self.databases.get_or_create(&[("controller", controller), ("phase", phase)]).inc_by(change);
            self.stalled.get_or_create(&[("controller", controller)]).inc_by(change * i64::from(stalled));
            if let Some(state) = backups {
                self.backups.get_or_create(&[("controller", controller), ("state", state)]).inc_by(change);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_is_counted_once_under_its_latest_phase() {
        let mut registry = Registry::default();
        let metrics = Metrics::register(&mut registry);
        let (one, two) = (Key::new("demo", "one"), Key::new("demo", "two"));
        metrics.count("postgres", &one, Some(Tally { phase: "Provisioning", stalled: true, backups: Some("failing") }));
        metrics.count("postgres", &one, Some(Tally { phase: "Ready", stalled: false, backups: Some("healthy") }));
        metrics.count("postgres", &two, Some(Tally { phase: "Ready", stalled: false, backups: None }));
        metrics.count("postgres", &two, None);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        for line in [
            r#"holdfast_databases{controller="postgres",phase="Provisioning"} 0"#,
            r#"holdfast_databases{controller="postgres",phase="Ready"} 1"#,
            r#"holdfast_databases_stalled{controller="postgres"} 0"#,
            r#"holdfast_databases_with_backups{controller="postgres",state="failing"} 0"#,
            r#"holdfast_databases_with_backups{controller="postgres",state="healthy"} 1"#,
        ] {
            assert!(text.contains(line), "{line} is not in {text}");
        }
    }
}

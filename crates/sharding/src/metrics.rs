use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::api::Status;

type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge>;

/// The figures of each configuration's status.
#[derive(Clone, Default)]
pub struct Metrics {
    objects: Gauges<2>,
    moving: Gauges<1>,
    unowned: Gauges<1>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let registry = registry.sub_registry_with_prefix("holdfast_shard");
        registry.register("objects", "Objects, by the shard in their label", metrics.objects.clone());
        registry.register("moving_objects", "Objects on their way to another shard", metrics.moving.clone());
        registry.register("unowned_objects", "Objects whose label names no live shard", metrics.unowned.clone());
        metrics
    }

    pub(crate) fn of(&self, configuration: &str) -> Series {
        Series { metrics: self.clone(), configuration: ("configuration", configuration.into()), shards: 0 }
    }
}

/// One configuration's series, which go when it is dropped.
pub(crate) struct Series {
    metrics: Metrics,
    configuration: (&'static str, String),
    shards: usize,
}

impl Series {
    pub fn show(&mut self, status: &Status) {
        self.resize(status.shards.len());
        for (index, shard) in status.shards.iter().enumerate() {
            self.metrics.objects.get_or_create(&self.shard(index)).set(shard.objects.into());
        }
        let labels = [self.configuration.clone()];
        self.metrics.moving.get_or_create(&labels).set(status.moving.into());
        self.metrics.unowned.get_or_create(&labels).set(status.unowned.into());
    }

    fn resize(&mut self, shards: usize) {
        for index in shards..std::mem::replace(&mut self.shards, shards) {
            self.metrics.objects.remove(&self.shard(index));
        }
    }

    fn shard(&self, index: usize) -> [(&'static str, String); 2] {
        [self.configuration.clone(), ("shard", index.to_string())]
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.resize(0);
        let labels = [self.configuration.clone()];
        self.metrics.moving.remove(&labels);
        self.metrics.unowned.remove(&labels);
    }
}

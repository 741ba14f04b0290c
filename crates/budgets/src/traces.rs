//! OpenTelemetry traces. Until [`export`] is called, spans cost nothing and go nowhere.

use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};

/// Sends this share of all traces to a collector's `HOST:PORT`, as OTLP over plain gRPC.
pub fn export(endpoint: &str, share: f64) -> Result<(), ExporterBuildError> {
    let exporter = SpanExporter::builder().with_tonic().with_endpoint(format!("http://{endpoint}")).build()?;
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(share))))
        .with_resource(Resource::builder().with_service_name("holdfast").with_attribute(version).build());
    global::set_tracer_provider(provider.build());
    Ok(())
}

/// It ends when it is dropped.
#[derive(Default)]
pub(crate) struct Span(Context);

impl Span {
    /// The child of a default span starts a trace.
    pub fn child(&self, name: &'static str, attributes: &[(&'static str, &str)]) -> Self {
        let child = Self(self.0.with_span(global::tracer("holdfast-budgets").start_with_context(name, &self.0)));
        if child.0.span().is_recording() {
            child.0.span().set_attributes(attributes.iter().map(|(key, value)| KeyValue::new(*key, value.to_string())));
        }
        child
    }

    pub fn fail(&self, message: String) {
        self.0.span().set_status(Status::error(message));
    }
}

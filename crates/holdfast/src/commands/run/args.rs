//! The operator's flags.

use std::time::Duration;

use holdfast_reconciler::{Images, Rebuilds, Settings};

use super::platform;
use crate::api_kind::ApiKind;
use crate::budget_flags::Flags;
use crate::flags::{parse_duration, parse_name, parse_namespace};
use crate::image_flags;

#[derive(clap::Args)]
pub struct Args {
    /// The APIs to serve [default: those whose CRDs Holdfast installed]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_api)]
    pub apis: Vec<ApiKind>,
    /// The namespaces to serve [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_namespace)]
    pub namespaces: Vec<String>,
    #[command(flatten)]
    images: image_flags::Flags,
    /// Pull secrets for database pods, which must exist in each database's namespace
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_name)]
    image_pull_secrets: Vec<String>,
    #[command(flatten)]
    platform: platform::Flags,
    /// How many members whose volume went with its node are rebuilt at once, in all databases; 0 rebuilds none
    #[arg(long, value_name = "COUNT", default_value_t = 2)]
    max_rebuilds: usize,
    /// For how long such a member's node must have been gone
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    rebuild_after: Duration,
    #[command(flatten)]
    pub budgets: Flags,
    /// Send traces to this collector, as OTLP over plain gRPC [default: $JAEGER_ENDPOINT, or none]
    #[arg(long, value_name = "HOST:PORT", env = "OTLP_ENDPOINT")]
    otlp_endpoint: Option<String>,
    /// The share of traces to send
    #[arg(long, value_name = "SHARE", env = "TRACE_SAMPLE_RATE", default_value = "0.1", value_parser = parse_share)]
    pub trace_sample_rate: f64,
    /// Act only while holding a Lease in --namespace, so that several replicas can run
    #[arg(long)]
    pub leader_elect: bool,
    /// The name of that Lease. Rebuilds are counted in another, NAME-rebuilds
    #[arg(long, value_name = "NAME", default_value = "holdfast", value_parser = parse_name)]
    pub lease: String,
    /// Share the databases among the pods of this Deployment in --namespace, under a ShardConfiguration of its name
    #[arg(long, value_name = "NAME", value_parser = parse_name, requires = "leader_elect", conflicts_with = "namespaces")]
    pub shard_deployment: Option<String>,
    /// Serve /healthz, /readyz and /metrics on this address, such as :8080
    #[arg(long, value_name = "[HOST]:PORT")]
    pub listen: Option<String>,
    /// The format of the log, whose level RUST_LOG sets
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Args {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let pull_secrets = self.image_pull_secrets.clone();
        let images = Images { pull_secrets, platform: self.platform.settings(), ..self.images.settings()? };
        let lease = format!("{}-rebuilds", self.lease);
        let rebuilds = Rebuilds { limit: self.max_rebuilds, grace: self.rebuild_after, lease };
        Ok(Settings { namespaces: self.namespaces.clone(), images, rebuilds })
    }

    /// The collector's `HOST:PORT`.
    pub fn collector(&self) -> anyhow::Result<Option<String>> {
        let endpoints = [self.otlp_endpoint.clone(), std::env::var("JAEGER_ENDPOINT").ok()];
        let Some(endpoint) = endpoints.into_iter().flatten().find(|it| !it.trim().is_empty()) else { return Ok(None) };
        let address = endpoint.trim().trim_start_matches("http://").trim_end_matches('/');
        let has_port = address.parse::<http::uri::Authority>().is_ok_and(|it| it.port().is_some());
        anyhow::ensure!(has_port, "--otlp-endpoint: write the collector's plain gRPC address like collector:4317");
        Ok(Some(address.into()))
    }
}

fn parse_api(name: &str) -> Result<ApiKind, String> {
    let name = name.trim();
    ApiKind::all().find(|api| api.name() == name).ok_or_else(|| {
        format!("no such API; choose among: {}", ApiKind::all().map(ApiKind::name).collect::<Vec<_>>().join(", "))
    })
}

fn parse_share(share: &str) -> Result<f64, &'static str> {
    share.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("give a number from 0 to 1")
}

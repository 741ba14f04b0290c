//! The operator's flags.

use std::time::Duration;

use holdfast_members::Rebuilds;
use holdfast_postgres::validate::Version;
use holdfast_postgres::{Images, Settings};
use holdfast_runtime::syntax::{is_dns_label, is_dns_subdomain};

use crate::budgets::Flags;
use crate::request::parse_duration;
use crate::served::Served;

#[derive(clap::Args)]
pub struct Args {
    /// The APIs to serve [default: those whose CRDs Holdfast installed]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_api)]
    pub apis: Vec<Served>,
    /// The namespaces to serve [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_namespace)]
    pub namespaces: Vec<String>,
    /// The image that database pods copy the agent from [default: $AGENT_IMAGE, or holdfast:VERSION]
    #[arg(long, value_name = "IMAGE", env = "HOLDFAST_AGENT_IMAGE", value_parser = parse_image)]
    agent_image: Option<String>,
    /// A registry or mirror that replaces docker.io for the databases' images
    #[arg(long, value_name = "HOST[/PATH]", value_parser = parse_image)]
    image_registry: Option<String>,
    /// Pin one spec.version to a digest (17.4=sha256:...) or to another image; repeatable
    #[arg(long, value_name = "VERSION=IMAGE", value_parser = parse_postgres_image)]
    postgres_image: Vec<(String, String)>,
    /// The same for one version of mongod (8.0.23=sha256:...); repeatable
    #[arg(long, value_name = "VERSION=IMAGE", value_parser = parse_mongodb_image)]
    mongodb_image: Vec<(String, String)>,
    /// The repository of Ops Manager's image, whose tag is spec.version
    #[arg(long, value_name = "REPOSITORY", env = "OPS_MANAGER_IMAGE_REPOSITORY", value_parser = parse_repository)]
    ops_manager_image: Option<String>,
    /// Pull secrets for database pods, which must exist in each database's namespace
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_name)]
    image_pull_secrets: Vec<String>,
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
        let images = Images {
            agent: self.agent_image()?,
            registry: self.image_registry.clone(),
            overrides: self.postgres_image.iter().cloned().collect(),
            mongodb: self.mongodb_image.iter().cloned().collect(),
            ops_manager: self.ops_manager_image.clone(),
            pull_secrets: self.image_pull_secrets.clone(),
        };
        let lease = format!("{}-rebuilds", self.lease);
        let rebuilds = Rebuilds { limit: self.max_rebuilds, grace: self.rebuild_after, lease };
        Ok(Settings { namespaces: self.namespaces.clone(), images, rebuilds })
    }

    fn agent_image(&self) -> anyhow::Result<String> {
        let inherited = std::env::var("AGENT_IMAGE").ok().filter(|image| !image.trim().is_empty());
        let image = match (&self.agent_image, inherited) {
            (Some(image), _) => return Ok(image.clone()),
            (None, None) => return Ok(concat!("holdfast:", env!("CARGO_PKG_VERSION")).into()),
            (None, Some(image)) => parse_image(&image).map_err(|remedy| anyhow::anyhow!("AGENT_IMAGE: {remedy}"))?,
        };
        // The original operator has a variable of this name too.
        let is_mongodbs = image.rsplit('/').next().is_some_and(|name| name.starts_with("mongodb-agent"));
        anyhow::ensure!(
            !is_mongodbs,
            "AGENT_IMAGE: {image} is MongoDB's agent; name an image of Holdfast, or unset it"
        );
        Ok(image)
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

fn parse_api(name: &str) -> Result<Served, String> {
    let name = name.trim();
    Served::all().find(|api| api.name() == name).ok_or_else(|| {
        format!("no such API; choose among: {}", Served::all().map(Served::name).collect::<Vec<_>>().join(", "))
    })
}

fn checked(text: &str, is_valid: impl Fn(&str) -> bool, remedy: &str) -> Result<String, String> {
    Some(text.trim()).filter(|text| is_valid(text)).map(String::from).ok_or_else(|| remedy.to_owned())
}

fn parse_namespace(name: &str) -> Result<String, String> {
    checked(name, is_dns_label, "a namespace's name has lower-case letters, digits and inner dashes")
}

fn parse_name(name: &str) -> Result<String, String> {
    checked(name, is_dns_subdomain, "an object's name has lower-case letters, digits, '-' and '.'")
}

fn parse_share(share: &str) -> Result<f64, &'static str> {
    share.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("give a number from 0 to 1")
}

fn parse_image(image: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    let is_valid = |image: &str| !image.is_empty() && !image.contains("//") && image.chars().all(is_allowed);
    checked(image.trim_end_matches('/'), is_valid, "write it like registry.example.com/path, with no scheme or spaces")
}

fn parse_repository(repository: &str) -> Result<String, String> {
    let repository = parse_image(repository)?;
    let has_tag = repository.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    if has_tag { Err("leave out the tag, which is each resource's spec.version".into()) } else { Ok(repository) }
}

fn parse_postgres_image(pair: &str) -> Result<(String, String), String> {
    parse_pin(pair, |version| Ok(version.parse::<Version>().map_err(|error| error.message)?.to_string()))
}

fn parse_mongodb_image(pair: &str) -> Result<(String, String), String> {
    let parse = str::parse::<holdfast_mongodb::version::Version>;
    parse_pin(pair, |version| Ok(parse(version).map_err(|error| error.to_string())?.to_string()))
}

fn parse_pin(pair: &str, parse_version: impl Fn(&str) -> Result<String, String>) -> Result<(String, String), String> {
    let (version, image) = pair.split_once('=').ok_or("write VERSION=IMAGE or VERSION=sha256:DIGEST")?;
    let version = parse_version(version)?;
    if image.strip_prefix("sha256:").is_some_and(|hex| hex.len() != 64 || !hex.bytes().all(|c| c.is_ascii_hexdigit())) {
        return Err("a sha256 digest has 64 hexadecimal digits".into());
    }
    Ok((version, parse_image(image)?))
}

//! The status of an `AerospikeCluster`. It holds nothing that changes at rest.

use std::collections::BTreeMap;

use holdfast_members::status::{Outcome, Summary, condition};
use holdfast_members::{Member, Observed, Refusal, selector_text};
use holdfast_protocol::Capability;
use holdfast_protocol::aerospike::{self as protocol, Bundle, placeholder};
use holdfast_runtime::crd::sections;
use holdfast_runtime::shorten;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::AerospikeCluster;
use crate::render;
use crate::validate::Cluster;

const PHASES: [&str; 3] = ["InProgress", "Completed", "Error"];
const MOST_NAMED: usize = 5;

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    /// A one-word summary of the conditions: `InProgress`, `Completed` or `Error`.
    pub phase: String,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many nodes there are.
    pub size: u32,
    /// Selects the pods.
    pub selector: String,
    /// About how many partitions the nodes have yet to send or receive.
    pub migrating_partitions: u32,
    /// The nodes, by the names of their pods.
    pub pods: BTreeMap<String, PodStatus>,
    #[serde(flatten)]
    pub summary: Summary,
}

sections! {
    pub struct PodStatus {
        /// The pod's address.
        #[serde(rename = "podIP")]
        pub pod_ip: String,
        /// The address of the pod's Kubernetes node.
        #[serde(rename = "hostInternalIP")]
        pub host_internal_ip: String,
        /// The server.
        pub aerospike: NodeStatus,
    }

    pub struct NodeStatus {
        /// The cluster's name.
        pub cluster_name: String,
        /// The node's id, as the server prints it.
        #[serde(rename = "nodeID")]
        pub node_id: String,
        /// The node's rack.
        #[serde(rename = "rackID")]
        pub rack_id: u32,
        /// The server's version, while it answers.
        pub build: String,
        /// What clients are told.
        pub access_endpoints: Vec<String>,
        /// What clients are told when they ask for the alternate.
        pub alternate_access_endpoints: Vec<String>,
        /// What TLS clients are told.
        pub tls_access_endpoints: Vec<String>,
        /// What TLS clients are told when they ask for the alternate.
        pub tls_alternate_access_endpoints: Vec<String>,
    }
}

/// The status and its phase.
pub(crate) fn summarize(
    object: &AerospikeCluster,
    bundle: Option<&Bundle>,
    outcome: &Outcome,
    observed: &Observed,
    now: Timestamp,
) -> (ClusterStatus, &'static str) {
    let (previous, generation) = (object.status.clone().unwrap_or_default(), object.metadata.generation);
    let mut summary = previous.summary.next(generation, outcome, observed, now);
    if render::is_paused(object) {
        let paused = summary.conditions.iter_mut().filter(|condition| condition.reason == "Paused");
        paused.for_each(|condition| condition.message = "no step is taken until spec.paused is cleared".into());
    }
    let holds = |kind| summary.holds(kind).is_some();
    let phase = match () {
        () if holds(condition::STALLED) => "Error",
        () if outcome.paused => PHASES.into_iter().find(|phase| *phase == previous.phase).unwrap_or("InProgress"),
        () if holds(condition::READY) && !holds(condition::RECONCILING) => "Completed",
        () => "InProgress",
    };
    let name = object.metadata.name.as_deref().unwrap_or_default();
    let pods =
        observed.members.iter().filter_map(|member| Some((member.name.clone(), pod_status(name, member, bundle?)?)));
    let status = ClusterStatus {
        phase: phase.into(),
        observed_generation: generation,
        size: observed.members.len() as u32,
        selector: selector_text(&render::selector(name)),
        migrating_partitions: (observed.members.iter().filter_map(Member::node))
            .fold(0, |sum, node| node.migrating.saturating_add(sum)),
        pods: pods.collect(),
        summary,
    };
    (status, phase)
}

fn pod_status(cluster: &str, member: &Member, bundle: &Bundle) -> Option<PodStatus> {
    let pod = member.pod.as_ref()?;
    let protocol::Member { node_id, values, .. } = bundle.members.iter().find(|listed| listed.pod == member.name)?;
    let text = bundle.configs.get(&pod.revision.config).map_or("", |config| &config.text);
    let setting = |key: String| {
        let word = text.lines().find_map(|line| line.trim().strip_prefix(&key)?.strip_prefix(' '))?;
        match (word, word.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"))) {
            (placeholder::POD_IP, _) => pod.ip.as_deref(),
            (placeholder::HOST_IP, _) => pod.host_ip.as_deref(),
            (_, Some(name)) => values.get(name).map(String::as_str),
            (_, None) => Some(word),
        }
    };
    let endpoints = |prefix: &str| {
        let pair = setting(format!("{prefix}-address")).zip(setting(format!("{prefix}-port")));
        let join = |(host, port): (&str, &str)| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        };
        pair.map(join).into_iter().collect()
    };
    Some(PodStatus {
        pod_ip: pod.ip.clone().unwrap_or_default(),
        host_internal_ip: pod.host_ip.clone().unwrap_or_default(),
        aerospike: NodeStatus {
            cluster_name: cluster.into(),
            node_id: node_id.trim_start_matches('0').to_uppercase(),
            rack_id: node_id.split_once('a')?.0.parse().ok()?,
            build: member.node().map(|node| shorten(&node.build, 64)).unwrap_or_default(),
            access_endpoints: endpoints("access"),
            alternate_access_endpoints: endpoints("alternate-access"),
            tls_access_endpoints: endpoints("tls-access"),
            tls_alternate_access_endpoints: endpoints("tls-alternate-access"),
        },
    })
}

/// The nodes are stable and can be restarted, but the cluster is not ready.
pub(crate) fn writes_stopped(observed: &Observed) -> Option<Refusal> {
    let stopped = observed.members.iter().flat_map(|member| {
        let namespaces = member.node().into_iter().flat_map(|node| &node.namespaces);
        namespaces.filter(|(_, usage)| usage.writes_stopped).map(|(name, _)| (name, &*member.name))
    });
    let (namespace, _) = stopped.clone().next()?;
    let pods: Vec<_> = stopped.filter(|(name, _)| *name == namespace).map(|(_, pod)| pod).take(MOST_NAMED).collect();
    let message = format!(
        "namespace {} refuses writes on {}; the server's log names the limit. Delete records, add nodes, or give the \
         namespace more room",
        shorten(namespace, 64),
        pods.join(", ")
    );
    Some(Refusal::new("WritesStopped", message))
}

pub(crate) fn unguarded_cold_start(cluster: &Cluster, observed: &Observed) -> Option<Refusal> {
    cluster.racks.iter().flat_map(|rack| rack.namespaces()).find(|namespace| namespace.starts_empty() == Some(true))?;
    let is_old =
        |member: &&Member| member.report().is_some_and(|it| !it.capabilities.contains(&Capability::GuardedColdStart));
    let message = format!(
        "the agent of {} is too old to keep cold-start-empty from erasing the last copies; `kubectl holdfast restart` \
         replaces it, and that one restart keeps the volume's records, deleted ones too",
        observed.members.iter().find(is_old)?.name
    );
    Some(Refusal::new("ColdStartUnguarded", message))
}

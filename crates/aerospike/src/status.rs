//! From a reconcile's outcome to the status of an `AerospikeCluster`.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::{self as protocol, Bundle, placeholder};
use holdfast_reconciler::status::{Outcome, Summary, condition};
use holdfast_reconciler::{Issue, Member, Observed, Reason, selector_text};
use holdfast_runtime::shorten;

use crate::api::status::{ClusterStatus, NodeStatus, PodStatus};
use crate::api::{AerospikeCluster, is_paused};
use crate::conf::{Section, placeholder_name};
use crate::names::selector;

const PHASES: [&str; 3] = ["InProgress", "Completed", "Error"];
const MOST_NAMED: usize = 5;

/// Without a `bundle`, as when it cannot be read or written, the pods keep the endpoints that they had.
pub fn summarize(object: &AerospikeCluster, bundle: Option<&Bundle>, outcome: &Outcome) -> ClusterStatus {
    let previous = object.status.clone().unwrap_or_default();
    let generation = object.metadata.generation;
    let name = object.metadata.name.as_deref().unwrap_or_default();
    let members = || outcome.groups.iter().flat_map(|observed| &observed.members);

    let mut outcome = outcome.clone();
    outcome.issues.unfinished = outcome.groups.iter().find_map(writes_stopped);
    let mut summary = previous.summary.next(generation, &outcome);
    if is_paused(object) {
        let paused = summary.conditions.iter_mut().filter(|found| found.reason == Reason::Paused.as_str());
        paused.for_each(|found| found.message = "no step is taken until spec.paused is cleared".into());
    }
    let configs = bundle.iter().flat_map(|bundle| &bundle.configs);
    let configs = configs.map(|(revision, config)| (revision.as_str(), Section::parse(&config.text))).collect();
    let pod = |member: &Member| match bundle {
        Some(bundle) => pod_status(name, member, bundle, &configs),
        None => member.pod.as_ref().and(previous.pods.get(&member.name)).cloned(),
    };
    ClusterStatus {
        phase: phase(&summary, outcome.paused.then_some(&previous.phase)).into(),
        observed_generation: generation,
        size: members().count() as u32,
        selector: selector_text(&selector(name)),
        migrating_partitions: members()
            .filter_map(Member::node)
            .fold(0, |sum, node| node.migrating.saturating_add(sum)),
        pods: members().filter_map(|member| Some((member.name.clone(), pod(member)?))).collect(),
        summary,
    }
}

/// A paused cluster stays in the phase in which it was paused.
fn phase(summary: &Summary, paused_in: Option<&str>) -> &'static str {
    let holds = |kind| summary.holds(kind).is_some();
    match paused_in {
        _ if holds(condition::STALLED) => "Error",
        Some(phase) => known_phase(phase),
        None if holds(condition::READY) && !holds(condition::RECONCILING) => "Completed",
        None => "InProgress",
    }
}

pub fn known_phase(phase: &str) -> &'static str {
    PHASES.into_iter().find(|known| *known == phase).unwrap_or("InProgress")
}

fn pod_status(cluster: &str, member: &Member, bundle: &Bundle, configs: &BTreeMap<&str, Section>) -> Option<PodStatus> {
    let pod = member.pod.as_ref()?;
    let protocol::Member { node_id, values, .. } = bundle.members.iter().find(|listed| listed.pod == member.name)?;
    let service = configs.get(&*pod.revision.config).and_then(|conf| conf.child("network")?.child("service"));
    let fill = |word: &str| -> Vec<String> {
        if let Some(network) = placeholder::network_name(word) {
            let addresses = member.node().and_then(|node| node.networks.get(network));
            return addresses.into_iter().flatten().map(ToString::to_string).collect();
        }
        Vec::from_iter(match (word, placeholder_name(word)) {
            (placeholder::POD_IP, _) => pod.ip.clone(),
            (placeholder::HOST_IP, _) => pod.host_ip.clone(),
            (_, Some(name)) => values.get(name).cloned(),
            (_, None) => Some(word.into()),
        })
    };
    let settings = |key: String| -> Vec<String> {
        let lines = service.into_iter().flat_map(|service| &service.lines).filter(|line| line.key == key);
        lines.flat_map(|line| fill(&line.value)).collect()
    };
    let endpoints = |prefix: &str| {
        let Some(port) = settings(format!("{prefix}-port")).pop() else { return Vec::new() };
        let join =
            |host: String| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        settings(format!("{prefix}-address")).into_iter().map(join).collect()
    };
    Some(PodStatus {
        pod_ip: pod.ip.clone().unwrap_or_default(),
        host_internal_ip: pod.host_ip.clone().unwrap_or_default(),
        aerospike: NodeStatus {
            cluster_name: cluster.into(),
            node_id: node_id.trim_start_matches('0').to_uppercase(),
            rack_id: crate::node_id::rack(node_id)?,
            build: member.node().map(|node| shorten(&node.build, 64)).unwrap_or_default(),
            access_endpoints: endpoints("access"),
            alternate_access_endpoints: endpoints("alternate-access"),
            tls_access_endpoints: endpoints("tls-access"),
            tls_alternate_access_endpoints: endpoints("tls-alternate-access"),
        },
    })
}

/// The nodes are stable and can be restarted, but the cluster is not ready.
pub fn writes_stopped(observed: &Observed) -> Option<Issue> {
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
    Some(Issue::new(Reason::WritesStopped, message))
}

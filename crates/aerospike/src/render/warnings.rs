//! What is amiss with a cluster without holding it up.

use holdfast_protocol::Capability;
use holdfast_reconciler::{Issue, Member, Observed, Reason};

use crate::validate::Cluster;

pub fn unguarded_cold_start(cluster: &Cluster, observed: &Observed) -> Option<Issue> {
    cluster.racks.iter().flat_map(|rack| rack.namespaces()).find(|namespace| namespace.starts_empty() == Some(true))?;
    let is_old =
        |member: &&Member| member.report().is_some_and(|it| !it.capabilities.contains(&Capability::GuardedColdStart));
    let message = format!(
        "the agent of {} is too old to keep cold-start-empty from erasing the last copies; `kubectl holdfast restart` \
         replaces it, and that one restart keeps the volume's records, deleted ones too",
        observed.members.iter().find(is_old)?.name
    );
    Some(Issue::new(Reason::ColdStartUnguarded, message))
}

/// A version that Holdfast does not know is worth a warning until a node has proved it.
pub fn untried_version(cluster: &Cluster, observed: &Observed) -> Option<Issue> {
    let version = Some(cluster.image.version_text());
    let runs_it =
        |member: &Member| member.node().is_some() && member.pod.as_ref().is_some_and(|it| it.data_format == version);
    let caution = cluster.image.caution().filter(|_| !observed.members.iter().any(runs_it));
    caution.map(|message| Issue::new(Reason::UnknownVersion, message))
}

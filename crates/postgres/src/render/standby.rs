//! Standby clusters: what their members are told, and what the status says of them.

use holdfast_protocol::source::Source;
use holdfast_protocol::standby::{Standby, reason};
use holdfast_protocol::{Capability, Report, Role};
use holdfast_reconciler::{Attempt, Children, Desired, Inputs, Issue, Observed, Reason, catch};

use super::source;
use crate::api::RemoteReplicaStatus;
use crate::validate::StandbyCluster;

const FIELD: &str = "spec.remoteReplica.sourceRef";
/// No watch follows an AppBinding.
const REREAD: std::time::Duration = std::time::Duration::from_secs(30);
const PROBLEMS: [(&str, Reason); 6] = [
    (reason::BEHIND, Reason::SourceBehind),
    (reason::CONNECTION_FAILED, Reason::SourceConnectionFailed),
    (reason::DIVERGED, Reason::SourceDiverged),
    (reason::IDENTIFIER_MISMATCH, Reason::SourceIdentifierMismatch),
    (reason::PROMOTION_BLOCKED, Reason::PromotionBlocked),
    (reason::VERSION_MISMATCH, Reason::SourceVersionMismatch),
];

/// The source that the manifest names. One that is in use outlasts its AppBinding, which may go with a deleted source.
pub fn read_source(
    wanted: &StandbyCluster,
    in_use: Option<&Source>,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<Option<Source>> {
    let Some(name) = &wanted.source else { return Ok(None) };
    desired.requeue_after(REREAD);
    let read = match (catch(source::read(inputs, FIELD, name))?, in_use) {
        (Err(issue), Some(in_use)) if issue.temporary && in_use.name == *name => {
            desired.issues.warnings.push(issue);
            Ok(in_use.clone())
        }
        (Ok(source), _) if source.servers.is_empty() && !wanted.names_backups => {
            let message = format!(
                "{FIELD}: AppBinding {name} has no address; give it spec.clientConfig.url or service, or name the \
                 source's backups in the annotation holdfast.dev/restore-from"
            );
            Err(Issue::new(Reason::InvalidSource, message))
        }
        (read, _) => read,
    };
    Ok(desired.check(read))
}

/// For the next bundle of an accepted manifest, which names `source`.
pub fn next(
    wanted: &StandbyCluster,
    source: Option<Source>,
    previous: Option<&Standby>,
    children: &Children,
    now_seconds: u64,
) -> Option<Standby> {
    let reports: Vec<&Report> = children.pods.iter().filter(|pod| pod.running).flat_map(|pod| &pod.report).collect();
    // A member on a lost node may never report again.
    let epoch = reports.iter().map(|report| report.epoch).max();
    let current = || reports.iter().filter(|report| Some(report.epoch) == epoch);
    let reported = current().filter_map(|report| Some(report.standby.as_ref()?.serial)).max();
    let known = previous.map(|previous| previous.serial).max(reported);
    let standby = match (source, previous) {
        (Some(source), Some(previous)) if !previous.promote => Standby { source: Some(source), ..previous.clone() },
        // An agent that knows nothing of this would go on writing, or take over from a leader and begin to.
        (Some(_), None) if reports.iter().any(|it| !it.capabilities.contains(&Capability::StandbyCluster)) => {
            return None;
        }
        (Some(source), _) => {
            let serial = known.map_or(0, |known| known + 1).max(now_seconds);
            Standby { serial, source: Some(source), ..Standby::default() }
        }
        (None, _) => {
            let is_promoted = reported.is_none() && current().any(|report| report.role == Role::Primary);
            // The bundle outlives a deleted database.
            let is_blank = children.pods.is_empty() && children.claims.is_empty();
            let serial = known.filter(|_| !is_promoted && !is_blank)?;
            Standby { serial, promote: true, ..previous.cloned().unwrap_or_default() }
        }
    };
    let accepts_loss = wanted.consent == Some(standby.consent());
    Some(Standby { accepts_loss, final_position: wanted.final_position, ..standby })
}

/// Adds what keeps it from following, or from being promoted, to the issues.
pub fn assess(standby: &Standby, observed: &Observed, desired: &mut Desired) -> RemoteReplicaStatus {
    // It archives nothing, so a base backup would never get its WAL.
    desired.postpone_backups = true;
    let leader = observed.primary().and_then(|primary| primary.report());
    let reports = leader.into_iter().chain(observed.members.iter().filter_map(|member| member.report()));
    let problems = reports.flat_map(|it| it.standby.iter().flat_map(|standby| &standby.problem).chain(&it.problem));
    let mut issues = problems.filter_map(|problem| {
        let (_, reason) = PROBLEMS.iter().find(|(name, _)| *name == problem.reason)?;
        Some(Issue::new(*reason, holdfast_runtime::shorten(&problem.message, 1024)))
    });
    match (issues.next(), leader) {
        (Some(issue), _) => {
            // It explains whatever the rollout waits for. A refusal comes first, as it holds back the remedy.
            desired.issues.emergency = Some(issue.clone()).filter(|_| !desired.is_refused());
            desired.issues.unfinished = Some(issue);
        }
        (None, None) => {}
        (None, _) if standby.promote => {
            desired.issues.unfinished = Some(Issue::waiting(Reason::Promoting, "checking that the source has stopped"));
        }
        (None, Some(leader)) if leader.standby.is_none() => {
            desired.issues.unfinished = Some(Issue::waiting(Reason::Demoting, "the primary still accepts writes"));
        }
        (None, Some(_)) => {}
    }
    RemoteReplicaStatus {
        source: standby.source.as_ref().map(|source| source.name.clone()).unwrap_or_default(),
        following: leader.and_then(|leader| leader.standby.as_ref()).is_some_and(|standby| standby.is_following),
    }
}

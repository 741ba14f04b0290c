//! The status of a `MongoDB`.

use holdfast_mongodb::replica_set::{self, Phase};
use holdfast_mongodb::sharded_cluster;
use holdfast_ops_manager::project::Synced;
use holdfast_ops_manager::project::backup::Mode;
use holdfast_protocol::Problem;
use holdfast_reconciler::Reason;
use holdfast_reconciler::backups::NO_COPY;
use holdfast_reconciler::status::Outcome;
use holdfast_reconciler::status::condition::BACKED_UP;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::{BackupJob, MongoDb, MongoDbStatus, RestoredTo};
use crate::model::Deployment;

#[derive(Default)]
pub struct Facts {
    pub parts: Parts,
    pub synced: Option<Synced>,
}

#[derive(Default)]
pub enum Parts {
    #[default]
    None,
    ReplicaSet(Box<replica_set::Facts>),
    Sharded(Box<sharded_cluster::Facts>),
}

impl Parts {
    /// `host:port` of the routers, and of the servers that hold data.
    pub fn hosts(&self) -> (Vec<String>, Vec<String>) {
        let Self::Sharded(cluster) = self else {
            return (Vec::new(), self.lead().map(|set| set.hosts.clone()).unwrap_or_default());
        };
        let servers = [&cluster.config_servers].into_iter().chain(cluster.shards.values());
        (cluster.routers.hosts.clone(), servers.flat_map(|set| set.hosts.clone()).collect())
    }

    /// Of the replica set that holds the users.
    pub fn lead(&self) -> Option<&replica_set::Facts> {
        match self {
            Self::None => None,
            Self::ReplicaSet(set) => Some(set),
            Self::Sharded(cluster) => Some(&cluster.config_servers),
        }
    }
}

pub fn next(
    object: &MongoDb,
    model: Option<&Deployment>,
    Facts { parts: facts, synced }: &Facts,
    outcome: &Outcome,
) -> MongoDbStatus {
    let mut status = object.status.clone().unwrap_or_default();
    let outcome = &with_project(&mut status, model, synced.as_ref(), outcome.clone());
    status.observed_generation = object.metadata.generation;
    status.summary = status.summary.next(status.observed_generation, outcome);
    (status.phase, status.message) = Phase::of(&status.summary);
    if let Some(model) = model.filter(|_| status.phase == Phase::Running && !outcome.paused) {
        status.version = model.lead().version.to_string();
    }
    if let Some(series) = facts.lead().and_then(|lead| lead.feature_version) {
        status.feature_compatibility_version = series.to_string();
    }
    let size = |part: &replica_set::Facts| part.members.iter().map(|(_, members)| members).sum();
    match facts {
        Parts::ReplicaSet(set) if !set.hosts.is_empty() => {
            status.mongo_uri = format!("mongodb://{}/?replicaSet={}", set.hosts.join(","), object.name_any());
        }
        Parts::Sharded(cluster) if !cluster.routers.hosts.is_empty() => {
            status.mongo_uri = format!("mongodb://{}/", cluster.routers.hosts.join(","));
            status.shard_count = Some(cluster.shards.len() as u32);
            status.mongods_per_shard_count = cluster.shards.values().next().map(size);
            status.mongos_count = Some(size(&cluster.routers));
            status.config_server_count = Some(size(&cluster.config_servers));
            status.restored_to = cluster.restored_to.map(restored_to).or(status.restored_to);
        }
        _ => {}
    }
    status
}

/// Until Ops Manager answers, what the status said of it stands.
fn with_project(
    status: &mut MongoDbStatus,
    model: Option<&Deployment>,
    synced: Option<&Synced>,
    mut outcome: Outcome,
) -> Outcome {
    if model.is_some_and(|model| model.project.is_none()) {
        (status.project_id, status.link, status.backup) = Default::default();
        return outcome;
    }
    if let Some(Synced { registration, backup, issue }) = synced {
        outcome.issues.warnings.extend(issue.clone());
        if !registration.project_id.is_empty() {
            status.project_id.clone_from(&registration.project_id);
            status.link = format!("{}/v2/{}", registration.url, registration.project_id);
        }
        status.backup =
            backup.as_ref().map(|job| BackupJob { status_name: job.status.clone() }).or(status.backup.take());
    }
    let earlier = status.summary.condition(BACKED_UP).map(|condition| match condition.status.as_str() {
        "True" => Ok(condition.message.clone()),
        _ => Err(Problem::new(&condition.reason, &condition.message)),
    });
    let Some(model) = model else { return Outcome { other_backups: earlier, ..outcome } };
    if model.project.iter().flat_map(|project| &project.backup).any(|backup| backup.mode == Mode::Enabled) {
        let waiting = || Err(Problem::new(NO_COPY, "waiting for Ops Manager to report a snapshot"));
        outcome.other_backups = Some(match synced {
            Some(Synced { issue: Some(issue), .. }) if issue.reason != Reason::WaitingForOpsManager => {
                Err(Problem::new(issue.reason.as_str(), &issue.message))
            }
            Some(Synced { backup: Some(job), .. }) if job.has_snapshot => Ok("Ops Manager reports a snapshot".into()),
            Some(_) => waiting(),
            None => earlier.unwrap_or_else(waiting),
        });
    }
    outcome
}

fn restored_to(position: u64) -> RestoredTo {
    let (seconds, increment) = ((position >> 32) as u32, position as u32);
    let time = Timestamp::from_second(seconds.into()).unwrap_or_default();
    RestoredTo { time: time.to_string(), cluster_time: format!("{seconds}.{increment}") }
}

//! From what a pass found to the status of the three parts.

use holdfast_members::Refusal;
use holdfast_members::status::Summary;
use holdfast_runtime::Result;

use super::Pass;
use super::round::{NEEDS, NO_STORES};
use crate::ops_manager::model::{Installation, Role};
use crate::ops_manager::status::*;
use crate::ops_manager::validate::is_unsupported;
use crate::replica_set::{FAILED, Kept, RUNNING};

#[derive(Default)]
pub struct Parts {
    /// The manifest is refused, so neither part was looked at.
    pub refused: Option<Refusal>,
    pub application: Part,
    pub backup: Part,
}

#[derive(Default)]
pub struct Part {
    obstacle: Option<Refusal>,
    /// Ops Manager has yet to answer.
    pub is_unknown: bool,
    pub warnings: Vec<Refusal>,
    /// The pods that are ready, in each cluster that was looked at.
    pub ready: Vec<(Option<String>, u32)>,
    pub not_ready: Vec<NotReady>,
    pub claims: Vec<ClaimStatus>,
}

pub fn waiting_for_application() -> Refusal {
    Refusal::waiting("WaitingForApplication", "waiting for Ops Manager to be Running")
}

impl Parts {
    pub fn of(&mut self, role: Role) -> &mut Part {
        match role {
            Role::Application => &mut self.application,
            Role::Daemon => &mut self.backup,
        }
    }

    /// The application goes no further, and so neither does backup.
    pub fn hold_up(&mut self, refusal: Refusal) {
        self.application.hold_up(refusal);
        self.backup.hold_up(waiting_for_application());
    }
}

impl Part {
    /// The first obstacle stands, unless it is a mere wait.
    pub fn hold_up(&mut self, refusal: Refusal) {
        if self.obstacle.as_ref().is_none_or(|first| first.temporary && !refusal.temporary) {
            self.obstacle = Some(refusal);
        }
    }

    fn status(&self, version: String) -> PartStatus {
        PartStatus {
            phase: Phase::behind(self.obstacle.as_ref()),
            message: self.obstacle.as_ref().map(ToString::to_string).unwrap_or_default(),
            version,
            resources_not_ready: self.not_ready.clone(),
            pvc: self.claims.clone(),
            warnings: self.warnings.iter().map(ToString::to_string).collect(),
            ..PartStatus::default()
        }
    }

    fn clusters(&self) -> Vec<ClusterReplicas> {
        let named = self.ready.iter().filter_map(|(cluster, replicas)| Some((cluster.clone()?, *replicas)));
        named.map(|(cluster_name, replicas)| ClusterReplicas { cluster_name, replicas }).collect()
    }

    /// Until Ops Manager answers, what the status says of this generation stands, so a new operator writes nothing.
    fn recall(&mut self, previous: &PartStatus, generation: Option<i64>) {
        if !self.is_unknown || self.obstacle.is_some() {
            return;
        }
        let is_same = previous.observed_generation == generation;
        self.obstacle = match previous.phase {
            Phase::Running if is_same => None,
            Phase::Pending if is_same && previous.message.starts_with(NEEDS) => {
                Some(Refusal::waiting(NO_STORES, &previous.message))
            }
            _ => Some(Refusal::waiting("WaitingForOpsManager", "Ops Manager has yet to be checked")),
        };
    }
}

impl Pass<'_> {
    pub(super) async fn report(&mut self, accepted: Option<&Installation>, kept: &Kept) -> Result<()> {
        let Some(observed) = self.turn.outcome.observed.take() else { return Ok(()) };
        let (previous, now) = (self.turn.object.status.clone().unwrap_or_default(), self.turn.now);
        let (generation, spec) = (self.turn.object.metadata.generation, self.turn.object.spec.to_value());
        let Parts { refused, mut application, mut backup } = std::mem::take(&mut self.parts);
        let is_backup_off = spec["backup"]["enabled"] == false;
        if let Some(refusal) = &refused {
            application.hold_up(refusal.clone());
            backup.hold_up(refusal.clone());
        }
        application.recall(&previous.ops_manager.part, generation);
        backup.recall(&previous.backup.part, generation);
        if is_backup_off {
            backup.warnings.extend(backup.obstacle.take().filter(|it| it.reason == "OpsManagerRefused"));
        }

        let outcome = &mut self.turn.outcome;
        let database_warnings = outcome.warnings.iter().map(ToString::to_string).collect();
        let (notice, lack): (Vec<_>, Vec<_>) = backup.obstacle.iter().cloned().partition(|it| it.reason == NO_STORES);
        for warning in application.warnings.iter().chain(&backup.warnings).chain(&notice) {
            if outcome.warnings.iter().all(|known| known.message != warning.message) {
                outcome.warnings.push(warning.clone());
            }
        }
        let obstacles = outcome.unfinished.take().into_iter().chain(application.obstacle.clone()).chain(lack);
        outcome.unfinished = obstacles.min_by_key(|obstacle| obstacle.temporary);
        let summary = previous.summary.next(generation, outcome, &observed, now);

        let version = accepted.map(|accepted| accepted.version.to_string()).unwrap_or_default();
        let mut application_part = application.status(version.clone());
        if refused.is_some() && is_unsupported(&spec) {
            application_part.phase = Phase::Unsupported;
        }
        let mut backup_part = backup.status(version);
        if is_backup_off {
            backup_part.phase = Phase::Disabled;
        }
        let reached = accepted.filter(|_| !outcome.paused).map(|accepted| accepted.database.version.to_string());
        let version = reached.unwrap_or(previous.application_database.part.version.clone());
        let database = database_status(kept, &summary, version, database_warnings);
        let key = &self.turn.key;
        let url =
            accepted.map(|it| it.url.clone().unwrap_or(it.inner_url(key.name(), key.namespace(), &it.cluster_domain)));
        let mut status = OpsManagerStatus {
            ops_manager: ApplicationStatus {
                part: application_part.after(&previous.ops_manager.part, generation, now),
                url: url.unwrap_or(previous.ops_manager.url),
                ..previous.ops_manager
            },
            application_database: DatabaseStatus {
                part: database.part.after(&previous.application_database.part, generation, now),
                ..database
            },
            backup: BackupStatus { part: backup_part.after(&previous.backup.part, generation, now), ..previous.backup },
            observed_generation: generation,
            summary,
        };
        // The counts stand while the pods are not looked at.
        if !application.ready.is_empty() {
            status.ops_manager.replicas = application.ready.iter().map(|(_, ready)| ready).sum();
            status.ops_manager.cluster_status_list = application.clusters();
            status.backup.cluster_status_list = backup.clusters();
        }
        let phase = crate::replica_set::phase(&status.summary).0;
        self.turn.report(status, |status| &status.summary, phase).await
    }
}

fn database_status(kept: &Kept, summary: &Summary, version: String, warnings: Vec<String>) -> DatabaseStatus {
    let phase = match kept.phase {
        RUNNING => Phase::Running,
        FAILED => Phase::Failed,
        _ => Phase::Pending,
    };
    let unready = summary.members.iter().filter(|member| !member.ready).map(|member| NotReady {
        kind: "Pod".into(),
        name: member.name.clone(),
        message: member.message.clone().unwrap_or("it is not ready".into()),
        errors: Vec::new(),
    });
    let clusters = kept.members.iter().filter_map(|(cluster, members)| Some((cluster.clone()?, *members)));
    let (message, resources_not_ready) = (kept.message.clone(), unready.collect());
    DatabaseStatus {
        part: PartStatus { phase, message, version, resources_not_ready, warnings, ..PartStatus::default() },
        members: kept.members.iter().map(|(_, members)| members).sum(),
        feature_compatibility_version: kept.feature_version.map(|series| series.to_string()).unwrap_or_default(),
        cluster_status_list: clusters.map(|(cluster_name, members)| ClusterMembers { cluster_name, members }).collect(),
        survives_loss_of: kept.survives_loss_of.clone(),
    }
}

//! The bootstrap member of a set with backups asks the bucket before it bootstraps, and restores what it finds there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use holdfast_protocol::Problem;
use holdfast_protocol::backup::{Backups, reason};
use holdfast_protocol::mongodb::ENGINE;
use holdfast_protocol::mongodb::sharding::ClusterRole;
use mongodb::bson::doc;
use tokio::sync::watch;

use super::restore::{self, Choice};
use super::sharded;
use crate::backup::restore::{Pause, choose, is_cancelled};
use crate::clock;
use crate::mongodb::job::Job;
use crate::mongodb::session::{Session, integer};
use crate::mongodb::tasks::Inputs;
use crate::mongodb::version::Version;
use crate::mongodb::{Environment, Mounted};

const ASK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Restorer {
    stage: Stage,
    /// What the stage was reached with.
    asked: Option<Backups>,
    /// It stands during the next attempt too.
    failure: Option<String>,
    pause: Pause,
    due: Duration,
}

#[derive(Default)]
enum Stage {
    #[default]
    Undecided,
    Asking(Job<Result<Option<Choice>>>),
    /// The server has to stop first.
    Chosen(Box<Choice>),
    Building(Job<Result<()>>, watch::Receiver<String>, Instant),
    /// The member has data, or the bucket has none.
    Clear,
}

impl Restorer {
    /// Takes the results of its jobs, and starts afresh on settings that may give other results.
    pub fn follow(&mut self, backups: &Option<Backups>) {
        // New credentials are no reason to lose hours of work.
        let is_kept = self.needs_volume() && self.asked.as_ref().is_some_and(|it| !is_cancelled(it, backups.as_ref()));
        if self.asked != *backups && !is_kept {
            *self = Self { asked: backups.clone(), ..Self::default() };
        }
        self.stage = match std::mem::take(&mut self.stage) {
            Stage::Asking(job) => match job.outcome() {
                Ok(Ok(Some(restoration))) => Stage::Chosen(Box::new(restoration)),
                Ok(Ok(None)) => self.succeed(),
                Ok(Err(error)) => self.fail(&error),
                Err(job) => Stage::Asking(job),
            },
            Stage::Building(job, progress, began) => match job.outcome() {
                Ok(Ok(())) => self.succeed(),
                Ok(Err(error)) => {
                    self.pause = self.asked.as_ref().map(|it| Pause::after_failure(it, began)).unwrap_or_default();
                    self.fail(&error)
                }
                Err(job) => Stage::Building(job, progress, began),
            },
            stage => stage,
        };
    }

    fn succeed(&mut self) -> Stage {
        self.failure = None;
        Stage::Clear
    }

    fn fail(&mut self, error: &anyhow::Error) -> Stage {
        let failure = Some(format!("{error:#}"));
        if self.failure != failure {
            tracing::error!("cannot restore: {error:#}");
        }
        (self.failure, self.due) = (failure, clock::now() + ASK_AGAIN);
        Stage::Undecided
    }

    /// Says whether the member may bootstrap the set with what it has.
    pub fn ensure(&mut self, inputs: &Inputs) -> bool {
        let Mounted { bundle, config, .. } = &**inputs.mounted;
        // What its path holds may be of a shard that has left the cluster.
        let is_new_shard = config.cluster_role == Some(ClusterRole::Shard)
            && bundle.sharding.as_ref().is_none_or(|sharding| sharding.restore_until.is_none());
        let is_due = inputs.is_to_initiate() && !inputs.was_restored && !is_new_shard;
        let Some(backups) = self.asked.as_ref().filter(|_| is_due) else {
            self.abandon();
            return true;
        };
        if matches!(self.stage, Stage::Undecided) && clock::now() >= self.due && !self.pause.holds(Some(backups)) {
            self.stage = Stage::Asking(Job::start(ask(
                inputs.session.clone(),
                inputs.version,
                config.cluster_role,
                backups.clone(),
            )));
        }
        matches!(self.stage, Stage::Clear)
    }

    pub fn abandon(&mut self) {
        (self.stage, self.failure) = (Stage::Undecided, None);
    }

    /// No other server may run meanwhile.
    pub fn needs_volume(&self) -> bool {
        matches!(self.stage, Stage::Chosen(_) | Stage::Building(..))
    }

    /// Once the server has stopped.
    pub fn build(&mut self, env: &Environment, mounted: &Arc<Mounted>) {
        self.stage = match std::mem::take(&mut self.stage) {
            Stage::Chosen(from) => {
                let (env, mounted, (tell, progress)) = (env.clone(), mounted.clone(), watch::channel(String::new()));
                let tell = move |sentence| drop(tell.send_replace(sentence));
                let job = Job::start(async move { restore::build(&env, &mounted, &from, tell).await });
                Stage::Building(job, progress, Instant::now())
            }
            stage => stage,
        };
    }

    pub fn activity(&self) -> Option<Problem> {
        let message = match &self.stage {
            Stage::Building(_, progress, _) if !progress.borrow().is_empty() => progress.borrow().clone(),
            Stage::Building(..) | Stage::Chosen(_) => "it has found a backup".into(),
            Stage::Asking(_) if self.failure.is_none() => {
                return Some(Problem::new("Founding", "it looks for backups to restore"));
            }
            _ => return None,
        };
        Some(Problem::new(reason::RESTORING, message))
    }

    pub fn problem(&self) -> Option<Problem> {
        self.failure.as_ref().map(|failure| Problem::new(reason::RESTORE_FAILED, failure))
    }
}

async fn ask(
    session: Session,
    version: Version,
    role: Option<ClusterRole>,
    backups: Backups,
) -> Result<Option<Choice>> {
    // Someone may have put a server's files on the volume. Without a configuration, it lists no databases.
    let status = session.ask(doc! { "serverStatus": 1 }).await?;
    let collections = status.get_document("catalogStats").ok().and_then(|stats| integer(stats, "collections"));
    if collections.is_some_and(|collections| collections > 0) {
        return Ok(None);
    }
    let Some(from) = choose(ENGINE, &backups).await? else { return Ok(None) };
    let choice = match role {
        Some(ClusterRole::ConfigServer) => {
            let (from, cut) = sharded::choose_cut(&backups, from).await?;
            Choice { from, cut: Some(cut) }
        }
        _ => Choice { from, cut: None },
    };
    restore::check_series(&choice.from.plan.copy.extent.server, version)?;
    collections.context("this server cannot show that it is empty; use the latest release of its series")?;
    Ok(Some(choice))
}

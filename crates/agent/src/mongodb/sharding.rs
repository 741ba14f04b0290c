//! On the config servers' primary: keeps the cluster's shards and its balancer equal to the bundle.
//!
//! It reads the metadata from its own server, so that it needs no router to report, and changes it through a router.

mod changes;
mod metadata;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdfast_plan::sharded_cluster::{self as plan, Change, Cluster, Goal};
use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::TlsMode;
use holdfast_protocol::mongodb::sharding::{Balancer, ClusterReport, Remains, Sharding, Stage, set_of};
use tokio::sync::watch;

use self::changes::Admin;
use super::job::Job;
use super::session::{Failure, Session};
use super::tasks::Inputs;
use super::{Environment, Mounted, server, users};
use crate::{child, clock};

const AT_REST: Duration = Duration::from_secs(30);
const BUSY: Duration = Duration::from_millis(500);
/// Each change of the counts is a write to the API server.
const DRAINING: Duration = Duration::from_secs(3);
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// IllegalOperation, InvalidOptions, InvalidNamespace, CommandNotSupported and NotImplemented.
const UNSUPPORTED: [i64; 5] = [20, 72, 73, 115, 238];

/// It stops when this is dropped, as at the end of the primary's term.
pub struct ClusterKeeper {
    mounted: watch::Sender<Arc<Mounted>>,
    report: watch::Receiver<Option<ClusterReport>>,
    _job: Job<()>,
}

impl ClusterKeeper {
    pub fn start(env: &Environment, inputs: &Inputs) -> Self {
        let (mounted, mounts) = watch::channel(inputs.mounted.clone());
        let (reports, report) = watch::channel(None);
        let keeper = Keeper {
            own: inputs.session.clone(),
            ca: env.ca_file(),
            reports,
            key: Sensitive::default(),
            routers: None,
            moving: None,
            move_refusal: None,
            unmovable: BTreeSet::new(),
        };
        Self { mounted, report, _job: Job::start(keeper.run(mounts)) }
    }

    /// For a bundle that is known to be the latest.
    pub fn follow(&self, mounted: &Arc<Mounted>) {
        if self.mounted.borrow().bundle.digest != mounted.bundle.digest {
            self.mounted.send_replace(mounted.clone());
        }
    }

    pub fn report(&self) -> Option<ClusterReport> {
        self.report.borrow().clone()
    }
}

struct Keeper {
    own: Session,
    ca: PathBuf,
    reports: watch::Sender<Option<ClusterReport>>,
    /// The password that it last gave its user on the routers.
    key: Sensitive,
    routers: Option<Session>,
    /// Apart from the loop, so that a revert does not wait for it.
    moving: Option<Job<(Change, Result<(), Failure>)>>,
    /// With its time.
    move_refusal: Option<(String, Duration)>,
    /// Collections that the server does not move by themselves. They go with their database.
    unmovable: BTreeSet<String>,
}

impl Keeper {
    async fn run(mut self, mut mounts: watch::Receiver<Arc<Mounted>>) {
        let mut last_failure = None;
        loop {
            let mounted = mounts.borrow_and_update().clone();
            let outcome = self.step(&mounted).await;
            if let Some(failure) = outcome.as_ref().err().filter(|failure| last_failure.as_ref() != Some(*failure)) {
                tracing::info!("trying again to look after the shards after: {failure}");
            }
            last_failure = outcome.as_ref().err().cloned();
            let pause = outcome.unwrap_or(BUSY);
            // A client watches every router for as long as it lives.
            if tokio::time::timeout(pause, mounts.changed()).await.is_ok() || pause == AT_REST {
                self.routers = None;
            }
        }
    }

    /// Returns how long the next look can wait.
    async fn step(&mut self, mounted: &Mounted) -> Result<Duration, Failure> {
        let Some(sharding) = &mounted.bundle.sharding else { return Ok(AT_REST) };
        let key = server::router_key(&mounted.bundle);
        users::put_router_user(&self.own, &key, self.key == key).await?;
        self.key = key;
        let routers = match &self.routers {
            Some(routers) => routers.clone(),
            None => self.routers.insert(self.connect(mounted, sharding)?).clone(),
        };
        let admin = Admin { own: self.own.clone(), routers };
        self.collect_move();
        let cluster = metadata::read(&admin, &self.unmovable).await?;
        let balancer = match cluster.balancer {
            plan::Balancer { is_stopped: false, .. } => Balancer::Running,
            _ if sharding.stop_balancer && (self.moving.is_some() || admin.is_balancing().await?) => Balancer::Stopping,
            plan::Balancer { is_held: true, .. } => Balancer::Held,
            _ => Balancer::Stopped,
        };
        let changes = plan::next(&cluster, &goals(sharding), sharding.stop_balancer);
        let earlier = self.reports.borrow().as_ref().and_then(|it| it.refusal.clone()).filter(|_| !changes.is_empty());
        self.reports.send_replace(Some(report(&cluster, balancer, &mounted.bundle.digest, earlier)));

        let is_due = !changes.is_empty() && self.moving.is_none() || balancer == Balancer::Stopping;
        let refusal = self.make(changes, &admin, sharding).await?;
        self.reports.send_modify(|report| report.iter_mut().for_each(|it| it.refusal.clone_from(&refusal)));
        Ok(match () {
            () if refusal.is_some() => DRAINING,
            () if is_due => BUSY,
            () if self.moving.is_some() || cluster.shards.values().any(|it| it.holdings.is_some()) => DRAINING,
            () => AT_REST,
        })
    }

    fn connect(&self, Mounted { bundle, config, .. }: &Mounted, sharding: &Sharding) -> Result<Session, Failure> {
        let uses_tls = config.tls && bundle.tls_mode > TlsMode::Allow;
        Session::to_routers(&sharding.routers, &self.key, uses_tls.then(|| self.ca.clone()))
    }

    fn collect_move(&mut self) {
        match Job::collect(&mut self.moving) {
            Some((Change::MoveCollection { collection, .. }, Err(Failure::Refused { code, message })))
                if UNSUPPORTED.contains(&code) && !self.unmovable.contains(&collection) =>
            {
                tracing::warn!("{collection} cannot move by itself: {message}");
                self.unmovable.insert(collection);
            }
            Some((change, Err(Failure::Refused { message, .. }))) => {
                self.move_refusal = Some((format!("{}: {message}", changes::describe(&change)), clock::now()));
            }
            Some((change, Err(failure))) => {
                tracing::info!("trying again {} after: {failure}", changes::describe(&change))
            }
            Some((_, Ok(()))) => self.move_refusal = None,
            None => {}
        }
    }

    /// Returns what the cluster refused.
    async fn make(&mut self, all: Vec<Change>, admin: &Admin, sharding: &Sharding) -> Result<Option<String>, Failure> {
        let (moves, others): (Vec<_>, Vec<_>) = all.into_iter().partition(Change::is_move);
        let mut refusals = Vec::new();
        for change in others {
            match admin.make(&change, sharding).await {
                Err(Failure::Refused { message, .. }) => {
                    refusals.push(format!("{}: {message}", changes::describe(&change)))
                }
                outcome => outcome?,
            }
        }
        self.move_refusal.take_if(|_| moves.is_empty());
        let may_move =
            self.moving.is_none() && self.move_refusal.iter().all(|(_, at)| clock::since(*at) > AFTER_REFUSAL);
        if let Some(change) = moves.into_iter().next().filter(|_| may_move) {
            let (admin, sharding) = (admin.clone(), sharding.clone());
            self.moving = Some(Job::start(async move {
                let outcome = admin.make(&change, &sharding).await;
                (change, outcome)
            }));
        }
        refusals.extend(self.move_refusal.iter().map(|(message, _)| message.clone()));
        Ok(child::summary(refusals))
    }
}

fn goals(sharding: &Sharding) -> Vec<(String, Goal)> {
    let goal = |stage| match stage {
        Stage::Serving => Some(Goal::Serve),
        Stage::Draining => Some(Goal::Drain),
        Stage::Removing => Some(Goal::Remove),
        Stage::Starting | Stage::Removed => None,
    };
    sharding.shards.values().filter_map(|shard| Some((set_of(&shard.address).into(), goal(shard.stage)?))).collect()
}

fn report(cluster: &Cluster, balancer: Balancer, digest: &str, refusal: Option<String>) -> ClusterReport {
    let remains = |holdings: &plan::Holdings| Remains {
        chunks: holdings.chunks,
        jumbo_chunks: holdings.jumbo_chunks,
        collections: holdings.collections.len() as u64,
        databases: holdings.databases.len() as u64,
    };
    let shards = cluster.shards.iter().map(|(set, listed)| (set.clone(), listed.holdings.as_ref().map(remains)));
    ClusterReport { bundle: digest.into(), shards: shards.collect(), balancer, refusal }
}

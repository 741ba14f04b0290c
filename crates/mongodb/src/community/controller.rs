//! The reconciler of `MongoDBCommunity`.

use holdfast_members::{Databases, Reconciler, Settings, Turn};
use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_runtime::{Key, Metrics, Next, Result, Runtime, Term};
use kube::Client;

use super::api::{Community, CommunityStatus, Phase};
use super::validate;
use crate::model::{Flavour, ReplicaSet};
use crate::replica_set::{self, Keeper, Kept};

/// Runs until the future is dropped. With a `term`, it serves one shard's databases.
pub async fn run(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(Flavour::Community.engine(), client, &settings.namespaces, metrics, term);
    let databases = Databases::<Community>::new(&runtime).with_config_maps().with_backups(|status| &status.summary);
    databases.serve(Controller { keeper: Keeper::new(&runtime, Flavour::Community, settings) }).await;
}

struct Controller {
    keeper: Keeper,
}

impl Reconciler<Community> for Controller {
    async fn reconcile<'a>(&'a self, mut turn: Turn<'a, Community>) -> Result<Next> {
        if turn.is_deleted() {
            self.keeper.delete(&mut turn).await?;
            return Ok(turn.next);
        }
        let mut findings = Findings::default();
        let wanted = validate(&turn.object, &mut findings);
        turn.outcome.ignored = findings.ignored;
        if wanted.is_none() {
            turn.refuse(Invalid(findings.errors).into());
        }
        if let Some(kept) = self.keeper.converge(&mut turn, wanted.as_ref()).await? {
            report(&mut turn, wanted.as_ref(), &kept).await?;
        }
        Ok(turn.next)
    }

    fn forget(&self, key: &Key) {
        self.keeper.sites.forget(key);
    }
}

async fn report(turn: &mut Turn<'_, Community>, wanted: Option<&ReplicaSet>, kept: &Kept) -> Result<()> {
    let Some(observed) = turn.outcome.observed.take() else { return Ok(()) };
    let (previous, generation) = (turn.object.status.clone().unwrap_or_default(), turn.object.metadata.generation);
    let summary = previous.summary.next(generation, &turn.outcome, &observed, turn.now);
    let (word, message) = replica_set::phase(&summary);
    let phase = match word {
        replica_set::RUNNING => Phase::Running,
        replica_set::FAILED => Phase::Failed,
        _ => Phase::Pending,
    };
    let members = kept.members.iter().map(|(_, members)| members).sum();
    let reached = wanted.filter(|_| phase == Phase::Running && !turn.outcome.paused);
    let uri = format!("mongodb://{}/?replicaSet={}", kept.hosts.join(","), turn.key.name());
    let status = CommunityStatus {
        phase,
        message,
        version: reached.map_or(previous.version, |wanted| wanted.version.to_string()),
        mongo_uri: if kept.hosts.is_empty() { previous.mongo_uri } else { uri },
        current_members: members,
        current_stateful_set_replicas: members,
        current_arbiters: kept.arbiters,
        current_stateful_set_arbiters_replicas: kept.arbiters,
        observed_generation: generation,
        summary,
    };
    turn.report(status, |status| &status.summary, word).await
}

//! The reconciler: it observes one database, takes one step, and says in the status what it saw.

mod converge;
mod deletion;
pub(crate) mod foreign;

use holdfast_members::backups::Sources;
use holdfast_members::foreign::MANAGED_ELSEWHERE;
use holdfast_members::{Children, Databases, Identity, Part, Reconciler, Support, Turn, Watches, observe};
use holdfast_protocol::postgres::ENGINE;
use holdfast_runtime::{Key, Metrics, Next, Result, Runtime, Term};
use kube::Client;

use crate::api::PostgresKind;
use crate::{Settings, render, status};

/// Runs the Postgres controller until the future is dropped. With a `term`, it serves one shard's databases.
pub async fn run(client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
    let runtime = Runtime::new(ENGINE, client, &settings.namespaces, metrics, term);
    let databases = Databases::<PostgresKind>::new(&runtime).with_backups(|status| &status.summary);
    databases.serve(Controller { watches: Watches::new(&runtime), support: Support::new(&runtime), settings }).await;
}

struct Controller {
    settings: Settings,
    watches: Watches,
    support: Support,
}

impl Reconciler<PostgresKind> for Controller {
    async fn reconcile<'a>(&'a self, turn: Turn<'a, PostgresKind>) -> Result<Next> {
        let identity = render::identity(&turn.object);
        let children = self.watches.children(&identity, identity.name());
        let mut pass = Pass { controller: self, turn, identity, children, auth_secret: None, sources: Sources::Any };
        pass.run().await?;
        Ok(pass.turn.next)
    }

    fn forget(&self, key: &Key) {
        self.support.forget(key);
    }
}

/// One reconcile of one database.
struct Pass<'a> {
    controller: &'a Controller,
    turn: Turn<'a, PostgresKind>,
    identity: Identity,
    children: Children,
    auth_secret: Option<String>,
    sources: Sources,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<()> {
        if self.turn.is_released() {
            return Ok(());
        }
        match foreign::obstacle(&self.turn.client(), &self.turn.object, &self.identity).await? {
            Some(refusal) if refusal.reason == MANAGED_ELSEWHERE => {
                let is_watched = foreign::finalizer(&self.turn.object).is_some();
                return self.turn.cede(refusal, is_watched).await;
            }
            Some(refusal) => self.turn.wait_for_name(refusal),
            None => {
                let result = if self.turn.is_deleted() { self.delete().await } else { self.converge().await };
                self.turn.tolerate(result)?;
            }
        }
        if self.turn.is_released() { Ok(()) } else { self.report().await }
    }

    async fn report(&mut self) -> Result<()> {
        let turn = &mut self.turn;
        let observed = turn.outcome.observed.take().unwrap_or_else(|| {
            let desired = render::desired(&turn.object, &self.identity, &self.controller.settings.images, None);
            observe(&[Part::new(desired, self.children.clone())], turn.now)
        });
        turn.keep_backups(&observed, &[], self.sources).await?;
        (turn.outcome.started, turn.outcome.size_field) = (turn.has_finalizer(), render::SIZE);
        let status = status::summarize(&turn.object, self.auth_secret.take(), &turn.outcome, &observed, turn.now);
        let phase = status::phase(&status.summary);
        turn.report(status, |status| &status.summary, phase).await
    }
}

//! PgBouncer. Its agent follows a database's election through the [`members`], and the [`supervisor`] points PgBouncer
//! at the primary, or holds its clients back while there is none.

mod console;
mod members;
mod metrics;
mod server;
mod settings;
mod supervisor;

use anyhow::Result;
use holdfast_protocol::pooler::{ENGINE, PoolerBundle};

use crate::agent::{Agent, Engine};
use crate::metrics::Cache;
use crate::mounts;
use crate::reporter::RoleLabel;

type Mounts = mounts::Mounts<PoolerBundle>;

pub const AGENT: Engine = Engine { name: ENGINE, fenced: None, hidden_variables: &[], run: || Box::pin(run()) };

async fn run() -> Result<()> {
    let mut agent = Agent::new()?;
    let Some(mounts) = agent.shutdown.or_complete(mounts::watch::<PoolerBundle>()).await else { return Ok(()) };
    let cache = Cache::default();
    let metrics = move || {
        let cache = cache.clone();
        async move { cache.get(metrics::render()).await }
    };
    agent.serve(RoleLabel::NONE, metrics).await?;
    supervisor::run(&mut agent, mounts).await?;
    agent.finish().await;
    Ok(())
}

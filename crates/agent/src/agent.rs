//! The start-up and shutdown that every engine's agent shares.
//!
//! An engine is a module with an [`Engine`], listed in `main`. Its `run` makes an [`Agent`], waits for the operator's
//! files, and supervises its server. Whatever it sends to [`Agent::status`] is served on the status port and written to
//! the pod.

use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use holdfast_protocol::LiveStatus;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::api_client::ApiClient;
use crate::pod::Pod;
use crate::processes::Processes;
use crate::reporter::{self, RoleLabel};
use crate::shutdown::Shutdown;
use crate::status_server;

const LAST_REPORT: Duration = Duration::from_millis(500);

pub struct Engine {
    /// The agent's first argument.
    pub name: &'static str,
    /// The processes that the watchdog fences. Any other server ends with the container.
    pub fenced: Option<Processes>,
    /// The container's variables that the agent and its server must not inherit.
    pub hidden_variables: &'static [&'static str],
    pub run: fn() -> LocalBoxFuture<'static, Result<()>>,
}

pub struct Agent {
    pub pod: Pod,
    pub api: ApiClient,
    pub shutdown: Shutdown,
    pub status: watch::Sender<LiveStatus>,
    reporter: Option<JoinHandle<()>>,
}

impl Agent {
    pub fn new() -> Result<Self> {
        let shutdown = Shutdown::listen()?;
        let pod = Pod::from_environment()?;
        Ok(Self { api: ApiClient::new(pod.clone()), pod, shutdown, status: watch::Sender::default(), reporter: None })
    }

    /// Opens the status port, and starts writing the report and the role label to the pod.
    pub async fn serve<F>(
        &mut self,
        label: RoleLabel,
        server_metrics: impl Fn() -> F + Clone + Send + 'static,
    ) -> Result<()>
    where
        F: Future<Output = String> + Send + 'static,
    {
        status_server::serve(self.status.subscribe(), server_metrics).await?;
        let reporter = reporter::run(self.api.clone(), self.pod.ordinal, label, self.status.subscribe());
        self.reporter = Some(tokio::spawn(reporter));
        Ok(())
    }

    /// Gives the last report a moment to reach the pod. Every clone of `status` should be gone by now.
    pub async fn finish(self) {
        drop(self.status);
        if let Some(reporter) = self.reporter {
            let _ = tokio::time::timeout(LAST_REPORT, reporter).await;
        }
    }
}

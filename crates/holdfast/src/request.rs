//! Sending a request to one agent. It travels on the pod's annotations, so it works while the operator is down.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use holdfast_protocol::layout::REQUEST_ANNOTATION;
use holdfast_protocol::{Action, Outcome, Request};
use holdfast_runtime::Deadline;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::database::Database;
use crate::member::{Member, report_of};
use crate::output::say;

const POLL: Duration = Duration::from_millis(200);
const CONFLICT_RETRIES: u32 = 10;
/// A kubelet can miss a change of annotations that closely follows another, until its next sync a minute later.
/// Changing this one makes it look again.
const POKE_ANNOTATION: &str = "holdfast.dev/request-poke";
const FIRST_POKE: Duration = Duration::from_secs(2);

/// Has the member's agent carry out `action`, printing its progress. Returns its last message.
pub async fn send(database: &Database, member: &Member, action: Action, timeout: Duration) -> Result<String> {
    let channel = RequestChannel { pods: database.pods(member.cluster.as_deref()).await?, member };
    let id = format!("plugin-{:x}-{:x}", jiff::Timestamp::now().as_microsecond(), std::process::id());
    let request = Request { id, action };
    channel.post(&request).await.with_context(|| format!("cannot send the request to {}", member.name))?;
    let unfinished = |what: &str| {
        anyhow!(
            "{what}; if {} has begun it will go on: see `kubectl holdfast status {}`",
            member.name,
            database.argument()
        )
    };
    let outcome = tokio::select! {
        outcome = channel.answer(&request) => outcome,
        () = tokio::time::sleep(timeout) => Err(unfinished(&format!("not done after {timeout:?}"))),
        _ = tokio::signal::ctrl_c() => Err(unfinished("interrupted")),
    };
    // A request left behind could be carried out much later, when nobody expects it.
    if let Err(error) = channel.withdraw(&request).await {
        let context = member.cluster.as_ref().map(|cluster| format!(" --context {cluster}")).unwrap_or_default();
        let remedy = format!("kubectl{context} annotate pod {} {REQUEST_ANNOTATION}-", member.name);
        eprintln!("warning: the request is still on the pod ({error}); remove it with `{remedy}`");
    }
    outcome
}

struct RequestChannel<'a> {
    pods: Api<Pod>,
    member: &'a Member,
}

impl RequestChannel<'_> {
    /// The member's pod, unless it has been replaced.
    async fn pod(&self) -> holdfast_runtime::Result<Option<Pod>> {
        let pod = self.pods.get_opt(&self.member.name).deadline().await?;
        Ok(pod.filter(|pod| pod.uid().as_ref() == Some(&self.member.uid)))
    }

    /// Sets or removes the request. Like `annotate`, it returns false if the pod has changed since it was read.
    async fn write(&self, pod: &Pod, request: Option<&Request>) -> Result<bool> {
        let annotations =
            json!({REQUEST_ANNOTATION: request.map(serde_json::to_string).transpose()?, POKE_ANNOTATION: null});
        self.annotate(pod, annotations).await
    }

    async fn annotate(&self, pod: &Pod, annotations: Value) -> Result<bool> {
        let patch = json!({"metadata": {"resourceVersion": pod.resource_version(), "annotations": annotations}});
        match self.pods.patch(&self.member.name, &PatchParams::default(), &Patch::Merge(patch)).deadline().await {
            Err(error) if error.is_conflict() => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    async fn post(&self, request: &Request) -> Result<()> {
        for _ in 0..CONFLICT_RETRIES {
            let pod = self.pod().await?.context("its pod has just been replaced; try again")?;
            if let Some((earlier, answer)) = request_of(&pod).zip(report_of(&pod).answer)
                && (answer.id == earlier.id && answer.outcome == Outcome::Running)
            {
                bail!("it is still working on the request {}; wait for that to end", earlier.id);
            }
            if self.write(&pod, Some(request)).await? {
                return Ok(());
            }
        }
        bail!("its pod keeps changing; try again")
    }

    async fn answer(&self, request: &Request) -> Result<String> {
        let name = &self.member.name;
        let mut shown = String::new();
        let posted = Instant::now();
        let mut poke_after = FIRST_POKE;
        loop {
            tokio::time::sleep(POLL).await;
            let pod = match self.pod().await {
                Ok(pod) => pod.with_context(|| format!("the pod {name} was deleted before it answered"))?,
                Err(error) if error.is_lasting() => return Err(error.into()),
                Err(_) => continue,
            };
            match report_of(&pod).answer.filter(|answer| answer.id == request.id) {
                Some(answer) if answer.outcome == Outcome::Done => return Ok(answer.message),
                Some(answer) if answer.outcome == Outcome::Failed => bail!("{name}: {}", answer.message),
                _ if request_of(&pod).as_ref() != Some(request) => bail!("another request to {name} replaced this one"),
                Some(answer) if answer.message != shown => {
                    say(format!("{name}: {}", answer.message));
                    shown = answer.message;
                }
                None if posted.elapsed() > poke_after => {
                    let poke = json!({POKE_ANNOTATION: poke_after.as_secs().to_string()});
                    // A conflict is retried at the next poll. After an error, the kubelet's own sync still delivers.
                    if self.annotate(&pod, poke).await.unwrap_or(true) {
                        poke_after *= 2;
                    }
                }
                _ => {}
            }
        }
    }

    async fn withdraw(&self, request: &Request) -> Result<()> {
        for _ in 0..CONFLICT_RETRIES {
            let Some(pod) = self.pod().await?.filter(|pod| request_of(pod).as_ref() == Some(request)) else {
                return Ok(());
            };
            if self.write(&pod, None).await? {
                return Ok(());
            }
        }
        bail!("the pod keeps changing")
    }
}

fn request_of(pod: &Pod) -> Option<Request> {
    serde_json::from_str(pod.annotations().get(REQUEST_ANNOTATION)?).ok()
}

//! One-off commands.

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::Action;
use holdfast_protocol::mongodb::Bundle;

use super::job::Job;
use super::tasks::Inputs;
use super::view::State;
use super::{configuration, switchover};
use crate::request;

pub enum RequestWork {
    /// Ends with what to tell the user.
    Job(Job<Result<String>>),
    /// It needs the server stopped, so the member does it itself.
    Rebuild,
}

/// `inputs` is absent if the server fails to start, or does not answer. An error is a refusal.
pub fn begin(action: &Action, inputs: Option<&Inputs>) -> Result<RequestWork> {
    let Some(inputs) = inputs else {
        ensure!(*action == Action::Rebuild, "this member's server is not running");
        return Ok(RequestWork::Rebuild);
    };
    let Inputs { view, pod, .. } = *inputs;
    let (session, mounted, set) = (inputs.session.clone(), inputs.mounted.clone(), inputs.set.clone());
    let bundle = &inputs.mounted.bundle;
    let job = match action {
        Action::Switchover { to } => {
            ensure!(view.state == State::Primary, "{pod} is not the primary");
            let host = to.map(|number| host_of(bundle, number)).transpose()?;
            let successor =
                set.successors().into_iter().find(|seat| host.as_ref().is_none_or(|host| *host == seat.host));
            let successor = successor.with_context(|| match &host {
                Some(host) => format!("{} is not an electable secondary that has caught up", pod_of(bundle, host)),
                None => "no electable secondary has caught up".into(),
            })?;
            let current = view.configuration.clone();
            Job::start(async move {
                let host = switchover::switch_over(&session, &current, &set, &successor).await?;
                let primary = pod_of(&mounted.bundle, &host);
                ensure!(
                    host == successor.host,
                    "{primary} was elected instead, as the chosen member did not take over"
                );
                Ok(format!("{primary} is the primary"))
            })
        }
        Action::Promote if view.state == State::Unconfigured => Job::start(async move {
            let initiated = configuration::initiate(&session, &mounted.bundle, &mounted.config).await;
            initiated.context("a new replica set needs every member running and empty")?;
            let host = switchover::elect(&session).await?;
            Ok(format!("{} is the primary of a new, empty replica set", pod_of(&mounted.bundle, &host)))
        }),
        Action::Promote => bail!(
            "{pod} belongs to a replica set, which elects its own primary; use `kubectl holdfast switchover`, or \
             `kubectl holdfast recover` if a majority is lost"
        ),
        Action::Recover { survivors } => {
            let survivors = survivors.iter().map(|number| host_of(bundle, *number)).collect::<Result<Vec<_>>>()?;
            let view = view.clone();
            Job::start(async move {
                let host = switchover::recover(&session, &view, &set, &survivors).await?;
                Ok(format!("{} is the primary", pod_of(&mounted.bundle, &host)))
            })
        }
        Action::Rebuild => {
            ensure!(view.state != State::Primary, "{pod} is the primary; switch over first");
            // A server outside the configuration hears from nobody, and the plugin has looked for a primary.
            let cannot_tell = matches!(view.state, State::Unconfigured | State::Removed);
            ensure!(cannot_tell || view.primary().is_some(), "{pod} reaches no primary to copy from");
            return Ok(RequestWork::Rebuild);
        }
        Action::RestartServer { .. } | Action::Unknown => bail!(request::UNSUPPORTED),
    };
    Ok(RequestWork::Job(job))
}

fn host_of(bundle: &Bundle, number: u32) -> Result<String> {
    let member = bundle.members.iter().find(|member| member.number == number);
    member.map(|member| member.host.clone()).with_context(|| format!("there is no member {number}"))
}

fn pod_of<'a>(bundle: &'a Bundle, host: &'a str) -> &'a str {
    bundle.members.iter().find(|member| member.host == host).map_or(host, |member| &member.pod)
}

//! A `MongoDB` that names an Ops Manager project. Whatever goes wrong there, the database runs.

use holdfast_mongodb::model::{KeyRef, Login, MONITOR_USER, User};
use holdfast_mongodb::validate::X509;
use holdfast_ops_manager::project::automation::host_name;
use holdfast_ops_manager::project::backup::Backup;
use holdfast_ops_manager::project::{self, Access, Processes, Project, Synced};
use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::Name;
use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::{Attempt, Desired, Inputs, Issue, Reason, catch};

use crate::model::Deployment;
use crate::status::Parts;

const PASSWORD_KEY: &str = "password";

#[derive(Clone, Debug)]
pub struct ProjectSpec {
    /// The one that names the ConfigMap.
    pub field: String,
    pub config_map: String,
    pub credentials: String,
    pub backup: Option<Backup>,
}

/// The user of MongoDB's agent.
pub fn user_name() -> Name {
    Name { db: "admin".into(), name: MONITOR_USER.into() }
}

fn password_secret(inputs: &Inputs) -> String {
    inputs.identity.suffixed("agent-password")
}

/// Gives the servers MongoDB's agent, and that its user.
pub fn complete(model: &mut Deployment, inputs: &Inputs) -> Attempt<()> {
    let Some(spec) = model.project.clone() else { return Ok(()) };
    let project = catch(Project::read(inputs, &inputs.identity))?;
    let monitor = Project::monitor(inputs, &inputs.identity, project.as_ref().map_or("", Project::version), true);
    for part in model.templates_mut().into_iter().filter(|part| !part.kind.is_routers()) {
        part.monitor = Some(monitor.clone());
    }
    let lead = model.templates_mut().swap_remove(0);
    if !lead.config.open {
        let password = KeyRef { field: spec.field, name: password_secret(inputs), key: PASSWORD_KEY.into() };
        let login =
            Login { password, generated: true, scram_secret: inputs.identity.suffixed("agent-scram-credentials") };
        let roles = ["clusterMonitor", "backup"].map(|role| Name { db: "admin".into(), name: role.into() }).into();
        lead.users.push(User { name: user_name(), roles, login: Some(login), connection: None });
    }
    Ok(())
}

/// A new database gives Ops Manager one chance to answer, as its version decides the image of MongoDB's agent.
pub fn is_awaited(spec: &ProjectSpec, inputs: &Inputs, desired: &mut Desired) -> Attempt<bool> {
    if inputs.dry_run || !inputs.own_cluster()?.sets.is_empty() {
        return Ok(false);
    }
    let first = |desired: &mut Desired| {
        let project = Project::read(inputs, &inputs.identity)?;
        if !project.registration.project_id.is_empty() {
            return Ok(false);
        }
        let access = Access::read(inputs, &spec.field, &spec.config_map, &spec.credentials)?;
        let mut own = Desired::default();
        let synced = project.render(inputs, access, Processes::default(), None, &mut own)?;
        let waits = synced.is_none_or(|synced| !synced.registration.project_id.is_empty());
        if waits {
            (desired.records, desired.tasks, desired.next) = (own.records, own.tasks, own.next);
        }
        Ok(waits)
    };
    let waits = catch(first(desired))? == Ok(true);
    if waits {
        desired.issues.refuse(Issue::waiting(Reason::WaitingForOpsManager, "asking Ops Manager for its version"));
    }
    Ok(waits)
}

/// Absent while a conversation with Ops Manager is under way for the first time since a change.
pub fn render(
    model: &Deployment,
    spec: &ProjectSpec,
    parts: &Parts,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<Option<Synced>> {
    let sync = |desired: &mut Desired| {
        let project = Project::read(inputs, &inputs.identity)?;
        let access = Access::read(inputs, &spec.field, &spec.config_map, &spec.credentials)?;
        let mut backup = spec.backup.clone();
        for kmip in backup.iter_mut().flat_map(|backup| &mut backup.kmip) {
            kmip.password = password(inputs, &format!("{}-password", kmip.secret))?;
        }
        let Some(processes) = processes(model, parts, inputs)? else { return Ok(None) };
        Ok(project.render(inputs, access, processes, backup, desired)?.cloned())
    };
    Ok(catch(sync(desired))?.unwrap_or_else(|issue| Some(Synced { issue: Some(issue), ..Synced::default() })))
}

fn password(inputs: &Inputs, secret: &str) -> Attempt<Option<Sensitive>> {
    Ok(inputs.secret(secret)?.and_then(|found| str::from_utf8(value_of(found, PASSWORD_KEY)?).ok()).map(Sensitive::new))
}

/// Absent until the agent's password has been stored.
fn processes(model: &Deployment, parts: &Parts, inputs: &Inputs) -> Attempt<Option<Processes>> {
    let (routers, servers) = parts.hosts();
    let mut processes = Processes {
        agents: servers.iter().map(|host| host_name(host).into()).collect(),
        hosts: [routers, servers].concat(),
        tls: parts.lead().is_some_and(|lead| lead.ca.is_some()),
        login: None,
    };
    let config = &model.lead().config;
    if config.open {
        return Ok(Some(processes));
    }
    let Some(mechanism) = config.mechanisms.iter().rfind(|mechanism| *mechanism != X509).cloned() else {
        let message = "spec.security.authentication.modes: MongoDB's agent could not log in; add SCRAM";
        return Err(Issue::new(Reason::DatabaseUnusable, message).into());
    };
    let password = password(inputs, &password_secret(inputs))?;
    processes.login = password.map(|password| project::Login { username: MONITOR_USER.into(), password, mechanism });
    Ok(processes.login.is_some().then_some(processes))
}

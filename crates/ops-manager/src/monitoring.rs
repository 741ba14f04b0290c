//! The Application Database in a project of its own Ops Manager, for its charts there.
//!
//! Its pods need MongoDB's agent for that, so it is done only where the operator has been given that agent's image.

use holdfast_mongodb::model::Monitor;
use holdfast_reconciler::{Attempt, Desired, Inputs, catch};

use crate::api_key::ApiKey;
use crate::application_database::USER;
use crate::context::Context;
use crate::model::Installation;
use crate::project::{Access, Login, Processes, Project, automation};
use crate::rest::Endpoint;

pub fn monitor(inputs: &Inputs, model: &Installation) -> Option<Monitor> {
    let is_on = inputs.images.mongodb_agent.is_some() && !model.database.spans_clusters();
    is_on.then(|| Project::monitor(inputs, &inputs.identity, &model.version.to_string(), false))
}

/// Whatever goes wrong is a warning, and holds up nothing.
pub fn render(context: Context, endpoint: &Endpoint, key: &ApiKey, desired: &mut Desired) -> Attempt<()> {
    let Context { inputs, model, database, .. } = context;
    let Some(password) = database.password.clone().filter(|_| model.database.monitor.is_some()) else { return Ok(()) };
    let name = model.database.name.clone();
    let access = Access { endpoint: endpoint.clone(), key: key.clone(), name, organization: String::new() };
    let processes = Processes {
        hosts: database.hosts.clone(),
        agents: database.hosts.iter().map(|host| automation::host_name(host).into()).collect(),
        login: Some(Login { username: USER.into(), password, mechanism: "SCRAM-SHA-256".into() }),
        tls: database.ca.is_some(),
    };
    let synced =
        Project::read(inputs, &inputs.identity).and_then(|it| it.render(inputs, access, processes, None, desired));
    let issue = catch(synced)?.map_or_else(Some, |synced| synced?.issue.clone());
    desired.issues.warnings.extend(issue);
    Ok(())
}

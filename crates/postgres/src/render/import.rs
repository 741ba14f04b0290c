//! An import by dump and restore: what the agents need for it, and whether it has happened.

use std::time::Duration;

use holdfast_protocol::import::Import;
use holdfast_reconciler::{Attempt, Children, Desired, Inputs, Issue, Observed, Reason};

use super::source;
use crate::validate::import::{FROM, ImportRequest, field};
use crate::validate::{Database, Storage};

/// AppBindings are not watched.
const POLL: Duration = Duration::from_secs(30);

/// Absent once the volumes hold data, so that the source can go, and its password leaves the bundle.
///
/// `previous` is the last bundle's. It stays while the manifest or the source is refused, or the members would start
/// empty.
pub fn pending(
    database: Option<&Database>,
    previous: Option<&Import>,
    children: &Children,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<Option<Import>> {
    let Some(database) = database else { return Ok(previous.cloned()) };
    let keeps_data = matches!(database.storage, Storage::Durable { .. }) && children.data_formats().next().is_some();
    let Some(request) = database.import.as_ref().filter(|_| !keeps_data) else { return Ok(None) };
    desired.requeue_after(POLL);
    Ok(desired.accept(read(request, inputs))?.or_else(|| previous.cloned()))
}

fn read(ImportRequest { binding, databases, jobs }: &ImportRequest, inputs: &Inputs) -> Attempt<Import> {
    let source = source::read(inputs, &field(FROM), binding)?;
    if source.servers.is_empty() {
        let message = format!("{}: AppBinding {binding} has no address; set spec.clientConfig.url", field(FROM));
        return Err(Issue::new(Reason::InvalidSource, message).into());
    }
    Ok(Import { source, databases: databases.clone(), jobs: *jobs })
}

/// A database that has other data must not pass for an imported one.
pub fn skipped(database: &Database, observed: &Observed) -> Option<Issue> {
    let message = format!(
        "{}: nothing was imported, as the database had data already or its agent is too old; remove the annotation, or \
         delete the database and its PVCs and create it again",
        field(FROM)
    );
    let is_skipped = database.import.is_some() && observed.primary_report().is_some_and(|report| !report.imported);
    is_skipped.then(|| Issue::new(Reason::NotImported, message))
}

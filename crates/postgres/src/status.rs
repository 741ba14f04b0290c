//! From a reconcile's outcome to the status.

#[cfg(test)]
mod tests;

use holdfast_reconciler::status::{Outcome, Summary, condition};

use crate::api::{Postgres, PostgresStatus, SecretName};

/// The phase follows from the conditions as it does in KubeDB.
pub fn phase(summary: &Summary) -> &'static str {
    let holds = |kind| summary.holds(kind).is_some();
    match () {
        () if holds(condition::HALTED) => "Halted",
        () if !holds(condition::PROVISIONED) => "Provisioning",
        () if !holds(condition::ACCEPTING_CONNECTION) => "NotReady",
        () if !holds(condition::READY) => "Critical",
        () => "Ready",
    }
}

pub(crate) fn summarize(postgres: &Postgres, auth_secret: Option<String>, outcome: &Outcome) -> PostgresStatus {
    let (previous, generation) = (postgres.status.clone().unwrap_or_default(), postgres.metadata.generation);
    let summary = previous.summary.next(generation, outcome);
    PostgresStatus {
        phase: Some(phase(&summary).into()),
        observed_generation: generation,
        auth_secret: auth_secret.map(|name| SecretName { name }).or(previous.auth_secret),
        summary,
        ..previous
    }
}

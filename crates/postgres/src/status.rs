//! The status of a `Postgres`. It holds nothing that changes at rest.

#[cfg(test)]
mod tests;

use holdfast_members::Observed;
use holdfast_members::status::{Outcome, Summary, condition};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Postgres;

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PostgresStatus {
    /// A one-word summary of the conditions: `Provisioning`, `Ready`, `Critical`, `NotReady` or `Halted`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The Secret that holds the superuser's credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth_secret: Option<SecretName>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecretName {
    /// The Secret's name.
    pub name: String,
}

/// The phase follows from the conditions as it does in KubeDB.
pub(crate) fn phase(summary: &Summary) -> &'static str {
    let holds = |kind| summary.holds(kind).is_some();
    match () {
        () if holds(condition::HALTED) => "Halted",
        () if !holds(condition::PROVISIONED) => "Provisioning",
        () if !holds(condition::ACCEPTING_CONNECTION) => "NotReady",
        () if !holds(condition::READY) => "Critical",
        () => "Ready",
    }
}

pub(crate) fn summarize(
    postgres: &Postgres,
    auth_secret: Option<String>,
    outcome: &Outcome,
    observed: &Observed,
    now: Timestamp,
) -> PostgresStatus {
    let (previous, generation) = (postgres.status.clone().unwrap_or_default(), postgres.metadata.generation);
    let summary = previous.summary.next(generation, outcome, observed, now);
    PostgresStatus {
        phase: Some(phase(&summary).into()),
        observed_generation: generation,
        auth_secret: auth_secret.map(|name| SecretName { name }).or(previous.auth_secret),
        summary,
    }
}

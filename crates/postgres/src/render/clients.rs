//! What the bundle has for the poolers, databases and roles that name this database.

use holdfast_protocol::access::{self, Endpoint, SECRET_SUFFIX};
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::pooler::{Admission, LOGIN_PREFIX, Login, PoolerBundle};
use holdfast_protocol::postgres::Config;
use holdfast_protocol::{Bundle, Capability};
use holdfast_reconciler::secrets::{random_text, value_of};
use holdfast_reconciler::{Attached, Attachment, Attempt, Desired, Inputs};
use holdfast_runtime::digest;

use super::services::{endpoint, primary};
use crate::api::Postgres;
use crate::validate::{Database, listed};

/// On a Postgres: the other namespaces whose poolers may reach it.
pub const CONSENT_ANNOTATION: &str = "holdfast.dev/pooler-namespaces";

const POOLERS: Attachment = Attachment {
    is_served: false,
    group: "kubedb.com",
    version: "v1",
    kind: "PgBouncer",
    name: "/spec/database/databaseRef/name",
    namespace: Some("/spec/database/databaseRef/namespace"),
};
const DATABASES: Attachment = Attachment {
    is_served: false,
    group: "holdfast.dev",
    version: "v1alpha1",
    kind: "PostgresDatabase",
    name: "/spec/postgres",
    namespace: None,
};
const ROLES: Attachment = Attachment { kind: "PostgresRole", ..DATABASES };
pub const ATTACHMENTS: &[Attachment] = &[POOLERS, DATABASES, ROLES];

/// Completes a bundle that has its predecessor's parts for them. Returns the names of the poolers.
pub fn provide(
    object: &Postgres,
    database: Option<&Database>,
    bundle: &mut Bundle<Config>,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<Vec<String>> {
    let poolers = inputs.attached(POOLERS)?;
    // Consent is withdrawn even by a manifest that is refused.
    if let Some(Admission { logins, .. }) = &mut bundle.poolers {
        let admitted = listed(object, CONSENT_ANNOTATION);
        logins.retain(|namespace, _| namespace == inputs.identity.key.namespace() || admitted.contains(namespace));
    }
    if let Some(database) = database {
        bundle.poolers = admission(database, !poolers.is_empty(), bundle.poolers.take(), inputs);
        bundle.access = access(database, poolers, bundle, inputs)?;
    }
    let has_rules = bundle.configs.values().any(|config| !config.hba_rules.is_empty());
    let features = [
        (bundle.poolers.is_some(), Capability::Poolers, "poolers"),
        (bundle.access.is_some(), Capability::Access, "PostgresDatabases and PostgresRoles"),
        (has_rules, Capability::HbaRules, "user_hba.conf"),
    ];
    desired
        .issues
        .features
        .extend(features.into_iter().filter(|(is_wanted, ..)| *is_wanted).map(|(_, it, words)| (it, words)));
    Ok(poolers.iter().map(|pooler| pooler.name.clone()).collect())
}

/// The own namespace's login stays once it is made, as a cache that shows no pooler does not prove that none runs.
fn admission(
    database: &Database,
    has_poolers: bool,
    previous: Option<Admission>,
    inputs: &Inputs,
) -> Option<Admission> {
    let own = inputs.identity.key.namespace();
    let Admission { key, mut logins } = match previous {
        None if !has_poolers && database.pooler_namespaces.is_empty() => return None,
        previous => previous.unwrap_or_else(|| Admission { key: random_text(43), ..Admission::default() }),
    };
    for namespace in database.pooler_namespaces.iter().map(String::as_str).chain(has_poolers.then_some(own)) {
        let login = || Login { username: format!("{LOGIN_PREFIX}{}", digest(&namespace)), password: random_text(43) };
        logins.entry(namespace.into()).or_insert_with(login);
    }
    Some(Admission { key, logins })
}

fn access(
    database: &Database,
    poolers: &[Attached],
    bundle: &Bundle<Config>,
    inputs: &Inputs,
) -> Attempt<Option<access::Settings>> {
    let identity = &inputs.identity;
    let is_declared = !inputs.attached(DATABASES)?.is_empty() || !inputs.attached(ROLES)?.is_empty();
    // The last deletions may still have to be carried out.
    if !is_declared && (bundle.access.is_none() || inputs.secret(&identity.suffixed(SECRET_SUFFIX))?.is_none()) {
        return Ok(None);
    }
    let direct = endpoint(&primary(identity, database), bundle.tls.as_ref());
    let last = bundle.access.as_ref().and_then(|access| access.preferred.clone());
    let mut pooled = Vec::new();
    for pooler in poolers.iter().filter(|pooler| !pooler.is_halted) {
        pooled.extend(endpoint_of(pooler, inputs)?.map(|endpoint| (endpoint, pooler.is_ready)));
    }
    // Applications that read their Secret once must not be sent past a pooler that is about to start, nor be moved on.
    let in_use = pooled.iter().find(|(it, _)| last.as_ref().is_some_and(|last| last.host == it.host));
    let preferred = match in_use.or(pooled.iter().find(|(_, is_ready)| *is_ready)) {
        Some((pooled, _)) => Some(pooled.clone()),
        None if last.is_none() && poolers.iter().any(|pooler| pooler.is_pending) => None,
        None => Some(direct.clone()),
    };
    Ok(Some(access::Settings { allowed_extensions: database.allowed_extensions.clone(), direct, preferred }))
}

fn endpoint_of(pooler: &Attached, inputs: &Inputs) -> Attempt<Option<Endpoint>> {
    let secret = inputs.secret(&format!("{}-bundle", pooler.name))?;
    let bundle = secret.and_then(|secret| serde_json::from_slice::<PoolerBundle>(value_of(secret, BUNDLE_KEY)?).ok());
    Ok(bundle.filter(|bundle| bundle.database.name == inputs.identity.name()).map(|bundle| bundle.endpoint))
}

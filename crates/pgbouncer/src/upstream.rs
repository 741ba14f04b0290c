//! What a pooler needs of its database. The database's own reconcile puts that in its bundle, if it consents.

use holdfast_postgres::kubedb::CONSENT_ANNOTATION;
use holdfast_protocol::Bundle;
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::pooler::Upstream;
use holdfast_protocol::postgres::{ClientAuth, Config};
use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::{Attempt, Inputs, Issue, Reason};
use holdfast_runtime::Key;

const FIELD: &str = "spec.database.databaseRef";

/// With whether the database requires TLS.
pub fn read(database: &Key, inputs: &Inputs) -> Attempt<(Upstream, bool)> {
    let own = inputs.identity.key.namespace();
    let secret = inputs.secret_at(database.sibling(&format!("{}-bundle", database.name())))?;
    let bundle = secret.and_then(|secret| serde_json::from_slice::<Bundle<Config>>(value_of(secret, BUNDLE_KEY)?).ok());
    let admitted = bundle.as_ref().and_then(|bundle| {
        let admission = bundle.poolers.as_ref()?;
        Some((bundle, admission.key.clone(), admission.logins.get(own)?.clone()))
    });
    let Some((bundle, key, login)) = admitted else {
        // The same words whether or not it exists, which is not this namespace's to know.
        let issue = match database.namespace() == own {
            true => Issue::waiting(
                Reason::DatabaseMissing,
                format!("{FIELD}: waiting for Holdfast to run a Postgres {}", database.name()),
            ),
            false => Issue::new(
                Reason::ReferenceRefused,
                format!(
                    "{FIELD}: no Postgres {database} admits this namespace; add {own} to its annotation {CONSENT_ANNOTATION}"
                ),
            ),
        };
        return Err(issue.into());
    };
    let unusable =
        |cause: &str| Err(Issue::new(Reason::DatabaseUnusable, format!("{FIELD}: {database} {cause}")).into());
    if bundle.configs.values().all(|config| config.client_auth == ClientAuth::Cert) {
        return unusable(
            "takes only certificates, and a pooler has none of its clients'; set its clientAuthMode to scram",
        );
    } else if bundle.source().is_some() && bundle.standby.as_ref().is_some_and(|standby| !standby.promote) {
        return unusable(
            "is a standby cluster, which cannot make the pooler's login; connect directly until it is promoted",
        );
    }
    let upstream = Upstream {
        namespace: database.namespace().into(),
        name: database.name().into(),
        peer_service: bundle.peer_service.clone(),
        replicas: bundle.replicas,
        key,
        login,
    };
    Ok((upstream, bundle.configs.values().any(|config| config.tls)))
}

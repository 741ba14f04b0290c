//! The AppBinding, by which KubeDB's neighbours find the database.

use holdfast_protocol::TlsFiles;
use holdfast_protocol::access::Endpoint;
use holdfast_reconciler::{Attempt, DependentKind, Dependents, Desired, Identity, Inputs, ObjectRef, catch};
use holdfast_runtime::object::Kind;
use k8s_openapi::ByteString;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::services::{endpoint, primary};
use crate::api::{GROUP, PostgresKind, SslMode};
use crate::validate::Database;

const KIND: DependentKind = DependentKind::AppBinding;

/// The database does not need it, so a cluster that lacks the kind gets none, and somebody else's of that name stays.
pub fn publish_app_binding(
    database: &Database,
    tls: Option<&TlsFiles>,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<()> {
    let identity = &inputs.identity;
    if inputs.dry_run || !inputs.is_installed(KIND)? {
        return Ok(());
    }
    let is_ours = inputs.own_cluster()?.dependents.iter().any(|(kind, name)| *kind == KIND && name == identity.name());
    // A new database saves the read: its first apply fails if the name is taken, and the retry then looks.
    if !is_ours && inputs.has_finalizer {
        let object = ObjectRef { cluster: None, resource: KIND.resource(), key: identity.key.clone() };
        let found = catch(inputs.metadata(object))?;
        if !found.is_ok_and(|found| found.is_none_or(|found| identity.made(found))) {
            return Ok(());
        }
    }
    desired.objects.push(Dependents::one(KIND, app_binding(identity, database, tls)));
    Ok(())
}

/// A Secret is given by its name alone, as KubeDB's older CRDs take nothing else.
fn app_binding(identity: &Identity, database: &Database, tls: Option<&TlsFiles>) -> Value {
    let (name, api_version) = (identity.name(), KIND.resource().api_version);
    let Endpoint { port, ca, .. } = endpoint(&primary(identity, database), tls.filter(|_| database.tls.is_some()));
    let default_mode = if database.requires_tls() { SslMode::VerifyFull } else { SslMode::Prefer };
    let mode = json!(database.ssl_mode.unwrap_or(default_mode));
    let client = database.tls.as_ref().filter(|tls| tls.required).map(|tls| json!({"name": tls.client.secret_name}));
    let stash = database.catalog_entry.as_ref().and_then(|entry| entry.stash.as_ref());
    json!({
        "apiVersion": api_version, "kind": "AppBinding",
        "metadata": ObjectMeta { labels: Some(identity.labels_with(&Default::default())), ..identity.owned(name) },
        "spec": {
            "type": format!("{GROUP}/postgres"),
            "appRef": {"apiGroup": GROUP, "kind": PostgresKind::KIND, "namespace": identity.key.namespace(), "name": name},
            "version": format!("{}.{}", database.version.major, database.version.minor),
            "clientConfig": {
                "service": {
                    "scheme": "postgresql", "name": name, "port": port, "path": "/",
                    "query": format!("sslmode={}", mode.as_str().unwrap_or_default()),
                },
                "caBundle": ca.map(|ca| ByteString(ca.into())),
            },
            "secret": {"name": database.auth_secret.name},
            "tlsSecret": client,
            "parameters": stash.map(|stash| json!({"apiVersion": api_version, "kind": "StashAddon", "stash": stash})),
        },
    })
}

//! Reads the resources that stores and KMIP refer to. They are not watched: the next poll of Ops Manager sees a change.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_mongodb::community::api::MongoDbCommunity;
use holdfast_protocol::Sensitive;
use holdfast_reconciler::{Attempt, Inputs, Issue, ObjectRef, Reason};
use holdfast_runtime::Key;
use holdfast_runtime::syntax::is_dns_subdomain;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use crate::api::backup::ResourceRef;
use crate::context::Context;
use crate::model::StoreSpec;
use crate::project::backup::kmip_secret;
use crate::references::{secret_text, text_in};
use crate::render::files::DATABASE_CA;
use crate::stores::databases::{Account, Database};
use crate::stores::{Connection, Store};

/// On a namespace: the namespaces whose Ops Managers may log in to its databases.
const SHARE_WITH: &str = "holdfast.dev/share-databases-with";

/// One that names no database uses the Application Database, which has `default` and `default_ca`.
pub fn store(
    context: Context,
    field: &str,
    spec: &StoreSpec,
    default: &Connection,
    default_ca: Option<&str>,
) -> Attempt<Store> {
    let inputs = context.inputs;
    let connection = match spec.reference() {
        (Some(resource), user) => connection(inputs, field, resource, user, &context.model.cluster_domain)?,
        (None, _) => default.clone(),
    };
    let spec = match spec {
        StoreSpec::Database(spec) => return Ok(Store::database(&spec.name, &spec.assignment_labels, &connection)),
        StoreSpec::S3(spec) => spec,
    };
    let mut keys = None;
    if let Some(secret) = spec.s3_secret_ref.as_ref().filter(|_| !spec.irsa_enabled) {
        let text = |key| secret_text(inputs, &format!("{field}.s3SecretRef"), &secret.name, key);
        keys = Some((Sensitive::new(text("accessKey")?.trim()), Sensitive::new(text("secretKey")?.trim())));
    }
    let ca = default_ca.filter(|_| spec.custom_certificate).map(|pem| (DATABASE_CA.to_owned(), pem.to_owned()));
    let mut certificates = BTreeMap::from_iter(ca);
    for given in &spec.custom_certificate_secret_refs {
        let field = format!("{field}.customCertificateSecretRefs");
        match text_in(&field, &given.name, &given.key, inputs.secret(&given.name)?) {
            Err(_) if given.optional => {}
            pem => drop(certificates.insert(format!("{}/{}", given.name, given.key), pem?)),
        }
    }
    Ok(Store::s3(spec, &connection, keys, &certificates))
}

fn connection(
    inputs: &Inputs,
    field: &str,
    reference: &ResourceRef,
    user: Option<&str>,
    cluster_domain: &str,
) -> Attempt<Connection> {
    let (name, own) = (&reference.name, inputs.identity.key.namespace());
    let namespace = reference.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(own);
    let about = |key: &str, message: String| format!("{field}.{key}: {message}");
    if namespace != own && !shares_databases(inputs, namespace)? {
        let message = format!("the namespace {namespace} must agree; annotate it with {SHARE_WITH}={own}");
        return Err(Issue::new(Reason::ReferenceRefused, about("mongodbResourceRef.namespace", message)).into());
    }
    let user = user.filter(|user| !user.is_empty());
    let (database, account) = if let Some(found) = read(inputs, enterprise("MongoDB", "mongodb"), namespace, name)? {
        let user = read(inputs, enterprise("MongoDBUser", "mongodbusers"), namespace, user.unwrap_or_default())?;
        (Database::of_enterprise(&found, cluster_domain), user.and_then(|user| Account::of_enterprise(&user, name)))
    } else if let Some(found) = read(inputs, ApiResource::erase::<MongoDbCommunity>(&()), namespace, name)? {
        (Database::of_community(&found), user.and_then(|user| Account::of_community(&found, user)))
    } else {
        let message = format!("there is no MongoDB or MongoDBCommunity {name} in {namespace}; create it");
        return Err(Issue::waiting(Reason::DatabaseMissing, about("mongodbResourceRef", message)).into());
    };
    let database = database.map_err(|why| {
        Issue::waiting(Reason::DatabaseUnusable, about("mongodbResourceRef", format!("{name} {why}")))
    })?;
    if database.mechanism.is_none() {
        return Ok(database.connection(None));
    }
    let Some(user) = user else {
        let message = format!("is required, as {name} asks for a login; name one of its users");
        return Err(Issue::new(Reason::InvalidSpec, about("mongodbUserRef", message)).into());
    };
    let Some(account) = account else {
        let message = format!("{name} has no user {user} with a password; create it");
        return Err(Issue::waiting(Reason::UserMissing, about("mongodbUserRef", message)).into());
    };
    let password = password(inputs, &format!("{field}.mongodbUserRef"), namespace, &account)?;
    Ok(database.connection(Some((&account, &password))))
}

fn password(inputs: &Inputs, field: &str, namespace: &str, account: &Account) -> Attempt<Sensitive> {
    for (name, key) in account.passwords.iter().filter(|(name, _)| is_dns_subdomain(name)) {
        if let Some(found) = inputs.secret_at(Key::new(namespace, name))? {
            return Ok(Sensitive::new(text_in(field, name, key, Some(found))?));
        }
    }
    let (name, key) = &account.passwords[0];
    Ok(Sensitive::new(text_in(field, name, key, None)?))
}

fn shares_databases(inputs: &Inputs, namespace: &str) -> Attempt<bool> {
    let found = inputs.metadata(ObjectRef::new::<Namespace>(Key::new("", namespace)))?;
    let allowed = found.and_then(|found| found.annotations.as_ref()?.get(SHARE_WITH));
    Ok(allowed.is_some_and(|allowed| allowed.split(',').any(|it| it.trim() == inputs.identity.key.namespace())))
}

/// Absent also if the kind is not installed.
fn read(inputs: &Inputs, resource: ApiResource, namespace: &str, name: &str) -> Attempt<Option<Value>> {
    if !is_dns_subdomain(name) {
        return Ok(None);
    }
    Ok(inputs.object(ObjectRef { cluster: None, resource, key: Key::new(namespace, name) })?.map(|found| json!(found)))
}

/// The Secrets with the client certificates of this namespace's `MongoDB` resources that encrypt their backups.
pub fn kmip_clients(inputs: &Inputs) -> Attempt<BTreeSet<String>> {
    let all =
        ObjectRef { cluster: None, resource: enterprise("MongoDB", "mongodb"), key: inputs.identity.key.sibling("") };
    let secret = |database: &DynamicObject| {
        let client = database.data["spec"]["backup"]["encryption"]["kmip"].get("client")?;
        Some(kmip_secret(client["clientCertificatePrefix"].as_str().unwrap_or_default(), &database.name_any()))
    };
    Ok(inputs.list(all)?.iter().filter_map(secret).filter(|name| is_dns_subdomain(name)).collect())
}

fn enterprise(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("mongodb.com", "v1", kind), plural)
}

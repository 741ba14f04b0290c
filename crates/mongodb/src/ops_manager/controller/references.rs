//! Reads the resources that stores and KMIP refer to. They are not watched: the next round sees a change.

use std::collections::BTreeSet;

use holdfast_members::Refusal;
use holdfast_protocol::Sensitive;
use holdfast_runtime::syntax::is_dns_subdomain;
use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::inputs::text_in;
use super::{Attempt, Pass};
use crate::community::api::MongoDbCommunity;
use crate::ops_manager::api::backup::ResourceRef;
use crate::ops_manager::stores::Connection;
use crate::ops_manager::stores::databases::{Account, Database};

/// On a namespace: the namespaces whose Ops Managers may log in to its databases.
const CONSENT: &str = "holdfast.dev/share-databases-with";

fn enterprise(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("mongodb.com", "v1", kind), plural)
}

impl Pass<'_> {
    pub(super) async fn connection(
        &self,
        field: &str,
        reference: &ResourceRef,
        user: Option<&str>,
        cluster_domain: &str,
    ) -> Attempt<Connection> {
        let (name, own) = (&reference.name, self.turn.key.namespace());
        let namespace = reference.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(own);
        let about = |key: &str, message: String| format!("{field}.{key}: {message}");
        if namespace != own && !self.is_welcome_in(namespace).await? {
            let message = format!("the namespace {namespace} must agree; annotate it with {CONSENT}={own}");
            return Err(Refusal::new("ReferenceRefused", about("mongodbResourceRef.namespace", message)).into());
        }
        let user = user.filter(|user| !user.is_empty());
        let (database, account) = if let Some(found) =
            self.read(&enterprise("MongoDB", "mongodb"), namespace, name).await?
        {
            let user =
                self.read(&enterprise("MongoDBUser", "mongodbusers"), namespace, user.unwrap_or_default()).await?;
            (Database::of_enterprise(&found, cluster_domain), user.and_then(|user| Account::of_enterprise(&user, name)))
        } else if let Some(found) = self.read(&ApiResource::erase::<MongoDbCommunity>(&()), namespace, name).await? {
            (Database::of_community(&found), user.and_then(|user| Account::of_community(&found, user)))
        } else {
            let message = format!("there is no MongoDB or MongoDBCommunity {name} in {namespace}; create it");
            return Err(Refusal::waiting("DatabaseMissing", about("mongodbResourceRef", message)).into());
        };
        let database = database.map_err(|why| {
            Refusal::waiting("DatabaseUnusable", about("mongodbResourceRef", format!("{name} {why}")))
        })?;
        if database.mechanism.is_none() {
            return Ok(database.connection(None));
        }
        let Some(user) = user else {
            let message = format!("is required, as {name} asks for a login; name one of its users");
            return Err(Refusal::new("InvalidSpec", about("mongodbUserRef", message)).into());
        };
        let Some(account) = account else {
            let message = format!("{name} has no user {user} with a password; create it");
            return Err(Refusal::waiting("UserMissing", about("mongodbUserRef", message)).into());
        };
        let password = self.password(&format!("{field}.mongodbUserRef"), namespace, &account).await?;
        Ok(database.connection(Some((&account, &password))))
    }

    async fn password(&self, field: &str, namespace: &str, account: &Account) -> Attempt<Sensitive> {
        let secrets = Api::<Secret>::namespaced(self.turn.client(), namespace);
        for (name, key) in account.passwords.iter().filter(|(name, _)| is_dns_subdomain(name)) {
            let found = match namespace == self.turn.key.namespace() {
                true => self.turn.secrets.get(name).await?.as_deref().cloned(),
                false => secrets.get_opt(name).deadline().await?,
            };
            if found.is_some() {
                return Ok(Sensitive::new(text_in(field, name, key, found.as_ref())?));
            }
        }
        let (name, key) = &account.passwords[0];
        Ok(Sensitive::new(text_in(field, name, key, None)?))
    }

    async fn is_welcome_in(&self, namespace: &str) -> Result<bool> {
        let found = Api::<Namespace>::all(self.turn.client()).get_metadata_opt(namespace).deadline().await?;
        let guests = found.as_ref().and_then(|found| found.annotations().get(CONSENT));
        Ok(guests.is_some_and(|guests| guests.split(',').any(|guest| guest.trim() == self.turn.key.namespace())))
    }

    /// Absent also if the kind is not installed.
    async fn read(&self, kind: &ApiResource, namespace: &str, name: &str) -> Result<Option<Value>> {
        if !is_dns_subdomain(name) {
            return Ok(None);
        }
        match Api::<DynamicObject>::namespaced_with(self.turn.client(), namespace, kind).get(name).deadline().await {
            Err(error) if error.is_not_found() => Ok(None),
            found => Ok(Some(json!(found?))),
        }
    }

    /// The Secrets with the client certificates of this namespace's `MongoDB` resources that encrypt their backups.
    pub(super) async fn kmip_clients(&self) -> Result<BTreeSet<String>> {
        let kind = enterprise("MongoDB", "mongodb");
        let api = Api::<DynamicObject>::namespaced_with(self.turn.client(), self.turn.key.namespace(), &kind);
        let listed = match api.list(&ListParams::default()).deadline().await {
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?.items,
        };
        let secret = |database: &DynamicObject| {
            let client = database.data["spec"]["backup"]["encryption"]["kmip"].get("client")?;
            let prefix = client["clientCertificatePrefix"].as_str().filter(|prefix| !prefix.is_empty());
            Some(format!(
                "{}{}-kmip-client",
                prefix.map(|it| format!("{it}-")).unwrap_or_default(),
                database.name_any()
            ))
        };
        Ok(listed.iter().filter_map(secret).filter(|name| is_dns_subdomain(name)).collect())
    }
}

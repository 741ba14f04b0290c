//! The Secrets and ConfigMaps that the application needs, read into the files that its pods mount.

use holdfast_members::Refusal;
use holdfast_members::certificates::Material;
use holdfast_members::secrets::value_of;
use holdfast_runtime::{Error, digest};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use ring::rand::SystemRandom;

use super::{Attempt, Pass};
use crate::application_database::USER;
use crate::ops_manager::api::spec::LoggingSpec;
use crate::ops_manager::client::Endpoint;
use crate::ops_manager::history::{History, Note};
use crate::ops_manager::model::{Installation, Role, Tls};
use crate::ops_manager::render::files::Files;
use crate::ops_manager::stores::Connection;
use crate::ops_manager::stores::databases::{Account, Database};
use crate::replica_set::Kept;

pub const GEN_KEY: &str = "gen.key";
const GEN_KEY_BYTES: usize = 24;
/// Where an image that has the public authorities keeps them.
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

pub struct Gathered {
    pub files: Files,
    pub endpoint: Endpoint,
    pub database: Connection,
}

impl Pass<'_> {
    /// A key is made only for a database that `is_blank`, as no other key opens what Ops Manager has encrypted.
    pub(super) async fn gen_key(&self, is_blank: bool) -> Attempt<Vec<u8>> {
        let name = self.identity.suffixed("gen-key");
        let restore = "restore it from a backup, or from the copy in a Secret of the pods, whose name ends in -files";
        let Some(secret) = self.turn.secrets.get(&name).await? else {
            if is_blank {
                let key = ring::rand::generate::<[u8; GEN_KEY_BYTES]>(&SystemRandom::new());
                let key = key.expect("the kernel has a random number generator").expose().to_vec();
                self.put_secret(None, &name, GEN_KEY, &key).await?;
                return Ok(key);
            }
            let message = format!(
                "Secret {name} is missing, and Ops Manager cannot read its database without that {GEN_KEY}; {restore}. \
                 If Ops Manager has never used this database, create it with {GEN_KEY_BYTES} random bytes"
            );
            return Err(Refusal::new("GenKeyMissing", message).into());
        };
        let Some(key) = value_of(&secret, GEN_KEY).filter(|key| key.len() == GEN_KEY_BYTES) else {
            let message = format!("Secret {name} needs the key {GEN_KEY}, with {GEN_KEY_BYTES} bytes; {restore}");
            return Err(Refusal::new("InvalidSecret", message).into());
        };
        if self.history.value.gen_key.as_ref().is_some_and(|used| *used != digest(&key)) {
            let message = format!(
                "Secret {name} does not hold the {GEN_KEY} that this database was used with; {restore}. If the database \
                 has been moved to this key, delete ConfigMap {}",
                Note::<History>::name(&self.identity)
            );
            return Err(Refusal::new("GenKeyChanged", message).into());
        }
        Ok(key.into())
    }

    pub(super) async fn gather(&mut self, wanted: &Installation, kept: &Kept, gen_key: Vec<u8>) -> Attempt<Gathered> {
        let Some(password) = kept.password.as_ref().filter(|_| !kept.hosts.is_empty()) else {
            return Err(super::application::waiting_for_database().into());
        };
        let account = Account { name: USER.into(), database: "admin".into(), passwords: Vec::new() };
        let connection = |hosts: &[String]| {
            let (replica_set, tls) = (Some(wanted.database.name.clone()), kept.authority.is_some());
            let database = Database { hosts: hosts.into(), replica_set, tls, mechanism: Some("SCRAM-SHA-256") };
            database.connection(Some((&account, password)))
        };
        let database = connection(&kept.hosts);
        let name = self.identity.suffixed("db-connection-string");
        let found = self.turn.secrets.get(&name).await?;
        self.put_secret(found.as_deref(), &name, "connectionString", database.uri.expose().as_bytes()).await?;

        let mut files = Files {
            gen_key,
            connection_string: database.uri.expose().into(),
            login: connection(&[]).uri.expose().into(),
            database_authority: kept.authority.clone(),
            ..Files::default()
        };
        let key = &self.turn.key;
        let url = wanted.url.clone().unwrap_or(wanted.inner_url(key.name(), key.namespace(), &wanted.cluster_domain));
        let mut endpoint = Endpoint { url, authorities: String::new() };
        if let Some(tls) = &wanted.tls {
            (files.server, endpoint.authorities) =
                self.server_files(tls).await.map(|(pem, trusted)| (Some(pem), trusted))?;
        }
        if wanted.url.is_some() {
            endpoint.authorities += &tokio::fs::read_to_string(SYSTEM_AUTHORITIES).await.unwrap_or_default();
        }
        self.add_logging(&mut files, Role::Application, "spec.logging", &wanted.placements[0].application.logging)
            .await?;
        let Some(backup) = &wanted.backup else { return Ok(Gathered { files, endpoint, database }) };
        self.add_logging(&mut files, Role::Daemon, "spec.backup.logging", &backup.logging.clone().unwrap_or_default())
            .await?;
        if let Some(secret) = backup.queryable_backup_secret_ref.as_ref().filter(|secret| !secret.name.is_empty()) {
            const FIELD: &str = "spec.backup.queryableBackupSecretRef";
            files.queryable = Some(self.secret_text(FIELD, &secret.name, "queryable.pem").await?);
        }
        if let Some(server) = backup.kmip() {
            const FIELD: &str = "spec.backup.encryption.kmip";
            files.kmip_authority = Some(self.config_text(&format!("{FIELD}.server.ca"), &server.ca, "ca.pem").await?);
            // Other people's resources name these, so one that is missing holds nothing up.
            for secret in self.kmip_clients().await? {
                let read = self.secret_text(FIELD, &secret, "tls.crt").await;
                match read {
                    Ok(pem) => drop(files.kmip_clients.insert(secret, pem)),
                    Err(super::Stop::Refused(refusal)) => self.parts.backup.warnings.push(refusal),
                    Err(failure) => return Err(failure),
                }
            }
        }
        Ok(Gathered { files, endpoint, database })
    }

    /// The certificates with their key, and what the operator trusts.
    async fn server_files(&self, Tls { field, secret: name, authority }: &Tls) -> Attempt<(String, String)> {
        let found = self.turn.secrets.get(name).await?;
        let mut secret =
            found.as_deref().cloned().ok_or_else(|| missing(field, "Secret", name, "tls.crt and tls.key"))?;
        let data = secret.data.get_or_insert_default();
        let joined = data.get("server.pem").filter(|_| !data.contains_key("tls.crt")).cloned();
        data.extend(joined.iter().flat_map(|pem| ["tls.crt", "tls.key"].map(|key| (key.to_owned(), pem.clone()))));
        let Material { certificate, key, ca, .. } = Material::read(&secret).map_err(|cause| {
            Refusal::new("InvalidSecret", format!("{field}: Secret {name} cannot serve HTTPS, as {cause}; correct it"))
        })?;
        let trusted = match authority {
            Some(name) => self.config_text("spec.security.tls.ca", name, "mms-ca.crt").await? + "\n",
            None => ca.unwrap_or_default() + &certificate,
        };
        Ok((if joined.is_some() { certificate } else { certificate + key.expose() }, trusted))
    }

    async fn add_logging(&self, files: &mut Files, role: Role, field: &str, logging: &LoggingSpec) -> Attempt<()> {
        for (file, given) in [("logback.xml", &logging.logback), ("logback-access.xml", &logging.logback_access)] {
            if let Some(given) = given {
                files.logging.push((role, file, self.config_text(field, &given.name, file).await?));
            }
        }
        Ok(())
    }

    pub(super) async fn secret_text(&self, field: &str, name: &str, key: &str) -> Attempt<String> {
        Ok(text_in(field, name, key, self.turn.secrets.get(name).await?.as_deref())?)
    }

    async fn config_text(&self, field: &str, name: &str, key: &str) -> Attempt<String> {
        let found = self.turn.config_maps().get(name).await?.ok_or_else(|| missing(field, "ConfigMap", name, key))?;
        let text = found.data.as_ref().and_then(|data| data.get(key)).cloned();
        Ok(text.ok_or_else(|| {
            Refusal::new("InvalidConfigMap", format!("{field}: ConfigMap {name} lacks {key}; add it"))
        })?)
    }

    /// It has no owner, and so outlives the resource.
    pub(super) async fn put_secret(&self, found: Option<&Secret>, name: &str, key: &str, value: &[u8]) -> Attempt<()> {
        let mut secret =
            found.cloned().unwrap_or_else(|| Secret { metadata: self.identity.secret(name), ..Secret::default() });
        if value_of(&secret, key) == Some(value) {
            return Ok(());
        }
        if !self.identity.generated(&secret.metadata) {
            return Err(Error::NotOurs { kind: "Secret".into(), name: name.into() }.into());
        }
        secret.data.get_or_insert_default().insert(key.into(), ByteString(value.into()));
        Ok(self.turn.secrets.put(&secret).await?)
    }
}

pub fn text_in(field: &str, name: &str, key: &str, secret: Option<&Secret>) -> Result<String, Refusal> {
    let secret = secret.ok_or_else(|| missing(field, "Secret", name, key))?;
    let text = value_of(secret, key).and_then(|bytes| str::from_utf8(bytes).ok()).filter(|text| !text.is_empty());
    let message = || format!("{field}: Secret {name} needs the key {key}, with UTF-8 text; add it");
    text.map(String::from).ok_or_else(|| Refusal::new("InvalidSecret", message()))
}

fn missing(field: &str, kind: &str, name: &str, keys: &str) -> Refusal {
    let reason = if kind == "Secret" { "SecretMissing" } else { "ConfigMapMissing" };
    Refusal::waiting(reason, format!("{field}: {kind} {name} does not exist; create it with {keys}"))
}

//! Reads the Secrets and ConfigMaps that the application needs into the files that its pods mount.

use holdfast_reconciler::tls::Material;
use holdfast_reconciler::{Attempt, Desired, Identity, Inputs, Issue, Reason};

use crate::api::spec::LoggingSpec;
use crate::application_database::USER;
use crate::context::Context;
use crate::facts::{PartFacts, waiting_for_database};
use crate::keys;
use crate::model::{Installation, Role, Tls};
use crate::references::{config_map_text, missing_secret, secret_text, text_in};
use crate::render::files::Files;
use crate::rest::Endpoint;
use crate::store_references::kmip_clients;
use crate::stores::Connection;
use crate::stores::databases::{Account, Database};

pub struct Resolved {
    pub files: Files,
    /// How the operator reaches the application.
    pub endpoint: Endpoint,
    /// How the application reaches its database.
    pub database: Connection,
}

/// The Secrets that the application and the stores are known to need, before any is read.
pub fn secret_names(identity: &Identity, model: &Installation) -> impl Iterator<Item = String> + use<> {
    let mut names = vec![keys::gen_key_secret(identity), connection_secret(identity)];
    names.extend(model.admin_secret.clone());
    names.extend(model.tls.as_ref().map(|tls| tls.secret.clone()));
    let buckets = model.backup.iter().flat_map(|backup| backup.s3_stores.iter().chain(&backup.s3_op_log_stores));
    names.extend(buckets.filter(|it| !it.irsa_enabled).filter_map(|it| Some(it.s3_secret_ref.as_ref()?.name.clone())));
    names.into_iter()
}

pub fn connection_secret(identity: &Identity) -> String {
    identity.suffixed("db-connection-string")
}

/// Also adds the Secret with the connection string to the records.
pub fn resolve(context: Context, gen_key: Vec<u8>, backup: &mut PartFacts, desired: &mut Desired) -> Attempt<Resolved> {
    let Context { inputs, identity, model, database: facts, .. } = context;
    let password = facts.password.as_ref().filter(|_| !facts.hosts.is_empty()).ok_or_else(waiting_for_database)?;
    let account = Account { name: USER.into(), database: "admin".into(), passwords: Vec::new() };
    let connection = |hosts: &[String]| {
        let replica_set = Some(model.database.name.clone());
        Database { hosts: hosts.into(), replica_set, tls: facts.ca.is_some(), mechanism: Some("SCRAM-SHA-256") }
            .connection(Some((&account, password)))
    };
    let database = connection(&facts.hosts);
    let uri = database.uri.expose();
    keys::ensure_secret(context, &connection_secret(identity), "connectionString", uri.as_bytes(), desired)?;

    let mut files = Files {
        gen_key,
        connection_string: uri.into(),
        login: connection(&[]).uri.expose().into(),
        database_ca: facts.ca.clone(),
        ..Files::default()
    };
    let (server, cas) = model.tls.as_ref().map(|tls| server_certificate(inputs, tls)).transpose()?.unzip();
    files.server = server;
    let endpoint = Endpoint {
        url: model.api_url(&identity.key),
        cas: cas.unwrap_or_default(),
        trusts_system: model.url.is_some(),
    };
    add_logging(inputs, &mut files, Role::Application, "spec.logging", &model.placements[0].application.logging)?;

    let Some(spec) = &model.backup else { return Ok(Resolved { files, endpoint, database }) };
    add_logging(inputs, &mut files, Role::Daemon, "spec.backup.logging", &spec.logging.clone().unwrap_or_default())?;
    if let Some(secret) = spec.queryable_backup_secret_ref.as_ref().filter(|secret| !secret.name.is_empty()) {
        const FIELD: &str = "spec.backup.queryableBackupSecretRef";
        files.queryable = Some(secret_text(inputs, FIELD, &secret.name, "queryable.pem")?);
    }
    if let Some(server) = spec.kmip() {
        const FIELD: &str = "spec.backup.encryption.kmip";
        files.kmip_ca = Some(config_map_text(inputs, &format!("{FIELD}.server.ca"), &server.ca, "ca.pem")?);
        // Other people's resources name these, so one that is missing holds nothing up.
        for secret in kmip_clients(inputs)? {
            match text_in(FIELD, &secret, "tls.crt", inputs.secret(&secret)?) {
                Ok(pem) => drop(files.kmip_clients.insert(secret, pem)),
                Err(issue) => backup.warnings.push(issue),
            }
        }
    }
    Ok(Resolved { files, endpoint, database })
}

/// The certificates with their key, and the CAs that the operator trusts.
fn server_certificate(inputs: &Inputs, Tls { field, secret: name, ca }: &Tls) -> Attempt<(String, String)> {
    let mut secret = inputs.secret(name)?.cloned().ok_or_else(|| missing_secret(field, name, "tls.crt and tls.key"))?;
    let data = secret.data.get_or_insert_default();
    let joined = data.get("server.pem").filter(|_| !data.contains_key("tls.crt")).cloned();
    data.extend(joined.iter().flat_map(|pem| ["tls.crt", "tls.key"].map(|key| (key.to_owned(), pem.clone()))));
    let Material { certificate, key, ca: own_ca, .. } = Material::read(&secret).map_err(|cause| {
        Issue::new(Reason::InvalidSecret, format!("{field}: Secret {name} cannot serve HTTPS, as {cause}; correct it"))
    })?;
    let trusted = match ca {
        Some(name) => config_map_text(inputs, "spec.security.tls.ca", name, "mms-ca.crt")? + "\n",
        None => own_ca.unwrap_or_default() + &certificate,
    };
    Ok((if joined.is_some() { certificate } else { certificate + key.expose() }, trusted))
}

fn add_logging(inputs: &Inputs, files: &mut Files, role: Role, field: &str, logging: &LoggingSpec) -> Attempt<()> {
    for (file, given) in [("logback.xml", &logging.logback), ("logback-access.xml", &logging.logback_access)] {
        if let Some(given) = given {
            files.logging.push((role, file, config_map_text(inputs, field, &given.name, file)?));
        }
    }
    Ok(())
}

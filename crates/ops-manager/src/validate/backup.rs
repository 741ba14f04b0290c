//! The stores, and the keys of backups.

use std::collections::BTreeSet;

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use semver::Version;

use super::given;
use crate::address::host_and_port;
use crate::api::backup::{BackupSpec, S3StoreSpec};
use crate::model::StoreSpec;
use crate::versions::OBJECT_LOCK;
use holdfast_mongodb::validate::required_name;

const MAX_STORES: usize = 100;
const MAX_ID_CHARS: usize = 200;

/// `has_ca` says whether the Application Database uses TLS.
pub fn check(backup: &BackupSpec, version: Option<&Version>, has_ca: bool, findings: &mut Findings) {
    let stores = backup.stores();
    if stores.len() + backup.file_system_stores.len() > MAX_STORES {
        return findings.refuse("spec.backup", format!("has too many stores; list up to {MAX_STORES}"));
    }
    let mut ids = BTreeSet::new();
    for (collection, field, store) in &stores {
        check_id(field, store.name(), findings);
        if !ids.insert((collection, store.name())) {
            findings.refuse(format!("{field}.name"), format!("{} appears twice; rename one", store.name()));
        }
        check_reference(field, store, findings);
        let StoreSpec::S3(store) = store else { continue };
        check_bucket(field, store, has_ca, findings);
        let lock = format!("{field}.objectLockEnabled");
        match store.object_lock_enabled {
            Some(true) if collection.holds_oplog() => findings.refuse(lock, "is for snapshot stores only; remove it"),
            Some(true) if version.is_some_and(|version| *version < OBJECT_LOCK) => {
                findings.refuse(lock, format!("needs Ops Manager {OBJECT_LOCK}; upgrade first"));
            }
            _ => {}
        }
    }
    for (index, store) in backup.file_system_stores.iter().enumerate() {
        check_id(&format!("spec.backup.fileSystemStores[{index}]"), &store.name, findings);
    }
    if let Some(secret) = backup.queryable_backup_secret_ref.as_ref().filter(|secret| !secret.name.is_empty()) {
        findings.object_name("spec.backup.queryableBackupSecretRef.name", &secret.name);
    }
    if let Some(server) = backup.kmip() {
        const FIELD: &str = "spec.backup.encryption.kmip.server";
        if host_and_port(&server.url).is_none_or(|(_, port)| port.is_none()) {
            let message = format!("{:?} is no address; write HOST:PORT, with no scheme", server.url);
            findings.refuse(format!("{FIELD}.url"), message);
        }
        required_name(&format!("{FIELD}.ca"), &server.ca, "the ConfigMap that holds ca.pem", findings);
    }
}

/// An id is a step in a URL's path.
fn check_id(field: &str, id: &str, findings: &mut Findings) {
    let is_step = !id.chars().all(|c| c == '.') && !id.contains(|c: char| c == '/' || c.is_control());
    if !is_step || id.len() > MAX_ID_CHARS {
        let message = format!("{id:?} cannot name a store; use 1 to {MAX_ID_CHARS} characters, with no slash");
        findings.refuse(format!("{field}.name"), message);
    }
}

fn check_reference(field: &str, store: &StoreSpec<'_>, findings: &mut Findings) {
    let at = |key: &str| format!("{field}.{key}");
    let (resource, user) = store.reference();
    match (resource, store) {
        (Some(resource), _) => {
            required_name(&at("mongodbResourceRef.name"), &resource.name, "a MongoDB or MongoDBCommunity", findings);
            if let Some(namespace) = given(&resource.namespace).filter(|namespace| !is_dns_label(namespace)) {
                let message = format!("{namespace:?} is no namespace; use lower-case letters, digits and inner dashes");
                findings.refuse(at("mongodbResourceRef.namespace"), message);
            }
        }
        (None, StoreSpec::Database(_)) => {
            findings.refuse(at("mongodbResourceRef"), "is required; name the database that holds the store");
        }
        (None, StoreSpec::S3(_)) if user.is_some() => {
            findings.refuse(at("mongodbUserRef"), "has no database; add mongodbResourceRef, or remove this");
        }
        (None, StoreSpec::S3(_)) => {}
    }
}

fn check_bucket(field: &str, store: &S3StoreSpec, has_ca: bool, findings: &mut Findings) {
    let at = |key: &str| format!("{field}.{key}");
    for (key, value) in [("s3BucketName", &store.s3_bucket_name), ("s3BucketEndpoint", &store.s3_bucket_endpoint)] {
        if value.is_empty() {
            findings.refuse(at(key), "is required; say where the bucket is");
        }
    }
    if store.irsa_enabled {
        findings.ignore_if_set(at("s3SecretRef"), &store.s3_secret_ref, "irsaEnabled logs in by IAM role");
    } else {
        let name = store.s3_secret_ref.as_ref().map_or("", |secret| &secret.name);
        required_name(&at("s3SecretRef.name"), name, "the Secret with the keys, or set irsaEnabled", findings);
    }
    if !has_ca {
        let why = "the Application Database has no TLS, and so no CA";
        findings.ignore_if_set(at("customCertificate"), &store.custom_certificate, why);
    }
    for (index, certificate) in store.custom_certificate_secret_refs.iter().enumerate() {
        let field = at(&format!("customCertificateSecretRefs[{index}]"));
        required_name(&format!("{field}.name"), &certificate.name, "the Secret with the certificates", findings);
        if certificate.key.is_empty() {
            findings.refuse(format!("{field}.key"), "is required; name the key that holds the certificates");
        }
    }
}

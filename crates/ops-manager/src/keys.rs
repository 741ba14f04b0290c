//! gen.key and the API key, without which the Application Database is useless. They go into each base backup, and come
//! back with a restore.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_archive::{Key, open_secrets};
use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::Backups;
use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::{Attempt, Desired, Identity, Inputs, Issue, Reason, Record, catch};
use holdfast_runtime::{Error, digest};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use ring::rand::SystemRandom;

use crate::api_key::{self, ApiKey};
use crate::context::Context;
use crate::facts::waiting_for_database;
use crate::history::History;

/// These three are also names in the bucket, where gen.key is in base64.
const GEN_KEY: &str = "gen.key";
const PUBLIC_KEY: &str = "publicKey";
const PRIVATE_KEY: &str = "privateKey";
const GEN_KEY_BYTES: usize = 24;

type BackupSecrets = BTreeMap<String, Sensitive>;

pub fn gen_key_secret(identity: &Identity) -> String {
    identity.suffixed("gen-key")
}

/// Absent until the application is deployed, because a restore may yet bring other keys.
pub fn backup_secrets(
    inputs: &Inputs,
    identity: &Identity,
    resource: &ObjectMeta,
    history: &History,
) -> Attempt<Option<BackupSecrets>> {
    let has_policy = resource.annotations.as_ref().is_some_and(|it| it.contains_key(POLICY_ANNOTATION));
    if !has_policy || !history.is_deployed(identity) {
        return Ok(None);
    }
    // The application's own status reports a key that cannot be read.
    let mut secrets = BTreeMap::new();
    if let Ok(key) = catch(stored_gen_key(inputs, identity, history))? {
        secrets.insert(GEN_KEY.into(), Sensitive::new(STANDARD.encode(key)));
    }
    if !history.awaits_first_user
        && let Ok(secret) = catch(api_key::read_secret(inputs))?
        && let Some(ApiKey { public, private }) = ApiKey::read(&secret)
    {
        secrets.extend([(PUBLIC_KEY.into(), Sensitive::new(public)), (PRIVATE_KEY.into(), private)]);
    }
    Ok(Some(secrets))
}

/// Reads gen.key, puts back the one that a restore has brought, or generates one for a database that has never been used.
pub fn ensure_gen_key(context: Context, history: &mut History, desired: &mut Desired) -> Attempt<Vec<u8>> {
    let Context { inputs, identity, database, is_database_blank, is_database_running, .. } = context;
    let has_policy = database.backups.is_some();
    let is_unused = if history.gen_key.is_some() || is_database_blank && !has_policy {
        is_database_blank
    } else if let Some(sealed) = database.restored.as_deref().filter(|_| !is_database_blank) {
        if let Some(key) = restore(context, &unseal(sealed, database.backups.as_ref())?, history, desired)? {
            return Ok(key);
        }
        false
    } else if history.awaits_first_user && !is_database_running && has_policy {
        // A database that began blank may be about to restore. Once it is Running, its members have said so.
        return Err(waiting_for_database().into());
    } else {
        history.awaits_first_user && is_database_running
    };
    let name = gen_key_secret(identity);
    if !is_unused || inputs.secret(&name)?.is_some() {
        return stored_gen_key(inputs, identity, history);
    }
    let key = ring::rand::generate::<[u8; GEN_KEY_BYTES]>(&SystemRandom::new());
    let key = key.expect("the kernel has a random number generator").expose();
    ensure_secret(context, &name, GEN_KEY, &key, desired)?;
    Ok(key.into())
}

fn stored_gen_key(inputs: &Inputs, identity: &Identity, history: &History) -> Attempt<Vec<u8>> {
    const RESTORE: &str =
        "restore it from a backup, or from the copy in a Secret of the pods, whose name ends in -files";
    let name = gen_key_secret(identity);
    let Some(secret) = inputs.secret(&name)? else {
        let message = format!(
            "Secret {name} is missing, and Ops Manager cannot read its database without that {GEN_KEY}; {RESTORE}. \
             If Ops Manager has never used this database, create it with {GEN_KEY_BYTES} random bytes"
        );
        return Err(Issue::new(Reason::GenKeyMissing, message).into());
    };
    let Some(key) = value_of(secret, GEN_KEY).filter(|key| key.len() == GEN_KEY_BYTES) else {
        let message = format!("Secret {name} needs the key {GEN_KEY}, with {GEN_KEY_BYTES} bytes; {RESTORE}");
        return Err(Issue::new(Reason::InvalidSecret, message).into());
    };
    if history.gen_key.as_ref().is_some_and(|used| *used != digest(&key)) {
        let message = format!(
            "Secret {name} does not hold the {GEN_KEY} that this database was used with; {RESTORE}. If the database \
             has been moved to this key, delete ConfigMap {}",
            History::config_map(identity)
        );
        return Err(Issue::new(Reason::GenKeyChanged, message).into());
    }
    Ok(key.into())
}

/// Adds a backup's keys to the records. Returns its gen.key, if it has one.
fn restore(
    context: Context,
    secrets: &BackupSecrets,
    history: &mut History,
    desired: &mut Desired,
) -> Attempt<Option<Vec<u8>>> {
    let gen_key = secrets.get(GEN_KEY).and_then(|key| STANDARD.decode(key.expose()).ok());
    if let Some(key) = &gen_key {
        let name = gen_key_secret(context.identity);
        if context.inputs.secret(&name)?.is_some_and(|secret| value_of(secret, GEN_KEY) != Some(key)) {
            let message = format!(
                "Secret {name} does not hold the {GEN_KEY} of the restored database; save it if anything else needs \
                 it, and delete it to get the backup's"
            );
            return Err(Issue::new(Reason::GenKeyChanged, message).into());
        }
        ensure_secret(context, &name, GEN_KEY, key, desired)?;
    }
    if let Some((public, private)) = secrets.get(PUBLIC_KEY).zip(secrets.get(PRIVATE_KEY)) {
        let key = ApiKey { public: public.expose().into(), private: private.clone() };
        let mut secret = api_key::read_secret(context.inputs)?;
        if ApiKey::read(&secret).as_ref() != Some(&key) {
            key.put_in(&mut secret);
            desired.records.push(Record::Secret(secret));
        }
        history.awaits_first_user = false;
    }
    Ok(gen_key.filter(|key| key.len() == GEN_KEY_BYTES))
}

fn unseal(sealed: &str, backups: Option<&Backups>) -> Result<BackupSecrets, Issue> {
    if sealed.is_empty() {
        return Ok(BTreeMap::new());
    }
    let key = backups.and_then(|backups| backups.key.as_ref()).map(Key::new);
    key.and_then(|key| open_secrets(sealed, &key).ok()).ok_or_else(|| {
        let message = format!(
            "the restored {GEN_KEY} is encrypted with the backup's key; set {POLICY_ANNOTATION} and the policy's \
             encryption.secretName back to what they were during the restore"
        );
        Issue::new(Reason::GenKeyMissing, message)
    })
}

/// Adds a Secret with this value to the records, unless it has it. It has no owner, and so outlives the resource.
pub fn ensure_secret(context: Context, name: &str, key: &str, value: &[u8], desired: &mut Desired) -> Attempt<()> {
    let new = || Secret { metadata: context.identity.secret(name), ..Secret::default() };
    let mut secret = context.inputs.secret(name)?.cloned().unwrap_or_else(new);
    if value_of(&secret, key) == Some(value) {
        return Ok(());
    }
    if !context.identity.generated(&secret.metadata) {
        return Err(Issue::from(&Error::NotOurs { kind: "Secret".into(), name: name.into() }).into());
    }
    secret.data.get_or_insert_default().insert(key.into(), ByteString(value.into()));
    desired.records.push(Record::Secret(secret));
    Ok(())
}

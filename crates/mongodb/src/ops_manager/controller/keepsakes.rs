//! What the Application Database is useless without. It goes into each base copy, and comes back with a restore.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_archive::{Key, open_secrets};
use holdfast_members::Refusal;
use holdfast_members::backups::{Cargo, POLICY_ANNOTATION};
use holdfast_members::secrets::value_of;
use holdfast_protocol::Sensitive;
use kube::ResourceExt;

use super::application::waiting_for_database;
use super::inputs::GEN_KEY;
use super::{Attempt, Pass};
use crate::ops_manager::client::ApiKey;
use crate::replica_set::{Kept, RUNNING};

/// These and [`GEN_KEY`], which is in base64, are names in the bucket.
const PUBLIC_KEY: &str = "publicKey";
const PRIVATE_KEY: &str = "privateKey";

impl Pass<'_> {
    /// There is none until the application is deployed, because a restore may yet bring other keys.
    pub(super) async fn cargo(&self) -> Cargo {
        if !self.is_deployed() || !self.turn.object.annotations().contains_key(POLICY_ANNOTATION) {
            return Cargo::Awaited;
        }
        // The application's own status tells of a key that cannot be read.
        let mut secrets = BTreeMap::new();
        if let Ok(key) = self.gen_key(false).await {
            secrets.insert(GEN_KEY.into(), Sensitive::new(STANDARD.encode(key)));
        }
        if !self.history.value.awaits_first_user
            && let Ok(Some(ApiKey { public, private })) = self.stored_api_key().await
        {
            secrets.extend([(PUBLIC_KEY.into(), Sensitive::new(public)), (PRIVATE_KEY.into(), private)]);
        }
        Cargo::Read(secrets)
    }

    /// Puts back the keys that a restore has brought. Says whether a missing gen.key may be generated.
    pub(super) async fn reclaim(&mut self, kept: &Kept, is_blank: bool) -> Attempt<bool> {
        let history = &self.history.value;
        if history.gen_key.is_some() || is_blank && kept.backups.is_none() {
            return Ok(is_blank);
        }
        let Some(sealed) = kept.restored.as_deref().filter(|_| !is_blank) else {
            // A database that began blank may be about to restore. Once it is Running, its members have said so.
            if history.awaits_first_user && kept.phase != RUNNING && kept.backups.is_some() {
                return Err(waiting_for_database().into());
            }
            return Ok(history.awaits_first_user && kept.phase == RUNNING);
        };
        let secrets = open(sealed, kept)?;
        if let Some(key) = secrets.get(GEN_KEY).and_then(|key| STANDARD.decode(key.expose()).ok()) {
            self.put_gen_key_back(&key).await?;
        }
        if let Some((public, private)) = secrets.get(PUBLIC_KEY).zip(secrets.get(PRIVATE_KEY)) {
            self.store_api_key(ApiKey { public: public.expose().into(), private: private.clone() }).await?;
            self.history.value.awaits_first_user = false;
            self.save_history().await?;
        }
        Ok(false)
    }

    async fn put_gen_key_back(&self, key: &[u8]) -> Attempt<()> {
        let name = self.identity.suffixed("gen-key");
        match self.turn.secrets.get(&name).await? {
            None => self.put_secret(None, &name, GEN_KEY, key).await,
            Some(secret) if value_of(&secret, GEN_KEY) == Some(key) => Ok(()),
            Some(_) => {
                let message = format!(
                    "Secret {name} does not hold the {GEN_KEY} of the restored database; save it if anything else \
                     needs it, and delete it to get the backup's"
                );
                Err(Refusal::new("GenKeyChanged", message).into())
            }
        }
    }
}

fn open(sealed: &str, kept: &Kept) -> Result<BTreeMap<String, Sensitive>, Refusal> {
    if sealed.is_empty() {
        return Ok(BTreeMap::new());
    }
    let key = kept.backups.as_ref().and_then(|backups| backups.key.as_ref()).map(Key::new);
    key.and_then(|key| open_secrets(sealed, &key).ok()).ok_or_else(|| {
        let message = format!(
            "the restored {GEN_KEY} is encrypted with the backup's key; set {POLICY_ANNOTATION} and the policy's \
             encryption.secretName back to what they were during the restore"
        );
        Refusal::new("GenKeyMissing", message)
    })
}

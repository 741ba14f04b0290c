//! The Secret with a server's declaration and its agent's answer. It has no owner, and outlives a halted Postgres.

use holdfast_protocol::access::{DECLARATION_KEY, Declaration, OUTCOME_KEY, Outcome, SECRET_SUFFIX};
use holdfast_reconciler::secrets::value_of;
use holdfast_runtime::{DATABASE_LABEL, Key, Result, Runtime, SecretReader, delete_exactly};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::core::ObjectMeta;

use crate::plan::{State, refused};

const TYPE: &str = "holdfast.dev/access";

pub struct Stored {
    secret: Secret,
    pub declaration: Declaration,
    pub outcome: Outcome,
    /// Why it must not be written.
    pub obstacle: Option<State>,
}

impl Stored {
    pub async fn read(secrets: &SecretReader<'_>, server: &Key) -> Result<Self> {
        let name = format!("{}-{SECRET_SUFFIX}", server.name());
        let secret = secrets.get(&name).await?.unwrap_or_else(|| Secret {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                namespace: Some(server.namespace().into()),
                labels: Some([(DATABASE_LABEL.into(), server.name().into())].into()),
                ..ObjectMeta::default()
            },
            type_: Some(TYPE.into()),
            ..Secret::default()
        });
        let declaration = serde_json::from_slice(value_of(&secret, DECLARATION_KEY).unwrap_or(b"{}")).ok();
        let declaration = declaration.filter(|_| secret.type_.as_deref() == Some(TYPE));
        let damage = format!("the Secret {name} is damaged, or is not Holdfast's; delete it to have a new one made");
        Ok(Self {
            obstacle: declaration.is_none().then(|| refused("InvalidState", damage)),
            declaration: declaration.unwrap_or_default(),
            outcome: value_of(&secret, OUTCOME_KEY)
                .and_then(|json| serde_json::from_slice(json).ok())
                .unwrap_or_default(),
            secret,
        })
    }

    pub async fn write(
        self,
        runtime: &Runtime,
        secrets: &SecretReader<'_>,
        declaration: Declaration,
        has_server: bool,
        has_objects: bool,
    ) -> Result<()> {
        let mut secret = self.secret.clone();
        let is_spent = declaration.entries.values().all(|entry| entry.removal.is_some() && !has_server);
        if self.obstacle.is_some() {
            return Ok(());
        } else if is_spent && !has_objects {
            let ObjectMeta { name: Some(name), namespace: Some(namespace), uid: Some(uid), .. } = &secret.metadata
            else {
                return Ok(());
            };
            return delete_exactly(&Api::<Secret>::namespaced(runtime.client(), namespace), name, uid).await;
        }
        if declaration != self.declaration {
            secret
                .data
                .get_or_insert_default()
                .insert(DECLARATION_KEY.into(), ByteString(serde_json::to_vec(&declaration)?));
        }
        // A new Postgres of this name will have none of it.
        secret.data.iter_mut().filter(|_| !has_server).for_each(|data| _ = data.remove(OUTCOME_KEY));
        if secret != self.secret {
            secrets.put(&secret).await?;
        }
        Ok(())
    }
}

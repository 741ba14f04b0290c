//! What a manifest would come to, by the controller's own rules and with no write.

use holdfast_members::secrets::{BundleSecret, bundle_name};
use holdfast_members::{Children, Desired, Refusal};
use holdfast_protocol::postgres::Config;
use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::api::Postgres;
use crate::controller::foreign;
use crate::{Images, render};

#[derive(Clone, Debug)]
pub struct Preview {
    pub desired: Desired,
    pub password_changes: bool,
    pub halted: bool,
}

/// `secrets` are about to be applied too, so they win over the live ones.
pub async fn preview(
    client: &Client,
    postgres: &Postgres,
    secrets: &[Secret],
    children: &Children,
) -> Result<Result<Preview, Refusal>> {
    let (identity, images) = (render::identity(postgres), Images::default());
    if let Some(refusal) = foreign::obstacle(client, postgres, &identity).await? {
        return Ok(Err(refusal));
    }
    let database = match render::validated(postgres) {
        Ok(database) => database,
        Err(refusal) => return Ok(Err(refusal)),
    };
    if database.halted {
        let desired = render::desired(postgres, &identity, &images, None);
        return Ok(Ok(Preview { desired, password_changes: false, halted: true }));
    }
    let namespace = identity.key.namespace();
    let config_secret = match &database.configuration.secret_name {
        Some(name) => find(client, secrets, namespace, name).await?,
        None => None,
    };
    let auth_secret = find(client, secrets, namespace, &database.auth_secret.name).await?;
    let bundle = find(client, &[], namespace, &bundle_name(&identity)).await?;
    let in_use = BundleSecret::<Config>::new(&identity, bundle.as_ref())?.credentials();

    Ok(render::wanted(&identity, &database, config_secret.as_ref(), children, &images).and_then(|wanted| {
        let source = render::credential_source(&database);
        let password_changes = match &auth_secret {
            Some(secret) => {
                let credentials = render::check_username(source.parse(&identity, secret)?, in_use.as_ref(), children)?;
                in_use.is_some_and(|in_use| in_use.password != credentials.password)
            }
            None => source.check_absent(in_use.as_ref()).map(|()| false)?,
        };
        let desired = render::desired(postgres, &identity, &images, Some(wanted.target));
        Ok(Preview { desired, password_changes, halted: false })
    }))
}

async fn find(client: &Client, proposed: &[Secret], namespace: &str, name: &str) -> Result<Option<Secret>> {
    let matches = |secret: &&Secret| {
        secret.metadata.name.as_deref() == Some(name)
            && secret.metadata.namespace.as_deref().is_none_or(|given| given == namespace)
    };
    match proposed.iter().rfind(matches) {
        Some(secret) => Ok(Some(secret.clone())),
        None => Api::namespaced(client.clone(), namespace).get_opt(name).deadline().await,
    }
}

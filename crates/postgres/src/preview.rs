//! What a manifest would come to, by the controller's own rules and with no write.

use holdfast_members::certificates::{Certificates, Requests, certificate_resource, decide};
use holdfast_members::secrets::{BundleSecret, Proposed, bundle_name};
use holdfast_members::{Children, Desired, Identity, Refusal};
use holdfast_protocol::Bundle;
use holdfast_protocol::postgres::Config;
use holdfast_runtime::{Deadline, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::api::Postgres;
use crate::controller::foreign;
use crate::validate::Database;
use crate::{Images, render};

#[derive(Clone, Debug)]
pub struct Preview {
    pub desired: Desired,
    /// Changes that reach the members with no step.
    pub notes: Vec<String>,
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
        return Ok(Ok(Preview { desired, notes: Vec::new(), halted: true }));
    }
    let namespace = identity.key.namespace();
    let secrets = Proposed { client, namespace, secrets };
    let config_secret = match &database.configuration.secret_name {
        Some(name) => secrets.get(name).await?,
        None => None,
    };
    let auth_secret = secrets.get(&database.auth_secret.name).await?;
    let bundle = secrets.live(&bundle_name(&identity)).await?;
    let stored = BundleSecret::<Bundle<Config>>::new(&identity, bundle.as_ref())?;
    let (in_use, children) = (stored.credentials(), identity.members_of(identity.name(), children.clone()));
    let judged = render::wanted(&identity, &database, config_secret.as_ref(), &children, &images).and_then(|wanted| {
        let source = render::credential_source(&database);
        let credentials = match &auth_secret {
            Some(secret) => Some(render::check_username(source.parse(&identity, secret)?, in_use.as_ref(), &children)?),
            None => source.check_absent(in_use.as_ref()).map(|()| in_use.clone())?,
        };
        Ok((wanted, credentials))
    });
    let (wanted, credentials) = match judged {
        Ok(judged) => judged,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let mut notes: Vec<_> = wanted.ignored.iter().map(|finding| format!("not acted on: {finding}")).collect();
    if in_use.zip(credentials.as_ref()).is_some_and(|(in_use, new)| in_use.password != new.password) {
        notes.push("the superuser's password changes at once, with no restart".into());
    }
    notes.extend(stored.bundle.iter().flat_map(|bundle| changes_at_once(bundle, &database)).map(String::from));

    let username =
        credentials.as_ref().map_or(render::credential_source(&database).default_username, |it| &it.username);
    if let Some(requests) = render::certificate_requests(&identity, &database, username) {
        let Certificates { files, warning, .. } = certificates(client, &identity, &requests, &secrets).await?;
        let served = stored.bundle.and_then(|bundle| bundle.tls);
        // An issuer answers later, so only the request shows that a certificate will change.
        let live = Api::<Postgres>::namespaced(client.clone(), namespace).get_opt(identity.name()).deadline().await?;
        let asked =
            live.and_then(|live| render::certificate_requests(&identity, &render::validated(&live).ok()?, username));
        match files {
            Err(refusal) if !database.requires_tls() => notes.push(refusal.message),
            Err(refusal) if refusal.temporary => notes.push(format!("every step waits for a certificate: {refusal}")),
            Err(refusal) => return Ok(Err(refusal)),
            Ok(files)
                if served
                    .is_some_and(|served| served != files || asked.is_some_and(|it| it.server != requests.server)) =>
            {
                notes.push("every member loads a new certificate at once, with no restart".into());
            }
            Ok(_) => {}
        }
        notes.extend(warning.map(|warning| warning.message));
    }
    Ok(Ok(Preview {
        desired: render::desired(postgres, &identity, &images, Some(wanted.target)),
        notes,
        halted: false,
    }))
}

/// What the bundle itself carries, rather than a configuration that is rolled out.
fn changes_at_once(bundle: &Bundle<Config>, database: &Database) -> impl Iterator<Item = &'static str> {
    let changes = [
        (
            bundle.adaptive_sync && database.asynchronous,
            "commits stop waiting for a standby, so a failover can lose some",
        ),
        (!bundle.adaptive_sync && !database.asynchronous, "commits begin to wait for a standby"),
        (bundle.tls.is_some() && database.tls.is_none(), "TLS goes off, between members too"),
        (bundle.tls.is_none() && database.tls.is_some(), "TLS goes on, with no restart"),
    ];
    changes.into_iter().filter_map(|(applies, words)| applies.then_some(words))
}

async fn certificates(
    client: &Client,
    identity: &Identity,
    requests: &Requests,
    secrets: &Proposed<'_>,
) -> Result<Certificates> {
    let mut found = Vec::new();
    for name in requests.secret_names(identity) {
        found.extend(secrets.get(&name).await?);
    }
    let installed = requests.server.issuer.is_none()
        || match client.list_api_group_resources(&certificate_resource().api_version).deadline().await {
            Err(error) if error.is_not_found() => false,
            listed => listed.map(|_| true)?,
        };
    Ok(decide(identity, requests, &found, installed, Timestamp::now()).1)
}

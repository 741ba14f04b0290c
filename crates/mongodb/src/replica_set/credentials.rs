//! Users' passwords and SCRAM keys. A user outlives its password's Secret.

use holdfast_members::secrets::{data, random_text, value_of};
use holdfast_members::{Identity, Refusal};
use holdfast_protocol::Sensitive;
use holdfast_runtime::{Result, SecretReader, digest};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::scram::{self, Credentials};
use crate::model::{KeyRef, Login};

/// On a SCRAM Secret: a digest of the user and of the version of the Secret that its keys were derived from.
const DERIVED_FROM: &str = "holdfast.dev/derived-from";
const LONGEST_PASSWORD: usize = 1024;

#[derive(Default)]
pub struct Found {
    /// Absent if the user has never had a password.
    pub credentials: Option<Credentials>,
    pub password: Option<Sensitive>,
    pub problem: Option<Refusal>,
    pub warning: Option<Refusal>,
}

pub fn password(source: &KeyRef, secret: Option<&Secret>) -> Result<Sensitive, Refusal> {
    let KeyRef { field, name, key } = source;
    let Some(secret) = secret else {
        return Err(Refusal::waiting(
            "SecretMissing",
            format!("{field}: Secret {name} does not exist; create it with the key {key}"),
        ));
    };
    let text = value_of(secret, key).and_then(|bytes| str::from_utf8(bytes).ok());
    text.filter(|text| (1..=LONGEST_PASSWORD).contains(&text.len())).map(Sensitive::new).ok_or_else(|| {
        let message =
            format!("{field}: Secret {name} needs the key `{key}`, with 1 to {LONGEST_PASSWORD} bytes of UTF-8 text");
        Refusal::new("InvalidSecret", message)
    })
}

/// `in_use` are the keys in the last bundle.
pub async fn ensure(
    secrets: &SecretReader<'_>,
    identity: &Identity,
    user: &str,
    login: &Login,
    in_use: Option<&Credentials>,
) -> Result<Found> {
    let KeyRef { field, name, key } = &login.password;
    let mut source = secrets.get(name).await?;
    if source.is_none() && login.generated {
        let data = data([(key, random_text(32).expose())]);
        secrets.put(&Secret { metadata: identity.secret(name), data, ..Secret::default() }).await?;
        source = secrets.get(name).await?;
    }
    let kept = secrets.get(&login.scram_secret).await?;
    let is_ours = kept.as_ref().is_none_or(|kept| identity.generated(&kept.metadata));
    // The original operator's is taken over. Another database's, under the same name, is somebody else's password.
    let is_usable = |kept: &&Secret| is_ours || !kept.labels().contains_key(holdfast_runtime::DATABASE_LABEL);
    let stored = kept.as_deref().filter(is_usable).and_then(scram::read);
    let earlier = if is_ours { stored.clone().or(in_use.cloned()) } else { in_use.cloned().or(stored.clone()) };

    let (password, source) = match (password(&login.password, source.as_deref()), source) {
        (Ok(password), Some(source)) => (password, source),
        (read, source) => {
            let problem = read.err().filter(|_| source.is_some() || earlier.is_none());
            return Ok(Found { credentials: earlier, problem, ..Found::default() });
        }
    };
    // Deriving takes tens of milliseconds, which a fleet cannot spend on each reconcile.
    let origin = digest(&(user, key, source.uid(), source.resource_version()));
    if is_ours
        && stored.is_some()
        && kept.as_ref().is_some_and(|kept| kept.annotations().get(DERIVED_FROM) == Some(&origin))
    {
        return Ok(Found { credentials: stored, password: Some(password), ..Found::default() });
    }
    let Some(credentials) = scram::derive(user, &password, &earlier.clone().unwrap_or_default()) else {
        let message = format!(
            "{field}: the password in Secret {name} has a character that SCRAM forbids, such as the line feed that \
             `echo` adds; remove it"
        );
        return Ok(Found {
            credentials: earlier,
            problem: Some(Refusal::new("InvalidSecret", message)),
            ..Found::default()
        });
    };
    let mut warning = None;
    if is_ours {
        let new = || Secret { metadata: identity.secret(&login.scram_secret), ..Secret::default() };
        let mut secret =
            Secret { data: Some(scram::to_data(&credentials)), ..kept.as_deref().cloned().unwrap_or_else(new) };
        secret.annotations_mut().insert(DERIVED_FROM.into(), origin);
        secrets.put(&secret).await?;
    } else {
        let message = format!(
            "Secret {} is not this database's, so it does not follow the password of {user}; delete it, or choose \
             another scramCredentialsSecretName",
            login.scram_secret
        );
        warning = Some(Refusal::new("SecretTaken", message));
    }
    Ok(Found { credentials: Some(credentials), password: Some(password), problem: None, warning })
}

//! A database's credentials, and the Secret that carries its bundle.

use std::collections::BTreeMap;

use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::{Bundle, Bundled, Sensitive};
use holdfast_runtime::{Deadline, Error, Result, SecretReader, digest};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use ring::rand::{SecureRandom, SystemRandom};

use crate::{Identity, Refusal};

/// On the bundle's Secret: the user's own Secret that its password came from.
const USERS_SECRET: &str = "holdfast.dev/password-from";
const LONGEST_USERNAME: usize = 63;
const LONGEST_PASSWORD: usize = 1024;

/// Letters and digits only, so that it needs no quoting in a URL or a shell.
pub fn random_text(length: usize) -> Sensitive {
    let random = SystemRandom::new();
    let bytes = std::iter::repeat_with(|| {
        let mut block = [0; 64];
        random.fill(&mut block).expect("the kernel has a random number generator");
        block
    });
    Sensitive::new(bytes.flatten().filter(u8::is_ascii_alphanumeric).take(length).map(char::from).collect::<String>())
}

pub fn value_of<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

pub fn data<const N: usize>(entries: [(&str, &str); N]) -> Option<BTreeMap<String, ByteString>> {
    Some(entries.into_iter().map(|(key, text)| (key.to_owned(), ByteString(text.into()))).collect())
}

/// A namespace's Secrets as they would be once `secrets` are applied.
pub struct Proposed<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub secrets: &'a [Secret],
}

impl Proposed<'_> {
    pub async fn get(&self, name: &str) -> Result<Option<Secret>> {
        let matches = |secret: &&Secret| {
            secret.metadata.name.as_deref() == Some(name)
                && secret.metadata.namespace.as_deref().is_none_or(|given| given == self.namespace)
        };
        match self.secrets.iter().rfind(matches) {
            Some(secret) => Ok(Some(secret.clone())),
            None => self.live(name).await,
        }
    }

    pub async fn live(&self, name: &str) -> Result<Option<Secret>> {
        Api::namespaced(self.client.clone(), self.namespace).get_opt(name).deadline().await
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub username: String,
    pub password: Sensitive,
    /// The Secret's name, unless we generated it.
    pub users_secret: Option<String>,
}

/// Where a database's credentials come from.
pub struct CredentialSource<'a> {
    /// The manifest's field, for messages.
    pub field: &'a str,
    pub secret_name: &'a str,
    pub may_generate: bool,
    pub default_username: &'a str,
}

impl CredentialSource<'_> {
    pub fn parse(&self, identity: &Identity, secret: &Secret) -> Result<Credentials, Refusal> {
        let text = |key: &str, bytes: &[u8], longest: usize| {
            let text =
                str::from_utf8(bytes).ok().filter(|text| (1..=longest).contains(&text.len()) && !text.contains('\0'));
            text.map(str::to_owned).ok_or_else(|| {
                let Self { field, secret_name, .. } = self;
                let message = format!(
                    "{field}: Secret {secret_name} needs the key `{key}`, with 1 to {longest} bytes of UTF-8 text"
                );
                Refusal::new("InvalidSecret", message)
            })
        };
        let username = value_of(secret, "username").unwrap_or(self.default_username.as_bytes());
        // `echo name | base64` adds a line feed that no client would send.
        let username = text("username", username.trim_ascii(), LONGEST_USERNAME)?;
        let password = text("password", value_of(secret, "password").unwrap_or_default(), LONGEST_PASSWORD)?;
        let users_secret = (!identity.generated(&secret.metadata)).then(|| self.secret_name.to_owned());
        Ok(Credentials { username, password: Sensitive::new(password), users_secret })
    }

    /// Whether an absent Secret is ours to make. One of the user's is not: they may be about to create it again.
    pub fn check_absent(&self, in_use: Option<&Credentials>) -> Result<(), Refusal> {
        let Self { field, secret_name, .. } = self;
        if self.may_generate && in_use.is_none_or(|in_use| in_use.users_secret.as_deref() != Some(secret_name)) {
            return Ok(());
        }
        let message =
            format!("{field}: Secret {secret_name} does not exist; create it with the keys username and password");
        Err(Refusal::waiting("SecretMissing", message))
    }

    /// Reads the Secret, or makes it. One that was lost comes back with the credentials in use.
    pub async fn ensure(
        &self,
        secrets: &SecretReader<'_>,
        identity: &Identity,
        in_use: Option<&Credentials>,
    ) -> Result<Result<Credentials, Refusal>> {
        if let Some(secret) = secrets.get(self.secret_name).await? {
            return Ok(self.parse(identity, &secret));
        }
        if let Err(refusal) = self.check_absent(in_use) {
            return Ok(Err(refusal));
        }
        let username = in_use.map_or(self.default_username, |in_use| &in_use.username);
        let password = in_use.map_or_else(|| random_text(32), |in_use| in_use.password.clone());
        let secret = Secret {
            metadata: identity.secret(self.secret_name),
            type_: Some("kubernetes.io/basic-auth".into()),
            data: data([("username", username), ("password", password.expose())]),
            ..Secret::default()
        };
        secrets.put(&secret).await?;
        Ok(self.parse(identity, &secret))
    }
}

/// The bundle's Secret as it was read. It has no owner and lives as long as the volumes, which its keys belong to.
pub struct BundleSecret<B> {
    secret: Secret,
    pub bundle: Option<B>,
}

pub fn bundle_name(identity: &Identity) -> String {
    identity.suffixed("bundle")
}

impl<B: Bundled> BundleSecret<B> {
    pub fn new(identity: &Identity, found: Option<&Secret>) -> Result<Self> {
        let name = bundle_name(identity);
        let secret = found.cloned().unwrap_or_else(|| Secret { metadata: identity.secret(&name), ..Secret::default() });
        if !identity.made(&secret.metadata) {
            return Err(Error::NotOurs { kind: "Secret".into(), name });
        }
        let bundle = value_of(&secret, BUNDLE_KEY).and_then(|json| serde_json::from_slice(json).ok());
        Ok(Self { secret, bundle })
    }

    /// Stamps the bundle's digest, and writes the bundle unless it is there already. Returns the digest.
    pub async fn publish(
        &self,
        secrets: &SecretReader<'_>,
        bundle: &mut B,
        users_secret: Option<String>,
    ) -> Result<String> {
        // The digest shows on pods. The random key inside it keeps it from betraying a password.
        bundle.digest_mut().clear();
        *bundle.digest_mut() = digest(&*bundle);
        let mut secret =
            Secret { data: data([(BUNDLE_KEY, &serde_json::to_string(&*bundle)?)]), ..self.secret.clone() };
        match (users_secret, &mut secret.metadata.annotations) {
            (Some(name), annotations) => drop(annotations.get_or_insert_default().insert(USERS_SECRET.into(), name)),
            (None, Some(annotations)) => drop(annotations.remove(USERS_SECRET)),
            (None, None) => {}
        }
        if secret != self.secret {
            secrets.put(&secret).await?;
        }
        Ok(bundle.digest_mut().clone())
    }
}

impl<C> BundleSecret<Bundle<C>> {
    pub fn credentials(&self) -> Option<Credentials> {
        let Bundle { username, password, .. } = self.bundle.as_ref()?;
        let users_secret = crate::marks::annotation(&self.secret.metadata, USERS_SECRET);
        Some(Credentials { username: username.clone(), password: password.clone(), users_secret })
    }
}

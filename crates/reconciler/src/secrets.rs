//! A database's credentials, and the Secret that carries its bundle.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::{Bundle, Bundled, Sensitive};
use holdfast_runtime::findings::Finding;
use holdfast_runtime::{Error, digest};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use ring::rand::{SecureRandom, SystemRandom};

use crate::{Attempt, Desired, Identity, Inputs, Issue, Reason, Record};

/// On the bundle's Secret: the user's own Secret that its password came from.
const USERS_SECRET: &str = "holdfast.dev/password-from";
/// On a generated Secret that is rotated: when its password was made, or was first seen to have a time limit.
const ROTATED_AT: &str = "holdfast.dev/rotated-at";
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
    pub fn parse(&self, identity: &Identity, secret: &Secret) -> Result<Credentials, Issue> {
        let text = |key: &str, bytes: &[u8], longest: usize| {
            let text =
                str::from_utf8(bytes).ok().filter(|text| (1..=longest).contains(&text.len()) && !text.contains('\0'));
            text.map(str::to_owned).ok_or_else(|| {
                let Self { field, secret_name, .. } = self;
                let message = format!(
                    "{field}: Secret {secret_name} needs the key `{key}`, with 1 to {longest} bytes of UTF-8 text"
                );
                Issue::new(Reason::InvalidSecret, message)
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
    pub fn check_absent(&self, in_use: Option<&Credentials>) -> Result<(), Issue> {
        let Self { field, secret_name, .. } = self;
        if self.may_generate && in_use.is_none_or(|in_use| in_use.users_secret.as_deref() != Some(secret_name)) {
            return Ok(());
        }
        let message =
            format!("{field}: Secret {secret_name} does not exist; create it with the keys username and password");
        Err(Issue::waiting(Reason::SecretMissing, message))
    }

    /// Gives a Secret that we generated a new password once its own is older than `after`. The next reconcile passes it on.
    pub fn rotate(&self, inputs: &Inputs, after: Duration, desired: &mut Desired) -> Attempt<()> {
        let Some(secret) = inputs.secret(self.secret_name)? else { return Ok(()) };
        if !self.may_generate || !inputs.identity.generated(&secret.metadata) {
            let why = format!("Holdfast did not generate the Secret {}, so it leaves it alone", self.secret_name);
            desired.issues.ignored.push(Finding::new(format!("{}.rotateAfter", self.field), why));
            return Ok(());
        }
        let since =
            crate::annotations::annotation(&secret.metadata, ROTATED_AT).and_then(|it| it.parse::<Timestamp>().ok());
        let age = since.map(|since| inputs.now.duration_since(since).try_into().unwrap_or(Duration::ZERO));
        if let Some(age) = age.filter(|age| *age < after) {
            desired.requeue_after(after - age);
            return Ok(());
        }
        let mut secret = secret.clone();
        secret.metadata.annotations.get_or_insert_default().insert(ROTATED_AT.into(), format!("{:.0}", inputs.now));
        if age.is_some() {
            secret.data.get_or_insert_default().insert("password".into(), ByteString(random_text(32).expose().into()));
        }
        desired.records.push(Record::Secret(secret));
        desired.requeue_after(Duration::ZERO);
        Ok(())
    }

    /// Reads the Secret, or adds it to the records. One that was lost comes back with the credentials in use.
    pub fn ensure(&self, inputs: &Inputs, in_use: Option<&Credentials>, desired: &mut Desired) -> Attempt<Credentials> {
        let identity = &inputs.identity;
        if let Some(secret) = inputs.secret(self.secret_name)? {
            return Ok(self.parse(identity, secret)?);
        }
        self.check_absent(in_use)?;
        let username = in_use.map_or(self.default_username, |in_use| &in_use.username);
        let password = in_use.map_or_else(|| random_text(32), |in_use| in_use.password.clone());
        let secret = Secret {
            metadata: identity.secret(self.secret_name),
            type_: Some("kubernetes.io/basic-auth".into()),
            data: data([("username", username), ("password", password.expose())]),
            ..Secret::default()
        };
        let credentials = self.parse(identity, &secret)?;
        desired.records.push(Record::Secret(secret));
        Ok(credentials)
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
    /// One that does not parse is never taken for none, which would replace keys that running members share.
    pub fn read(inputs: &Inputs, identity: &Identity) -> Attempt<Self> {
        let name = bundle_name(identity);
        let Some(secret) = inputs.secret(&name)? else {
            return Ok(Self { secret: Secret { metadata: identity.secret(&name), ..Secret::default() }, bundle: None });
        };
        if !identity.made(&secret.metadata) {
            return Err(Issue::from(&Error::NotOurs { kind: "Secret".into(), name }).into());
        }
        // The parser's own message could quote a password.
        let Ok(bundle) = serde_json::from_slice(value_of(secret, BUNDLE_KEY).unwrap_or_default()) else {
            let message = format!(
                "the key {BUNDLE_KEY} of Secret {name} is damaged, or was written by a newer Holdfast, so nothing is \
                 changed; restore the Secret, or delete it to have a new one made, with new keys between the members"
            );
            return Err(Issue::new(Reason::InvalidBundle, message).into());
        };
        Ok(Self { secret: secret.clone(), bundle: Some(bundle) })
    }

    /// Stamps the bundle's digest, and adds the bundle to the records unless it is stored already. Returns the digest.
    pub fn publish(&self, bundle: &mut B, users_secret: Option<String>, desired: &mut Desired) -> String {
        // The digest shows on pods. The random key inside it keeps it from betraying a password.
        bundle.digest_mut().clear();
        let digest = digest(&bundle.urgent_part());
        bundle.digest_mut().clone_from(&digest);
        let text = serde_json::to_string(&*bundle).expect("a bundle is plain data");
        let mut secret = Secret { data: data([(BUNDLE_KEY, &text)]), ..self.secret.clone() };
        match (users_secret, &mut secret.metadata.annotations) {
            (Some(name), annotations) => drop(annotations.get_or_insert_default().insert(USERS_SECRET.into(), name)),
            (None, Some(annotations)) => drop(annotations.remove(USERS_SECRET)),
            (None, None) => {}
        }
        if secret != self.secret {
            desired.records.push(Record::Secret(secret));
        }
        digest
    }
}

impl<B> BundleSecret<B> {
    /// The user's own Secret that the bundle's password came from.
    pub fn users_secret(&self) -> Option<String> {
        crate::annotations::annotation(&self.secret.metadata, USERS_SECRET)
    }
}

impl<C> BundleSecret<Bundle<C>> {
    pub fn credentials(&self) -> Option<Credentials> {
        let Bundle { username, password, .. } = self.bundle.as_ref()?;
        Some(Credentials { username: username.clone(), password: password.clone(), users_secret: self.users_secret() })
    }
}

//! Users' passwords and SCRAM keys. A user outlives its password's Secret.

use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::{Bundle, Name};
use holdfast_reconciler::secrets::{data, random_text, value_of};
use holdfast_reconciler::{Attempt, Desired, Identity, Inputs, Issue, Reason, Record};
use holdfast_runtime::{DATABASE_LABEL, digest};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::scram::{self, Credentials};
use crate::model::{KeyRef, Login, User};

/// On a SCRAM Secret: a digest of the user and of the version of the Secret that its keys were derived from.
const DERIVED_FROM: &str = "holdfast.dev/derived-from";
const LONGEST_PASSWORD: usize = 1024;

pub fn password(source: &KeyRef, secret: Option<&Secret>) -> Result<Sensitive, Issue> {
    let KeyRef { field, name, key } = source;
    let Some(secret) = secret else {
        return Err(Issue::waiting(
            Reason::SecretMissing,
            format!("{field}: Secret {name} does not exist; create it with the key {key}"),
        ));
    };
    let text = value_of(secret, key).and_then(|bytes| str::from_utf8(bytes).ok());
    text.filter(|text| (1..=LONGEST_PASSWORD).contains(&text.len())).map(Sensitive::new).ok_or_else(|| {
        let message =
            format!("{field}: Secret {name} needs the key `{key}`, with 1 to {LONGEST_PASSWORD} bytes of UTF-8 text");
        Issue::new(Reason::InvalidSecret, message)
    })
}

/// A user's keys in the last bundle.
pub fn in_use<'a>(bundle: &'a Bundle, user: &Name) -> Option<&'a Credentials> {
    bundle.users.iter().find(|listed| listed.name == *user).map(|listed| &listed.credentials)
}

#[derive(Clone, Default)]
pub struct Keys {
    /// Absent if the user has never had a password.
    pub credentials: Option<Credentials>,
    /// If it can be read.
    pub password: Option<Sensitive>,
    /// Why the keys do not follow the password.
    pub issue: Option<Issue>,
}

pub fn ensure(
    inputs: &Inputs,
    identity: &Identity,
    user: &User,
    previous: &Bundle,
    desired: &mut Desired,
) -> Attempt<Keys> {
    match &user.login {
        Some(login) => ensure_keys(inputs, identity, &user.name.name, login, in_use(previous, &user.name), desired),
        None => Ok(Keys { credentials: Some(Credentials::new()), ..Keys::default() }),
    }
}

fn ensure_keys(
    inputs: &Inputs,
    identity: &Identity,
    user: &str,
    login: &Login,
    in_use: Option<&Credentials>,
    desired: &mut Desired,
) -> Attempt<Keys> {
    let KeyRef { field, name, key } = &login.password;
    let given = inputs.secret(name)?;
    let generated = (given.is_none() && login.generated).then(|| Secret {
        metadata: identity.secret(name),
        data: data([(key, random_text(32).expose())]),
        ..Secret::default()
    });
    desired.records.extend(generated.clone().map(Record::Secret));

    let existing = inputs.secret(&login.scram_secret)?;
    let is_ours = existing.is_none_or(|secret| identity.generated(&secret.metadata));
    // The original operator's is taken over. Another database's, under the same name, is somebody else's password.
    let stored =
        existing.filter(|secret| is_ours || !secret.labels().contains_key(DATABASE_LABEL)).and_then(scram::read);
    let earlier = if is_ours { stored.as_ref().or(in_use) } else { in_use.or(stored.as_ref()) };

    let password = match password(&login.password, given.or(generated.as_ref())) {
        Ok(password) => password,
        Err(issue) => {
            let issue = (given.is_some() || earlier.is_none()).then_some(issue);
            return Ok(Keys { credentials: earlier.cloned(), password: None, issue });
        }
    };
    // Deriving takes tens of milliseconds, which a fleet cannot spend on each reconcile. A Secret that is about to be
    // created has no version, so its password stands in: that is too random for the digest to give it away.
    let by_content = || digest(&(user, key, &password));
    let origin = given.map_or_else(by_content, |source| digest(&(user, key, source.uid(), source.resource_version())));
    let recorded = existing.filter(|_| is_ours && stored.is_some()).and_then(|it| it.annotations().get(DERIVED_FROM));
    if recorded.is_some_and(|recorded| *recorded == origin || login.generated && *recorded == by_content()) {
        return Ok(Keys { credentials: stored, password: Some(password), issue: None });
    }
    let Some(credentials) = scram::derive(user, &password, earlier.unwrap_or(&Credentials::new())) else {
        let message = format!(
            "{field}: the password in Secret {name} has a character that SCRAM forbids, such as the line feed that \
             `echo` adds; remove it"
        );
        let issue = Some(Issue::new(Reason::InvalidSecret, message));
        return Ok(Keys { credentials: earlier.cloned(), password: None, issue });
    };
    if is_ours {
        let new = || Secret { metadata: identity.secret(&login.scram_secret), ..Secret::default() };
        let mut secret = Secret { data: Some(scram::to_data(&credentials)), ..existing.cloned().unwrap_or_else(new) };
        secret.annotations_mut().insert(DERIVED_FROM.into(), origin);
        desired.records.push(Record::Secret(secret));
    } else {
        let message = format!(
            "Secret {} is not this database's, so it does not follow the password of {user}; delete it, or choose \
             another scramCredentialsSecretName",
            login.scram_secret
        );
        desired.issues.warnings.push(Issue::new(Reason::SecretTaken, message));
    }
    Ok(Keys { credentials: Some(credentials), password: Some(password), issue: None })
}

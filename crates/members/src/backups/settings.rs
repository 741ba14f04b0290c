//! From a database's annotations, its policy and that policy's Secrets to what its agents are told.

use std::collections::BTreeMap;

use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::{Backups, Credentials, Storage};
use holdfast_runtime::findings::{Finding, Findings, Invalid};
use holdfast_runtime::object::Kind;
use holdfast_runtime::{Result, SecretReader};
use k8s_openapi::api::core::v1::Secret;

use super::choice::{Choice, POLICY_ANNOTATION};
use super::policy::Policy;
use super::schedule::Schedule;
use crate::annotations::field;
use crate::certificates::authorities;
use crate::secrets::value_of;
use crate::status::{Summary, condition};
use crate::{Refusal, Turn};

const SHORTEST_KEY: usize = 32;
const LONGEST_VALUE: usize = 16 * 1024;

/// What a database that asks for backups comes to.
pub struct Arrangement {
    pub policy: String,
    pub verdict: Result<Usable, Refusal>,
}

pub struct Usable {
    pub settings: Backups,
    /// Under the policy's prefix.
    pub path: String,
    pub schedule: Schedule,
}

/// The secrets that each base copy carries.
#[derive(Clone, Debug, PartialEq)]
pub enum Cargo {
    /// No copy is made unasked meanwhile, as it would be of no use.
    Awaited,
    /// One that could not be read keeps its earlier value.
    Read(BTreeMap<String, Sensitive>),
}

/// Until then, settings that are stored may be those of an earlier database of this name.
pub(super) fn has_data(summary: &Summary) -> bool {
    summary.holds(condition::PROVISIONED).is_some()
        || summary.backups.as_ref().is_some_and(|backups| backups.restorable_from.is_some())
}

impl<K: Kind> Turn<'_, K> {
    /// For the next bundle. A database that runs keeps the `previous` settings while its policy is of no use.
    pub async fn backup_settings(&mut self, previous: Option<&Backups>) -> Result<Option<Backups>> {
        self.arrangement = self.arrange().await?;
        let settings = self.arrangement.as_ref().map(|arrangement| match &arrangement.verdict {
            Ok(usable) => usable.settings.clone(),
            Err(_) => previous.filter(|_| has_data(&self.summary())).cloned().unwrap_or_default(),
        });
        Ok(settings.map(|settings| {
            let earlier = previous.iter().flat_map(|previous| previous.secrets.clone());
            let secrets = match &self.cargo {
                Some(Cargo::Read(read)) if settings.storage.is_some() => earlier.chain(read.clone()).collect(),
                _ => BTreeMap::new(),
            };
            Backups { secrets, ..settings }
        }))
    }

    pub(super) fn summary(&self) -> Summary {
        let summary = self.catalog.zip(self.object.status.as_ref()).map(|(catalog, status)| (catalog.summary)(status));
        summary.cloned().unwrap_or_default()
    }

    pub(super) async fn arrange(&mut self) -> Result<Option<Arrangement>> {
        let mut findings = Findings::default();
        let choice = Choice::read(K::KIND, &self.object.metadata, has_data(&self.summary()), &mut findings);
        self.note_ignored(findings.ignored);
        let Some(choice) = choice else { return Ok(None) };
        let verdict = match self.policy(&choice.policy, findings.errors) {
            Ok(policy) if self.cargo.is_some() && policy.key_secret.is_none() => {
                let message = format!(
                    "BackupPolicy {}: spec.encryption.secretName: the backups of a {} hold its keys, and so must be \
                     encrypted; name a Secret with a `key`",
                    choice.policy,
                    K::KIND
                );
                Err(Refusal::new("EncryptionRequired", message))
            }
            Ok(policy) => usable(&choice, policy, &self.secrets).await?,
            Err(refusal) => Err(refusal),
        };
        Ok(Some(Arrangement { policy: choice.policy, verdict }))
    }

    fn note_ignored(&mut self, mut findings: Vec<Finding>) {
        findings.retain(|finding| !self.outcome.ignored.contains(finding));
        self.outcome.ignored.extend(findings);
    }

    /// `errors` are those in the annotations.
    fn policy(&mut self, name: &str, errors: Vec<Finding>) -> Result<Policy, Refusal> {
        if !errors.is_empty() {
            return Err(Refusal::new("InvalidAnnotation", Invalid(errors)));
        }
        let Some(catalog) = self.catalog.filter(|catalog| !catalog.is_missing(&self.key, name)) else {
            let message = "the kinds BackupPolicy and Backup are not installed, or Holdfast may not list them; upgrade \
                           the chart with its CRDs, or run: holdfast crds | kubectl apply --server-side -f -";
            return Err(Refusal::new("BackupsNotInstalled", message));
        };
        let spec = catalog.policies.get(&self.key.sibling(name)).ok_or_else(|| {
            let cause = format!("BackupPolicy {name} does not exist in this namespace; create it");
            Refusal::waiting("PolicyMissing", format!("{}: {cause}", field(POLICY_ANNOTATION)))
        })?;
        let mut findings = Findings::default();
        let policy = Policy::read(spec.to_value(), &mut findings);
        let named = |it: Finding| Finding { field: format!("BackupPolicy {name}: {}", it.field), ..it };
        self.note_ignored(findings.ignored.into_iter().map(named).collect());
        policy
            .ok_or_else(|| Refusal::new("InvalidPolicy", format!("BackupPolicy {name}: {}", Invalid(findings.errors))))
    }
}

async fn usable(choice: &Choice, policy: Policy, secrets: &SecretReader<'_>) -> Result<Result<Usable, Refusal>> {
    let mut found = Vec::new();
    for name in [&policy.s3.credentials_secret, &policy.s3.ca_secret, &policy.key_secret].into_iter().flatten() {
        found.extend(secrets.get(name).await?);
    }
    let settings = settings(choice, &policy, &found.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    Ok(settings.map(|settings| Usable { settings, path: choice.path.clone(), schedule: policy.schedule }))
}

pub(super) fn settings(choice: &Choice, policy: &Policy, secrets: &[&Secret]) -> Result<Backups, Refusal> {
    let source =
        |field, name: &Option<String>| Some(Source { policy: &choice.policy, field, name: name.clone()?, secrets });
    let s3 = &policy.s3;
    let credentials = source("spec.storage.s3.credentialsSecret", &s3.credentials_secret).map(|it| it.credentials());
    let ca = source("spec.storage.s3.caSecret", &s3.ca_secret).map(|it| it.authorities());
    let key = source("spec.encryption.secretName", &policy.key_secret).map(|it| it.key());
    let storage = Storage {
        endpoint: s3.endpoint.clone(),
        region: s3.region.clone().unwrap_or("us-east-1".into()),
        bucket: s3.bucket.clone(),
        credentials: credentials.transpose()?,
        ca: ca.transpose()?,
    };
    Ok(Backups {
        storage: Some(storage),
        path: policy.locate(&choice.path),
        keep_seconds: policy.keep_seconds,
        key: key.transpose()?,
        restore: choice.restore_under(policy),
        ..Backups::default()
    })
}

/// A Secret that a policy names.
struct Source<'a> {
    policy: &'a str,
    field: &'static str,
    name: String,
    secrets: &'a [&'a Secret],
}

impl Source<'_> {
    fn credentials(&self) -> Result<Credentials, Refusal> {
        const KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
        const TOKEN: &str = "AWS_SESSION_TOKEN";
        let secret = self.secret(&KEYS.join(" and "))?;
        // They end up in headers.
        let word = |key: &str| {
            let word = text(secret, key).filter(|text| text.chars().all(|c| c.is_ascii_graphic()));
            word.map(Sensitive::new)
                .ok_or_else(|| self.invalid(&format!("needs the key {key}, with one word of ASCII")))
        };
        let has_token = value_of(secret, TOKEN).is_some_and(|token| !token.trim_ascii().is_empty());
        Ok(Credentials {
            access_key_id: word(KEYS[0])?,
            secret_access_key: word(KEYS[1])?,
            session_token: has_token.then(|| word(TOKEN)).transpose()?,
        })
    }

    fn authorities(&self) -> Result<String, Refusal> {
        let bytes = value_of(self.secret("ca.crt")?, "ca.crt").unwrap_or_default();
        authorities("ca.crt", bytes).map_err(|cause| self.invalid(&format!("is of no use, as {cause}")))
    }

    fn key(&self) -> Result<Sensitive, Refusal> {
        let needs = format!("`key`, with {SHORTEST_KEY} or more random characters, as from `openssl rand -base64 32`");
        let key = text(self.secret(&needs)?, "key").filter(|key| key.chars().count() >= SHORTEST_KEY);
        key.map(Sensitive::new).ok_or_else(|| self.invalid(&format!("needs {needs}")))
    }

    fn secret(&self, keys: &str) -> Result<&Secret, Refusal> {
        let Self { policy, field, name, secrets } = self;
        secrets.iter().copied().find(|secret| secret.metadata.name.as_ref() == Some(name)).ok_or_else(|| {
            let message =
                format!("BackupPolicy {policy}: {field}: Secret {name} does not exist; create it with {keys}");
            Refusal::waiting("SecretMissing", message)
        })
    }

    fn invalid(&self, cause: &str) -> Refusal {
        let Self { policy, field, name, .. } = self;
        Refusal::new("InvalidSecret", format!("BackupPolicy {policy}: {field}: Secret {name} {cause}; correct it"))
    }
}

/// Without the line feed that `echo` adds, so that a key opens its backups however its Secret was made.
fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(value_of(secret, key)?.trim_ascii()).ok().filter(|text| (1..=LONGEST_VALUE).contains(&text.len()))
}

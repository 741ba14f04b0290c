//! From a database's annotations, its policy and that policy's Secrets to what its agents are described.

use std::sync::Arc;

use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::{Backups, Credentials, Storage};
use holdfast_runtime::findings::{Finding, Findings, Invalid};
use k8s_openapi::api::core::v1::Secret;

use super::annotations::{BackupAnnotations, unsupported};
use super::cache::PolicyLookup;
use super::config::{BackupConfig, BackupInputs, Usable};
use super::policy::Policy;
use crate::annotations::POLICY_ANNOTATION;
use crate::annotations::field;
use crate::database::Database;
use crate::secrets::value_of;
use crate::status::condition;
use crate::tls::authorities;
use crate::{Attempt, BackupSupport, Inputs, Issue, Issues, Need, Reason, catch};

const SHORTEST_KEY: usize = 32;
const LONGEST_VALUE: usize = 16 * 1024;

pub(crate) fn configure(
    database: &dyn Database,
    kind: &str,
    inputs: &Inputs,
    issues: &mut Issues,
) -> Attempt<BackupInputs> {
    let (support, metadata) = (database.traits().backups, database.metadata());
    if support == BackupSupport::None {
        issues.warnings.extend(unsupported(kind, metadata).iter().map(|it| Issue::new(Reason::NoBackups, it)));
        return Ok(BackupInputs::default());
    }
    let has_data = database.summary().is_some_and(|summary| {
        summary.holds(condition::PROVISIONED).is_some()
            || summary.backups.as_ref().is_some_and(|backups| backups.restorable_from.is_some())
    });
    let mut findings = Findings::default();
    let mut config = None;
    if let Some(chosen) = BackupAnnotations::read(kind, metadata, has_data, &mut findings) {
        let verdict = policy(&chosen.policy, inputs, &mut findings).and_then(|policy| {
            if support == BackupSupport::DataAndSecrets && policy.key_secret.is_none() {
                let message = format!(
                    "BackupPolicy {}: spec.encryption.secretName: the backups of a {kind} hold its keys, and so \
                         must be encrypted; name a Secret with a `key`",
                    chosen.policy,
                );
                return Err(Issue::new(Reason::EncryptionRequired, message).into());
            }
            usable(&chosen, policy, inputs)
        });
        config = Some(Arc::new(BackupConfig { verdict: catch(verdict)?, policy: chosen.policy }));
    }
    findings.ignored.retain(|finding| !issues.ignored.contains(finding));
    issues.ignored.extend(findings.ignored);
    Ok(BackupInputs { config, has_data })
}

/// `findings` has those about the annotations, and gets the fields of the policy that are not acted on.
fn policy(name: &str, inputs: &Inputs, findings: &mut Findings) -> Attempt<Policy> {
    if !findings.errors.is_empty() {
        return Err(Issue::new(Reason::InvalidAnnotation, Invalid(findings.errors.clone())).into());
    }
    let spec = match inputs.answer(Need::BackupPolicy(name.into()))? {
        PolicyLookup::Found(spec) => spec,
        PolicyLookup::Missing => {
            let cause = format!("BackupPolicy {name} does not exist in this namespace; create it");
            return Err(Issue::waiting(Reason::PolicyMissing, format!("{}: {cause}", field(POLICY_ANNOTATION))).into());
        }
        PolicyLookup::NotInstalled => {
            let message = "the kinds BackupPolicy and Backup are not installed, or Holdfast may not list them; upgrade \
                           the chart with its CRDs, or run: holdfast crds | kubectl apply --server-side -f -";
            return Err(Issue::new(Reason::BackupsNotInstalled, message).into());
        }
    };
    let mut own = Findings::default();
    let policy = Policy::read(spec.to_value(), &mut own);
    let named = |it: Finding| Finding { field: format!("BackupPolicy {name}: {}", it.field), ..it };
    findings.ignored.extend(own.ignored.into_iter().map(named));
    Ok(policy
        .ok_or_else(|| Issue::new(Reason::InvalidPolicy, format!("BackupPolicy {name}: {}", Invalid(own.errors))))?)
}

fn usable(choice: &BackupAnnotations, policy: Policy, inputs: &Inputs) -> Attempt<Usable> {
    let mut found = Vec::new();
    for name in [&policy.s3.credentials_secret, &policy.s3.ca_secret, &policy.key_secret].into_iter().flatten() {
        found.extend(inputs.secret(name)?);
    }
    Ok(Usable { settings: settings(choice, &policy, &found)?, path: choice.path.clone(), schedule: policy.schedule })
}

pub(super) fn settings(choice: &BackupAnnotations, policy: &Policy, secrets: &[&Secret]) -> Result<Backups, Issue> {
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
    fn credentials(&self) -> Result<Credentials, Issue> {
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

    fn authorities(&self) -> Result<String, Issue> {
        let bytes = value_of(self.secret("ca.crt")?, "ca.crt").unwrap_or_default();
        authorities("ca.crt", bytes).map_err(|cause| self.invalid(&format!("is of no use, as {cause}")))
    }

    fn key(&self) -> Result<Sensitive, Issue> {
        let needs = format!("`key`, with {SHORTEST_KEY} or more random characters, as from `openssl rand -base64 32`");
        let key = text(self.secret(&needs)?, "key").filter(|key| key.chars().count() >= SHORTEST_KEY);
        key.map(Sensitive::new).ok_or_else(|| self.invalid(&format!("needs {needs}")))
    }

    fn secret(&self, keys: &str) -> Result<&Secret, Issue> {
        let Self { policy, field, name, secrets } = self;
        secrets.iter().copied().find(|secret| secret.metadata.name.as_ref() == Some(name)).ok_or_else(|| {
            let message =
                format!("BackupPolicy {policy}: {field}: Secret {name} does not exist; create it with {keys}");
            Issue::waiting(Reason::SecretMissing, message)
        })
    }

    fn invalid(&self, cause: &str) -> Issue {
        let Self { policy, field, name, .. } = self;
        Issue::new(Reason::InvalidSecret, format!("BackupPolicy {policy}: {field}: Secret {name} {cause}; correct it"))
    }
}

/// Without the line feed that `echo` adds, so that a key opens its backups however its Secret was made.
fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(value_of(secret, key)?.trim_ascii()).ok().filter(|text| (1..=LONGEST_VALUE).contains(&text.len()))
}

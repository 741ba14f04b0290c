use holdfast_protocol::backup::Backups;
use holdfast_runtime::findings::{Findings, Invalid};
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::backups::annotations::BackupAnnotations;
use crate::backups::policy::Policy;
use crate::backups::settings::settings;
use crate::secrets::data;

const KEY: &str = "0123456789abcdef0123456789abcdef";

/// A valid policy, with one field set. Those of `s3` start with a dot.
fn policy(field: &str, value: Value) -> Result<Policy, String> {
    let s3 = json!({"bucket": "vault", "prefix": "/all/", "credentialsSecret": "login"});
    let (mut spec, mut findings) = (json!({"storage": {"s3": s3}}), Findings::default());
    match field.strip_prefix('.') {
        Some(field) => spec["storage"]["s3"][field] = value,
        None => spec[field] = value,
    }
    Policy::read(spec, &mut findings).ok_or_else(|| Invalid(findings.errors).to_string())
}

fn choice(annotations: &[(&str, &str)], has_data: bool) -> (Option<BackupAnnotations>, Findings) {
    let annotations = annotations.iter().map(|(key, value)| (format!("holdfast.dev/{key}"), value.to_string()));
    let (name, namespace) = (Some("db".into()), Some("shop".into()));
    let metadata = ObjectMeta { name, namespace, annotations: Some(annotations.collect()), ..ObjectMeta::default() };
    let mut findings = Findings::default();
    (BackupAnnotations::read("Postgres", &metadata, has_data, &mut findings), findings)
}

fn secret<const N: usize>(name: &str, entries: [(&str, &str); N]) -> Secret {
    Secret {
        metadata: ObjectMeta { name: Some(name.into()), ..Default::default() },
        data: data(entries),
        ..Default::default()
    }
}

fn arranged(policy: &Policy, annotations: &[(&str, &str)], secrets: &[&Secret]) -> Result<Backups, String> {
    let choice = choice(&[&[("backup-policy", "p")], annotations].concat(), false).0.unwrap();
    settings(&choice, policy, secrets).map_err(|refusal| refusal.message)
}

#[test]
fn a_bad_policy_gets_its_field_and_cause() {
    for (field, value, want) in [
        (".bucket", json!("s3://vault"), "s3.bucket: \"s3://vault\" is no bucket's name"),
        (".prefix", json!("a/../b"), "s3.prefix: \"a/../b\" is no path"),
        (".prefix", json!("a//b"), "is no path"),
        (".prefix", json!("a@b"), "is no path"),
        (".prefix", json!("a".repeat(401)), "up to 400 bytes"),
        (".region", json!("eu west"), "s3.region"),
        (".endpoint", json!("s3.example.com"), "s3.endpoint: it is no server's URL"),
        (".endpoint", json!("https://me:hunter2@s3.example.com"), "no login"),
        (".endpoint", json!("https://s3.example.com:99999"), "s3.endpoint"),
        (".endpoint", json!("https://s3.example.com/?a=b"), "s3.endpoint"),
        (".workloadIdentity", json!(true), "one way to log in"),
        (".credentialsSecret", Value::Null, "one way to log in"),
        (".caSecret", json!("other/ca"), "s3.caSecret"),
        ("schedule", json!("0 0 2 * * *"), "spec.schedule"),
        ("schedule", json!("61 * * * *"), "spec.schedule"),
        ("schedule", json!("0 0 30 2 *"), "spec.schedule"),
        ("schedule", json!(""), "spec.schedule"),
        ("timeZone", json!("Berlin"), "spec.timeZone"),
        ("retention", json!("6m"), "spec.retention"),
        ("retention", json!("0d"), "spec.retention"),
        ("retention", json!("99999999999999999w"), "spec.retention"),
        ("retension", json!("1d"), "unknown field"),
        ("encryption", json!({}), "spec.encryption.secretName"),
    ] {
        let got = policy(field, value.clone()).err().unwrap_or_default();
        assert!(got.contains(want) && !got.contains("hunter2"), "{field}: {value} gave {got:?}");
    }
    for endpoint in ["http://s3.example.com:9000/", "https://[2001:db8::1]", "https://[2001:db8::1]:9000/s3"] {
        assert_eq!(policy(".endpoint", json!(endpoint)).err(), None);
    }
    assert_eq!(policy("retention", json!("2w")).unwrap().keep_seconds, 14 * 86_400);
}

#[test]
fn a_slip_in_an_annotation_never_gives_an_empty_database() {
    let named = ("backup-policy", "p");
    for (annotations, want) in [
        (&[("restore-to", "latest")][..], "backup-policy]: the other annotations need it"),
        (&[("backup-policy", "")], "no object's name"),
        (&[named, ("restore-time", "latest")], "restore-time]: unknown annotation"),
        (&[named, ("restore-to", "2026-03-01T14:30:00")], "with its zone"),
        (&[named, ("restore-from", "")], "is no path"),
        (&[named, ("restore-from", "a@")], "is no history"),
        (&[named, ("backup-path", "../other")], "is no path"),
    ] {
        let (choice, findings) = choice(annotations, false);
        let got = Invalid(findings.errors).to_string();
        assert!(choice.is_some() && got.contains(want), "{annotations:?} gave {got:?}");
    }
    assert_eq!(choice(&[("paused", "true")], false).0, None);
    let (off, findings) = choice(&[("restore-to", "latest")], true);
    assert_eq!((off, findings.errors.len(), findings.ignored.len()), (None, 0, 1));
}

#[test]
fn every_path_is_under_the_prefix() {
    let policy = policy(".region", Value::Null).unwrap();
    let login = secret("login", [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key")]);
    let own = "all/shop/postgres-db";
    for (annotations, want) in [
        (&[][..], (own, None, None)),
        (&[("restore-to", "latest")], (own, Some(own), None)),
        (&[("backup-path", "/mine/"), ("restore-from", "old@h1")], ("all/mine", Some("all/old@h1"), None)),
        (&[("restore-to", "2026-03-01T15:30:00.5+01:00")], (own, Some(own), Some("2026-03-01T14:30:00.5Z"))),
    ] {
        let Backups { path, restore, .. } = arranged(&policy, annotations, &[&login]).unwrap();
        assert_eq!((&*path, restore.from.as_deref(), restore.to.as_deref()), want);
    }
}

#[test]
fn secrets_are_checked_and_never_quoted() {
    let login = |key: &str| secret("login", [("AWS_ACCESS_KEY_ID", "id\n"), ("AWS_SECRET_ACCESS_KEY", key)]);
    let (encrypted, private) =
        (policy("encryption", json!({"secretName": "k"})).unwrap(), policy(".caSecret", json!("k")).unwrap());
    for (policy, secrets, want) in [
        (&encrypted, vec![], "credentialsSecret: Secret login does not exist"),
        (&encrypted, vec![login("hunter2\r\nHost: a")], "needs the key AWS_SECRET_ACCESS_KEY"),
        (&encrypted, vec![login("fine"), secret("k", [("key", "hunter2")])], "32 or more"),
        (&private, vec![login("fine"), secret("k", [("ca.crt", "hunter2")])], "does not hold PEM"),
    ] {
        let got = arranged(policy, &[], &secrets.iter().collect::<Vec<_>>()).unwrap_err();
        assert!(got.contains(want) && !got.contains("hunter2"), "{got}");
    }
    let good = arranged(&encrypted, &[], &[&login("fine"), &secret("k", [("key", &format!("{KEY}\n"))])]).unwrap();
    let credentials = good.storage.unwrap().credentials.unwrap();
    assert_eq!([good.key.unwrap().expose(), credentials.access_key_id.expose()], [KEY, "id"]);
}

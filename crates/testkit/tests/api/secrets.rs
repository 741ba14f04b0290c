//! Credentials, settings and certificates in Secrets.

use anyhow::{Context, ensure};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::harness::*;

async fn wait_password(db: &Database<'_>, want: &str) {
    wait_for("the password to reach the bundle", async || {
        ensure!(bundle(db).await?.password.expose() == want);
        Ok(())
    })
    .await;
}

async fn wait_certificate(db: &Database<'_>, want: &str) {
    wait_for("the certificate to reach the bundle", async || {
        ensure!(bundle(db).await?.tls.context("there is none")?.certificate == want);
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_users_secrets_are_awaited_followed_and_never_written_or_shown() {
    let (lab, operator) = start("users").await;
    let audit = lab.audit();
    let spec =
        json!({"authSecret": {"name": "login", "externallyManaged": true}, "configuration": {"secretName": "tuning"}});
    let db = Database::apply(&lab, "db", spec).await;
    assert!(wait_reason(&db, "Reconciling", "SecretMissing").await.contains("tuning"));
    lab.put_secret("tuning", json!({"user.conf": "archive_command = 'push --key=hunter0'"})).await;
    lab.put_secret("login", json!({"username": "admin"})).await;
    assert!(wait_reason(&db, "Stalled", "InvalidSecret").await.contains("`password`"));
    lab.put_secret("login", json!({"username": "admin", "password": "hunter1"})).await;
    settle(&db).await;

    lab.put_secret("login", json!({"username": "admin", "password": "hunter2"})).await;
    wait_password(&db, "hunter2").await;
    lab.put_secret("login", json!({"username": "root", "password": "hunter3"})).await;
    wait_reason(&db, "Stalled", "UsernameChangeRefused").await;
    lab.kubectl(&["delete", "secret", "login"]).await.success();
    wait_reason(&db, "Reconciling", "SecretMissing").await;
    wait_password(&db, "hunter2").await;

    let writes = operator.writes(&audit);
    assert!(!writes.iter().any(|write| write.ends_with(" login") || write.ends_with(" tuning")), "{writes:?}");
    let visible = lab.kubectl(&["get", "postgreses,events,pods,statefulsets", "-oyaml"]).await.success();
    assert!(!visible.contains("hunter") && !operator.log().contains("hunter"));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_lost_generated_secret_comes_back_with_the_same_password() {
    let (lab, _operator) = start("lost").await;
    let db = create(&lab, "db", json!({"replicas": 1})).await;
    let password = db.password().await.unwrap();
    for secret in ["db-auth", "db-bundle"] {
        lab.kubectl(&["delete", "secret", secret, "--wait=false"]).await.success();
        assert_eq!(wait_for("the Secret", async || db.password().await).await, password);
        wait_password(&db, &password).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn an_issuer_is_awaited_and_never_replaced_by_our_own_authority() {
    let (lab, mut operator) = start("issuer").await;
    let db =
        Database::apply(&lab, "db", json!({"clientAuthMode": "cert", "tls": {"issuerRef": {"name": "company"}}})).await;
    assert!(wait_reason(&db, "Stalled", "CertManagerMissing").await.contains("tls: {}"));
    wait_names(&lab, "secrets,statefulsets", &["db-auth"]).await;

    lab.install_kind("cert-manager.io", "Certificate").await;
    wait_reason(&db, "Reconciling", "CertificatePending").await;
    let client = lab.object("certificate", "db-client-cert").await.unwrap()["spec"].take();
    assert_eq!(client["issuerRef"], json!({"group": "cert-manager.io", "kind": "Issuer", "name": "company"}));
    assert_eq!(client["commonName"], "postgres");
    lab.answer_certificate("db-client-cert").await;
    lab.answer_certificate("db-server-cert").await;
    settle(&db).await;
    operator.assert_at_rest(&lab, "db-bundle").await;

    let renewed = lab.answer_certificate("db-server-cert").await;
    wait_certificate(&db, &renewed).await;
    let damage = r#"{"stringData": {"tls.key": "oops"}}"#;
    lab.kubectl(&["patch", "secret", "db-server-cert", "-p", damage]).await.success();
    wait_reason(&db, "Stalled", "InvalidCertificate").await;
    assert!(bundle(&db).await.unwrap().tls.unwrap().key.expose().contains("PRIVATE KEY"));

    db.edit(json!({"tls": {"issuerRef": null}})).await;
    settle(&db).await;
    wait_names(&lab, "certificates", &[]).await;
    assert_eq!(bundle(&db).await.unwrap().tls.unwrap().ca, lab.secret_text("db-ca", "tls.crt").await.unwrap());
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_bundle_keeps_its_certificate_while_any_member_uses_tls() {
    let (lab, _operator) = start("tls-off").await;
    let db = create(&lab, "db", json!({"tls": {}})).await;
    wait_certificate(&db, &lab.secret_text("db-server-cert", "tls.crt").await.unwrap()).await;
    for (tls, changes) in
        [(json!({}), false), (json!({"certificates": [{"alias": "server", "dnsNames": ["a.example.com"]}]}), true)]
    {
        let proposed = holdfast_testkit::postgres::manifest("db", json!({"tls": tls})).to_string();
        let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &proposed).await.success();
        assert_eq!(plan.contains("a new certificate at once"), changes, "{plan}");
    }
    let bare =
        holdfast_testkit::postgres::manifest("db", json!({"sslMode": "disable", "streamingMode": "Asynchronous"}));
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &bare.to_string()).await.success();
    assert!(plan.contains("TLS goes off") && plan.contains("a failover can lose some"), "{plan}");
    db.edit(json!({"tls": null, "sslMode": "disable"})).await;
    db.wait_condition("Reconciling", "True").await;
    let midway = bundle(&db).await.unwrap();
    assert!(midway.tls.is_some() && midway.configs.len() == 2);
    settle(&db).await;
    let done = bundle(&db).await.unwrap();
    assert!(done.tls.is_none() && done.configs.len() == 1);
}

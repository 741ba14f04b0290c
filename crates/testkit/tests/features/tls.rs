//! TLS from Holdfast's own authority and from an issuer.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, Output, run, wait_for};
use serde_json::json;

use crate::checks::*;

const VERIFIED: &str = "user=postgres sslmode=verify-full sslrootcert=/tmp/ca.crt";
const WITH_CERTIFICATE: &str = "sslcert=/tmp/tls.crt sslkey=/tmp/tls.key";
const SESSION: &str = "select ssl, client_dn from pg_stat_ssl where pid = pg_backend_pid()";

/// Gives the client pod the files of a Secret.
async fn hand_over(db: &Database<'_>, secret: &str) {
    for file in ["ca.crt", "tls.crt", "tls.key"] {
        let text = db.lab.secret_text(secret, file).await.unwrap();
        db.in_client(&["sh", "-c", r#"umask 077; printf %s "$2" >"/tmp/$1""#, "sh", file, &text]).await.success();
    }
}

async fn log_in(db: &Database<'_>, host: &str) -> Output {
    db.psql(&format!("host={host} {VERIFIED} {WITH_CERTIFICATE}"), "", SESSION).await
}

/// The certificate that a member presents.
async fn presented(address: &str) -> anyhow::Result<String> {
    let script = r#"openssl s_client -starttls postgres -connect "$0:5432" </dev/null | openssl x509"#;
    run(&["sh", "-c", script, address], "").await.result()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn our_own_authority_secures_every_name_and_renews_without_a_restart() {
    let lab = Lab::shared("own-ca").await;
    let short_lived = json!([{"alias": "server", "duration": "1h", "renewBefore": "59m45s"}]);
    let db = Database::apply(&lab, "db", json!({"replicas": 2, "tls": {"certificates": short_lived}})).await;
    wait_for("the members to be made", async || db.member("db-1").await).await;
    db.wait_members().await;
    let before = db.incarnations().await;
    for member in db.members().await.unwrap() {
        let first = presented(&member.ip).await.unwrap();
        wait_for("a renewed certificate", async || {
            ensure!(presented(&member.ip).await? != first);
            Ok(())
        })
        .await;
    }
    assert_eq!(db.incarnations().await, before);

    hand_over(&db, "db-client-cert").await;
    let password = db.password().await.unwrap();
    for host in ["db", "db.own-ca.svc", "db-standby.own-ca.svc.cluster.local", "db-1.db-pods"] {
        let connection = format!("host={host} {VERIFIED}");
        assert_eq!(wait_for(host, async || db.psql(&connection, &password, SESSION).await.result()).await, "t|");
    }
    let plain = db.psql("host=db user=postgres sslmode=disable", &password, "select 1").await.failure();
    assert!(plain.contains("no encryption"), "{plain}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_certificate_logs_in_and_a_password_or_the_servers_key_does_not() {
    let lab = Lab::shared("cert-login").await;
    let db = Database::create(&lab, "postgres", json!({"replicas": 1, "clientAuthMode": "cert", "tls": {}})).await;
    hand_over(&db, "postgres-client-cert").await;
    assert_eq!(wait_for("a login", async || log_in(&db, "postgres").await.result()).await, "t|/CN=postgres");
    let refused =
        db.psql(&format!("host=postgres {VERIFIED}"), &db.password().await.unwrap(), "select 1").await.failure();
    assert!(refused.contains("requires a valid client certificate"), "{refused}");

    // The database is named after its superuser, so only its purpose tells the server's certificate from the client's.
    hand_over(&db, "postgres-server-cert").await;
    let refused = log_in(&db, "postgres").await.failure();
    assert!(refused.contains("unsupported certificate"), "{refused}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_issuers_new_certificate_reaches_running_members_and_a_deleted_one() {
    let lab = Lab::shared("issuer").await;
    lab.install_kind("cert-manager.io", "Certificate").await;
    let spec = json!({"clientAuthMode": "cert", "sslMode": "verify-full", "tls": {"issuerRef": {"name": "company"}}});
    let db = Database::apply(&lab, "db", spec).await;
    lab.answer_certificate("db-server-cert").await;
    lab.answer_certificate("db-client-cert").await;
    db.wait_ready().await;
    hand_over(&db, "db-client-cert").await;
    assert_eq!(wait_for("a login", async || log_in(&db, "db").await.result()).await, "t|/CN=postgres");

    let deleted = db.standbys().await.remove(0).name;
    let others = async || db.incarnations().await.into_iter().filter(|(name, ..)| *name != deleted).collect::<Vec<_>>();
    let before = others().await;
    let renewed = lab.answer_certificate("db-server-cert").await;
    replace_pod(&db, &deleted).await;
    wait_for("every member to present the new certificate", async || {
        for member in db.members().await? {
            ensure!(presented(&member.ip).await? == renewed.trim(), "{} does not", member.name);
        }
        Ok(())
    })
    .await;
    assert_eq!(others().await, before);
    wait_for("a login on a standby", async || log_in(&db, "db-standby").await.result()).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn tls_is_offered_by_default_and_goes_on_and_off_without_a_restart() {
    const ENCRYPTED: &str = "select bool_and(ssl) filter (where pid = pg_backend_pid()), \
                             bool_and(ssl) filter (where pid in (select pid from pg_stat_replication)) from pg_stat_ssl";
    let lab = Lab::shared("tls-switch").await;
    let db = Database::create(&lab, "db", json!({"replicas": 2, "streamingMode": "Synchronous"})).await;
    let (before, password) = (db.incarnations().await, db.password().await.unwrap());
    hand_over(&db, "db-client-cert").await;
    for (spec, verified, plain) in [
        (json!({}), Some("t|t"), Some("f|t")),
        (json!({"tls": {}}), Some("t|t"), None),
        (json!({"tls": null, "sslMode": "disable"}), None, Some("f|f")),
        (json!({"sslMode": "prefer"}), Some("t|t"), Some("f|t")),
    ] {
        db.edit(spec.clone()).await;
        db.wait_ready().await;
        wait_for(&format!("{spec} to be in force"), async || {
            for (client, want) in [(VERIFIED, verified), ("user=postgres sslmode=disable", plain)] {
                let got = db.psql(&format!("host=db {client}"), &password, ENCRYPTED).await.result();
                ensure!(got.as_deref().ok() == want, "{client} gets {got:?}");
            }
            Ok(())
        })
        .await;
        db.sql("create table notes (); drop table notes").await;
    }
    assert_eq!(db.incarnations().await, before);
}

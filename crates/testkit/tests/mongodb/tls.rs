//! TLS on a running set, its renewal, and the horizons that depend on it.

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, doc, run_command};
use holdfast_testkit::{Lab, run, wait_for};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::checks::*;

pub type Authority = CertifiedIssuer<'static, KeyPair>;

/// Other names for the members. They resolve too, through the lab's search domains.
const OUTSIDE: [&str; 3] = ["db-0.db-svc.tls", "db-1.db-svc.tls", "db-2.db-svc.tls"];

pub fn parameters(common_name: &str, names: Vec<String>) -> CertificateParams {
    let mut parameters = CertificateParams::new(names).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

pub fn authority() -> Authority {
    let mut parameters = parameters("authority", Vec::new());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// Puts a new certificate in the members' Secret, and returns it.
async fn issue(lab: &Lab, authority: &Authority) -> String {
    let names = OUTSIDE.into_iter().chain(["*.db-svc.tls.svc.cluster.local"]).map(String::from).collect();
    let key = KeyPair::generate().unwrap();
    let certificate = parameters("db", names).signed_by(&key, authority).unwrap().pem();
    lab.put_secret("db-tls", json!({"tls.crt": certificate, "tls.key": key.serialize_pem()})).await;
    certificate
}

async fn wait_served(db: &ReplicaSet<'_>, certificate: &str) {
    wait_for("every member to show the certificate", async || {
        for member in db.members().await? {
            let address = format!("{}:27017", member.ip);
            ensure!(!member.ip.is_empty(), "{} has no address", member.name);
            let shown = run(&["timeout", "5", "openssl", "s_client", "-connect", &address], "").await;
            ensure!(shown.stdout.contains(certificate.trim()), "{} shows another, or none", member.name);
        }
        Ok(())
    })
    .await;
}

async fn wait_mode(db: &ReplicaSet<'_>, mode: &str) {
    wait_all_answer(db, doc! {"getParameter": 1, "tlsMode": 1}, "/tlsMode", json!(mode)).await;
}

fn tls(fields: Value) -> Value {
    json!({"security": {"tls": fields}})
}

async fn check_horizons(db: &ReplicaSet<'_>) {
    let hosts = OUTSIDE.map(|name| format!("{name}:27017"));
    db.change(json!({"replicaSetHorizons": hosts.iter().map(|host| json!({"outside": host})).collect::<Vec<_>>()}))
        .await;
    let from_outside = db.connection_string().await.unwrap().replace(".svc.cluster.local", "");
    wait_for("a client from outside to be given the outside names", async || {
        let hello = run_command(&db.connect_with(&from_outside).await?, "admin", doc! {"hello": 1}).await?;
        let mut given: Vec<String> = serde_json::from_value(hello["hosts"].clone())?;
        given.sort();
        ensure!(given == hosts, "it is given {given:?}");
        Ok(())
    })
    .await;

    let said = assert_refused(db, json!({"members": 4}), "replicaSetHorizons", json!({"members": 3})).await;
    assert!(said.contains('3') && said.contains('4'), "{said}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn tls_is_turned_on_and_renewed_while_clients_write() {
    let lab = Lab::shared("tls").await;
    let db = ReplicaSet::create(&lab, "db", json!({})).await;
    let (plain, plain_login) = (db.record().await, db.connection_string().await.unwrap());

    let authority = authority();
    db.trust(&authority.pem());
    lab.put_secret("db-ca", json!({"ca.crt": authority.pem()})).await;
    let first = issue(&lab, &authority).await;
    let secrets = json!({"certificateKeySecretRef": {"name": "db-tls"}, "caCertificateSecretRef": {"name": "db-ca"}});
    db.change(tls(both(secrets, json!({"enabled": true, "optional": true})))).await;
    wait_mode(&db, "preferTLS").await;
    wait_served(&db, &first).await;
    assert!(db.connection_string().await.unwrap().contains("ssl=true"));
    let encrypted = db.record().await;
    plain.finish(&db).await.assert_safe();

    let before = db.incarnations().await;
    db.change(tls(json!({"optional": false}))).await;
    wait_mode(&db, "requireTLS").await;
    let unencrypted = db.connect_with(&plain_login).await.unwrap();
    assert!(run_command(&unencrypted, "admin", doc! {"ping": 1}).await.is_err());
    drop(unencrypted);

    check_horizons(&db).await;
    db.change(json!({"replicaSetHorizons": null})).await;
    assert_refused(&db, tls(json!({"enabled": false})), "TlsChangeRefused", tls(json!({"enabled": true}))).await;

    // The pod goes before the others can have seen the new certificate.
    let deleted = db.secondaries().await.remove(0);
    let second = issue(&lab, &authority).await;
    lab.delete_pod(&deleted.name).await;
    db.wait_replaced(&deleted).await;
    wait_served(&db, &second).await;
    db.wait_running().await;
    let after = db.incarnations().await;
    assert!(after.iter().all(|member| before.contains(member) || member.0 == deleted.name), "{before:?}, {after:?}");
    encrypted.finish(&db).await.assert_safe();
}

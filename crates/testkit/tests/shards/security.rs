//! A small cluster on 8.0: what changes on all its parts at once, and the commands.

use anyhow::ensure;
use holdfast_testkit::mongodb::{Deployment, Ledger, deployment, doc};
use holdfast_testkit::{Lab, wait_for};
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

fn small(more: Value) -> Value {
    // The server would otherwise take five minutes over the smallest collection.
    let brisk = json!({"additionalMongodConfig": {"setParameter.reshardingMinimumOperationDurationMillis": 0}});
    let mut spec = json!({"mongodsPerShardCount": 1, "configServerCount": 1, "mongosCount": 1, "configSrv": brisk, "shard": brisk});
    json_patch::merge(&mut spec, &more);
    spec
}

async fn issue_certificates(lab: &Lab) {
    let named = |name: &str, hosts: Vec<String>| {
        let mut parameters = CertificateParams::new(hosts).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    };
    let mut parameters = named("authority", Vec::new());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    lab.kubectl(&["create", "configmap", "db-ca", &format!("--from-literal=ca-pem={}", authority.pem())])
        .await
        .success();
    for (set, service) in [("config", "cs"), ("0", "sh"), ("1", "sh"), ("mongos", "svc")] {
        let (key, hosts) =
            (KeyPair::generate().unwrap(), vec![format!("*.db-{service}.{}.svc.cluster.local", lab.namespace)]);
        let certificate = named(set, hosts).signed_by(&key, &authority).unwrap().pem();
        lab.put_secret(&format!("p-db-{set}-cert"), json!({"tls.crt": certificate, "tls.key": key.serialize_pem()}))
            .await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn tls_and_a_new_key_reach_every_part_and_a_shard_leaves_with_no_failed_write() {
    let lab = Lab::shared("security").await;
    issue_certificates(&lab).await;
    let db = Deployment::create(&lab, "db", "ShardedCluster", small(json!({}))).await;
    let secure = json!({"security": {"certsSecretPrefix": "p"}});
    let manifest = deployment("db", "ShardedCluster", small(secure.clone())).to_string();
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &manifest).await.success();
    let places = ["db-config-0", "db-0-0", "db-1-0", "db-mongos-0"].map(|pod| plan.find(pod).expect(&plan));
    assert!(places.is_sorted(), "{plan}");
    db.change(secure).await;
    assert!(db.connection_string("root").await.unwrap().contains("ssl=true"));
    assert_eq!(db.command(doc! {"getParameter": 1, "tlsMode": 1}).await["tlsMode"], "requireTLS");

    let before = db.members().await.unwrap();
    lab.put_secret("db-config-keyfile", json!({"keyfile": "dGhlIGtleSBhZnRlciB0aGUgcm90YXRpb24"})).await;
    wait_for("every part to have restarted", async || {
        ensure!(db.members().await?.iter().all(|now| before.iter().all(|old| old.uid != now.uid)));
        Ok(())
    })
    .await;
    db.wait_running().await;
    for set in ["db-config", "db-0", "db-1", "db-mongos"] {
        let bundle: Value =
            serde_json::from_str(&lab.secret_text(&format!("{set}-bundle"), "bundle.json").await.unwrap()).unwrap();
        assert_eq!(bundle["keys"], json!(["dGhlIGtleSBhZnRlciB0aGUgcm90YXRpb24"]), "{set}");
    }

    let status: Value = serde_json::from_str(&lab.holdfast(&["status", "db", "-o", "json"]).await.success()).unwrap();
    let roles: Vec<_> = status["members"].as_array().unwrap().iter().map(|it| it["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["primary", "primary", "primary", "router"]);
    assert!(lab.holdfast(&["switchover", "db"]).await.failure().contains("--part with one of db-config, db-0, db-1"));
    db.change(json!({"shardOverrides": [{"shardNames": ["db-0"], "members": 2}]})).await;
    lab.holdfast(&["switchover", "db", "--to", "db-0-1"]).await.success();

    let ledger = Ledger::start(&db).await;
    db.change(json!({"shardCount": 1})).await;
    let entries = ledger.finish().await;
    entries.assert_kept(&db.connect().await, Timestamp::now()).await;
    assert_eq!(entries.failed, [""; 0]);
}

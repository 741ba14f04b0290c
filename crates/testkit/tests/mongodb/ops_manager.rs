//! Ops Manager in one cluster, played by its stand-in.

mod projects;
mod stores;

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::{FIRST_RELEASE, OpsManager, ReplicaSet, SECOND_RELEASE};
use holdfast_testkit::{Lab, true_condition, wait_for};
use rcgen::KeyPair;
use serde_json::{Value, json};

use crate::tls::{authority, parameters};

const DAEMONS: &str = "daemon/configs";

async fn issue_certificates(lab: &Lab) {
    let authority = authority();
    for (secret, name) in [("p-om-cert", "om-svc"), ("p-om-db-cert", "*.om-db-svc")] {
        let (key, names) = (KeyPair::generate().unwrap(), vec![format!("{name}.{}.svc.cluster.local", lab.namespace)]);
        let certificate = parameters(secret, names).signed_by(&key, &authority).unwrap().pem();
        lab.put_secret(secret, json!({"tls.crt": certificate, "tls.key": key.serialize_pem()})).await;
    }
    let data = json!({"mms-ca.crt": authority.pem(), "ca-pem": authority.pem(), "ca.pem": authority.pem()});
    lab.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": data}).to_string())
        .await;
}

fn secure_spec() -> Value {
    let security = json!({"certsSecretPrefix": "p", "tls": {"ca": "ca"}});
    json!({
        "replicas": 2, "security": security, "applicationDatabase": {"security": security},
        "externalConnectivity": {"type": "NodePort", "port": 30443},
        "backup": {
            "members": 2, "assignmentLabels": ["east"],
            "encryption": {"kmip": {"server": {"url": "keys.invalid:5696", "ca": "ca"}}},
            "s3OpLogStores": [OpsManager::bucket("oplog")], "s3Stores": [OpsManager::bucket("snapshots")],
        },
    })
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn it_starts_in_order_with_tls_upgrades_and_returns_over_kept_volumes() {
    let lab = Lab::shared("om-life").await;
    let om = OpsManager::prepare(&lab, "om").await;
    issue_certificates(&lab).await;
    om.apply(&secure_spec()).await;
    let status = om.wait_running_in_order().await;
    let application = &status["opsManager"];
    assert_eq!(application["url"], "https://om-svc.om-life.svc.cluster.local:8443");
    assert_eq!(json!([application["replicas"], application["version"]]), json!([2, FIRST_RELEASE]));
    assert!(true_condition(&json!({"status": status}), "Ready").is_some());
    let ports = lab.object("service", "om-svc-ext").await.unwrap()["spec"]["ports"].take();
    assert_eq!(json!([ports[0]["nodePort"], ports[0]["targetPort"], ports[1]["port"]]), json!([30443, 8443, 25999]));
    om.wait_listed(DAEMONS, "/labels/0", &["east", "east"]).await;

    println!("A new member of the database and a larger head restart nothing, and a removed daemon is unregistered");
    let mut pods = om.pods().await;
    om.edit(json!({"applicationDatabase": {"members": 4}, "backup": {"members": 1, "headDB": {"storage": "200Mi"}}}))
        .await;
    om.wait_listed(DAEMONS, "/machine/machine", &["om-backup-daemon-0.om-backup-daemon-svc.om-life.svc.cluster.local"])
        .await;
    om.wait_running().await;
    assert!(lab.secret_text("om-files", "connectionString").await.unwrap().contains("om-db-3."));
    let head = lab.object("pvc", "head-om-backup-daemon-0").await.unwrap();
    assert_eq!(head["spec"]["resources"]["requests"]["storage"], "200Mi");
    pods.retain(|pod| !pod.starts_with("om-backup-daemon-1"));
    assert_eq!(om.pods().await, pods);

    println!("A version whose image is missing can be taken back, and one that has run cannot");
    om.edit(json!({"version": "8.0.99", "applicationDatabase": {"members": 3}})).await;
    om.wait_said("Reconciling", "8.0.99").await;
    om.edit(json!({"version": SECOND_RELEASE})).await;
    // The stand-in's daemon hangs if it starts before the application has migrated the database.
    assert_eq!(om.wait_running().await["backup"]["version"], SECOND_RELEASE);
    let (pods, members) = (om.pods().await, om.database.incarnations().await);
    for (version, words) in [(FIRST_RELEASE, "cannot undo"), ("10.0.0", "one major version at a time")] {
        om.edit(json!({"version": version, "applicationDatabase": {"members": 5}})).await;
        om.wait_said("Stalled", words).await;
    }
    assert_eq!((om.pods().await, om.database.incarnations().await), (pods, members));

    println!("The keys and the record of versions outlive the resource");
    let key = om.api_key().await.unwrap();
    om.delete().await;
    lab.kubectl(&["wait", "pods", "--all", "--for=delete", "--timeout=120s"]).await.success();
    let mut spec = secure_spec();
    om.apply(&spec).await;
    om.wait_said("Stalled", "cannot undo").await;
    let gen_key = lab.object("secret", "om-gen-key").await.unwrap()["data"].take();
    lab.kubectl(&["delete", "secret", "om-gen-key", "ops-manager-admin"]).await.success();
    spec["version"] = SECOND_RELEASE.into();
    om.apply(&spec).await;
    om.wait_said("Stalled", "GenKeyMissing").await;
    lab.put_secret("om-gen-key", json!({"gen.key": "not the key that was used"[..24]})).await;
    om.wait_said("Stalled", "GenKeyChanged").await;
    lab.kubectl(&["patch", "secret", "om-gen-key", "--patch", &json!({"data": gen_key}).to_string()]).await.success();
    om.wait_running().await;
    assert_eq!(om.api_key().await.unwrap(), key);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_new_one_is_closed_until_its_own_resource_has_made_the_first_user() {
    let lab = Lab::shared("om-first").await;
    let small = json!({"backup": {"enabled": false}});
    let (new, other) =
        (OpsManager::prepare(&lab, "new").await, OpsManager { database: ReplicaSet::of_ops_manager(&lab, "other") });
    let mut waiting = small.clone();
    json_patch::merge(
        &mut waiting,
        &json!({"adminCredentials": "later", "externalConnectivity": {"type": "NodePort"}}),
    );
    new.apply(&waiting).await;
    new.wait_said("Reconciling", "Secret later does not exist").await;
    let policy = lab.object("networkpolicy", "new-first-user").await.unwrap()["spec"].take();
    assert_eq!(json!([policy["policyTypes"], policy["ingress"]]), json!([["Ingress"], null]));
    assert!(lab.names("services").await.unwrap().iter().all(|name| !name.contains("new-svc")));

    let address = lab.object("pod", "new-0").await.unwrap()["status"]["podIP"].take();
    let probe = format!("nc -w 2 {} 8080 -e true && echo open || echo closed", address.as_str().unwrap());
    let wait_port = async |want: &str| {
        wait_for(&format!("the port to be {want} to another pod"), async || {
            ensure!(lab.kubectl(&["exec", "new-db-0", "--", "sh", "-c", &probe]).await.result()? == want);
            Ok(())
        })
        .await
    };
    wait_port("closed").await;

    println!("A resource that points at it makes its user at home, even where another policy lets it through");
    let everyone = json!({"podSelector": {}, "ingress": [{}]});
    let open = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "open"}, "spec": everyone});
    lab.apply(&open.to_string()).await;
    wait_port("open").await;
    let mut pointing = small.clone();
    pointing["opsManagerURL"] = format!("http://{}:8080", address.as_str().unwrap()).into();
    other.apply(&pointing).await;
    other.wait_said("Stalled", "check that it leads to this Ops Manager").await;
    other.call("GET", DAEMONS, None).await.unwrap();

    new.edit(json!({"adminCredentials": "ops-manager-admin"})).await;
    new.wait_phases(["Running", "Running", "Disabled"]).await;
    new.call("GET", DAEMONS, None).await.unwrap();
    lab.object("service", "new-svc-ext").await.unwrap();
    assert_eq!(lab.names("networkpolicies").await.unwrap(), ["networkpolicy.networking.k8s.io/open"]);
}

/// Longer than the time between two rounds of the operator's.
async fn assert_no_writes(om: &OpsManager<'_>) {
    let log = async || om.lab.kubectl(&["logs", "om-0"]).await.success();
    let (audits, before) = ([om.lab.audit(), om.lab.audit_of(holdfast_testkit::OPERATOR_NAMESPACE)], log().await);
    tokio::time::sleep(Duration::from_secs(35)).await;
    let mut writes = audits[0].writes();
    writes.extend(audits[1].writes().into_iter().filter(|write| write.name.starts_with(&om.lab.namespace)));
    writes.retain(|write| write.user != "admin");
    assert_eq!(writes, []);
    assert_eq!(log().await, before, "Ops Manager was written to");
}

//! A database in a project, beside the stand-in for MongoDB's agent, and stores whose databases Holdfast runs.

use std::time::Duration;

use anyhow::{Context, ensure};
use holdfast_testkit::mongodb::{Deployment, OpsManager, VERSION, deployment};
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, holds_for, run, wait_for};
use serde_json::{Value, json};

use super::assert_no_writes;

async fn name_mongodbs_agent(lab: &Lab) {
    lab.repair_with(&["deploy", &Lab::binaries()]);
    let operator = ["kubectl", "--namespace", OPERATOR_NAMESPACE];
    let set = ["set", "env", "deployment/holdfast", "MONGODB_AGENT_IMAGE=quay.io/mongodb/mongodb-agent"];
    for words in [&set[..], &["rollout", "status", "deployment/holdfast"]] {
        run(&[&operator, words].concat(), "").await.success();
    }
}

async fn start_ops_manager(lab: &Lab) -> OpsManager<'_> {
    let om = OpsManager::prepare(lab, "om").await;
    lab.kubectl(&["create", "configmap", "kmip", "--from-literal=ca.pem=an authority"]).await.success();
    Deployment::apply(lab, "oplog", &deployment("oplog", "Standalone", json!({})).to_string()).await;
    lab.apply(&deployment("blocks", "Standalone", json!({"security": null})).to_string()).await;
    om.apply(&json!({"backup": {
        "encryption": {"kmip": {"server": {"url": "keys.invalid:5696", "ca": "kmip"}}},
        "opLogStores": [{"name": "oplog", "mongodbResourceRef": {"name": "oplog"}, "mongodbUserRef": {"name": "oplog-root"}}],
        "blockStores": [{"name": "blocks", "mongodbResourceRef": {"name": "blocks"}}],
    }}))
    .await;
    om.wait_running().await;
    om
}

async fn wait_answer(om: &OpsManager<'_>, path: &str, pointer: &str, want: Value) {
    wait_for(&format!("{path} to have {want}"), async || {
        let answer = om.call_api("GET", path, None).await?;
        ensure!(answer.pointer(pointer) == Some(&want), "it is {answer}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_database_is_monitored_and_backed_up_with_its_kmip_certificate() {
    let lab = Lab::exclusive("om-projects").await;
    name_mongodbs_agent(&lab).await;
    let om = start_ops_manager(&lab).await;
    let key = om.api_key().await.unwrap();
    let (public, private) = key.split_once(':').unwrap();
    lab.put_secret("api-key", json!({"publicKey": public, "privateKey": private})).await;
    let url = "--from-literal=baseUrl=http://om-svc.om-projects.svc:8080";
    lab.kubectl(&["create", "configmap", "project", url, "--from-literal=projectName=a shop/1"]).await.success();

    println!("MongoDB's agent does not start while it would manage the server");
    let id = om.call_api("POST", "groups", Some(&json!({"name": "a shop/1"}))).await.unwrap()["id"].take();
    let group = format!("groups/{}", id.as_str().unwrap());
    let automation = format!("{group}/automationConfig");
    let managed = json!({"processes": [{"hostname": "db-0.db-svc.om-projects.svc.cluster.local"}]});
    om.call_api("PUT", &automation, Some(&managed)).await.unwrap();
    let backup = json!({
        "mode": "enabled", "assignmentLabels": ["east"], "snapshotSchedule": {"snapshotIntervalHours": 6},
        "encryption": {"kmip": {"client": {}}},
    });
    let spec = json!({"opsManager": {"configMapRef": {"name": "project"}}, "credentials": "api-key", "backup": backup});
    let mut manifest = deployment("db", "Standalone", spec);
    let db = Deployment::apply(&lab, "db", &manifest.to_string()).await;
    db.wait_said("Stalled", "Ops Manager backs up only Enterprise servers").await;
    let image = format!("docker.io/mongodb/mongodb-community-server:{VERSION}-ubi8");
    manifest["spec"]["podSpec"]["podTemplate"]["spec"]["containers"][0]["image"] = image.into();
    lab.apply(&manifest.to_string()).await;
    db.wait_running().await;
    db.wait_said("Degraded", "ManagedByAutomation").await;
    let member = db.members().await.unwrap().remove(0);
    holds_for(Duration::from_secs(3), "the agent is not running", async || {
        ensure!(lab.processes("db-0", "^/agent/mongodb-agent").await.is_empty());
        Ok(())
    })
    .await;

    println!("The job is refused until Ops Manager has the certificate");
    om.call_api("PUT", &automation, Some(&json!({"processes": []}))).await.unwrap();
    db.wait_said("Degraded", "KMIP_CLIENT_CERTIFICATE_NOT_FOUND").await;
    db.wait_condition("BackedUp", "False").await;
    lab.put_secret("db-kmip-client", json!({"tls.crt": "a client's certificate"})).await;
    db.wait_condition("BackedUp", "True").await;
    db.wait_cleared("Degraded").await;
    let cluster = id.as_str().unwrap();
    wait_answer(&om, &format!("{group}/clusters/{cluster}/snapshots"), "/results/0/isEncrypted", true.into()).await;
    wait_answer(&om, &format!("{group}/backupConfigs/{cluster}/snapshotSchedule"), "/snapshotIntervalHours", 6.into())
        .await;
    wait_answer(&om, &format!("admin/backup/{group}"), "/labelFilter", json!(["east"])).await;
    let status = db.get().await.unwrap()["status"].take();
    assert_eq!((&status["projectId"], &status["backup"]["statusName"]), (&id, &"STARTED".into()));
    assert_eq!(db.members().await.unwrap()[0].uid, member.uid);

    println!("The Application Database is monitored too");
    wait_for("its hosts to be seen", async || {
        let project = om.call_api("GET", "groups/byName/om-db", None).await?;
        let hosts =
            om.call_api("GET", &format!("groups/{}/hosts", project["id"].as_str().context("no id")?), None).await?;
        ensure!(hosts["totalCount"] == 3 && hosts["results"][0]["clusterId"].is_string(), "they are {hosts}");
        Ok(())
    })
    .await;
    assert_no_writes(&om).await;

    db.edit(json!({"backup": {"mode": "terminated"}})).await;
    wait_answer(&om, &format!("{group}/clusters/{cluster}/snapshots"), "/totalCount", 0.into()).await;
    let log = lab.kubectl(&["logs", "om-0"]).await.success();
    assert!(!log.contains("/agents/ping 409"), "{log}");
}

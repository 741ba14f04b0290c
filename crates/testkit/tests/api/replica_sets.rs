//! MongoDB's two kinds, as far as they go with no server running.

use anyhow::{Context, ensure};
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::mongodb::Bundle;
use holdfast_testkit::mongodb::{PASSWORD, ReplicaSet, application_database, community, pods_with, user};
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::harness::{Operator, QUIET, grant, launch, wait_names};

async fn start(namespace: &str) -> (Lab, Operator) {
    let lab = Lab::shared(namespace).await;
    grant(&lab, &format!("namespaces={{{namespace}}}"), &["rbac", "access", "pgbouncer", "mongodb"]).await;
    let operator = launch(&lab, &["--namespace", namespace, "--namespaces", namespace]).await;
    (lab, operator)
}

async fn wait_object(lab: &Lab, kind: &str, name: &str) -> Value {
    wait_for(&format!("the {kind} {name}"), async || lab.object(kind, name).await).await
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_api_server_refuses_what_it_can_tell_by_itself() {
    let (lab, _operator) = start("mongodb-schema").await;
    for (manifest, words) in [
        (community("db", json!({"version": null})), "spec.version"),
        (community("db", json!({"members": "three"})), "spec.members"),
        (community("db", json!({"type": "ShardedCluster"})), "ReplicaSet"),
        (community("db", json!({"membres": 3})), "unknown field"),
        (community("db", json!({"security": {"authentication": {"modes": ["LDAP"]}}})), "SCRAM-SHA-256"),
        (application_database("om", json!({"membres": 3})), "unknown field"),
    ] {
        let said = lab.try_apply(&manifest.to_string()).await.failure();
        assert!(said.contains(words), "{manifest}: {said}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn bad_objects_say_what_is_wrong_make_nothing_and_do_not_stop_a_good_one() {
    let (lab, _operator) = start("mongodb-bad").await;
    let cases = [
        ("version", json!({"version": "banana"}), "spec.version"),
        ("arbiters", json!({"arbiters": 3}), "spec.arbiters"),
        ("crowd", json!({"members": 51}), "spec.members"),
        ("x509", json!({"security": {"authentication": {"modes": ["X509"]}}}), "X509 needs TLS"),
        ("open", json!({"additionalMongodConfig": {"security.authorization": "disabled"}}), "security.authorization"),
        ("shape", pods_with(json!({"containers": "many"})), "spec.statefulSet.spec.template"),
    ];
    for (name, spec, _) in &cases {
        ReplicaSet::apply(&lab, name, spec.clone()).await;
    }
    let good = ReplicaSet::apply(&lab, "good", json!({"members": 1, "agent": {"logLevel": "DEBUG"}})).await;
    good.wait_said("FieldsIgnored", "spec.agent").await;
    for (name, _, words) in cases {
        let db = ReplicaSet::named(&lab, name);
        let (said, status) = (db.wait_said("Stalled", words).await, db.status().await.unwrap());
        assert!(said.starts_with("InvalidSpec") && status["phase"] == "Failed", "{name}: {status}");
    }
    wait_names(&lab, "services,statefulsets", &["good-svc", "good"]).await;

    ReplicaSet::named(&lab, "version").edit(json!({"version": "8.0.23"})).await;
    wait_object(&lab, "pod", "version-2").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_charts_rights_suffice_and_an_agent_can_only_report() {
    let (lab, mut operator) = start("mongodb-rights").await;
    operator.restart_with("AGENT_IMAGE", "lab.local/agent:chosen");
    let audit = lab.audit();
    let users = [user("root", &[("root", "admin")]), user("later", &[("read", "shop")])];
    ReplicaSet::apply(&lab, "db", json!({"members": 8, "arbiters": 1, "users": users})).await;
    ReplicaSet::apply_application_database(&lab, "om", json!({"externalAccess": {}})).await;
    for (kind, name) in
        [("pod", "db-arb-0"), ("pod", "om-db-2"), ("pdb", "db"), ("pdb", "om-db"), ("secret", "db-admin-root")]
    {
        wait_object(&lab, kind, name).await;
    }
    assert_eq!(wait_object(&lab, "service", "om-db-2-svc-external").await["spec"]["type"], "LoadBalancer");
    assert_eq!(wait_object(&lab, "pod", "db-7").await["spec"]["initContainers"][0]["image"], "lab.local/agent:chosen");

    let text = lab.secret_text("db-bundle", BUNDLE_KEY).await.unwrap();
    let bundle: Bundle = serde_json::from_str(&text).unwrap();
    assert_eq!((bundle.members.len(), bundle.members.iter().filter(|member| member.votes).count()), (9, 7));
    assert!(bundle.users.len() == 1 && !text.contains(PASSWORD), "the bundle has the wrong users, or a password");

    for (verb, object, want) in [
        ("patch", "pods/db-7", "yes"),
        ("patch", "pods/db-arb-0", "yes"),
        ("patch", "pods/om-db-0", "no"),
        ("delete", "pods/db-0", "no"),
        ("get", "secrets/root-password", "no"),
    ] {
        let answer =
            lab.kubectl(&["auth", "can-i", verb, object, "--as=system:serviceaccount:mongodb-rights:db-agent"]).await;
        assert_eq!(answer.stdout.trim(), want, "{answer}");
    }

    // Pods that no node takes never change, so this is a state of rest too.
    wait_for("the operator's last write", async || {
        let audit = lab.audit();
        tokio::time::sleep(QUIET / 2).await;
        ensure!(operator.writes(&audit).is_empty(), "{:?}", operator.writes(&audit));
        Ok(())
    })
    .await;
    let later = lab.audit();
    operator.restart();
    wait_for("a reconcile after the restart", async || {
        later.requests().into_iter().find(|request| request.name == "db-bundle").context("none yet")
    })
    .await;
    operator.assert_silent(&later).await;
    let requests = audit.requests().into_iter();
    let forbidden: Vec<_> = requests.filter(|it| it.code == 403 && it.user.ends_with(":mongodb-rights")).collect();
    assert!(forbidden.is_empty(), "{forbidden:#?}");
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn another_operators_replica_set_and_other_peoples_objects_are_left_alone() {
    let (lab, mut operator) = start("mongodb-foreign").await;
    let put_service = async |name: &str, owners: Value| {
        let (metadata, spec) = (json!({"name": name, "ownerReferences": owners}), json!({"ports": [{"port": 27017}]}));
        lab.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}).to_string())
            .await;
    };
    operator.stop();
    let theirs = ReplicaSet::apply(&lab, "theirs", json!({})).await;
    let object = theirs.get().await.unwrap();
    let (version, uid) = (&object["apiVersion"], &object["metadata"]["uid"]);
    put_service("theirs-svc", json!([{"apiVersion": version, "kind": object["kind"], "name": "theirs", "uid": uid}]))
        .await;
    let audit = lab.audit();
    operator.restart();
    wait_for("an event that says so", async || {
        let reasons = lab.kubectl(&["get", "events", "-ojsonpath={.items[*].reason}"]).await.result()?;
        ensure!(reasons == "ManagedByAnotherOperator", "the reasons are {reasons:?}");
        Ok(())
    })
    .await;
    let later = lab.audit();
    theirs.edit(json!({"members": 5})).await;
    operator.assert_silent(&later).await;
    let writes = operator.writes(&audit);
    assert!(writes.iter().all(|write| write.starts_with("create events")), "{writes:?}");

    put_service("web-svc", json!([])).await;
    lab.put_secret("app-bundle", json!({"mine": "yes"})).await;
    let versions = async || {
        lab.kubectl(&["get", "service/web-svc", "secret/app-bundle", "-ojsonpath={..resourceVersion}"]).await.success()
    };
    let before = versions().await;
    for (name, object) in [("web", "Service web-svc"), ("app", "Secret app-bundle")] {
        let db = ReplicaSet::apply(&lab, name, json!({})).await;
        let said = db.wait_said("Stalled", "NameTaken").await;
        assert!(said.contains(object), "{said}");
        db.delete().await;
    }
    assert_eq!(versions().await, before);
}

//! One operator serves two namespaces. Whatever the first one's manifests say, it makes no request in the second.

use anyhow::ensure;
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_testkit::mongodb::{ReplicaSet, application_database, user};
use holdfast_testkit::postgres::manifest;
use holdfast_testkit::simulated::{Simulation, Specimen};
use holdfast_testkit::{Audit, Lab, Resource, aerospike, holds_for, wait_for};
use serde_json::{Value, json};

use crate::harness::{Operator, QUIET, create, grant, launch};

const SECRET_TEXT: &str = "only-for-the-neighbour";

struct Tenants {
    _operator: Operator,
    /// Of the neighbour's namespace.
    audit: Audit,
    neighbour: Lab,
    lab: Lab,
}

impl Tenants {
    /// The neighbour has a Secret `private`, and a Postgres `orders` at rest.
    async fn new(namespace: &str) -> Self {
        let lab = Lab::shared(namespace).await;
        let neighbour = lab.neighbour(&format!("{namespace}-other")).await;
        let both = format!("{namespace},{}", neighbour.namespace);
        grant(&lab, &format!("namespaces={{{both}}}"), &["rbac", "mongodb", "aerospike"]).await;
        let operator = launch(&lab, &["--namespace", namespace, "--namespaces", &both]).await;
        neighbour.put_secret("private", json!({"username": "postgres", "password": SECRET_TEXT})).await;
        create(&neighbour, "orders", json!({"authSecret": {"name": "private"}})).await;
        let audit = wait_for("the operator's last request there", async || {
            let audit = neighbour.audit();
            tokio::time::sleep(QUIET / 2).await;
            ensure!(requests(&audit, &lab).is_empty());
            Ok(audit)
        });
        Self { _operator: operator, audit: audit.await, neighbour, lab }
    }

    async fn assert_apart(&self) {
        holds_for(QUIET / 2, "the operator stays out of the other namespace", async || {
            let requests = requests(&self.audit, &self.lab);
            ensure!(requests.is_empty(), "{requests:?}");
            Ok(())
        })
        .await;
        let decoded = r#"-ogo-template={{range .items}}{{range .data}}{{base64decode .}}{{end}}{{end}}"#;
        assert!(self.neighbour.kubectl(&["get", "secrets", decoded]).await.success().contains(SECRET_TEXT));
        assert!(!self.lab.kubectl(&["get", "secrets", decoded]).await.success().contains(SECRET_TEXT));
    }
}

/// Those of the operator that `lab` runs, but for its standing watches and its looks for kinds that are not installed.
fn requests(audit: &Audit, lab: &Lab) -> Vec<String> {
    let ours = audit.requests().into_iter().filter(|it| it.user.ends_with(&format!(":{}", lab.namespace)));
    let named = ours.filter(|it| it.verb != "watch" && !(it.verb == "list" && it.code != 200));
    named
        .filter(|it| it.resource != "namespaces")
        .map(|it| format!("{} {} {}", it.verb, it.resource, it.name))
        .collect()
}

fn annotated(mut manifest: Value, annotations: Value) -> Value {
    manifest["metadata"]["annotations"] = annotations;
    manifest
}

fn exporting_to(namespace: &str) -> Value {
    let mut root = user("root", &[("root", "admin")]);
    root["connectionStringSecretNamespace"] = namespace.into();
    root["connectionStringSecretName"] = "planted".into();
    json!({"users": [root]})
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn references_to_another_namespace_are_refused_by_name() {
    let tenants = Tenants::new("tenant-references").await;
    let (lab, other) = (&tenants.lab, &tenants.neighbour.namespace);
    let climbing = format!("../../{other}/secrets/private");
    let certificate = json!({"secretCertSource": {"secretName": "private", "secretNamespace": other}});
    let image = "aerospike/aerospike-server-enterprise:8.1.2.0";
    let mut ops_manager = application_database("admin", json!({}));
    ops_manager["spec"]["adminCredentials"] = climbing.clone().into();
    let policy = json!({"holdfast.dev/backup-policy": format!("{other}/nightly")});
    let cases = [
        ("postgreses", manifest("auth", json!({"authSecret": {"name": climbing}})), "spec.authSecret.name"),
        ("postgreses", manifest("config", json!({"configSecret": {"name": climbing}})), "spec.configSecret.name"),
        ("postgreses", manifest("namesake", json!({"configSecret": {"name": "private"}})), "does not exist"),
        ("postgreses", annotated(manifest("policy", json!({})), policy), "holdfast.dev/backup-policy"),
        ("opsmanagers", ops_manager, "spec.adminCredentials"),
        (
            "aerospikeclusters",
            aerospike::manifest("client", image, json!({"operatorClientCert": certificate})),
            "another namespace's Secrets are not read",
        ),
    ];
    for (plural, manifest, words) in cases {
        let refused = lab.try_apply(&manifest.to_string()).await;
        if refused.code != Some(0) {
            assert!(refused.failure().contains(words), "{manifest}");
            continue;
        }
        let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"].map(|it| manifest.pointer(it).unwrap());
        let [version, kind, name] = [version, kind, name].map(|it| it.as_str().unwrap());
        wait_for(&format!("{name} to say {words:?}"), async || {
            let status = Resource::new(lab, version, kind, plural, name).get().await?["status"].to_string();
            ensure!(status.contains(words), "{status}");
            Ok(())
        })
        .await;
    }
    tenants.assert_apart().await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_secret_goes_to_another_namespace_only_with_its_consent_whatever_the_notes_say() {
    let tenants = Tenants::new("tenant-export").await;
    let (lab, other) = (&tenants.lab, &tenants.neighbour.namespace);
    let db = ReplicaSet::apply(lab, "db", exporting_to(other)).await;
    db.wait_said("Degraded", "NamespaceNotAccepting").await;

    // The second note cannot be withdrawn, so the list is not brought up to date.
    let mut bundle: Value = serde_json::from_str(&lab.secret_text("db-bundle", BUNDLE_KEY).await.unwrap()).unwrap();
    let honest = json!({"stringData": {BUNDLE_KEY: bundle.to_string()}}).to_string();
    bundle["exported"] = json!([[other, "planted"], [lab.namespace, "x/y"]]);
    let forged = json!({"stringData": {BUNDLE_KEY: bundle.to_string()}}).to_string();
    lab.kubectl(&["patch", "secret", "db-bundle", "--type=merge", "-p", &forged]).await.success();
    tenants.assert_apart().await;

    lab.kubectl(&["patch", "secret", "db-bundle", "--type=merge", "-p", &honest]).await.success();
    let consent = format!("holdfast.dev/accept-secrets-from={}", lab.namespace);
    lab.kubectl(&["annotate", "namespace", other, &consent]).await.success();
    db.edit(json!({"members": 1})).await;
    wait_for("the Secret", async || tenants.neighbour.object("secret", "planted").await).await;
    assert!(requests(&tenants.audit, lab).iter().any(|request| request.starts_with("create secrets")));

    let footprint = format!("holdfast.dev/footprint={}", json!({"exported": [[other, "private"]]}));
    lab.kubectl(&["annotate", "--overwrite", "mongodbcommunity", "db", &footprint]).await.success();
    db.delete().await;
    assert_eq!(tenants.neighbour.secret_text("private", "password").await.unwrap(), SECRET_TEXT);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_namesake_gets_nothing_of_the_others_and_its_agents_no_right_there() {
    let tenants = Tenants::new("tenant-namesake").await;
    let (lab, neighbour) = (&tenants.lab, &tenants.neighbour);
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    let db = create(lab, "orders", json!({"deletionPolicy": "WipeOut"})).await;
    let agent = format!("--as=system:serviceaccount:{}:orders-agent", lab.namespace);
    for (verb, object) in [("patch", "pods/orders-0"), ("update", "leases/orders-election")] {
        for (place, want) in [(lab, "yes"), (neighbour, "no")] {
            assert_eq!(place.kubectl(&["auth", "can-i", verb, object, &agent]).await.stdout.trim(), want, "{object}");
        }
    }
    db.edit(Specimen::Postgres.with_memory("256Mi")).await;
    wait_for("the rollout", async || {
        ensure!(Specimen::is_settled(&db.get().await?));
        Ok(())
    })
    .await;
    tenants.assert_apart().await;
    db.delete().await;
    tenants.assert_apart().await;
}

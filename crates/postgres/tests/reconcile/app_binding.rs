//! Each database publishes an AppBinding.

use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_test_support::api_server::writes;
use serde_json::json;

use crate::catalog::add_entry;
use crate::{NONE, new_database, running_database};

const PLURAL: &str = "appbindings";

#[tokio::test]
async fn it_follows_the_service_the_secrets_and_the_tls_mode() {
    let operator = running_database(json!({"sslMode": "disable"})).await;
    let service = json!({"scheme": "postgresql", "name": "db", "port": 5432, "path": "/", "query": "sslmode=disable"});
    let mut want = json!({
        "type": "kubedb.com/postgres", "version": "17.4", "secret": {"name": "db-auth"},
        "appRef": {"apiGroup": "kubedb.com", "kind": "Postgres", "namespace": "demo", "name": "db"},
        "clientConfig": {"service": service},
    });
    assert_eq!(operator.get(PLURAL, "db")["spec"], want);

    let stash = json!({"addon": {"backupTask": {"name": "postgres-backup-17"}}});
    add_entry(&operator, "17.4", json!({"version": "17.4", "db": {"image": "example.com/pg:17"}, "stash": stash}));
    let ports = json!([{"alias": "primary", "spec": {"ports": [{"port": 6432}]}}]);
    operator.edit(json!({"sslMode": null, "tls": {}, "serviceTemplates": ports}));
    operator.roll_out().await;
    let ca = operator.get("secrets", "db-server-cert")["data"]["ca.crt"].take();
    assert!(ca.is_string());
    want["clientConfig"]["caBundle"] = ca;
    want["clientConfig"]["service"]["port"] = 6432.into();
    want["clientConfig"]["service"]["query"] = "sslmode=verify-full".into();
    want["tlsSecret"] = json!({"name": "db-client-cert"});
    want["parameters"] =
        json!({"apiVersion": "appcatalog.appscode.com/v1alpha1", "kind": "StashAddon", "stash": stash});
    assert_eq!(operator.get(PLURAL, "db")["spec"], want);

    operator.edit(json!({"halted": true}));
    operator.roll_out().await;
    assert_eq!((operator.names("services").len(), &operator.get(PLURAL, "db")["spec"]), (0, &want));
}

#[tokio::test]
async fn somebody_elses_stays_and_costs_no_write_at_rest() {
    let operator = new_database(json!({})).await;
    operator.create(PLURAL, "db", json!({"spec": {"clientConfig": {"url": "postgresql://db.example.com"}}}));
    let theirs = operator.get(PLURAL, "db");
    operator.roll_out().await;
    assert_eq!((operator.holds(READY).is_some(), operator.holds(STALLED)), (true, None));
    let operator = operator.restart().await;
    assert_eq!(writes(&operator.converge().await), NONE);
    assert_eq!(operator.get(PLURAL, "db"), theirs);
}

#[tokio::test]
async fn a_cluster_without_the_kind_gets_it_once_the_kind_is_there() {
    let operator = new_database(json!({})).await;
    operator.server.fail(404, |request| request.plural == PLURAL);
    let operator = operator.restart().await;
    let requests = operator.roll_out().await;
    assert!(!requests.iter().any(|request| request.plural == PLURAL && request.is_write()));
    assert_eq!((operator.holds(READY).is_some(), operator.holds(STALLED)), (true, None));

    operator.server.recover();
    let operator = operator.restart().await;
    assert_eq!(writes(&operator.converge().await), ["apply appbindings db"]);
}

//! Databases and roles from manifests.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::backups::{Bucket, backed_up, wait_restorable};
use holdfast_testkit::postgres::application::{Login, Pooler, declare};
use holdfast_testkit::postgres::clients::{Clients, Driver};
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, Resource, wait_for};
use serde_json::json;

const DATABASE: &str = "PostgresDatabase";
const ROLE: &str = "PostgresRole";

async fn wait_sql(db: &Database<'_>, sql: &str, wanted: &str) {
    wait_for(&format!("`{sql}` to give {wanted}"), async || {
        let found = db.sql(sql).await;
        ensure!(found == wanted, "it gives {found}");
        Ok(())
    })
    .await;
}

async fn wait_password(object: &Resource<'_>, is_wanted: impl Fn(&str) -> bool) -> Login {
    wait_for("another password", async || {
        let login = Login::read(object).await?;
        ensure!(is_wanted(&login.0["password"]), "it has not changed");
        Ok(login)
    })
    .await
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_application_is_onboarded_has_its_password_rotated_and_is_restored_under_another_name() {
    let lab = Lab::shared("onboarding").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    let shop = declare(&lab, DATABASE, "shop", json!({"extensions": ["pg_trgm"]})).await;
    let grants = json!([{"database": "shop", "access": "ReadOnly"}]);
    let reports = declare(&lab, ROLE, "reports", json!({"grants": grants, "rotateAfter": "1m"})).await;
    let pooler = Pooler::apply(&lab, "pool", json!({"replicas": 1})).await;
    let spec = json!({"replicas": 2, "authSecret": {"rotateAfter": "1m"}});
    lab.apply(&backed_up(manifest("db", spec), &[])).await;
    let db = Database::named(&lab, "db");
    db.wait_ready().await;
    let (owner, reader, superuser) = (Login::of(&shop).await, Login::of(&reports).await, db.password().await.unwrap());
    assert_eq!(
        [&owner.0["host"], &owner.0["type"], &reader.0["database"]],
        ["pool.onboarding.svc", "postgresql", "shop"]
    );
    assert!(owner.0["ca.crt"].contains("BEGIN CERTIFICATE"));
    owner.sql("create schema later; create table later.items as select similarity('a', 'a') id").await.unwrap();
    assert_eq!(Login::of(&reports).await.sql("table later.items").await.unwrap(), "1");
    assert!(Login::of(&reports).await.sql("delete from later.items").await.is_err());

    let clients = Clients::start(&owner, "node1", &[Driver::Psycopg, Driver::Jdbc]).await;
    lab.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "stringData": {"password": "p@ss/'é %"}}).to_string()).await;
    shop.edit(json!({"passwordSecret": "mine"})).await;
    let rotated = wait_password(&shop, |password| password.starts_with("p@ss")).await;
    rotated.sql("select").await.unwrap();
    assert!(owner.sql("select").await.is_err());
    wait_password(&reports, |password| password != reader.0["password"]).await.sql("select").await.unwrap();
    wait_for("a new password for the superuser", async || {
        ensure!(db.password().await? != superuser, "it has not changed");
        db.sql_via("db", "select").await
    })
    .await;
    db.edit(json!({"authSecret": null})).await;
    assert_eq!(clients.take_failures().await.len(), 0);
    clients.finish(&rotated).await;

    let rows = rotated.sql("select count(*) from writes").await.unwrap();
    wait_restorable(jiff::Timestamp::now(), async || db.try_primary().await).await;
    lab.apply(&backed_up(manifest("copy", json!({"replicas": 1})), &[("backup-path", "copy"), ("restore-from", "db")]))
        .await;
    let copy = declare(&lab, DATABASE, "shop-copy", json!({"postgres": "copy", "name": "shop"})).await;
    let readers =
        declare(&lab, ROLE, "reports-copy", json!({"postgres": "copy", "name": "reports", "grants": grants})).await;
    for login in [Login::of(&copy).await, Login::of(&readers).await] {
        assert_eq!(
            (&*login.0["host"], login.sql("select count(*) from writes").await.unwrap()),
            ("copy.onboarding.svc", rows.clone())
        );
    }
    let copy = Database::named(&lab, "copy");
    assert_eq!(copy.sql("select count(*) from pg_roles where rolname ~ '^holdfast_pooler_'").await, "0");
    pooler.wait_ready().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn names_stay_text_drift_is_repaired_and_a_deletion_drops_only_what_it_asks_to() {
    let lab = Lab::shared("names").await;
    let db = Database::create(&lab, "db", json!({"replicas": 1})).await;
    Pooler::apply(&lab, "pool", json!({"replicas": 1})).await.wait_ready().await;
    let name = r#"l'été-"x"; drop role \"#;
    let odd =
        declare(&lab, DATABASE, "odd", json!({"name": name, "owner": "a-b's é", "locale": "C", "encoding": "UTF8"}))
            .await;
    let grants = json!([{"database": name, "access": "ReadWrite"}]);
    let writer =
        declare(&lab, ROLE, "my-writer", json!({"grants": grants, "memberOf": ["pg_monitor"], "connectionLimit": 9}))
            .await;
    let stranger = declare(&lab, ROLE, "stranger", json!({"deletionPolicy": "Delete"})).await;
    let (owner, login) = (Login::of(&odd).await, Login::of(&writer).await);
    assert_eq!(owner.sql("select current_database() || current_user").await.unwrap(), format!("{name}a-b's é"));
    owner.sql("create table t (id serial)").await.unwrap();
    assert_eq!(login.sql("insert into t default values returning id").await.unwrap(), "1");
    Login::of(&stranger).await;
    let may_connect =
        "select has_database_privilege('stranger', oid, 'connect') from pg_database where datname ~ 'drop'";
    assert_eq!(db.sql(may_connect).await, "f");

    owner
        .sql("do $$ begin execute format('revoke all on t from %I', 'holdfast_write_' || current_database()); end $$")
        .await
        .unwrap();
    db.sql(r#"alter role "my-writer" superuser connection limit 1 password 'x'; revoke pg_monitor from "my-writer""#)
        .await;
    lab.kubectl(&["delete", "secret", "my-writer-connection"]).await.success();
    wait_sql(&db, "select rolsuper, rolconnlimit, pg_has_role(oid, 'pg_monitor', 'member') from pg_roles where rolname = 'my-writer'", "f|9|t").await;
    wait_for("the grant to be back", async || login.sql("insert into t default values").await).await;
    assert_eq!(Login::of(&writer).await.0, login.0);

    let (audit, position) = (lab.audit(), "select pg_current_xact_id()::text::bigint");
    let before: u64 = db.sql(position).await.parse().unwrap();
    tokio::time::sleep(Duration::from_secs(12)).await;
    assert_eq!(db.sql(position).await, (before + 1).to_string(), "a transaction wrote at rest");
    assert!(audit.writes().is_empty(), "{:#?}", audit.writes());

    stranger.delete().await;
    odd.delete().await;
    wait_sql(&db, "select rolcanlogin from pg_roles where rolname in ('stranger', 'a-b''s é')", "f").await;
    let odd =
        declare(&lab, DATABASE, "odd", json!({"name": name, "owner": "a-b's é", "deletionPolicy": "Delete"})).await;
    assert_eq!(Login::of(&odd).await.sql("select count(*) from t").await.unwrap(), "2");
    odd.delete().await;
    assert_eq!(db.sql("select count(*) from pg_database where datname ~ 'drop'").await, "0");
    writer.wait_said("Stalled", "DatabaseMissing").await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn what_the_server_refuses_or_would_raise_rights_is_one_objects_status() {
    let lab = Lab::shared("refusals").await;
    let db = Database::create(&lab, "db", json!({"replicas": 1})).await;
    db.sql("create role admin superuser login password 'mine'; create role helper in role admin").await;
    let untouched = "select rolpassword, rolsuper, rolcanlogin from pg_authid where rolname = 'admin'";
    let before = db.sql(untouched).await;
    let mut objects = Vec::new();
    for (kind, name, spec, words) in [
        (ROLE, "admin", json!({"deletionPolicy": "Delete"}), "PrivilegedRole"),
        (ROLE, "climber", json!({"memberOf": ["helper"]}), "as admin"),
        (ROLE, "own", json!({"name": "holdfast_replication"}), "InvalidSpec"),
        (ROLE, "thief", json!({"passwordSecret": "db-auth"}), "InvalidSecret"),
        (DATABASE, "locale", json!({"locale": "xx_YY"}), "xx_YY"),
        (DATABASE, "unknown", json!({"extensions": ["no_such"]}), "no_such"),
        (DATABASE, "untrusted", json!({"extensions": ["pageinspect"]}), "holdfast.dev/allowed-extensions"),
    ] {
        objects.push((declare(&lab, kind, name, spec).await, words));
    }
    Login::of(&declare(&lab, DATABASE, "fine", json!({})).await).await;
    for (object, words) in &objects {
        object.wait_said("Stalled", words).await;
    }
    objects[0].0.delete().await;
    assert_eq!(db.sql(untouched).await, before);
    lab.kubectl(&["annotate", "postgres", "db", "holdfast.dev/allowed-extensions=pageinspect"]).await.success();
    Login::of(&objects[6].0).await;
    db.wait_ready().await;
    db.wait_cleared("Degraded").await;
}

//! Imports by dump and restore, from one image or major version to another.

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::trixie;

const ROLES: &str = r#"
    create role "the ""owner" createdb connection limit 7 valid until '2100-01-01';
    comment on role "the ""owner" is 'it''s';
    create role app login password 'its own';
    grant "the ""owner" to app with admin option, inherit false;
    grant pg_monitor to app;
    alter role app set search_path = "$user", "a b", public;
    alter role postgres set work_mem = '9MB';
    create role reader login password 'reads';
    grant pg_read_all_data to reader"#;
const ORDERS: &str = r#"
    create table notes as select n as id, md5(n::text) as note from generate_series(1, 20000) n;
    alter table notes add primary key (id), owner to "the ""owner";
    create table empty (id serial);
    select setval('empty_id_seq', 42);
    grant select on notes to app;
    alter role postgres in database "the 'orders" set statement_timeout = '1h';
    alter database "the 'orders" set default_transaction_read_only = on"#;
const DESCRIBE_ROLES: &str = "select rolname, rolcreatedb, rolcanlogin, rolconnlimit, rolvaliduntil, rolconfig, \
    shobj_description(oid, 'pg_authid'), (select array_agg((roleid::regrole, admin_option, inherit_option) \
    order by roleid::regrole::text) from pg_auth_members where member = r.oid) \
    from pg_roles r where rolname !~ '^(pg_|postgres|holdfast)' order by 1";
const DESCRIBE_ORDERS: &str = "select count(*), sum(hashtext(note)), (select last_value from empty_id_seq), \
    (select (relowner::regrole, relacl, relhasindex) from pg_class where relname = 'notes') from notes";

async fn in_orders(db: &Database<'_>, sql: &str) -> String {
    let primary = db.primary().await.name;
    db.lab.kubectl(&["exec", &primary, "--", "psql", "-XAtc", sql, "the 'orders"]).await.success()
}

async fn create_source(lab: &Lab) -> Database<'_> {
    let source = Database::create(lab, "source", json!({"replicas": 1})).await;
    source.sql(ROLES).await;
    let (allow, create) = ("set allow_in_place_tablespaces = on", "create tablespace fast location ''");
    lab.kubectl(&["exec", "source-0", "--", "psql", "-c", allow, "-c", create]).await.success();
    source.sql(r#"create database "the 'orders" tablespace fast"#).await;
    source.sql("create table kept as select 1 as one").await;
    in_orders(&source, ORDERS).await;
    source
}

async fn put_binding(lab: &Lab, servers: &str, username: &str, password: &str) {
    lab.put_secret("old", json!({"username": username, "password": password})).await;
    let spec = json!({"clientConfig": {"url": format!("postgresql://{servers}")}, "secret": {"name": "old"}});
    let api_version = "appcatalog.appscode.com/v1alpha1";
    lab.apply(
        &json!({"apiVersion": api_version, "kind": "AppBinding", "metadata": {"name": "old"}, "spec": spec})
            .to_string(),
    )
    .await;
}

async fn apply_import<'a>(lab: &'a Lab, mut annotations: Value, spec: Value) -> Database<'a> {
    let mut object = manifest("db", spec);
    annotations["holdfast.dev/import-from"] = "old".into();
    object["metadata"]["annotations"] = annotations;
    lab.apply(&object.to_string()).await;
    Database::named(lab, "db")
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_interrupted_import_is_never_served_and_a_finished_one_has_every_role_and_row() {
    let lab = Lab::shared("import").await;
    let source = create_source(&lab).await;
    // The database postgres is dumped first, so the lock holds the import up when it is partly done.
    let lock = "begin; lock notes; select pg_sleep(3600)";
    let hold = ["exec", "source-0", "--", "psql", "-c", lock, "the 'orders"];
    let interrupted = async {
        let locks = "select count(*) from pg_locks where mode = 'AccessExclusiveLock' and locktype = 'relation'";
        wait_for("the lock", async || {
            ensure!(source.sql(locks).await == "1");
            Ok(())
        })
        .await;
        let db = apply_import(&lab, json!({}), json!({"version": trixie(&lab).await, "replicas": 2})).await;
        db.wait_said("Reconciling", "SourceMissing").await;
        assert_eq!(lab.names("statefulsets").await.unwrap(), ["statefulset.apps/source"]);
        put_binding(&lab, "source:5432", "postgres", "wrong").await;
        assert!(db.wait_said("Stalled", "password authentication failed").await.starts_with("ImportFailed"));

        put_binding(&lab, "source:5432", "postgres", &source.password().await.unwrap()).await;
        db.wait_said("Reconciling", r#"Importing: db-0: dumping "the 'orders", database 2 of 2"#).await;
        lab.crash("db-0", "holdfast-agent").await;
        wait_for("another attempt to get as far", async || {
            let member = db.member("db-0").await?;
            let waiting = "select count(*) from pg_locks where not granted";
            ensure!(member.restarts > 0 && source.sql(waiting).await == "2", "it reports {:?}", member.report);
            Ok(())
        })
        .await;
        assert_eq!(db.get().await.unwrap()["status"]["phase"], "Provisioning");
        assert!(db.members().await.unwrap().iter().all(|member| !member.ready));
        source.sql(&format!("select pg_terminate_backend(pid) from pg_stat_activity where query = '{lock}'")).await;
        db
    };
    let (_, db) = tokio::join!(lab.kubectl(&hold), interrupted);
    db.wait_ready().await;

    assert_eq!(db.sql(DESCRIBE_ROLES).await, source.sql(DESCRIBE_ROLES).await);
    assert_eq!(in_orders(&db, DESCRIBE_ORDERS).await, in_orders(&source, DESCRIBE_ORDERS).await);
    assert_eq!(in_orders(&db, "select count(*) from pg_stats where tablename = 'notes'").await, "2");
    assert_eq!(db.sql("select count(*) from pg_db_role_setting where setrole = 'postgres'::regrole").await, "0");
    db.wait_alike("select * from kept").await;
    wait_for("logins with the role's old password, and the superuser's new one", async || {
        db.psql("host=db user=app dbname=postgres", "its own", "select 1").await.result()?;
        db.sql_via("db", "select 1").await
    })
    .await;

    lab.kubectl(&["delete", "appbinding/old", "secret/old"]).await.success();
    db.edit(json!({"replicas": 1})).await;
    db.wait_ready().await;
    let bundle = lab.secret_text("db-bundle", holdfast_protocol::layout::BUNDLE_KEY).await.unwrap();
    assert!(!bundle.contains(&source.password().await.unwrap()));
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_user_who_sees_no_passwords_imports_the_named_databases_into_a_later_major_version() {
    let lab = Lab::shared("import-reader").await;
    let source = create_source(&lab).await;
    // pg_read_all_data would show the passwords, which a hosting provider's roles do not.
    source.sql("revoke pg_read_all_data from reader").await;
    in_orders(&source, "begin read write; grant select on notes, empty, empty_id_seq to reader; commit").await;
    // The primary is picked from a list, although the database is read-only.
    put_binding(&lab, "source,source-pods", "reader", "reads").await;
    let annotations = json!({"holdfast.dev/import-databases": "the 'orders", "holdfast.dev/import-jobs": "2"});
    let db = apply_import(&lab, annotations, json!({"version": "18.3", "replicas": 1})).await;
    db.wait_ready().await;
    assert!(db.wait_said("Degraded", "PasswordsNotImported").await.contains("app, reader"));
    assert_eq!(in_orders(&db, DESCRIBE_ORDERS).await, in_orders(&source, DESCRIBE_ORDERS).await);
    assert_eq!(db.sql("select to_regclass('kept') is null").await, "t");

    lab.kubectl(&["annotate", "pg", "source", "holdfast.dev/import-from=old"]).await.success();
    source.wait_said("Stalled", "NotImported").await;
}

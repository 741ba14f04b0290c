//! What scripts and variables for the official image's entry point rely on.

use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, run};
use serde_json::{Value, json};

use crate::{put_scripts, trixie, wait_problem, with_env};

fn scripted(version: &str, template: Value) -> Value {
    let init = json!({"script": {"configMap": {"name": "scripts"}}});
    json!({"version": version, "replicas": 1, "init": init, "podTemplate": template})
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn scripts_get_the_entry_points_shell_helpers_and_formats() {
    let lab = Lab::shared("entry-point").await;
    let first = r#"
        "${psql[@]}" <<<"create table steps (id serial, step text); create extension vector"
        declare greeting=remembered
        step() { docker_process_sql --set=step="$1" <<<"insert into steps (step) values (:'step')"; }
    "#;
    let helpers = r#"
        step "$greeting"
        echo from-a-file >/tmp/word && WORD_FILE=/tmp/word && file_env WORD && step "$(printenv WORD)"
        echo "insert into steps (step) values ('nested')" >/tmp/more.sql && docker_process_init_files /tmp/more.sql
        [[ $PGPASSWORD == "$POSTGRES_PASSWORD" ]] && step "$POSTGRES_USER@$POSTGRES_DB"
    "#;
    let restarts = r#"
        echo "shared_preload_libraries = pg_stat_statements" >>"$PGDATA/postgresql.conf"
        pg_ctl restart
        step "$(psql -Atc 'show shared_preload_libraries')"
        docker_temp_server_stop && docker_temp_server_start postgres -c 'work_mem=9 MB'
        step "$(psql -Atc 'show work_mem')"
        exit 0
    "#;
    let insert = |step: &str| format!("insert into steps (step) values ('{step}');");
    // By bytes, Z.sql would come first.
    let scripts =
        json!({"a.sh": first, "b.sh": helpers, "c.sh": restarts, "notes.txt": "no SQL", "Z.sql": insert("last")});
    put_scripts(&lab, scripts).await;
    for (ending, packer) in [("gz", "gzip"), ("xz", "xz"), ("zst", "zstd")] {
        let packed = run(&["bash", "-eo", "pipefail", "-c", r#""$0" | base64 -w0"#, packer], &insert(ending)).await;
        let patch = json!({"binaryData": {format!("d.sql.{ending}"): packed.success()}});
        lab.kubectl(&["patch", "configmap", "scripts", "-p", &patch.to_string()]).await.success();
    }
    lab.put_secret("login", json!({"username": "shop", "password": "a password"})).await;
    let mut template = with_env(&[]);
    template["spec"]["containers"][0]["image"] = "lab.local/postgis:17".into();
    let mut spec = scripted(&trixie(&lab).await, template);
    spec["authSecret"] = json!({"name": "login"});
    let db = Database::create(&lab, "db", spec).await;

    let ask = async |sql| lab.kubectl(&["exec", "db-0", "--", "psql", "-At", "-d", "shop", "-c", sql]).await.success();
    let steps = ask("select string_agg(step, ' ' order by id) from steps").await;
    assert_eq!(steps, "remembered from-a-file nested shop@shop pg_stat_statements 9MB gz xz zst last");
    assert_eq!(
        ask("select st_distance('POINT(0 0)'::geometry, 'POINT(3 4)'), '[0,0]'::vector <-> '[6,8]'").await,
        "5|10"
    );
    assert_eq!(db.sql("select 'a' < 'B', datcollate from pg_database where datname = 'shop'").await, "t|en_US.utf8");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_failure_inside_a_pipeline_fails_the_script_and_names_it() {
    let lab = Lab::shared("pipeline").await;
    put_scripts(&lab, json!({"1.sh": "exit 0", "2.sql": "select 1", "3.sh": "cat /missing.sql | psql"})).await;
    let db = Database::apply(&lab, "db", scripted("17.4", with_env(&[]))).await;
    let said = wait_problem(&db, "/missing.sql").await;
    assert!(said.starts_with("init script 3.sh: "), "{said}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn initdb_gets_its_arguments_as_from_a_shell() {
    const SHOW: &str = "select datcollate, pg_encoding_to_char(encoding), current_setting('default_text_search_config'), \
                        current_setting('TimeZone') from pg_database where datname = 'template1'";
    let lab = Lab::shared("initdb").await;
    let arguments = "--auth=scram-sha-256 --no-sync --waldir /tmp/wal\n --locale=C -E LATIN1 -T $SEARCH";
    let template = with_env(&[
        ("POSTGRES_INITDB_ARGS", arguments),
        ("SEARCH", "german"),
        ("TZ", "Asia/Tokyo"),
        ("POSTGRES_DB", "template1"),
        ("POSTGRES_INITDB_WALDIR", "/tmp/wal"),
    ]);
    let db =
        Database::create(&lab, "db", json!({"version": trixie(&lab).await, "replicas": 1, "podTemplate": template}))
            .await;
    db.wait_said("FieldsIgnored", "env[4]").await;
    // It takes /tmp along.
    crate::checks::replace_pod(&db, "db-0").await;
    assert_eq!(db.sql(SHOW).await, "C|LATIN1|pg_catalog.german|Asia/Tokyo");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn no_default_of_ours_outranks_an_argument_of_initdb() {
    const SHOW: &str = "select current_setting('max_wal_senders'), current_setting('data_directory_mode'), \
                        current_setting('work_mem')";
    let lab = Lab::shared("initdb-settings").await;
    let template = with_env(&[("POSTGRES_INITDB_ARGS", "--allow-group-access -c max_wal_senders=33 -c work_mem=5MB")]);
    let configuration = json!({"inline": {"user.conf": "work_mem = 6MB"}});
    let spec = json!({"replicas": 2, "podTemplate": template, "configuration": configuration});
    let db = Database::create(&lab, "db", spec).await;
    assert_eq!(db.sql(SHOW).await, "33|0750|6MB");
    db.wait_alike(SHOW).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn large_wal_segments_and_no_checksums_replicate_and_fail_over() {
    let lab = Lab::shared("segments").await;
    let template = with_env(&[("POSTGRES_INITDB_ARGS", "--wal-segsize=64 --no-data-checksums")]);
    let db = Database::create(&lab, "db", json!({"version": "18.3", "replicas": 2, "podTemplate": template})).await;
    db.sql("create table notes as select 'kept'; select pg_switch_wal()").await;
    crate::checks::replace_pod(&db, &db.primary().await.name).await;
    let show = "select *, current_setting('wal_segment_size'), current_setting('data_checksums') from notes";
    assert_eq!(db.sql(show).await, "kept|64MB|off");
}

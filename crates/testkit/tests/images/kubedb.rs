//! Volumes as KubeDB leaves them: with its `postgresql.conf`, and nothing of Holdfast's.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::trixie;

/// Leaves a primary's data in `/pv/0` and its standby's in `/pv/1`. `$1` runs while both servers are up.
const WRITE_VOLUMES: &str = r#"
export PGHOST=/tmp
start() { pg_ctl start -D "/pv/$1/data" -o "-k /tmp -p 543$1 -c listen_addresses= -c archive_mode=off"; }
sql() { psql -p "543$1" -v ON_ERROR_STOP=1 -c "$2"; }
initdb /pv/0/data
cat >/pv/0/data/postgresql.conf <<SETTINGS
max_wal_senders = 90
wal_log_hints = on
archive_mode = always
archive_command = 'cp %p /var/pv/wal_archive/%f'
primary_conninfo = 'host=db user=postgres password=hunter2'
shared_preload_libraries = 'pg_stat_statements'
timezone = 'Asia/Tokyo'
include_if_exists = '/etc/config/user.conf'
SETTINGS
start 0
sql 0 "create table notes as select 'shared' as note"
pg_basebackup -p 5430 -D /pv/1/data --checkpoint=fast
touch /pv/1/data/standby.signal
start 1
eval "$1"
pg_ctl stop -D /pv/0/data
pg_ctl stop -D /pv/1/data
"#;
const NOTES: &str = "select string_agg(note, ' ' order by note) from notes";

async fn take_over<'a>(lab: &'a Lab, last_steps: &str) -> Database<'a> {
    let (version, claims) = (trixie(lab).await, ["data-db-0", "data-db-1"]);
    for name in claims {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
        lab.apply(&claim.to_string()).await;
    }
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "writer"}, "spec": {
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "fsGroup": 999, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": claims.map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})),
        "containers": [{
            "name": "postgres",
            "image": format!("docker.io/library/postgres:{version}"),
            "command": ["bash", "-ec", WRITE_VOLUMES, "bash", last_steps],
            "volumeMounts": [{"name": claims[0], "mountPath": "/pv/0"}, {"name": claims[1], "mountPath": "/pv/1"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }});
    lab.apply(&pod.to_string()).await;
    wait_for("the volumes to be written", async || {
        let status = lab.object("pod", "writer").await?["status"].take();
        assert_ne!(status["phase"], "Failed", "{}", lab.kubectl(&["logs", "writer"]).await);
        ensure!(status["phase"] == "Succeeded", "it is {}", status["phase"]);
        Ok(())
    })
    .await;
    lab.kubectl(&["delete", "pod", "writer"]).await.success();
    Database::apply(lab, "db", json!({"version": version, "replicas": 2})).await
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn kubedbs_settings_are_set_aside() {
    const SHOW: &str = "select current_setting('archive_mode'), current_setting('TimeZone'), \
                        current_setting('shared_preload_libraries'), pg_read_file('postgresql.conf') ~ 'hunter2', \
                        pg_read_file('/var/pv/holdfast.kubedb.conf') ~ 'hunter2'";
    let lab = Lab::shared("kubedb-settings").await;
    let db = take_over(&lab, r#"sql 0 "insert into notes values ('last')""#).await;
    db.wait_ready().await;
    assert_eq!(db.sql(NOTES).await, "last shared");
    assert_eq!(db.sql(SHOW).await, "off|Asia/Tokyo|pg_stat_statements|f|t");
    db.wait_alike(SHOW).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standby_that_was_promoted_in_vain_does_not_outrank_the_last_primary() {
    let lab = Lab::shared("kubedb-timelines").await;
    let steps = r#"pg_ctl promote -D /pv/1/data; sql 0 "insert into notes values ('last')""#;
    let db = take_over(&lab, steps).await;
    crate::wait_problem(&db, "WAL has diverged").await;
    assert!(db.members().await.unwrap().iter().all(|member| !member.primary));

    lab.holdfast(&["promote", "db", "--to=db-0", "--accept-data-loss"]).await.success();
    db.wait_ready().await;
    assert_eq!(db.sql(NOTES).await, "last shared");
    db.wait_alike(NOTES).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_copy_that_kubedb_did_not_finish_is_made_again() {
    let lab = Lab::shared("kubedb-copy").await;
    let steps = "trap 'rm /pv/1/data/global/pg_control; touch /pv/1/BOOTSTRAP_INITIALIZATION_STARTED' EXIT";
    let db = take_over(&lab, steps).await;
    db.wait_ready().await;
    assert_eq!(db.sql(NOTES).await, "shared");
    db.wait_alike(NOTES).await;
}

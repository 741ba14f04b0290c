//! The steps in docs/guides/restore-without-holdfast.md, with no part of Holdfast but the script.

use holdfast_testkit::backups::{Bucket, ENCRYPTION_KEY};
use holdfast_testkit::{Lab, run};
use jiff::Timestamp;
use serde_json::json;

use crate::postgres::{ROWS, create, wait_shipped, write};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/unpack_backup.py");
const RECOVER: &str = r#"
set -eu
cd "$1"
"$LAB_TOOLS/recovery/bin/python" "$2" db/* out key >said
mkdir -m 700 data && tar -xf out/*.tar -C data
rm -f data/standby.signal && touch data/recovery.signal
{ grep recovery_target_timeline said; echo "restore_command = 'cp $PWD/out/wal/%f %p'"; echo "recovery_target_time = '$3'"
  echo "recovery_target_action = promote"; echo "hot_standby = off"; } >>data/postgresql.auto.conf
chown -R nobody .
as_nobody() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$LAB_TOOLS/postgres/18/bin/$1" "${@:2}"; }
as_nobody pg_ctl start -D data -l log -o "-c listen_addresses= -k $PWD" >/dev/null || { cat log >&2; exit 1; }
until as_nobody pg_isready -qh "$PWD" -U postgres; do as_nobody pg_ctl status -D data >/dev/null || { cat log >&2; exit 1; }; sleep 0.2; done
as_nobody psql -h "$PWD" -U postgres -XtAc "$4"
as_nobody pg_ctl stop -D data -m immediate >/dev/null
"#;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn postgres_is_recovered_from_encrypted_objects_without_holdfast() {
    let lab = Lab::shared("by-hand").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({"encryption": {"secretName": "backup-key"}})).await;
    let db = create(&lab, "db", json!({"replicas": 2, "version": "18.3", "streamingMode": "Synchronous"})).await;
    write(&db, 10_000).await;
    lab.holdfast(&["switchover", "db"]).await.success();
    write(&db, 10_000).await;
    let (wanted, moment) = (db.sql(ROWS).await, Timestamp::now());
    db.sql("drop table rows").await;
    wait_shipped(&db).await;

    let folder = Lab::dir().join("by-hand");
    for object in bucket.objects().await {
        bucket.download(&object, &folder.join(&object)).await;
    }
    std::fs::write(folder.join("key"), ENCRYPTION_KEY).unwrap();
    let (folder, time) = (folder.display().to_string(), moment.strftime("%F %T%.6f+00").to_string());
    assert_eq!(run(&["bash", "-c", RECOVER, "recover", &folder, SCRIPT, &time, ROWS], "").await.success(), wanted);
}

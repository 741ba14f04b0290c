//! How long 2 GiB take to back up and to restore, beside pgBackRest, and what the agent uses meanwhile.

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::ensure;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome, wait_restorable};
use holdfast_testkit::mongodb::{PASSWORD, ReplicaSet, community, volume_of};
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, run, wait_for};
use jiff::Timestamp;
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};

use crate::pgbackrest::{PgBackRest, postgres_folder};
use holdfast_testkit::bench::process::peak_mib;
use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};

const IMAGE: &str = "lab.local/postgres:13";
const MEMORY_MIB: f64 = 100.0;
/// Random hexadecimal text, which zstd halves. It repeats every 20 MB, which is further than zstd looks back.
const LOAD: &str = "create table seed as select (select string_agg(md5(n || ' ' || m), '') from generate_series(1, 30) m) \
    as body from generate_series(1, 20000) n; create table rows (body text); do $$ begin \
    while pg_relation_size('rows') < 2::int8 << 30 loop insert into rows select body from seed; end loop; end $$";
const COUNT: &str = "select count(*) from rows";
/// Packs the server that pgBackRest gets, at the path that is written into it.
const PACK: &str = r#"set -e; mkdir -p "$1/bin" "$1/tmp" "$1/etc" "$1$2"; cp -a "$2/." "$1$2"; cp /bin/busybox "$1/bin/sh"
    echo postgres:x:70:70::/:/bin/sh >"$1/etc/passwd"
    ldd "$2"/bin/p* "$2"/lib/*.so 2>/dev/null | grep -oP '\s\K/(usr/)?lib\S*(?= \()' | sort -u | xargs cp -L --parents -t "$1""#;

async fn load_image(lab: &Lab) {
    let (rootfs, server) = (Lab::dir().join("postgres-13").display().to_string(), postgres_folder());
    run(&["bash", "-c", PACK, "pack", &rootfs, &server], "").await.success();
    let config = json!({"Env": [format!("PATH={server}/bin:/bin")]}).to_string();
    lab.control(&["load-folder", &rootfs, IMAGE, &config]).await.success();
}

fn postgres(name: &str) -> Value {
    let storage = json!({"storageClassName": "disk", "resources": {"requests": {"storage": "10Gi"}}});
    let pod = json!({"spec": {"containers": [{"name": "postgres", "image": IMAGE}]}});
    manifest(
        name,
        json!({"version": "13.23", "replicas": 1, "storage": storage, "podTemplate": pod, "deletionPolicy": "WipeOut"}),
    )
}

/// The agent proper, as the watchdog does nothing.
async fn agent_peak(lab: &Lab, pod: &str) -> f64 {
    peak_mib(lab.processes(pod, "holdfast-agent [a-z]* --guarded").await[0])
}

/// From the order to the outcome, as the API server shows them.
async fn back_up(lab: &Lab, name: &str, kind: &str) -> (Duration, Value) {
    let began = Instant::now();
    let status = outcome(&order(lab, name, kind, "db").await).await;
    assert_eq!(status["phase"], "Succeeded", "{status}");
    (began.elapsed(), status)
}

/// The time between the first lines of a pod's log that hold these words.
async fn between(lab: &Lab, pod: &str, words: [&str; 2]) -> Duration {
    let log = lab.kubectl(&["logs", "--timestamps", pod]).await.success();
    let [first, last] = words.map(|words| {
        let line = log.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("no {words:?} in {log}"));
        line.split(' ').next().unwrap().parse::<Timestamp>().unwrap()
    });
    last.duration_since(first).unsigned_abs()
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn postgres_beside_pgbackrest() {
    let (lab, rounds) = (Lab::exclusive("backup").await, setting("ROUNDS", 3));
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    load_image(&lab).await;
    lab.apply(&postgres("db").to_string()).await;
    let (db, rival) = (Database::named(&lab, "db"), PgBackRest::start().await);
    db.wait_ready().await;
    tokio::join!(db.sql(LOAD), rival.sql(LOAD));
    // The first scan marks every row, and writes every page again.
    let (rows, _) = tokio::join!(db.sql(COUNT), rival.sql(COUNT));
    tokio::join!(db.sql("vacuum"), rival.sql("vacuum"));
    tokio::join!(db.sql("checkpoint"), rival.begin_archiving());
    lab.apply(&backed_up(postgres("db"), &[])).await;
    wait_restorable(Timestamp::now(), async || db.try_primary().await).await;
    rival.backup().await;

    let (mut times, mut status): ([Vec<Duration>; 5], _) = (Default::default(), Value::Null);
    for round in 0..rounds {
        let took;
        run(&["sync"], "").await.success();
        (took, status) = back_up(&lab, &format!("round-{round}"), "Postgres").await;
        times[0].push(took);
        run(&["sync"], "").await.success();
        times[1].push(rival.backup().await);
    }
    let (backing_up, mut restoring) = (agent_peak(&lab, "db-0").await, 0.0);
    for round in 0..rounds {
        let (name, began) = (format!("copy{round}"), Instant::now());
        let (copy, pod) = (Database::named(&lab, &name), format!("{name}-0"));
        lab.apply(&backed_up(postgres(&name), &[("restore-from", "db"), ("backup-path", &name)])).await;
        copy.wait_ready().await;
        times[4].push(began.elapsed());
        restoring = agent_peak(&lab, &pod).await.max(restoring);
        times[2].push(between(&lab, &pod, ["restoring from", "serving as the primary"]).await);
        assert_eq!(copy.sql(COUNT).await, rows);
        copy.delete().await;
        wait_for("its pod to go", async || {
            ensure!(copy.members().await?.is_empty());
            Ok(())
        })
        .await;
        times[3].push(rival.restore().await);
        assert_eq!(rival.sql(COUNT).await, rows);
    }
    rival.remove().await;

    print_heading(&format!("Postgres, {} bytes, in seconds: median / worst of {rounds}", status["sizeBytes"]));
    let [backup, their_backup, restore, their_restore, until_ready] = times.map(Spread::of);
    println!("backup   Holdfast {backup}   pgBackRest {their_backup}");
    println!("restore  Holdfast {restore}   pgBackRest {their_restore}");
    println!("apply to Ready    {until_ready}\n{status}");
    let mut targets = Targets::default();
    targets.at_most("median backup", backup.median, their_backup.median, "s");
    targets.at_most("median restore", restore.median, their_restore.median, "s");
    targets.at_most("the agent's peak memory in a backup", backing_up, MEMORY_MIB, "MiB");
    targets.at_most("the agent's peak memory in a restore", restoring, MEMORY_MIB, "MiB");
    targets.assert_met();
}

fn replica_set(name: &str) -> Value {
    let mut spec = volume_of("10Gi");
    spec["members"] = 1.into();
    spec["statefulSet"]["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "disk".into();
    community(name, spec)
}

/// 16 MiB of random hexadecimal text.
fn documents() -> Vec<Document> {
    let mut random = vec![0; 8 << 20];
    std::fs::File::open("/dev/urandom").unwrap().read_exact(&mut random).unwrap();
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]));
    random.chunks(32 << 10).map(|bytes| doc! {"body": bytes.iter().flat_map(digits).collect::<String>()}).collect()
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn replica_set_of_one() {
    let lab = Lab::exclusive("backup-set").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    lab.put_secret("root-password", json!({"password": PASSWORD})).await;
    lab.apply(&replica_set("db").to_string()).await;
    let (db, copy) = (ReplicaSet::named(&lab, "db"), ReplicaSet::named(&lab, "copy"));
    db.wait_running().await;
    let rows = async |set: &ReplicaSet| set.connect().await.unwrap().database("shop").collection::<Document>("rows");
    let (documents, collection) = (documents(), rows(&db).await);
    for _ in 0..128 {
        collection.insert_many(&documents).await.unwrap();
    }
    lab.apply(&backed_up(replica_set("db"), &[])).await;
    wait_restorable(Timestamp::now(), async || db.member("db-0").await).await;
    run(&["sync"], "").await.success();
    let (backup, status) = back_up(&lab, "timed", "MongoDBCommunity").await;

    let began = Instant::now();
    lab.apply(&backed_up(replica_set("copy"), &[("restore-from", "db"), ("backup-path", "copy")])).await;
    copy.wait_running().await;
    let restore = began.elapsed();
    assert_eq!(rows(&copy).await.count_documents(doc! {}).await.unwrap(), 128 * documents.len() as u64);

    print_heading(&format!("MongoDB, {} bytes", status["sizeBytes"]));
    println!("backup            {backup:.1?}\napply to Running  {restore:.1?}\n{status}");
    let mut targets = Targets::default();
    targets.at_most("the agent's peak memory in a backup", agent_peak(&lab, "db-0").await, MEMORY_MIB, "MiB");
    targets.at_most("the agent's peak memory in a restore", agent_peak(&lab, "copy-0").await, MEMORY_MIB, "MiB");
    targets.assert_met();
}

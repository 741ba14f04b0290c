//! Major upgrades of Postgres, and what a `MaintenancePolicy` holds back and grows.

mod crashes;
mod maintenance;
mod majors;
mod rehearsals;

use holdfast_testkit::postgres::Database;

const NEW: &str = "18.3";
const FILL: &str = "create extension amcheck; create extension hstore; \
    create table things (id serial primary key, tags hstore, body text); create index on things using gin (tags); \
    insert into things (tags, body) select hstore('n', n::text), repeat(md5(n::text), n % 200) from generate_series(1, 5000) n; \
    delete from things where id % 7 = 0; select lo_from_bytea(4242, 'a large object')";
const CONTENT: &str = "select count(*), md5(string_agg(body || (tags -> 'n'), '' order by id)), \
    (select last_value >= 5000 from things_id_seq), convert_from(lo_get(4242), 'UTF8') from things";

/// Returns the content that every member must have afterwards.
async fn fill(db: &Database<'_>) -> String {
    db.sql(FILL).await;
    db.sql(CONTENT).await
}

/// Every member runs this major version on its plain image, has the content, and passes `pg_amcheck`.
async fn assert_whole(db: &Database<'_>, major: &str, content: &str) {
    // `pg_amcheck` passes over an `amcheck` as old as that of 13.
    db.sql("alter extension amcheck update").await;
    db.wait_alike(CONTENT).await;
    for member in db.members().await.unwrap() {
        assert!(member.sql("show server_version").await.unwrap().starts_with(major), "{}", member.name);
        assert_eq!(member.sql(CONTENT).await.unwrap(), content, "{}", member.name);
        let pod = member.pod.spec.as_ref().unwrap();
        assert!(pod.containers[0].image.as_ref().unwrap().contains(&format!(":{major}.")), "{}", member.name);
        assert_eq!(pod.init_containers.as_ref().unwrap().len(), 1, "{}", member.name);
        let check = ["exec", &member.name, "--", "pg_amcheck", "--username=postgres", "--heapallindexed", "postgres"];
        db.lab.kubectl(&check).await.success();
    }
}

/// It tells a file that has been kept from a copy of it.
async fn inodes(db: &Database<'_>) -> Vec<String> {
    let mut inodes = Vec::new();
    for member in db.members().await.unwrap() {
        let path = member.sql("select '/var/pv/data/' || pg_relation_filepath('things')").await.unwrap();
        inodes.push(db.lab.kubectl(&["exec", &member.name, "--", "stat", "-c", "%i", &path]).await.success());
    }
    inodes
}

//! From one Holdfast database to another, and back.

use holdfast_testkit::Lab;
use holdfast_testkit::postgres::{Database, Via, following};
use serde_json::json;

const WRITES: &str = "select count(*), sum(id) from recorded_writes";

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn halting_the_source_is_proof_enough_and_the_move_can_be_reversed() {
    let lab = Lab::shared("cutover").await;
    let east = Database::create(&lab, "east", json!({"replicas": 2})).await;
    let on_east = east.record(Via::Sockets).await;
    let west = Database::apply(&lab, "west", following("east", json!({"replicas": 2}))).await;
    west.wait_following().await;
    assert_eq!(west.source_status().await["name"], "east");
    let refused = west.primary().await.sql("create table t ()").await.unwrap_err();
    assert!(format!("{refused:#}").contains("read-only"), "{refused:#}");
    lab.holdfast(&["switchover", "west"]).await.success();

    // The source's switchover writes a shutdown checkpoint, and promotes nothing.
    west.edit(json!({"remoteReplica": null})).await;
    west.wait_said("Stalled", "PromotionBlocked: the source still accepts writes").await;
    lab.holdfast(&["switchover", "east"]).await.success();
    east.wait_ready().await;
    on_east.wait_for_write("a write after the switchover", |_| true).await;
    // One that has not reconnected when the source halts rightly waits.
    east.sql("create table after_the_switchover ()").await;
    west.wait_answer("select pg_is_in_recovery(), to_regclass('after_the_switchover') is not null", "t|t").await;

    let inodes = east.data_inodes().await;
    let mut both = on_east;
    west.add_socket_clients(&mut both);
    east.edit(json!({"halted": true})).await;
    both.wait_for_write("a write on west", |ack| ack.client.starts_with("west")).await;
    east.wait_condition("Halted", "True").await;
    assert!(east.get().await.unwrap()["status"]["finalPosition"].is_string());
    west.wait_promoted().await;

    east.edit(following("west", json!({"halted": false}))).await;
    east.wait_following().await;
    assert_eq!(east.data_inodes().await, inodes, "the old source took a full copy");
    west.edit(json!({"halted": true})).await;
    east.edit(json!({"remoteReplica": null})).await;
    both.wait_for_write("a write on east", |ack| ack.client.starts_with("east")).await;
    east.wait_promoted().await;
    let writes = both.finish(&east).await;
    println!("writes stopped for at most {:.1?}", writes.longest_gap(|_| true));
    writes.assert_safe();
    east.wait_alike(WRITES).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn after_a_drill_the_standby_is_rewound_only_with_consent() {
    const ROWS: &str = "select string_agg(site, ' ' order by site) from rows";
    let lab = Lab::shared("drill").await;
    let east = Database::create(&lab, "east", json!({"replicas": 1})).await;
    east.sql("create table rows as select 'before' as site").await;
    let west = Database::apply(&lab, "west", following("east", json!({"replicas": 2}))).await;
    west.wait_following().await;
    west.edit(json!({"remoteReplica": null})).await;
    west.accept_loss(&west.wait_said("Stalled", "PromotionBlocked").await).await;
    west.wait_promoted().await;
    let leader = west.primary().await.name;
    let files = lab.kubectl(&["exec", &leader, "-c", "postgres", "--", "ls", "/opt/holdfast"]).await.success();
    assert!(!files.contains("source.pgpass"), "the source's password outlasts the promotion");
    west.sql("insert into rows values ('west')").await;
    east.sql("insert into rows values ('east')").await;

    // The annotation is still there, and allows nothing more.
    let inodes = west.data_inodes().await;
    west.edit(following("east", json!({}))).await;
    let said = west.wait_said("Stalled", "SourceDiverged").await;
    west.wait_answer(ROWS, "before west").await;
    west.accept_loss(&said).await;
    west.wait_following().await;
    west.wait_answer(ROWS, "before east").await;
    assert_eq!(west.data_inodes().await, inodes, "a member took a full copy");
}

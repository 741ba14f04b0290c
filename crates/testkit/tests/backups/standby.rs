//! A standby cluster that has only its source's backups.

use holdfast_testkit::Lab;
use holdfast_testkit::backups::Bucket;
use holdfast_testkit::postgres::{bind, following};
use serde_json::json;

use crate::postgres::{ROWS, apply, create, wait_archive, write};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standby_cluster_follows_backups_alone_and_is_promoted_when_the_source_halts() {
    let lab = Lab::shared("from-backups").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    let east = create(&lab, "east", json!({"replicas": 2})).await;
    bind(&lab, "credentials", json!({}), "postgres", &east.password().await.unwrap()).await;
    let spec = following("credentials", json!({"replicas": 2}));
    let west = apply(&lab, "west", spec, &[("backup-path", "west"), ("restore-from", "db")]).await;
    west.wait_following().await;

    write(&east, 100).await;
    lab.holdfast(&["switchover", "east"]).await.success();
    write(&east, 20_000).await;
    west.wait_answer(ROWS, &east.sql(ROWS).await).await;
    assert_eq!(east.sql("select count(*) from pg_stat_replication where application_name like '%west%'").await, "0");
    assert_eq!(west.source_status().await["isFollowing"], true);

    west.edit(json!({"remoteReplica": null})).await;
    west.wait_said("Stalled", "PromotionBlocked: nothing shows that the source has stopped").await;
    write(&east, 100).await;
    let rows = east.sql(ROWS).await;
    east.edit(json!({"halted": true})).await;
    west.wait_promoted().await;
    assert_eq!(west.sql(ROWS).await, rows);
    write(&west, 1).await;
    wait_archive(&west, "backups of its own", |archive| archive.start.is_some()).await;
}

use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer, manifest};
use holdfast_testkit::{Incarnation, Lab, wait_for};
use serde_json::json;

use crate::named;
use crate::nodes::evict;

/// The pods that have another server than before. Each must be the same pod, with the same container.
fn restarted(before: &[Incarnation], after: &[Incarnation]) -> Vec<String> {
    let pairs = || before.iter().zip(after);
    assert!(pairs().all(|(old, new)| (&old.1, old.2) == (&new.1, new.2)), "{before:?} became {after:?}");
    pairs().filter(|(old, new)| old.3 != new.3).map(|(_, new)| new.0.clone()).collect()
}

pub async fn warm_restarts(server: Server) {
    let lab = Lab::shared(&named(server, "warm")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    let millis = |value| json!({"aerospikeConfig": {"service": {"log-millis": value}}});
    let running = async || {
        let settings = cluster.ask("get-config:context=service").await;
        settings.iter().filter(|it| it.contains("log-millis=true")).count()
    };
    let edited = manifest("c", &server.current(&lab).await.image, millis(json!(true))).to_string();
    let foreseen = lab.holdfast_with_input(&["plan", "-f", "-"], &edited).await.success();
    assert_eq!(foreseen.matches("restart the server inside c-0-").count(), 3, "{foreseen}");

    cluster.edit(millis(json!(true))).await;
    wait_for("the first request", async || {
        let pod = lab.object("pod", "c-0-2").await?;
        ensure!(pod["metadata"]["annotations"]["holdfast.dev/request"].is_string(), "there is none");
        Ok(())
    })
    .await;
    // The pods may all be Ready still, so only a closed budget can refuse this.
    assert_eq!(lab.object("poddisruptionbudget", "c").await.unwrap()["spec"]["maxUnavailable"], 0);
    assert!(evict(&lab, "c-0-0").await.failure().contains("disruption budget"));
    cluster.change(millis(json!(null))).await;
    let aborted = cluster.incarnations().await;
    assert_eq!((aborted[0].clone(), running().await), (before[0].clone(), 0));
    assert_eq!(restarted(&before, &aborted).last().unwrap(), "c-0-2");

    // The budget that is closed for two nodes must not hold up the third's new pod.
    let mut mixed = millis(json!(true));
    mixed["operations"] = json!([{"kind": "PodRestart", "id": "first", "podList": ["c-0-2"]}]);
    cluster.change(mixed).await;
    let rolled = cluster.incarnations().await;
    assert_eq!((restarted(&aborted[..2], &rolled).len(), running().await), (2, 3));
    assert_ne!(rolled[2].1, aborted[2].1);

    cluster.change(json!({"operations": [{"kind": "WarmRestart", "id": "once", "podList": ["c-0-1"]}]})).await;
    assert_eq!(restarted(&rolled, &cluster.incarnations().await), ["c-0-1"]);
    wait_for("drains to be allowed again", async || {
        ensure!(lab.object("poddisruptionbudget", "c").await?["status"]["disruptionsAllowed"] == 1, "they are not");
        Ok(())
    })
    .await;
    writer.verify(&cluster).await;
}
